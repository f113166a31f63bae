"""`functional_call`: a module as a function of its weights."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

import autograd_core as ag

from .._arguments import Data
from .keys import structure_changed
from .loading import as_numbers, refuse_unequal
from .module import Module
from .parameter import Buffer, Stored

Weights: TypeAlias = Mapping[str, Data]


def functional_call(
    module: Module,
    weights: Weights | Sequence[Weights],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    strict: bool = False,
) -> Any:
    """`module(*args, **kwargs)` with `weights` in place of its own, for `ag.grad` and `ag.vmap`.

    `weights` has the keys of `state_dict`, in one dict or several. A key that it lacks keeps the
    module's value, or with `strict` is an error. `args` is a tuple, or one argument. The module is
    left as it was: an update of a buffer goes to the tensor in `weights`, or else is dropped.

    >>> import nn
    >>> layer = nn.Linear(2, 1, bias=False)
    >>> loss = lambda weights: functional_call(layer, weights, [3.0, 4.0]).sum()
    >>> ag.grad(loss)({"weight": np.zeros((1, 2))})
    {'weight': array([[3., 4.]])}
    """
    if not isinstance(module, Module):
        raise TypeError(f"functional_call takes a module first, not a {type(module).__name__}.")
    stand_ins = _stand_ins(module, _merged(weights), strict)
    swaps = [
        (owner, name, old, new)
        for owner in module.modules()
        for name, old in vars(owner).items()
        if (new := _replaced(old, stand_ins, ())) is not old
    ]
    try:
        for owner, name, _, new in swaps:
            object.__setattr__(owner, name, new)
            structure_changed(owner)
        return module(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        for owner, name, old, _ in swaps:
            object.__setattr__(owner, name, old)
            structure_changed(owner)


def _merged(weights: Any) -> dict[str, Data]:
    merged: dict[str, Data] = {}
    for part in weights if isinstance(weights, list | tuple) else [weights]:
        if not isinstance(part, Mapping):
            raise TypeError(
                f"functional_call takes a dict of weights, not a {type(weights).__name__}. Pass "
                "dict(module.named_parameters())."
            )
        if twice := [key for key in part if key in merged]:
            raise ValueError(f"functional_call: {twice} are in two of the dicts. Give each once.")
        merged.update(part)
    return merged


def _stand_ins(module: Module, weights: dict[str, Data], strict: bool) -> dict[int, Stored]:
    """By id, what takes the place of each given tensor, and of every buffer."""
    own, found = module._state(), {}
    if unknown := [key for key in weights if key not in own]:
        raise ValueError(
            f"functional_call: {unknown} are not in this {type(module).__name__}. Use the keys of "
            "module.state_dict()."
        )
    firsts: dict[int, str] = {}
    for key in weights:
        value, first = _checked(key, weights[key], own[key]), firsts.setdefault(id(own[key]), key)
        if first == key:
            found[id(own[key])] = _like(own[key], value)
        elif weights[first] is not weights[key]:
            _check_tie(first, key, found[id(own[key])], value)
    if strict and (missing := [key for key, x in own.items() if id(x) not in found]):
        raise ValueError(f"functional_call: {missing} are missing. Give them, or strict=False.")
    for x in own.values():
        if isinstance(x, Buffer) and id(x) not in found:
            found[id(x)] = _like(x, x.detach())
    return found


def _checked(key: str, given: Data, own: Stored) -> ag.Tensor:
    value = ag.as_tensor(given) if isinstance(given, list | tuple) else as_numbers(key, given)
    if value.shape != own.shape:
        is_stack = value.shape[1:] == own.shape
        fix = "For a stack of weights, use ag.vmap." if is_stack else "Give it that shape."
        raise ValueError(
            f"functional_call: {key!r} has shape {value.shape}, not {own.shape}. {fix}"
        )
    # A layer casts its input to the dtype of its weight, which must not drop a part of it.
    return value if np.can_cast(own.dtype, value.dtype, "same_kind") else value.astype(own.dtype)


def _check_tie(first: str, key: str, kept: ag.Tensor, value: ag.Tensor) -> None:
    tie = f"functional_call: {first!r} and {key!r} are one tied weight"
    fix = "Give only one of the keys, as dict(module.named_parameters()) does."
    if kept.requires_grad or value.requires_grad:
        raise ValueError(f"{tie}, which has one gradient. {fix}")
    refuse_unequal(kept, value, f"{tie}, but their values differ. {fix}")


def _like(own: Stored, value: ag.Tensor) -> Stored:
    """Of the class of `own`, so that `parameters()` finds it, and assigning writes to a buffer."""
    stand_in = value.as_subclass(type(own))
    vars(stand_in).update(vars(own))
    return stand_in


def _replaced(value: Any, stand_ins: dict[int, Stored], parents: tuple[int, ...]) -> Any:
    """`value` with stand-ins for its tensors. A container is copied only if it holds one."""
    if isinstance(value, Stored):
        return stand_ins.get(id(value), value)
    if not isinstance(value, list | tuple | dict) or id(value) in parents:
        return value
    items = value.items() if isinstance(value, dict) else enumerate(value)
    changes = {
        key: new
        for key, old in items
        if (new := _replaced(old, stand_ins, (*parents, id(value)))) is not old
    }
    if not changes:
        return value
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [changes.get(i, x) for i, x in enumerate(value)])
    result = copy.copy(value)
    for key, new in changes.items():
        result[key] = new
    return result
