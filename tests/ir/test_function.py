"""A traced function can be evaluated, differentiated, batched, printed, compiled and held."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
from autograd_core._core import Spec, spec_of
from autograd_core._ir.tracing import trace
from autograd_core._ops.results import each

A = np.array([[2.0, 0.5, 0.1], [0.3, 1.5, 0.2], [0.4, 0.6, 3.0]])
V = np.array([1.0, -2.0, 0.5])


def f(a, v):
    q, r = np.linalg.qr(a)
    solved = np.linalg.solve(a, np.sin(v))
    solved[0] *= 2
    return solved @ q, np.argmax(v), np.log(abs(np.diag(r))).sum()


def traced(*args):
    return trace(f, list(map(spec_of, args)))[0](*args)


def call_traced(f, *args):
    return each(ag.checkpoint(f)(*args))


def held(*args):
    return call_traced(f, *args)


def held_twice(*args):
    return call_traced(held, *args)


def loss(g):
    return lambda a, v: (lambda y, _, z: np.sum(y**2) * z)(*g(a, v))


TRANSFORMS = {
    "value": lambda g: g(A, V),
    "grad": lambda g: ag.grad(loss(g), (0, 1))(A, V),
    "grad of one result": lambda g: [ag.grad(lambda a: g(a, V)[2])(A)],
    "hessian": lambda g: [ag.hessian(loss(g), 1)(A, V)],
    "jvp": lambda g: ag.jvp(g, (A, V), (A.T, V))[1],
    "vmap": lambda g: ag.vmap(g, (None, 0))(A, A),
    "vmap of grad": lambda g: [ag.vmap(ag.grad(loss(g)), (None, 0))(A, A)],
    "grad of vmap": lambda g: [ag.grad(lambda a: ag.vmap(loss(g), (None, 0))(a, A).sum())(A)],
    "empty vmap": lambda g: ag.vmap(g)(np.zeros((0, 3, 3)), np.zeros((0, 3))),
    "numpy": lambda g: ag.jit(ag.value_and_grad(loss(g)), "numpy")(A, V),
    "c": lambda g: ag.jit(ag.value_and_grad(loss(g)), "c")(A, V),
}


@pytest.mark.parametrize("form", [traced, held, held_twice])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_it_acts_as_the_python_function_does(form, name):
    for found, expected in zip(TRANSFORMS[name](form), TRANSFORMS[name](f), strict=True):
        assert_allclose(found, expected, rtol=1e-10, atol=1e-12, strict=True)


def test_a_held_function_is_one_node_and_prints_inside_its_caller():
    function, _ = trace(lambda x: call_traced(np.exp, x)[0] + 1, [Spec((2,), np.dtype("f4"))])
    assert repr(function).splitlines() == [
        "function(v0: float32[2]) {",
        "    v1 = checkpoint(v0, function(v0: float32[2]) {",
        "        v1 = exp(v0)  # float32[2]",
        "        return v1",
        "    })  # float32[2]",
        "    v2 = select(v1, index=0, count=1)  # float32[2]",
        "    v3 = 1.0  # float32[]",
        "    v4 = add(v2, v3)  # float32[2]",
        "    return v4",
        "}",
    ]


def test_a_held_function_is_fused_with_its_neighbours():
    compiled = ag.jit(lambda x: np.sin(call_traced(np.exp, 2 * x)[0]), "c")
    assert_allclose(compiled(V), np.sin(np.exp(2 * V)))
    assert "// multiply, exp, sin" in compiled.source


def test_tracked_tensors_from_outside_get_their_gradients():
    w = ag.tensor(V, requires_grad=True)
    call_traced(lambda x: x @ (w * w) + w[0], A)[0].sum().backward()
    assert_allclose(w.grad.numpy(), 2 * V * A.sum(0) + [3, 0, 0])


def test_the_gradient_stays_cut_where_it_was():
    w = ag.tensor(V, requires_grad=True)

    def g(x):
        with ag.no_grad():
            scale = x * w
        return x * x.detach() * scale

    x = ag.tensor(V, requires_grad=True)
    call_traced(g, x)[0].sum().backward()
    assert_allclose(x.grad.numpy(), V**3)
    assert not w.grad.numpy().any()


def test_checks_run_on_the_real_values_and_not_on_placeholders():
    def g(a):
        np.linalg.cholesky(a)  # its result is not used
        return 2 * a

    function, _ = trace(g, [spec_of(A)])
    assert_array_equal(function(A)[0], 2 * A)
    with pytest.raises(np.linalg.LinAlgError):
        function(-A)


def test_other_shapes_and_effects_are_refused():
    with pytest.raises(ValueError, match="traced for"):
        trace(np.exp, [spec_of(V)])[0](A)
    before = ag.random.get_state()
    with pytest.raises(TypeError, match="cannot draw random numbers or write"):
        trace(lambda x: x + ag.random.normal(), [spec_of(V)])
    assert ag.random.get_state() == before


@pytest.mark.parametrize(
    "g", [np.linalg.inv, np.linalg.cholesky, lambda a: np.linalg.svd(a / a[0, 0] - 1)[1]]
)
def test_an_empty_batch_needs_no_example(g):
    assert ag.vmap(lambda a: g(a - a.T))(np.zeros((0, 3, 3))).shape == (0, *g(A).shape)
