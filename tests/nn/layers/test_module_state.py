"""State that is not a weight: buffers, plain attributes and modes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

X = np.random.default_rng(0).normal(3, 1, (16, 2)).astype(np.float32)
DATA = X, X[:, :1]


class Centred(nn.Module):
    def __init__(self, keep=nn.Buffer):
        self.mean = keep(np.zeros(2, np.float32))
        self.layer = nn.Linear(2, 1)

    def forward(self, x):
        if self.training:
            self.mean = 0.5 * self.mean + 0.5 * x.mean(axis=0)
        return self.layer(x - self.mean)


def fitted(epochs, keep=nn.Buffer, **options):
    ag.seed(0)
    model = Centred(keep)
    optimizer = optim.SGD(model.parameters(), 0.1)
    options |= {"epochs": epochs, "batch_size": None}
    return model, nn.fit(model, nn.mse_loss, optimizer, DATA, **options)


def mean_after(steps):
    return (1 - 0.5**steps) * X.mean(axis=0)


def test_a_buffer_is_compiled_saved_and_not_trained(tmp_path):
    model, history = fitted(3)
    assert history.backend != "eager"
    assert_allclose(model.mean.numpy(), mean_after(3), rtol=1e-6)
    assert [key for key, _ in model.named_parameters()] == ["layer.weight", "layer.bias"]
    nn.save(model, tmp_path / "weights")
    twin = Centred()
    nn.load(twin, tmp_path / "weights")
    assert_array_equal(nn.predict(twin, X), nn.predict(model, X))


def test_a_buffer_is_resumed(tmp_path):
    fitted(2, checkpoint=tmp_path / "run")
    resumed, whole = fitted(4, checkpoint=tmp_path / "run")[0], fitted(4)[0]
    assert_array_equal(nn.predict(resumed, X), nn.predict(whole, X))


def test_early_stopping_restores_a_buffer():
    model, history = fitted(50, validation=(X, -X[:, :1]), patience=3)
    assert history.stopped_by == "patience"
    assert_allclose(model.mean.numpy(), mean_after(history.best_epoch + 1), rtol=1e-6)


def test_an_epoch_that_diverges_is_undone_in_a_buffer():
    model = Centred()
    with pytest.raises(nn.DivergenceError):
        nn.fit(
            model, nn.mse_loss, optim.SGD(model.parameters(), 1e30), DATA, epochs=1, batch_size=2
        )
    assert model.mean.tolist() == [0, 0]


@pytest.mark.parametrize("value", [np.zeros(3, int), 0.5])
def test_a_buffer_refuses_what_it_cannot_hold(value):
    module = nn.Module()
    module.register_buffer("count", 0)
    with pytest.raises(ValueError, match="cannot hold"):
        module.count = value


def test_state_in_an_array_runs_eagerly_and_is_reported(tmp_path):
    with pytest.warns(RuntimeWarning) as notes:
        model, history = fitted(3, np.array, checkpoint=tmp_path / "run")
    assert ["eagerly" in str(note.message) for note in notes] == [True, False]
    assert "Centred.mean" in str(notes[1].message)
    assert history.backend == "eager"
    assert_allclose(model.mean, mean_after(3), rtol=1e-6)


def test_an_overridden_train_is_called():
    class KeptOff(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)
            self[0].eval()
            return self

    model = nn.Sequential(KeptOff(nn.Dropout(1.0)), nn.Linear(2, 1))
    assert [module.training for module in model.train().modules()] == [True, True, False, True]
    model.eval()
    expected = np.square(nn.predict(model, X) - DATA[1]).mean()
    history = nn.fit(model, nn.mse_loss, optim.SGD(model.parameters(), 0.0), DATA, epochs=1)
    assert history.train_loss == [pytest.approx(expected, rel=1e-5)]
    assert not any(module.training for module in model.modules())


def test_writes_that_would_be_lost_are_refused():
    model = nn.MLP([2, 2])
    with pytest.raises(AttributeError, match="no_grad"):
        model[0].weight.data = np.eye(2)
    with pytest.raises(TypeError, match="append"):
        model.head = nn.Linear(2, 1)


@pytest.mark.parametrize(("answer", "epochs"), [(ag.tensor(1.0) > 0, 1), (ag.tensor(1.0), 3)])
def test_only_a_truth_value_from_a_callback_stops(answer, epochs):
    assert fitted(3, callbacks=lambda history: answer)[1].epochs == epochs


def test_accuracy_of_predicted_classes():
    assert nn.accuracy([0, 2, 1, 3], [0, 1, 1, 2]) == 0.5
    with pytest.raises(ValueError, match="goes up to 2"):
        nn.accuracy([0.0, 2.0], [0, 2])
