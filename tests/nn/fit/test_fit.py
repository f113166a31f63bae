import copy
import functools
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

from ..problems import classes, classifier, line, weights

eagerly = functools.partial(nn.fit, compiled=False)


@pytest.mark.parametrize("batch_size", [1, 16, None, 1000])
def test_matches_gradient_descent_written_in_numpy(batch_size):
    x, y = classes()[0], classes()[0][:, :1] ** 2
    model, loss, optimizer = line(0.01)
    w, velocity, expected = weights(model), 0, []
    size = min(batch_size or 50, 50)
    for _ in range(3):
        squares = 0
        for start in range(0, 50, size):
            a = np.c_[x, np.ones(50)][start : start + size]
            error = a @ w - y[start : start + size, 0]
            squares += error @ error
            velocity = 0.5 * velocity + 2 * a.T @ error / len(a)
            w = w - 0.01 * velocity
        expected.append(squares / 50)
    history = nn.fit(model, loss, optimizer, (x, y), epochs=3, batch_size=batch_size, shuffle=False)
    assert history.backend == "c"
    assert_allclose(history.train_loss, expected, rtol=1e-12)
    assert_allclose(weights(model), w, rtol=1e-12)


def test_compiled_and_eager_shuffle_alike_and_a_second_call_goes_on():
    compiled, eager = classifier(), classifier()
    ag.seed(1)
    whole = eagerly(*eager, classes(), epochs=4)
    ag.seed(1)
    halves = [nn.fit(*compiled, classes(), epochs=2).train_loss for _ in range(2)]
    assert_allclose(np.ravel(halves), whole.train_loss, rtol=1e-12)
    assert_allclose(weights(compiled[0]), weights(eager[0]), rtol=1e-10)


def test_each_epoch_sees_each_row_once_in_a_new_order():
    model, _, optimizer = line()
    seen = []

    def loss(output, y):
        seen.extend(y.tolist())
        return output.mean()

    eagerly(model, loss, optimizer, (classes()[0], np.arange(50)), epochs=2, batch_size=7)
    assert sorted(seen[:50]) == sorted(seen[50:]) == list(range(50))
    assert list(range(50)) != seen[:50] != seen[50:]


def test_a_second_fit_does_not_trace_and_nothing_keeps_the_model_alive(monkeypatch):
    from autograd_core._jit import capture as jit

    traces, trace = [], jit.trace_call
    monkeypatch.setattr(jit, "trace_call", lambda *args: traces.append(1) or trace(*args))
    model, _, optimizer = classifier()
    for lr in 0.1, 0.01:
        optimizer.lr = lr
        nn.fit(model, lambda z, y: nn.cross_entropy(z, y), optimizer, classes(), epochs=2)
        assert len(traces) == 2  # the full batches, and the short last one
    for twin in copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer)):
        assert twin.lr == 0.01
    alive = weakref.ref(model)
    model = optimizer = None
    gc.collect()
    assert alive() is None


def test_compiled_steps_belong_to_the_optimizer_and_not_to_its_copies():
    model, loss, optimizer = classifier()
    model.optimizer = optimizer  # a cache outside the optimizer could never free these two
    attributes = set(vars(optimizer))
    nn.fit(model, loss, optimizer, classes(), epochs=1)
    assert set(vars(optimizer)) - attributes == {"compiled_steps"}
    assert len(optimizer.compiled_steps) == 1
    for twin in copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer)):
        assert twin.compiled_steps == []
    alive = weakref.ref(optimizer)
    model = optimizer = None
    gc.collect()
    assert alive() is None


@pytest.mark.filterwarnings("error")
def test_attributes_that_the_model_never_reads_do_not_make_it_compile_again():
    model, loss, optimizer = classifier()

    def log(history):
        model.loss = model.model = model.optimizer = model.group = history.train_loss[-1]

    model.loss = model.model = model.optimizer = model.group = 0.0
    nn.fit(model, loss, optimizer, classes(), epochs=20, batch_size=None, callbacks=log)


def test_lambdas_over_different_values_are_different_losses():
    def scaled(factor):
        return lambda output, y: factor * nn.cross_entropy(output, y)

    model, _, optimizer = classifier()
    optimizer.lr = 0
    once, twice = (eagerly(model, scaled(k), optimizer, classes(), epochs=1) for k in (1, 2))
    assert twice.train_loss[0] == pytest.approx(2 * once.train_loss[0])


def test_early_stopping_restores_the_best_weights():
    model, loss, optimizer = classifier()
    kept, validation = [], classes(32, seed=1)
    history = nn.fit(
        *(model, loss, optimizer, classes()),
        epochs=500,
        validation=validation,
        patience=4,
        callbacks=lambda history: kept.append(weights(model)),
    )
    assert history.stopped_by == "patience"
    assert history.best_epoch == np.argmin(history.val_loss) == history.epochs - 5
    assert_array_equal(weights(model), kept[history.best_epoch])
    assert loss(model(validation[0]), validation[1]).item() == pytest.approx(min(history.val_loss))


def test_validation_and_metrics_are_measured_without_dropout():
    x, y = classes()
    model = nn.Sequential(nn.Dropout(0.5), nn.Linear(4, 3)).eval()
    optimizer = optim.SGD(model.parameters(), 0)
    history = eagerly(
        model, nn.cross_entropy, optimizer, (x, y), epochs=1, validation=(x, y), metrics=nn.accuracy
    )
    assert not model[0].training
    assert history.val_loss == pytest.approx([nn.cross_entropy(model(x), y).item()])
    assert history.train_loss != pytest.approx(history.val_loss)
    right = np.mean(model(x).numpy().argmax(axis=1) == y)
    assert history.metrics == {"train_accuracy": [right], "val_accuracy": [right]}


def test_a_callback_stops_and_a_schedule_steps_each_epoch():
    model, loss, optimizer = classifier()
    history = eagerly(
        *(model, loss, optimizer, classes()),
        epochs=9,
        schedule=optim.ExponentialLR(optimizer, 0.5),
        callbacks=[lambda history: history.epochs == 3, lambda history: "not True"],
    )
    assert (history.epochs, history.stopped_by, optimizer.lr) == (3, "callback", 0.1 / 8)


def test_clipping_bounds_the_step():
    model, loss, optimizer = classifier()
    before = weights(model)
    eagerly(model, loss, optimizer, classes(), epochs=1, batch_size=None, max_grad_norm=0.01)
    assert np.linalg.norm(weights(model) - before) == pytest.approx(0.1 * 0.01, rel=1e-4)


def test_sample_weights_act_as_repeated_rows():
    x, y = classes()
    counts = np.arange(50) % 3
    weighted, repeated = classifier(), classifier()
    ours = nn.fit(*weighted, (x, y, counts), epochs=3, batch_size=None)
    theirs = eagerly(*repeated, (x.repeat(counts, 0), y.repeat(counts)), epochs=3, batch_size=None)
    assert_allclose(ours.train_loss, theirs.train_loss)
    assert_allclose(weights(weighted[0]), weights(repeated[0]))


def test_a_model_that_cannot_be_traced_runs_eagerly_with_one_note():
    model, loss, optimizer = classifier()

    def branching(x):
        return model(x) if x.sum() < 1e9 else None

    with pytest.warns(RuntimeWarning, match="eagerly") as notes:
        history = nn.fit(branching, loss, optimizer, classes(), epochs=2)
    assert (len(notes), notes[0].filename, history.backend) == (1, __file__, "eager")
    assert history == eagerly(*classifier(), classes(), epochs=2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [TypeError, ValueError, KeyError])
def test_the_users_own_error_surfaces_as_it_is(kind):
    model, _, optimizer = classifier()

    def broken(output, y):
        raise kind("mine")

    with pytest.raises(kind, match="mine") as caught:
        nn.fit(model, broken, optimizer, classes(), epochs=1)
    assert caught.value.__context__ is None


def test_the_bar_is_shown_only_on_request_and_changes_nothing(capsys):
    quiet = nn.fit(*classifier(), classes(), epochs=3)
    assert capsys.readouterr() == ("", "")
    assert nn.fit(*classifier(), classes(), epochs=3, progress=True) == quiet
    assert "epoch 3/3: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"epochs": 1.5}, TypeError, "epochs must be an integer"),
        ({"batch_size": 0}, ValueError, "batch_size must be 1 or more"),
        ({"patience": 3}, ValueError, "Pass validation"),
        ({"max_grad_norm": 0}, ValueError, "above 0"),
        ({"metrics": ["accuracy"]}, TypeError, "nn.accuracy"),
        ({"loss": "mse"}, TypeError, "loss must be"),
        ({"loss": functools.partial(nn.cross_entropy, reduction="none")}, ValueError, "one number"),
        ({"optimizer": optim.SGD}, TypeError, "optimizer must be"),
        ({"optimizer": classifier()[2]}, ValueError, "none of the optimizer's parameters"),
        ({"schedule": optim.StepLR(classifier()[2], 1)}, ValueError, "another optimizer"),
        ({"data": np.zeros((2, 4))}, TypeError, r"must be \(x, y\)"),
    ],
)
def test_bad_arguments_are_refused(change, error, words):
    arguments = dict(zip(("model", "loss", "optimizer"), classifier(), strict=True))
    before = weights(arguments["model"])
    with pytest.raises(error, match=words):
        nn.fit(**arguments | {"data": classes(), "epochs": 1} | change)
    assert_array_equal(weights(arguments["model"]), before)
