"""Sources of ready batches."""

import functools
import sys
import types
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

from ..problems import classes, classifier, weights

X, Y = classes()
eagerly = functools.partial(nn.fit, compiled=False)


def batches(*arrays, size=20):
    arrays = arrays or (X, Y)
    return [tuple(x[at : at + size] for x in arrays) for at in range(0, len(arrays[0]), size)]


class Foreign:
    """As much of a PyTorch tensor as `fit` uses."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape

    def __array__(self, dtype=None, copy=None):
        return self.array


class Loader:
    """Gives lists of foreign tensors, like a `DataLoader`, and counts its passes."""

    def __init__(self, items):
        self.items, self.passes = items, 0

    def __iter__(self):
        self.passes += 1
        return ([Foreign(x) for x in item] for item in self.items)


class Restarting:
    """Its own iterator, which fills the same arrays for each batch."""

    def __init__(self, items):
        self.items, self.memory = items, [x.copy() for x in items[0]]

    def __iter__(self):
        self.left = list(self.items)
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        item = self.left.pop(0)
        for memory, x in zip(self.memory, item, strict=True):
            memory[: len(x)] = x
        return [memory[: len(item[0])] for memory in self.memory]


SOURCES = {
    "list": list,
    "tuple": tuple,
    "nested lists": lambda items: [[x.tolist() for x in item] for item in items],
    "loader": Loader,
    "restarting": Restarting,
    "function": lambda items: lambda: iter(items),
}


@pytest.mark.parametrize("size", [13, 20, 25])
@pytest.mark.parametrize("kind", SOURCES)
def test_a_source_trains_as_arrays_in_the_same_batches_do(kind, size):
    ours, theirs, source = classifier(), classifier(), SOURCES[kind](batches(size=size))
    options = {"epochs": 3, "metrics": nn.accuracy, "batch_size": size, "shuffle": False}
    expected = eagerly(*theirs, (X, Y), validation=(X, Y), **options)
    history = nn.fit(*ours, source, validation=source, compiled=size == 25, **options)
    assert history.backend == ("c" if size == 25 else "eager")
    for name, curve in expected.to_dict().items():
        assert_allclose(history.to_dict()[name], curve, rtol=1e-12)
    assert_allclose(weights(ours[0]), weights(theirs[0]), rtol=1e-10)
    if kind != "nested lists":
        assert_allclose(nn.predict(ours[0], source), nn.predict(ours[0], X), rtol=1e-12)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_the_trial_of_the_loss_takes_no_batch_and_no_pass(reduction):
    def loss(output, y, sample_weight):
        return nn.cross_entropy(output, y, reduction, sample_weight=sample_weight)

    (model, _, optimizer), by_row = classifier(), np.arange(50.0) // 20
    data, validation = Loader(batches(X, Y, by_row)), Loader(batches(X, Y, by_row))
    history = eagerly(model, loss, optimizer, data, epochs=1, validation=validation)
    assert (data.passes, validation.passes) == (1, 1)
    assert history.val_loss == pytest.approx([loss(model(X), Y, by_row).item()])


def test_a_generator_serves_one_pass():
    expected = eagerly(*classifier(), batches(), epochs=1, validation=batches())
    once = [(batch for batch in batches()) for _ in range(2)]
    assert eagerly(*classifier(), once[0], epochs=1, validation=once[1]) == expected
    with pytest.raises(ValueError, match=r"gives no batches.*spent"):
        eagerly(*classifier(), once[0], epochs=1)


@pytest.mark.parametrize("argument", ["data", "validation"])
@pytest.mark.parametrize("options", [{"epochs": 2}, {"epochs": 1, "metrics": nn.accuracy}])
def test_a_generator_that_would_be_spent_is_refused_before_it_is_touched(argument, options):
    generator = (batch for batch in batches())
    with pytest.raises(ValueError, match=f"{argument} is a generator.*without calling it"):
        nn.fit(*classifier(), **{"data": (X, Y), argument: generator}, **options)
    assert len(list(generator)) == 3


def test_a_source_that_turns_out_to_be_spent_is_an_error():
    with pytest.raises(ValueError, match="gave 3 batches, and none when it was iterated again"):
        eagerly(*classifier(), Loader(iter(batches())), epochs=2)


@pytest.mark.parametrize("kind", [list, lambda items: lambda: iter(items)])
@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ((np.where(X[7, 1] == X, np.nan, X)[:25], Y[:25]), "x of batch 2 of data has NaN in row 7"),
        ((X[:25], np.where(np.arange(25) == 4, 3, 0)), "label 3 in row 4 of batch 2 of data"),
        ((X[:25], Y[:25], -np.ones(25)), "sample_weight of batch 2 of data is -1.0"),
        ((X[:0], Y[:0]), "batch 2 of data has no rows"),
        ((X[0], Y[0]), "single examples"),
        ((X[:25, :3], Y[:25]), "This was in batch 2 of data"),
        ({"x": X, "y": Y}, r"batch 2 of data must be \(x, y\)"),
    ],
)
def test_a_bad_batch_is_named_and_the_epoch_undone(kind, bad, words):
    learner, good = classifier(), batches(size=25)
    before = weights(learner[0])
    with pytest.raises((TypeError, ValueError), match=words):
        nn.fit(*learner, kind([*good, bad, *good]), epochs=1)
    assert_array_equal(weights(learner[0]), before)
    assert not any(x.any() for x in learner[2].state_tensors().values())


def test_an_interrupt_in_the_source_keeps_the_steps_made():
    def interrupted():
        yield from batches()[:2]
        raise KeyboardInterrupt

    ours, theirs = classifier(), classifier()
    with pytest.raises(KeyboardInterrupt):
        eagerly(*ours, interrupted, epochs=1)
    eagerly(*theirs, batches()[:2], epochs=1)
    assert_array_equal(weights(ours[0]), weights(theirs[0]))


def test_a_stream_that_draws_from_ag_random_resumes_exactly(tmp_path):
    def shuffled():
        order = ag.random.permutation(50).numpy()
        yield from batches(X[order], Y[order], size=25)

    options = {"validation": Loader(batches(size=25)), "patience": 9}
    whole = classifier()
    expected = nn.fit(*whole, shuffled, epochs=4, **options)
    for epochs in 2, 4:
        resumed = classifier()
        history = nn.fit(*resumed, shuffled, epochs=epochs, checkpoint=tmp_path / "c", **options)
    assert history == expected
    assert_array_equal(weights(resumed[0]), weights(whole[0]))
    with pytest.raises(ValueError, match="training rows were those of a stream"):
        nn.fit(*classifier(), (X, Y), epochs=5, checkpoint=tmp_path / "c", **options)


def test_the_bar_learns_the_length_of_a_stream(capsys):
    eagerly(*classifier(), Loader(batches()), epochs=2, progress=True)
    shown = capsys.readouterr().err
    assert "1 batches" in shown and "epoch 2/2: 100%" in shown


def test_restarts_take_a_stream_and_folds_refuse_one():
    best = nn.best_of(2, classifier, Loader(batches()), epochs=1, compiled=False)
    assert best.loss == pytest.approx(nn.cross_entropy(best.model(X), Y).item())
    with pytest.raises(ValueError, match="spent after one pass"):
        nn.best_of(1, classifier, iter(batches()), epochs=1)
    with pytest.raises(TypeError, match="folds of rows"):
        nn.cross_validate(classifier, batches(), epochs=1)


def test_a_model_that_calls_jit_trains_on_a_stream():
    found = []
    for wrap, compiled in (ag.jit, True), (lambda f: f, False):
        inner, loss, optimizer = classifier()
        model = nn.Sequential(nn.Dropout(), nn.BatchNorm1d(4, affine=False, dtype=float))
        model.forward = lambda x, m=model, f=wrap(inner): f(m[1](m[0](x)))  # noqa: B008
        nn.fit(model, loss, optimizer, Loader(batches(size=25)), epochs=1, compiled=compiled)
        found.append([*weights(inner), *model[1].running_mean.numpy()])
    assert_allclose(*found, rtol=1e-10)


def test_a_data_set_in_place_of_its_loader_draws_a_warning(monkeypatch):
    class Examples:
        __len__, __getitem__ = lambda _: 3, lambda _, i: (X[i], X[i, :3])

    monkeypatch.setitem(sys.modules, "torch.utils.data", types.SimpleNamespace(Dataset=Examples))
    model, _, optimizer = classifier()
    with pytest.warns(RuntimeWarning, match="wrap it in a DataLoader") as notes:
        eagerly(model, nn.mse_loss, optimizer, Examples(), epochs=2)
    assert len(notes) == 1


class Tagger(nn.Module):
    """Gives logits for each position."""

    def __init__(self, arrange=lambda z: z):
        ag.seed(0)
        self.table, self.arrange = nn.Embedding(5, 3, dtype=np.float64), arrange

    def forward(self, x):
        return self.arrange(self.table(x))


def sequences(lengths, rows=4):
    generator, items = np.random.default_rng(0), []
    for length in lengths:
        x, y = generator.integers(0, 5, (rows, length)), generator.integers(0, 3, (rows, length))
        ends = generator.integers(0, length + 1, (rows, 1))
        items.append((x, np.where(np.arange(length) < ends, y, -100)))
    return items


padded = functools.partial(nn.cross_entropy, ignore_index=-100)
LAYOUTS = {
    "last": (lambda z: z, functools.partial(padded, axis=-1)),
    "first": (lambda z: z.mT, functools.partial(padded, axis=1)),
    "flat": (lambda z: z.reshape(-1, 3), lambda z, y: padded(z, y.reshape(-1))),
    "flat in the loss": (lambda z: z, lambda z, y: padded(z.reshape(-1, 3), y.reshape(-1))),
    "turned in the loss": (lambda z: z, lambda z, y: padded(z.mT, y, axis=1)),
    "first, turned in the loss": (lambda z: z.mT, lambda z, y: padded(z.mT, y, axis=-1)),
    "first, then flat": (
        lambda z: z.mT,
        lambda z, y: padded(z.mT.reshape(-1, 3), y.ravel()),
    ),
    "flat labels": (lambda z: z.reshape(-1, 3), padded),
}


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_losses_and_metrics_count_the_labels_that_are_not_padding(layout, is_stream):
    (arrange, loss), is_stream = LAYOUTS[layout], is_stream or layout == "flat labels"
    model = Tagger(arrange)
    compiled = layout == "flat" and not is_stream  # a short last batch would compile twice more
    items = sequences([3, 3, 7, 1, 2]) if is_stream else sequences([3], rows=23 + compiled)
    items[0][1][:4] = -100  # a whole batch of padding
    x, y = (np.concatenate([item[i].ravel() for item in items]) for i in (0, 1))
    logits, y = model.table.weight.numpy()[x[y >= 0]], y[y >= 0]
    mean = np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(y)), y])
    right = np.mean(logits.argmax(1) == y)
    items = [(x, y.ravel()) for x, y in items] if layout == "flat labels" else items
    data = items if is_stream else items[0]
    options = {"batch_size": 4, "shuffle": False, "compiled": compiled}
    options["metrics"] = {"accuracy": nn.accuracy, "count": lambda z, y: len(z)}
    optimizer = optim.SGD(model.parameters(), 0)
    history = nn.fit(model, loss, optimizer, data, validation=data, epochs=1, **options)
    assert_allclose(history.train_loss + history.val_loss, [mean, mean], rtol=1e-12)
    assert list(history.metrics.values()) == [[right], [len(y)]] * 2


def test_without_padding_each_position_of_each_length_counts_once():
    model, loss = Tagger(), functools.partial(nn.cross_entropy, axis=-1)
    items = [(x, y % 3) for x, y in sequences([2, 9, 4])]
    x, y = (np.concatenate([item[i].ravel() for item in items]) for i in (0, 1))
    optimizer = optim.SGD(model.parameters(), 0)
    history = eagerly(model, loss, optimizer, items, epochs=1, metrics=nn.accuracy)
    assert history.train_loss == pytest.approx([loss(model(x), y).item()])
    assert history.metrics == {"train_accuracy": [nn.accuracy(model(x), y)]}
    with pytest.raises(ValueError, match=r"Call nn\.predict on each batch"):
        nn.predict(model, items)


def test_accuracy_takes_padding_and_flattened_logits():
    logits, labels = np.eye(3)[[[0, 1], [2, 2]]], np.array([[0, 2], [2, -1]])
    assert nn.accuracy(logits, labels, ignore_index=-1) == pytest.approx(2 / 3)
    assert nn.accuracy(logits.reshape(4, 3), labels, ignore_index=-1) == pytest.approx(2 / 3)
    assert nn.accuracy(logits.reshape(4, 3), labels) == 0.5


def train_on_lengths(monkeypatch, items, epochs, compiled=True):
    """The number of compiled steps, the history, the warnings and the weights."""
    from autograd_core._jit import compiled as jit

    made, prepare = [], jit.prepare
    monkeypatch.setattr(jit, "prepare", lambda code, _: made.append(1) or prepare(code, "numpy"))
    model = Tagger()
    learner = model, LAYOUTS["last"][1], optim.SGD(model.parameters(), 0.5)
    with warnings.catch_warnings(record=True, action="always") as notes:
        history = nn.fit(*learner, items, epochs=epochs, compiled=compiled)
    monkeypatch.undo()
    return len(made), history, [str(note.message) for note in notes], weights(model)


@pytest.mark.parametrize("kind", [list, Loader])
def test_a_few_lengths_end_up_compiled_without_a_warning(monkeypatch, kind):
    items = kind(sequences(range(1, 21)))
    count, history, notes, found = train_on_lengths(monkeypatch, items, 2)
    assert (count, history.backend, notes) == (20, "numpy", [])
    assert_allclose(found, train_on_lengths(monkeypatch, items, 2, False)[3], rtol=1e-10)


@pytest.mark.parametrize(
    ("kind", "repeats", "most"), [(list, 1, 0), (Loader, 1, 0), (Loader, 5, 2)]
)
def test_many_lengths_run_eagerly_with_one_warning(monkeypatch, kind, repeats, most):
    items = kind(sequences(np.arange(1, 61).repeat(repeats)))
    count, history, notes, _ = train_on_lengths(monkeypatch, items, 2)
    assert (count, history.backend) == (most, "eager")
    assert len(notes) == 1 and "Pad them to a few lengths" in notes[0]


def test_the_commonest_of_many_lengths_is_compiled(monkeypatch):
    items = Loader(sequences([*range(1, 31), *[8] * 600]))
    count, history, _, _ = train_on_lengths(monkeypatch, items, 2)
    assert (count, history.backend) == (1, "numpy")


def test_a_source_that_comes_down_to_few_lengths_is_compiled_again(monkeypatch):
    passes = iter([sequences(range(1, 31)), *[sequences([32, 48] * 4)] * 2])
    count, history, _, _ = train_on_lengths(monkeypatch, lambda: next(passes), 3)
    assert (count, history.backend) == (2, "numpy")
