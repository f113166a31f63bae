"""Each family of layers trains on the CUDA back end as it does eagerly."""

import numpy as np
import pytest

import autograd_core as ag
import nn
import optim

from ..support import assert_same


class Recurrent(nn.Module):
    def __init__(self, cell, **options):
        self.embed, self.cell = nn.Embedding(7, 3), cell(3, 4, batch_first=True, **options)

    def forward(self, x):
        return self.cell(self.embed(x))[0]


class Variational(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(6, 6)

    def forward(self, x):
        mean = self.layer(ag.as_tensor(x))
        return mean + np.exp(mean) * ag.random.normal(size=mean.shape)


def images():
    return nn.Sequential(
        *(nn.Conv2d(2, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.ConvTranspose2d(4, 4, 2, 2), nn.LayerNorm(4), nn.Upsample(scale_factor=2)),
        *(nn.GELU(), nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(36, 2)),
    )


def attention():
    return nn.TransformerEncoderLayer(6, 2, 8, 0.2, "gelu", batch_first=True)


RNG = np.random.default_rng(0)
LETTERS, SEQUENCES = RNG.integers(0, 7, (3, 9)), RNG.normal(size=(3, 5, 6)).astype("f")
MODELS = {
    "lstm": (lambda: Recurrent(nn.LSTM), LETTERS),
    "gru": (lambda: Recurrent(nn.GRU, bidirectional=True), LETTERS),
    "images": (images, RNG.normal(size=(3, 2, 8, 8)).astype("f")),
    "attention": (attention, SEQUENCES),
    "variational": (Variational, SEQUENCES),
    "complex": (lambda: nn.Linear(6, 2, dtype=np.complex64), SEQUENCES),
}


@pytest.mark.parametrize("name", MODELS)
def test_two_steps(cuda, name):
    def trained(wrapped):
        ag.seed(0)
        make, x = MODELS[name]
        model = make()
        optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.5)

        @wrapped
        def step(x):
            optimizer.zero_grad()
            loss = np.mean(np.cos(abs(model(x) + 1)))
            loss.backward()
            optimizer.step()
            return loss

        return step(x), step(x), *model.state_dict().values()

    for got, wanted in zip(trained(lambda f: ag.jit(f, "cuda")), trained(lambda f: f), strict=True):
        assert_same([got + 1], [wanted + 1], 1e-4)  # some biases have no gradient but rounding
    assert cuda
