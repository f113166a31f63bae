"""The format of the table of operations. One line says how to call one function:

    op(np.hypot, "*", "*")
    op(np.log, positive("*"))
    op(np.sum, "a b c", axis=(0, 2), keepdims=True)
    op(lambda a, i: a[i, ::2], "N m", integers("k", 0, "N"))
    op(ag.sigmoid, "*").against(scipy.special.expit)
    op(lambda a: a[a > 0], "*").data_dependent()
    op(np.angle, complexes("*"))
    op(ag.relu, "*").refuses_complex(because="it has no complex meaning")

A string or an `Argument` stands for a random array; any other argument, and every keyword, is
passed as it is. A string gives the shape, as words:

    n    a length from 0 to 4, the same wherever the entry uses that letter
    N    the same, but at least 1
    3    exactly that length
    *    up to three axes that broadcast against the entry's other stars (first word only)
    ...  up to two axes, the same for each argument (first word only)

The empty string is a 0-d array. The expected value is the same call on plain arrays; where that
raises, so must the call on tensors. The function may write to its arguments, and may return
nested tuples, lists and dicts. It covers each NumPy function that it calls on a tensor.

Every entry is tried again with an imaginary part added to its real arrays: to all of them, and to
each alone. Where NumPy then raises, or warns that it drops that part, tensors must be refused.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from pkgutil import iter_modules

import numpy as np

CHECKS = ("float32", "int64", "gradient", "second", "forward", "vmap", "jit", "complex")


@dataclass(frozen=True)
class Argument:
    shape: str
    kind: str = "f"
    low: float = -2
    high: float | str = 2
    prepare: Callable | None = None

    def map(self, prepare):
        """Pass the random array through a NumPy function first, such as `np.sort`."""
        return replace(self, prepare=prepare)


def between(shape, low, high):
    return Argument(shape, "f", low, high)


def real(shape):
    """Floats from -2 to 2, which is what a bare string means."""
    return Argument(shape)


def complexes(shape, low=-2, high=2):
    """Complex numbers whose real parts have this range. That of the others is as wide, around 0."""
    return Argument(shape, "c", low, high)


def positive(shape):
    return between(shape, 0.2, 3)


def nonzero(shape):
    return real(shape).map(lambda x: x + np.copysign(0.3, x))


def invertible(shape):
    """Square matrices, or tall or wide ones of full rank, that are well conditioned."""
    return between(shape, -1, 1).map(lambda a: a + 5 * np.eye(*a.shape[-2:]))


def positive_definite(shape):
    return between(shape, -1, 1).map(lambda a: a @ a.mT + np.eye(a.shape[-1]))


def integers(shape, low=-5, high=6):
    """From `low` to `high - 1`. `high` may be a letter of the entry's shapes."""
    return Argument(shape, "i", low, high)


def booleans(shape):
    return Argument(shape, "b")


@dataclass(frozen=True)
class Entry:
    function: Callable
    arguments: tuple
    keywords: dict
    reference: Callable | None = None
    has_fixed_shape: bool = True
    exemptions: dict = field(default_factory=dict)
    only_real: dict = field(default_factory=dict)  # the reason, by the place among the arrays

    def against(self, reference):
        """Take the expected value from another function, called with the same arguments."""
        return replace(self, reference=reference)

    def data_dependent(self):
        """The values decide a shape or a branch, so `jit` and `vmap` may refuse it."""
        return replace(self, has_fixed_shape=False)

    def refuses_complex(self, *places, because):
        """The reference takes complex arrays at these places, or at any, but tensors must not."""
        places = places or range(len(self.arguments))
        return replace(self, only_real=dict.fromkeys(places, because))

    def without(self, *checks, because):
        """Leave out some of `CHECKS`, for a stated reason."""
        assert set(checks) <= set(CHECKS), f"choose from {CHECKS}"
        return replace(self, exemptions=self.exemptions | dict.fromkeys(checks, because))


def op(function, /, *arguments, **keywords):
    return Entry(function, tuple(real(a) if type(a) is str else a for a in arguments), keywords)


def _with_imaginary_part(argument):
    """The real parts stay as they were prepared, so that sorted or nonzero values still are."""
    prepare = argument.prepare or np.asarray
    return replace(argument, kind="c", prepare=lambda z: prepare(z.real) + 0.5j * z.imag)


def complex_forms(entry):
    """The entry with all of its real arrays made complex, and then with each alone."""
    places = [n for n, a in enumerate(entry.arguments) if isinstance(a, Argument) and a.kind == "f"]
    if not places or "complex" in entry.exemptions:
        return []
    forms = []
    for chosen in dict.fromkeys([tuple(places), *zip(places)]):
        pairs = enumerate(entry.arguments)
        arguments = tuple(_with_imaginary_part(a) if n in chosen else a for n, a in pairs)
        forms.append(replace(entry, arguments=arguments))
    return forms


def families():
    """Each module of `entries`, by name, with its entries."""
    package = import_module(".entries", __package__)
    names = sorted(module.name for module in iter_modules(package.__path__))
    return {name: import_module(f".{name}", package.__name__).ENTRIES for name in names}
