"""`search_grads`: let Hypothesis choose the points, and shrink the one that fails."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, find, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from ._check import GradientError, NothingChecked, check_call, check_point
from ._flat_function import is_module
from .strategies import arrays


def search_grads(
    f: Callable[..., Any], *specs: Any, order: int = 1, max_examples: int = 100
) -> None:
    """Look for arguments at which `check_grads` fails, and report the simplest that is found.

    Give one spec for each argument: a shape, a Hypothesis strategy, a module, or a list, tuple or
    dict of specs. Points outside the domain of `f` are passed over, but if no point at all could be
    checked it raises `NothingChecked`. The search is seeded, so a failure repeats.

    >>> search_grads(lambda x, w: np.tanh(x @ w), (2, 3), (3,), max_examples=10)
    """
    __tracebackhide__ = True
    check_call(f, order)
    checked = 0
    obstacle: Exception | None = None

    def fails(args: tuple[Any, ...]) -> bool:
        nonlocal checked, obstacle
        try:
            check_point(f, args, order, "Shrunk input")
        except GradientError:
            return True
        except (NothingChecked, ValueError, ArithmeticError) as error:
            obstacle = error
        else:
            checked += 1
        return False

    options = settings(
        max_examples=max_examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
    )
    try:
        simplest = find(st.tuples(*map(_strategy, specs)), fails, settings=options)
    except NoSuchExample:
        if checked:
            return
        raise NothingChecked(
            "no point could be checked. Give a strategy inside the function's domain, such as "
            f"ag.testing.arrays(shape, min_value=0.1). At the last one tried: {obstacle}"
        ) from obstacle
    check_point(f, simplest, order, "Shrunk input")


def _strategy(spec: Any) -> st.SearchStrategy[Any]:
    if isinstance(spec, st.SearchStrategy):
        return spec
    if is_module(spec):
        return st.just(spec)
    lengths = spec if isinstance(spec, tuple | list) else [spec]
    if all(isinstance(length, int | np.integer) for length in lengths):
        return arrays(tuple(map(int, lengths)))
    if isinstance(spec, dict):
        return st.fixed_dictionaries({key: _strategy(part) for key, part in spec.items()})
    if isinstance(spec, tuple | list):
        return st.tuples(*map(_strategy, spec)).map(list if isinstance(spec, list) else tuple)
    raise TypeError(
        f"a spec is a shape, such as (2, 3), or a Hypothesis strategy, not a {type(spec).__name__}."
        " Hold a value fixed with hypothesis.strategies.just(value), or use check_grads."
    )
