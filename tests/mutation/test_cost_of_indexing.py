"""A step of a loop that reads and writes a few elements allocates no array of the whole size."""

import itertools

import numpy as np
import pytest

import autograd_core as ag
from autograd_core._mutation import ownership
from tests.core.test_cost import elements_written

from . import loops
from .loops import LOOPS, MODES, whole_arrays

X = np.random.default_rng(0).normal(size=40_000)
QUICK = [mode for mode in MODES if "jit" not in mode]
counts_references = pytest.mark.skipif(not ownership.ENABLED, reason="every write copies")


def copies_per_step(f, mode):
    mode(lambda x: f(x, 1))(X[:40])  # so that imports are not counted
    few, more = (whole_arrays(mode(lambda x, steps=steps: f(x, steps)), X) for steps in (2, 4))
    return (more - few) / 2


@counts_references
@pytest.mark.parametrize(
    ("name", "mode"), [*zip(LOOPS, itertools.cycle(QUICK)), ("row", "jit of grad")]
)
def test_each_kind_of_key_under_some_transform(name, mode):
    assert copies_per_step(LOOPS[name], MODES[mode]) < 0.45


@pytest.mark.parametrize("name", ["array of columns", "kept view"])
def test_generated_code(name):
    few, more = (elements_written(ag.grad(lambda x, k=k: LOOPS[name](x, k)), X) for k in (2, 5))
    assert more - few < X.size / 4


@counts_references
@pytest.mark.parametrize("mode", ["grad", "jvp"])
@pytest.mark.parametrize("f", [loops.scanned, loops.while_filling])
def test_the_state_of_a_loop(f, mode):
    assert copies_per_step(f, MODES[mode]) < 0.45


@counts_references
def test_the_state_of_a_branch_in_nested_loops():
    assert copies_per_step(loops.nested, MODES["eager"]) < 0.45


def test_a_loop_writes_in_place_to_no_array_that_is_still_needed():
    def step(state, i):
        y, before = state
        before, first = y.copy(), y[:2].copy()
        y[i] = before[i - 1] + 1
        return (y, before), first

    start = np.zeros(1000)
    for run in (ag.scan, ag.jit(lambda _, *args: ag.scan(step, *args), "numpy")):
        (y, before), firsts = run(step, (start, start), np.arange(4))
        assert (y[:5].tolist(), before[:5].tolist()) == ([1, 2, 3, 4, 0], [1, 2, 3, 0, 0])
        assert firsts.tolist() == [[0, 0], [1, 0], [1, 2], [1, 2]]
        assert not start.any()


def test_an_unused_read_in_a_loop_still_checks_its_index():
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        ag.scan(lambda y, i: (y[i], (y, None))[1], np.zeros(3), np.arange(5))


def test_a_chain_of_slices_keeps_one_step():
    x = y = ag.tensor(np.arange(2000.0))
    for _ in range(1000):
        x = x[1:]
    x[0] = -1
    assert len(x._view.steps()) == 1 and y[999:1002].tolist() == [999, -1, 1001]
