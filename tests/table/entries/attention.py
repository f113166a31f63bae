import numpy as np
import scipy.special

import autograd_core as ag

from ..entry import booleans, op


def weights(q, k, mask=0.0, causal=False, scale=None):
    scale = 1 / np.sqrt(q.shape[-1]) if scale is None else scale
    dtype = np.result_type(q, k, 1.0)
    mask = np.where(mask, 0, -np.inf) if np.asarray(mask).dtype == bool else mask
    sizes = np.exp(q @ k.mT * np.float64(scale) + mask)
    sizes = np.tril(sizes) if causal else sizes
    totals = sizes.sum(-1, keepdims=True)
    return (sizes / np.where(totals == 0, 1, totals)).astype(dtype)


def attention(q, k, v, *mask, **options):
    return weights(q, k, *mask, **options) @ v


def gelu(x):
    return x * scipy.special.ndtr(x)


def z_scores(x, axis, eps):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def real_only(entry, reference):
    return entry.against(reference).refuses_complex(because="it has no complex meaning")


ENTRIES = [
    real_only(op(ag.attention, "... l D", "... s D", "... s e"), attention),
    real_only(op(ag.attention, "B L D", "S D", "S E", booleans("L S"), causal=True), attention),
    real_only(op(ag.attention, "B L D", "B S D", "B S E", "B 1 S", scale=0.7), attention).without(
        "int64", because="a mask of integers is refused"
    ),
    real_only(op(ag.attention_weights, "B l D", "B s D", booleans("l s")), weights),
    real_only(op(ag.gelu, "*"), gelu),
    real_only(op(ag.standardize, "A B C", axis=(0, 2), eps=0.1), z_scores),
]
