"""Data that can be read as rows, and also as batches or as a model's arguments."""

import contextlib
import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

X = np.random.default_rng(0).normal(size=(6, 4, 3))
eagerly = functools.partial(nn.fit, epochs=2, compiled=False)


def in_doubt(is_so=True):
    warning = pytest.warns(RuntimeWarning, match="as rows, since their shapes are equal")
    return warning if is_so else contextlib.nullcontext()


def linear():
    ag.seed(0)
    model = nn.Sequential(nn.Dropout(), nn.Linear(3, 3, dtype=float))
    return model, nn.mse_loss, optim.SGD(model.parameters(), 0.1)


@pytest.mark.parametrize(
    ("model", "x", "warns"),
    [
        (lambda x, factor=2: x * factor, (X[0], X[1]), True),
        (lambda *x: 2 * x[0], tuple(X), True),
        (lambda *x: np.multiply(2, *x), tuple(X), False),
        (lambda x: 2 * x, (X[0],), True),
        (lambda x: 2 * x, [[x] for x in X], True),
        (lambda x: 2 * x, list(zip(X, -X, strict=True)), True),
        (lambda x: 2 * x[:, :, :, :], list(zip(X, -X, strict=True)), False),
    ],
)
def test_predict_reads_arrays_of_one_shape_as_rows(model, x, warns):
    with in_doubt(warns):
        assert_array_equal(nn.predict(model, x), 2 * np.array(x))


def test_predict_reads_them_otherwise_where_they_cannot_be_rows():
    a, b = X[:2]
    assert_array_equal(nn.predict(lambda *x: x[0] - x[1], (a, b)), a - b)
    assert_array_equal(nn.predict(lambda x, mask=1: x * mask, (a, b > 0)), a * (b > 0))
    assert_array_equal(nn.predict(lambda x, y=1: x * y, (a, b[:, :1])), a * b[:, :1])
    assert_allclose(nn.predict(lambda x: np.einsum("ij->i", x), [(a, b)] * 2), [*a.sum(1)] * 2)


@pytest.mark.parametrize("inner", [list, tuple])
@pytest.mark.parametrize("rows", [2, 3])
@pytest.mark.parametrize("each", [X, X[:, 0]])
def test_fit_reads_two_lists_of_arrays_as_rows(each, rows, inner):
    x, y = each[:rows], each[-rows:]
    options, given = {"epochs": 1, "compiled": False}, [inner(x), inner(y)]

    def results(data):
        history = eagerly(*linear(), data, validation=data)
        folds = nn.cross_validate(linear, data, 2, **options)
        return history, folds.losses, nn.best_of(2, linear, data, **options).losses

    with in_doubt(rows == 2):  # a batch of three would have negative weights
        assert results(given) == results((x, y))


def test_fit_reads_two_batches_that_cannot_be_rows():
    uneven, even = [(X[0], X[1]), (X[2, :3], X[3, :3])], [(X[0], X[1]), (X[2], X[3])]
    assert eagerly(*linear(), uneven) == eagerly(*linear(), lambda: uneven)

    def of_matrices():
        model, _, optimizer = linear()
        return model, lambda z, y: np.einsum("ij,ij", z, y), optimizer

    assert eagerly(*of_matrices(), even) == eagerly(*of_matrices(), lambda: even)


def test_a_method_keeps_its_mode_unless_there_is_batch_norm():
    model, x = linear()[0], X[0]
    ag.seed(1)
    expected = model(x).numpy()
    ag.seed(1)
    with pytest.warns(RuntimeWarning, match=r"Call the module's eval\(\) first"):
        assert_array_equal(nn.predict(model.forward, x), expected)
    normed = nn.Sequential(model, nn.BatchNorm1d(3))
    assert_array_equal(nn.predict(normed.forward, x), nn.predict(normed, x))


def test_predict_gives_a_model_256_rows_of_an_array_however_wide():
    sizes = []
    nn.predict(lambda x: sizes.append(len(x)) or x[:, :1], np.zeros((260, 140_000), np.uint8))
    assert sizes == [256, 4]
