"""Whole random programs, in every mode, against plain NumPy and its finite differences."""

from collections import Counter
from functools import partial

import pytest
from hypothesis import given, settings

from .checks import check_eager, check_gradients, check_jit, check_vmap
from .control_writer import ControlWriter
from .strategies import Writer, programs

STATEFUL, PURE, SMOOTH = {"writes_outside": True}, {}, {"for_gradients": True}

# Each has a check, the options of its programs, and their number as a multiple of the profile's:
# first without loops and branches, and then with them.
CHECKS = {
    "eager": (check_eager, STATEFUL, 2, 0.3),
    "vmap": (check_vmap, PURE, 2, 0.6),
    "jit on numpy": (partial(check_jit, backend="numpy"), STATEFUL, 2, 0.25),
    "gradients": (
        partial(check_gradients, modes=["backward", "grad", "jvp", "vmap", "numpy"]),
        SMOOTH,
        1,
        0.3,
    ),
    "jit on c": (partial(check_jit, backend="c"), STATEFUL, 0.5, 0.15),
    "gradients on c": (partial(check_gradients, modes=["c"]), SMOOTH, 1, 0.2),
}
MODES = {
    prefix + name: (check, programs(**options, kind=kind), multiples[place])
    for place, (prefix, kind) in enumerate([("", Writer), ("control, ", ControlWriter)])
    for name, (check, options, *multiples) in CHECKS.items()
}


def outcomes_of(mode, profile):
    check, strategy, multiple = MODES[mode]
    outcomes = Counter()

    @settings(profile, max_examples=int(multiple * profile.max_examples))
    @given(strategy)
    def run(program):
        outcomes.update(check(program))

    run()
    return outcomes


@pytest.mark.parametrize(
    "mode",
    [pytest.param(m, marks=[pytest.mark.compiled] if m.endswith(" c") else []) for m in MODES],
)
def test_programs_agree_with_numpy(mode):
    outcomes = outcomes_of(mode, settings())
    print(mode, dict(outcomes))
    assert outcomes["compared"] >= 0.85 * outcomes.total(), outcomes
