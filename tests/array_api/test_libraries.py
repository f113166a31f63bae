"""Libraries that are written for any array differentiate through tensors."""

from pathlib import Path

import array_api_compat
import einops
import einops.array_api
import numpy as np
import pytest
import xarray as xr

import autograd_core as ag
import autograd_core.array_api as xp

X = np.random.default_rng(0).normal(size=(2, 3, 4))


def test_array_api_compat():
    t = ag.tensor(X, requires_grad=True)
    assert array_api_compat.array_namespace(t, 1.0, None, t > 0) is xp
    assert array_api_compat.to_device(t, array_api_compat.device(t)) is t
    assert array_api_compat.is_writeable_array(t) and not array_api_compat.is_lazy_array(t)


@pytest.mark.filterwarnings("error")
def test_asking_whether_a_tensor_is_lazy_does_not_stop_compilation():
    calls = []

    def f(x):
        calls.append(None)
        return x * array_api_compat.is_lazy_array(x)

    compiled = ag.jit(f, "numpy")
    assert [compiled(X + n).tolist() for n in range(3)] == [(X + n).tolist() for n in range(3)]
    assert len(calls) == 1
    np.testing.assert_array_equal(ag.vmap(f)(X), X)


@pytest.mark.parametrize("library", [einops, einops.array_api])
def test_einops(library):
    def f(x):
        rows = library.rearrange([x, x**2], "s a b (c d) -> (s c) a (d b)", d=2)
        tops = library.reduce(library.repeat(rows, "r a e -> r (a 2) e"), "r a e -> e a", "max")
        packed, shapes = library.pack([tops, tops[:, 0]], "e *")
        return library.reduce(library.unpack(packed, shapes, "e *")[0] ** 2, "e a -> ", "mean")

    assert f(ag.tensor(X)).item() == pytest.approx(f(X))
    ag.testing.check_grads(f, X)
    np.testing.assert_allclose(ag.jit(ag.grad(f), "numpy")(X), ag.grad(f)(X))


def test_einsum_of_einops():
    gradient = ag.grad(lambda x: einops.einsum(x, x, "one b c, one b c -> "))(X)
    np.testing.assert_allclose(gradient, 2 * X)


@pytest.mark.parametrize("order", ["einops, autograd_core", "autograd_core, einops"])
def test_einops_may_be_imported_first_or_last(order, run_python):
    run_python("-c", f"import {order}; einops.rearrange(autograd_core.tensor([1.0]), 'a -> a 1')")


@pytest.mark.filterwarnings("ignore:invalid value")  # the mean of a row of NaN
def test_xarray_still_uses_numpys_functions():
    def f(x):
        array = xr.DataArray(x, dims=("a", "b", "c"))
        points = array.isel(b=xr.DataArray([0, 2], dims="p"), c=xr.DataArray([1, 3], dims="p"))
        padded = array.where(array > 0).pad(c=1).mean("c")
        return (points.dot(points) + padded.sum() + array.real.std(ddof=1)).data

    assert f(ag.tensor(X)).item() == pytest.approx(f(X))
    ag.testing.check_grads(f, X)


def test_scipys_own_functions(run_python, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    run_python(Path(__file__).with_name("scipy_job.py"))
