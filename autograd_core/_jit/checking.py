"""The checking mode: trace again on every call, and compare its eager values with the compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Node, is_differentiable, read
from .._ir.records import is_record
from .._ir.tree import flatten, leaves_like
from .._numpy_api.tensor import Tensor
from .._transforms.call_out import calling_once
from .arguments import Arguments
from .launch import Launcher
from .trace import trace_call


def checked_call(f: Callable[..., Any], launcher: Launcher, arguments: Arguments) -> Any:
    with calling_once() as passed:  # an effect, such as an exchange between ranks, happens once
        result = _both_ways(f, launcher, arguments)
    for got, wanted in passed:
        _compare("an input of ag.call_out", got, wanted)
    return result


def _both_ways(f: Callable[..., Any], launcher: Launcher, arguments: Arguments) -> Any:
    eager = trace_call(f, arguments, needs_data=True)
    expected = [x.value.copy() if isinstance(x, Node) else x for x in eager.results]
    nodes = [(use.tensor, use.after) for use in eager.values if use.is_written]
    nodes += [(arguments.leaves[i], node) for i, node in eager.assigned.items()]
    # The values are read now, because the call may overwrite the arrays that they come from.
    written = [(tensor, node and node.value) for tensor, node in nodes]
    grads = [(u.tensor, u.after and u.after.value) for u in eager.grads if u.is_written]

    result = launcher.call(arguments.data, arguments.leaves, 1)

    if launcher.structure != eager.structure:
        _refuse("the nesting of the results")
    results = leaves_like(eager.structure, result, "the result")
    for number, (got, wanted) in enumerate(zip(results, expected, strict=True)):
        _compare(f"result {number}", got, wanted)
    for tensor, value in written:
        _compare(f"the new value of {_name(tensor)}", tensor, value)
    for tensor, value in grads:
        _compare(f"the gradient of {_name(tensor)}", tensor.grad, value)
    return result


def _name(tensor: Any) -> str:
    return getattr(tensor, "name", None) or f"a tensor of shape {tensor.shape}"


def _compare(what: str, got: Any, wanted: Any) -> None:
    if is_record(type(wanted)) and got is not wanted:  # a constant, made anew by each call
        for pair in zip(flatten(got)[0], flatten(wanted)[0], strict=True):
            _compare(what, *pair)
        return
    got = read(got).value if isinstance(got, Tensor) else got
    is_exact = not is_differentiable(np.asarray(wanted).dtype)
    if is_exact or got is None or np.shape(got) != np.shape(wanted):
        if not np.array_equal(got, wanted):
            _refuse(what)
        return
    # Sums are taken in another order, so allow half of the digits to differ.
    tolerance = np.sqrt(np.finfo(np.asarray(wanted).dtype).eps)
    scale = np.max(np.abs(wanted), initial=0, where=np.isfinite(wanted))
    if not np.allclose(got, wanted, rtol=0, atol=tolerance * scale, equal_nan=True):
        _refuse(what)


def _refuse(what: str) -> None:
    raise ValueError(
        f"ag.jit: {what} differs between the compiled and the eager call. The function probably "
        "reads something that was frozen when it was compiled, such as the time, a file or a new "
        "random generator. Pass that value as an argument, or keep it in a tensor."
    )
