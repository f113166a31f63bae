"""Seeded random training steps: compiled C against the NumPy replay against eager.

They mix views, layouts, reductions, products, indexing and writes, and update their inputs in
place. `RANDOM_GRAPHS=10000` runs more of them.
"""

import os

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import autograd_core as ag

GRAPHS = int(os.environ.get("RANDOM_GRAPHS", 50))
IN_ONE_PROGRAM = 10
PROGRAMS = range(0, GRAPHS, IN_ONE_PROGRAM)
LENGTHS = [1, 1, 2, 2, 3, 3, 5, 8, 17, 33, 40]
AS_IF_LARGE = {
    "recompute._FROM_BYTES": 64,
    "fuse.LARGE": 0,
    "plan.LARGE": 0,
    "sums.LARGE": 0,
    "packing._LARGE_BYTES": 64,
    "blocks._LARGE": 32,
    "blocks._BLOCK_BYTES": 512,
    "blocks._FEWEST_ROWS": 2,
    "blocks.WORK_IN_A_PART": 64,
    "blocks.FEWEST_SHARED_TERMS": 2,
}


def axis_of(rng, x):
    return int(rng.integers(x.ndim))


def partner(rng, x, pool):
    """Another value that broadcasts against `x`."""
    fits = [y for y in pool if y.ndim <= x.ndim]
    fits = [
        y
        for y in fits
        if all(m in (1, n) for m, n in zip(y.shape[::-1], x.shape[::-1], strict=False))
    ]
    return fits[rng.integers(len(fits))]


def some_slices(rng, x):
    return tuple(
        slice(int(rng.integers(n // 2 + 1)), None, int(rng.choice([1, 1, 2, -1]))) for n in x.shape
    )


def written(rng, x, pool, index):
    x, key = x.copy(), some_slices(rng, x) if rng.random() < 0.5 else index % len(x)
    x[key] = np.cos(x[key]) * pool[0].mean()
    return x


def product(rng, x, pool, index):
    y = partner(rng, x, pool) + x
    return np.tanh(x @ y.mT / x.shape[-1] if x.ndim > 1 else x @ y / len(x))


def peak(rng, x, pool, index):
    """In float32, rounding could pick another element, and so another gradient."""
    return x.max(axis_of(rng, x)) if x.dtype == np.float64 else ag.logsumexp(x, axis_of(rng, x))


def rolled(rng, x, pool, index):
    axis = axis_of(rng, x)
    return np.roll(x, int(rng.integers(-2, 3)), axis) * np.roll(np.sin(x), 1, axis_of(rng, x))


def stencil(rng, x, pool, index):
    """Two overlapping boxes, padded back to the shape of `x`."""
    cuts = [int(rng.integers(min(n, 3))) for n in x.shape]
    front, back = tuple(slice(cut, None) for cut in cuts), tuple(slice(-c or None) for c in cuts)
    widths = [(cut // 2, cut - cut // 2) for cut in cuts]
    return x + np.pad(x[front] - 0.5 * x[back], widths, constant_values=rng.integers(2))


def restacked(rng, x, pool, index):
    """A function of each example's few numbers."""
    axis = int(np.argmin(x.shape))
    rows = np.moveaxis(x, axis, 0)
    parts = [rows[0] * rows[-1], np.sin(rows[len(rows) // 2]), rows.sum(0) / len(rows)]
    parts += [np.ones_like(rows[0]), rows[::-1][0], rows[[0, -1, 0]].prod(0)]
    chosen = rng.permutation(len(parts))[: rng.integers(2, 5)]
    return np.stack([parts[i] for i in chosen], int(rng.integers(x.ndim)))


def gated(rng, x, pool, index):
    axis = axis_of(rng, x)
    a, b = np.split(np.concatenate([x, np.cos(x)], axis) * pool[0].mean(), 2, axis)
    return np.tanh(a) * b


MOVES = [
    rolled,
    stencil,
    restacked,
    gated,
    lambda rng, x, pool, index: x * x.mean(-1, keepdims=True) + (x * x).mean(-1, keepdims=True),
    lambda rng, x, pool, index: x * partner(rng, x, pool),
    lambda rng, x, pool, index: x - 0.5 * partner(rng, x, pool),
    lambda rng, x, pool, index: x / (2 + np.sin(partner(rng, x, pool))),
    lambda rng, x, pool, index: np.where(np.arange(x.shape[-1]) % 3 == index[0] % 3, x, x**2),
    lambda rng, x, pool, index: ag.sigmoid(x) + np.log1p(np.exp(-x * x)),
    lambda rng, x, pool, index: x.mean(axis_of(rng, x), keepdims=bool(rng.integers(2))),
    lambda rng, x, pool, index: x - x.mean(axis_of(rng, x), keepdims=True),
    lambda rng, x, pool, index: ag.softmax(x, axis_of(rng, x)),
    lambda rng, x, pool, index: np.tanh(x.cumsum(axis_of(rng, x))),
    lambda rng, x, pool, index: x.transpose(rng.permutation(x.ndim).tolist()),
    lambda rng, x, pool, index: x.reshape(rng.permutation(x.shape).tolist()),
    lambda rng, x, pool, index: x[some_slices(rng, x)],
    lambda rng, x, pool, index: np.take(x, index % min(x.shape) - 1, axis_of(rng, x)),
    lambda rng, x, pool, index: np.concatenate([x, -x], axis_of(rng, x)),
    lambda rng, x, pool, index: sliding_window_view(x, min(len(x), 2), 0),
    written,
    product,
    peak,
]


class Step:
    def __init__(self, seed):
        self.seed, rng = seed, np.random.default_rng(seed)
        dtype, shape = rng.choice([np.float32, np.float64]), rng.choice(LENGTHS, rng.integers(1, 4))
        shapes = [shape, np.where(rng.random(len(shape)) < 0.5, 1, shape)]
        self.weights = [ag.tensor(rng.uniform(-1, 1, s), dtype, True) for s in shapes]

    def __call__(self, index):
        rng, pool = np.random.default_rng([self.seed, 1]), list(self.weights)
        x = pool[0]
        for _ in range(rng.integers(2, 8)):
            x = MOVES[rng.integers(len(MOVES))](rng, np.atleast_1d(x), pool, index)
            pool.append(x)
        result = x.copy()
        for weight in self.weights:
            weight.grad = None
        np.sin(x).mean().backward()
        with ag.no_grad():
            for weight in self.weights:
                if weight.grad is not None:
                    weight -= 0.1 * weight.grad
            if rng.random() < 0.3:  # a state that is made of shifted pieces of itself
                move = rng.choice([rolled, stencil, lambda rng, x, *_: np.roll(x, 1, -1)])
                self.weights[0][...] = move(rng, self.weights[0], pool, index)
        return result


def outcomes(seeds, backend):
    steps = [Step(seed) for seed in seeds]

    def run(index):
        return [step(index) for step in steps]

    run = ag.jit(run, backend) if backend else run
    with pytest.MonkeyPatch.context() as patch:
        if seeds[0] // IN_ONE_PROGRAM % 2:  # treat these small arrays as large ones
            for name, number in AS_IF_LARGE.items():
                patch.setattr(f"autograd_core._compiler.passes.{name}", number)
        run(ag.tensor([4, 0, 4]))
    for step, result in zip(steps, run(ag.tensor([7, 2, 30])), strict=True):
        grads = [weight.grad for weight in step.weights if weight.grad is not None]
        yield [tensor.numpy() for tensor in (result, *step.weights, *grads)]


@pytest.mark.parametrize("first", PROGRAMS)
def test_back_ends_agree(first, backends=("numpy", "c")):
    seeds = range(first, first + IN_ONE_PROGRAM)
    runs = [outcomes(seeds, backend) for backend in (None, *backends)]
    for seed, eager, *compiled in zip(seeds, *runs, strict=True):
        for arrays in compiled:
            for got, wanted in zip(arrays, eager, strict=True):
                bound = 100 * np.finfo(wanted.dtype).eps * max(abs(wanted).max(), 1)
                np.testing.assert_allclose(got, wanted, 0, bound, err_msg=f"{seed=}", strict=True)
