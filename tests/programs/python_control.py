"""What loops and branches mean, as plain Python on NumPy arrays.

A step works on copies of the state, and of the rows as they were before the loop,
and all results are new arrays in row-major order.
"""

import numpy as np


def fresh(x):
    return x.copy() if isinstance(x, np.ndarray) else x


def _copies(values):
    return tuple(fresh(x) if np.ndim(x) else np.asarray(x)[()] for x in values)


class PythonControl:
    """With `tries_all`, it also runs what only a trace would, to show whether that is valid."""

    def __init__(self, tries_all=False):
        self.tries_all = tries_all

    def scan(self, f, state, xs, length=None, reverse=False, checkpoint=False):
        steps, rows = range(len(xs[0]) if length is None else length), {}
        xs = _copies(xs)
        if not steps:  # such an `f` writes to nothing outside it
            blank = tuple(np.zeros(x.shape[1:], x.dtype)[()] for x in xs)
            after, ys = f(tuple(map(fresh, state)), blank)
            state = [np.array(x, np.result_type(x, y)) for x, y in zip(state, after, strict=True)]
            return _copies(state), tuple(np.zeros((0, *y.shape), y.dtype) for y in _copies(ys))
        for i in reversed(steps) if reverse else steps:
            state, ys = f(tuple(map(fresh, state)), tuple(fresh(x[i]) for x in xs))
            rows[i] = _copies(ys)
        return _copies(state), tuple(map(np.stack, zip(*(rows[i] for i in steps), strict=True)))

    def while_loop(self, cond, body, state, max_steps=None):
        if self.tries_all:
            body(tuple(map(fresh, state)))
        while cond(state):
            state = body(tuple(map(fresh, state)))
        return _copies(state)

    def cond(self, test, if_true, if_false, *operands):
        if self.tries_all:
            (if_false if test else if_true)(*map(fresh, operands))
        return _copies((if_true if test else if_false)(*map(fresh, operands)))

    def checkpoint(self, f):
        return lambda *args: _copies(f(*args))
