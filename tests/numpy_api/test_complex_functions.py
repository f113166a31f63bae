"""NumPy's functions on complex tensors, where the table's random arrays do not reach."""

import operator

import mpmath
import numpy as np
import pytest

import autograd_core as ag

from ..table.checks import assert_same, quietly

pytestmark = pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning")

Z = np.array([1 + 2j, 3 - 1j, -2 + 0.5j])
INF, NAN = np.inf, np.nan
HARD = np.array(
    [complex(INF, 1), complex(1, -INF), complex(NAN, 2), complex(2, NAN), 0, complex(-INF, -1)]
)

WRITES = [
    lambda x, z: operator.setitem(x, ..., z),
    lambda x, z: operator.setitem(x, 0, z[0]),
    lambda x, z: operator.setitem(x, [2, 1, 0], z),
    lambda x, z: operator.setitem(x, x > 0, 1j),
    lambda x, z: operator.setitem(x.flat, slice(None), z),
    lambda x, z: operator.iadd(x, z),
    lambda x, z: np.multiply(x, z, out=x, casting="unsafe"),
    lambda x, z: np.max(z, keepdims=True, out=x[:1]),
    lambda x, z: np.cumsum(z, out=x),
    lambda x, z: np.copyto(x, z, "unsafe"),
    lambda x, z: np.put(x, [0], z),
    lambda x, z: np.putmask(x, x > 0, z),
    lambda x, z: np.place(x, x > 0, z),
    lambda x, z: np.add.at(x, [0, 0, 1], z),
    lambda x, z: np.multiply.at(x, [0, 0, 1], z),
    lambda x, z: np.insert(x, 1, z),
    lambda x, z: np.pad(x, 1, constant_values=z[0]),
    lambda x, z: np.full_like(x, z),
    lambda x, z: np.sum(x, initial=z[0]),
    lambda x, z: np.mean(z, dtype=x.dtype),
    lambda x, z: np.concatenate([x, z], dtype=x.dtype, casting="unsafe"),
    lambda x, z: np.piecewise(x, [x > 0], [lambda part: 1j * part]),
]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("dtype", [float, int])
def test_nothing_stores_a_complex_value_in_a_real_tensor(write, dtype):
    x = ag.tensor([1, 2, 3], dtype)
    with pytest.raises(TypeError, match=r"imaginary part.*\.real"):
        write(x, ag.tensor(Z))
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize("write", [operator.iadd, np.copyto, lambda x, z: np.add.at(x, ..., z)])
def test_nor_in_a_real_array(write):
    with pytest.raises(TypeError, match=r"imaginary part.*\.real"):
        write(np.zeros(3), ag.tensor(Z))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("np.quantile", lambda z: np.quantile(z, 0.5)),
        ("np.nanpercentile", lambda z: np.nanpercentile(z.real, 50j)),
        ("np.unwrap", np.unwrap),
        ("np.digitize", lambda z: np.digitize(z, [0, 1])),
        ("np.isposinf", np.isposinf),
        ("np.interp", lambda z: np.interp(z, [0, 1], [0, 1])),
        ("np.cov", lambda z: np.cov(z, aweights=z)),
        ("np.bincount", lambda z: np.bincount([0, 1, 1], z)),
        ("np.histogram", np.histogram),
        ("np.histogram2d", lambda z: np.histogram2d(z, z)),
        ("np.hypot.reduce", np.hypot.reduce),
    ],
)
def test_a_function_of_real_numbers_names_the_call(name, call):
    with pytest.raises(TypeError, match=rf"^{name} takes real .*z\.real"):
        call(ag.tensor(Z, requires_grad=True))


@pytest.mark.parametrize(
    "f", [ag.sigmoid, ag.softplus, ag.relu, ag.softmax, ag.log_softmax, ag.logsumexp]
)
def test_the_stable_functions_refuse_arrays_as_well_as_tensors(f):
    for z in (Z, Z[:0], list(Z), ag.tensor(Z)):
        with pytest.raises(TypeError, match=rf"\b{f.__name__} .*complex"):
            f(z)


@pytest.mark.parametrize(
    "f",
    [
        *(np.nan_to_num, np.sort, np.argsort, np.angle, np.isreal, np.iscomplex),
        *(np.nanmax, np.nanmin, np.nanargmax, np.count_nonzero, np.round),
        lambda z: np.nanmax(z[2:6:3]),
        lambda z: np.max(z, where=np.arange(6) == 5, initial=complex(-INF, -2)),
        lambda z: np.isclose(z, z[::-1], equal_nan=True),
        lambda z: np.isclose(z, z),
        lambda z: np.clip(z, -1, 1 + 1j),
        lambda z: np.interp([0, 0.5, 1, 4], np.arange(6), z),
    ],
)
def test_each_part_may_be_infinite_or_missing(f):
    with quietly():
        found, expected = f(ag.tensor(HARD)), f(HARD)
    for part in (np.real, np.imag):
        np.testing.assert_array_equal(part(found.numpy()), part(expected), strict=True)


def test_products_with_a_zero_factor():
    """The loss Re(conj(w) z0 z1 z2) has the gradient w conj(z1 z2) by z0, and so on."""
    z, w = np.array([0, 3 - 1j, 2j]), 1 + 2j
    for product in (np.prod, lambda z: np.cumprod(z)[-1]):
        gradient = ag.grad(lambda z, product=product: (np.conj(w) * product(z)).real)
        assert_same(gradient(z), w * np.conj([z[1] * z[2], 0, 0]))
        change = ag.jvp(gradient, (z,), (np.array([1j, 0, 0]),))[1]
        assert_same(change, w * np.conj([0, 1j * z[2], 1j * z[1]]))


def test_equal_maxima_share_a_gradient_and_equal_real_parts_do_not():
    z = np.array([2 + 1j, 2 - 1j, 2 + 1j])
    assert ag.grad(lambda z: np.max(z).imag)(z).tolist() == [0.5j, 0, 0.5j]


def test_angle_and_std_have_no_nan_in_their_gradients_at_zero():
    assert ag.grad(lambda z: np.angle(z).sum())(np.array([0, 2j])).tolist() == [0, -0.5]
    assert ag.grad(np.std)(np.full(2, 1j)).tolist() == [0, 0]


@pytest.mark.parametrize("z", [0j, 1e-9 + 1e-9j, 0.3 + 0.1j, 0.32j, 4 - 3j])
def test_sinc_and_three_derivatives(z):
    f = np.sinc
    for order in range(4):
        expected = complex(mpmath.diff(mpmath.sincpi, z, order))
        np.testing.assert_allclose(complex(f(ag.tensor(z))), expected, rtol=1e-12, atol=1e-15)

        def f(z, inner=f):
            return ag.jvp(inner, (z,), (1 + 0j,))[1]


@pytest.mark.parametrize(
    "f",
    [
        lambda c, x: x * np.iscomplexobj(c) + np.ones_like(c) + np.full_like(c, 2),
        lambda c, x: np.clip(x, c, 2),
        lambda c, x: np.where(x > 1, x, c),
        lambda c, x: np.choose([0, 1, 0], [x, c]),
        lambda c, x: np.select([x > 1], [x], c),
        lambda c, x: np.concatenate([x, c], axis=None),
        lambda c, x: np.linspace(x, c, 3),
        lambda c, x: np.trapezoid(x, dx=c),
        lambda c, x: np.gradient(x + 0j, c),
        lambda c, x: np.float_power(x, c),
        lambda c, x: np.isclose(x, c) + np.angle(c) + np.round(c) + np.sinc(c),
    ],
)
def test_a_python_complex_is_typed_as_numpy_types_it(f):
    c, x = 1.25 - 0.5j, np.array([0.5, 1.5, 3], np.float32)
    for found in (f(c, ag.tensor(x)), ag.vjp(f, c, x)[0], ag.jit(f, "numpy")(c, x)):
        assert_same(found, f(c, x), np.float32)


def test_pieces_of_a_large_array_collect_complex_gradients():
    """Such gradients are added in place, by another path than those of small arrays."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(40, 50)) + 1j * rng.normal(size=(40, 50))

    def loss(z):
        y = z.copy()
        y[3] = y[4].real
        y.imag[5] = 0
        return sum(np.sum(abs(piece) ** 2) for piece in (y[3], y[5], y.T[7, 9:], y[[8, 8], 0]))

    expected = np.zeros_like(z)
    expected[4:6], expected[9:, 7], expected[8, 0] = 2 * z[4:6].real, 2 * z[9:, 7], 4 * z[8, 0]
    assert_same(ag.grad(loss)(z), expected)
    assert_same(ag.jit(ag.grad(loss), "numpy")(z), expected)


@pytest.mark.parametrize(("f", "x"), [(np.real_if_close, Z), (np.emath.sqrt, Z.real)])
def test_a_dtype_that_depends_on_the_data_cannot_be_compiled(f, x):
    with pytest.raises(TypeError, match=f"{f.__name__} gives a dtype that depends on the data"):
        ag.jit(f, "numpy")(x)
