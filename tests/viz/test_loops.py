"""Loops, branches and checkpoints, each drawn as one frame."""

import re

import numpy as np
import pytest

import autograd_core as ag

from .graphs import cards, groups, leaf, recurrent, texts
from .pages import Page

square = ag.elementwise("square it", lambda x: x * x, lambda x, y: 2 * x)


def rows(drawing):
    """The cells of each line of the table."""
    return [re.split(r"\s{2,}", line.strip()) for line in str(drawing).splitlines()[1:]]


def headings(drawing):
    return [row[0] for row in rows(drawing)]


def edges(drawing):
    """Each edge of the DOT text, by the headings of its ends."""
    names = dict(
        re.findall(r"^\t+(\w+) \[label=.*?<FONT[^>]*>(?:<B>)?([^<]*)", drawing.source, re.M)
    )
    pairs = re.findall(r"^\t+(\w+) -> (\w+) \[(.*)", drawing.source, re.M)
    short = {key: name.partition(" = ")[0] for key, name in names.items()}
    return [
        (short[a], short[b], "next step" in rest) for a, b, rest in pairs if "invis" not in rest
    ]


def assert_steps_give_the_gradients(result, leaves):
    totals = {step.name: step.gradient for step in ag.step_through(result).steps}
    shares = [step for step in ag.step_through(result).steps if step.phase == "backward"]
    result.sum().backward()
    for name, x in leaves.items():
        np.testing.assert_allclose(totals[name], x.grad, rtol=1e-5)
        np.testing.assert_allclose(
            sum(s.value for s in shares if s.name == name), x.grad, rtol=1e-5
        )


def test_the_frame_holds_one_step_under_the_users_names():
    drawing = ag.draw(recurrent()[0])
    assert headings(drawing)[4:] == [
        "scan, 50 steps:",
        "s₁ (state)",
        "x₁ = X[t] (row)",
        "v₁ = linear(s₁, weight, bias)",
        "v₂ = v₁ + x₁",
        "h = tanh(v₂)",
        "next s₁ = h",
        "v₃ = last h",
        "v₄ = h of every step",
        "v₅ = sum(v₃)",
        "v₆ = mean(v₄)",
        "L = v₅ + v₆",
    ]
    found = edges(drawing)
    assert [edge for edge in found if edge[2]] == [("s₁", "h", True)]
    joined = {("h₀", "s₁"), ("X", "x₁"), ("weight", "v₁"), ("bias", "v₁"), ("h", "v₃"), ("h", "v₄")}
    assert joined <= {edge[:2] for edge in found}
    assert len(groups(drawing, "cluster")) == 2 and "Linear" in drawing.source


def test_only_what_is_outside_the_frame_has_figures():
    shown = cards(ag.draw(recurrent()[0]))
    for heading in ("s₁", "v₁ = linear(s₁, weight, bias)", "h = tanh(v₂)"):
        assert texts(shown[heading])[-1] == "shape (3,)" and "value" not in texts(shown[heading])
    assert "grad" in texts(shown["weight"]) and "grad" in texts(shown["v₃ = last h"])


@pytest.mark.parametrize("options", [{}, {"checkpoint": True}])
@pytest.mark.parametrize("f", [np.sin, square])
def test_its_size_does_not_depend_on_how_the_steps_were_recorded(f, options):
    def build(length):
        c, w, xs = leaf(0.1, "c"), leaf(0.9, "w"), leaf(np.linspace(0, 0.1, length), "X")
        last, ys = ag.scan(lambda c, x: (f(c) * w + x * w, c), c, xs, **options)
        return last + ys.sum() + w, {"c": c, "w": w, "X": xs}

    short, long = headings(ag.draw(build(2)[0])), headings(ag.draw(build(103)[0]))
    assert [x.replace("2 steps", "103 steps") for x in short] == long
    assert long.count("scan, 103 steps:") == 1
    assert_steps_give_the_gradients(*build(11))


def test_a_while_loop_shows_its_test_and_the_steps_that_it_took():
    x = leaf(3.0, "x")
    drawing = ag.draw(ag.while_loop(lambda x: x < 100, lambda x: 2 * x, x))
    assert rows(drawing) == [
        ["x (input)", "3", "64"],
        ["while_loop, 6 steps:"],
        ["s₁ (state)", "scalar"],
        ["v₁ = 2 · s₁", "scalar"],
        ["v₂ = [v₁ < 100]", "scalar", "goes on while this holds"],
        ["next s₁ = v₁"],
        ["L = last v₁", "192", "1"],
    ]


def test_nested_frames():
    c, w = leaf(1.0, "c"), leaf(0.5, "w")

    def step(c, x):
        c = ag.cond(x > 0, lambda c: np.sin(c) * w, np.negative, c)
        return ag.while_loop(lambda c: abs(c) > 0.01, lambda c: c * w, c), None

    result = ag.checkpoint(lambda c: ag.scan(step, c, np.array([1.0, -1.0]), reverse=True)[0])(c)
    drawing = ag.draw(result)
    titles = [line for line in str(drawing).splitlines() if line.endswith(":")]
    assert titles == ["checkpoint:", "  scan, 2 steps, in reverse:", "    cond:", "    while_loop:"]
    assert len(groups(drawing, "cluster")) == 6  # with one for each branch
    assert "v₅ = v₃ if v₁ else v₄" in headings(drawing)
    assert_steps_give_the_gradients(result, {"c": c, "w": w})


def test_a_draw_is_one_box():
    def step(c, _):
        return c + ag.random.normal() * ag.random.uniform(c), None

    found = headings(ag.draw(ag.scan(step, leaf(1.0, "c"), length=4)[0]))
    assert {"v₁ = normal(stream)", "v₂ = uniform(s₁, stream)"} <= set(found) and len(found) == 10


def test_an_argument_that_was_a_placeholder_is_not_shown_as_data():
    first = ag.composite(lambda a, b: np.sin(a), "first")
    drawing = ag.draw(ag.scan(lambda c, _: (first(c, c + 1), None), leaf([1.0, 2]), length=2)[0])
    assert "data" not in str(drawing) and "v₁ = first(s₁, …)" in headings(drawing)


def test_expand_opens_a_call_inside_a_loop():
    twice = ag.composite(lambda x: np.sin(np.sin(x)), "twice")
    result = ag.scan(lambda c, _: (twice(c), None), leaf(1.0), length=2)[0]
    assert "v₂ = sin(v₁)" in headings(ag.draw(result, expand="twice"))
    whole = ag.composite(lambda c: ag.scan(lambda c, _: (c * c, None), c, length=2)[0], "whole")
    assert headings(ag.draw(whole(leaf(2.0, "c")))) == ["c (input)", "L = whole(c)"]


def _long_step(c, _):
    for _ in range(60):
        c = np.sin(c)
    return c, c


def _many_loops(x):
    for _ in range(15):
        x = ag.scan(lambda c, _: (np.sin(c), None), x, length=2)[0]
    return x


def _wide(x):
    weights = [x * n for n in range(30)]
    return ag.scan(lambda c, _: (sum(np.sin(c * w) for w in weights), None), x, length=2)[0]


def _sines(c):
    return ag.scan(lambda c, _: (np.sin(c), None), c, length=3)[0]


PROGRAMS = {
    "no steps": lambda x: ag.scan(lambda c, _: (np.sin(c), c), x, length=0)[0],
    "swapped": lambda x: ag.scan(lambda s, _: (s[::-1], None), (x, 2 * x), length=3)[0][0],
    "no state": lambda x: ag.scan(lambda _, row: (None, np.sin(row)), None, x)[1],
    "constant state": lambda x: ag.scan(lambda c, _: (np.ones(2), c * x), x, length=3)[1],
    "long step": lambda x: ag.scan(_long_step, x, length=2)[1],
    "many loops": _many_loops,
    "many weights": _wide,
    "mapped": ag.vmap(_sines),
    "mapped while": ag.vmap(lambda x: ag.while_loop(lambda x: x < 10, lambda x: 2 * x, x)),
    "mapped cond": ag.vmap(lambda x: ag.cond(x > 2, np.sin, np.cos, x)),
    "gradient": ag.grad(lambda x: _sines(x).sum()),
    "fixed point": lambda x: ag.fixed_point(lambda y: np.cos(y) / (1 + x), np.zeros(2)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_odd_loops_draw_and_step(name):
    x = leaf([1.0, 3.0], "x")
    result = PROGRAMS[name](x)
    assert len(groups(ag.draw(result, max_nodes=20), "node")) < 50
    assert ag.draw(result, expand=True).source and ag.step_through(result, max_nodes=10).steps
    assert_steps_give_the_gradients(result, {"x": x})
    page = Page(ag.step_through(result, megabytes=0.5))
    page.check_equations()
    assert page.remarks() == ["It took no step."] * (name == "no steps")


def test_the_stepper_takes_one_step_for_the_whole_loop():
    result, cell = recurrent()
    forward = [step.formula for step in ag.step_through(result).steps if step.phase == "forward"]
    assert forward[4:7] == ["scan(h₀, X, weight, bias)", "v₃ = last h", "v₄ = h of every step"]
    assert_steps_give_the_gradients(result, {"weight": cell.weight, "bias": cell.bias})
