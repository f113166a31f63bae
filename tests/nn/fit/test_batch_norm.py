"""The running figures of batch norm in `fit`."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

from ..problems import classes

X, Y = classes(48)
eagerly = functools.partial(nn.fit, compiled=False)


def normed():
    ag.seed(0)
    model = nn.Sequential(nn.BatchNorm1d(4, dtype=float), nn.Linear(4, 3, dtype=float))
    return model, lambda z, y: nn.cross_entropy(z, y), optim.SGD(model.parameters(), 0.5)


def state(model):
    return np.concatenate([x.numpy().ravel() for x in model.state_dict().values()])


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("is_stream", [True, False])
def test_only_the_training_steps_move_the_figures(compiled, is_stream):
    learner, mean, variance = normed(), 0, 1
    for x in [*X.reshape(3, 16, 4)] * 2:
        mean, variance = 0.9 * mean + 0.1 * x.mean(0), 0.9 * variance + 0.1 * x.var(0, ddof=1)
    data = list(zip(X.reshape(3, 16, 4), Y.reshape(3, 16), strict=True)) if is_stream else (X, Y)
    options = {"batch_size": 16, "shuffle": False, "compiled": compiled, "metrics": nn.accuracy}
    history = nn.fit(*learner, data, epochs=2, validation=(X + 5, Y), **options)
    model, loss, _ = learner
    outputs = nn.predict(model.forward, X + 5)
    assert model.training and model[0].num_batches_tracked == 6
    assert_allclose([model[0].running_mean, model[0].running_var], [mean, variance], rtol=1e-12)
    assert history.val_loss[-1] == pytest.approx(loss(outputs, Y).item())


def test_the_figures_are_undone_restored_and_resumed(tmp_path):
    learner, kept = normed(), []
    before = state(learner[0])
    with pytest.raises(IndexError, match="row 40"):
        eagerly(*learner, (X, np.where(np.arange(48) == 40, 3, Y)), epochs=1, shuffle=False)
    assert_array_equal(state(learner[0]), before)
    options = {"validation": (X, (Y + 1) % 3), "patience": 3}
    keep = lambda _: kept.append(state(learner[0]))  # noqa: E731
    history = eagerly(*learner, (X, Y), epochs=9, callbacks=keep, **options)
    assert history.best_epoch < history.epochs - 1
    assert_array_equal(state(learner[0]), kept[history.best_epoch])
    for epochs in 2, 9:
        resumed = normed()
        found = eagerly(*resumed, (X, Y), epochs=epochs, checkpoint=tmp_path / "c", **options)
    assert found == history
    assert_array_equal(state(resumed[0]), state(learner[0]))


@pytest.mark.parametrize(
    ("data", "batch_size", "words"),
    [
        ((X[:33], Y[:33]), 32, "33 rows in batches of 32 .* Use batch_size=33"),
        ((X[:13], Y[:13]), 2, "Use batch_size=5"),
        ((X, Y), 1, "two rows or more"),
        ([(X, Y), (X[:1], Y[:1])], 32, "batch 1 of data has one row.*drop_last=True"),
    ],
)
def test_one_value_for_each_channel_is_refused_before_any_step(data, batch_size, words):
    model, loss, optimizer = normed()
    before, optimizer.step = state(model.eval()), pytest.fail
    with pytest.raises(ValueError, match=words):
        nn.fit(model, loss, optimizer, data, epochs=1, batch_size=batch_size)
    assert_array_equal(state(model), before)
    assert not model[0].training


def test_one_row_in_a_stream_undoes_the_epoch():
    learner = normed()
    before = state(learner[0])
    with pytest.raises(ValueError, match="drop_last=True"):
        eagerly(*learner, iter([(X, Y), (X[:1], Y[:1])]), epochs=1)
    assert_array_equal(state(learner[0]), before)


def test_one_row_with_several_values_trains_and_its_trial_leaves_no_trace():
    def run(train):
        ag.seed(0)
        model = nn.Sequential(nn.Dropout(), nn.BatchNorm1d(2), nn.Flatten(), nn.Linear(4, 3))
        train(model, optim.SGD(model.parameters(), 0.1), X[:1].reshape(1, 2, 2))
        return state(model)

    def by_hand(model, optimizer, x):
        nn.cross_entropy(model(x), Y[:1]).backward()
        optimizer.step()

    def by_fit(model, optimizer, x):
        eagerly(model, nn.cross_entropy, optimizer, (x, Y[:1]), epochs=1)

    assert_array_equal(run(by_fit), run(by_hand))


def test_a_layer_behind_a_lambda_draws_a_warning():
    model, loss, optimizer = normed()
    with pytest.warns(RuntimeWarning, match="BatchNorm1d stays in training mode"):
        eagerly(lambda x: model(x), loss, optimizer, (X, Y), epochs=1, validation=(X, Y))
    with pytest.warns(RuntimeWarning, match="nn.predict cannot switch"):
        nn.predict(lambda x: model(x), X)


def test_a_layer_added_between_two_calls_is_switched_and_undone():
    class Stack(nn.Module):
        def __init__(self):
            self.parts = {"layers": [nn.Linear(4, 3)]}

        def forward(self, x):
            return functools.reduce(lambda x, layer: layer(x), self.parts["layers"], x)

    model = Stack()
    learner = model, nn.cross_entropy, optim.SGD(model.parameters(), 0.1)
    eagerly(*learner, (X, Y), epochs=1)
    model.parts["layers"].append(added := nn.BatchNorm1d(3))
    eagerly(*learner, (X, Y), epochs=1, validation=(X, Y))
    with pytest.raises(IndexError):
        eagerly(*learner, (X, Y + 1), epochs=1)
    assert added.num_batches_tracked == 2


def test_a_hook_is_no_part_of_a_checkpoint(tmp_path, recwarn):
    for epochs in 1, 2:
        learner = normed()

        def add_hook(history, layer=learner[0][1]):
            layer.register_forward_hook(lambda *_: None)

        eagerly(*learner, (X, Y), epochs=epochs, checkpoint=tmp_path / "c", callbacks=add_hook)
    assert not recwarn
