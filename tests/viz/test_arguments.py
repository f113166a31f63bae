"""A heading lists the arguments that its call recorded, whatever the function did with them."""

import gc
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import autograd_core as ag
import nn


@ag.composite
def swapped(x, y):
    return np.exp(y) * 2 - np.sin(x)


@ag.composite
def nested(items, last, scale=1.0):
    first, second = items.values() if isinstance(items, dict) else items
    return np.exp(last) * second - np.sin(first) * scale


@ag.composite
def multiply(x, y):
    return y / x


distance = ag.Primitive(
    "distance",
    lambda a, b: np.sum((a - b) ** 2),
    lambda g, out, a, b: (2 * g * (a - b), 2 * g * (b - a)),
)


def after_a_write(t):
    first, second = (t.a * 1).named("u"), (t.b * 1).named("w")
    views = first[:2], second[:2]
    first[0] = second[0] = 1
    return swapped(*views)


def tensors(size):
    """Made in the reverse of the order of their use. Those from p on are untracked."""
    rng = np.random.default_rng(0)
    made = {}
    for name in "qpMcbaBA":
        value = rng.uniform(1, 2, (size, size) if name.isupper() else size)
        made[name] = ag.tensor(value, requires_grad=name not in "qpM", name=name)
    return SimpleNamespace(labels=ag.tensor(np.arange(size), name="labels"), **made)


HEADINGS = {
    "solve(A, a)": lambda t: np.linalg.solve(b=t.a, a=t.A),
    "solve(A, p)": lambda t: np.linalg.solve(t.A, t.p),
    "solve(M, a)": lambda t: np.linalg.solve(t.M, b=t.a),
    "trapezoid(b, a)": lambda t: np.trapezoid(x=t.a, y=t.b),
    "average(a, weights=b)": lambda t: np.average(weights=t.b, a=t.a),
    "einsum(p, A, q)": lambda t: np.einsum("i,ij,j", t.p, t.A, t.q),
    "einsum(A, M)": lambda t: np.einsum("ij,kj", t.A, t.M),
    "cross(u, w)": lambda t: np.cross(t.p[:3].named("u"), t.a[:3].named("w")),
    "multi_dot(A, B, A, a)": lambda t: np.linalg.multi_dot([t.A, t.B, t.A, t.a]),
    "block(A, B, B, A)": lambda t: np.block([[t.A, t.B], [t.B, t.A]]),
    "stack(p, a, q)": lambda t: np.stack([t.p, t.a, t.q]),
    "stack(a, b, a, b, …)": lambda t: np.stack([t.a, t.b] * 20),
    "swapped(a, b)": lambda t: swapped(y=t.b, x=t.a),
    "swapped(a, a)": lambda t: swapped(t.a, t.a),
    "swapped(M, A)": lambda t: swapped(t.M, t.A),
    "swapped(2, a)": lambda t: swapped(2.0, t.a),
    "swapped(A, B)": lambda t: ag.vmap(swapped)(t.A, t.B),
    "swapped(u⁽²⁾, w⁽²⁾)": after_a_write,
    "nested(a, b, c)": lambda t: nested([t.a, t.b], t.c),
    "nested(p, q, a, scale=2)": lambda t: nested((t.p, t.q), scale=2, last=t.a),
    "nested(u=a, w=b, c)": lambda t: nested({"u": t.a, "w": t.b}, t.c),
    "multiply(a, b)": lambda t: multiply(t.a, t.b),
    "distance(p, a)": lambda t: distance(t.p, t.a),
    "mse_loss(a, p)": lambda t: nn.mse_loss(target=t.p, prediction=t.a),
    "cross_entropy(A, labels, weight=p)": lambda t: nn.cross_entropy(t.A, t.labels, weight=t.p),
}


@pytest.mark.parametrize("size", [3, 600])
@pytest.mark.parametrize("heading", HEADINGS)
def test_the_heading_also_after_the_arguments_are_freed(heading, size):
    y = HEADINGS[heading](tensors(size)).named("y")
    assert f"y = {heading}" in str(ag.draw(y))


def test_data_is_shown_as_it_was_given():
    data = np.array([1.0, 2.0])
    y = swapped(data, ag.tensor([3.0, 4.0], requires_grad=True))
    data[:] = 0
    (given,) = (step for step in ag.step_through(y).steps if step.name == "c₁")
    assert given.value.tolist() == [1.0, 2.0]


def test_data_that_two_calls_take_is_one_box():
    t = tensors(3)
    text = str(ag.draw(swapped(t.p, t.a) + swapped(t.b, t.p)))
    assert "swapped(p, a)" in text and "swapped(b, p)" in text and text.count("(data)") == 1


def test_an_untracked_result_keeps_nothing_of_its_arguments():
    x = ag.tensor(np.ones(500))
    tracemalloc.start()
    try:
        kept = [np.dot(x, np.ones(500)) for _ in range(200)]
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < len(kept) * x.nbytes / 2
