"""Runs the checks over the whole table."""

import functools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, seed, settings

import autograd_core as ag
from autograd_core._core import Primitive, is_complex
from autograd_core._numpy_api.dispatch import RULES, describe

from . import checks, sampling
from .entry import families

FAMILIES = families()
ENTRIES = [
    pytest.param(entry, id=f"{family}-{sampling.title(entry)}")
    for family, entries in FAMILIES.items()
    for entry in entries
]
PER_PROGRAM, COMPLEX_PROGRAMS = 12, 5
PROGRAMS = [
    pytest.param(entries[start : start + PER_PROGRAM], id=f"{family}-{start}")
    for family, entries in FAMILIES.items()
    for start in range(0, len(entries), PER_PROGRAM)
]


@pytest.mark.parametrize("entry", ENTRIES)
def test_typical_and_empty_shapes(entry):
    with checks.quietly():
        expected = checks.expected_value(entry, sampling.values(entry, sampling.typical(entry)))
    assert not isinstance(expected, Exception), f"NumPy itself refuses this entry: {expected}"
    checks.everything(entry, sampling.typical(entry), by_element=1)
    for case in sampling.empties(entry):
        checks.everything(entry, case)


@pytest.mark.parametrize("entry", ENTRIES)
def test_complex_inputs(entry):
    checks.on_complex_inputs(entry, sampling.typical(entry))


@pytest.mark.parametrize("entry", ENTRIES)
def test_random_shapes(entry, request):
    @seed(request.node.name)  # else entries with like arguments would all get the same few shapes
    @settings(max_examples=settings().max_examples // 5)
    @given(sampling.cases(entry))
    def check(case):
        if settings().max_examples < 20:
            checks.everything(entry, case, order=1)
        else:
            checks.everything(entry, case, by_element=2)
            checks.on_complex_inputs(entry, case)

    check()


@pytest.mark.compiled
@pytest.mark.parametrize("entries", PROGRAMS)
def test_compiled_against_eager(entries, backend="c"):
    jobs = []
    with checks.quietly():
        for entry in entries:
            if entry.has_fixed_shape and "jit" not in entry.exemptions:
                jobs += [
                    (entry, case, dtype)
                    for case, dtype in [
                        (sampling.typical(entry), np.float64),
                        (sampling.square(entry), np.float32),
                        *((empty, np.float64) for empty in sampling.empties(entry)[:1]),
                    ]
                    if np.dtype(dtype).name not in entry.exemptions
                    and all(checks.applies(entry, case, dtype, variant) for variant in range(2))
                ]
        if not jobs:
            pytest.skip("none of these entries has a fixed shape")
        checks.compiled_together(jobs, backend)


def complex_operations(entry, case):
    """Each primitive that an entry applies to complex values, with which of its inputs they are."""
    found, apply = set(), Primitive.__call__

    def spy(op, *inputs, **params):
        are_complex = tuple(is_complex(getattr(x, "dtype", None)) for x in inputs[:3])
        if any(are_complex):
            found.add((op.name, are_complex))
        return apply(op, *inputs, **params)

    with mock.patch.object(Primitive, "__call__", spy):
        sampling.bind(entry, entry.function)(*map(ag.tensor, sampling.values(entry, case)))
    return found


@functools.cache
def complex_jobs():
    """The compiler sees only primitives, so the simplest entry that uses each stands for all.

    Every third runs in single precision. The longer Hypothesis profiles run all, in both.
    """
    candidates = []
    for entry in (entry for entries in FAMILIES.values() for entry in entries):
        case = sampling.typical(entry)
        form = checks.first_complex_form(entry, case)
        if form and form.has_fixed_shape and "jit" not in form.exemptions:
            candidates.append((complex_operations(form, case), form, case))
    jobs, seen = [], set()
    for operations, form, case in sorted(candidates, key=lambda found: len(found[0])):
        has_single = "float32" not in form.exemptions
        if settings().max_examples > 20:
            jobs += [(form, case, dtype) for dtype in (np.float64, np.float32)[: 1 + has_single]]
        elif not operations <= seen:
            jobs.append(
                (form, case, np.float32 if has_single and len(jobs) % 3 == 2 else np.float64)
            )
            seen |= operations
    return jobs


@pytest.mark.compiled
@pytest.mark.parametrize("part", range(COMPLEX_PROGRAMS))
def test_complex_inputs_compiled(part):
    with checks.quietly():
        checks.compiled_together(complex_jobs()[part::COMPLEX_PROGRAMS])


def test_every_registered_function_has_an_entry(monkeypatch):
    """A function counts when an entry calls it itself, not when another rule does."""
    called, running = set(), []

    def spy(key, rule):
        def spied(*args, **kwargs):
            if set(running) <= {np.ufunc}:  # which only passes the call on
                called.add(key)
            running.append(key)
            try:
                return rule(*args, **kwargs)
            finally:
                running.pop()

        return spied

    def run_all():
        with checks.quietly():
            for entries in FAMILIES.values():
                for entry in entries:
                    checks.value(entry, sampling.typical(entry))

    run_all()  # some rules load on first use
    for key, rule in list(RULES.items()):
        monkeypatch.setitem(RULES, key, spy(key, rule))
    run_all()
    missing = [key if type(key) is str else describe(key) for key in RULES if key not in called]
    assert not missing, f"add entries for {', '.join(missing)}"
