"""On a GPU, a convolution is a product with a copy of its windows."""

import numpy as np

import autograd_core as ag

from ..support import assert_same
from ..test_convolutions import PLAIN, run_all


def test_all_three_passes(cuda):
    cases = [PLAIN[1], PLAIN[4]]
    found, compiled = run_all(cases, np.float64, lambda f: ag.jit(f, "cuda"))
    assert_same(found, run_all(cases, np.float64)[0])
    assert "add overlapping windows" in compiled.source
