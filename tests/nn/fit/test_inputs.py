"""Models with several inputs, and parameter groups."""

import functools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

from ..problems import classes, classifier, weights

X, Y = classes()
A, B = X[:, :2], X[:, 2:]
eagerly = functools.partial(nn.fit, compiled=False)


class Joined(nn.Module):
    def __init__(self, inner):
        self.inner = inner

    def forward(self, a, b):
        return self.inner(np.concatenate([a, b], axis=1))


def joined():
    model, loss, optimizer = classifier()
    return Joined(model), loss, optimizer


FORMS = {
    "tuple": (A, B),
    "dict": {"b": B, "a": A},
    "mixed": (scipy.sparse.coo_array(A), B.tolist()),
}


@pytest.mark.parametrize("form", FORMS)
def test_several_inputs_train_as_their_concatenation_does(form):
    ours, data = joined(), (FORMS[form], Y)
    options = {"epochs": 2, "batch_size": 25, "metrics": nn.accuracy}
    history = nn.fit(*ours, data, validation=data, **options)
    theirs = classifier()
    expected = eagerly(*theirs, (X, Y), validation=(X, Y), **options)
    assert history.backend == "c"
    for name, curve in expected.to_dict().items():
        assert_allclose(history.to_dict()[name], curve, rtol=1e-12)
    assert_allclose(nn.predict(ours[0], data[0]), nn.predict(theirs[0], X), rtol=1e-10)


@pytest.mark.parametrize("form", FORMS)
def test_restarts_and_folds_take_several_inputs(form):
    options, found = {"epochs": 1, "compiled": False}, []
    for build, x in (classifier, X), (joined, FORMS[form]):
        ag.seed(0)
        folds = nn.cross_validate(build, (x, Y), 2, stratified=True, **options)
        found.append(folds.losses + nn.best_of(2, build, (x, Y), **options).losses)
    assert_allclose(*found, rtol=1e-12)


@pytest.mark.parametrize("pack", [tuple, list, lambda x: dict(zip("ab", x, strict=True))])
def test_a_batch_may_have_as_many_rows_as_inputs(pack):
    stream = [(pack([A[rows], B[rows]]), Y[rows]) for rows in (slice(48), slice(48, 50))]
    expected = eagerly(*classifier(), (X, Y), epochs=2, batch_size=48, shuffle=False)
    model, loss, optimizer = joined()
    history = eagerly(lambda *x, **named: model(*x, **named), loss, optimizer, stream, epochs=2)
    assert_allclose(history.train_loss, expected.train_loss, rtol=1e-12)
    for given in stream, iter([x for x, _ in stream]):
        assert_allclose(nn.predict(model, given), model(A, B).numpy(), rtol=1e-12)


@pytest.mark.parametrize("rows", [2, 3, 4])
@pytest.mark.parametrize("row", [tuple, list, np.array])
@pytest.mark.parametrize("outer", [tuple, list])
def test_a_tuple_or_list_of_rows_is_still_one_input(outer, row, rows):
    x, y = outer(map(row, X[:rows].tolist())), outer(Y[:rows].tolist())
    expected = eagerly(*classifier(), (X[:rows], Y[:rows]), epochs=1)
    assert eagerly(*classifier(), outer([x, y]), epochs=1) == expected
    model, _, optimizer = classifier()
    assert_array_equal(nn.predict(model, x), nn.predict(model, X[:rows]))
    targets = outer(map(row, X[:rows, :3].tolist()))
    loss = nn.mse_loss(model(X[:rows]), X[:rows, :3]).item()
    history = eagerly(model, nn.mse_loss, optimizer, (x, targets), epochs=1)
    assert history.train_loss == pytest.approx([loss])


@pytest.mark.parametrize(
    ("x", "words"),
    [
        ((A, B[:40]), r"x\[0\] has 50 rows but x\[1\] has 40"),
        ({"a": A, "b": np.where(B[3, 1] == B, np.inf, B)}, r"x\['b'\] of data has inf in row 3"),
        ({"a": A, "c": B}, "unexpected keyword argument 'c'"),
        ({0: A, 1: B}, "names of the model's arguments"),
        ((A, None), r"x\[1\] of data must have one row for each example"),
    ],
)
def test_a_bad_input_is_named(x, words):
    with pytest.raises((TypeError, ValueError), match=words):
        nn.fit(*joined(), (x, Y), epochs=1)


def test_the_columns_of_each_frame_are_compared():
    frame = pd.DataFrame(B, columns=["p", "q"])
    with pytest.raises(ValueError, match="same order"):
        nn.fit(*joined(), ((A, frame), Y), epochs=1, validation=((A, frame[["q", "p"]]), Y))


def grouped(second=0.01):
    model = classifier()[0]
    groups = [{"params": model[0].parameters()}, {"params": model[2].parameters(), "lr": second}]
    return model, nn.cross_entropy, optim.SGD(groups, 0.1, momentum=0.9)


@pytest.mark.parametrize("has_schedule", [False, True])
def test_groups_resume_and_take_a_new_rate(tmp_path, has_schedule):
    def run(epochs, second=0.01, **options):
        model, loss, optimizer = grouped(second)
        schedule = optim.ExponentialLR(optimizer, 0.5) if has_schedule else None
        eagerly(model, loss, optimizer, (X, Y), epochs=epochs, schedule=schedule, **options)
        return weights(model), [group["lr"] for group in optimizer.param_groups]

    run(1, checkpoint=tmp_path / "c")
    assert_array_equal(run(2, checkpoint=tmp_path / "c")[0], run(2)[0])
    decay = 0.5**3 if has_schedule else 1
    assert run(3, 0.04, checkpoint=tmp_path / "c")[1] == pytest.approx([0.1 * decay, 0.04 * decay])


def test_a_group_that_a_callback_adds_is_trained_clipped_and_undone():
    found = []
    for compiled in True, False:
        model, y = classifier()[0], Y.copy()
        optimizer, kept = optim.SGD(model[2].parameters(), 0.1, momentum=0.9), []

        def change(history, model=model, optimizer=optimizer, kept=kept, y=y):
            if history.epochs == 1:
                optimizer.add_param_group({"params": model[0].parameters(), "lr": 0.5})
            y[-1] = 9 if history.epochs == 2 else y[-1]
            kept.append(weights(model))

        options = {"batch_size": 25, "shuffle": False, "max_grad_norm": 0.01, "callbacks": change}
        with pytest.raises(IndexError):
            nn.fit(
                model, nn.cross_entropy, optimizer, (X, y), epochs=3, compiled=compiled, **options
            )
        assert (kept[0][:25] != kept[1][:25]).all()
        assert_array_equal(weights(model), kept[1])
        found.append(kept[1])
    assert_allclose(*found, rtol=1e-12)


def test_divergence_names_the_rate_of_each_group():
    model, _, optimizer = grouped()
    with pytest.raises(nn.DivergenceError, match=r"now 0.1, 0.01\)"):
        eagerly(model, lambda z, y: z.sum() * np.nan, optimizer, (X, Y), epochs=1)


def test_a_subclass_may_have_its_own_param_groups(tmp_path):
    class Own(optim.SGD):
        def param_groups(self):
            return 3

    model = classifier()[0]
    optimizer, options = Own(model.parameters(), 0.1), {"checkpoint": tmp_path / "c"}
    eagerly(model, nn.cross_entropy, optimizer, (X, Y), epochs=1, **options)
    with pytest.raises(nn.DivergenceError, match=r"now 0.1\)"):
        eagerly(model, lambda z, y: z.sum() * np.nan, optimizer, (X, Y), epochs=2, **options)
