"""`autograd_core.numpy` has every name of NumPy's."""

import inspect
import pickle
from importlib import import_module

import numpy
import pytest

import autograd_core as ag
import autograd_core.numpy as np


@pytest.mark.parametrize("part", ["", ".linalg", ".fft"])
def test_every_name_is_there(part):
    theirs, ours = import_module(f"numpy{part}"), import_module(f"autograd_core.numpy{part}")
    assert dir(ours) == dir(theirs) and ours.__all__ == theirs.__all__
    for name in set(theirs.__all__) - {"core", "ctypeslib", "f2py", "fft", "linalg"}:
        original, found = getattr(theirs, name), getattr(ours, name)
        if name not in ("r_", "c_", "mgrid", "ogrid"):
            assert found is original or found.__wrapped__ is original
        assert found is original or not isinstance(original, type)
    with pytest.raises(AttributeError, match="no_such_name"):
        ours.no_such_name  # noqa: B018


def test_every_form_of_import(run_python):
    run_python(
        "-c",
        "import autograd_core.numpy.random as npr, numpy, autograd_core as ag\n"
        "from autograd_core.numpy.linalg import *\n"
        "from autograd_core.numpy.fft import fftfreq\n"
        "from autograd_core.numpy import *\n"
        "assert npr is random is numpy.random and pi is numpy.pi and linalg.norm is norm\n"
        "assert all([isinstance(x, ag.Tensor) for x in (zeros(2), fftfreq(2), r_[1])])",
    )


def test_a_function_looks_like_numpys():
    assert isinstance(np.add, np.ufunc) and not isinstance(np.sum, np.ufunc)
    assert (np.add.nin, np.add.identity, np.abs.__name__) == (2, 0, "absolute")
    assert np.abs is np.absolute and np.__version__ == numpy.__version__
    assert inspect.signature(np.mean) == inspect.signature(numpy.mean)
    assert np.zeros.__doc__ == numpy.zeros.__doc__
    functions = np.sin, np.zeros, np.concat, np.linalg.norm, np.fft.fftfreq
    assert pickle.loads(pickle.dumps(functions)) == functions

    class Layer:
        activation = np.tanh

    assert Layer().activation(0.0) == 0


def test_without_tensors_a_function_is_numpys():
    array = numpy.arange(4.0)
    assert type(np.sin(array)) is numpy.ndarray and type(np.mean([1, 2])) is numpy.float64
    assert np.reshape(array, (2, 2)).base is array


def test_a_constant_needs_no_rule():
    bits = [1, 0, 1]
    assert np.packbits(ag.tensor(bits)).tolist() == numpy.packbits(np.array(bits)).tolist() == [160]
    assert type(np.sum(ag.tensor(bits))) is ag.Tensor
    with pytest.raises(TypeError, match="min_scalar_type"):
        ag.grad(lambda x: np.min_scalar_type([x]))(1.0)
