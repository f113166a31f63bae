import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag

X = np.array([0.5, -1.0, 2.0])
V = np.array([1.0, 2.0, -3.0])


def test_tangents_of_nested_arguments_and_results():
    def f(p, scale):
        return {"wave": np.sin(p["x"]) * scale, "rest": (p["x"] @ p["x"], 7.0, p["none"])}

    out, tangent = ag.jvp(f, ({"x": X, "none": None}, 2), ({"none": None, "x": V}, 1))
    assert_allclose(out["wave"], 2 * np.sin(X))
    assert_allclose(tangent["wave"], 2 * np.cos(X) * V + np.sin(X))
    assert tangent["rest"] == (2 * X @ V, 0, None)


def test_an_integer_result_has_a_zero_tangent():
    (index, _), (still, moved) = ag.jvp(lambda x: (np.argmax(x), np.max(x)), (X,), (V,))
    assert (index, still, moved) == (2, 0, -3)


def test_one_value_returned_twice_moves_twice():
    assert ag.jvp(lambda x: (x, x), (1.0,), (3.0,))[1] == (3, 3)


def test_the_tangent_has_the_dtype_of_the_result():
    out, tangent = ag.jvp(np.exp, (X.astype(np.float32),), (V,))
    assert type(tangent) is np.ndarray and out.dtype == tangent.dtype == np.float32


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.where(x > 0, np.sqrt(x), 0), -1.0, 0),
        (lambda x: np.where(x > 0, np.log(x), 2 * x), 0.0, 2),
        (lambda x: np.sqrt(ag.relu(x)), -1.0, 0),
        (lambda x: np.cbrt(x) ** 3, 0.0, 0),
        (lambda x: 1 / (1 + np.exp(-x)), -1000.0, 0),
        (lambda x: np.sqrt(x), 0.0, np.inf),
    ],
)
def test_zero_beats_infinity_in_both_modes(f, x, expected):
    assert ag.jvp(f, (x,), (1.0,))[1] == ag.grad(f)(x) == expected


def test_a_zero_tangent_beats_an_infinite_slope():
    _, tangent = ag.jvp(np.sqrt, (np.array([0.0, 4.0]),), (np.array([0.0, 1.0]),))
    assert_array_equal(tangent, [0, 0.25])


def test_a_rule_that_refuses_in_reverse_mode_refuses_here_too():
    with pytest.raises(ValueError, match="repeated"):
        ag.jvp(lambda a: np.linalg.eigh(a)[1], (np.eye(2),), (1 - np.eye(2),))


def test_nested_tangents_are_not_confused():
    def derivative(f, x):
        return ag.jvp(f, (x,), (1.0,))[1]

    assert derivative(lambda x: x * derivative(lambda y: x + y, 1.0), 1.0) == 1
    assert derivative(lambda x: derivative(lambda y: derivative(lambda z: z**4, y), x), 2.0) == 48


def test_gradients_flow_to_the_tangent_and_to_leaves():
    assert_allclose(ag.grad(lambda v: ag.jvp(np.sin, (X,), (v,))[1].sum())(V), np.cos(X))
    w = ag.tensor(3.0, requires_grad=True)
    ag.jvp(lambda x: w**2 * x**2, (5.0,), (1.0,))[1].backward()
    assert w.grad.item() == 60


def test_it_differentiates_inside_no_grad():
    with ag.no_grad():
        assert ag.jvp(np.square, (3.0,), (1.0,)) == (9, 6)


@pytest.mark.parametrize(
    ("args", "tangents", "error", "message"),
    [
        (X, V, TypeError, r"\(x,\), \(v,\)"),
        ((X,), (V, V), ValueError, "expected 1 items"),
        ((X,), (1.0,), ValueError, r"shape \(\)"),
        ((X,), (None,), TypeError, "zeros"),
    ],
)
def test_refusals_name_the_cause(args, tangents, error, message):
    with pytest.raises(error, match=message):
        ag.jvp(np.sin, args, tangents)


def test_a_forward_rule_holds_no_tensor_of_a_compiled_call():
    def f(x):
        squares = ag.cond(x.sum() > 0, lambda z: z * z, lambda z: z * 2, x)
        return np.linalg.inv(np.diag(squares)).sum()

    curvature = ag.jit(lambda x: ag.jvp(ag.grad(f), (x,), (x,))[1], "numpy")
    np.testing.assert_allclose(curvature(np.ones(3)), 6)
