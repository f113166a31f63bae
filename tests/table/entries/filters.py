"""Sparse products, convolutions in N dimensions and recursive filters."""

import numpy as np
import scipy.signal
import scipy.sparse

import autograd_core as ag
from autograd_core.scipy import signal

from ..entry import between, op

DENSE = np.array([[0, 2, 0], [-1, 0, 3]], np.int8)
SPARSE = ag.sparse(scipy.sparse.csr_array(DENSE))


def stable(shape):
    return between(shape, -0.5, 0.5).map(lambda a: a + 2 * (np.arange(len(a)) == 0))


ENTRIES = [
    op(lambda x: SPARSE @ x, "... 3 n").against(lambda x: DENSE @ x),
    op(signal.convolve, "N M", "K 2").against(scipy.signal.convolve),
    op(signal.lfilter, "M", stable("3"), "K N")
    .against(scipy.signal.lfilter)
    .without("int64", because="SciPy refuses a filter whose arguments are all integers"),
]
