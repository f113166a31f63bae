"""The copies that a transform makes of its arguments act as the originals, or it warns."""

import functools

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import autograd_core as ag

pytestmark = pytest.mark.filterwarnings("error")

TRANSFORMS = [
    lambda f, *args: ag.value_and_grad(f, tuple(range(len(args))))(*args)[0],
    lambda f, *args: ag.value_and_grad(f)(*args)[0],
    lambda f, *args: ag.vjp(f, *args)[0],
    lambda f, *args: ag.jvp(f, args, args)[0],
    lambda f, *args: ag.jacobian(lambda *xs: (y := f(*xs), y), has_aux=True)(*args)[1],
    lambda f, *args: ag.vmap(f)(*(x[None] for x in args))[0],
]
each_transform = pytest.mark.parametrize("run", TRANSFORMS)


def write_then_read(a, b):
    a += 1
    return (a * b).sum()


@each_transform
@pytest.mark.parametrize("kind", [np.array, ag.tensor])
def test_arguments_that_overlap(run, kind):
    x = kind([1.0, 2.0, 3.0, 4.0])
    for pair in ((x, x), (x[1:], x[:-1])):
        with pytest.warns(RuntimeWarning, match="shares with another"):
            run(write_then_read, *pair)
    assert run(write_then_read, x[::2], x[1::2]) == 20
    assert run(lambda a, b: (a * b).sum(), x, x) == 30


class Holder:
    def __init__(self, x):
        self.x = x

    def __call__(self, a):
        return write_then_read(a, self.x)

    def unrelated(self, a):
        return write_then_read(a, 1)


@each_transform
@pytest.mark.parametrize("kind", [np.array, ag.tensor])
def test_a_written_argument_that_is_read_from_outside(run, kind):
    x = kind([1.0, 2.0])

    def closure(a):
        return write_then_read(a, x.sum())

    for f in (closure, functools.partial(write_then_read, b=x), Holder(x), Holder(x).__call__):
        with pytest.warns(RuntimeWarning, match="from outside"):
            run(f, x)
        assert run(f, x.copy()) in (8, 15)
    assert run(Holder(x).unrelated, x) == 5


@each_transform
@pytest.mark.parametrize("kind", [np.array, ag.tensor])
def test_an_argument_that_is_written_from_outside(run, kind):
    x = kind([1.0, 2.0])

    def f(a):
        x[0] += 1
        return a.sum()

    with pytest.warns(RuntimeWarning, match="from outside"):
        run(f, x)


@pytest.mark.parametrize("kind", [np.array, ag.tensor])
def test_a_custom_function_that_writes_to_overlapping_arguments(kind):
    f, x = (
        ag.custom_vjp(write_then_read, lambda g, out, a, b: (g * b, g * (a + 1))),
        kind([1.0, 2.0]),
    )
    with pytest.warns(RuntimeWarning, match="write_then_read"):
        f(x, x)
    assert f(x, x.copy()) == 8


@each_transform
@pytest.mark.parametrize(
    "part",
    [
        lambda x: x[:, :2],
        lambda x: x[:, ::2],
        lambda x: x[::-1],
        lambda x: x.T[1:],
        lambda x: x[:, 0],
    ],
)
@pytest.mark.parametrize("flat", [np.ravel, lambda x: x.reshape(-1), lambda x: x.T.reshape(-1)])
def test_a_sliced_argument_is_viewed_only_where_numpy_views_it(run, part, flat):
    def f(x):
        x[[0]] *= 2
        flat(x)[1] = 0
        return (x * x).sum()

    assert run(f, part(np.arange(1.0, 13).reshape(3, 4))) == f(
        part(np.arange(1.0, 13).reshape(3, 4))
    )


def test_labelled_arguments():
    s, shuffled = pd.Series([1.0, 2.0, 4.0]), pd.Series([5.0, 7.0, 9.0], [2, 0, 1])
    assert ag.value_and_grad(lambda x: x.var())(s)[0] == pytest.approx(7 / 3)
    gradients = ag.grad(lambda a, b: (a * b).sum(), (0, 1))(s, shuffled)
    assert [g.tolist() for g in gradients] == [[7, 9, 5], [4, 1, 2]]
    frame = pd.DataFrame([[1.0, 3.0], [2.0, np.nan]])
    assert ag.vmap(lambda row: row.mean())(frame).tolist() == [2, 2]
    table, w = xr.DataArray(np.eye(2), dims=("x", "y")), xr.DataArray([1.0, 10.0], dims="x")
    assert ag.vmap(lambda row: (row * w).sum())(table).tolist() == [11, 11]
    assert ag.vmap(lambda column: (column * w).sum(), 1)(table).tolist() == [1, 10]
