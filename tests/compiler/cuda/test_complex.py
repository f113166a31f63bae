"""Complex programs on the CUDA back end."""

import numpy as np
import pytest

import autograd_core as ag

from .. import test_complex_functions as functions
from .. import test_random_complex_graphs as random_graphs
from ..test_complex import normal

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_functions_of_one_number(cuda, nvrtc):
    functions.check_functions(functions.REPRESENTATIVES, np.complex128, "cuda")
    assert nvrtc(cuda[0]).startswith(b"\x7fELF")


@pytest.mark.parametrize("first", random_graphs.PROGRAMS)
def test_random_graphs(first, cuda, monkeypatch):
    random_graphs.test_back_ends_agree(first, monkeypatch, ["cuda"])
    assert cuda


def test_a_failed_check_raises_the_eager_error(cuda):
    pick = ag.jit(lambda z, index: 1j * z[index], "cuda")
    assert pick(normal(3), np.array([2])) == 1j * normal(3)[2]
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        pick(normal(3), np.array([3]))
