"""Making, reshaping, joining, splitting and padding."""

import io

import numpy as np

from ..entry import between, op, positive


def like(a):
    made = np.zeros(2, like=a), np.ones(2, like=a), np.eye(2, like=a), np.identity(2, like=a)
    return made, np.tri(2, like=a), np.arange(3, like=a), np.empty(0, like=a)


def inspected(a):
    triangles = np.tril_indices_from(a), np.triu_indices_from(a, 1), np.diag_indices_from(a)
    return triangles, np.can_cast(a, np.float32), np.common_type(a)(1)


def overlaps(a):
    return (
        np.shares_memory(a, a[1:]),
        np.shares_memory(a[:1], a[1:]),
        np.may_share_memory(a, a.copy()),
    )


def exported(a):
    files = [io.BytesIO() for _ in range(4)]
    for save, file in zip((np.save, np.savetxt, np.savez, np.savez_compressed), files, strict=True):
        save(file, a)
        file.seek(0)
    text = np.loadtxt(files[1], np.result_type(a, float))
    loaded = np.load(files[0]), text, *(np.load(f)["arr_0"] for f in files[2:])
    return loaded, list((np.array2string(a, precision=2) + np.array_str(a)).encode())


ENTRIES = [
    op(overlaps, "3"),
    op(exported, "3").data_dependent().without("gradient", because="saving is a way out"),
    op(like, "n"),
    op(inspected, "n n"),
    op(lambda a: np.full((2, *a.shape), a, like=a), "..."),
    op(lambda a, b: np.array([[a, b], [b, a * b]], like=a), "n", "n"),
    op(lambda a: (np.asarray([a, a], like=a), np.asanyarray(a, like=a)), "n"),
    op(np.linspace, "*", "*", 4),
    op(np.linspace, "n", "", 3, False, True, axis=-1),
    op(lambda a: (np.linspace(0, a, 1), np.linspace(a, 2.5, 0)), "n"),
    op(lambda a, b, base: np.logspace(a, b, 3, base=base, axis=-1), "", "", positive("n")),
    op(np.geomspace, positive("*"), positive("*"), 4),
    op(np.geomspace, between("", -3, -1), -5, 3, endpoint=False),
    op(np.meshgrid, "n", "m", "k"),
    op(np.meshgrid, "n", "m", indexing="ij", sparse=True),
    op(lambda a: (np.fliplr(a), np.flipud(a)), "n m"),
    op(lambda a: [np.rot90(a, k, (2, 0)) for k in range(-1, 3)], "n m k"),
    op(lambda a: (np.rollaxis(a, 2), np.rollaxis(a, 0, 3), np.rollaxis(a, 0, -1)), "n m k"),
    op(lambda a: (np.atleast_1d(a), np.atleast_2d(a, 1.0), np.atleast_3d(a)), "*"),
    op(np.broadcast_arrays, "*", "*"),
    op(np.lib.stride_tricks.sliding_window_view, "4 3", (2, 3)),
    op(np.lib.stride_tricks.sliding_window_view, "n 4", (2, 2), (1, -1)),
    op(lambda a, b: np.dstack([a, b]), "... n", "... n"),
    op(lambda a, b: np.column_stack([a, b]), "n", "n m"),
    op(np.append, "n m", "k"),
    op(np.append, "n m", "k m", axis=0),
    op(lambda a, b: np.block([[a, np.eye(2)], [b, 1, b[0]]]), "2 2", "2"),
    op(np.tile, "*", (2, 1)),
    op(np.tile, "n m", 2),
    op(np.resize, "n m", (3, 5)),
    op(np.repeat, "n m", 2),
    op(np.repeat, "n 3", [2, 0, 1], axis=-1),
    op(np.array_split, "n m", 3, axis=1),
    op(np.split, "n m", [1, 3]),
    op(lambda a: (np.hsplit(a, 2), np.vsplit(a, [1]), np.dsplit(a, 1)), "n 4 m"),
    op(np.unstack, "n M", axis=1),
    op(lambda a: np.apply_along_axis(lambda v: np.outer(v, v), 1, a), "N m 2"),
    op(lambda a: np.apply_over_axes(np.sum, a, [0, -1]), "n m k"),
    op(np.pad, "n m", ((1, 0), (0, 2))),
    op(lambda a, c: np.pad(a, (1, 2), constant_values=c), "n m", "2"),
    op(lambda a, c: np.pad(a, (3, 2), "linear_ramp", end_values=(c, 1)), "N M", ""),
    *(op(np.pad, "N M", (5, 2), mode=mode) for mode in ("edge", "wrap", "reflect", "symmetric")),
    op(np.pad, "N", (7, 5), mode="reflect", reflect_type="odd"),
    op(np.pad, "N", (2, 9), mode="symmetric", reflect_type="odd"),
    op(lambda a: [np.pad(a, 1, mode) for mode in ("maximum", "minimum", "median")], "N"),
    op(np.pad, "N M", 2, mode="mean", stat_length=(2, 1)),
    op(np.diagonal, "n m k", -1, 2, 0),
    op(np.trace, "n m k", 1),
    op(lambda a, v: (np.diag(a, 1), np.diag(v, -1), np.diagflat(a, 1)), "n m", "k"),
    op(lambda a: (np.tril(a), np.triu(a, -1)), "... n"),
]
