"""Calculus on samples."""

import numpy as np

from ..entry import between, complexes, op


def grid(shape):
    """Uneven points that rise, from about -1."""
    return between(shape, 0.3, 1).map(lambda steps: np.cumsum(steps) + np.arange(len(steps)) - 2)


def in_every_mode(function):
    def modes(a, v):
        return [function(a, v, mode) for mode in ("full", "same", "valid")]

    modes.__name__ = function.__name__
    return modes


ENTRIES = [
    op(np.diff, "n m", 2, 0),
    op(lambda a, b, c: np.diff(a, prepend=b, append=c), "n m", "", "n 2"),
    op(np.ediff1d, "n m", "k", ""),
    op(np.gradient, "3 4"),
    op(np.gradient, "4 3", grid("4"), between("", 1, 2), edge_order=2),
    op(np.gradient, "n 2", grid("2"), axis=1),
    op(np.trapezoid, "n m", "n", axis=0),
    op(lambda y, dx: np.trapezoid(y, dx=dx), "n m", ""),
    op(np.unwrap, between("n m", -9, 9), axis=0),
    op(lambda p, period: np.unwrap(p, period=period), "n", between("", 1.1, 1.9)),
    op(np.interp, between("*", -3, 6), grid("N"), "N"),
    op(np.interp, between("n", -3, 6), grid("3"), "3", "", ""),
    op(np.interp, between("n", -3, 6), grid("3"), complexes("3"), 1 - 1j, 2j),
    op(np.interp, between("n", -9, 9), grid("3"), "3", period=7.5),
    op(in_every_mode(np.convolve), "N", "M"),
    op(in_every_mode(np.correlate), "N", "M"),
]
