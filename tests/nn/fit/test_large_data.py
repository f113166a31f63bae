"""Sparse matrices and memory maps, of which no whole dense copy may be made."""

import contextlib
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import sklearn.neural_network
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim
from nn._fit import columns, scoring
from nn.estimators import MLPClassifier, MLPRegressor

from ..problems import classes, classifier

X, Y = classes()
X = X * (abs(X) > 0.5)
FORMATS = ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"]


@contextlib.contextmanager
def within(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


@pytest.fixture
def small_chunks(monkeypatch):
    for module in columns, scoring:
        monkeypatch.setattr(module, "CHUNK_BYTES", 1 << 16)


@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("form", FORMATS)
def test_sparse_rows_train_as_dense_ones(form, kind):
    x, found = getattr(scipy.sparse, f"{form}_{kind}")(X), []
    for each in X, x:
        learner, data = classifier(), (each, Y)
        options = {"metrics": nn.accuracy, "batch_size": 25, "compiled": form == "csr"}
        history = nn.fit(*learner, data, epochs=2, validation=data, **options)
        found.append([*np.ravel([*history.to_dict().values()]), *nn.predict(learner[0], each).flat])
    assert_allclose(*found, rtol=1e-12)


def test_sparse_targets_and_sparse_batches():
    one_hot, options = np.eye(3)[Y], {"epochs": 1, "batch_size": None, "compiled": False}
    expected = nn.fit(*classifier(), (X, one_hot), **options)
    data = scipy.sparse.csr_array(X), scipy.sparse.csc_array(one_hot)
    assert nn.fit(*classifier(), data, **options) == expected
    assert nn.fit(*classifier(), [data], **options) == expected


def test_bad_sparse_data_is_named():
    with pytest.raises(ValueError, match="x of data has NaN in row 17, column 2"):
        x = X.copy()
        x[17, 2] = np.nan
        nn.fit(*classifier(), (scipy.sparse.csc_array(x), Y), epochs=1)
    x = scipy.sparse.csr_array(X)
    x.indices[5] = 4
    with pytest.raises(ValueError, match="x of data is a malformed matrix"):
        nn.fit(*classifier(), (x, Y), epochs=1)
    model, x = nn.Linear(10**5, 1), scipy.sparse.eye_array(10**5)
    with pytest.raises(ValueError, match=r"80\.0 GB as a dense array"):
        learner = model, nn.mse_loss, optim.SGD(model.parameters(), 0.1)
        nn.fit(*learner, (x, np.ones((10**5, 1))), epochs=1, batch_size=None)


def test_wide_sparse_rows_are_made_dense_a_batch_at_a_time(small_chunks):
    x = scipy.sparse.eye_array(4096, dtype=np.float32)
    model, y = nn.Linear(4096, 1, bias=False), np.arange(4096.0)[:, None] / 4096
    learner = model, nn.mse_loss, optim.SGD(model.parameters(), 32)  # one step fits a row exactly
    with within(4096**2):
        history = nn.fit(*learner, (x, y), epochs=1, batch_size=64)
        assert_allclose(nn.predict(model, x), y, atol=1e-6)
    assert history.backend == "c"


@pytest.mark.parametrize(("dtype", "order"), [(">f2", "F"), ("u1", "C")])
def test_no_pass_holds_a_memory_map(dtype, order, tmp_path, small_chunks):
    x = np.memmap(tmp_path / "x", dtype, "w+", shape=(2**15, 128), order=order)
    x[::3] = 1
    model, data = nn.Linear(128, 128), (x, x)
    learner = model, nn.mse_loss, optim.SGD(model.parameters(), 0.1)
    options = {"epochs": 1, "batch_size": 128, "metrics": nn.mse_loss, "compiled": False}
    nn.fit(*learner, (x[:2], x[:2]), checkpoint=tmp_path / "imports", **options)
    with within(x.size * 0.75):  # less than one byte for each value
        history = nn.fit(*learner, data, validation=data, checkpoint=tmp_path / "c", **options)
    errors = [np.square(model(np.full(128, x)).numpy() - x).mean() for x in (1, 0)]
    expected = np.average(errors, weights=[len(x[::3]), len(x) - len(x[::3])])
    assert history.val_loss + history.metrics["val_mse_loss"] == pytest.approx([expected] * 2, 1e-4)


def test_sliding_windows_are_not_written_out():
    x = sliding_window_view(np.ones(2**14, np.float32), 1024)
    model = nn.Linear(1024, 1)
    with within(x.nbytes / 4):
        assert_allclose(nn.predict(model, x), model(x[0]).item(), atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", [MLPClassifier, MLPRegressor])
@pytest.mark.parametrize("options", [{"solver": "lbfgs"}, {"early_stopping": True}], ids=str)
def test_estimators_give_the_same_on_sparse_and_mapped_rows(
    estimator, options, tmp_path, monkeypatch
):
    monkeypatch.setattr(columns, "CHUNK_BYTES", 600)
    counts, by_row = np.rint(3 * X).astype(np.int8), np.arange(50.0) % 4 + 1
    np.save(tmp_path / "x.npy", counts)
    found = []
    for x in counts, scipy.sparse.coo_matrix(counts), np.load(tmp_path / "x.npy", mmap_mode="r"):
        mlp = estimator((5,), max_iter=4, random_state=0, **options).fit(x, Y, by_row)
        found.append(getattr(mlp, "predict_proba", mlp.predict)(x))
    assert_allclose(found[1:], found[:1] * 2, rtol=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_wide_sparse_rows_take_the_steps_of_scikit_learn():
    x = scipy.sparse.random_array((50, 3000), density=0.002, format="csr", rng=0)
    options = {"hidden_layer_sizes": (4,), "batch_size": 25, "max_iter": 3, "random_state": 0}
    ours = MLPClassifier(dtype="float64", **options).fit(x, Y)
    theirs = sklearn.neural_network.MLPClassifier(**options).fit(x, Y)
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-12)
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), rtol=1e-10)


@pytest.mark.parametrize("backend", [None, "numpy", "c"])
def test_a_sparse_batch_as_arguments_of_a_compiled_function(backend):
    def gradient(w, *tables):
        return ag.grad(lambda w: np.sin(ag.sparse(tables, (25, 4)) @ w).sum())(w)

    gradient, w = ag.jit(gradient, backend) if backend else gradient, X[:4]
    for rows in X[:25], X[25:]:
        x = scipy.sparse.csr_array(rows)
        data, indices = (np.pad(each, (0, 100 - x.nnz)) for each in (x.data, x.indices))
        assert_allclose(gradient(w, data, indices, x.indptr), rows.T @ np.cos(rows @ w), rtol=1e-12)
    for tables in (
        (indices + 1, x.indptr),
        (indices, x.indptr[::-1].copy()),
        (indices, 9 * x.indptr),
    ):
        with pytest.raises(ValueError, match="malformed"):
            gradient(w, data, *tables)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_estimators_make_no_dense_copy(solver, small_chunks):
    x, y = scipy.sparse.eye_array(4096, format="csc"), np.arange(4096) % 2
    mlp = MLPClassifier((2,), solver=solver, max_iter=1, batch_size=64, random_state=0)
    with within(4096**2):
        assert mlp.fit(x, y).predict(x).shape == y.shape
