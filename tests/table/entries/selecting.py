"""Gathering, writing, sorting and choosing."""

import numpy as np

from ..entry import booleans, integers, nonzero, op, real


def written(write):
    def edited(a, *others):
        a = a.copy()
        write(a, *others)
        return a

    edited.__name__ = write.__name__
    return edited


def masked_columns(a, mask, v):
    a[:, mask] = v


def masked_in_order(a, values):
    a[a >= np.sort(a, None)[-2]] = values


def chained(a, i, v):
    a[i[0]][1:] = v


def through_flat(a, v):
    a.flat[::3] += v


def on_diagonal(a, v):
    np.einsum("ii->i", a)[...] *= v


def gaps(a):
    return np.where(a > 1, np.nan, np.where(a < -1, -np.inf, a))


ENTRIES = [
    op(np.take, "n M k", integers("2 j", 0, "M"), axis=1),
    op(np.take, "N M", integers("k", -30, 30), mode="wrap"),
    op(np.take, "N m", integers("", -9, 9), axis=0, mode="clip"),
    op(np.take_along_axis, "n M", integers("n k", 0, "M"), 1),
    op(lambda i, a, b: np.choose(i, [a, b, 2]), integers("*", 0, 3), "*", "*"),
    op(np.compress, booleans("m"), "n m", axis=1).data_dependent(),
    op(np.extract, booleans("n m"), "n m").data_dependent(),
    op(
        lambda a: (np.nonzero(a), np.flatnonzero(a), np.argwhere(a)), booleans("n m")
    ).data_dependent(),
    op(lambda a, i: a[np.ix_(i, [0])], "N M", integers("k", 0, "N")),
    op(np.unravel_index, integers("n", 0, 12), (3, 4), order="F"),
    op(lambda i, j: np.ravel_multi_index((i, j), (3, 4), "wrap"), integers("n"), integers("n")),
    op(np.roll, "n m", -3),
    op(np.roll, "n m", (1, 2), (0, -1)),
    op(lambda a, k: np.roll(a, k, 1), "n M", integers("")),
    op(np.delete, "n 4", [0, -1], axis=1),
    op(np.delete, "N", integers("", 0, "N")),
    op(lambda a, v: np.insert(a, 1, v, axis=1), "n M", "n"),
    op(np.insert, "4", integers("k", -4, 5), "k"),
    op(lambda a: np.trim_zeros(np.pad(a, 2)), nonzero("n")).data_dependent(),
    op(written(np.put), "N M", integers("k", 0, "N"), "2"),
    op(written(np.put_along_axis), "n M", integers("n 1", 0, "M"), "n 1", 1),
    op(written(np.putmask), "n m", booleans("n m"), "K"),
    op(written(np.place), "n m", booleans("n m"), "K"),
    op(written(lambda a, b, m: np.copyto(a, b, where=m)), "n m", "m", booleans("n 1")),
    op(written(np.fill_diagonal), "n m", "K"),
    op(written(lambda a, v: np.fill_diagonal(a, v, wrap=True)), "4 2", ""),
    op(written(masked_columns), "n m", booleans("m"), "n 1"),
    op(written(masked_in_order), "2 3", "2").without("int64", because="ties change the count"),
    op(written(chained), "N m", integers("1", 0, "N"), ""),
    op(written(through_flat), "n m", ""),
    op(written(on_diagonal), "n n", "n"),
    op(lambda a: (np.sort(a, 0), np.sort(a, None), np.argsort(a)), "n m"),
    op(np.sort_complex, "n m"),
    op(lambda a: (np.partition(a, 1), np.argpartition(a, [0, -1])), "n 4"),
    op(lambda a, b: np.lexsort((a, b)), "n", integers("n", 0, 2)),
    op(np.searchsorted, real("n").map(np.sort), "*", side="right"),
    op(lambda a, v: np.searchsorted(a, v, sorter=np.argsort(a)), "n", "m"),
    op(
        lambda x, b: (np.digitize(x, b), np.digitize(x, b[::-1], True)), "n", real("m").map(np.sort)
    ),
    op(np.isin, integers("n m"), integers("k"), invert=True),
    op(np.unique, "n m", True, True, True).data_dependent(),
    op(np.unique, "N M", axis=1).data_dependent(),
    op(
        lambda a: (np.unique_all(a), np.unique_counts(a), np.unique_inverse(a)), "n"
    ).data_dependent(),
    op(lambda a: np.sort(np.unique_values(a)), "n").data_dependent(),
    op(lambda a, b: (np.union1d(a, b), np.setxor1d(a, b)), "n", "m").data_dependent(),
    op(lambda a: (np.intersect1d(a, a[1:]), np.setdiff1d(a, a[1:])), "n").data_dependent(),
    op(lambda a, b: np.select([a > 1, a > b], [a * b, b], -a), "*", "*"),
    op(lambda a: np.piecewise(a, [a < 0, a > 1], [np.square, 2, lambda x: -x]), "n m"),
    op(lambda a, v: np.nan_to_num(gaps(a), nan=v, neginf=-9), "*", ""),
    op(np.fix, "*"),
    op(lambda a: np.isposinf(-gaps(a)), "*"),
    op(lambda a: np.isneginf(gaps(a)), "*"),
    op(lambda a, b: np.isclose(gaps(a), gaps(b), 0.5, 0.3, equal_nan=True), "*", "*"),
    op(lambda a, b: (np.allclose(a, b), np.array_equal(a, a), np.array_equiv(a, b)), "n", "n"),
]
