from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import autograd_core as ag

COUNT = 100_000
RARE = 1e-6  # a right generator fails one of these tests for one seed in a million


@pytest.fixture(autouse=True)
def seeded():
    ag.seed(0)


def draws():
    return [
        ag.random.normal(size=3).tolist(),
        ag.random.uniform(size=3).tolist(),
        ag.random.bernoulli(0.5, 40).tolist(),
        ag.random.permutation(12).tolist(),
    ]


def test_a_seed_fixes_the_whole_stream():
    first, second = draws(), draws()
    ag.seed(0)
    assert [draws(), draws()] == [first, second]
    ag.seed(1)
    for a, b, c in zip(first, second, draws(), strict=True):
        assert a != b != c != a


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distributions(dtype):
    normal = ag.random.normal(1, 3, COUNT, dtype=dtype).numpy()
    uniform = ag.random.uniform(-2, 5, COUNT, dtype=dtype).numpy()
    coins = ag.random.bernoulli(0.3, COUNT, dtype=dtype).numpy()
    assert normal.dtype == uniform.dtype == coins.dtype == dtype
    assert stats.kstest(normal, stats.norm(1, 3).cdf).pvalue > RARE
    assert stats.kstest(uniform, stats.uniform(-2, 7).cdf).pvalue > RARE
    assert stats.binomtest(int(coins.sum()), COUNT, 0.3).pvalue > RARE
    assert stats.pearsonr(normal[1:], normal[:-1]).pvalue > RARE


def test_neighbouring_seeds_give_unrelated_streams():
    a = ag.random.uniform(size=COUNT, dtype=float).numpy()
    ag.seed(1)
    b = ag.random.uniform(size=COUNT, dtype=float).numpy()
    assert stats.pearsonr(a, b).pvalue > RARE
    assert not np.intersect1d(a, b).size


def test_every_order_is_equally_likely():
    orders = [tuple(ag.random.permutation(3).tolist()) for _ in range(1200)]
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > RARE


def test_shapes_and_certainties():
    assert (ag.random.normal().shape, ag.random.normal().dtype) == ((), np.float32)
    assert ag.random.uniform(np.zeros((2, 1)), [1, 2, 3]).shape == (2, 3)
    assert ag.random.normal(size=(0, 2)).shape == (0, 2)
    assert ag.random.bernoulli([0, 1], (1000, 2)).sum(0).tolist() == [0, 1000]


def test_gradients_reach_the_parameters():
    loc, scale = (ag.tensor(x, requires_grad=True) for x in (1.0, 2.0))
    sample = ag.random.normal(loc, scale, 5, dtype=float)
    sample.sum().backward()
    assert loc.grad.item() == 5
    assert scale.grad.item() == pytest.approx((sample.numpy() - 1).sum() / 2)


def test_threads_never_get_the_same_draws():
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: ag.random.uniform(dtype=float).item(), range(400)))
    assert len(set(found)) == 400


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ag.seed(1.5), "integer"),
        (lambda: ag.random.normal(size=-1), "negative"),
        (lambda: ag.random.normal([0, 1], size=3), "broadcast"),
        (lambda: ag.random.uniform(dtype=int), "floating-point"),
        (lambda: ag.random.normal(0, -1), "scale"),
        (lambda: ag.random.bernoulli(1.5), "probabilit"),
    ],
)
def test_bad_arguments_are_refused_and_draw_nothing(call, cause):
    before = ag.random.get_state()
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
    assert ag.random.get_state() == before
