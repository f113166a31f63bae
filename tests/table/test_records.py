"""The parts of each primitive's record that say what it gives, and what its reverse rule reads."""

import numpy as np
import pytest

import autograd_core as ag
from autograd_core._core import PRIMITIVES, retention, reverse, spec_of
from autograd_core._numpy_api import load_rules

from . import checks, sampling
from .entry import families

load_rules(with_scipy=True)
FAMILIES = families()
# The tests of traced functions cover this one, which only they can make.
ONLY_IN_FUNCTIONS = {"stop_gradient"}


def run(entry, case, dtype=np.float64):
    """The entry's results and gradients."""
    return checks.arrays_of(checks.value_and_pullback(entry)(*sampling.values(entry, case, dtype)))


def with_complex_forms(entries):
    forms = (checks.first_complex_form(entry, sampling.typical(entry)) for entry in entries)
    return [*entries, *filter(None, forms)]


def jobs(entries):
    for entry in with_complex_forms(entries):
        for case in (sampling.typical(entry), *sampling.empties(entry)[:1]):
            for dtype in (np.float64, np.float32, np.int64):
                if np.dtype(dtype).name not in entry.exemptions and checks.applies(
                    entry, case, dtype
                ):
                    yield entry, case, dtype


def test_every_shape_rule_agrees_with_its_value(monkeypatch):
    seen, wrong, depth = set(), {}, []

    def checked(op, value):
        def run_and_compare(*inputs, **params):
            result = value(*inputs, **params)
            if not depth and not any(hasattr(x, "backward") for x in inputs):
                depth.append(op)  # a rule may run `value` to find the dtype
                predicted = op.shape_rule(*map(spec_of, inputs), **params)
                depth.pop()
                seen.add(op.name)
                if predicted != spec_of(result):
                    wrong[op.name] = (predicted, spec_of(result))
            return result

        return run_and_compare

    for op in PRIMITIVES.values():
        monkeypatch.setattr(op, "value", checked(op, op.value))
    with checks.quietly():
        for entries in FAMILIES.values():
            for entry, case, dtype in jobs(entries):
                run(entry, case, dtype)
            for entry in entries:  # some primitives appear only in second derivatives
                if checks.highest_order(entry) == 2:
                    second_derivative(entry)
    assert not wrong
    assert set(PRIMITIVES) - seen <= ONLY_IN_FUNCTIONS | {"identity"}


def second_derivative(entry):
    f, floats = checks.smooth_part(entry, sampling.values(entry, sampling.typical(entry)))
    if not floats:
        return []
    out, pullback = ag.vjp(checks.differentiated(f), *floats)
    return pullback(checks.uneven(out, 1))


@pytest.mark.parametrize("family", FAMILIES)
def test_no_rule_reads_a_value_that_it_did_not_ask_for(family, monkeypatch):
    """With every array counted as large, such a rule would be given only a `Spec`."""
    with checks.quietly():
        entries = FAMILIES[family]
        for place, entry in enumerate(with_complex_forms(entries)):
            case = sampling.typical(entry)
            has_second = checks.highest_order(entry) == 2
            expected = run(entry, case), second_derivative(entry) if has_second else None
            with monkeypatch.context() as patch:
                patch.setattr(retention, "LARGE_BYTES", 0)
                patch.setattr(reverse, "LARGE_BYTES", 0)
                found = run(entry, case), second_derivative(entry) if has_second else None
                checks.assert_same(found, expected)
                for name, check in (("vmap", checks.batched), ("jit", checks.traced)):
                    if name not in entry.exemptions and place < len(entries):
                        check(entry, case)
