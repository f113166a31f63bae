import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

from ..problems import classes, classifier, weights


def mapped(array, folder):
    np.save(folder / "array.npy", array)
    return np.load(folder / "array.npy", mmap_mode="r")


FORMS = {
    "lists": lambda x, y, _: [x.tolist(), y.tolist()],
    "tensors": lambda x, y, _: (ag.tensor(x), ag.tensor(y)),
    "frames": lambda x, y, _: (pd.DataFrame(x), pd.Series(y, index=range(100, 150))),
    "nullable": lambda x, y, _: (pd.DataFrame(x, dtype="Float64"), pd.Series(y, dtype="Int64")),
    "objects": lambda x, y, _: (x.astype(object), y.astype(object)),
    "layout": lambda x, y, _: (np.asfortranarray(x, ">f8"), y.repeat(2)[::2]),
    "map": lambda x, y, folder: (mapped(x, folder), y),
    "map with gaps": lambda x, y, folder: (mapped(np.c_[x, y], folder)[:, :4], y),
    "big-endian map": lambda x, y, folder: (mapped(x.astype(">f8"), folder), y),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_data_trains_alike(form, tmp_path):
    expected = nn.fit(*classifier(), classes(), epochs=2)
    history = nn.fit(*classifier(), FORMS[form](*classes(), tmp_path), epochs=2)
    assert history.backend == "c"
    assert_allclose(history.train_loss, expected.train_loss, rtol=1e-13)


@pytest.mark.parametrize("columns", [slice(None), slice(1, None)])
def test_a_memory_map_is_not_copied(columns, tmp_path):
    x = np.memmap(tmp_path / "x", np.float32, "w+", shape=(2**16, 257))[:, columns]
    model = nn.Linear(x.shape[1], 1)
    optimizer, y = optim.SGD(model.parameters(), 0.1), np.ones((len(x), 1))
    tracemalloc.start()
    try:
        nn.fit(model, nn.mse_loss, optimizer, (x, y), epochs=1, batch_size=512)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.bias.item() == pytest.approx(1)
    assert peak < x.nbytes / 2


def changed(array, place, value):
    array = array.astype(np.result_type(array, np.array(value)))
    array[place] = value
    return array


X, Y = classes()


@pytest.mark.parametrize("argument", ["data", "validation"])
@pytest.mark.parametrize(
    ("data", "words"),
    [
        ((changed(X, (17, 2), np.nan), Y), "x of {} has NaN in row 17, column 2"),
        ((changed(X, ([3, 9], 0), -np.inf), Y), "-inf in row 3.*2 rows are not finite: 3, 9"),
        ((X, changed(Y, 41, np.nan)), "y of {} has NaN in row 41"),
        ((changed(X, (5, 1), None).tolist(), Y), "NaN in row 5, column 1"),
        ((pd.DataFrame(changed(X, (5, 1), np.nan), dtype="Float64"), Y), "NaN in row 5"),
        ((np.ma.masked_equal(changed(X, (6, 0), 9.0), 9.0), Y), "NaN in row 6"),
        ((pd.DataFrame(X).assign(town="Bath"), Y), "'Bath' in row 0, column 'town'"),
        ((X, Y[:-2]), "{}: x has 50 rows but y has 48"),
        (([[1, 2], [3, 4], [5]], [0, 1, 2]), r"row 2 has shape \(1,\)"),
        ((X[:0], Y[:0]), "{} has no rows"),
        ((X, Y, changed(np.ones(50), 8, -1.0)), "-1.0 in row 8"),
        ((X, changed(Y, 44, 3)), "label 3 in row 44 of {}"),
    ],
)
def test_bad_rows_are_named_and_the_weights_stay(argument, data, words):
    model, loss, optimizer = classifier()
    before = weights(model)
    with pytest.raises((TypeError, ValueError), match=words.format(argument)):
        nn.fit(model, loss, optimizer, epochs=2, **{"data": (X, Y), argument: data})
    assert_array_equal(weights(model), before)


def test_training_is_sound_after_a_bad_label_in_the_middle_of_an_epoch():
    options = {"epochs": 1, "batch_size": 10, "shuffle": False}
    learner = classifier()
    with pytest.raises(IndexError):
        nn.fit(*learner, (X, changed(Y, 25, -1)), **options)
    assert nn.fit(*learner, (X, Y), **options) == nn.fit(*classifier(), (X, Y), **options)


def test_huge_finite_values_are_accepted():
    assert nn.fit(*classifier(), (X * 1e200, Y), epochs=0).train_loss == []


def test_validation_columns_in_another_order_are_refused():
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="same order"):
        nn.fit(*classifier(), (frame, Y), epochs=1, validation=(frame[list("bacd")], Y))
