import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
from autograd_core._core import ancestors

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 5, 3, 3))
ROWS = A[:, 0]
INDICES = RNG.integers(-3, 3, size=(5, 4))


def assigned(a, b):
    out = a.copy()
    out[1:, ::2] = b[0, :2]
    out[[0, 0, 2], [1, 1, 2]] = b[1]
    out.T[0] += b[2]
    out[out > 1] = b[0, 0]
    return out


RULES = {
    "broadcast": lambda a, b: a[0, 0] * b + np.broadcast_to(a[1], (2, 3, 3)),
    "where": lambda a, b: np.where(a[0] > 0, b, 2.0).astype(np.float32),
    "shape": lambda a, b: np.concatenate([a.T.reshape(1, 9), b.reshape(1, 9)], axis=1),
    "slice": lambda a, b: a[None, ::-1, ..., 1] * b[-1],
    "gather": lambda a, b: a[np.argsort(b[0]), np.argmax(b) % 3] + a[:, np.argmin(b, axis=0)],
    "assign": assigned,
    "reduce": lambda a, b: a.sum(0) * b.max(1, keepdims=True) + a.prod() * b.min((0, 1)),
    "scan": lambda a, b: np.cumsum(a, 1) * np.cumprod(b, 0),
    "matmul": lambda a, b: a @ b + a[0] @ b + a @ b[0] + a[0] @ b[0] + np.stack([a, a]) @ b,
    "softmax": lambda a, b: ag.softmax(a, 0) * ag.log_softmax(b) + ag.logsumexp(a * b),
}


@pytest.mark.parametrize("in_axes", [(0, 0), (0, None), (None, 0)], ids=str)
@pytest.mark.parametrize("name", RULES)
def test_values_and_gradients_equal_those_of_a_loop(name, in_axes):
    f = RULES[name]
    slopes = ag.grad(lambda a, b: np.sum(f(a, b) ** 2), (0, 1))
    args = [x if axis == 0 else x[0] for x, axis in zip((A, B), in_axes, strict=True)]
    examples = list(zip(*(np.broadcast_to(x, A.shape) for x in args), strict=True))

    expected = np.stack([f(*example) for example in examples])
    assert_allclose(ag.vmap(f, in_axes)(*args), expected, strict=True)
    each = np.stack([slopes(*example) for example in examples], axis=1)
    assert_allclose(ag.vmap(slopes, in_axes)(*args), each, atol=1e-12)
    overall = ag.grad(lambda a, b: np.sum(ag.vmap(f, in_axes)(a, b) ** 2), (0, 1))(*args)
    for found, parts, axis in zip(overall, each, in_axes, strict=True):
        assert_allclose(found, parts if axis == 0 else parts.sum(0), atol=1e-12)


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("name", RULES)
@pytest.mark.filterwarnings("ignore:.*does not depend on the argument")  # where only tests `a`
def test_batches_of_none_and_of_one(name, count):
    f = RULES[name]
    expected = f(A[0], B[0])[None][:count]
    assert_allclose(ag.vmap(f)(A[:count], B[:count]), expected, strict=True)
    assert ag.grad(lambda a: ag.vmap(f)(a, B[:count]).sum())(A[:count]).shape == (count, 3, 3)


def test_an_empty_batch_of_matrices_can_be_factored():
    assert ag.vmap(np.linalg.cholesky)(A[:0]).shape == (0, 3, 3)


def test_the_function_runs_once_and_the_graph_does_not_grow_with_the_batch():
    shapes, sizes = [], []
    for count in (2, 50):
        x = ag.tensor(np.ones((count, 3)), requires_grad=True)
        result = ag.vmap(lambda row: shapes.append(row.shape) or np.sin(row) @ row)(x)
        sizes.append(len(ancestors([result._node], lambda node: True)))
    assert shapes == [(3,), (3,)] and sizes[0] == sizes[1]


def test_nested_negative_and_keyword_axes():
    def f(p, label, *, shift):
        assert label == "static" and p["none"] is None
        return {"sum": p["a"] + p["b"][0] * p["b"][1] + shift, "shared": p["b"][1], "one": 1.0}

    in_axes = ({"a": -1, "b": [0, None], "none": 0}, None)
    mapped = ag.vmap(f, in_axes, out_axes={"sum": -1, "shared": None, "one": 0})
    found = mapped({"a": ROWS.T, "b": (ROWS, 2.0), "none": None}, "static", shift=np.arange(5))
    assert_allclose(found["sum"], 3 * ROWS.T + np.arange(5))
    assert found["shared"] == 2
    assert_array_equal(found["one"], np.ones(5), strict=True)


def test_nested_maps_give_all_pairs():
    pairs = ag.vmap(ag.vmap(np.dot, (None, 0)), (0, None))
    assert_allclose(pairs(ROWS, B[0]), ROWS @ B[0].T)
    closed = ag.vmap(lambda a: ag.vmap(lambda b: (a @ b, a))(B[0]))(ROWS)
    assert_allclose(closed[0], ROWS @ B[0].T)
    assert_array_equal(closed[1], np.stack([ROWS] * 3, axis=1))


def test_each_example_can_index_a_shared_array():
    assert_array_equal(ag.vmap(lambda table, i: table[i], (None, 0))(A[0], INDICES), A[0][INDICES])


def test_results_are_private_and_of_the_promised_type():
    same, constant = ag.vmap(lambda x: (x, np.zeros(2)))(ROWS)
    assert type(same) is np.ndarray and not np.shares_memory(same, ROWS)
    assert not np.shares_memory(*ag.vmap(lambda x: (x, x.reshape(3, 1)))(ROWS))
    constant[0] = 1
    assert constant.sum() == 2
    given = ag.tensor(ROWS)
    result = ag.vmap(lambda x: x)(given)
    result[0] = 0
    assert_array_equal(given.numpy(), ROWS)


def test_gradients_reach_leaves_except_where_they_were_cut():
    w = ag.tensor(2.0, requires_grad=True)
    x = ag.tensor(ROWS, requires_grad=True)

    def f(row):
        with ag.no_grad():
            frozen = row * w
        return w * row * frozen + row.detach() * ag.stop_gradient(w * row)

    ag.vmap(f)(x).sum().backward()
    assert_allclose(w.grad.item(), 2 * np.sum(ROWS**2))
    assert_allclose(x.grad.numpy(), 4 * ROWS)
    with ag.no_grad():
        assert type(ag.vmap(f)(ROWS)) is np.ndarray


def test_names_and_labels_survive():
    swish = ag.composite(lambda x: x * ag.sigmoid(x), "swish")
    result = ag.vmap(lambda x: swish(x).named("h") + 1)(ag.tensor(ROWS, requires_grad=True))
    (named,) = [node for node in ancestors([result._node], lambda n: True) if node.name == "h"]
    assert named.call.label == "swish" and named.value.shape == ROWS.shape


def test_a_long_function_needs_no_recursion():
    def count_up(x):
        for _ in range(3000):
            x = x + 1
        return x

    assert_array_equal(ag.vmap(count_up)(np.arange(2)), [3000, 3001])


@pytest.mark.parametrize("depth", [1, 2])
def test_an_unused_check_still_sees_every_example(depth):
    def f(label):
        ag.check_range(label, 0, 3, "no class {value}")
        return label

    labels = np.array([[0, 1], [2, 7]])
    with pytest.raises(IndexError, match="no class 7"):
        (ag.vmap(f) if depth == 1 else ag.vmap(ag.vmap(f)))(labels)


def test_each_example_draws_what_a_loop_would():
    def draw(x):
        return x + ag.random.uniform(size=2)

    ag.seed(1)
    found = [ag.vmap(ag.vmap(draw))(np.zeros((3, 4))), ag.random.uniform().item()]
    ag.seed(1)
    assert_array_equal(found[0].ravel(), ag.random.uniform(size=24).numpy())
    assert found[1] == ag.random.uniform().item()


@pytest.mark.parametrize(
    "noisy",
    [
        lambda x, rng: x + np.random.normal(),
        lambda x, rng: x + random.random(),
        lambda x, rng: x + rng.normal(),
        lambda x, rng: x + RNG.normal(),
        ag.grad(lambda x, rng: x * RNG.normal()),
    ],
)
def test_other_random_numbers_are_refused_not_repeated(noisy):
    with pytest.raises(TypeError, match=r"ag\.random"):
        ag.vmap(noisy, (0, None))(np.zeros(3), np.random.default_rng(0))


def test_a_write_to_an_outside_tensor_is_refused_and_changes_nothing():
    total = ag.tensor([1.0, 2.0, 3.0])

    def accumulate(row):
        total[:2] += row[:2]
        return row

    with pytest.raises(TypeError, match="outside"):
        ag.vmap(accumulate)(ROWS)
    assert total.tolist() == [1, 2, 3]


def test_a_value_that_escapes_cannot_be_used():
    kept = []
    ag.vmap(lambda x: kept.append(x) or x)(ROWS)
    for use in (kept[0].numpy, lambda: kept[0] + 1, lambda: ag.vmap(lambda x: kept[0])(ROWS)):
        with pytest.raises(TypeError, match="kept after"):
            use()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ag.vmap(np.add)(A, A[0]), ValueError, "argument 0 has 5 .* argument 1 has 3"),
        (lambda: ag.vmap(np.add)(A, 1.0), ValueError, "axis 0 of argument 1"),
        (lambda: ag.vmap(np.sum)(A, axis=0), ValueError, "argument 'axis'"),
        (lambda: ag.vmap(np.sin, 3)(A), ValueError, "axis 3"),
        (lambda: ag.vmap(np.sin, None)(A), ValueError, "nothing to map"),
        (lambda: ag.vmap(np.sin, (0, 0))(A), ValueError, "2 entries"),
        (lambda: ag.vmap(np.sin, ((0, 0),))(A), ValueError, "single array"),
        (lambda: ag.vmap(np.sin, "0"), TypeError, "int or None"),
        (lambda: ag.vmap(np.sin, out_axes=None)(A), ValueError, "depends on the example"),
        (lambda: ag.vmap(np.sum, out_axes=1)(A), ValueError, "out_axes=1"),
        (lambda: ag.vmap(lambda x: x if x.sum() > 0 else -x)(A), TypeError, "np.where"),
        (lambda: ag.vmap(lambda x: x.detach().numpy())(A), TypeError, "vmap"),
        (lambda: ag.vmap(lambda x: x[x > 0])(A), TypeError, "shape"),
    ],
)
def test_refusals_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


class Noisy(nn.Module):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def forward(self, x):
        return x + self.noise()

    def noise(self):
        return self.rng.normal() if self.training else 0


def test_a_draw_deep_in_a_model_is_refused_when_it_happens():
    model = nn.Sequential(Noisy()).eval()
    mapped = ag.vmap(ag.grad(lambda x: model(x)))
    assert mapped(np.zeros(2)).tolist() == [1, 1]
    model.train()
    with pytest.raises(TypeError, match="draws from"):
        mapped(np.zeros(2))
