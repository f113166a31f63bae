"""What is computed from the arrays of `autograd_core.numpy` acts as an array too."""

import numpy
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import autograd_core as ag
import autograd_core.numpy as np
from autograd_core.scipy import fft, integrate, linalg, signal, special, stats

MATRIX = ag.sparse(scipy.sparse.diags([1.0, 2.0]))
CALLS = {
    "softmax": special.softmax,
    "frozen": lambda x: stats.norm(loc=x).logpdf(0.0),
    "cho_solve": lambda x: linalg.cho_solve(linalg.cho_factor(np.diag(x)), x * x),
    "convolve": lambda x: signal.convolve(x, [1.0, 2.0]),
    "lfilter": lambda x: signal.lfilter([1.0, 1.0], 1.0, x, zi=[0.0])[0],
    "dct": fft.dct,
    "odeint": lambda x: integrate.odeint(lambda y, t: -y, x, [0, 0.1])[-1],
    "odeint's function": lambda x: integrate.odeint(lambda y, t: -x * y, [1, 1], [0, 0.1])[-1],
    "sparse": lambda x: MATRIX @ x,
    "sparse from the right": lambda x: x @ MATRIX,
}


@pytest.mark.parametrize("f", CALLS.values(), ids=CALLS)
def test_a_result_is_of_its_arguments_kind(f):
    x = numpy.array([1.0, 2.0])
    found = f(np.array(x))
    assert type(found[0]) is numpy.float64
    assert type(f(ag.tensor(x))[0]) is ag.Tensor
    assert_allclose(found, f(x))


def test_one_number_is_a_float_unless_it_is_tracked():
    assert type(special.logsumexp(np.ones(2))) is numpy.float64

    def filled(a):
        x = np.zeros(2)
        x[0] = a
        return special.logsumexp(x)

    assert_allclose([ag.grad(filled)(0.0), ag.jit(ag.grad(filled), "numpy")(0.0)], 0.5)
