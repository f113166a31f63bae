"""What every generated function has in common, and the few ways of writing C that they share."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...memory import View
from ...passes.operations import WORK_IN_A_PART

_TYPES = {"f4": "float", "f8": "double", "b1": "uint8_t"}


class Kernel(NamedTuple):
    """A C function of the pointers `a0`, `a1`, ..., which start at `arguments`.

    With several `parts` it also gets `part`, and the parts may run on different threads. One that
    `can_fail` returns whether it did. `weight` estimates how long it takes to compile. If it
    `may_contract`, a multiplication and an addition can be fused into one instruction. The body
    calls its `callees` by the names `@0`, `@1`, ..., and its own pointers may then overlap.
    """

    title: str
    arguments: list[View]
    body: list[str]
    parts: int = 1
    weight: int = 1
    can_fail: bool = False
    may_contract: bool = False
    callees: tuple[Kernel, ...] = ()
    is_interleaved: bool = False  # it has long chains of operations that wait for one another
    takes_count: bool = False  # a callee gets `count` ahead of its pointers


def comment_text(name: str) -> str:
    """A user's name for an operation, with nothing that could end a comment or be read as code."""
    return re.sub(r"[^\w .-]|\bag_", "_", name, flags=re.ASCII)


def c_type(dtype: np.dtype[Any]) -> str:
    if dtype.itemsize > 8:  # a long double, real or complex, which is only ever copied
        return f"ag_bytes_{dtype.itemsize}"
    key = f"{dtype.kind}{dtype.itemsize}"
    return _TYPES.get(key) or f"{'u' * (dtype.kind == 'u')}int{8 * dtype.itemsize}_t"


def unsigned_type(dtype: np.dtype[Any]) -> str:
    """A narrower one would be promoted to `int`, which can overflow."""
    return "uint64_t" if dtype.itemsize > 4 else "uint32_t"


def wrapping(a: str, sign: str, b: str, dtype: np.dtype[Any]) -> str:
    """`a + b` or `a * b`. Integers wrap round as in NumPy, which C promises only if unsigned."""
    if dtype.kind not in "iu":
        return f"{a} {sign} {b}"
    unsigned = unsigned_type(dtype)
    return f"({c_type(dtype)})(({unsigned}){a} {sign} ({unsigned}){b})"


def accumulate(target: str, sign: str, term: str, dtype: np.dtype[Any]) -> str:
    """The statement `target += term`, or that with another sign, which wraps round likewise."""
    if dtype.kind not in "iu":
        return f"{target} {sign}= {term};"
    return f"{target} = {wrapping(target, sign, term, dtype)};"


def suffix(dtype: np.dtype[Any]) -> str:
    return "f" if dtype == np.float32 else ""


def literal(number: Any, dtype: np.dtype[Any], bare: bool = False) -> str:
    """Unless `bare`, it is safe to put after any operator."""
    if dtype.kind != "f":
        digits = f"{int(number)}" if abs(number) < 2**31 else f"{int(number) % 2**64}u"
        return f"({c_type(dtype)}){digits}" if dtype.kind != "b" else digits
    if math.isfinite(number):
        text = str(dtype.type(number)) + suffix(dtype)  # the shortest digits that round-trip
    else:
        text = f"({c_type(dtype)})" + (
            "NAN" if math.isnan(number) else "-" * (number < 0) + "INFINITY"
        )
    return f"({text})" if text.startswith("-") and not bare else text


def position(strides: Sequence[int], counters: Sequence[str] | None = None) -> str:
    """The index `i0 * strides[0] + i1 * strides[1] + ...`."""
    names = counters or [f"i{axis}" for axis in range(len(strides))]
    terms = [n if s == 1 else f"{n} * {s}" for n, s in zip(names, strides, strict=True) if s]
    return " + ".join(terms) or "0"


def block(head: str, body: list[str]) -> list[str]:
    return [f"{head} {{", *(f"    {line}" for line in body), "}"]


def loop(
    counter: str, stop: int | str, body: list[str], start: int | str = 0, step: int = 1
) -> list[str]:
    advance = f"{counter}++" if step == 1 else f"{counter} += {step}"
    return block(f"for (int64_t {counter} = {start}; {counter} < {stop}; {advance})", body)


def nest(lengths: Sequence[int], body: list[str], first: int = 0) -> list[str]:
    """Loops over `i{first}`, `i{first + 1}`, ..., the last innermost."""
    for axis in reversed(range(len(lengths))):
        body = loop(f"i{first + axis}", lengths[axis], body)
    return body


def part_count(lengths: Sequence[int], weight: int, threads: int) -> int:
    """Into how many parts to cut the outermost loop, for a body of `weight` operations."""
    most = min(math.prod(lengths) * weight // WORK_IN_A_PART, max(lengths[:1], default=1))
    return min(most - most % threads or most, 8 * threads) if threads > 1 and most > 1 else 1


def part_of(length: int, parts: int, unit: int = 1) -> tuple[str, str]:
    """Where this part's share of a loop starts and stops. Shares differ by at most one `unit`."""
    units, scale = -(-length // unit), f" * {unit}" * (unit > 1)
    start, stop = (f"{part} * {units} / {parts}{scale}" for part in ("part", "(part + 1)"))
    return start, f"ag_least({stop}, {length})" if length % unit else stop


def shared_nest(lengths: Sequence[int], body: list[str], parts: int, unit: int = 1) -> list[str]:
    """A nest whose outermost loop covers this part's share, a whole number of `unit`s."""
    if parts == 1:
        return nest(lengths, body)
    start, stop = part_of(lengths[0], parts, unit)
    return loop("i0", stop, nest(lengths[1:], body, first=1), start)


def vector_nest(lengths: Sequence[int], body: list[str], parts: int = 1) -> list[str]:
    """A nest whose innermost loop may be vectorised: its turns do not depend on one another."""
    if len(lengths) < 2:  # in units of 64, so that threads share no cache line
        return ["#pragma omp simd", *shared_nest(lengths, body, parts, 64)] if lengths else body
    inner = ["#pragma omp simd", *loop(f"i{len(lengths) - 1}", lengths[-1], body)]
    return shared_nest(lengths[:-1], inner, parts)


def without_denormals(body: list[str]) -> list[str]:
    """Results below 1e-38 become 0 here: processors take a hundred times longer over them."""
    return ["uint64_t mode = ag_flush_denormals();", *body, "ag_restore_mode(mode);"]
