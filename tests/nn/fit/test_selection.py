import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

from ..problems import classes, classifier, line


@given(st.lists(st.sampled_from("abc"), min_size=5, max_size=40), st.integers(2, 5), st.booleans())
def test_folds_share_out_rows_and_classes_evenly(labels, k, is_stratified):
    labels, rows = np.array(labels), list(range(len(labels)))
    folds = nn.k_fold(len(labels), k, stratify=labels if is_stratified else None)
    assert sorted(np.concatenate([test for _, test in folds])) == rows
    assert all(sorted([*train, *test]) == rows for train, test in folds)
    assert np.ptp([len(test) for _, test in folds]) <= 1
    for label in "abc" if is_stratified else "":
        assert np.ptp([np.sum(labels[test] == label) for _, test in folds]) <= 1


def test_leave_one_out_matches_the_formula_for_least_squares():
    x, y = classes(12)[0], classes(12, seed=1)[0][:, :1]
    result = nn.cross_validate(
        lambda: line(0.3), (x, y), nn.leave_one_out(12), epochs=1000, batch_size=None
    )
    a = np.c_[x, np.ones(12)]
    hat = a @ np.linalg.pinv(a)
    expected = ((y - hat @ y)[:, 0] / (1 - np.diag(hat))) ** 2
    assert_allclose(result.losses, expected, rtol=1e-6)
    assert result.mean() == pytest.approx(expected.mean())


def test_test_rows_are_used_neither_to_train_nor_to_stop():
    x, y = classes()
    x[:, 0], seen = np.arange(50), []

    class Spy(nn.Module):
        def forward(self, x):
            seen[-1][self.training].extend(x[:, 0].astype(int))
            return x

    def build():
        seen.append({True: [], False: []})
        model = nn.Sequential(Spy(), nn.Linear(4, 3))
        return model, nn.cross_entropy, optim.SGD(model.parameters(), 0.01)

    options = {"stratified": True, "epochs": 1, "patience": 1, "compiled": False}
    result = nn.cross_validate(build, (x, y), 5, **options)
    for rows, (train, test) in zip(seen, result.folds, strict=True):
        stopping, scored = rows[False][:8], rows[False][8:]
        assert_array_equal(sorted(rows[True] + stopping), train)
        assert_array_equal(scored, test)


def test_best_of_keeps_the_lowest_loss_and_repeats_with_the_seed():
    validation = classes(20, seed=1)

    def run():
        ag.seed(0)
        return nn.best_of(4, lambda: classifier(None), classes(), epochs=2, validation=validation)

    result = run()
    assert len(set(result.losses)) == 4
    assert result.losses == run().losses
    actual = nn.cross_entropy(result.model(validation[0]), validation[1]).item()
    assert actual == pytest.approx(min(result.losses)) == result.history.val_loss[-1]


def test_a_restart_that_diverges_is_passed_over():
    rates, data = [1e200, 0.1, 1e200], (classes()[0], classes()[0][:, :1])
    with pytest.warns(RuntimeWarning, match="passes over"):
        result = nn.best_of(3, lambda: line(rates.pop()), data, epochs=2)
    assert (result.best, result.losses[::2]) == (1, [np.inf, np.inf])
    with pytest.raises(nn.DivergenceError):
        nn.best_of(1, lambda: line(1e200), data, epochs=2)


def test_each_run_has_its_own_checkpoint(tmp_path):
    def run(epochs, **options):
        ag.seed(0)
        return nn.best_of(2, lambda: classifier(None), classes(), epochs=epochs, **options).losses

    run(1, checkpoint=tmp_path / "run.ckpt")
    assert run(3, checkpoint=tmp_path / "run.ckpt") == run(3)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["run-0.ckpt", "run-1.ckpt"]


def test_mistakes_that_would_flatter_the_model_are_refused():
    built = classifier()
    with pytest.raises(ValueError, match="trained already"):
        nn.cross_validate(lambda: built, classes(), epochs=1, compiled=False)
    with pytest.raises(ValueError, match="rows that it trains on"):
        nn.cross_validate(classifier, classes(), [([0, 1], [1, 2])], epochs=1)
    with pytest.raises(ValueError, match="continuous"):
        nn.k_fold(50, stratify=classes()[0][:, 0])
