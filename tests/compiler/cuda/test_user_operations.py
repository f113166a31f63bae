"""Users' operations on the CUDA back end: fused where there is an expression, or else in NumPy."""

import numpy as np
import pytest
from scipy import special

import autograd_core as ag
from autograd_core._compiler.backends.cuda import graph

from ..support import assert_same

X = np.linspace(-2, 2, 7)


def dawson():
    return ag.elementwise("dawson", special.dawsn, lambda x, y: 1 - 2 * x * y)


def flipped():
    return ag.Primitive(
        "flipped",
        lambda x: x[::-1].copy(),
        lambda g, out, x: (g[::-1],),
        c=lambda x: f"for (int i = 0; i < {x.size}; i++) out0[i] = in0[{x.size - 1} - i];",
    )


def test_an_expression_is_fused(cuda, nvrtc, monkeypatch):
    monkeypatch.delattr(graph._CudaRunner, "on_host")
    gauss = ag.elementwise(
        "gauss", lambda x: np.exp(-x * x), lambda x, y: -2 * x * y, c="exp{f}(-{x} * {x})"
    )
    found = ag.jit(ag.value_and_grad(lambda x: gauss(x).sum()), "cuda")(X)
    assert_same(found, [np.exp(-X * X).sum(), -2 * X * np.exp(-X * X)])
    assert nvrtc(cuda[0]).startswith(b"\x7fELF")


@pytest.mark.parametrize("make", [dawson, flipped, lambda: np.sort])
def test_the_rest_runs_in_numpy_between_graphs(cuda, make):
    op = make()
    f = ag.value_and_grad(lambda x: np.sum(np.cos(op(np.sin(x)) + X)))
    compiled = ag.jit(f, "cuda")
    for x in X, 1 - X, 3 * X:
        assert_same(compiled(x), f(x), 1e-12)
    assert "sin(" in cuda[0] and "cos(" in cuda[0]
