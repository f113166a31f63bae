import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_core as ag

BACKENDS = ["numpy", pytest.param("c", marks=pytest.mark.compiled)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_run_calls_once_in_program_order_and_tracing_never(backend, capsys):
    def say(x, out):
        print(x, end=" ")
        out[...] = x

    @ag.jit(backend=backend)
    def f(x):
        first = ag.call_out(say, x + 1)
        ag.call_out(say, 7.0)  # constant, unused and repeated, which must not remove it
        ag.call_out(say, 7.0)
        return ag.call_out(say, x) + first

    assert [float(f(x)) for x in (1.0, 3.0)] == [3, 7]
    assert capsys.readouterr().out == "2.0 7.0 7.0 1.0 4.0 7.0 7.0 3.0 "


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_call_that_raises_leaves_outside_tensors_alone(backend):
    total = ag.tensor(np.zeros(3))

    def positive(x, out):
        if x.min() < 0:
            raise OSError("negative")
        out[...] = x

    @ag.jit(backend=backend)
    def add(x):
        total[...] = total + 1
        total[...] = total + ag.call_out(positive, x, shape=3)

    add(np.ones(3))
    with pytest.raises(OSError, match="negative"):
        add(-np.ones(3))
    assert_array_equal(total.numpy(), [2, 2, 2])


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_checking_mode_calls_once_too(backend, capsys):
    def double(x, out):
        print(x, end=" ")
        out[...] = 2 * x

    f = ag.jit(lambda x: ag.call_out(double, x) + 1, backend, check=True)
    assert [float(f(x)) for x in (1.0, 3.0)] == [3, 7]
    assert capsys.readouterr().out == "1.0 3.0 "


def test_its_first_use_may_be_inside_a_trace():
    script = "import autograd_core as ag\n"
    script += "ag.jit(lambda: ag.call_out(lambda out: print(7)), 'numpy')()"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "7\n"


def test_inputs_are_read_only_and_get_no_gradient():
    def copy(x, out):
        assert not x.flags.writeable
        out[...] = x

    assert ag.grad(lambda x: x * ag.call_out(copy, x))(3.0) == 3


def test_vmap_is_refused():
    with pytest.raises(TypeError, match="whole batch"):
        ag.vmap(lambda x: ag.call_out(print, x))(np.ones(2))
