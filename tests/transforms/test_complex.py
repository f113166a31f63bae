"""Complex values through the transforms. Expected values are worked out by hand."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag

Z = np.array([0.3 + 0.7j, -1.4 - 0.2j, 2j])


def test_a_gradient_is_that_of_the_real_part_plus_i_times_that_of_the_imaginary():
    assert ag.grad(lambda z: 3 * z.real + z.imag**2)(1 + 2j) == 3 + 4j
    assert ag.tensor([1, 2j], requires_grad=True).tolist() == [1, 2j]
    z = ag.tensor(Z, requires_grad=True)
    (abs(z) ** 2).sum().backward()
    assert_allclose(z.grad.numpy(), 2 * Z)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_real_input_gets_a_real_gradient(dtype):
    x = np.array([0.5, 2], dtype)
    found = ag.grad(lambda x: np.exp(1j * x).imag.sum())(x)
    assert found.dtype == dtype
    assert_allclose(found, np.cos(x), rtol=1e-6)


def test_a_python_complex_number_meets_a_numpy_scalar():
    assert ag.grad(lambda x: (1j * x[0] + 2j / x[1] + (1j - x[0])).imag)(np.ones(2)).tolist() == [
        1,
        -2,
    ]


def test_a_complex_loss_is_refused():
    with pytest.raises(TypeError, match=r"ag\.grad needs a real loss"):
        ag.grad(np.exp)(1j)
    z = ag.tensor(1j, requires_grad=True)
    with pytest.raises(TypeError, match="backward needs a real loss"):
        (z * z).backward()
    (z * z).backward(1.0)
    assert z.grad.item() == -2j


@pytest.mark.parametrize(
    "drop",
    [
        lambda z: ag.tensor(z, float),
        lambda z: ag.tensor(np.zeros(3)).__setitem__(..., z),
        lambda z: ag.jvp(np.sin, (np.ones(3),), (z,)),
        lambda z: ag.vjp(np.sin, np.ones(3))[1](z),
        lambda z: setattr(ag.tensor(np.zeros(3), requires_grad=True), "grad", z),
    ],
)
@pytest.mark.parametrize("kind", [np.array, ag.tensor, list])
def test_an_imaginary_part_is_never_dropped(drop, kind):
    with pytest.raises(TypeError, match="imaginary part"):
        drop(kind(Z))


@pytest.mark.parametrize(
    "f", [ag.relu, ag.sigmoid, ag.softmax, np.cbrt, lambda z: np.hypot(z, 1.0)]
)
def test_a_function_with_no_complex_rule_refuses(f):
    message = r"^(?!block)[\w.]+ (has no rule for|takes real numbers, not) complex"
    with pytest.raises(TypeError, match=message), ag.cluster("block"):
        f(ag.tensor(Z, requires_grad=True))


def test_the_parts_are_views():
    def f(z):
        w = z * 1
        part = w.real
        w.imag *= 2
        w.real[0] = 5
        return (part * w.imag).sum()

    value, gradient = ag.value_and_grad(f)(Z)
    assert_allclose(value, f(Z))
    assert_allclose(gradient, [10j, -0.4 - 2.8j, 4])


@pytest.mark.parametrize(
    ("f", "point", "across"),
    [
        *((f, -2.0, 1j) for f in (np.sqrt, np.log, np.log10, np.log1p)),
        *((f, x, 1j) for f in (np.arcsin, np.arccos, np.arctanh) for x in (-2.0, 2.0)),
        *((np.arccosh, x, 1j) for x in (-2.0, 0.5)),
        *((f, x, 1) for f in (np.arcsinh, np.arctan) for x in (-2j, 2j)),
    ],
)
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_on_a_branch_cut_the_slope_is_that_of_the_side_that_numpy_takes(f, point, across, zero):
    def on_cut(shift):
        return np.complex128(
            complex(point + shift, zero) if across == 1j else complex(zero, point.imag + shift)
        )

    along = 1 if across == 1j else 1j
    expected = (f(on_cut(1e-6)) - f(on_cut(-1e-6))) / 2e-6
    assert_allclose(ag.jvp(f, (on_cut(0),), (along,))[1], expected, rtol=1e-8)


def test_slopes_stay_finite_far_out_and_at_zero():
    assert ag.grad(lambda z: np.tanh(z).real)(800 + 1j) == 0
    assert_allclose(ag.grad(lambda z: np.tanh(z).real)(30 + 0j), 4 * np.exp(-60))
    assert_allclose(ag.grad(lambda z: np.tan(z).real)(30j), 4 * np.exp(-60))
    assert_allclose(ag.grad(abs)(3e300 + 4e300j), 0.6 + 0.8j)
    assert ag.grad(abs)(0j) == 0
    assert ag.grad(lambda z: np.where(z == 0, 0, np.log(z + (z == 0))).real)(0j) == 0


@pytest.mark.parametrize("copies", [1, 4], ids=["reverse", "forward"])
def test_jacobians_between_real_and_complex(copies):
    def found(f, x):
        return ag.jacobian(lambda x: np.tile(f(x), copies))(x)[-3:]

    x = Z.real.copy()
    assert_allclose(found(lambda x: np.exp(1j * x), x), np.diag(1j * np.exp(1j * x)))
    assert_allclose(found(lambda z: abs(z) ** 2, Z), np.diag(2 * Z))
    assert_allclose(found(np.sin, Z), np.diag(np.cos(Z)))
    with pytest.raises(ValueError, match="no complex derivative"):
        found(lambda z: z * z.conj(), Z)


def test_a_python_complex_number_is_weak_and_compiles_once():
    runs = []

    @ag.jit
    def f(c, x):
        runs.append(isinstance(c, complex))
        return x * (c.conjugate() + c.imag), np.sqrt(c)

    x = np.ones(2, np.float32)
    for c in (1 + 2j, complex(-4, 0.0), complex(-4, -0.0)):
        scaled, root = f(c, x)
        assert scaled.dtype == np.complex64
        assert_allclose(scaled, x * (c.conjugate() + c.imag))
        assert root == np.sqrt(c)
    assert runs == [True]


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit], ids=["eager", "jit"])
def test_loops_and_branches(wrap):
    def loss(c):
        power = ag.scan(lambda z, _: (z * c, None), 1.0, length=3)[0]
        grown = ag.while_loop(lambda z: abs(z) < 20, lambda z: z * c, power)
        return ag.cond(c.imag > 0, lambda z: z.real, lambda z: z.imag, grown)

    c = np.complex128(1 + 1.5j)  # six factors pass 20
    assert_allclose(wrap(ag.grad(loss))(c), np.conj(6 * c**5))


def test_equations_need_no_complex_derivative():
    a = 0.3 - 0.4j
    assert_allclose(ag.root(lambda z: z * z - a, 1.0), np.sqrt(a))
    assert_allclose(ag.jacobian(lambda a: ag.root(lambda z: z * z - a, 1j - 1))(a), -0.5 / a**0.5)

    def settled(a):
        return ag.fixed_point(lambda z: a + 0.5 * z.conj(), np.zeros(2, complex)).sum()

    assert_allclose(ag.grad(lambda a: settled(a).real + settled(a).imag)(a), 4 + 4j / 3)


def test_a_solver_of_the_user_sees_complex_values():
    def secant(f, x):
        y = x + 0.1
        while abs(y - x) > 1e-12:
            x, y = y, y - f(y) * (y - x) / (f(y) - f(x))
        return y

    found = ag.grad(lambda a: ag.root(lambda z: z**3 - a, 1 + 0j, solve=secant).real)(1 + 1j)
    assert_allclose(found, np.conj((1 + 1j) ** (-2 / 3) / 3))


def _cube(x):
    return x**3


def _cube_slope(x, y):
    return 3 * x**2


def test_own_operations_take_complex_inputs_only_if_they_say_so():
    dot = ("dot", np.dot, lambda g, out, a, b: (g * b.conj(), g * a.conj()))
    for refusing in (
        ag.elementwise("cube", _cube, _cube_slope),
        lambda z: ag.Primitive(*dot)(z, z),
    ):
        with pytest.raises(TypeError, match="takes_complex=True"):
            refusing(ag.tensor(Z))
    cube = ag.elementwise("cube", _cube, _cube_slope, "{x} * {x} * {x}", takes_complex=True)
    cube = pickle.loads(pickle.dumps(cube))
    assert_allclose(ag.jit(ag.grad(lambda z: cube(z).real.sum()))(Z), np.conj(3 * Z**2))
    ag.testing.check_grads(ag.Primitive(*dot, takes_complex=True), Z, Z[::-1], order=2)


@pytest.mark.parametrize("transform", [lambda f: lambda x: f(x[0]), ag.vmap])
def test_a_complex_slope_of_a_real_function_is_refused(transform):
    f = ag.elementwise("sine", np.sin, lambda x, y: np.cos(x) + 1j)
    with pytest.raises(TypeError, match="imaginary part"):
        transform(ag.grad(f))(np.ones(2))


def test_check_grads_finds_a_missing_conjugate():
    right = ag.custom_vjp(_cube, lambda g, out, z: g * np.conj(3 * z**2))
    wrong = ag.custom_vjp(_cube, lambda g, out, z: g * 3 * z**2)
    ag.testing.check_grads(lambda z, c, x: right(z * c) * x, Z.astype("F"), 1j, 2.0, order=2)
    with pytest.raises(ag.testing.GradientError, match=r"(?s)element \[0\]\.\w+.*fault is _cube"):
        ag.testing.check_grads(wrong, Z)
    with pytest.raises(ag.testing.GradientError):
        ag.testing.search_grads(wrong, ag.testing.arrays(2, complex), max_examples=10)


def test_complex_draws():
    ag.seed(0)
    z = ag.random.normal(1j, 2, 20_000, dtype=np.complex64).numpy() - 1j
    assert z.dtype == np.complex64
    # Each of these means has a standard error of about 0.03.
    assert_allclose([z.mean(), np.mean(abs(z) ** 2), np.mean(z * z)], [0, 4, 0], atol=0.2)
    u = ag.random.uniform(2, 3, 1000, dtype=complex).numpy()
    assert 2 <= min(u.real.min(), u.imag.min()) < max(u.real.max(), u.imag.max()) <= 3
    assert abs(np.corrcoef(u.real, u.imag)[0, 1]) < 0.2


def test_explain_nan_names_the_operation():
    assert "log" in str(ag.explain_nan(lambda z: abs(np.log(z - 2j) * 0).sum(), Z))
