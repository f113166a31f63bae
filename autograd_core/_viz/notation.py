"""Operations and their slopes, written the way a textbook writes them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core import Node, Scope, ancestors, read, running, select, wrap
from .._numpy_api.tensor import Tensor
from .._ops.elementwise import Elementwise
from . import figures
from .blocks import bookkeeping
from .inside import choose, taken
from .model import Box, Kind

# How tightly a term binds: a looser one needs brackets inside a tighter one.
SIGNED, SUM, PRODUCT, POWER, ATOM = range(5)
_INFIX = {
    "add": (" + ", SUM),
    "subtract": (" − ", SUM),
    "multiply": (" · ", PRODUCT),
    "chain": (" · ", PRODUCT),
    "divide": (" / ", PRODUCT),
    "matmul": (" @ ", PRODUCT),
}
_COMPARISONS = {
    "equal": "=",
    "not_equal": "≠",
    "less": "<",
    "less_equal": "≤",
    "greater": ">",
    "greater_equal": "≥",
}
_REDUCTIONS = {"sum", "mean", "max", "min", "prod"}
_UNCHANGED = {"astype", "copy", "identity", "nonnegative"}  # wherever the function is defined
_RAISED = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_MOST_OPERANDS = 4
_LONGEST_SLOPE = 12  # operations

# Slopes whose rule is arranged for accuracy, and no longer looks like the one that students know.
_FAMILIAR_SLOPES = {
    "tanh": ["(1 − {out}²)"],
    "sigmoid": ["{out} · (1 − {out})"],
    "relu": ["[{x} > 0]"],
    "sqrt": ["1 / (2 · {out})"],
    "arctan": ["1 / (1 + {x}²)"],
    "arctan2": ["{y} / ({x}² + {y}²)", "(−{x} / ({x}² + {y}²))"],
    "reciprocal": ["(−1 / {x}²)"],
    "divide": ["1 / {y}", "(−{x} / {y}²)"],
    "hypot": ["{x} / {out}", "{y} / {out}"],
    "maximum": ["[{x} is the larger]", "[{y} is the larger]"],
    "minimum": ["[{x} is the smaller]", "[{y} is the smaller]"],
}


class Term(NamedTuple):
    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def numeral(text: str) -> Term:
    if text.endswith("j") and figures.needs_brackets(text[1:]):  # it has two parts
        return Term(f"({text})")
    return Term(text, SIGNED if text.startswith("-") else ATOM)


def term(box: Box) -> Term:
    if box.kind is Kind.CONSTANT:
        return numeral(box.symbol)
    reads_as_formula = re.search(r"[-+−·*/@^]", re.sub(r"\(.*?\)|\[.*?\]|<.*?>", "", box.symbol))
    return Term(box.symbol, SIGNED if reads_as_formula else ATOM)


def derivative(objective: str, box: Box) -> str:
    """Such as ∂L/∂x, or ∂L/∂(x+1) for a name that reads as a formula."""
    return f"∂{objective}/∂{term(box).within(ATOM)}"


def applied(name: str, terms: Sequence[Term]) -> Term:
    """The operation `name` on `terms`.

    >>> applied("multiply", [applied("add", [Term("a"), Term("b")]), Term("c")]).text
    '(a + b) · c'
    """
    if len(terms) == 2:
        a, b = terms
        if name in _INFIX:
            sign, binding = _INFIX[name]
            is_associative = name in ("add", "multiply", "chain")
            return Term(
                a.within(binding) + sign + b.within(binding + (not is_associative)), binding
            )
        if name in _COMPARISONS:
            return Term(f"[{a.text} {_COMPARISONS[name]} {b.text}]")
        if name == "power":
            if b.text.removeprefix("-").isdecimal():
                return Term(a.within(ATOM) + b.text.translate(_RAISED), POWER)
            return Term(f"{a.within(ATOM)}^{b.within(ATOM)}", POWER)
    if len(terms) == 1:
        if name == "square":
            return Term(terms[0].within(ATOM) + "²", POWER)
        if name == "negative":
            return Term("−" + terms[0].within(PRODUCT), SIGNED)
        if name == "absolute":
            return Term(f"|{terms[0].text}|")
    return called(name, terms)


def called(name: str, terms: Sequence[Term]) -> Term:
    """The same as a function call, whatever the name."""
    listed = [x.text for x in terms[:_MOST_OPERANDS]] + ["…"] * (len(terms) > _MOST_OPERANDS)
    return Term(f"{name}({', '.join(listed)})")


def expression(box: Box, terms: Sequence[Term] | None = None) -> str:
    """How `box` is computed from its operands, or from `terms` in their place."""
    terms = terms or [term(operand) for operand in box.operands[: _MOST_OPERANDS + 1]]
    params = box.node.params
    if box.is_block_result:
        return _result_of(box.operands[0], box.result_key)
    if box.node.op is choose:
        return f"{terms[1].text} if {terms[0].text} else {terms[2].text}"
    if box.node.op is taken:
        return f"{terms[1].text}, as {terms[0].text} is {str(bool(box.operands[0].value)).lower()}"
    if len(box.inner) == 1:
        if box.builtin == "index":
            return f"{terms[0].text}[{subscript(box) or ', '.join(x.text for x in terms[1:])}]"
        if box.builtin == "transpose" and params.get("axes") == (1, 0):
            return terms[0].text + "ᵀ"
    if key := assigned(box):
        return f"{terms[0].text} with [{key}] = {terms[1].text}"
    first = box.inner[-1]
    axes = first.params.get("axes", ())
    if box.arguments and (box.builtin not in _REDUCTIONS or len(box.operands) > 1):
        shown = dict(enumerate(terms))
        terms = [
            shown.get(x, Term("…")) if isinstance(x, int) else numeral(x) for x in box.arguments
        ]
        for place, keyword in box.keywords.items():
            terms[place] = Term(f"{figures.legible(keyword)}={terms[place].text}")
    elif box.builtin in _REDUCTIONS and 0 < len(axes) < first.inputs[0].value.ndim:
        terms = [*terms, Term(f"axis={axes[0] if len(axes) == 1 else axes}")]
    text = (applied if box.builtin else called)(box.operation, terms).text
    return text if box.result_key is None else f"{text}[{figures.legible(repr(box.result_key))}]"


def _result_of(whole: Box, index: int) -> str:
    """One result of a loop, a branch or a checkpoint, in the terms of what is drawn inside it."""
    op = whole.node.op
    if index < bookkeeping(op):
        return "the number of steps" if index else "the last test"
    assert whole.block is not None
    symbol = whole.block.outputs[index].symbol
    if index < op.states:
        return f"last {symbol}" if op.length else "the first state"
    if hasattr(op, "length"):
        return f"{symbol} of every step"
    is_inner = whole.block.outputs[index].inner
    return symbol + whole.suffix if is_inner else symbol


def subscript(box: Box) -> str:
    """The basic index that `box` applies, as it is typed."""
    return ", ".join(map(_key_entry, box.node.params.get("key", ())))


def assigned(box: Box) -> str:
    """The index, if `box` is a plain `t[index] = value`."""
    is_plain = len(box.inner) == 1 and len(box.operands) == 2
    return subscript(box) if box.builtin == "assign" and is_plain else ""


def _key_entry(entry: Any) -> str:
    if not isinstance(entry, slice):
        return "..." if entry is Ellipsis else str(entry)
    bounds = ["" if n is None else str(n) for n in (entry.start, entry.stop, entry.step)]
    return ":".join(bounds if bounds[2] else bounds[:2])


def slope(box: Box, position: int) -> str | None:
    """A slope of an elementwise box in symbols, read off the rule that computes it."""
    op = box.node.op
    assert isinstance(op, Elementwise)
    rule = op.slopes[position]
    if isinstance(rule, int):
        return "(−1)" if rule < 0 else str(rule)
    if op.builtin and op.name in _FAMILIAR_SLOPES:
        names = dict(zip("xy", (term(x).within(ATOM) for x in box.operands), strict=False))
        return _FAMILIAR_SLOPES[op.name][position].format(out=box.symbol, **names)

    with running(Scope("step_through", differentiates=False)) as scope:
        known: dict[Node, Term] = {}
        stand_ins = []
        for operand in (*box.operands, box):
            value = box.value.dtype.type(operand.value if operand.kind is Kind.CONSTANT else 0.5)
            if operand.kind is not Kind.CONSTANT:  # constants stay numbers, so 3 - 1 shows as 2
                node = Node(value, frozenset({scope}))
                known[node], value = term(operand), wrap(node)
            stand_ins.append(value)
        try:
            found = rule(*stand_ins)
        except Exception:  # a user's slope may work only on arrays, or only at its real inputs
            return None
    root = read(found) if isinstance(found, Tensor) else Node(found)
    nodes = ancestors([root], lambda node: True)
    steps = [node for node in nodes if node.op is not None]
    if len(steps) > _LONGEST_SLOPE or any(node.op is select for node in steps):
        return None
    if not all(map(_reads_well, steps)):
        return None
    for node in nodes:
        if node not in known:
            known[node] = _written(node, [known[source] for source in node.inputs])
    return known[root].within(PRODUCT)


def _reads_well(node: Node) -> bool:
    """Guards for edge cases and private helpers would only puzzle a reader."""
    name = node.op.name
    if (
        not node.op.builtin
        or name in _UNCHANGED
        or name in _COMPARISONS
        or name == "one_minus_square"
    ):
        return True
    return not node.params and "_" not in name and name not in ("where", "direction")


def _written(node: Node, terms: list[Term]) -> Term:
    if node.op is None:
        return numeral(figures.constant(node.value) if node.value.ndim == 0 else "…")
    name = node.op.name
    if not node.op.builtin:
        return called(figures.legible(name), terms)
    if name in _UNCHANGED or (name == "power" and terms[1].text == "1"):
        return terms[0]
    if name == "one_minus_square":
        return applied("subtract", [Term("1"), applied("square", terms)])
    if name == "multiply" and terms[0] == terms[1]:
        return applied("square", terms[:1])
    return applied(name, terms)
