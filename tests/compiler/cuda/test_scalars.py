"""Scalar arguments and mixed integer types, on the CUDA back end."""

import numpy as np
import pytest

import autograd_core as ag

from ...jit import test_scalars as scalars
from ..support import assert_same


def test_integers_compare_exactly(cuda):
    scalars.test_integers_compare_exactly(np.int64, "cuda")
    assert cuda


def test_a_later_division_by_zero_warns(cuda):
    scalars.test_what_python_has_no_float_for_warns(lambda t: 1 / t, 0.0, "cuda")
    assert cuda


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8"])
def test_integers_wrap_round(cuda, dtype):
    def f(x, y):
        added = x.copy()
        np.add.at(added, np.zeros(len(x), int), y)
        return (
            *(x + 1 > x, x - 1 < x, x + y, x - y, x * y, -x, abs(x), np.square(x), x // y, added),
            *(
                x.sum(dtype=dtype),
                x.prod(dtype=dtype),
                x.cumsum(dtype=dtype),
                x.cumprod(dtype=dtype),
            ),
            np.stack([x, y]) @ np.stack([x, y]).T,
        )

    limits = np.iinfo(dtype)
    x = np.array([limits.max, limits.max - 2, limits.min, 3] * 20, dtype)
    y = np.array([limits.max, 2, -1, limits.min] * 20).astype(dtype)
    with np.errstate(all="ignore"):
        assert_same(ag.jit(f, "cuda")(x, y), f(x, y))
