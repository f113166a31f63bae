"""Each result of an operation with several is a box of its own, with its true gradient."""

import numpy as np
import pytest

import autograd_core as ag

from .graphs import cards, leaf

A = np.array([[2.0, 0.3, -1.0], [0.3, 1.0, 0.5], [-1.0, 0.5, 4.0]])


def sincos(x):
    return np.sin(x), np.cos(x)


def sincos_pullback(g, out, x):
    return g[0] * out[1] - g[1] * out[0]


OPERATIONS = {
    "qr": np.linalg.qr,
    "svd": np.linalg.svd,
    "eigh": np.linalg.eigh,
    "slogdet": np.linalg.slogdet,
    "sincos": ag.custom_vjp(sincos, sincos_pullback),
    "pair": ag.Primitive("pair", sincos, sincos_pullback),
}


@pytest.mark.parametrize("expand", [False, True])
@pytest.mark.parametrize("name", OPERATIONS)
def test_each_result_is_a_box_with_its_own_share_of_the_gradient(name, expand):
    a = leaf(A, "A")
    results = {i: y.named(f"r{i}") for i, y in enumerate(OPERATIONS[name](a)) if y.requires_grad}
    loss = sum(np.sin(y).sum() for y in results.values())
    drawing, stepper = ag.draw(loss, expand=expand), ag.step_through(loss, expand=expand)
    assert {f"r{i} = {name}(A)[{i}]" for i in results} <= set(cards(drawing))
    assert "select" not in drawing.source + str(stepper)

    steps = [step for step in stepper.steps if step.phase == "backward" and step.name == "A"]
    assert sorted(step.through for step in steps) == [f"r{i}" for i in results]
    for step in steps:
        alone = ag.grad(lambda a, i=int(step.through[1]): np.sin(OPERATIONS[name](a)[i]).sum())
        np.testing.assert_allclose(step.value, alone(A), atol=1e-12)
    loss.backward()
    np.testing.assert_array_equal(steps[-1].gradient, a.grad.numpy())


def test_a_result_that_nothing_uses_is_not_drawn():
    q, _ = np.linalg.qr(leaf(A, "A"))
    assert list(cards(ag.draw(q))) == ["A", "y = qr(A)[0]"]


def test_a_rule_that_is_not_linear_still_shows_the_gradient_of_backward():
    clipped = ag.custom_vjp(sincos, lambda g, out, x: np.clip(g[0] + g[1], -1, 1))
    x = leaf(0.5, "x")
    steps = [step for step in ag.step_through(sum(clipped(x))).steps if step.name == "x"][1:]
    assert sum(step.value for step in steps) == steps[-1].gradient == 1


def test_drawing_does_not_run_a_users_function_again():
    runs = []
    counted = ag.Primitive("counted", lambda x: (runs.append(1), sincos(x))[1], sincos_pullback)
    ag.step_through(sum(counted(leaf(np.ones(1000)))), expand=True)
    assert len(runs) == 1
