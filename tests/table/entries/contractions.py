"""Products beyond the matrix product, and the methods of ufuncs."""

import numpy as np

from ..entry import booleans, integers, nonzero, op


def einsum(subscripts, *shapes):
    def contracted(*arrays):
        return np.einsum(subscripts, *arrays)

    contracted.__name__ = f"einsum {subscripts}"
    return op(contracted, *shapes)


def at_on_integers(a, i, b):
    a = a.copy()
    np.add.at(a, i, 1.75 * b)
    return a


def at(ufunc):
    def updated(a, i, b):
        a = a.copy()
        ufunc.at(a, (slice(None), i), b)
        return a

    updated.__name__ = f"{ufunc.__name__}.at"
    return op(updated, "n M", integers("k", 0, "M"), nonzero("k"))


ENTRIES = [
    einsum("ij,jk", "n m", "m k"),
    einsum("iij->ji", "n n m"),
    einsum("iii", "n n n"),
    einsum("...ij,...j->...i", "* n m", "* m"),
    einsum("i...,j->j...i", "n m k", "2"),
    einsum("ij,ij->i", "n m", "n 1"),
    einsum("ijk,j->j", "n m k", "m"),
    einsum("bi,ij,bj,->b", "k n", "n m", "k m", ""),
    op(lambda a, b: np.einsum(a, [0, ...], b, [0, 30], [30, ...]), "n m", "n k"),
    op(lambda a: len(np.einsum_path("ij,jk,kl", a, a, a)[0]), "N N"),
    op(np.inner, "... n", "m n"),
    op(np.vdot, "n m", "m n"),
    op(np.outer, "n m", "k"),
    op(np.vecdot, "* n", "* n"),
    op(np.vecdot, "n m", "n", axis=0),
    op(np.kron, "... n", "m k"),
    op(np.cross, "* 3", "* 3"),
    op(np.cross, "3 n", "3 n", axis=0),
    op(lambda a, b: (np.linalg.cross(a, b), np.linalg.vecdot(a, b)), "* 3", "* 3"),
    op(np.linalg.outer, "n", "m"),
    op(lambda a: (np.linalg.trace(a, offset=1), np.linalg.diagonal(a)), "... n m"),
    op(np.add.reduce, "n m", keepdims=True),
    op(np.maximum.reduce, "n m", 1, initial=0.5),
    op(np.logaddexp.reduce, "N m K", (0, 2)),
    op(np.hypot.reduce, "n m"),
    op(lambda a, mask: np.fmin.reduce(a, 1, where=mask, initial=1), "n m", booleans("m")),
    op(np.subtract.reduce, "N m"),
    op(np.logical_or.reduce, booleans("n m"), axis=None),
    op(np.multiply.accumulate, "n m", 1),
    op(np.maximum.accumulate, "n m"),
    op(np.logaddexp.accumulate, "n m", -1),
    op(np.divide.accumulate, nonzero("n m")),
    op(np.add.reduceat, "N m", integers("k", 0, "N").map(np.sort)),
    op(np.minimum.reduceat, "n 4", [0, 3, 1], axis=1),
    op(np.subtract.outer, "... n", "m"),
    *map(at, (np.add, np.subtract, np.multiply, np.maximum)),
    op(at_on_integers, integers("M", -9, 9), integers("k", 0, "M"), integers("k", -3, 3)),
    op(np.vecdot, "2 1 N", "3 N"),
    at(np.divide).without("int64", because="each quotient would be rounded in turn"),
]
if hasattr(np, "matvec"):
    ENTRIES += [op(np.matvec, "* n m", "* m"), op(np.vecmat, "* n", "* n m")]
