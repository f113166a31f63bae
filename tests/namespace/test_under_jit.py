"""Arrays from the makers as the outside values of a compiled function."""

import numpy
import pytest

import autograd_core as ag
import autograd_core.numpy as np
from autograd_core._mutation import ownership

X = numpy.array([1.0, 2.0, 3.0, 4.0])
pytestmark = pytest.mark.filterwarnings("error")


def test_they_are_masks_shapes_and_bounds_and_a_change_is_seen():
    mask, sizes = np.arange(4) < 2, np.array([2, 1]).reshape(2, 1)

    def f(x):
        kept = [x[mask].sum() + X[mask].sum()] * sizes[0, 0]
        return np.array(kept) if sizes[1, 0] else np.zeros(sizes[0])

    compiled = ag.jit(f, "numpy")
    for change in [lambda: None, lambda: mask.put(3, True), lambda: sizes.fill(3), sizes.sort]:
        change()
        for _ in range(3):
            assert compiled(X).tolist() == f(X).tolist() and compiled.backend == "numpy"
    assert compiled(X).tolist() == [14, 14, 14]


def test_floats_that_change_become_inputs():
    weights = np.zeros(4)
    compiled = ag.jit(lambda x: weights.dot(x), "numpy")
    for step in range(20):
        weights[0] = step
        assert compiled(X) == step
    assert compiled._compilations == 2


def test_floats_that_change_can_still_be_tested():
    level = np.zeros(1)
    compiled = ag.jit(lambda x: x[: int(level[0])].sum(), "numpy")
    for count in range(4):
        level[0] = count
        assert compiled(X) == X[:count].sum()


@pytest.mark.parametrize("backend", ["numpy", pytest.param("c", marks=pytest.mark.compiled)])
def test_they_can_hold_state(backend):
    total, count = np.zeros(2000), np.zeros((), int)

    def step():
        count[...] += 1
        total[...] += count

    compiled, read = ag.jit(step, backend), ag.jit(lambda: [0] * int(count), "numpy")
    for calls in 3, 6:
        compiled.repeat(3)
        assert total[0] == calls * (calls + 1) / 2 and len(read()) == calls
    assert compiled._compilations == 1


def test_an_argument_may_be_one_of_them():
    outside = np.ones(2)

    def f(x):
        x += 1
        return outside.sum()

    assert [ag.jit(f, "numpy")(outside) for _ in range(2)] == [4, 6]


def test_guards_are_complete_and_as_few_as_with_numpy():
    def guard(np):
        def f(x):
            return np.add.reduce(np.linalg.norm(x * np.r_[np.pi]) * np.sin(np.ones(2, np.float32)))

        compiled = ag.jit(f, "numpy")
        compiled(X)
        return compiled._last.guard

    assert guard(np).is_complete and len(guard(np)._places) <= len(guard(numpy)._places)


def test_what_no_guard_sees_is_still_noticed(tmp_path):
    path = str(tmp_path / "numbers.txt")
    np.savetxt(path, np.ones(4))
    compiled = ag.jit(lambda x: x * np.loadtxt(path), "numpy")
    compiled(X)
    assert not compiled._last.guard.is_complete
    with pytest.raises(TypeError, match=r"draws from np\.random"):
        ag.jit(lambda x: x * np.random.rand(), "numpy")(X)


def test_they_are_exported():
    mask = np.arange(4) < 2
    assert "predict" in ag.to_c(lambda x: x[mask], X)


def test_they_take_the_fast_call_as_arguments():
    outside = np.ones(4)

    def f(x, y):
        outside[0] += 1
        return x * y + outside

    compiled, x, view = ag.jit(f, "numpy"), np.array(X), np.zeros(5)[1:]
    for step in range(4):
        view += 1
        found = compiled(x, view)
        assert type(found) is type(x) and found.tolist() == (X * (step + 1) + outside).tolist()
    if ownership.ENABLED:  # the fast call writes in place, which needs reference counts
        assert compiled._recent[0][1]((x, view))[1] == 9
    assert compiled(x, outside)[0] == 2 * outside[0]
    assert compiled(x, x)[1] == 5 and type(compiled(x, ag.tensor(X))) is ag.Tensor
    x.requires_grad = True
    with pytest.raises(ValueError, match="keeps no graph"):
        compiled(x, view).sum().backward()
