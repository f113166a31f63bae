"""Spread, quantiles, counting and the reductions that skip NaN."""

import numpy as np
import pandas as pd

from ..entry import between, booleans, integers, op


def with_gaps(function, *args, **options):
    def skipping(a):
        return function(np.where(a > 1, np.nan, a), *args, **options)

    skipping.__name__ = function.__name__
    return skipping


def quantiles_by(*methods):
    return lambda a: [np.quantile(a, [0, 0.25, 0.4, 0.5, 1], 1, method=m) for m in methods]


NO_BINS = {"because": "NumPy's bins for complex data lie along one arbitrary line"}

ENTRIES = [
    op(lambda a: (a * pd.Series([1, 2, np.nan, 3], dtype=a.dtype)).std(), "4").without(
        "int64", because="pandas has no NaN among integers"
    ),
    op(np.ptp, "N m", 0, keepdims=True),
    op(np.count_nonzero, integers("n m", 0, 2), axis=1),
    op(np.cumulative_sum, "n m", axis=1, include_initial=True),
    op(np.cumulative_prod, "n", include_initial=True),
    op(np.var, "n m k", axis=(0, 2), keepdims=True),
    op(lambda a, mask: np.var(a, where=mask | [True, False, True]), "N 3", booleans("N 3")),
    op(lambda a, m: np.var(a, 1, mean=m, correction=1), "n 3", "n 1"),
    op(np.std, "n 3", 1, None, None, 1),
    op(np.average, "N M", 0, returned=True),
    op(lambda a, w: np.average(a, (2, 0), w, True), "N m K", between("K N", 1, 3)),
    op(np.cov, "N 4"),
    op(np.cov, "4 N", "4", rowvar=False, bias=True),
    op(lambda a, w: np.cov(a, fweights=[1, 3, 2], aweights=w), "N 3", between("3", 1, 3)),
    op(np.corrcoef, "N 4", "4"),
    op(lambda i, w: np.bincount(i, w, minlength=4), integers("N", 0, 4), "N"),
    op(np.bincount, integers("n", 0, 6)).data_dependent(),
    op(
        lambda a, w: np.histogram(a, [-3, -1, 0.5, 3], None, True, w), "N", between("N", 1, 3)
    ).refuses_complex(0, **NO_BINS),
    op(np.histogram, "n m", 3).refuses_complex(**NO_BINS),
    op(lambda x, y, w: np.histogram2d(x, y, (2, 3), weights=w), "4", "4", "4").refuses_complex(
        **NO_BINS
    ),
    op(
        lambda a, w: np.histogramdd(a, 2, [(-3, 3)] * 3, True, w), "N 3", between("N", 1, 3)
    ).refuses_complex(**NO_BINS),
    op(
        lambda a, w: np.quantile(a, [0, 0.3, 1], 1, method="inverted_cdf", weights=w),
        "N M",
        between("M", 1, 3),
    ),
    op(np.histogram_bin_edges, "4", 3).refuses_complex(**NO_BINS),
    op(np.median, "n M", axis=1),
    op(np.median, "N M K", axis=(0, 2), keepdims=True),
    op(np.quantile, "N M", between("k", 0, 1), axis=0, keepdims=True),
    op(np.percentile, "N M", 30),
    op(quantiles_by("lower", "higher", "nearest", "midpoint"), "2 N"),
    op(quantiles_by("inverted_cdf", "averaged_inverted_cdf", "closest_observation"), "2 N"),
    op(quantiles_by("hazen", "weibull", "interpolated_inverted_cdf"), "2 N"),
    op(quantiles_by("median_unbiased", "normal_unbiased"), "2 N"),
    *(op(with_gaps(f, 1), "n m") for f in (np.nansum, np.nanprod, np.nancumsum, np.nancumprod)),
    *(op(with_gaps(f, 1), "N 4") for f in (np.nanmax, np.nanmin, np.nanmean, np.nanmedian)),
    *(op(with_gaps(f), "4 4") for f in (np.nanargmax, np.nanargmin, np.nanstd)),
    op(with_gaps(np.nanvar, 1, ddof=1, keepdims=True), "N 4"),
    op(with_gaps(np.nanquantile, [0.2, 0.9], 1), "N 4"),
    op(with_gaps(np.nanpercentile, 40), "N 4"),
]
