"""Lays results out in memory as NumPy does, since that decides what a later `reshape` can view.

A primitive computes with NumPy, and so has its layout. A composition may not, and NumPy's choices
follow no one rule. So NumPy's own function is run once for each kind of call, to see what it does.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._core import Array, BaseTensor, calling, read
from .._ops.shape import copy

_CONTRACTIONS = {np.einsum, np.dot, np.inner, np.vecdot, np.linalg.vecdot, np.linalg.solve}
FOLLOWS_NUMPY = _CONTRACTIONS | {
    getattr(module, name)
    for module, names in {
        np: "all angle any around choose compress cross cumulative_prod cumulative_sum delete "
        "geomspace gradient insert iscomplex isreal logspace nan_to_num nancumprod nancumsum "
        "nanmean nanpercentile nanprod nanquantile nanstd nansum nanvar pad partition percentile "
        "quantile repeat roll round select sort sort_complex take tile unique unwrap vander",
        np.linalg: "cholesky cross matrix_norm matrix_power norm pinv vector_norm",
    }.items()
    for name in names.split()
}

Order = tuple[int, ...] | None  # the axes from the largest stride to the smallest, if there is one
_orders: dict[Hashable, list[Order]] = {}
_MOST_KINDS = 4096


def laid_out(results: Any, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """`results` of a rule for `function`, each copied if NumPy lays its own out differently."""
    parts = list(results) if type(results) in (tuple, list) else [results]
    if not any(map(_has_a_choice, parts)):
        return results
    kind = function, _kind(args), tuple(kwargs), _kind(tuple(kwargs.values()))
    orders = _orders.get(kind)
    if orders is None:
        if len(_orders) > _MOST_KINDS:
            _orders.clear()
        orders = _orders[kind] = _ask_numpy(function, args, kwargs)
    for place, (y, order) in enumerate(zip(parts, orders, strict=False)):
        if not (order and _has_a_choice(y) and len(order) == y.ndim):
            continue
        node = read(y)
        if not node.value.transpose(order).flags.c_contiguous:
            with calling(node.call):  # so that it is drawn as a part of the function
                parts[place] = copy(y, order=order)
            if node.call is not None and node.call.results:
                node.call.results[parts[place]._node.serial] = place
    return type(results)(parts) if type(results) in (tuple, list) else parts[0]


def _has_a_choice(y: Array) -> bool:
    """Whether `y` is a tensor, and not a contiguous vector or a scalar."""
    return isinstance(y, BaseTensor) and (len(y.shape) > 1 or not y._node.value.flags.c_contiguous)


def _kind(x: Any) -> Any:
    """What the layout of a result may depend on in one argument."""
    x = read(x).value if isinstance(x, BaseTensor) else x
    if isinstance(x, np.ndarray):
        return x.shape, x.strides, x.dtype
    if isinstance(x, tuple | list):
        return len(x), *map(_kind, x[:32])
    if isinstance(x, slice):
        return _kind((x.start, x.stop, x.step))
    return x if isinstance(x, int | str | np.integer) else type(x)


def _ask_numpy(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> list[Order]:
    arrays = []

    def plain(x: Any) -> Any:
        if type(x) in (tuple, list):
            return type(x)(map(plain, x))
        x = read(x).value if isinstance(x, BaseTensor) else x
        if isinstance(x, np.ndarray):
            # NumPy's own forms of these can be far slower than the rules, so they get a corner.
            x = x[(slice(2),) * x.ndim + (...,)] if function in _CONTRACTIONS else x.view()
            x.flags.writeable = False
            arrays.append(x)
        return x

    def order_of(y: Array) -> Order:
        order = tuple(sorted(range(y.ndim), key=lambda axis: -y.strides[axis]))
        is_new = not any(np.may_share_memory(x, y) for x in arrays)
        return order if is_new and y.transpose(order).flags.c_contiguous else None

    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            found = function(*plain(args), **{name: plain(x) for name, x in kwargs.items()})
    except (ValueError, IndexError, TypeError):  # a trace may run on placeholders
        return []
    return [order_of(np.asarray(y)) for y in (found if type(found) in (tuple, list) else [found])]
