"""Every result is laid out, shared and writeable as NumPy's is, whatever the inputs' layout."""

import itertools

import numpy as np
import pytest

import autograd_core as ag
from autograd_core._core import read
from autograd_core._ir.tree import flatten

from . import checks, layout_entries, sampling
from .entry import Argument
from .test_entries import ENTRIES as TABLE

# These differ on purpose: `detach` gives an independent tensor, a write through `broadcast_arrays`
# (which NumPy deprecates) is refused, NumPy's unravelled indices are slices of one array, `polydiv`
# trims no zeros, and NumPy has no softmax.
EXEMPT = (ag.stop_gradient, np.broadcast_arrays, np.unravel_index, np.polydiv, ag.softmax)
EXEMPT += (ag.attention,)  # its result is laid out like the query


def follows_numpy(entry):
    """SciPy's layouts are left over from LAPACK and the like, and change with its version."""
    function = entry.values[0].function
    is_scipys = str(getattr(function, "__module__", "")).startswith("autograd_core.scipy")
    return not (function in EXEMPT or is_scipys or entry.id.startswith("scipy_"))


ENTRIES = [*filter(follows_numpy, TABLE)] + [
    pytest.param(entry, id=f"layout-{sampling.title(entry)}") for entry in layout_entries.ENTRIES
]


def _rotated(x):
    return np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0)


# Each works on arrays and on tensors, and gives an input of the same shape.
LAYOUTS = {
    "C": lambda x: x.copy(),
    "F": lambda x: x.copy("F"),
    "transposed": _rotated,
    "sliced": lambda x: np.concatenate([x, x], -1).copy()[..., : x.shape[-1]],
    "strided": lambda x: np.repeat(x, 2, 0).copy("F")[::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "broadcast": lambda x: np.broadcast_to(x[:1].copy(), x.shape),
}


def layout(x):
    """Which axes can merge, and which are contiguous. That decides what `reshape` can view."""
    x = read(x).value if isinstance(x, ag.Tensor) else x
    axes = [axis for axis in range(x.ndim) if x.shape[axis] > 1]
    pairs = itertools.permutations(axes, 2)
    merging = [(i, j) for i, j in pairs if x.strides[i] == x.strides[j] * x.shape[j]]
    return merging, [axis for axis in axes if x.strides[axis] == x.itemsize]


def is_writeable(x):
    try:
        x[...] = x.copy()
    except ValueError:
        return False
    return True


def describe(entry, function, names, arrays):
    """For each result with several elements: its layout, what it shares, and if it is writeable."""
    pairs = zip(names, arrays, strict=False)
    inputs = [LAYOUTS[name](x) if x.ndim else x[()] for name, x in pairs]
    given = iter(inputs)
    args = [next(given) if isinstance(a, Argument) else a for a in entry.arguments]
    results = [y for y in flatten(function(*args, **entry.keywords))[0] if np.size(y) > 1]
    found = [(layout(y), [np.shares_memory(y, x) for x in inputs]) for y in results]
    return [(*facts, is_writeable(y)) for facts, y in zip(found, results, strict=True)]


def eagerly(f, arrays):
    f(*map(ag.tensor, arrays))


def in_grad(f, arrays):
    def of_floats(_, *floats):
        given = iter(floats)
        return f(*(next(given) if checks.is_inexact(x) else ag.tensor(x) for x in arrays))

    ag.vjp(of_floats, 0.0, *(x for x in arrays if checks.is_inexact(x)))


def in_jit(f, arrays):
    ag.jit(f, "numpy")(*arrays)


def in_vmap(f, arrays):
    ag.vmap(lambda _, *rows: f(*rows))(np.zeros(1), *(x[None] for x in arrays))


def differences(entry, case, modes):
    arrays = sampling.values(entry, case)
    choices = [[name] * len(arrays) for name in LAYOUTS]
    if len(arrays) > 1:
        choices += [["F"] + ["C"] * len(arrays), ["C"] + ["F"] * len(arrays)]
    expected = {}
    for names in map(tuple, choices):
        try:
            expected[names] = describe(entry, entry.reference or entry.function, names, arrays)
        except checks.REFUSALS:  # such as a write to a broadcast input
            continue
    found = []

    def compare(*tensors):
        for names, wanted in expected.items():
            actual = describe(entry, entry.function, names, tensors)
            if actual != wanted:
                found.append(f"{mode.__name__} {case.shapes} {names}: {actual}, not {wanted}")
        return 0.0

    for mode in modes:
        with checks.refusable(entry):
            mode(compare, arrays)
    return found


@pytest.mark.parametrize("entry", ENTRIES)
def test_layout(entry):
    transforms = {"gradient": in_grad, "jit": in_jit, "vmap": in_vmap}
    modes = [mode for name, mode in transforms.items() if name not in entry.exemptions]
    with checks.quietly():
        found = differences(entry, sampling.typical(entry), [eagerly, *modes])
        found += differences(entry, sampling.square(entry), [eagerly])
    assert not found, "\n".join(found)
