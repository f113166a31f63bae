import numpy as np
import pytest

from . import function_list


@pytest.fixture(scope="module")
def functions():
    return function_list.functions()


def test_at_least_220_distinct_functions_differentiate(functions):
    assert function_list.distinct_count(functions.differentiable) >= 220
    assert {"np.floor", "np.argsort", "np.zeros_like"} <= set(functions.others)


def test_only_the_functions_that_refuse_complex_input_are_listed_so(functions):
    assert {"np.floor", "np.quantile", "np.fft.rfft", "scipy.fft.rfft"} <= set(functions.only_real)
    assert {"np.sum", "np.interp", "np.put", "scipy.linalg.expm"}.isdisjoint(functions.only_real)


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="the page lists functions of NumPy 2.2")
def test_the_page_is_current(functions):
    written = function_list.PAGE.read_text(encoding="utf-8")
    assert written == function_list.page(functions), "run python -m tests.numpy_api.function_list"
