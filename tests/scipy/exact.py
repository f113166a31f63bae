"""Partial derivatives of an elementwise function, from the library and from mpmath."""

import mpmath as mp
import numpy as np

import autograd_core as ag


def partial(f, *path):
    """The derivative of the sum of `f` by each of these arguments in turn."""
    for position in path:
        f = ag.grad(lambda *args, f=f: f(*args).sum(), position)
    return f


def assert_derivatives(f, exact, points, paths, rtol):
    """The empty path is the value itself."""
    columns = np.array(points, float).T
    for path in paths:
        orders = [path.count(position) for position in range(len(columns))]
        with mp.workdps(40):
            wanted = [float(mp.diff(exact, list(map(mp.mpf, x)), orders)) for x in points]
        found = partial(f, *path)(*columns) if path else f(*map(ag.tensor, columns)).numpy()
        np.testing.assert_allclose(found, wanted, rtol, err_msg=f"by arguments {path}")
