"""`explain_nan` inside loops, branches and checkpoints."""

import re

import numpy as np
import pytest

import autograd_core as ag
import nn
from autograd_core._debug import unrolling
from autograd_core._debug.snapshot import Snapshot
from autograd_core._transforms.control import loop

from .test_explain import origin, place


def steps(text):
    return [(name, int(n)) for n, name in re.findall(r"in step (\d+) of the (\w+) at ", text)]


def ones_with(row, value, length=23):
    xs = np.ones(length)
    xs[row] = value
    return xs


def add_root(total, x):
    total = total + np.sqrt(x)
    return total, total


def sum_of_roots(xs, **options):
    return ag.scan(add_root, 0.0, xs, **options)[1].sum()


each_scan = pytest.mark.parametrize(
    "options", [{}, {"reverse": True}, {"checkpoint": True}, {"reverse": True, "checkpoint": True}]
)


@each_scan
@pytest.mark.parametrize("row", [0, 13, 22])
def test_both_passes_name_the_row_the_operation_and_the_lines(options, row):
    forward = ag.explain_nan(sum_of_roots, ones_with(row, -1), **options)
    assert "forward pass, where sqrt gave nan" in origin(forward) and "input: -1.0" in forward
    backward = ag.explain_nan(sum_of_roots, ones_with(row, 0), **options)
    assert f"gradient by argument 0 is inf at element [{row}]" in backward
    assert "the derivative of sqrt gave inf" in origin(backward)
    for text in (forward, backward):
        assert steps(text) == [("scan", row)] and place(add_root, "np.sqrt") in text
        assert f"the scan at {place(sum_of_roots, 'ag.scan')[:-1]}\n" in text


def test_first_means_first_in_running_order():
    xs = ones_with([3, 17], -1)
    assert steps(ag.explain_nan(sum_of_roots, xs)) == [("scan", 3)]
    assert steps(ag.explain_nan(sum_of_roots, xs, reverse=True)) == [("scan", 17)]


@each_scan
def test_transforms_inside_the_function_are_seen_through(options):
    def f(xs):
        return sum_of_roots(xs, **options)

    xs, batch = ones_with(13, 0), np.stack([np.ones(23), ones_with(13, 0)])
    for g, x in [
        (ag.grad(f), xs),
        (ag.jit(f), xs),
        (lambda x: ag.jvp(f, (x,), (np.ones(23),))[1], xs),
        (ag.vmap(f), batch),
        (ag.vmap(ag.grad(f)), batch),
    ]:
        text = ag.explain_nan(g, x)
        assert steps(text) == [("scan", 13)] and "derivative of sqrt" in origin(text)


def test_nested_loops_are_named_from_the_outside_in():
    def outer(rows, inner):
        return ag.scan(lambda total, row: (total + inner(row).sum(), None), 0.0, rows)[0]

    rows = np.stack([np.ones(23), np.ones(23), ones_with(7, 0)])
    for inner in (sum_of_roots, ag.grad(lambda x: sum_of_roots(x, checkpoint=True))):
        assert steps(ag.explain_nan(outer, rows, inner)) == [("scan", 2), ("scan", 7)]

    def invariant(xs):
        return ag.scan(lambda total, _: (total + sum_of_roots(xs), None), 0.0, length=2)[0]

    assert steps(ag.explain_nan(invariant, ones_with(7, -1))) == [("scan", 7)]


def test_placeholders_are_never_reported_as_inputs():
    slope = ag.grad(lambda x: np.sqrt(x - 5))
    text = ag.explain_nan(lambda xs: ag.scan(lambda c, x: (c, slope(x)), 0, xs)[1], np.r_[6.0, 5])
    assert steps(text) == [("scan", 1)] and "input" not in text


def test_an_exploding_gradient_names_the_step_where_it_overflows():
    text = ag.explain_nan(lambda h: ag.scan(lambda h, _: (2 * h, None), h, length=1100)[0], 0.0)
    assert steps(text) == [("scan", 1100 - 1024)]  # 2**1024 is the first power that overflows


def test_a_nan_in_the_data_or_in_a_constant_is_traced_to_it():
    text = ag.explain_nan(sum_of_roots, ones_with(5, np.nan))
    assert "argument 0, which holds nan at element [5]" in text
    assert "through sqrt" in text and steps(text) == [("scan", 5)]
    table = ag.tensor([1.0, np.nan], name="table")
    text = ag.explain_nan(lambda h: ag.scan(lambda h, _: (h * table, h), h, length=3), np.ones(2))
    assert "the tensor 'table', which holds nan at element [1]" in text


def test_modules_names_and_draws_are_kept():
    layer = nn.Linear(2, 2)

    def step(h, x):
        return np.log(layer(h) * 0 + x + 0 * ag.random.normal(size=2)).named("h"), None

    ag.seed(0)
    expected = float(ag.random.normal())
    ag.seed(0)
    xs = ones_with(4, -1).astype(np.float32)
    text = ag.explain_nan(lambda xs: ag.scan(step, np.ones(2, np.float32), xs)[0], xs)
    assert "log (result 'h')" in text and steps(text) == [("scan", 4)]
    assert float(ag.random.normal()) == expected and layer.weight.grad is None


def count_down(x, goes_on, **options):
    """Step k takes the root of x - k."""

    def body(state):
        return state[0] - 1, np.sqrt(state[0])

    return ag.while_loop(lambda state: goes_on(state[1]), body, (x, 1.0), **options)


def test_a_nan_that_ends_a_while_loop_is_found_even_if_the_result_hides_it():
    for part, heading in [(1, "The result is nan"), (0, "the test that ended a while_loop")]:
        text = ag.explain_nan(lambda x, part=part: count_down(x, lambda y: y > -1)[part], 6.5)
        assert heading in text and steps(text) == [("while_loop", 7)]
        assert place(count_down, "np.sqrt") in text


@pytest.mark.parametrize("start", [6.5, 40.5])
@pytest.mark.parametrize("max_steps", [45, 300])
def test_a_loop_that_never_ends_is_explained(start, max_steps, monkeypatch):
    monkeypatch.setattr(unrolling, "_PATIENCE", 20)

    def stuck(x):
        return ag.while_loop(lambda x: ~(x < -5), lambda x: x - 1 + 0 * np.sqrt(x), x)

    def moving(x):
        return count_down(x, lambda y: ~(y > 100), max_steps=max_steps)[0]

    for f, x in [(stuck, start), (moving, start), (ag.vmap(moving), np.full(2, start))]:
        text = ag.explain_nan(f, x)
        assert "does not end within max_steps" in text
        assert steps(text) == [("while_loop", int(start) + 1)]


def test_a_finite_loop_that_never_ends_raises_as_usual():
    with pytest.raises(ValueError, match="cond still holds after max_steps=1,000,000"):
        ag.explain_nan(lambda x: ag.while_loop(lambda x: x > 0, lambda x: x * 1, x), 1.0)


def test_examples_that_stop_by_themselves(monkeypatch):
    monkeypatch.setattr(loop, "_STORED_BYTES", 0)
    monkeypatch.setattr(loop, "_FEWEST_STORED", 4)  # so that the rule nests three loops

    def f(x):
        def body(state):
            return state[0] - 1, state[1] + np.sqrt(state[0] - 1)

        return ag.while_loop(lambda state: state[0] > 0.9, body, (x, 0.0), max_steps=60)[1]

    assert ag.explain_nan(ag.vmap(f), np.array([2.5, 9.5])) is None
    for g in (ag.vmap(f), ag.vmap(ag.grad(f))):
        text = ag.explain_nan(g, np.array([2.5, 23.0]))
        assert steps(text) == [("while_loop", 22)] and "sqrt gave inf at element [1]" in text


def test_only_the_branch_that_is_taken_counts():
    def f(x):
        return ag.cond(x > 0, lambda x: np.log(x - 1), lambda x: np.sqrt(x + 5), x)

    def in_scan(xs):
        return ag.scan(lambda total, x: (total + f(x), None), 0.0, xs)[0]

    for g in (ag.vmap(f), in_scan):
        assert ag.explain_nan(g, np.array([3.0, -1.0])) is None
        assert "where log gave nan" in ag.explain_nan(g, np.array([3.0, -1.0, 0.5]))
    assert steps(ag.explain_nan(in_scan, np.array([3.0, -6.0]))) == [("scan", 1)]


def test_a_checkpoint_reads_like_the_function_itself():
    def f(x):
        return np.sqrt(2 * x).sum()

    for x in (ones_with(3, -1), ones_with(3, 0)):
        assert ag.explain_nan(ag.checkpoint(f), x) == ag.explain_nan(f, x) is not None


def test_the_gradients_held_grow_about_as_the_steps_do(monkeypatch):
    held, backward = [], Snapshot.backward

    def counting(*args):
        edges, gradients = backward(*args)
        held.append(sum(np.size(edge.part) for edge in edges if edge.node.op.name != "select"))
        return edges, gradients

    monkeypatch.setattr(Snapshot, "backward", counting)
    for length in (100, 1000):
        assert ag.explain_nan(sum_of_roots, np.ones(length)) is None
    assert held[1] < 20 * held[0]
