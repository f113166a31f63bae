"""Random programs of views, reads and writes, in which every array counts as large."""

import sys

import numpy as np
import pytest

import autograd_core as ag
from autograd_core._core import LARGE_BYTES, Observer, observing
from autograd_core._ops.indexing import last_repeats

SHAPE = (3, 4, 5)
VIEWS = [np.transpose, np.ravel, np.flip, lambda a: np.moveaxis(a, 0, -1), lambda a: a * 1]


@pytest.fixture
def all_large(monkeypatch):
    for name, module in list(sys.modules.items()):
        if name.startswith("autograd_core.") and vars(module).get("LARGE_BYTES") == LARGE_BYTES:
            monkeypatch.setattr(module, "LARGE_BYTES", 8)


def random_key(rng, shape, zero, has_arrays):
    """`zero` is a computed index, which `jit` and `vmap` trace."""
    key, count = [], rng.integers(1, 4)
    for n in shape[: rng.integers(1, len(shape) + 1)]:
        kind = rng.integers(7 if has_arrays else 4) if n else 0
        if kind < 3:
            bounds = [None if rng.random() < 0.6 else int(rng.integers(-n, n + 1)) for _ in "ab"]
            key.append(slice(*bounds, [1, 1, -1, 2, -2][rng.integers(5)]))
        elif kind < 5:
            key.append(int(rng.integers(-n, n)) + (zero if kind == 4 else 0))
        else:
            key.append(rng.integers(-n, n, count) + (zero if kind == 6 else 0))
        if rng.random() < 0.1:
            key.append(None)
    return tuple(key)


def program(seed, length=12):
    def f(x):
        rng, zero = np.random.default_rng(seed), np.argmax(x.ravel()[:1])
        arrays, total = [np.sin(x)], x[0, 0, 0]
        for _ in range(length):
            a, move = arrays[-1 if rng.random() < 0.5 else rng.integers(len(arrays))], rng.random()
            key = random_key(rng, a.shape, zero, rng.random() < 0.5)
            shape = np.shape(a[key])
            value = np.cos(total + np.arange(np.prod(shape)).reshape(shape))
            if move < 0.15:
                arrays.append(VIEWS[rng.integers(len(VIEWS))](a))
            elif move < 0.3:
                arrays += [a[key]] if shape and all(np.ndim(k) == 0 for k in key) else []
            elif move < 0.5:
                total = np.sin(total + np.sum(a[key] * value))
            elif move < 0.7:
                a[key] = value * np.sin(a[key])
            elif move < 0.8:
                a[key] += value
            elif move < 0.93:
                [np.add, np.subtract, np.maximum, np.multiply][rng.integers(4)].at(a, key, value)
            elif a.size:
                places = rng.integers(-a.size, a.size, 3) + zero
                a.flat[places] = np.sin(a.flat[places[::-1]] + np.arange(3))
            if len(arrays) > 1 and rng.random() < 0.2:
                del arrays[rng.integers(len(arrays))]
        return total + sum(np.sum(np.sin(a)) for a in arrays if a.size > 20 or a is arrays[0])

    return f


def slope(f, x, v):
    return (f(x + 1e-6 * v) - f(x - 1e-6 * v)) / 2e-6


def check(seed, backend="numpy"):
    f, (x, v) = program(seed), np.random.default_rng(seed).normal(size=(2, *SHAPE))
    close = {"rtol": 1e-9, "atol": 1e-9}
    both = np.stack([v, x])
    for found in (f(ag.tensor(x)).item(), ag.vmap(f)(both)[1]):
        np.testing.assert_allclose(found, f(x), **close)
    gradient = ag.grad(f)(x)
    assert np.vdot(gradient, v) == pytest.approx(slope(f, x, v), abs=1e-6)
    assert ag.jvp(f, (x,), (v,))[1] == pytest.approx(np.vdot(gradient, v), abs=1e-9)
    compiled = ag.jit(ag.grad(f), backend)
    compiled(v)
    for found in (
        compiled(x),
        ag.vmap(ag.grad(f))(both)[1],
        ag.grad(lambda rows: ag.vmap(f)(rows).sum())(both)[1],
    ):
        np.testing.assert_allclose(found, gradient, **close)
    curvature = ag.grad(lambda x: np.sum(ag.grad(f)(x) * v))(x)
    np.testing.assert_allclose(curvature, slope(ag.grad(f), x, v), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_values_and_derivatives(seed, all_large):
    check(seed)


class Snapshots(Observer):
    """Notes the value of each node as it is made, and holds no array that a write could reuse."""

    def __init__(self):
        self.values = {}

    def is_inside(self, tensor):
        return True

    def created(self, tensor):
        if tensor._node.op is not None:
            self.values.setdefault(tensor._node, np.array(tensor._node.value))


@pytest.mark.parametrize("seed", range(4))
def test_every_node_keeps_its_value(seed, all_large):
    x = np.random.default_rng(seed).normal(size=SHAPE)
    with observing(snapshots := Snapshots()):
        ag.vmap(ag.grad(program(seed)))(ag.tensor(np.stack([x, -x]), requires_grad=True))
    for node, value in snapshots.values.items():
        np.testing.assert_array_equal(node.value, value)


@pytest.mark.parametrize("key", [lambda i: i, lambda i: (slice(1, 3), i), lambda i: [2]])
def test_a_trace_keeps_the_version_that_it_takes_as_a_constant(key):
    def f(w):
        def one(i):
            y = w * 1
            y[0] = y[1] = 2 * w[1]  # not mapped yet, and in memory that can be reused
            np.add.at(y, key(i), i * 1.0)
            return y

        return ag.vmap(one)(np.array([3, 4]))

    w = np.random.default_rng(0).normal(size=(30, 30))
    expected = np.stack([w, w])
    expected[:, :2] = 2 * w[1]
    for y, i in zip(expected, (3, 4), strict=True):
        np.add.at(y, key(i), i)
    np.testing.assert_array_equal(ag.vjp(f, w)[0], expected)


@pytest.mark.parametrize("tracked", [False, True])
def test_a_write_that_fails_changes_nothing(tracked):
    y = ag.tensor(np.ones((40, 40)), requires_grad=tracked) * 1
    y[0, 0] = y[0, 1] = 1e308
    inner, expected = y[1:-1], y.numpy()
    with pytest.raises(IndexError, match=r"38 is out of bounds .* size 38"):
        inner[[0, 38]] = 5
    with pytest.raises(ValueError, match="cannot be assigned"):
        inner[0] = [1, 2]
    np.testing.assert_array_equal(inner.numpy(), expected[1:-1])
    del inner
    with pytest.raises(IndexError):
        y[:, [0, 40]] = 5
    with pytest.raises(IndexError, match="1600"):
        np.put(y, [0, 1600], 5)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        np.add.at(y, [1, 0], 1e308)
    with pytest.raises(TypeError, match="outside"):
        ag.vmap(lambda v: y.__setitem__(3, v) or v)(np.zeros(2))
    np.testing.assert_array_equal(y.numpy(), expected)


def test_a_slice_of_a_filled_tensor_still_counts_as_sharing_its_memory():
    y = ag.tensor(np.ones((40, 40)))
    y[0] = 2
    assert np.shares_memory(y[3], y) and np.shares_memory(y[3], y[:, 1])
    assert not np.shares_memory(y[3], y[4])


@pytest.mark.parametrize("shape", [(5,), (100_003,), (3000, 7, 5000)])
@pytest.mark.parametrize("count", [0, 1, 2, 40, 300])
def test_the_last_of_each_repeated_index(shape, count):
    rng = np.random.default_rng(count)
    picks = rng.integers(0, count // 2 + 1, count)
    indices = [rng.integers(0, n, count + 1)[picks] - n * rng.integers(0, 2, count) for n in shape]
    places = list(zip(*(index % n for index, n in zip(indices, shape, strict=True)), strict=True))
    last = {place: number for number, place in enumerate(places)}
    assert last_repeats(indices, shape).tolist() == [last[place] for place in places]
