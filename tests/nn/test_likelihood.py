import numpy as np
import pytest
from scipy import stats

import autograd_core as ag
import nn

RNG = np.random.default_rng(0)
W, NOISE = RNG.normal(size=(6, 2)), 0.7
MARGINAL = stats.multivariate_normal(np.zeros(6), W @ W.T + NOISE**2 * np.eye(6))
POSTERIOR = np.linalg.inv(np.eye(2) + W.T @ W / NOISE**2)
X = MARGINAL.rvs(20, random_state=1)


def probabilistic_pca(spread):
    """Log weights for `x = W z + noise`. The proposal is the posterior, `spread` times as wide."""
    root = spread * np.linalg.cholesky(POSTERIOR)

    def log_weights(x, count):
        draws = ag.random.normal(size=(count, 2), dtype=np.float64)
        z = x @ W @ POSTERIOR / NOISE**2 + draws @ root.T
        log_ratio = np.sum(draws**2 - z**2, axis=1) / 2 + np.linalg.slogdet(root)[1]
        errors = (x - z @ W.T) / NOISE
        return log_ratio - np.sum(errors**2 / 2 + np.log(NOISE * np.sqrt(2 * np.pi)), axis=1)

    return log_weights


@pytest.mark.parametrize("draws", [1, 7, 500, 1203])
def test_the_true_posterior_gives_the_exact_likelihood_with_any_number_of_draws(draws):
    found = nn.log_likelihood(probabilistic_pca(1), X, draws)
    np.testing.assert_allclose(found, MARGINAL.logpdf(X), rtol=1e-12)


def test_many_draws_close_the_gap_that_a_poor_proposal_leaves():
    ag.seed(0)
    spread, many = 3, np.tile(X, (50, 1))
    # One draw is too low by the divergence of the proposal from the posterior, on average.
    gaps = MARGINAL.logpdf(many) - nn.log_likelihood(probabilistic_pca(spread), many, 1)
    assert abs(gaps.mean() - (spread**2 - 1 - 2 * np.log(spread))) < 5 * stats.sem(gaps)

    variance = spread**4 / (2 * spread**2 - 1) - 1  # of a weight, over the square of its mean
    gaps = MARGINAL.logpdf(X) - nn.log_likelihood(probabilistic_pca(spread), X, 5000)
    assert np.abs(gaps).max() < 5 * np.sqrt(variance / 5000)


def test_every_batch_of_draws_and_every_row_gets_fresh_ones():
    def log_weights(x, count):
        return np.log(ag.random.uniform(size=count, dtype=np.float64))

    ag.seed(0)
    means = np.exp(nn.log_likelihood(log_weights, np.zeros(400), 5000))
    assert means.std() == pytest.approx(np.sqrt(1 / 12 / 5000), rel=0.2)


@pytest.mark.parametrize("generator", [np.random.default_rng, lambda n: ag.seed(n) or ag.random])
def test_a_seed_inside_the_function_draws_a_warning(generator):
    with pytest.warns(RuntimeWarning, match="same 500 draws"):
        nn.log_likelihood(lambda x, count: x - generator(0).normal(size=count) ** 2, [0.0])


def test_tiny_and_zero_weights_do_not_underflow():
    def log_weights(x, count):
        return np.where(np.arange(count) % 2, x, -np.inf)

    found = nn.log_likelihood(log_weights, [-1e4, -np.inf], 100)
    np.testing.assert_allclose(found, [-1e4 - np.log(2), -np.inf], rtol=1e-12)


def test_a_module_is_scored_in_evaluation_mode_and_gets_its_mode_back():
    class Model(nn.Module):
        def __init__(self):
            self.dropout = nn.Dropout(0.5)

        def log_weights(self, x, count):
            return self.dropout(x * np.ones(count))

    model = Model()
    np.testing.assert_allclose(nn.log_likelihood(model.log_weights, [-3.0], 100), [-3])
    assert model.training and model.dropout.training


@pytest.mark.parametrize(
    ("x", "draws", "message"),
    [
        (X, 5, r"gave shape \(5, 6\), not \(5,\)"),
        (X, 0, "draws"),
        (1.0, 5, "one row for each example"),
    ],
)
def test_bad_input_is_refused(x, draws, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nn.log_likelihood(lambda x, count: x * np.ones((count, 1)), x, draws)
