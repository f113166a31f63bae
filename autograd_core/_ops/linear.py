"""What the primitives that are linear in their one input share."""

from collections.abc import Callable
from typing import Any

from .._core import Array, Primitive, Spec
from .deferred import through_view
from .shape_rules import of_view


def reads_nothing(position: int) -> tuple[int, ...]:
    return ()


def reads_the_other(position: int) -> tuple[int, ...]:
    """For a product of two inputs, where the rule for each reads the other."""
    return (1 - position,)


def linear(
    name: str,
    value: Callable[..., Array],
    transpose: Callable[..., Array],
    batch: Callable[..., Array],
    shape_rule: Callable[..., Spec] | None = None,
    **options: Any,
) -> Primitive:
    """A linear primitive, which is a view unless it has a `shape_rule`.

    `transpose(g, x, **params)` is its reverse rule, and may read only the shape and dtype of `x`.
    `batch(x, **params)` is given an `x` with a leading batch axis.
    """
    options.setdefault("takes_complex", True)
    if "write_back" in options:
        options.setdefault("in_place_pullback", through_view(transpose))
    return Primitive(
        name,
        value,
        shape_rule or of_view(value),
        lambda g, out, inputs, wanted, **params: (transpose(g, inputs[0], **params),),
        lambda inputs, batched, **params: batch(inputs[0], **params),
        reads=reads_nothing,
        **options,
    )
