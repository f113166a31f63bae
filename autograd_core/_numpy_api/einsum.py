"""`np.einsum`, as diagonals, sums and matrix products of two operands at a time."""

from __future__ import annotations

import itertools
import math
import string
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._core import Array
from .._mutation.views import view
from .._ops.indexing import diagonal
from .._ops.matmul import Times, matmul
from .arguments import on_metadata, scalar_if_0d
from .dispatch import RULES, implements
from .tensor import as_tensor

Label = str | int  # a letter, or a number: the axes under '...' are numbered from the right
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    array: Array
    labels: list[Label]

    def lengths(self, labels: Iterable[Label]) -> list[int]:
        return [self.array.shape[self.labels.index(label)] for label in labels]

    def transposed(self, labels: list[Label]) -> Array:
        return self.array.transpose([self.labels.index(label) for label in labels])

    def take_diagonals(self) -> _Term:
        array, labels = self
        while repeated := [label for label in labels if labels.count(label) > 1]:
            pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
            if array.shape[pair[0]] != array.shape[pair[1]]:
                raise ValueError(f"einsum: the {repeated[0]!r} axes of {array.shape} are unequal.")
            array = view(diagonal, np.moveaxis(array, pair, (-2, -1)), writable=True)
            labels = [label for axis, label in enumerate(labels) if axis not in pair] + repeated[:1]
        return _Term(array, labels)

    def sum_except(self, needed: set[Label]) -> _Term:
        """Sum over the axes whose labels are not `needed`."""
        summed = tuple(axis for axis, label in enumerate(self.labels) if label not in needed)
        array = self.array.sum(summed, self.array.dtype) if summed else self.array
        return _Term(array, [label for label in self.labels if label in needed])


def _as_text(operands: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The subscripts and the arrays of a call, which may give its subscripts as lists of ints."""
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), operands[1:]

    def as_letters(axes: Iterable[Any]) -> str:
        if not all(axis is ... or 0 <= axis < len(_LETTERS) for axis in axes):
            raise ValueError(f"einsum: subscripts must be from 0 to 51, not {axes}.")
        return "".join("..." if axis is ... else _LETTERS[axis] for axis in axes)

    output = "->" + as_letters(operands[-1]) if len(operands) % 2 else ""
    return ",".join(map(as_letters, operands[1::2])) + output, operands[:-1:2]


def _labels(text: str, ellipsis_ndim: int) -> list[Label]:
    before, dots, after = text.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise ValueError(f"einsum: {text!r} may hold only letters and one '...'.")
    return [*before, *range(ellipsis_ndim - 1 if dots else -1, -1, -1), *after]


def _parse(subscripts: str, arrays: list[Array]) -> tuple[list[_Term], list[Label]]:
    left, arrow, right = subscripts.partition("->")
    if left.count(",") + 1 != len(arrays):
        raise ValueError(f"einsum: {subscripts!r} does not describe {len(arrays)} operands.")
    terms = []
    for text, array in zip(left.split(","), arrays, strict=True):
        terms.append(_Term(array, _labels(text, array.ndim - len(text) + len("..."))))
        if len(terms[-1].labels) != array.ndim:
            raise ValueError(f"einsum: {text!r} does not fit an operand of shape {array.shape}.")
    used = [label for term in terms for label in term.labels]
    ellipsis_axes = {label for label in used if isinstance(label, int)}
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c in _LETTERS and left.count(c) == 1))
    output = _labels(right, len(ellipsis_axes))
    if len(set(output)) < len(output) or not ellipsis_axes <= set(output) <= set(used):
        raise ValueError(
            f"einsum: the output of {subscripts!r} may use only the inputs' labels, once each. It "
            "needs '...' if an input has it."
        )
    return terms, output


def _common_lengths(terms: list[_Term]) -> dict[Label, int]:
    lengths: dict[Label, int] = {}
    for array, labels in terms:
        for label, length in zip(labels, array.shape, strict=True):
            if lengths.get(label, 1) == 1:
                lengths[label] = length
            elif length not in (1, lengths[label]):
                shown = label if isinstance(label, str) else "..."
                raise ValueError(f"einsum: {shown!r} has lengths {lengths[label]} and {length}.")
    return lengths


def _product(a: _Term, b: _Term, needed: set[Label], times: Times) -> _Term:
    a, b = a.sum_except(needed | set(b.labels)), b.sum_except(needed | set(a.labels))
    shared = [label for label in a.labels if label in b.labels]
    batch = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    rows, columns = ([label for label in x.labels if label not in shared] for x in (a, b))

    def matrices(term: _Term, down: list[Label], across: list[Label]) -> Array:
        sides = (math.prod(term.lengths(labels)) for labels in (down, across))
        return term.transposed(batch + down + across).reshape(*term.lengths(batch), *sides)

    left, right = matrices(a, rows, inner), matrices(b, inner, columns)
    if not inner:
        product = left * right
    elif batch and not rows and not columns:  # BLAS is slow on a batch of dot products
        product = (left.mT * right).sum(-2, left.dtype)
    else:
        product = times(left, right)
    shape = a.lengths(batch + rows) + b.lengths(columns)
    return _Term(product.reshape(shape), batch + rows + columns)


def _contract(
    terms: list[_Term], output: list[Label], lengths: dict[Label, int], times: Times
) -> _Term:
    """Contract greedily: always multiply the two terms whose product is the smallest."""

    def needed_after(pair: tuple[int, int]) -> set[Label]:
        return set(output).union(*(x.labels for i, x in enumerate(terms) if i not in pair))

    def cost(pair: tuple[int, int]) -> tuple[bool, int]:
        a, b = (set(terms[i].labels) for i in pair)
        return a.isdisjoint(b), math.prod(lengths[label] for label in (a | b) & needed_after(pair))

    while len(terms) > 1:
        pair = min(itertools.combinations(range(len(terms)), 2), key=cost)
        product = _product(terms[pair[0]], terms[pair[1]], needed_after(pair), times)
        terms = [term for i, term in enumerate(terms) if i not in pair] + [product]
    return terms[0].sum_except(set(output))


@implements(np.einsum)
def einsum(
    *operands: Any,
    dtype: Any = None,
    order: str = "K",
    casting: Any = "safe",
    optimize: Any = False,  # the order of the products is always optimised
) -> Array:
    subscripts, given = _as_text(operands)
    arrays = [as_tensor(x) for x in given]
    dtype = np.result_type(*arrays) if dtype is None else dtype
    arrays = [x.astype(dtype, casting=casting, copy=False) for x in arrays]
    result = contraction(subscripts, arrays, matmul)
    return scalar_if_0d(result if order == "K" else result.copy(order))


def contraction(subscripts: str, arrays: list[Array], times: Times) -> Array:
    """The einsum of tensors that have one dtype, with `times` as its matrix product."""
    terms, output = _parse(subscripts, arrays)
    terms = [term.take_diagonals() for term in terms]
    lengths = _common_lengths(terms)
    # Drop each axis of length 1 that would be broadcast, as its term does not vary along it.
    terms = [
        x.sum_except({n for n, k in zip(x.labels, x.array.shape, strict=True) if k == lengths[n]})
        for x in terms
    ]
    return _contract(terms, output, lengths, times).transposed(output)


RULES[np.einsum_path] = on_metadata(np.einsum_path)
