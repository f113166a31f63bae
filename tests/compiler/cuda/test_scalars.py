"""Scalar arguments and mixed integer types, on the CUDA back end."""

import numpy as np

from ...jit import test_scalars as scalars


def test_integers_compare_exactly(cuda):
    scalars.test_integers_compare_exactly(np.int64, "cuda")
    assert cuda


def test_a_later_division_by_zero_warns(cuda):
    scalars.test_what_python_has_no_float_for_warns(lambda t: 1 / t, 0.0, "cuda")
    assert cuda
