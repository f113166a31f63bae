"""`elementwise_grad` and `flatten`."""

import numpy as np
import pytest

import autograd_core as ag

X = np.array([0.5, -1.0, 2.0])


def test_elementwise_grad_has_every_order():
    second = ag.elementwise_grad(ag.elementwise_grad(np.sin))
    np.testing.assert_allclose(second(X), -np.sin(X))
    np.testing.assert_allclose(ag.jit(second, "numpy")(X), -np.sin(X))
    by_a, by_b = ag.elementwise_grad(lambda a, b: a * b**2, (0, 1))(2.0, X)
    assert by_a == np.sum(X**2) and (by_b == 4 * X).all()
    with pytest.raises(TypeError, match="elementwise_grad needs a real"):
        ag.elementwise_grad(lambda x: 1j * x)(X)


def test_flatten_and_back():
    values = {"w": [np.ones((2, 1), np.float32), ()], "b": 2, "z": (X * 1j, None)}
    vector, unflatten = ag.flatten(values)
    assert vector.tolist() == [1, 1, 2, 0.5j, -1j, 2j]
    back = unflatten(vector / 4)
    assert back["w"][0].dtype == np.float32 and back["w"][0].tolist() == [[0.25], [0.25]]
    assert back["b"] == 0.5 and back["z"][1] is None and (back["z"][0] == X * 0.25j).all()
    assert ag.flatten([])[0].shape == (0,)
    with pytest.raises(ValueError, match="gave 6 numbers"):
        unflatten(X)


def test_gradients_flow_through_both():
    found = ag.grad(lambda p: np.sum(ag.flatten(p)[0] ** 2))([X, {"a": 3.0}])
    assert (found[0] == 2 * X).all() and found[1] == {"a": 6}
    unflatten = ag.flatten([np.zeros(2), 0.0])[1]
    slopes = ag.grad(lambda v: unflatten(v)[0].sum() * unflatten(v)[1])(X)
    assert slopes.tolist() == [2, 2, -0.5]
