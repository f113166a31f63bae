"""The parts of complex numbers, and what the other entries' complex forms do not reach."""

import numpy as np

from ..entry import between, complexes, integers, nonzero, op, positive, real

# Each is tried on both sides of its branch cuts, and in every quadrant.
WITH_CUTS = (
    *(np.sqrt, np.log, np.log2, np.log10, np.log1p),
    *(np.arcsin, np.arccos, np.arctanh, np.arccosh),
)


def with_parts_written(z, a):
    z.imag = a * z.real
    z.real[1:] += z.imag[:-1]
    return z


def with_tied_real_parts(i, b):
    z = i + 1j * b
    return np.sort(z), np.argsort(z), z.max(), z.argmin(), np.maximum.accumulate(z), np.median(z)


def with_one_part_missing(z):
    z.imag[0], z.real[1] = np.nan, np.nan
    return np.nan_to_num(z), np.nansum(z), np.nanmean(z), np.nanstd(z), np.nanmin(z)


EMATH = ("sqrt", "log", "log2", "log10", "arcsin", "arccos", "arctanh")
# A difference is no measure of the slope close to a branch point: -1, 0 or 1.
OFF_BRANCH_POINTS = real("2 n").map(
    lambda x: np.copysign(abs(x) + 0.25, x) + np.where(abs(x) > 0.65, np.copysign(0.2, x), 0)
)

ENTRIES = [
    op(lambda a: (np.real(a), np.imag(a), np.isreal(a), np.iscomplex(a)), "*"),
    op(lambda a: (np.angle(a), np.angle(a, deg=True)), "*"),
    op(lambda z: (np.imag(z), np.angle(z), np.sign(z)), complexes("n")),
    op(np.real_if_close, "*").data_dependent(),
    op(lambda z: np.real_if_close(z * z.conj()), complexes("n")).data_dependent(),
    *(op(getattr(np.emath, name), OFF_BRANCH_POINTS).data_dependent() for name in EMATH),
    op(np.emath.logn, between("", 2, 3), nonzero("n")).data_dependent(),
    op(np.emath.power, nonzero("n"), "n").data_dependent(),
    op(np.emath.power, positive("n"), integers("n", -2, 2)).data_dependent(),
    op(with_parts_written, complexes("N m"), "m").without("complex", because="parts are real"),
    op(with_tied_real_parts, integers("4", 0, 2), "4").without("complex", because="it parts ties"),
    op(with_one_part_missing, complexes("4")),
    *(op(function, complexes("2 4")) for function in WITH_CUTS),
    op(np.power, complexes("*"), complexes("*")),
    op(np.sinc, complexes("4", -0.4, 0.4)),
    op(lambda a: (a * 1j, (2 - 1j) / a, a ** (1 + 1j), np.where(a > 0, a, 1j)), nonzero("*")),
    op(lambda a: (a.astype(complex), np.sum(a, dtype=complex), np.var(a, dtype=complex)), "N"),
    op(lambda z: (z.astype(np.complex64), z.astype(bool)), complexes("*")),
    op(lambda a: (np.clip(a, -1j, 1 + 1j), np.append(a, 1j), np.linspace(a, 1j, 3)), "n"),
    op(lambda z: np.geomspace(z, -1, 3), complexes("n")),
    op(lambda a: np.geomspace(a, -2, 4, dtype=complex), positive("n")),
]
