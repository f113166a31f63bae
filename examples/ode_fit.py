"""Fit the four rates of a predator-prey model by differentiating through the solver's loop."""

import numpy as np
from scipy import integrate, optimize

import autograd_core as ag

TRUE_RATES = {"prey birth": 1.1, "predation": 0.4, "predator birth": 0.1, "predator death": 0.5}
START, STEP, STEPS, NOISE = np.array([8.0, 2.0]), 0.25, 40, 0.03


def change(populations, rates):
    """The Lotka-Volterra equations."""
    prey, predators = populations
    return populations * np.stack([rates[0] - rates[1] * predators, rates[2] * prey - rates[3]])


def simulate(rates):
    """Classical Runge-Kutta. Each new state is also kept, as one row of the path."""

    def step(y, _):
        k1 = change(y, rates)
        k2 = change(y + STEP / 2 * k1, rates)
        k3 = change(y + STEP / 2 * k2, rates)
        k4 = change(y + STEP * k3, rates)
        y = y + STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    return ag.scan(step, START, length=STEPS)[1]


# The counts come from another solver, and each is off by about 3%.
times = STEP * np.arange(1, STEPS + 1)
truth = np.array(list(TRUE_RATES.values()))
exact = integrate.solve_ivp(
    lambda t, y: change(y, truth), (0, times[-1]), START, t_eval=times, rtol=1e-10, atol=1e-12
).y.T
counts = exact * np.exp(np.random.default_rng(0).normal(0, NOISE, exact.shape))


def residuals(rates):
    return np.log(simulate(rates) / counts).ravel() / NOISE


fit = optimize.least_squares(residuals, [0.8, 0.3, 0.15, 0.7], jac=ag.jacobian(residuals))
errors = np.sqrt(np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))

print(f"{fit.njev} Jacobians, each through {STEPS} solver steps")
for (name, rate), found, error in zip(TRUE_RATES.items(), fit.x, errors, strict=True):
    print(f"{name:>15}: {found:.4f} +/- {error:.4f}   (true {rate})")
