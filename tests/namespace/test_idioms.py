"""What NumPy gives no hook for. Each idiom also runs on plain NumPy, which gives the values."""

import numpy
import pytest

import autograd_core as ag
import autograd_core.numpy as np

X = numpy.array([0.7, 1.9, 3.2])
PLAIN = numpy.array([[2.0, 1.0, 0.5], [0.0, 3.0, 1.0], [1.0, 0.0, 4.0]])


def filled(make):
    def fill(np, x):
        y = make(np)
        for i in np.arange(3):
            y.flat[i] = x[i] * (y.flat[i - 1] if i else 2)
        return y.ravel()[:3]

    return fill


def added_at(np, x):
    y = np.zeros(2)
    np.add.at(y, [0, 0, 1], [x[0], x[1] ** 2, 1])
    y += x[:2]
    return y


IDIOMS = {
    "array": lambda np, x: np.array([[x[0], x[1]], (x[2], 1)]),
    "array of rows": lambda np, x: np.array([x, [1, 2, x[0]], PLAIN[0]], ndmin=3, order="F"),
    "asarray": lambda np, x: np.asarray([x[0], 2], dtype=complex).real + np.asanyarray(x)[:2],
    "contiguous": lambda np, x: np.ascontiguousarray(x[0]) + np.asfortranarray([x, x]),
    "require": lambda np, x: np.require(x, float, "CO") * np.asarray_chkfinite(x),
    "full": lambda np, x: np.full(3, x[0]) * np.full((2, 3), fill_value=[x[1], 1, x[2]]),
    "full_like": lambda np, x: np.full_like(PLAIN, x[0]) + np.zeros_like([x[0], 1, 2]),
    "linspace": lambda np, x: np.linspace(x[0], x[1], 4) * np.logspace(0, [x[0]], 4),
    "fromiter": lambda np, x: np.fromiter((v * v for v in x), float, count=2),
    "fromfunction": lambda np, x: np.fromfunction(lambda i, j: x[0] * i + j, (2, 2)),
    "diag": lambda np, x: np.diag([x[0], 1]) + np.vander([x[1], 2]) + np.tril([[x[2], 1]] * 2),
    "meshgrid": lambda np, x: np.meshgrid([x[0], 1], PLAIN[0])[0],
    "r_": lambda np, x: np.r_[x, 1, 0:2, [x[0], 2], x[1], x[0] : x[1] : 3j],
    "r_ with directive": lambda np, x: np.r_["0,2", x, 0:3].T + np.r_["1,2,0", x, x],
    "c_": lambda np, x: np.c_[x, PLAIN, 0:3, [1, x[0], 2]],
    "mgrid": lambda np, x: np.mgrid[0 : x[0] : 3j, 0:2] * np.ogrid[0 : x[1] : 3j, 0:2][0],
    "zeros": filled(lambda np: np.zeros(3)),
    "empty": filled(lambda np: np.empty((2, 2))),
    "eye": filled(lambda np: np.eye(2)),
    "zeros_like": filled(lambda np: np.zeros_like(PLAIN)),
    "copy": filled(lambda np: 2 * np.copy(PLAIN).T),
    "add.at": added_at,
    "dot": lambda np, x: np.array(PLAIN).T.dot(x) + np.linalg.inv(np.eye(3) + PLAIN).dot(x),
    "reductions": lambda np, x: np.mean([x[0], x[1]]) * np.std((x, 2 * x), 0) * np.max(a=[x[2], 1]),
    "ufuncs": lambda np, x: np.sin([x[0], 1]) * np.maximum(1, [x[0], x[1]]),
    "ufunc methods": lambda np, x: np.add.reduce([x, x]) + np.multiply.outer([x[0], 1], [1, 2, 3]),
    "linalg": lambda np, x: np.linalg.solve([[x[0], 1], [0, x[1]]], [1, x[2]]),
    "norm": lambda np, x: np.linalg.norm([x[0], 1]) * np.linalg.multi_dot([x, PLAIN, x]),
    "fft": lambda np, x: np.fft.rfft([x[0], 1, x[1], x[2]]).imag,
    "joining": lambda np, x: np.concatenate([[x[0]], x, np.ones(1)]) * np.hstack([x, [x[1], 1]]),
    "block": lambda np, x: np.block([[x[0], x[1:]], [np.ones((2, 3))]]),
    "einsum": lambda np, x: np.einsum("i,ij", [x[0], 1, 2], PLAIN),
    "second list": lambda np, x: np.interp([0.2, 0.6], [0, 1], [x[0], x[1]]),
    "pad": lambda np, x: np.pad(PLAIN[0], 1, constant_values=(x[0], x[1])),
    "default": lambda np, x: np.select([PLAIN[0] > 1], [PLAIN[1]], x[0]),
    "initial": lambda np, x: np.sum(PLAIN, initial=x[0]),
    "table": lambda np, x: np.take(PLAIN[0], np.argmax(x)) * np.arange(3.0)[np.argmin(-x)] * x,
    "closure": lambda np, x: np.apply_along_axis(lambda row: row @ x, 1, np.eye(3) + 1),
}


def differences(f, x, step=1e-6):
    columns = [(f(x + step * unit) - f(x - step * unit)) / (2 * step) for unit in numpy.eye(len(x))]
    return numpy.stack(columns, -1)


@pytest.mark.parametrize("idiom", IDIOMS.values(), ids=IDIOMS)
def test_values_and_derivatives(idiom):
    def ours(x):
        return idiom(np, x)

    expected = idiom(numpy, X)
    for found in ours(np.array(X)), ours(ag.tensor(X)), ag.jit(ours, "numpy")(X):
        numpy.testing.assert_allclose(numpy.asarray(found), expected, atol=1e-14, strict=True)
    batch = ag.vmap(ours)(numpy.stack([X, X + 0.1]))
    numpy.testing.assert_allclose(batch[1], idiom(numpy, X + 0.1), atol=1e-14)
    slopes = differences(lambda x: idiom(numpy, x), X)
    numpy.testing.assert_allclose(ag.jacobian(ours)(X), slopes, rtol=1e-6, atol=1e-7)


def test_arange_moves_with_its_start_and_step():
    def total(start, stop, step):
        return np.sum(np.arange(start, stop, step) ** 2)

    assert ag.grad(total, (0, 1, 2))(1.0, 2.2, 0.5) == (9, 0, 11)
    compiled = ag.jit(total, "numpy")
    assert [compiled(1.0, 2.2, 0.5), compiled(1.0, 2.7, 0.5)] == [7.25, 13.5]
    with pytest.raises(TypeError, match=r"np\.arange gives a shape"):
        ag.vmap(np.arange)(X)


@pytest.mark.parametrize("x", [ag.tensor(X, requires_grad=True), ag.tensor(X), np.array(X)])
def test_asarray_is_its_argument_and_array_a_copy(x):
    assert np.asarray(x) is np.asarray(x, float) is np.array(x, copy=False) is x
    copy = np.array(x)
    copy[0] = 0
    assert x[0] == X[0] and copy.requires_grad == x.requires_grad
    assert np.asarray(x, np.float32).dtype == np.float32
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, np.float32, copy=False)


def test_python_numbers_are_typed_as_in_numpy():
    def types(np, number, single):
        made = np.r_[single, number], np.array([single[0], number]), np.asarray(number) * single
        return [x.dtype for x in made]

    def check(number, single):
        assert types(np, number, single) == types(numpy, 1.0, numpy.ones(2, "f4"))
        return number

    ag.grad(check, (0, 1))(1.0, numpy.ones(2, "f4"))


def test_bad_input():
    x = ag.tensor(X, requires_grad=True)
    with pytest.raises(ValueError, match="differ"):
        np.array([x, x[:2]])
    with pytest.raises(ValueError, match="inf or NaN"):
        np.asarray_chkfinite(x * np.inf)
    with pytest.raises(TypeError, match=r"np\.matrix"):
        np.r_["r", x]
    with pytest.raises(TypeError, match="drop"):
        np.zeros(3, int)[:] = x
    with pytest.raises(TypeError):
        np.copyto(numpy.zeros(3), x)
    cycle = [x]
    cycle += cycle, cycle
    with pytest.raises(ValueError, match="contains itself"):
        np.sum(cycle)


def test_the_spellings_of_hips_autograd():
    assert np.where(condition=X > 1, x=1, y=0).tolist() == [0, 1, 1]
    assert np.where(X > 1, np.ones(3), y=0).tolist() == [0, 1, 1]
    rows = numpy.stack([X, 2 * X])
    for axes in (0, -1, -2), (1, 0, 2), (-2, 1, 0):
        made = np.make_diagonal(rows, *axes).numpy()
        assert (numpy.diagonal(made, *axes) == rows).all() and numpy.count_nonzero(made) == 6


@pytest.mark.parametrize("name", ["stack", "vstack", "hstack", "column_stack", "concatenate"])
def test_arrays_to_join_may_be_lists_of_tensors(name):
    def joined(np, a, b):
        return getattr(np, name)([[a, 1], (2, b)])

    value, slope = ag.jvp(lambda a, b: joined(np, a, b), (3.0, 4.0), (1.0, 2.0))
    assert value.tolist() == joined(numpy, 3, 4).tolist()
    assert slope.tolist() == (joined(numpy, 4, 6) - value).tolist()
