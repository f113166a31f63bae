"""What the makers give acts as a NumPy array, until a gradient or a trace reaches it."""

import collections
import copy
import io
import json
import pickle

import numpy
import pytest
import scipy.optimize

import autograd_core as ag
import autograd_core.numpy as np
import nn

X = numpy.array([0.7, 1.9, 3.2])
pytestmark = pytest.mark.filterwarnings("error")


def written_through_views(np):
    a = np.zeros((2, 2))
    column = a[:, 1]
    a[0][1], a.T[0, 1], a.ravel()[0] = 1, 2, 3
    np.reshape(a, 4)[3] += 4
    column *= 2
    return a, column


def written_by_functions(np):
    a = np.zeros(3)
    before = a.copy(), np.array(a), a + 0
    np.add.at(a, [0, 0], 1)
    np.add(a, 1, out=a)
    np.multiply(a, 2, a)
    np.put(a, 1, 9)
    a.sort()
    return a, before


def written_into_an_array(np):
    a = same = numpy.ones(3)
    a += np.arange(3)
    a[np.array([0])] = np.array([5.0])
    return a is same, a[np.arange(3) != 1].tolist()


def shuffled(np):
    arrays = np.arange(6), np.arange(8).reshape(4, 2), np.array(numpy.arange(1200).reshape(30, 40))
    for a in arrays:
        np.random.RandomState(0).shuffle(a)
        np.random.default_rng(0).shuffle(a)
    return arrays


def swapped(np):
    a = np.arange(4).reshape(2, 2)
    a[0], a[1] = a[1], a[0]  # NumPy repeats a row here, since both are views
    return a


SCRIPTS = [
    written_through_views,
    written_by_functions,
    written_into_an_array,
    shuffled,
    swapped,
    lambda np: (np.zeros(np.array([2, 3])), np.ones((np.array(2), 1)), np.eye(np.arange(3)[2])),
    lambda np: (np.identity(2, int), np.tri(2), np.indices((2, 1)), np.hanning(3), np.r_[1:3, 5]),
    lambda np: (np.mgrid[0:2, 0:1:2j], np.ogrid[0:2, 0:3], np.linspace(0, 1, 3, retstep=True)),
    lambda np: (np.loadtxt(io.StringIO("1 2")), np.fromiter(range(2), int), np.full(2, 1j)),
    lambda np: [0] * np.arange(4)[2],
    lambda np: dict(collections.Counter(np.array([1, 1, 2]))),
    lambda np: (json.dumps(np.ones(2).sum()), f"{np.eye(2)} {np.ones(2)[0]}", str(np.array(1))),
    lambda np: (np.arange(3).tobytes(), np.eye(2).strides, np.eye(2).item(1), np.eye(2).tolist()),
    lambda np: (np.ones(2) == None, 1 in np.ones(2), sorted(np.array([2, 1]))),  # noqa: E711
    lambda np: (np.unique(np.array([1, 1]), return_counts=True), np.split(np.arange(4), 2)),
    lambda np: (np.linalg.slogdet(np.eye(2)).sign, np.apply_along_axis(np.sum, 0, np.eye(2))),
    lambda np: (pickle.loads(pickle.dumps(np.ones(2))).sum(), copy.deepcopy(np.ones(2))[0]),
]


def assert_alike(found, expected):
    if isinstance(expected, tuple | list):
        assert type(found) is type(expected)
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, numpy.ndarray):
        assert isinstance(found, ag.Tensor)
        numpy.testing.assert_array_equal(found.numpy(), expected, strict=True)
    else:
        assert type(found) is type(expected) and found == expected


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_gives_what_it_does_in_numpy(script):
    expected = script(numpy)

    def checked(x):
        assert_alike(script(np), expected)
        return x

    checked(1.0)
    ag.grad(checked)(1.0)
    if script is not shuffled:  # a trace would rightly warn of its random numbers
        ag.vmap(checked)(X)
        ag.scan(lambda total, x: (checked(total + x), None), 0.0, X)
        ag.jit(checked, "numpy")(X)


def test_what_a_tensor_cannot_hold_stays_an_array():
    masked = numpy.ma.array([1, 2], mask=[0, 1])
    made = [
        *(np.array(["a"]), np.full(2, "a"), np.empty(2, object), np.arange(2).astype(str)),
        *(np.zeros(1, "i4,f8"), np.arange("2020-01", "2020-03", dtype="datetime64[M]")),
        np.array([np.ones(1), np.ones(2)], dtype=object),
    ]
    assert {type(x) for x in made} == {numpy.ndarray}
    assert made[2][0] is None and np.asanyarray(masked) is masked


def test_a_tensor_shares_no_memory_with_the_users_array():
    array = numpy.ones((2, 2))
    made = [np.asarray(array), np.array(array, copy=None), np.diag(array), np.require(array)]
    array[...] = 5
    assert [x.max() for x in made] == [1] * 4
    assert np.asarray(array, copy=False) is array


@pytest.mark.parametrize("size", [3, 3000])
def test_a_write_does_not_change_what_was_recorded(size):
    a, x = np.ones(size), ag.tensor(numpy.ones(size), requires_grad=True)
    a[1] = 2
    loss, snapshot, raw = (a * x).sum(), a.detach(), a.view()
    a[1] = 3
    loss.backward()
    assert (x.grad[1], snapshot[1], raw[1], a[1]) == (2, 2, 2, 3)


def test_the_library_takes_them_as_tensors():
    a = np.array([[1.0, 2.0]])
    assert type(ag.logsumexp(a)) is type(nn.mse_loss(a, 2 * a)) is ag.Tensor
    ag.cond(True, lambda b: b.fill(0), lambda b: None, a)
    a.requires_grad = True
    (a * a).sum().backward()
    assert a.grad.tolist() == [[2, 4]] and repr(a) == "tensor([[1., 2.]], requires_grad=True)"


def test_scipy_minimizes():
    matrix = np.array([[2.0, 1.0], [0.0, 1.0]])
    loss = ag.value_and_grad(lambda x: np.sum((matrix.dot(x) - np.array([4, 2])) ** 2))
    found = scipy.optimize.minimize(loss, np.zeros(2), jac=True)
    np.testing.assert_allclose(np.array([1, 2]), found.x, atol=1e-6)


def test_results_of_transforms_act_as_arrays_too():
    x = np.ones(2)
    value, slope = ag.value_and_grad(lambda x: np.sum(x**2))(x)
    total = value
    total += 1
    assert f"{value} {total} {slope} {ag.flatten([x])[0]}" == "2.0 3.0 [2. 2.] [1. 1.]"
    assert type(ag.vmap(np.sin)(x)) is type(ag.jvp(np.sin, [x], [X[:2]])[1]) is type(x)


@pytest.mark.parametrize("size", [4, 4000])
def test_a_work_array_is_constant_again_after_each_derivative(size):
    work = np.zeros(size)
    tail = work[1:]

    def f(x):
        tail[:3] = x
        return np.sum(work**3)

    _, pull = ag.vjp(f, X)
    for scale in 2, 3:
        numpy.testing.assert_allclose(ag.grad(f)(scale * X), 3 * (scale * X) ** 2)
    assert type(tail[0]) is type(work.max()) is numpy.float64 and work[1] == 3 * X[0]
    assert not work._node.inputs
    work *= 0
    numpy.testing.assert_allclose(pull(1.0)[0], 3 * X**2)
