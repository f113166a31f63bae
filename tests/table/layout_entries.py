"""More calls for the check of layouts: each function that takes an axis, on each of three axes."""

import numpy as np

from .entry import booleans, integers, op, positive

_ALONG_AN_AXIS = """all any argmax argmin argsort average count_nonzero cumprod cumsum diff flip max
cumulative_prod cumulative_sum gradient mean median min nanargmax nancumsum nanmax nanmean nanmedian
nanprod nanstd nansum nanvar prod ptp sort std sum trapezoid unstack unwrap var"""
_ON_A_WHOLE_ARRAY = """angle atleast_3d copy diagflat diagonal fix isreal nan_to_num ones_like rot90
round sinc trace tril triu"""


def _along(axis):
    return [
        *(op(getattr(np, name), "a b c", axis=axis) for name in _ALONG_AN_AXIS.split()),
        *(op(f, "a b c", axis, keepdims=True) for f in (np.median, np.std, np.argmax)),
        *(op(np.delete, "a b c", obj, axis) for obj in (1, [1], [0, 0], slice(1), slice(0, 3, 2))),
        *(op(np.insert, "a b c", obj, 1.0, axis) for obj in (1, [0, 1])),
        *(op(np.take, "a b c", places, axis) for places in (1, [1, 0], [[1, 0], [0, 0]])),
        *(op(np.quantile, "a b c", q, axis) for q in (0.3, [0.3, 0.5])),
        *(op(f, "a b c", 1, axis) for f in (np.roll, np.partition, np.argpartition, np.diff)),
        *(op(f, "a b c", axis) for f in (np.add.reduce, np.subtract.reduce, np.fmax.accumulate)),
        op(np.unique, "a b c", axis=axis).data_dependent(),
        op(np.max, "a b c", axis, initial=0.0),
        op(lambda a, mask: np.mean(a, axis, where=mask), "a b c", booleans("a b c")),
        op(np.diff, "a b c", axis=axis, prepend=0.0),
        op(np.cumulative_sum, "a b c", axis=axis, include_initial=True),
        op(np.repeat, "a b c", 2, axis),
        op(np.append, "a b c", "a b c", axis),
        op(np.take_along_axis, "a b c", integers("a b c", 0, 2), axis),
        op(np.linspace, "a b", "a b", 3, axis=axis),
        op(np.linalg.norm, "a b c", axis=axis),
        op(np.linalg.vector_norm, "a b c", axis=axis, ord=3),
        op(np.vecdot, "a b c", "a b c", axis=axis),
        op(np.apply_along_axis, np.cumsum, axis, "a b c"),
        op(lambda a, b: np.stack([a, b], axis), "a b c", "a b c"),
        op(lambda a, b: np.concatenate([a, b], axis), "a b c", "a b c"),
        op(lambda a: a[(slice(None),) * axis + ([1, 0],)], "a b c"),
        op(lambda a: a[(slice(None),) * axis + (np.arange(a.shape[axis]) < 2,)], "a b c"),
    ]


ENTRIES = [
    *(entry for axis in range(3) for entry in _along(axis)),
    *(op(getattr(np, name), "a b c") for name in _ON_A_WHOLE_ARRAY.split()),
    *(
        op(f, "a b c", "a b c")
        for f in (np.kron, np.isclose, np.float_power, np.add.outer, np.divmod, np.isin, np.inner)
    ),
    *(op(f, "a b c", "a c b") for f in (np.matmul, np.dot)),
    *(op(f, "a b", "b c") for f in (np.matmul, np.dot, np.kron, np.outer)),
    op(np.matmul, "a b", "c b a"),
    op(np.matmul, "a b c", "c"),
    op(np.matmul, "b", "a b c"),
    op(np.matmul, "a b c", "c b"),
    op(np.tensordot, "a b c", "b a", axes=(1, 0)),
    op(np.clip, "a b c", "b c", "a b c"),
    op(np.clip, "a b c", None, None),
    op(np.nan_to_num, integers("a b c")),
    op(np.round, integers("a b c")),
    op(np.tile, "a b c", 1),
    op(np.tile, "a b c", (2, 1, 1)),
    op(np.resize, "a b", (2, 3)),
    op(np.roll, "a b c", 1),
    op(np.pad, "a b c", 0),
    op(np.polyval, "k", "a b c"),
    op(np.cov, "a b"),
    op(np.corrcoef, "a b", rowvar=False),
    op(np.meshgrid, "a", "b", "c"),
    op(lambda a: np.interp(a, [0, 1], [1, 2]), "a b c"),
    op(lambda a: np.digitize(a, [0, 1]), "a b c"),
    op(lambda a: np.block([[a, a], [a, a]]), "a b"),
    op(lambda a: (np.dstack([a, a]), np.column_stack([a, a[:, 0]]), np.vstack([a, a[0]])), "a b"),
    op(lambda a: (a.astype("f"), a.astype(float), a.astype("f", "C"), a.flatten()), "a b c"),
    op(lambda a: (a.squeeze(), a[None].squeeze(), a.ravel(), a.reshape(-1, a.shape[2])), "a b c"),
    op(lambda a: (a[[0, 1], :, [1, 0]], a[:, [0, 1], [1, 0]], a[0, :, [1, 0]]), "a b c"),
    op(lambda a, i: (a[i], a[:, i], a[..., i]), "a b c", integers("k m", 0, 2)),
    op(lambda a: np.broadcast_to(a[:1], (2, 3)), "a"),
    op(lambda a: (np.sqrt(a, order="F"), np.array(a, like=a), +a, a**1), positive("a b c")),
]
