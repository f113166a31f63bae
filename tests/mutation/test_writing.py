import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_core as ag
from autograd_core import testing

VIEWS = {
    "transpose": lambda a: a.T,
    "flatten by reshape": lambda a: a.reshape(-1),
    "ravel": lambda a: a.ravel(),
    "flip": np.flip,
    "new axis": lambda a: np.expand_dims(a, 0),
    "squeeze": np.squeeze,
    "copy": lambda a: a.copy(),
    "compute": np.sin,
}


def apply(values, action, target, source, key):
    """One statement of a random program, on arrays or on tensors."""
    a, amount = values[target], np.cos(values[source]).sum()
    if action in VIEWS:
        values.append(VIEWS[action](a))
    elif action == "index":
        values.append(a[key])
    elif action == "assign":
        a[key] = amount
    elif action == "add at":
        a[key] += amount
    elif action == "overlap":
        a[...] = np.flip(a)
    else:
        a *= amount / 4
    return values


@st.composite
def programs(draw):
    start = np.linspace(-1, 1, 6).reshape(2, 3)
    values, statements = [start.copy()], []
    for _ in range(draw(st.integers(2, 10))):
        target = draw(st.sampled_from([i for i, a in enumerate(values) if np.ndim(a)]))
        statement = (
            draw(
                st.sampled_from([*VIEWS, "index", "index"])
                | st.sampled_from(["assign", "add at", "overlap", "scale"])
            ),
            target,
            draw(st.integers(0, len(values) - 1)),
            draw(testing.indices(values[target].shape)),
        )
        apply(values, *statement)
        statements.append(statement)
    return start, statements, values


@settings(max_examples=8 * settings().max_examples)
@given(programs())
def test_views_and_writes_behave_as_in_numpy(program):
    start, statements, expected = program

    def run(x):
        values = [x.copy()]
        for statement in statements:
            apply(values, *statement)
        return values

    for tracked in (False, True):
        for actual, array in zip(run(ag.tensor(start, None, tracked)), expected, strict=True):
            np.testing.assert_allclose(actual.numpy(), array, atol=1e-12, strict=True)
    testing.check_grads(lambda x: sum(np.sin(a).sum() for a in run(x)), start)


def test_in_place_operators_rebind_a_scalar_result_and_change_an_array():
    x = ag.tensor([1.0, 2.0], requires_grad=True)
    total = first = x[0]
    total += x[1]
    assert (first.item(), total.item(), x.tolist()) == (1, 3, [1, 2])
    y = alias = x * 1
    y += 1
    assert alias.tolist() == [2, 3]


@pytest.mark.parametrize("data", [1.0, [1.0, 2.0]])
def test_a_leaf_updated_under_no_grad_is_still_that_leaf(data):
    w = original = ag.tensor(data, np.float32, requires_grad=True)
    with ag.no_grad():
        w -= np.float64(0.25) * w
        w[...] *= 2
    (w * w).sum().backward()
    assert (w is original, w.is_leaf, w.dtype) == (True, True, np.float32)
    np.testing.assert_array_equal(w.grad.numpy(), 3 * np.array(data))


def test_a_view_of_a_weight_follows_its_updates():
    w = ag.tensor([[1.0, 2.0]], requires_grad=True)
    tied = w.T
    with ag.no_grad():
        w *= 2
        assert tied.tolist() == [[2], [4]]
    (tied * tied).sum().backward()
    assert w.grad.tolist() == [[4, 8]]


def test_overwritten_elements_lose_their_gradient_and_the_rest_keep_it():
    x = ag.tensor([1.0, 2.0], requires_grad=True)
    y = x * 3
    with ag.no_grad():
        y[0] = x[1]
    y.sum().backward()
    assert x.grad.tolist() == [0, 3]


def test_refused_writes_change_nothing():
    x, counts = ag.tensor([1.0, 2.0], requires_grad=True), ag.tensor([1, 2])
    x.sum().backward()
    with pytest.raises(ValueError, match="no_grad"):
        x -= x.grad
    with pytest.raises(TypeError, match="dtype=float"):
        counts[0] = x[1]
    with pytest.raises(TypeError, match="in place"):
        counts += 0.5
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        counts[:] = [7, 8, 9]
    with pytest.raises(ValueError, match="read-only"):
        np.broadcast_to(counts, (2, 2))[0, 0] = 5
    assert (x.tolist(), counts.tolist()) == ([1, 2], [1, 2])


def test_a_function_under_grad_does_not_write_to_the_callers_array():
    def f(x):
        x *= x
        return x.sum()

    for x in (np.array([1.0, 2.0]), ag.tensor([1.0, 2.0])):
        assert (ag.grad(f)(x).tolist(), x.tolist()) == ([2, 4], [1, 2])
