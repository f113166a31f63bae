import runpy
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def run(name):
    return runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_ode_fit_recovers_the_rates():
    found = run("ode_fit.py")
    assert found["fit"].success
    assert np.all(found["errors"] < 0.02 * found["truth"])
    assert np.all(np.abs(found["fit"].x - found["truth"]) < 4 * found["errors"])


def test_gaussian_process_finds_the_optimum_that_scikit_learn_does():
    found = run("gaussian_process.py")
    reference = GaussianProcessRegressor(RBF() * ConstantKernel() + WhiteKernel(), alpha=0)
    reference.fit(found["x"][:, None], found["y"])
    assert_allclose(-found["fit"].fun, reference.log_marginal_likelihood_value_, rtol=1e-6)
    assert_allclose(found["scales"] ** [1, 2, 2], np.exp(reference.kernel_.theta), rtol=1e-2)
    assert found["error"] < 0.1  # below the noise in the data


def test_custom_operation_has_its_mistake_found(capsys):
    found = run("custom_operation.py")
    printed = capsys.readouterr().out
    assert "argument 1" in printed and "kepler" in printed
    assert_allclose(found["speeds"], [1 / (1 - 0.5), 1 / (1 + 0.5)])
