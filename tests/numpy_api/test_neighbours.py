"""Data and calls from around NumPy give the right derivative, or an error that names the fix."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import autograd_core as ag

X = np.array([1.0, 2.0, 3.0])


def test_the_clip_method_of_a_plain_array():
    assert ag.grad(lambda low: X.clip(low, 2.8).sum())(2.5) == 2


@pytest.mark.parametrize(
    ("f", "fix"),
    [
        (lambda t: sparse.csr_matrix(np.eye(3)).todense() * t[:, None], "np.asarray"),
        (lambda t: t @ sparse.eye(3), "ag.sparse"),
        (lambda t: sparse.eye(3) @ t, "ag.sparse"),
        (lambda t: pd.DataFrame(np.eye(3)) @ t, "to_numpy"),
    ],
)
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_refusals_name_the_fix(f, fix):
    with pytest.raises(TypeError, match=fix):
        ag.grad(lambda t: f(t).sum())(X)


def test_a_frame_under_jit_has_no_columns():
    with pytest.raises(TypeError, match="came from pandas"):
        ag.jit(lambda frame: frame["a"], "numpy")(pd.DataFrame({"a": X}))


def test_a_custom_function_never_writes_to_its_caller():
    square = ag.custom_vjp(lambda a: np.multiply(a, a, out=a), lambda g, out, a: (2 * g * a,))
    x = X.copy()
    assert square(x) @ x == ag.value_and_grad(lambda a: square(a) @ a)(x)[0] == 36
