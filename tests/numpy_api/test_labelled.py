"""A tensor that met pandas or xarray data gives what that library would, or says that it cannot."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import autograd_core as ag
import nn
from autograd_core._jit.argument_labels import ArgumentLabels

pytestmark = pytest.mark.filterwarnings("error")

S = pd.Series([1.0, 2.0, 4.0])
GAPS = pd.Series([1.0, np.nan, 4.0, 6.0])
SHUFFLED = pd.Series([5.0, 7.0, 9.0], [2, 0, 1])
SHIFTED = pd.Series([1.0, 2.0, 3.0], [1, 2, 3])
WAVES = pd.Series([1 + 1j, np.nan, 3 - 2j, 2j])
FRAME = pd.DataFrame({"a": S, "b": [3.0, 1.0, 7.0], "c": [0.5, 2.0, 1.0]})
TABLE = xr.DataArray([[1.0, 2.0], [3.0, 4.0]], dims=("x", "y"))
ALONG_X = xr.DataArray([1.0, 10.0], dims="x")
EARLY = xr.DataArray([1.0, np.nan, 3.0], coords={"t": [0, 1, 2]})
LATE = xr.DataArray([1.0, 5.0, 3.0], coords={"t": [3, 2, 1]})
ONES = np.ones(3)


def written(k):
    y = k * ONES
    y += S
    y *= S
    y[y > 20] = 0
    return y.std()


@pytest.mark.parametrize(
    "f",
    [
        lambda k: (k * S).std() + np.std(k * S) + (S * k).var() + (k * S).std(ddof=0),
        lambda k: np.exp(-abs(np.multiply(S, k))).copy()[1:].std(),
        lambda k: (k * GAPS).sum() + np.mean(k * GAPS) + np.amax(k * GAPS) + (k * GAPS).prod(),
        lambda k: (k * GAPS).cumsum().mean() + k * (k * GAPS).argmax(),
        lambda k: (k * S * SHUFFLED).sum() + (SHUFFLED - k * S).std(),
        lambda k: (k * S + SHIFTED).sum() + np.maximum(k * S, SHUFFLED / 3).sum(),
        lambda k: np.sum((k * S - S) ** 2) + (k * S)[0] + sum(k * S) + (k * S) @ S,
        lambda k: ((k * S)[1:] * (k * S)[:-1]).sum() + np.diff(k * S).std(),
        lambda k: np.where(S > 1, k * S, SHUFFLED).std() + np.stack([k * S, SHUFFLED]).std(),
        lambda k: np.average(k * S, weights=SHUFFLED) + np.dot(k * S, SHUFFLED),
        lambda k: ((k * ONES) @ FRAME).std() + np.dot(FRAME, k * ONES).std(),
        lambda k: (k * FRAME).std(axis=1).sum() + (k * FRAME).T.var(axis=0).sum(),
        lambda k: ((k * FRAME - FRAME[["c", "a", "b"]]) ** 2).sum(axis=0).max(),
        lambda k: (FRAME.mean()[::-1] * (k * FRAME)).sum(axis=1).std(),
        lambda k: (k * pd.Series([1, None, 3], dtype="Float64")).mean(),
        lambda k: (k * pd.Index([1.0, np.nan, 2.0])).max(),
        lambda k: np.sum(k * TABLE * ALONG_X) + np.sum(k * ALONG_X * TABLE * TABLE.T),
        lambda k: (k * TABLE).std() + ((k * TABLE).sum(axis=1) * TABLE).sum(),
        lambda k: np.sum(sum(row * ALONG_X for row in k * TABLE)),
        lambda k: (k * EARLY * LATE).mean() + (k * EARLY).cumsum().sum(),
        lambda k: (k * EARLY).data[::2].sum() + (k * S).values.std(),
        lambda k: (k * LATE * xr.DataArray(k * S.to_numpy(), coords={"t": [1, 2, 3]})).std(),
        lambda k: (k * WAVES).std() + abs((k * WAVES).cumsum().mean() + (k * WAVES[::-1]).prod()),
        lambda k: (k * EARLY * (1 + 2j)).conj().imag.sum(),
        written,
    ],
)
def test_values_and_gradients_are_those_of_the_library(f):
    expected = float(f(1.5)), float(f(1.5 + 1e-6) - f(1.5 - 1e-6)) / 2e-6
    both = ag.value_and_grad(f)
    k = ag.tensor(1.5, requires_grad=True)
    (y := f(k)).backward()
    mapped = np.ravel(ag.vmap(both)(np.array([1.5])))
    for found in (both(1.5), ag.jit(both, "numpy")(1.5), mapped, (y.item(), k.grad.item())):
        np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("f", "fix"),
    [
        (lambda k: (k * SHUFFLED)[0], "to_numpy"),
        (lambda k: (k * pd.DataFrame(np.eye(3)))[0], "to_numpy"),
        (lambda k: (k * S)[SHUFFLED > 6], "to_numpy"),
        (lambda k: (k * S) @ SHUFFLED, "to_numpy"),
        (lambda k: (k * S).clip(0, SHUFFLED / 8 * [0, 1, 9]), "to_numpy"),
        (lambda k: (k * S).__iadd__(SHUFFLED), "to_numpy"),
        (lambda k: (k * TABLE).sum("x"), "to_numpy"),
        (lambda k: ALONG_X * (k * TABLE), "on the left"),
        (lambda k: S.copy().__iadd__(k), r"a = a \+ t"),
        (lambda k: k * np.ma.array(ONES, mask=[0, 1, 0]), "filled"),
    ],
)
def test_refusals_do_not_depend_on_the_numbers(f, fix):
    with pytest.raises(TypeError, match=fix):
        ag.vjp(f, 0.0)


class Metres(np.ndarray):
    unit = "m"


@pytest.mark.parametrize(
    ("f", "cause", "by_position"),
    [
        (lambda k: (k * FRAME).sum(), "each column", 21.5),
        (lambda k: (k * S * 2 > SHUFFLED - 4).sum(), "labels differ", 3),
        (lambda k: sum(k * FRAME).sum(), "column names", 21.5),
        (lambda k: (k * ONES.view(Metres)).sum(), "units", 3),
    ],
)
def test_warnings_name_the_users_line(f, cause, by_position):
    with pytest.warns(RuntimeWarning, match=cause) as seen:
        assert f(ag.tensor(1.0)).item() == by_position
    assert seen[0].filename == __file__


def test_what_has_no_meaning_with_labels_goes_by_position():
    y = ag.tensor(2.0) * pd.Series([1.0, 2.0], ["a", "b"])
    assert y[:, None].tolist() == y.reshape(2, 1).tolist() == [[2], [4]]
    assert isinstance(S - ag.tensor(ONES), pd.Series)


def test_explicit_conversions_drop_the_labels():
    y = ag.tensor(1.0, requires_grad=True) * S
    for plain in (ag.tensor(S), ag.as_tensor(S), ag.tensor(y), ag.as_tensor(y)):
        assert plain.std().item() == np.std(S.to_numpy())
    assert nn.mse_loss(y, SHUFFLED).item() == (16 + 25 + 25) / 3
    assert nn.mse_loss(ag.tensor(1.0) * FRAME, FRAME).item() == 0


def test_copies_keep_the_labels():
    source = S.copy()
    y = ag.tensor(1.0, requires_grad=True) * source
    source.index = [2, 1, 0]
    for twin in (y, y.detach(), copy.copy(y), copy.deepcopy(y), pickle.loads(pickle.dumps(y))):
        assert (twin * SHUFFLED).tolist() == [7, 18, 20]


def test_batches_share_a_key_until_their_labels_are_read():
    def key(rows, f):
        leaves = [FRAME.iloc[rows], S.iloc[rows]]
        labels = ArgumentLabels(leaves)
        f(*labels.attach([ag.tensor(x) for x in leaves]))
        return labels

    def are_shared(f):
        return key([1, 0], f) in {key([0, 1], f)}

    assert are_shared(lambda x, y: (x @ ONES - y).std() + (x - x.mean(axis=0)).sum(axis=None))
    assert not are_shared(lambda x, y: y * S)
    assert not are_shared(lambda x, y: y[:1] + y[1:])
    assert ArgumentLabels([S, S]) != ArgumentLabels([S, SHUFFLED])


def test_a_frame_reduced_with_no_axis_skips_nan():
    frame = pd.DataFrame([[1.0, np.nan], [2.0, 4.0]])
    with pytest.warns(RuntimeWarning, match="each column"):
        assert ag.value_and_grad(lambda k: (k * frame).sum())(1.0) == (7, 7)
