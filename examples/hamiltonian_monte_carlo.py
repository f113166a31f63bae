"""Sample a hierarchical model by Hamiltonian Monte Carlo, with the whole run compiled.

Each of 20 machines fails at its own rate. The rates come from one gamma distribution, whose shape
and mean are unknown too. The rates can be integrated out, so quadrature gives the exact answer.
"""

import argparse
import time

import numpy as np

import autograd_core as ag
from autograd_core.scipy import special, stats

MACHINES, CHAINS, LEAPS, STEP, WARM_UP = 20, 64, 12, 0.1, 100
SHAPE_PRIOR, MEAN_PRIOR = stats.lognorm(1.0, scale=2.0), stats.expon(scale=5.0)

data = np.random.default_rng(0)
YEARS = data.uniform(2, 10, MACHINES)
FAILURES = data.poisson(YEARS * data.gamma(3.0, 2.0 / 3.0, MACHINES))


def log_posterior(logs):
    """Of the logarithms of the shape, the mean and the rates, so that every position is allowed."""
    values = np.exp(logs)
    shape, mean, rates = values[0], values[1], values[2:]
    return (
        SHAPE_PRIOR.logpdf(shape)
        + MEAN_PRIOR.logpdf(mean)
        + stats.gamma.logpdf(rates, shape, scale=mean / shape).sum()
        + stats.poisson.logpmf(FAILURES, rates * YEARS).sum()
        + logs.sum()  # the change of variables
    )


evaluate = ag.vmap(ag.value_and_grad(log_posterior))  # one row for each chain


def transition(state, _):
    """Follow a random push with leapfrog steps, then accept the end or stay."""
    position, height, _ = state
    push = ag.random.normal(size=position.shape, dtype=float)
    step = STEP * ag.random.uniform(0.5, 1.5, (CHAINS, 1), dtype=float)  # a fixed one can resonate

    def leap(moving, _):
        (position, _, slope), momentum = moving
        momentum = momentum + step / 2 * slope
        position = position + step * momentum
        height, slope = evaluate(position)
        return ((position, height, slope), momentum + step / 2 * slope), None

    (end, momentum), _ = ag.scan(leap, (state, push), length=LEAPS)
    gain = end[1] - height + (push**2 - momentum**2).sum(axis=1) / 2
    accepted = np.log(ag.random.uniform(size=CHAINS, dtype=float)) < gain
    state = tuple(np.where(accepted, new.T, old.T).T for new, old in zip(end, state, strict=True))
    return state, (np.exp(state[0]), accepted)


def sample(start, draws):
    _, (values, accepted) = ag.scan(transition, (start, *evaluate(start)), length=WARM_UP + draws)
    return values[WARM_UP:], accepted[WARM_UP:].mean()


def exact_moments():
    """The posterior means and variances, on a grid over the shape and the mean."""
    shape, mean = np.meshgrid(np.geomspace(0.05, 500, 80), np.geomspace(0.2, 20, 80))
    shape, mean = shape.reshape(-1, 1), mean.reshape(-1, 1)
    counts = stats.nbinom.logpmf(FAILURES, shape, shape / (shape + mean * YEARS))
    prior = SHAPE_PRIOR.logpdf(shape) + MEAN_PRIOR.logpdf(mean) + np.log(shape * mean)
    weights = special.softmax(prior[:, 0] + counts.sum(axis=1))
    rates = stats.gamma(shape + FAILURES, scale=1 / (shape / mean + YEARS))  # given those two
    means = weights @ np.hstack([shape, mean, rates.mean()])
    squares = weights @ np.hstack([shape**2, mean**2, rates.var() + rates.mean() ** 2])
    return means, squares - means**2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="300 draws in a chain, not 2000")
    args = parser.parse_args()
    draws = 300 if args.quick else 2000

    ag.random.seed(args.seed)
    start = ag.random.normal(0.5, 0.3, (CHAINS, 2 + MACHINES), dtype=float).numpy()
    compiled, began = ag.jit(lambda start: sample(start, draws)), time.perf_counter()
    values, acceptance = map(np.asarray, compiled(start))
    print(f"{CHAINS} chains of {draws} draws in {time.perf_counter() - began:.1f} s with compiling")
    print(f"back end: {compiled.backend}; {acceptance:.0%} of the proposals were accepted")

    # The chains are independent, so the spread of their averages is the Monte Carlo error.
    means, variances = exact_moments()
    exact = np.stack([means, variances])
    by_chain = np.stack([values.mean(axis=0), ((values - means) ** 2).mean(axis=0)], axis=1)
    found, errors = by_chain.mean(axis=0), by_chain.std(axis=0, ddof=1) / np.sqrt(CHAINS)
    for place, name in enumerate(["shape", "mean", "first rate"]):
        estimate = f"{found[0, place]:.4f} +/- {errors[0, place]:.4f}"
        print(f"{name:>10}: {estimate}   (exact {means[place]:.4f})")
    worst = np.max(abs(found - exact) / errors)
    print(f"worst of {exact.size} means and variances: {worst:.1f} standard errors (limit 5)")
    print(f"largest error of a mean: {np.max(abs(found[0] / means - 1)):.2%}")


if __name__ == "__main__":
    main()
