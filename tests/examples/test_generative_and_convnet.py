import re
import runpy

import numpy as np
import pytest
from matplotlib.image import imread
from safetensors.numpy import load_file
from scipy import special, stats

import autograd_core as ag
import nn

from .conftest import EXAMPLES

pytestmark = pytest.mark.usefixtures("examples_on_path")
NEED_DATA = ["vae.py", "belief_network.py", "convnet.py", "gan.py mnist"]


def figure(label, printed):
    return float(re.search(rf"{label}: ([\d.]+)", printed)[1])


@pytest.mark.parametrize(
    ("command", "label", "low", "high", "picture"),
    [
        # Independent pixels cost 206 nats, and the best models known about 80.
        ("vae.py", "validation negative ELBO", 80, 160, "vae.png"),
        ("belief_network.py", "validation negative log-likelihood", 80, 130, "belief_network.png"),
        ("convnet.py", "validation accuracy", 95, 100, "convnet_filters.png"),
        # Real digits have 53, and an untrained or collapsed generator has nearly none.
        ("gan.py mnist", "total variance", 10, 100, "gan_mnist.png"),
    ],
)
def test_quick_runs_on_mnist(command, label, low, high, picture, quick, real_data, tmp_path):
    printed = quick(command, "--out", tmp_path / "new", "--checkpoint", tmp_path / "run.ckpt")
    assert low < figure(label, printed) < high
    assert "back end: c\n" in printed
    assert imread(tmp_path / "new" / picture)[..., 0].std() > 0.05
    again = quick(command, "--checkpoint", tmp_path / "run.ckpt")
    assert figure(label, again) == figure(label, printed)


def test_the_gan_covers_the_ring(quick, tmp_path):
    printed = quick("gan.py ring", "--out", tmp_path)
    assert "8 of 8" in printed
    assert figure("on a mode", printed) > 80
    assert (tmp_path / "gan_ring.png").exists()


def test_an_interrupted_gan_resumes_to_the_same_weights(quick, monkeypatch, tmp_path):
    whole, broken, save = tmp_path / "whole.ckpt", tmp_path / "broken.ckpt", nn.Checkpoint.save
    quick("gan.py ring", "--checkpoint", whole)

    def interrupted(checkpoint, epoch):
        if epoch == 4:
            raise KeyboardInterrupt
        save(checkpoint, epoch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(nn.Checkpoint, "save", interrupted)
        quick("gan.py ring", "--checkpoint", broken)
    quick("gan.py ring", "--checkpoint", broken)
    np.testing.assert_equal(load_file(broken), load_file(whole))


def test_the_belief_network_does_not_see_the_pixel_it_predicts():
    model = runpy.run_path(str(EXAMPLES / "belief_network.py"))["BeliefNetwork"](np.full(784, 0.3))
    nn.init.ones_(model.layer.weight)
    changes = (model.logits(np.eye(784)) - model.logits(np.zeros(784))).numpy().T
    np.testing.assert_allclose(changes, np.tri(784, k=-1), atol=0.01)


def test_the_vae_scores_its_bound():
    """Against the definition, E[log q(z|x) - log p(z) - log p(x|z)], sampled with SciPy."""
    ag.seed(0)
    rng = np.random.default_rng(0)
    model = runpy.run_path(str(EXAMPLES / "vae.py"))["VAE"](np.full(784, 0.3, np.float32))
    x = (rng.random(784) < 0.3).astype(np.float32)
    mean, std = (t.numpy() for t in model.code.distribution(model.encoder(x - model.mean_image)))
    z = rng.normal(mean, std, size=(2000, len(mean)))
    log_ratio = np.sum(stats.norm.logpdf(z, mean, std) - stats.norm.logpdf(z), axis=1)
    chances = special.expit(nn.predict(model.decoder, z))
    expected = log_ratio - stats.bernoulli.logpmf(x, chances).sum(axis=1)

    tolerance = 6 * stats.sem(expected)
    assert log_ratio.mean() > 2 * tolerance  # so a missing divergence would show
    assert abs(nn.predict(model, np.tile(x, (2000, 1))).mean() - expected.mean()) < tolerance


@pytest.mark.parametrize("command", NEED_DATA)
def test_missing_data_ends_with_instructions(command, quick, monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOGRAD_CORE_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match="Put them here"):
        quick(command)
