"""Stops SciPy from branching on one exact value of a tracked number.

`quad` starts with `if a == b: return 0`, and `boxcox_llf` has a formula of its own for `lmb == 0`.
The value of such a branch is right, but its derivative by the number that it tested is not.
"""

from __future__ import annotations

import dis
import functools
import itertools
import operator
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

from .._core import differentiated, read, recording, tracing_only
from .callers import asking_frame, module_of
from .dispatch import RULES
from .refusals import special_case
from .tensor import as_tensor

Test = Callable[[Any, Any], Any]

_WATCHED = ("scipy.", "numpy.linalg.")  # SciPy's norms leave their order to NumPy's
# Whether a function's comparisons pick out a special case, where the form of its code misleads.
_EXCEPTIONS = {
    ("scipy.integrate._tanhsinh", "_transform_integrals"): True,  # it masks the empty intervals
    ("scipy.signal._fir_filter_design", "firwin"): False,  # it finds the edges that it added itself
}


@functools.cache
def _tests_in(code: CodeType) -> set[int]:
    """The offsets of the comparisons whose result chooses a branch, and is not just a mask."""
    steps = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
    return {
        step.offset
        for step, after in itertools.pairwise(steps)
        if step.opname in ("COMPARE_OP", "CONTAINS_OP")
        and ("_IF_" in after.opname or after.opname == "TO_BOOL")
    }


def _is_branching() -> bool:
    """Whether the comparison now running picks out a special case in a watched module."""
    frame = asking_frame()
    if not module_of(frame).startswith(_WATCHED):
        return False
    is_test = frame.f_lasti in _tests_in(frame.f_code)
    return _EXCEPTIONS.get((module_of(frame), frame.f_code.co_name), is_test)


def refuse_special_case(test: Test, a: Any, b: Any) -> None:
    """Raise if SciPy branches on `test(a, b)`, and so finds a tracked number at one exact value."""
    is_equality = test is operator.eq or test is operator.ne
    # `abs(x - 2) < eps` is another way to write `x == 2`.
    is_near = type(b) in (float, np.float64) and 0 < b <= sys.float_info.epsilon
    if not (is_equality or is_near) or not _is_branching():
        return
    x, y = nodes = [read(as_tensor(x)) for x in (a, b)]
    if any(tracing_only(node.scopes) for node in nodes):
        return  # it has no one value, so the `if` itself refuses it
    is_tracked = any(differentiated(recording(node.scopes)) for node in nodes)
    if is_tracked and np.any(x.value == y.value if is_equality else abs(x.value) < y.value):
        raise special_case()


def _watch(ufunc: np.ufunc, test: Test) -> None:
    rule = RULES[ufunc]

    def compare(a: Any, b: Any) -> Any:
        result = rule(a, b)
        if test is operator.eq or not result.shape:
            refuse_special_case(test, a, b)
        return result

    RULES[ufunc] = compare


_watch(np.equal, operator.eq)
_watch(np.not_equal, operator.ne)
_watch(np.less, operator.lt)
_watch(np.greater, operator.gt)
