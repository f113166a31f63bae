"""The chain rule for one link, in symbols, with the figures that go into it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._core import Array, is_complex, is_differentiable
from .._numpy_api.stable_functions import sigmoid, softmax
from .._ops.complex_parts import conj
from .._ops.elementwise import Elementwise, where
from . import figures, notation
from .inside import taken
from .model import Box, Link
from .operands import JOINS

MOVES = {
    *("atleast_1d", "atleast_2d", "copy", "expand_dims", "flatten", "flip"),
    *("matrix_transpose", "moveaxis", "ravel", "reshape", "roll", "squeeze", "swapaxes"),
    "transpose",
}

# Operation: (the rule for its first operand, and the same in words). {g} is the gradient that
# arrives, {x} and {y} the operands, {out} the result, and {n} how many elements each sums over.
_RULES = {
    "sum": ("{g}, copied to each element", "Every term of a sum has slope 1."),
    "mean": ("{g} / {n}, copied to each element", "Each of the {n} terms counts for 1/{n}."),
    "max": ("{g} · [{x} = {out}]", "Only the largest element counts. Ties share equally."),
    "min": ("{g} · [{x} = {out}]", "Only the smallest element counts. Ties share equally."),
    "prod": ("{g} · (product of the others)", "Each factor is scaled by all the others."),
    "cumsum": ("cumsum({g}), from the far end", "An element is part of every later sum."),
    "clip": ("{g} · [{x} is within the bounds]", "What was clipped gets 0."),
    "astype": ("{g}", "A change of type has slope 1."),
    "broadcast_to": ("Σ {g}", "Each element was used many times, and gets the sum over them."),
    "softmax": (
        "{out} · ({g} − Σ {out} · {g})",
        "Raising one score takes probability from all the others.",
    ),
    "log_softmax": (
        "{g} − softmax({x}) · Σ {g}",
        "Raising one score takes probability from all the others.",
    ),
    "max_pool2d": (
        "{g}, placed at the largest element of each window",
        "The largest element of a window takes its whole gradient, and the others get 0. At a tie, "
        "the first takes it.",
    ),
    "avg_pool2d": (
        "{g}, spread over each window",
        "The elements of a window get equal shares of its gradient.",
    ),
    "adaptive_avg_pool2d": (
        "{g}, spread over each window",
        "The elements of a window get equal shares of its gradient.",
    ),
    "l2_pool2d": (
        "{g} · {x} / {out}, in each window",
        "Each element of a window counts by its own size.",
    ),
    "dropout": (
        "{g} · mask",
        "What was dropped gets 0, and the rest is scaled as it was in the forward pass.",
    ),
    "logsumexp": ("{g} · softmax({x})", "Each element counts by its share of the sum."),
}
# The same for the functions of a complex number that have no complex derivative.
_COMPLEX_RULES = {
    "real": ("{g}", "Only the real part counts."),
    "imag": ("1j · {g}", "Only the imaginary part counts."),
    "conjugate": ("conj({g})", "The imaginary part changed its sign, and so does its gradient."),
    "absolute": ("{g} · {x} / |{x}|", "The size grows fastest straight away from 0."),
    "angle": ("{g} · 1j · {x} / |{x}|²", "The angle grows along the circle round 0."),
    "sign": (
        "1j · {out} · Im(conj({out}) · {g}) / |{x}|",
        "The result can move only along the unit circle.",
    ),
}
_ONLY_MOVE_OR_ADD = {
    *(*MOVES, *JOINS, "assign", "astype", "broadcast_to", "cumsum", "index", "mean", "sum"),
    "where",
}
# Loss: its slope by the prediction, before the division that takes the mean.
LOSSES: dict[str, tuple[str, Callable[[Array, Array], Array]]] = {
    "cross_entropy": ("(softmax({x}) − {t})", lambda x, t: softmax(x) - t),
    "binary_cross_entropy_with_logits": ("(sigmoid({x}) − {t})", lambda x, t: sigmoid(x) - t),
    "mse_loss": ("2 · ({x} − {t})", lambda x, t: 2 * (x - t)),
    "l1_loss": ("sign({x} − {t})", lambda x, t: np.sign(x - t)),
}


class Formula(NamedTuple):
    """What a link adds to a gradient. `factors`, joined by `operator`, are its figures."""

    symbols: str
    words: str
    factors: list[tuple[str, Array]]
    operator: str = "×"
    is_exact: bool = True  # the factors give the result, with no sum or rearrangement after


def chain_rule(link: Link, arriving: str) -> Formula:
    """`arriving` is the symbol of the gradient that reaches the link's target."""
    box = link.target
    source = box.operands[link.position]
    g = np.zeros_like(box.value) if box.gradient is None else box.gradient
    if is_complex(box.value.dtype) or is_complex(source.value.dtype):
        return _with_complex_values(link, arriving, g)
    if _has_slopes(box):
        return _elementwise(box, link.position, arriving, g)
    if found := _matrix_product(link, arriving, g) or _loss(link, arriving, g):
        return found

    symbols, words = _rule(box, source, link.position, arriving)
    if g.ndim == 0 and link.part is not None and 0 < abs(g) < np.inf:
        # A scalar arrives, so what leaves is that scalar times the operation's own slope.
        local = _unknown_slope(box, source)
        return Formula(symbols, words, [(arriving, g), (local, link.part / g)])
    return Formula(symbols, words, [(arriving, g)], is_exact=False)


def _has_slopes(box: Box) -> bool:
    op, is_plain = box.node.op, len(box.inner) == 1 and not box.node.params
    return is_plain and isinstance(op, Elementwise) and bool(op.slopes)


def _with_complex_values(link: Link, arriving: str, g: Array) -> Formula:
    """A gradient is ∂L/∂Re + i ∂L/∂Im, so it is multiplied by the conjugate of each slope."""
    box, position = link.target, link.position
    source = box.operands[position]
    factors = [(arriving, g)]
    is_plain = box.builtin != "angle" or len(box.arguments) < 2  # in radians
    if box.builtin in _COMPLEX_RULES and is_complex(source.value.dtype) and is_plain:
        symbols, words = _COMPLEX_RULES[box.builtin]
        symbols = symbols.format(g=arriving, x=source.symbol, out=box.symbol)
        return Formula(symbols, words, factors, is_exact=False)
    if _has_slopes(box):
        found = _elementwise(box, position, arriving, g)
    elif (product := _matrix_product(link, arriving, g)) is not None:
        found = product
    elif box.builtin in _ONLY_MOVE_OR_ADD:
        found = Formula(*_rule(box, source, position, arriving), factors, is_exact=False)
    else:
        words = f"The chain rule through {box.operation}, for the real and the imaginary parts."
        symbols = f"{arriving} pulled back through {box.operation}"
        return Formula(symbols, words, factors, is_exact=False)
    if is_complex(source.value.dtype):
        return found
    words = f"{found.words} {source.symbol} is real, so it takes the real part."
    return found._replace(symbols=f"Re({found.symbols})", words=words, is_exact=False)


def _unknown_slope(box: Box, source: Box) -> str:
    if len(box.operands) == 1 and box.value.shape == source.value.shape == ():
        return f"{box.operation}′({source.symbol})"
    # At the result, ∂L/∂x += ∂L/∂L · ∂L/∂x would go round in a circle.
    return f"∂{box.symbol if box.uses else box.operation}/∂{source.symbol}"


def _elementwise(box: Box, position: int, arriving: str, g: Array) -> Formula:
    op, source = box.node.op, box.operands[position]
    assert isinstance(op, Elementwise)
    rule = op.slopes[position]
    values = [np.asarray(x.value, box.value.dtype) for x in box.operands]
    local = np.asarray(rule if isinstance(rule, int) else rule(*values, box.value))
    written = notation.slope(box, position) or _unknown_slope(box, source)
    slope = f"slope of {box.symbol} along {source.symbol}"
    if is_complex(local.dtype):
        written, local, slope = _conjugate(written), conj(local), f"conjugate of the {slope}"
    symbols = f"{arriving} · {written}"
    words = f"The gradient of {box.symbol}, times the {slope}."
    if op.builtin and op.name in ("maximum", "minimum") and np.any(values[0] == values[1]):
        written = written.replace("]", ", or ½ at a tie]")
        symbols, words = f"{arriving} · {written}", f"{words} At a tie, the two share equally."
    is_broadcast = source.value.size != box.value.size
    if is_broadcast:
        symbols = f"Σ {symbols}"
        words = f"{source.symbol} was broadcast, so it gets the sum over all the places it filled."
    factors = [(arriving, g)] if rule == 1 and g.ndim else [(arriving, g), (written, local)]
    return Formula(symbols, words, factors, is_exact=not is_broadcast)


def _conjugate(written: str) -> str:
    is_bracketed = written.startswith("(") and written.find(")") == len(written) - 1
    return f"conj{written}" if is_bracketed else f"conj({written})"


def _matrix_product(link: Link, arriving: str, g: Array) -> Formula | None:
    """The rule of `a @ b`, or of a linear layer `a @ b.T + bias`."""
    box, position = link.target, link.position
    is_layer = box.builtin == "linear"
    if (
        not (is_layer or box.builtin in ("matmul", "dot"))
        or not 2 <= len(box.operands) <= 2 + is_layer
    ):
        return None
    source = box.operands[position]
    if position == 2:
        if g.ndim == 1:
            return Formula(arriving, "A bias is only added, so its slope is 1.", [(arriving, g)])
        words = f"{source.symbol} was added to every row, so it gets the sum over the rows."
        return Formula(f"Σ {arriving}", words, [(arriving, g)], is_exact=False)

    other = box.operands[1 - position]
    name, value = other.symbol, np.asarray(other.value)
    if not (value.ndim and source.value.ndim) or (is_layer and position and g.ndim < value.ndim):
        return None
    words = f"The slopes along {source.symbol} are the elements of {name} that multiplied it."
    if is_complex(value.dtype):
        name, value = _conjugate(name), conj(value)
    operator = "@"
    if value.ndim == 1:
        operator = "⊗" if g.ndim else "×"
        factors = [(arriving, g), (name, value)][:: -1 if position and not is_layer else 1]
    elif is_layer:
        factors = [(f"({arriving})ᵀ", g.mT) if position else (arriving, g), (name, value)]
    else:
        factors = [(arriving, g), (name + "ᵀ", value.mT)][:: -1 if position else 1]
    try:
        product = (np.matmul if operator == "@" else np.multiply.outer)(*(x for _, x in factors))
    except ValueError:
        return None
    stacked = tuple(range(product.ndim - source.value.ndim))
    total = product.sum(axis=stacked)
    if not _agrees(total if is_complex(source.value.dtype) else total.real, link):
        return None
    symbols = f" {operator.replace('×', '·')} ".join(symbol for symbol, _ in factors)
    return Formula("Σ " * bool(stacked) + symbols, words, factors, operator, not stacked)


def _loss(link: Link, arriving: str, g: Array) -> Formula | None:
    box = link.target
    if box.builtin not in LOSSES or link.position or len(box.operands) < 2:
        return None
    x, t = box.operands[:2]
    target, name = t.value, t.symbol
    if x.value.ndim and target.dtype.kind != "f" and target.shape == x.value.shape[:-1]:
        target, name = np.equal.outer(target, np.arange(x.value.shape[-1])), f"onehot({name})"
    if target.shape not in ((), x.value.shape) or g.shape not in ((), x.value.shape):
        return None
    if not x.value.size or not is_differentiable(x.value.dtype):
        return None
    pattern, slope = LOSSES[box.operation]
    error = slope(x.value, target)
    rows = math.prod(x.value.shape[:-1])
    for n in (1, x.value.size, rows):  # what the reduction divided by
        if _agrees(g * error / n, link):
            written = pattern.format(x=x.symbol, t=name) + f" / {n}" * (n > 1)
            words = "The gradient is the error: how far each prediction lies from its target."
            return Formula(f"{arriving} · {written}", words, [(arriving, g), (written, error / n)])
    return None


def _agrees(expected: Array, link: Link) -> bool:
    """Whether a textbook formula gives the real figures. An operation's name does not prove it."""
    part = link.part
    return part is not None and figures.agree(expected, part)


def _rule(box: Box, source: Box, position: int, g: str) -> tuple[str, str]:
    operation, x, out = box.builtin, source.symbol, box.symbol
    is_alone = len(box.operands) == 1
    is_masked = any(node.op is where for node in box.inner)
    is_masked &= not operation.endswith("pool2d")  # those masks are its own
    if operation == "clip":  # its masks are its own, but `x` might be a bound
        is_masked = box.arguments[:1] != [0]
    if operation in _RULES and is_alone and not is_masked and source.value.size:
        n = source.value.size // max(box.value.size, 1)
        symbols, words = _RULES[operation]
        return symbols.format(g=g, x=x, out=out, n=n), words.format(n=n)
    if operation == "index" and position == 0:
        key = notation.subscript(box) if len(box.inner) == 1 else ""
        place = f"at [{key}]" if key else "where it was read"
        return f"{g}, placed {place}", "Elements that were not read get 0."
    if operation == "pick" and len(box.inner) == 1 and len(box.operands) == 2:
        labels = box.operands[1].symbol
        return f"{g}, placed at {labels} in each row", "The other classes were not read, and get 0."
    if key := notation.assigned(box):
        if position:
            return f"({g})[{key}]", "What was written takes the gradient of the place it went to."
        return f"{g}, with 0 at [{key}]", "What was overwritten no longer counts."
    if operation in MOVES and is_alone:
        return f"{g}, arranged like {x}", "Elements only moved, so their gradients move back."
    if operation in JOINS:
        return f"its own part of {g}", f"{x} is one piece of {out}, and takes that piece back."
    if operation == "where" and len(box.inner) == 1:
        return f"{g} · [{x} was chosen]", "The branch that was not chosen gets 0."
    if box.node.op is taken:
        return g, "The gradient goes to the branch that was taken."
    return f"{g} · {_unknown_slope(box, source)}", f"The chain rule through {box.operation}."
