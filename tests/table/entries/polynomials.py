"""Polynomials."""

import numpy as np

from ..entry import between, nonzero, op
from .signals import grid

UNTRIMMED = {"because": "NumPy trims coefficients that happen to be zero"}

ENTRIES = [
    op(np.polyval, "n", "*"),
    op(lambda a, b: (np.polyadd(a, b), np.polysub(a, b)), "N", "M"),
    op(np.polymul, nonzero("N"), nonzero("M")).without("int64", **UNTRIMMED),
    op(np.polydiv, nonzero("4"), between("M", 1, 2)).without("int64", "float32", **UNTRIMMED),
    op(np.polyder, "n", 2),
    op(np.polyint, "n", 2, "2"),
    op(np.poly, "N"),
    op(np.vander, "n"),
    op(np.vander, "n", 3, increasing=True),
    op(np.polyfit, grid("4"), "4 N", 2),
    op(lambda x, y, w: np.polyfit(x, y, 1, w=w, cov=True), grid("4"), "4", between("4", 1, 2)),
]
