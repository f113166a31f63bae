"""Complex weights: layers, losses, optimizers and files."""

import json

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

RNG = np.random.default_rng(0)
X = RNG.normal(size=(64, 3)) + 1j * RNG.normal(size=(64, 3))
WEIGHT = np.array([[1 - 2j, 0.5j, -1]])


@pytest.mark.parametrize(
    "make",
    [
        lambda p: optim.SGD(p, 0.1, 0.9, weight_decay=0.1, nesterov=True),
        lambda p: optim.AdamW(p, 0.1),
        lambda p: optim.RMSprop(p, 0.1, momentum=0.5, centered=True),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit], ids=["eager", "jit"])
def test_a_complex_weight_moves_as_its_two_parts_would(make, wrap):
    def trained(params, weight):
        optimizer = make(params)

        @wrap
        def step():
            optimizer.zero_grad()
            nn.mse_loss(X @ weight(), X @ WEIGHT[0]).backward()
            optim.clip_grad_norm(params, 1.0)
            optimizer.step()

        for _ in range(5):
            step()
        return weight().numpy()

    z, x, y = (nn.Parameter(part) for part in (X[0], X[0].real, X[0].imag))
    assert_allclose(trained([z], lambda: z), trained([x, y], lambda: x + 1j * y), rtol=1e-12)


def test_fit_recovers_complex_weights_and_resumes(tmp_path):
    def fitted(epochs, path):
        ag.seed(0)
        model = nn.Linear(3, 1, dtype=np.complex128)
        optimizer = optim.Adam(model.parameters(), 0.1)
        data = X, X @ WEIGHT.T + 1j
        nn.fit(model, nn.mse_loss, optimizer, data, epochs=epochs, checkpoint=path, progress=False)
        return model

    fitted(3, tmp_path / "run")
    resumed, whole = fitted(100, tmp_path / "run"), fitted(100, None)
    assert_array_equal(resumed.weight.numpy(), whole.weight.numpy())
    assert_allclose(whole.weight.numpy(), WEIGHT, atol=1e-3)
    assert_allclose(whole.bias.numpy(), [1j], atol=1e-3)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_weights_are_saved_exactly(dtype, tmp_path):
    def make(dtype):
        model = nn.Linear(3, 2, dtype=dtype)
        model.phase = nn.Parameter(ag.random.normal(dtype=dtype))
        return model

    model, twin, real = make(dtype), make(dtype), make(np.float64)
    nn.save(model, tmp_path / "w")
    nn.load(twin, tmp_path / "w")
    for ours, theirs in zip(model.parameters(), twin.parameters(), strict=True):
        assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)
    before = real.weight.numpy()
    with pytest.raises(ValueError, match="is complex"):
        nn.load(real, tmp_path / "w")
    assert_array_equal(real.weight.numpy(), before)


@pytest.mark.parametrize("listed", ["{", "3", json.dumps(["other"]), json.dumps(["weight"])])
def test_a_wrong_list_of_complex_arrays_is_damage(listed, tmp_path):
    arrays, metadata = {"weight": np.ones((1, 3))}, {"autograd-core complex128": listed}
    safetensors.numpy.save_file(arrays, tmp_path / "w", metadata)
    with pytest.raises(ValueError, match="is damaged"):
        nn.load(nn.Linear(3, 1, bias=False), tmp_path / "w")


@pytest.mark.parametrize(
    "layer", [nn.ReLU(), nn.LeakyReLU(), nn.Sigmoid(), nn.MaxPool2d(2), nn.Linear(3, 1)]
)
def test_layers_for_real_numbers_refuse_complex_ones(layer):
    with pytest.raises(TypeError, match="complex"):
        layer(X[None, None])


def test_check_grads_takes_a_complex_model():
    model = nn.Sequential(nn.Linear(3, 2, dtype=np.complex64), nn.Tanh())
    ag.testing.check_grads(model, X[:2] / 4)
