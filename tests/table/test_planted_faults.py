"""Break the library's real rules, one at a time, and see the table's checks notice."""

from collections import defaultdict

import numpy as np
import pytest

import autograd_core as ag
from autograd_core._core import PRIMITIVES
from autograd_core._numpy_api import load_rules
from autograd_core.testing import GradientError

from . import checks, sampling
from .entry import families

load_rules(with_scipy=True)  # else these rules would load only on first use

ENTRIES = [entry for entries in families().values() for entry in entries]
WITH_A_RULE = sorted(name for name, primitive in PRIMITIVES.items() if primitive.pullback)


@pytest.fixture(scope="module")
def users():
    """For each primitive, the entries whose first or second derivatives run its rule."""
    found, used = defaultdict(list), set()

    def spy(name, pullback):
        return lambda *args, **params: used.add(name) or pullback(*args, **params)

    with pytest.MonkeyPatch.context() as patch, checks.quietly():
        for name in WITH_A_RULE:
            patch.setattr(PRIMITIVES[name], "pullback", spy(name, PRIMITIVES[name].pullback))
        for order, exempt in ((1, {"gradient"}), (2, {"gradient", "second"})):
            for entry in (entry for entry in ENTRIES if exempt.isdisjoint(entry.exemptions)):
                used.clear()
                f, floats = checks.smooth_part(
                    entry, sampling.values(entry, sampling.typical(entry))
                )
                checks.differentiated(f if order == 1 else checks.differentiated(f))(*floats)
                for name in used:
                    found[name].append((order, len(used), entry))
    return {name: sorted(uses, key=lambda use: use[:2]) for name, uses in found.items()}


def first_failure(uses, check):
    """What the table's check says of the first entry that fails it."""
    for order, _, entry in uses:
        for case in (sampling.typical(entry), sampling.square(entry)):
            try:
                with checks.quietly():
                    if checks.applies(entry, case):
                        check(entry, case, order)
            except AssertionError as error:
                return error
    return None


def plant(monkeypatch, name, change):
    """Pass each cotangent that the rule gives through `change(part, g, x)`."""
    right = PRIMITIVES[name].pullback

    def wrong(g, out, inputs, wanted, **params):
        if name == "select":  # its cotangent is a tuple, of which g is the one item
            return right(change(g, g, out), out, inputs, wanted, **params)
        parts = zip(right(g, out, inputs, wanted, **params), inputs, wanted, strict=False)
        return [change(part, g, x) if is_wanted else None for part, x, is_wanted in parts]

    monkeypatch.setattr(PRIMITIVES[name], "pullback", wrong)


@pytest.mark.parametrize("name", WITH_A_RULE)
def test_every_rule_off_by_a_tenth_of_a_percent(monkeypatch, users, name):
    assert name in users, f"no entry runs the rule of {name}"
    is_flat = set(getattr(PRIMITIVES[name], "slopes", ())) == {0}
    if is_flat:
        plant(monkeypatch, name, lambda part, g, x: 0.001 * g)
    else:
        plant(monkeypatch, name, lambda part, g, x: part if part is None else 1.001 * part)
    assert isinstance(first_failure(users[name], checks.gradient), GradientError)


CHANGES = {
    "transposed": lambda part, g, x: part.mT if part.ndim > 1 else part,
    "reversed": lambda part, g, x: np.flip(part),
    "wrong for negative inputs": lambda part, g, x: np.where(x < 0, 1.001 * part, part),
    "wrong sign": lambda part, g, x: -part,
    "averaged": lambda part, g, x: part.mean() + 0 * part,
    "dropped": lambda part, g, x: None,
    "not a number": lambda part, g, x: part * np.nan,
}


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        *((name, "transposed") for name in ("matmul", "transpose", "reshape", "solve", "inv")),
        *((name, "reversed") for name in ("cumsum", "index", "gather", "concatenate", "softmax")),
        *(
            (name, "wrong for negative inputs")
            for name in ("absolute", "cbrt", "tanh", "divide", "sigmoid", "prod", "cumprod")
        ),
        *((name, "wrong sign") for name in ("cos", "subtract", "arccos", "log_softmax")),
        *((name, "averaged") for name in ("sum", "broadcast_to", "max", "add")),
        *((name, "dropped") for name in ("power", "where", "assign", "scatter")),
        *((name, "not a number") for name in ("sqrt", "logsumexp")),
    ],
)
def test_other_faults_are_caught_and_traced_to_their_rule(monkeypatch, users, name, fault):
    plant(
        monkeypatch, name, lambda part, g, x: part if part is None else CHANGES[fault](part, g, x)
    )
    error = first_failure(users[name], checks.gradient)
    assert isinstance(error, GradientError)
    assert f"at fault is {name}" in str(error) or "failed in the backward pass" in str(error)


@pytest.mark.parametrize("name", ["sin", "multiply", "matmul", "softmax"])
def test_a_rule_that_is_right_but_cannot_be_differentiated_again(monkeypatch, users, name):
    plant(monkeypatch, name, lambda part, g, x: ag.stop_gradient(part))
    first, second = ([use for use in users[name] if use[0] == order] for order in (1, 2))
    first = first[:5]
    assert first_failure(first, checks.gradient) is None
    assert "order 2" in str(first_failure(second, checks.gradient))
    assert first_failure(first, lambda entry, case, _: checks.forward(entry, case))


@pytest.mark.parametrize("name", ["add", "matmul", "sum", "gather"])
def test_a_batch_rule_that_mixes_up_examples(monkeypatch, users, name):
    right = PRIMITIVES[name].batch
    monkeypatch.setattr(PRIMITIVES[name], "batch", lambda *a, **k: right(*a, **k)[::-1])
    assert first_failure(users[name], lambda entry, case, _: checks.batched(entry, case))


@pytest.mark.parametrize("name", ["exp", "cumsum"])
def test_a_wrong_value_or_dtype(monkeypatch, users, name):
    right = PRIMITIVES[name].value
    for change in (lambda y: y * (1 + 1e-8), lambda y: y.astype(np.float32)):
        monkeypatch.setattr(PRIMITIVES[name], "value", lambda *a, c=change, **k: c(right(*a, **k)))
        assert first_failure(users[name], lambda entry, case, _: checks.value(entry, case))


@pytest.mark.compiled
def test_a_wrong_c_expression(monkeypatch, users):
    monkeypatch.setitem(PRIMITIVES["sinh"].code, "f", "1.00000001 * sinh{f}({x})")
    assert first_failure(
        users["sinh"], lambda entry, case, _: checks.compiled_together([(entry, case, np.float64)])
    )
