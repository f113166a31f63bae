"""The smallest program for each fault that the random ones found, and for its neighbours."""

import numpy as np
import pytest

import autograd_core as ag

from .checks import check_eager, check_gradients, check_jit, check_vmap
from .program import Program

FLOATS = "a = data.array((3, 4), np.float64)"
SMALL = "a = data.array((4,), np.uint8); s = data.number(float)"

# The arguments and the body of a function that returns `a` and `v`.
VALUES = {
    "a write keeps the gaps of an argument": (
        FLOATS + "[..., 1:]",
        "a[0] = 1; v = a.reshape(-1); a += 1",
    ),
    "a reversed argument is contiguous when reversed again": (
        FLOATS + "[..., ::-1]",
        "a *= 2; v = a[:, ::-1].ravel(); a *= a",
    ),
    "a small reversed slice of a large array": (
        "a = data.array((40, 40), np.float64)",
        "a[0] = 1; v = a[1, ::-1][::-1].ravel(); v *= v",
    ),
    "at rounds integers after each update": (
        "a = data.array((4,), np.int32)",
        "v = a > 0; np.add.at(a, [0, 0, 1, 2, 2], -1.25); np.add.at(v, [0, 0, 1, 1], -1)",
    ),
    "a total is stored in any type": (
        FLOATS,
        "v = np.zeros_like(a, int); np.cumsum(a, 0, out=v); np.max(a, 0, out=v[0])",
    ),
    "a total is added up in the type of out": (
        FLOATS,
        "v = np.full_like(a, 2047, np.float16); np.cumsum(v, 0, out=a); v.sum(0, out=a[0])",
    ),
    "an in-place product with a stack of one": (FLOATS, "v = a.T @ a; a @= v[None]"),
    "booleans squared": (FLOATS, "v = (a > 0) ** 2"),
    "putmask keeps large integers": (
        "a = data.array((4,), np.uint64)",
        "a -= 9; v = a; np.putmask(a, [1, 0, 0, 0], 3); np.place(a, [0, 1, 0, 0], 2)",
    ),
    "append types a number strongly": (SMALL, "v = np.append(a.astype(np.float32), s)"),
    "concatenate types it weakly": (SMALL, "v = np.concatenate([a.astype(np.float32), s], None)"),
    "clip widens before it selects": (SMALL, "v = np.clip(a, 300, 400.5)"),
}


def program(name, seed=0):
    setup, body = (tuple(text.split("; ")) for text in VALUES[name])
    return Program(setup, body, ("a", "v"), seed=seed)


@pytest.mark.parametrize("name", VALUES)
def test_values(name):
    arrays, tensors = program(name), program(name, seed=1)  # an odd seed passes tensors to jit
    checks = [check_eager(arrays), check_vmap(arrays), check_jit(arrays, None)]
    checks.append(check_jit(tensors, "numpy"))
    assert [next(check) for check in checks] == ["compared"] * 4


@pytest.mark.parametrize("name", list(VALUES)[:3])
def test_gradients(name):
    modes = ["backward", "grad", "jvp", "vmap", "numpy"]
    assert set(check_gradients(program(name), modes)) == {"compared"}


def test_a_strided_tensor_stays_strided_under_grad():
    def f(a):
        a[0] = 1
        flat = a.reshape(-1)  # a copy
        a *= 5
        return flat.sum()

    assert ag.grad(f)(ag.tensor(np.ones((2, 3)))[:, 1:]).tolist() == [[0, 0], [1, 1]]


def doubles_then_reads(a, b):
    a *= 2
    return b.sum() + a.sum()


def test_vmap_of_grad_warns_of_a_write_to_overlapping_arguments():
    x, mapped = np.ones((2, 3)), ag.vmap(ag.grad(doubles_then_reads))
    assert mapped(x, x.copy()).tolist() == [[2] * 3] * 2
    with pytest.warns(RuntimeWarning, match="shares with another argument"):
        mapped(x, x[:, ::-1])


@pytest.mark.parametrize(
    "write",
    [
        lambda a, s: a.fill(s),
        lambda a, s: np.fill_diagonal(a, s),
        lambda a, s: np.put(a, [0], s),
        lambda a, s: np.putmask(a, a == 0, s),
    ],
)
@pytest.mark.parametrize("number", [-1.5, 256.0, np.nan])
def test_a_python_float_must_fit_the_integers_that_it_is_written_to(write, number):
    compiled = ag.jit(write, "numpy")
    compiled(a := np.zeros((2, 2), np.uint8), 255.5)
    assert a[0, 0] == 255
    for f, make in [(write, np.array), (write, ag.tensor), (compiled, np.array)]:
        with pytest.raises((OverflowError, ValueError)):
            f(make([[0, 0], [0, 0]], np.uint8), number)


@pytest.mark.parametrize("other", [np.ones(3), np.ones((3, 1))])
def test_an_in_place_product_is_not_broadcast(other):
    for a in (np.ones(3), ag.tensor(np.ones(3))):
        with pytest.raises(ValueError, match=r"mat(mul|rix)"):
            a @= other


def test_a_masked_write_does_not_drop_a_gradient():
    counts, x = ag.tensor([0, 0]), ag.tensor([1.5, 2.5], requires_grad=True)
    with pytest.raises(TypeError, match="drop its gradient"):
        np.copyto(counts, x, "unsafe", where=[True, False])


def test_jit_of_grad_warns_of_a_write_to_overlapping_arguments():
    x, compiled = np.ones(3), ag.jit(ag.grad(doubles_then_reads), "numpy")
    for _ in range(4):  # enough for the fast call to be in use
        assert compiled(x, x.copy()).tolist() == [2] * 3
    with pytest.warns(RuntimeWarning, match="shares with another argument"):
        compiled(x, x)
