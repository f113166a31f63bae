"""The text of a failure."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np

from ._comparison import Comparison, Mismatch
from ._differences import Floats
from ._flat_function import FlatFunction
from ._localize import FaultyOperation


def wrong_slope(
    function: FlatFunction, comparison: Comparison, mismatch: Mismatch, order: int
) -> str:
    array, index = mismatch.element
    x = comparison.point[array]
    of = "a weighted sum of the results" if order == 1 else "a weighted sum of the gradients"
    if mismatch.result is not None:
        result, position = mismatch.result
        paired = function.complex_results if order == 1 else function.complex_inputs
        where = _place(comparison.run.outputs[result].kept.shape, position, paired[result])
        if order == 1:
            of = function.result_names[result] + where
        else:
            of = f"the order-{order - 1} gradient for {function.names[result]}{where}"
    return (
        f"the derivative of order {order} is wrong for {function.names[array]}"
        f"{_element(x, index, function.complex_inputs[array])}.\n"
        f"The slope of {of} is\n{_figures(mismatch)}"
    )


def faulty_operation(faulty: FaultyOperation | None, *, with_figures: bool) -> str:
    if faulty is None:
        return (
            "No single operation's rule was found at fault. Look for a gradient that is cut "
            "(detach, stop_gradient, no_grad), or for a special case that np.where or `if` "
            "gives the right value but not the right slope."
        )
    array, index = faulty.mismatch.element
    element = _element(faulty.point[array], index, faulty.complex_inputs[array])
    text = (
        f"The operation at fault is {faulty.name}: its rule is wrong for its input "
        f"{faulty.inputs[array]}{element}."
    )
    return f"{text}\nIts slope there is\n{_figures(faulty.mismatch)}" if with_figures else text


def inputs(function: FlatFunction, point: list[Floats], heading: str) -> str:
    values = dict(zip(function.names, function.unpaired(point), strict=True)) | function.constants()
    lines = [textwrap.indent(_assignment(name, x), "    ") for name, x in values.items()]
    return "\n".join([f"{heading}:", *lines])


def _assignment(name: str, x: Any) -> str:
    with np.printoptions(threshold=64, edgeitems=2, floatmode="unique"):
        is_array = isinstance(x, np.ndarray | np.complexfloating)
        text = np.array2string(x, separator=", ", prefix=f"{name} = ") if is_array else repr(x)
    return f"{name} = {text}"


def index_text(shape: tuple[int, ...], position: int) -> str:
    return str([int(i) for i in np.unravel_index(position, shape)]) if shape else ""


def _place(shape: tuple[int, ...], position: int, is_paired: bool) -> str:
    """An index, and for complex numbers, which are held as pairs, the part."""
    if not is_paired:
        return index_text(shape, position)
    return index_text(shape[:-1], position // 2) + (".real", ".imag")[position % 2]


def _element(x: Floats, position: int, is_paired: bool) -> str:
    place = _place(x.shape, position, is_paired)
    which = f", element {place}" if x.ndim > is_paired else place and f", part {place}"
    return f"{which}, at the value {float(x.flat[position])!r}"


def _figures(mismatch: Mismatch) -> str:
    return (
        f"    by automatic differentiation  {mismatch.claimed + 0:.9g}\n"
        f"    by finite differences         {mismatch.measured + 0:.9g} (± {mismatch.error:.0e})"
    )
