"""Users' own operations in drawings and in the stepper."""

import html
import math

import numpy as np
import pytest

import autograd_core as ag

from .graphs import ODD_NAMES, cards, leaf


def backward_formulas(result):
    return [step.formula for step in ag.step_through(result).steps if step.phase == "backward"]


def test_the_slopes_of_an_elementwise_operation_are_written_out():
    slopes = [lambda x, y, out: 2 * x * y, lambda x, y, out: x**2]
    weighted = ag.elementwise("weighted", lambda x, y: x**2 * y, slopes)
    steps = ag.step_through(weighted(leaf(3.0, "a"), leaf(5.0, "b"))).steps
    assert [str(step) for step in steps[2:]] == [
        "L = weighted(a, b) = weighted(3, 5) = 45",
        "∂L/∂L = 1",
        "∂L/∂a += ∂L/∂L · 2 · a · b = 1 × 30 = 30",
        "∂L/∂b += ∂L/∂L · a² = 1 × 9 = 9",
    ]


def test_a_slope_that_works_only_on_arrays():
    erf = ag.elementwise("erf", np.vectorize(math.erf), lambda x, y: np.vectorize(math.exp)(-x * x))
    assert backward_formulas(erf(leaf(0.5, "x"))) == ["∂L/∂x += ∂L/∂L · erf′(x)"]


@pytest.mark.parametrize("name", ["exp", "tanh", "negative", "square", "sum", "index", "reshape"])
def test_the_name_of_a_built_in_function_earns_none_of_its_formulas(name):
    own = ag.elementwise(name, np.sin, lambda x, y: np.cos(x))
    y = own(leaf([1.0, 2.0], "x"))
    assert f"y = {name}(x)" in cards(ag.draw(y))
    assert backward_formulas(y) == ["∂L/∂x += ∂L/∂y · cos(x)"]

    y = ag.Primitive(name, np.sin, lambda g, out, x: g * np.cos(x))(leaf([1.0, 2.0], "x"))
    assert f"y = {name}(x)" in cards(ag.draw(y))
    assert backward_formulas(y) == ["∂L/∂x += ∂L/∂y · ∂" + name + "/∂x"]


@pytest.mark.parametrize("name", ["matmul", "add", "power", "stack", "where", "mse_loss"])
def test_nor_does_that_of_an_operator(name):
    own = ag.Primitive(name, np.multiply, lambda g, out, a, b: (g * b, g * a))
    y = own(leaf(np.eye(2), "a"), leaf(np.eye(2), "b"))
    assert f"y = {name}(a, b)" in cards(ag.draw(y))
    assert backward_formulas(y) == [f"∂L/∂{x} += ∂L/∂y · ∂{name}/∂{x}" for x in "ab"]


def test_nor_inside_a_slope():
    negative = ag.elementwise("negative", np.cos, lambda x, y: -np.sin(x))
    sine = ag.elementwise("sine", np.sin, lambda x, y: negative(x))
    assert backward_formulas(sine(leaf(0.5, "x"))) == ["∂L/∂x += ∂L/∂L · negative(x)"]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_the_name_of_an_operation_stays_text(name):
    pair = ag.Primitive(name, lambda x: (x, -x), lambda g, out, x: g[0] - g[1])
    y = ag.elementwise(name, np.sin, lambda x, y: np.cos(x))(pair(leaf(1.0, "x"))[1])
    assert {f"v₁ = {name}(x)[1]", f"L = {name}(v₁)"} <= set(cards(ag.draw(y)))
    page = ag.step_through(y)._repr_html_()
    assert html.escape(f"L = {name}(v₁)") in page
    assert page.count("<script") == page.count("</script") == 1


@pytest.mark.parametrize(
    ("heading", "compute"),
    [
        ("qr(x)[1]", lambda x: np.linalg.qr(x).R),
        ("qr(x)", lambda x: np.linalg.qr(x, mode="r")),
        ("split(x, 2)[1]", lambda x: np.split(x, 2)[1]),
        (
            "custom_vjp(x)['b']",
            lambda x: ag.custom_vjp(lambda x: {"b": x}, lambda g, *_: g["b"])(x)["b"],
        ),
    ],
)
def test_a_heading_says_which_of_several_results_it_is(heading, compute):
    assert f"y = {heading}" in cards(ag.draw(compute(leaf([[2.0, 1.0], [1.0, 3.0]], "x"))))
