"""Loops that read and write a few elements of a large array, and a count of what they allocate."""

import tracemalloc

import numpy as np
import pytest

import autograd_core as ag
from autograd_core._core import PRIMITIVES


def whole_arrays(work, x):
    """How many arrays like `x` the large allocations of `work(x)` add up to, freed or not."""
    total = before = 0

    def count(value):
        def counted(*args, **params):
            nonlocal total, before
            now, peak = tracemalloc.get_traced_memory()
            total += peak - before if peak - before > x.nbytes / 5 else 0
            before = now
            tracemalloc.reset_peak()
            return value(*args, **params)

        return counted

    with pytest.MonkeyPatch.context() as patch:
        for name in ("index", "assign", "gather", "scatter", "add_slices", "sin", "add"):
            patch.setattr(PRIMITIVES[name], "value", count(PRIMITIVES[name].value))
        tracemalloc.start()
        try:
            work(x)
            count(int)()
        finally:
            tracemalloc.stop()
    return total / x.nbytes


def recurrence(key, shape=(-1,), view=lambda y: y, is_kept=False):
    """Each step reads `view(y)[key(i - 1)]` and writes the next. `zero` is a computed index."""

    def f(x, steps):
        y, zero = np.sin(x).reshape(shape).copy(), np.argmax(x[:1])
        kept = view(y) if is_kept else None
        for i in range(2, steps + 2):
            previous = (kept if is_kept else view(y))[key(i - 1, zero)]
            (kept if is_kept else view(y))[key(i, zero)] = np.sin(previous) * x[i]
        return np.sum(y * y)

    return f


def updates(update, shape=(-1,)):
    def f(x, steps):
        y, zero = np.sin(x).reshape(shape).copy(), np.argmax(x[:1])
        for i in range(steps):
            update(y, i, zero, np.sin(x[i : i + 3] + y[i].sum()))
        return np.sum(y * y)

    return f


def added(key):
    def update(y, i, zero, v):
        y[key(i, zero)] += v

    return update


def reads(key, shape=(-1,)):
    def f(x, steps):
        y, zero = x.reshape(shape), np.argmax(x[:1])
        return sum(np.sin(y[key(i, zero)]).sum() for i in range(steps))

    return f


def table(y, i, zero, v):
    y[i + 1, 1] = np.maximum(y[i, 1], y[i + 1, 0]) + y[i][0] * v[0]
    y[i + 1][2] = y[i + 1][1] * v[1]


def flat(y, i, zero, v):
    y.flat[i + 1] = y.flat[i] * v[0]
    y.flat[i : i + 3] = y.flat[[i, -1, i]] * v


def shrinking(x, steps, writes=False):
    x, total = np.sin(x), 0.0
    for _ in range(steps):
        total = np.sin(total + x[0])
        x = x[1:]
        if writes:
            x[1] = total
    return total + np.sum(x * x)


def fill(x, steps):
    y = np.zeros_like(x)
    for i in range(steps):
        y[i] = np.sin(x[i])
    return np.sum(y * y)


ROWS, COLUMNS = (-1, 4), (4, -1)
LOOPS = {
    "fill": fill,
    "integer": recurrence(lambda i, zero: i),
    "slice": recurrence(lambda i, zero: slice(i, i + 3)),
    "row": recurrence(lambda i, zero: i, ROWS),
    "column": recurrence(lambda i, zero: np.s_[:, i], COLUMNS),
    "array": recurrence(lambda i, zero: [i, -i, i]),
    "array of rows": recurrence(lambda i, zero: [i, -i, i], ROWS),
    "array of columns": recurrence(lambda i, zero: np.s_[:, [i, -i, i]], COLUMNS),
    "array and slice": recurrence(lambda i, zero: np.s_[[i, i, 0], None, :0:-2], ROWS),
    "traced integer": recurrence(lambda i, zero: zero + i),
    "traced row": recurrence(lambda i, zero: zero + i, ROWS),
    "traced array": recurrence(lambda i, zero: zero + np.array([i, -i, i])),
    "transposed": recurrence(lambda i, zero: i, COLUMNS, lambda y: y.T),
    "reshaped": recurrence(lambda i, zero: i, ROWS, lambda y: y.reshape(-1)),
    "kept view": recurrence(lambda i, zero: i, ROWS, lambda y: y[1:-1], is_kept=True),
    "array in a view": recurrence(lambda i, zero: [i, -i], ROWS, lambda y: y[::-2], is_kept=True),
    "+= slice": updates(added(lambda i, zero: slice(i, i + 3))),
    "+= array": updates(added(lambda i, zero: [i, i + 1, i])),
    "+= traced row": updates(added(lambda i, zero: (zero + i, slice(3))), ROWS),
    "add.at": updates(lambda y, i, zero, v: np.add.at(y, zero + np.array([i, i + 1, i]), v)),
    "maximum.at": updates(lambda y, i, zero, v: np.maximum.at(y, [i, i + 1, i], v)),
    "put": updates(lambda y, i, zero, v: np.put(y, [i, -1, i], v), ROWS),
    "flat": updates(flat, ROWS),
    "table": updates(table, ROWS),
    "read integer": reads(lambda i, zero: i),
    "read array": reads(lambda i, zero: np.s_[1:, [i, i]], COLUMNS),
    "read traced": reads(lambda i, zero: zero + i, ROWS),
    "x = x[1:]": shrinking,
    "x = x[1:] and write": lambda x, steps: shrinking(x, steps, writes=True),
}


def scanned(x, steps):
    def step(y, i):
        first = y[:2]
        y[i + 2] = np.sin(y[i + 1]) * x[i]
        return y, first

    y, firsts = ag.scan(step, np.sin(x), np.arange(steps))
    return np.sum(y * y) + firsts.sum()


def while_filling(x, steps):
    def step(state):
        i, y = state
        y[i + 1] = np.sin(y[i])
        return i + 1, y

    return np.sum(ag.while_loop(lambda s: s[0] < steps, step, (0, np.sin(x)), max_steps=20)[1] ** 2)


def nested(x, steps):
    def write(y, i):
        y[i + 1] = np.sin(y[i])
        return y

    def outer(y, i):
        return ag.scan(lambda y, j: (ag.cond(j > 0, write, lambda y, i: y, y, i + j), None), y, J)

    return np.sum(ag.scan(outer, np.sin(x), np.arange(steps))[0] ** 2)


J = np.arange(2)


def backward(f):
    return lambda x: f(ag.tensor(x, requires_grad=True)).backward()


def on_two_examples(f):
    return lambda x: ag.vmap(f)(np.stack([x, -x]))


def hessian_product(f):
    return ag.grad(lambda x: np.sum(ag.grad(f)(x) * x))


MODES = {
    "eager": lambda f: lambda x: f(ag.tensor(x)),
    "backward": backward,
    "grad": ag.grad,
    "jvp": lambda f: lambda x: ag.jvp(f, (x,), (x,)),
    "grad of grad": hessian_product,
    "jvp of grad": lambda f: lambda x: ag.jvp(ag.grad(f), (x,), (x,)),
    "vmap": on_two_examples,
    "vmap of grad": lambda f: on_two_examples(ag.grad(f)),
    "grad of vmap": lambda f: ag.grad(lambda x: on_two_examples(f)(x).sum()),
    "jit": lambda f: ag.jit(f, "numpy"),
    "jit of grad": lambda f: ag.jit(ag.grad(f), "numpy"),
}
