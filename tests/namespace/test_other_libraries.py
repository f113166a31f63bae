"""Arrays from the makers, and what transforms make of them, in the hands of other code."""

import json

import numpy
import pytest
import scipy.optimize

import autograd_core as ag
import autograd_core.numpy as np

pytestmark = pytest.mark.filterwarnings("error")


def residuals(x, matrix):
    return matrix.dot(x) - np.array([4, 2])


def loss(x, matrix):
    return np.sum(residuals(x, matrix) ** 2)


@pytest.mark.parametrize("method", ["L-BFGS-B", "SLSQP"])
@pytest.mark.parametrize(
    "slope",
    [
        ag.grad(loss),
        ag.jit(ag.grad(loss), "numpy"),
        lambda x, matrix: 2 * residuals(x, matrix).dot(matrix),
    ],
)
def test_compiled_minimizers_take_them_as_gradients(method, slope):
    matrix = np.array([[2.0, 1], [0, 1]])
    found = scipy.optimize.minimize(loss, np.zeros(2), (matrix,), method, slope, tol=1e-14)
    numpy.testing.assert_allclose(found.x, [1, 2], atol=1e-6)


@pytest.mark.parametrize("method", ["trf", "lm"])
def test_least_squares_takes_them_as_jacobians(method):
    matrix = np.array([[2.0, 1], [0, 1]])
    found = scipy.optimize.least_squares(
        residuals, np.zeros(2), ag.jacobian(residuals), method=method, args=(matrix,)
    )
    numpy.testing.assert_allclose(found.x, [1, 2], atol=1e-6)


@pytest.mark.parametrize("make", [np.array, ag.tensor])
def test_matplotlib_takes_the_columns_of_a_matrix_for_its_data_sets(make):
    cbook = pytest.importorskip("matplotlib.cbook")
    boxes = cbook.boxplot_stats(make([[1.0, 10], [2, 20], [3, 30]]))
    assert [box["med"] for box in boxes] == [2, 20]


def test_a_single_number_from_a_transform_is_a_numpy_scalar():
    x, total = np.ones(2), ag.jit(np.sum, "numpy")
    numbers = [
        *(total(x) for _ in range(3)),
        ag.value_and_grad(np.sum)(x)[0],
        ag.scan(lambda so_far, item: (so_far + item, None), 0.0, x)[0],
    ]
    assert json.dumps(numbers) == json.dumps([2.0] * 5)


def test_bytes_are_those_of_the_array():
    assert bytes(np.arange(3)) == bytes(numpy.arange(3))


def test_to_numpy_lets_no_library_drop_a_gradient():
    with pytest.raises(TypeError, match="gradient"):
        ag.tensor([1.0], requires_grad=True).to_numpy()
