import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_core as ag
from autograd_core._transforms import stream


def assert_frequencies(draws, probabilities):
    """Within six standard deviations, which chance exceeds once in 500 million."""
    p, n = np.asarray(probabilities), draws.size
    counts = np.bincount(np.asarray(draws).ravel(), minlength=len(p))
    assert np.all(abs(counts - n * p) <= 6 * np.sqrt(n * p * (1 - p)))


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (-3, 4, np.int64),
        (5, 6, np.int32),
        (-128, 128, np.int8),
        (0, 3 * 2**61 + 1, np.int64),
        (-(2**63), 2**63, np.int64),
        (1, 2**64, np.uint64),
        (0, 2**64, np.uint64),
    ],
)
def test_integers_equal_exact_arithmetic_on_the_bits(low, high, dtype):
    ag.seed(1)
    upper, lower = (stream.next_bits((200,)).tolist() for _ in range(2))
    expected = [
        low + ((a << 64 | b) * (high - low) >> 128) for a, b in zip(upper, lower, strict=True)
    ]
    draw = lambda: ag.random.integers(low, high, 200, dtype)  # noqa: E731
    for each in draw, ag.jit(draw), lambda: ag.random.integers(low, high - 1, 200, dtype, True):
        ag.seed(1)
        found = each()
        assert found.dtype == dtype and found.tolist() == expected


def test_integers_take_arrays_and_traced_bounds():
    assert ag.random.integers(5).shape == () and ag.random.integers(5, size=0).shape == (0,)
    draw = ag.jit(lambda high: ag.random.integers(-1, high, (20_000, 2)))
    found = draw(np.array([2, 4], np.uint8)) + 1
    assert_frequencies(found[:, 0], [1 / 3] * 3)
    assert_frequencies(found[:, 1], [1 / 5] * 5)
    with pytest.raises(ValueError, match="empty"):
        ag.jit(lambda high: ag.random.integers(2, high), "numpy")(np.array([3, 2]))


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
@pytest.mark.parametrize("classes", [5, 64, 67, 128])
def test_classes_have_their_softmax_probabilities(classes, dtype):
    logits = np.full((2, classes), -np.inf, dtype)
    logits[0, [1, 2, -2]] = 1000, 1001, 999
    logits[1, [0, 2, -1]] = np.inf, 7, np.inf
    found = ag.random.categorical(logits.T, (10_000, 2), axis=0)
    assert found.dtype == np.int64
    assert_frequencies(found[:, 0], ag.softmax(logits[0].astype(float)))
    assert_frequencies(found[:, 1], np.isposinf(logits[1]) / 2)


LOGITS = np.log([0.2, 0.3, 0.5])
DRAWS = {
    "rows": lambda x: ag.random.categorical(np.broadcast_to(x, (3000, 3))),
    "search": lambda x: ag.random.categorical(np.pad(x, (0, 97), constant_values=-np.inf), 3000),
    "vmap": lambda x: ag.vmap(ag.random.categorical)(np.broadcast_to(x, (3000, 3))),
    "scan": lambda x: ag.scan(lambda x, _: (x, ag.random.categorical(x, 30)), x, length=100)[1],
    "integers in vmap": lambda x: ag.vmap(ag.random.integers)(np.full(3000, 3)),
    "integers in scan": lambda x: ag.scan(
        lambda n, _: (n, ag.random.integers(n, size=30)), 3, length=100
    )[1],
}


@pytest.mark.parametrize("name", DRAWS)
def test_compiled_draws_equal_eager_ones(name):
    found = []
    for draw in DRAWS[name], ag.jit(DRAWS[name]):
        ag.seed(2)
        found.append([np.asarray(draw(LOGITS)) for _ in range(2)])
    assert_array_equal(*found)
    assert_frequencies(np.array(found[0]), [1 / 3] * 3 if "integers" in name else np.exp(LOGITS))


def test_a_draw_from_tracked_logits_is_a_constant():
    f = lambda x: x[ag.random.categorical(x)]  # noqa: E731
    assert ag.grad(f)(np.array([-np.inf, 0.0])).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ag.random.integers(0), "empty"),
        (lambda: ag.random.integers(2.5), "must be an integer"),
        (lambda: ag.random.integers(257, dtype=np.uint8), "from 1 to 256"),
        (lambda: ag.random.integers([-1], 3, dtype=np.uint8), "from 0 to 255"),
        (lambda: ag.random.integers(3, dtype=float), "integer type"),
        (lambda: ag.random.categorical([-np.inf] * 2), "all -inf"),
        (lambda: ag.jit(ag.random.categorical)(np.array([0, np.nan])), "NaN"),
        (lambda: ag.random.categorical(1.0), "no classes"),
        (lambda: ag.random.categorical(np.ones((2, 0))), "no classes"),
        (lambda: ag.random.categorical([1j]), "real"),
        (lambda: ag.random.categorical(np.ones((2, 3)), 3), "broadcast"),
    ],
)
def test_mistakes_are_explained_and_draw_nothing(mistake, message):
    before = ag.random.get_state()
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
    assert ag.random.get_state() == before
