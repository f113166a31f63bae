"""Random arguments for an entry."""

import inspect
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from autograd_core.testing import broadcastable_shapes, shapes

from .entry import Argument


@dataclass(frozen=True)
class Case:
    """The shapes of an entry's arrays, the length of each letter, and a seed for the values."""

    shapes: tuple
    lengths: dict
    seed: int


def arguments(entry):
    return [argument for argument in entry.arguments if isinstance(argument, Argument)]


def _letters(entry):
    words = [word for a in arguments(entry) for word in (*a.shape.split(), str(a.high))]
    return list(dict.fromkeys(word for word in words if word.isalpha()))


def _case(entry, lengths, stars, leading, seed):
    found = []
    for argument, star in zip(arguments(entry), stars, strict=False):
        meanings = {"*": star, "...": leading} | {word: (n,) for word, n in lengths.items()}
        words = argument.shape.split()
        found.append(sum((meanings[w] if w in meanings else (int(w),) for w in words), ()))
    return Case(tuple(found), lengths, seed)


def typical(entry, seed=0):
    """Lengths that differ from their neighbours', and stars that broadcast in both directions."""
    lengths = dict(zip(_letters(entry), [3, 4, 2] * 9, strict=False))
    stars = iter([(2, 3), (3,), (2, 1)] * 9)
    if sum(a.shape.startswith("*") for a in arguments(entry)) == 2:
        stars = iter([(2, 1, 2), (3, 2)])
    stars = [next(stars) if a.shape.startswith("*") else () for a in arguments(entry)]
    return _case(entry, lengths, stars, (2,), seed)


def square(entry):
    """All lengths equal, so that a transposed rule gives wrong numbers rather than an error."""
    return _case(entry, dict.fromkeys(_letters(entry), 3), [(2, 2)] * 99, (), 1)


def empties(entry):
    """Each length that may be 0, set to 0 in turn."""
    lengths = typical(entry).lengths
    cases = [
        _case(entry, lengths | {letter: 0}, [(2,)] * 99, (2,), 0)
        for letter in lengths
        if letter.islower()
    ]
    if any(argument.shape.startswith(("*", "...")) for argument in arguments(entry)):
        cases.append(_case(entry, lengths, [(0, 2)] * 99, (0,), 0))
    return cases


@st.composite
def cases(draw, entry):
    shortest = draw(st.sampled_from([1, 1, 1, 0]))
    letters = _letters(entry)
    lengths = {w: draw(st.integers(max(shortest, int(w.isupper())), 4)) for w in letters}
    count = max(len(arguments(entry)), 1)
    stars = draw(broadcastable_shapes(count, min_side=shortest, max_side=3))
    leading = draw(shapes(max_dims=2, min_side=shortest, max_side=2))
    return _case(entry, lengths, stars, leading, draw(st.integers(0, 2**16)))


def values(entry, case, dtype=np.float64, variant=0):
    """The entry's arrays. Floats are drawn by NumPy, so that no two are equal and none is 0.

    `dtype` is that of the real arrays. Complex ones have its precision.
    """
    rng = np.random.default_rng([case.seed, variant])
    found = []
    for argument, shape in zip(arguments(entry), case.shapes, strict=True):
        if argument.kind == "b":
            x = rng.random(shape) < 0.5
        elif argument.kind == "i":
            high = case.lengths.get(argument.high, argument.high)
            x = rng.integers(argument.low, max(high, argument.low + 1), shape)
        else:
            x = rng.uniform(argument.low, argument.high, shape)
        if argument.kind == "c":
            x = x + 1j * (argument.high - argument.low) * rng.uniform(-0.5, 0.5, shape)
        x = np.asarray(x if argument.prepare is None else argument.prepare(np.asarray(x)))
        if x.dtype.kind == "f":
            x = np.asarray(x if np.dtype(dtype).kind == "f" else np.rint(2 * x)).astype(dtype)
        elif x.dtype.kind == "c":
            x = x.astype(np.result_type(dtype, np.complex64))
        found.append(x)
    return found


def bind(entry, function):
    """`function` as a function of the entry's arrays alone. It gets copies, so it may write."""

    def call(*arrays):
        copies = (x.copy() for x in arrays)
        args = [next(copies) if isinstance(a, Argument) else a for a in entry.arguments]
        return function(*args, **entry.keywords)

    return call


def title(entry):
    """A short name for test reports. A lambda is known by its line."""
    name = getattr(entry.function, "__name__", type(entry.function).__name__)
    if name == "<lambda>":
        return f"line{inspect.unwrap(entry.function).__code__.co_firstlineno}"
    return name
