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
        ("vae.py --full", "validation negative log-likelihood", 80, 200, "vae.png"),
        ("belief_network.py", "validation negative log-likelihood", 80, 130, "belief_network.png"),
        ("belief_network.py --full", "negative log-likelihood", 80, 130, "belief_network.png"),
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


@pytest.mark.parametrize("order", ["reading", "shuffled"])
def test_the_belief_network_sees_only_the_pixels_before_the_one_it_predicts(order):
    network = runpy.run_path(str(EXAMPLES / "belief_network.py"))["BeliefNetwork"]
    model = network(np.full(784, 0.3), order)
    assert sorted(model.order) == list(range(784))
    nn.init.ones_(model.layer.weight)
    changes = (model.logits(np.eye(784)) - model.logits(np.zeros(784))).numpy().T
    np.testing.assert_allclose(changes[model.order][:, model.order], np.tri(784, k=-1), atol=0.01)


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
    bounds = nn.predict(model, np.tile(x, (2000, 1))).sum(axis=1)
    assert abs(bounds.mean() - expected.mean()) < tolerance


def test_the_vaes_estimate_is_its_likelihood():
    """With 4 pixels and a code of 2 numbers, quadrature gives every image's probability."""
    script = runpy.run_path(str(EXAMPLES / "vae.py"))
    ag.seed(0)
    model = script["VAE"](np.full(4, 0.3, np.float32), script["FULL"]._replace(latent=2))
    nn.init.normal_(model.pixels.weight, std=1)  # so that the code matters
    nn.init.constant_(model.code.bias, np.array([0.3, -0.3, 1.5, 1.5]))  # wider than the prior
    images = np.array(list(np.ndindex(2, 2, 2, 2)), np.float32)

    steps = np.linspace(-7, 7, 141)
    z = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    chances = special.expit(nn.predict(model.decoder, z))
    given_z = stats.bernoulli.pmf(images[:, None], chances).prod(axis=-1)
    exact = given_z @ stats.norm.pdf(z).prod(axis=-1) * (steps[1] - steps[0]) ** 2
    assert exact.sum() == pytest.approx(1, abs=1e-5)

    weights = np.exp([model.log_weights(image, 5000).numpy() for image in images])
    tolerances = 5 * stats.sem(weights, axis=1) / exact
    assert (abs(nn.log_likelihood(model.log_weights, images) - np.log(exact)) < tolerances).all()
    bounds = [-nn.predict(model, np.tile(image, (500, 1))).sum(axis=1).mean() for image in images]
    assert (np.log(exact) - bounds > 2 * tolerances).all()  # so the bound in its place would show


@pytest.mark.parametrize("command", NEED_DATA)
def test_missing_data_ends_with_instructions(command, quick, monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOGRAD_CORE_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match="Put them here"):
        quick(command)
