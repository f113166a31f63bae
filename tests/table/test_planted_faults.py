"""Break the library's real rules, one at a time, and see the table's checks notice."""

import itertools
from collections import defaultdict

import numpy as np
import pytest

import autograd_core as ag
from autograd_core._core import PRIMITIVES, is_complex
from autograd_core._numpy_api import load_rules
from autograd_core.testing import GradientError

from . import checks, sampling
from .entry import families, op

load_rules(with_scipy=True)  # else these rules would load only on first use

ENTRIES = [entry for entries in families().values() for entry in entries]
ONLY_REFUSES = {"whole_number"}
WITH_A_RULE = sorted({name for name, op in PRIMITIVES.items() if op.pullback} - ONLY_REFUSES)


def users_among(entries, orders, is_counted=lambda inputs: True):
    """For each primitive, the entries whose derivatives of these orders run its rule."""
    found, used = defaultdict(list), set()

    def spy(name, pullback):
        def spied(g, out, inputs, *args, **params):
            if is_counted(inputs):
                used.add(name)
            return pullback(g, out, inputs, *args, **params)

        return spied

    with pytest.MonkeyPatch.context() as patch, checks.quietly():
        for name in WITH_A_RULE:
            patch.setattr(PRIMITIVES[name], "pullback", spy(name, PRIMITIVES[name].pullback))
        for order, entry in itertools.product(orders, entries):
            if order <= checks.highest_order(entry):
                used.clear()
                arrays = sampling.values(entry, sampling.typical(entry))
                f, floats = checks.smooth_part(entry, arrays)
                checks.differentiated(f if order == 1 else checks.differentiated(f))(*floats)
                for name in used:
                    found[name].append((order, len(used), entry))
    return {name: sorted(uses, key=lambda use: use[:2]) for name, uses in found.items()}


@pytest.fixture(scope="module")
def users():
    return users_among(ENTRIES, (1, 2))


@pytest.fixture(scope="module")
def complex_users():
    with checks.quietly():
        forms = [checks.first_complex_form(e, sampling.typical(e)) or e for e in ENTRIES]
    return users_among(forms, (1,), lambda inputs: any(is_complex(x.dtype) for x in inputs))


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
    assert isinstance(first_failure(users[name], checks.gradient), GradientError)
    error = first_failure(users[name], checks.each_slope)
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


def test_every_complex_rule_turned_by_a_thousandth_of_a_radian(complex_users):
    assert {"sum", "prod", "gather", "absolute", "matmul"} <= set(complex_users)
    for name in set(complex_users) - {"select"}:
        with pytest.MonkeyPatch.context() as patch:
            if name == "rint":  # which is flat
                plant(patch, name, lambda part, g, x: 0.001j * g)
            else:  # a cast from complex128 gives single precision, in which differences are coarse
                turn = 1 + (0.1j if name == "astype" else 0.001j)
                plant(
                    patch, name, lambda part, g, x, turn=turn: part if part is None else turn * part
                )
            assert isinstance(first_failure(complex_users[name], checks.gradient), GradientError), (
                name
            )


@pytest.mark.parametrize(
    "name",
    ["multiply", "divide", "exp", "power", "prod", "cumprod", "matmul", "affine", "convolve"],
)
def test_a_missing_conjugate(monkeypatch, users, complex_users, name):
    """The rule is the transpose, which is right for real numbers, in place of the adjoint."""
    right = PRIMITIVES[name].pullback

    def transpose(g, *args, **params):
        parts = right(np.conj(g), *args, **params)
        return [part if part is None else np.conj(part) for part in parts]

    monkeypatch.setattr(PRIMITIVES[name], "pullback", transpose)
    assert first_failure(users[name][:1], checks.gradient) is None
    assert isinstance(first_failure(complex_users[name][:1], checks.gradient), GradientError)


@pytest.mark.parametrize("name", ["add", "sum", "gather", "concatenate", "absolute", "imag"])
def test_a_gradient_without_its_imaginary_part(monkeypatch, complex_users, name):
    plant(monkeypatch, name, lambda part, g, x: part if part is None else part.real)
    assert "imaginary parts" in str(first_failure(complex_users[name], checks.gradient))


def variance_without_a_conjugate(a):
    return np.mean((a - a.mean()) ** 2).real


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        (lambda a: np.sum(a.real).astype(a.dtype), np.sum),
        (variance_without_a_conjugate, np.var),
        (lambda a, b: np.sum(a * b), np.vdot),
        (lambda a: a.astype(complex) if np.iscomplexobj(a) else a, np.copy),
        (lambda a: np.floor(a.real), np.floor),
        (lambda a: a.real.astype(float), lambda a: a.astype(float)),
        (lambda a, b: a + (b if np.iscomplexobj(a) else b.real), np.add),
    ],
    ids=["dropped", "square", "conjugate", "widened", "accepted", "cast", "mixed"],
)
def test_a_function_that_is_right_only_for_real_numbers(wrong, right):
    entry = op(wrong, *["N"] * wrong.__code__.co_argcount).against(right)
    checks.everything(entry, sampling.typical(entry))
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        checks.on_complex_inputs(entry, sampling.typical(entry))
