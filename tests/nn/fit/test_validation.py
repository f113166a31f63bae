"""The losses that `fit` reports, and rows of weight 0."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

from ..problems import classes, classifier, line, weights

X, Y = classes(45)
X, Y = X[np.argsort(Y)], np.sort(Y)  # so that batches differ in their classes
BY_CLASS, BY_ROW = np.array([0.5, 0.0, 9.0]), np.arange(45.0) % 4 * (np.arange(45) > 8)
by_class = functools.partial(nn.cross_entropy, weight=BY_CLASS)


class WeightedLoss(nn.Module):
    def forward(self, output, y, **rows):
        return by_class(output, y, **rows)


def by_hand(output, y, sample_weight=1):
    weight = (1 + 9.0 * (y == 2)) * sample_weight
    return (weight * nn.cross_entropy(output, y, "none")).sum() / weight.sum()


def compiled_when_measuring(output, y, **rows):
    return (by_class if output.requires_grad else ag.jit(by_class, "numpy"))(output, y, **rows)


MEANS = {
    "partial": by_class,
    "lambda": lambda z, y, **rows: 2 * by_class(z, y, **rows) + 1,
    "module": WeightedLoss(),
    "smoothed": functools.partial(by_class, label_smoothing=0.2),
    "twice": lambda z, y, **rows: by_class(z, y, **rows) + by_class(2 * z, y, **rows),
}
OTHERS = {
    "sum": functools.partial(by_class, reduction="sum"),
    "by hand": by_hand,
    "mixed": lambda z, y, **rows: by_class(z, y, **rows) + nn.mse_loss(z, 0, **rows),
    "root": lambda z, y, **rows: np.sqrt(nn.mse_loss(z[:, 0], y, **rows)),
    "compiled": compiled_when_measuring,
    "mapped": lambda z, y, **rows: ag.vmap(lambda k: by_class(k * z, y, **rows))(X[0]).mean(),
    "row by row": lambda z, y, **_: ag.vmap(by_class)(z[:, None], y[:, None]).mean(),
}


@pytest.mark.parametrize("rows", [{}, {"sample_weight": BY_ROW}], ids=["plain", "weighted"])
@pytest.mark.parametrize(("batch_size", "compiled"), [(1, False), (7, False), (9, True)])
@pytest.mark.parametrize("name", MEANS | OTHERS)
def test_the_validation_loss_is_that_of_all_the_rows(name, batch_size, compiled, rows):
    (model, _, optimizer), loss = classifier(), (MEANS | OTHERS)[name]
    optimizer.lr, data = 0, (X, Y, *rows.values())
    options = {"epochs": 2, "batch_size": batch_size, "compiled": compiled, "shuffle": False}
    training = data if name in MEANS else tuple(part[-2:] + 1 * (part is BY_ROW) for part in data)
    history = nn.fit(model, loss, optimizer, training, validation=data, **options)
    whole = loss(model(X), Y, **rows).item()
    assert history.backend == ("c" if compiled else "eager")
    assert_allclose(history.val_loss, [whole] * 2, rtol=1e-12)
    if name in MEANS:
        assert_allclose(history.train_loss, [whole] * 2, rtol=1e-12)


def test_restarts_and_folds_are_scored_on_all_their_rows():
    def build():
        model, _, optimizer = classifier()
        return model, by_class, optimizer

    options = {"epochs": 0, "batch_size": 4, "compiled": False}
    best = nn.best_of(1, build, (X, Y), **options)
    assert best.loss == pytest.approx(by_class(best.model(X), Y).item())
    folds = nn.cross_validate(build, (X, Y), [([0], range(1, 45))], **options)
    assert folds.losses == pytest.approx([by_class(best.model(X[1:]), Y[1:]).item()])


def test_every_run_gets_the_callbacks_of_a_generator():
    stop = (f for f in [lambda history: True])
    runs = nn.best_of(2, classifier, (X, Y), epochs=3, callbacks=stop, compiled=False)
    assert [history.epochs for history in runs.histories] == [1, 1]


def own_loss(output, y, sample_weight):
    return (sample_weight[:, None] * (output - y) ** 2).mean()


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("loss", [nn.mse_loss, own_loss])
def test_a_row_of_weight_0_may_lack_its_target(loss, compiled):
    y, found = X[:, :1] ** 2, []
    for target in y, np.where(BY_ROW[:, None] > 0, y, np.resize([np.nan, np.inf], (45, 1))):
        (model, _, optimizer), data = line(0.01), (X, target, BY_ROW)
        options = {"validation": data, "metrics": nn.l1_loss, "compiled": compiled}
        history = nn.fit(model, loss, optimizer, data, epochs=2, batch_size=9, **options)
        found.append([*history.train_loss, *history.val_loss, *weights(model)])
    assert_array_equal(*found)
    known = nn.l1_loss(model(X[BY_ROW > 0]), y[BY_ROW > 0]).item()
    assert history.metrics["val_l1_loss"][-1] == pytest.approx(known)
    with pytest.raises(ValueError, match="y of data has NaN in row 12"):
        nn.fit(model, loss, optimizer, (X, target, BY_ROW + (np.arange(45) == 12)), epochs=1)


def test_accuracy_does_not_count_nan_as_a_class():
    assert np.isnan(nn.accuracy([[np.nan, 0.0]], [0]))
    assert np.isnan(nn.accuracy([-1.0], [np.nan]))


def test_a_model_for_one_batch_size_survives_the_trial_of_its_loss():
    model = nn.Linear(4, 3, dtype=np.float64)

    def loss(output, y):
        assert len(y) == 9
        return nn.cross_entropy(output, y)

    options = {"epochs": 1, "batch_size": 9, "validation": (X, Y), "compiled": False}
    history = nn.fit(model, loss, optim.SGD(model.parameters(), 0.1), (X, Y), **options)
    assert history.val_loss == pytest.approx([nn.cross_entropy(model(X), Y).item()])
