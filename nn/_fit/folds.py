"""Ways to split the rows of a data set."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from .._arguments import integer, positive
from .columns import Rows
from .data import new_generator

Fold: TypeAlias = tuple[Rows, Rows]

_MOST_LEFT_OUT = 10_000


def k_fold(rows: int, k: int = 5, *, stratify: Any = None, shuffle: bool = True) -> list[Fold]:
    """`k` pairs of training and test rows, in which each row is tested once.

    With class labels (or one-hot rows) as `stratify`, each fold gets its share of each class.

    >>> [test.tolist() for train, test in k_fold(5, 2, shuffle=False)]
    [[0, 1, 2], [3, 4]]
    """
    rows, k = integer(rows, "rows", least=2), integer(k, "k", least=2)
    if k > rows:
        raise ValueError(f"{rows} rows cannot make {k} folds. Use at most {rows}.")
    order = new_generator().permutation(rows) if shuffle else np.arange(rows)
    turns = np.arange(rows) % k
    fold_of = np.empty(rows, int)
    fold_of[_by_class(order, stratify)] = np.sort(turns) if stratify is None else turns
    return [(np.flatnonzero(fold_of != i), np.flatnonzero(fold_of == i)) for i in range(k)]


def leave_one_out(rows: int) -> list[Fold]:
    """One fold for each row, which trains on all the others.

    >>> [(train.tolist(), test.tolist()) for train, test in leave_one_out(3)]
    [([1, 2], [0]), ([0, 2], [1]), ([0, 1], [2])]
    """
    if integer(rows, "rows", least=2) > _MOST_LEFT_OUT:
        raise ValueError(
            f"leave-one-out takes up to {_MOST_LEFT_OUT:,} rows, as it trains a model for each. "
            "Use k_fold."
        )
    return k_fold(rows, rows, shuffle=False)


def hold_out(rows: int, fraction: float, stratify: Any, generator: Any) -> Fold:
    """The rows kept, and a random `fraction` set aside."""
    if positive(fraction, "validation_fraction") >= 1 or rows < 2:
        raise ValueError(f"holding out {fraction} of {rows} rows leaves none to train on.")
    held = min(max(round(rows * fraction), 1), rows - 1)
    order = _by_class(generator.permutation(rows), stratify)
    is_held = np.zeros(rows, bool)
    is_held[order[(2 * np.arange(held) + 1) * rows // (2 * held)]] = True
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _by_class(order: Rows, labels: Any) -> Rows:
    """Sort `order` by class, so that rows taken at even steps include each class in proportion."""
    if labels is None:
        return order
    labels = np.asarray(labels)
    if labels.ndim == 0 or len(labels) != len(order):
        raise ValueError(f"stratify needs {len(order)} labels, but has shape {labels.shape}.")
    kinds, classes = np.unique(labels, return_inverse=True, axis=0 if labels.ndim > 1 else None)
    if labels.dtype.kind == "f" and len(kinds) > len(labels) / 2 and (kinds % 1).any():
        raise ValueError("stratified folds need classes, but these targets are continuous.")
    return order[np.argsort(classes.ravel()[order], kind="stable")]
