"""Checks of what users give to optimizers and schedules."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

import autograd_core as ag

# What an optimizer takes: tensors, or a dict for each group of them.
Params: TypeAlias = Iterable[ag.Tensor] | Iterable[Mapping[str, Any]]


def setting(name: str, value: Any, below: float = math.inf) -> float:
    """Check that `0 <= value < below`. A Python float is returned, as it never widens float32."""
    if isinstance(value, np.ndarray | ag.Tensor) and value.shape == ():
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not 0 <= float(value) < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} must be 0 or more and {limit}, not {value}.")
    return float(value)


def checked_groups(params: Params) -> list[dict[str, Any]]:
    """A new dict for each group, whose `"params"` is a list. Plain tensors make one group."""
    if isinstance(params, ag.Tensor | Mapping) or not isinstance(params, Iterable):
        raise TypeError(
            f"an optimizer takes a list of tensors or of groups, not one {type(params).__name__}. "
            "Pass model.parameters(), [tensor], [group] or a dict's .values()."
        )
    found: list[Any] = list(params)
    if found and isinstance(found[0], Mapping):
        groups = [checked_group(group, number) for number, group in enumerate(found)]
    else:
        groups = [{"params": _leaves(found, "")}]
    if not any(group["params"] for group in groups):
        raise ValueError(
            "the optimizer got no parameters. Pass model.parameters(), which can be read only "
            "once, and wrap the weights of your own modules in nn.Parameter."
        )
    return groups


def checked_group(group: Any, number: int) -> dict[str, Any]:
    if not isinstance(group, Mapping) or "params" not in group:
        kind = type(group).__name__
        fault = 'has no "params"' if isinstance(group, Mapping) else f"is a {kind}, not a dict"
        raise TypeError(f'group {number} {fault}. Write {{"params": layer.parameters()}}.')
    params = [group["params"]] if isinstance(group["params"], ag.Tensor) else group["params"]
    # The order of a set changes between runs, so a saved state would go to other parameters.
    if isinstance(params, set | frozenset | Mapping) or not isinstance(params, Iterable):
        raise TypeError(
            f'the "params" of group {number} must be a list of tensors, not a '
            f"{type(params).__name__}. Pass layer.parameters() or a list."
        )
    return {**group, "params": _leaves(list(params), f" of group {number}")}


def _leaves(found: list[Any], where: str) -> list[ag.Tensor]:
    """Check that the parameters can be trained, and drop those that are listed twice."""
    for position, parameter in enumerate(found):
        if not isinstance(parameter, ag.Tensor):
            raise TypeError(
                f"parameter {position}{where} is a {type(parameter).__name__}, not a tensor. Pass "
                "model.parameters(), or tensors made with requires_grad=True."
            )
        if parameter.dtype.kind not in "fc":
            raise TypeError(
                f"parameter {position}{where} holds {parameter.dtype}, which has no gradient. "
                "Make it with dtype=float and requires_grad=True."
            )
        if parameter.requires_grad and not parameter.is_leaf:
            raise ValueError(
                f"parameter {position}{where} was computed from other tensors, so it never gets a "
                ".grad. Make it a leaf with ag.tensor(value, requires_grad=True)."
            )
    return list({id(parameter): parameter for parameter in found}.values())
