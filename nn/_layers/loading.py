"""Writes values into parameters and buffers, after checking that nothing of them would be lost."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

import autograd_core as ag

from .._arguments import Data


def checked_values(
    own: Mapping[str, ag.Tensor], given: Mapping[str, ag.Tensor], refusal: str
) -> dict[str, ag.Tensor]:
    """The new values in the dtypes of `own`. A tied weight comes under its first key alone.

    The shapes must fit. `refusal` begins the message of an error.
    """
    found: dict[int, tuple[str, ag.Tensor]] = {}
    for key, target in own.items():
        if key not in given:
            continue
        value = _cast(key, given[key], target.dtype, refusal)
        first, kept = found.setdefault(id(target), (key, value))
        if given[first] is given[key]:
            continue
        tie = f"{refusal}: {first!r} and {key!r} are one tied weight"
        if snapshot(kept).requires_grad or snapshot(value).requires_grad:
            raise ValueError(
                f"{tie}, which has one gradient. Give both keys the same tensor, or differentiate "
                "by dict(model.named_parameters()) and load that with strict=False."
            )
        refuse_unequal(
            kept,
            value,
            f"{tie}, but their values differ. Build the model without that tie, or load just one "
            "of the two with load_state_dict(weights, strict=False).",
        )
    return dict(found.values())


def refuse_unequal(a: Data, b: Data, message: str) -> None:
    _refuse_any((a != b) & ~(np.isnan(a) & np.isnan(b)), message)


def write_values(own: Mapping[str, ag.Tensor], values: Mapping[str, ag.Tensor]) -> None:
    """Make all of these writes, or none."""
    done = []
    try:
        for key, value in values.items():
            done.append((own[key], snapshot(own[key])))
            _write(own[key], snapshot(value))
    except BaseException:  # vmap refuses a value that differs between its examples
        for target, value in done:
            _write(target, value)
        raise


def as_numbers(key: str, value: Data) -> ag.Tensor:
    if not isinstance(value, ag.Tensor) and hasattr(value, "detach"):  # a tensor of PyTorch's
        value = value.detach().cpu()
        value = value.float() if "bfloat16" in str(value.dtype) else value  # which NumPy lacks
    try:
        return ag.as_tensor(value if isinstance(value, ag.Tensor) else np.asarray(value, order="C"))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{key!r} is not an array of numbers: {error}") from None


def snapshot(x: ag.Tensor) -> ag.Tensor:
    """The values of `x`, which `backward` does not follow, but a running `ag.grad` still does."""
    if x.requires_grad:
        leaf = ag.tensor(x, requires_grad=True)
        leaf.requires_grad = False
        if leaf.requires_grad:
            return leaf
    return x.detach()


def _cast(key: str, value: ag.Tensor, dtype: np.dtype[np.generic], refusal: str) -> ag.Tensor:
    """`value` in `dtype`. It may be rounded to a float, but not overflow or be truncated."""
    if value.dtype.kind == "c" and dtype.kind != "c":
        raise ValueError(
            f"{refusal}: {key!r} is complex, which {dtype} cannot hold. Build the model with a "
            "complex dtype."
        )
    with np.errstate(all="ignore"):
        cast = value.astype(dtype)
    if not np.can_cast(value.dtype, dtype):
        _refuse_any(
            np.isinf(cast) & ~np.isinf(value) if dtype.kind in "fc" else cast != value,
            f"{refusal}: {key!r} has numbers of {value.dtype} that {dtype} cannot hold. Build the "
            "model with a dtype that holds them.",
        )
    return cast


def _refuse_any(is_wrong: Data, message: str) -> None:
    """Unlike an `if`, this also works under `jit` and `vmap`."""
    ag.check_range(np.any(is_wrong).astype(int), 0, 1, message)


def _write(target: ag.Tensor, value: ag.Tensor) -> None:
    if not value.requires_grad:
        with ag.no_grad():
            target[...] = value
        return
    # `no_grad` would cut the running transform's gradient, and a recorded write would leave a
    # leaf that `backward` no longer stops at. So the leaf is frozen for the write.
    is_leaf = target.is_leaf
    try:
        target.requires_grad = False
        target[...] = value
    finally:
        target.requires_grad = is_leaf
