"""Tracing a function of large arrays keeps few of their values, and changes no result."""

import tracemalloc

import numpy as np
import pytest

import autograd_core as ag
from autograd_core._jit import call_scope


@pytest.fixture(autouse=True)
def little_data(monkeypatch):
    monkeypatch.setattr(call_scope, "_BYTES_WITH_DATA", 1 << 20)


def test_memory_does_not_grow_with_the_depth():
    def deep(x):
        for _ in range(60):
            x = np.sin(x) * x
        return x.sum()

    x, compiled = np.linspace(0, 1, 50_000), ag.jit(ag.grad(deep), "numpy")
    ag.jit(ag.grad(deep), "numpy")(x[:2])  # imports the compiler
    tracemalloc.start()
    try:
        compiled._launcher_for((x,), {})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20 * x.nbytes  # the backward pass reads 120 such arrays
    np.testing.assert_allclose(compiled(x), ag.grad(deep)(x), rtol=1e-12)


def test_layouts_writes_constants_and_errors_are_as_in_eager_mode():
    table = ag.tensor(np.arange(60_000.0).reshape(200, 300))

    def f(x, row):
        for _ in range(4):
            x = np.sin(x)
        turned, straight = x.T * 2, x + np.cos(np.arange(60_000.0).reshape(200, 300))
        turned.reshape(-1)[:5] = 7  # a copy, so this write is lost
        straight.reshape(-1)[:5] = 7  # a view
        return turned, straight, (straight * table)[row]

    x, compiled = ag.tensor(np.linspace(0, 1, 60_000).reshape(200, 300)), ag.jit(f, "numpy")
    with pytest.raises(IndexError, match="200"):
        compiled(x, np.array(200))
    for ours, eager in zip(compiled(x, np.array(3)), f(x, np.array(3)), strict=True):
        np.testing.assert_array_equal(ours, eager)
