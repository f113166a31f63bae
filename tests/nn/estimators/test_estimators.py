import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import nn
from nn.estimators import MLPClassifier, MLPRegressor

from ..problems import classes

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = classes(60)
NAMES = np.array(["ash", "elm", "oak"])[Y]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_scikit_learns_checks(kind):
    check_estimator(kind(max_iter=40, learning_rate_init=0.01))


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_parameters_and_defaults_are_scikit_learns(kind):
    assert (
        getattr(neural_network, kind.__name__)().get_params().items() < kind().get_params().items()
    )


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "sgd", "batch_size": 16, "alpha": 0.5},
        {"solver": "sgd", "activation": "logistic", "momentum": 0, "learning_rate": "invscaling"},
        {"solver": "sgd", "momentum": 0, "learning_rate": "adaptive", "tol": 9, "max_iter": 200},
        {"solver": "adam", "activation": "tanh", "batch_size": 25},
        {"solver": "lbfgs", "hidden_layer_sizes": ()},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("kind", "y"),
    [(MLPClassifier, y) for y in (NAMES, Y == 1, X[:, :2] > 0)] + [(MLPRegressor, X[:, 0] ** 2)],
    ids=["names", "binary", "multilabel", "regression"],
)
def test_the_same_seed_gives_scikit_learns_weights(kind, y, options):
    options = {"hidden_layer_sizes": (5, 4), "max_iter": 6, "random_state": 3} | options
    ours = kind(**options).fit(X, y)
    theirs = getattr(neural_network, kind.__name__)(**options).fit(X, y)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.loss_ == pytest.approx(theirs.loss_)
    for a, b in zip(
        ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True
    ):
        assert_allclose(a, b, atol=1e-8)
    assert_allclose(ours.score(X, y), theirs.score(X, y))


def test_compiled_training_on_the_digits_follows_scikit_learn():
    x, y = load_digits(return_X_y=True)
    for alpha in 0.0001, 1.0:  # the second fit reuses the first one's steps
        options = {"solver": "sgd", "alpha": alpha, "max_iter": 5, "random_state": 0}
        ours = MLPClassifier(**options).fit(x / 16, y)
        theirs = neural_network.MLPClassifier(**options).fit(x / 16, y)
        assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-5)


def test_grid_search_over_a_pipeline_with_names_and_weights():
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(8, solver="lbfgs", random_state=0))
    search = GridSearchCV(pipeline, {"mlpclassifier__alpha": [1e4, 1.0]}, cv=2)
    search.fit(X, NAMES, mlpclassifier__sample_weight=NAMES != "oak")
    assert search.best_params_ == {"mlpclassifier__alpha": 1.0}
    assert set(search.predict(X)) == {"ash", "elm"}


def test_partial_fits_add_up_to_a_fit_even_through_a_pickle():
    whole = MLPClassifier(max_iter=3, random_state=0, shuffle=False).fit(X, NAMES)
    parts = MLPClassifier(random_state=0, shuffle=False)
    for _ in range(3):
        parts = pickle.loads(pickle.dumps(parts.partial_fit(X, NAMES, classes=NAMES)))
    assert_array_equal(parts.coefs_[0], whole.coefs_[0])
    with pytest.raises(ValueError, match="label yew in row 1"):
        parts.partial_fit(X[:2], ["ash", "yew"])


@pytest.mark.parametrize("warm_start", [False, True], ids=["partial_fit", "warm_start"])
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "adam"},
        {"solver": "sgd"},
        {"solver": "sgd", "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive"},
        {"solver": "sgd", "learning_rate": "adaptive", "nesterovs_momentum": False},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("kind", "y", "weights"),
    [(MLPClassifier, NAMES, None), (MLPRegressor, X[:, :2] ** 2, 1.0 + np.arange(60) % 5)],
    ids=["classifier", "weighted regressor"],
)
def test_later_calls_follow_scikit_learn(kind, y, weights, options, warm_start):
    options = options | {"hidden_layer_sizes": 5, "random_state": 0, "warm_start": warm_start}
    options |= {"batch_size": 25, "max_iter": 3, "tol": 0.02, "n_iter_no_change": 1}
    ours, theirs = kind(**options), getattr(neural_network, kind.__name__)(**options)
    first = {"classes": np.unique(y)} if kind is MLPClassifier and not warm_start else {}
    for _ in range(8):
        for mlp in ours, theirs:
            (mlp.fit if warm_start else mlp.partial_fit)(X, y, weights, **first)
        ours = pickle.loads(pickle.dumps(ours))
        assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-10)
    assert ours.best_loss_ == pytest.approx(theirs.best_loss_)
    assert_allclose(ours.coefs_[0], theirs.coefs_[0], atol=1e-10)


def test_weights_that_overflow_in_the_last_step_are_refused():
    mlp = MLPRegressor(solver="sgd", learning_rate_init=1e305, random_state=0)
    with pytest.raises(nn.DivergenceError):
        mlp.partial_fit(X, 1e9 * Y)


def test_early_stopping_ends_with_the_best_epochs_weights():
    options = {"early_stopping": True, "learning_rate_init": 0.05, "random_state": 0}
    stopped = MLPRegressor(**options).fit(X, Y)
    best = np.argmax(stopped.validation_scores_) + 1
    assert best < stopped.n_iter_ < 200
    assert_array_equal(
        stopped.coefs_[0], MLPRegressor(max_iter=best, **options).fit(X, Y).coefs_[0]
    )


def test_poisson_regression_recovers_a_log_linear_law():
    mlp = MLPRegressor((), loss="poisson", solver="lbfgs", alpha=0, tol=1e-9, random_state=0)
    assert_allclose(mlp.fit(X, np.exp(X[:, 1] / 2)).coefs_[0][:, 0], [0, 0.5, 0, 0], atol=1e-4)


def test_a_fit_that_diverges_leaves_the_fitted_estimator():
    mlp = MLPRegressor(solver="sgd", max_iter=20, random_state=0).fit(X, Y)
    before = mlp.predict(X)
    with pytest.raises(nn.DivergenceError, match="StandardScaler"):
        mlp.fit(X * 1e9, Y)
    assert_array_equal(mlp.predict(X), before)
