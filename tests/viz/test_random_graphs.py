"""On random graphs, folding changes no name or count, and every equation that is shown holds."""

import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import autograd_core as ag
import nn

from .graphs import leaf
from .pages import Page

SHAPES = [(), (3,), (3, 3)]
OPERATIONS = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * np.tanh(b),
    "divide": lambda a, b: a / (2 + np.cos(b)),
    "sin": lambda a, b: np.sin(a),
    "sigmoid": lambda a, b: ag.sigmoid(a),
    "relu": lambda a, b: ag.relu(a) + 0.5,
    "square": lambda a, b: np.sin(a) ** 2,
    "matmul": lambda a, b: np.sin(a @ b if a.ndim and b.ndim else a * b),
}
# These have rules in words, so only their figures are checked.
IN_WORDS = {
    "mean": lambda a, b: a.mean() + b,
    "softmax": lambda a, b: ag.softmax(a) if a.ndim else a + b,
    "linear": lambda a, b: nn.Linear(3, 3, dtype=float)(a) if a.ndim else a * 0.5,
    "scan": lambda a, b: ag.scan(lambda s, _: (np.sin(s * b.mean()), None), a, length=3)[0],
}


def programs(operations):
    """Each line has an operation, two earlier values, a name, and how often it is repeated."""
    earlier, name = st.integers(0, 5), st.sampled_from([None, None, "h", "z", "v₁"])
    line = st.tuples(
        st.sampled_from(operations), earlier, earlier, name, st.sampled_from([1, 1, 9])
    )
    shapes = st.lists(st.sampled_from(SHAPES), min_size=2, max_size=3)
    return st.tuples(shapes, st.lists(line, min_size=3, max_size=10))


def run(program):
    shapes, lines = program
    ag.seed(0)
    rng = np.random.default_rng(0)
    leaves = [
        leaf(rng.normal(size=shape), name) for shape, name in zip(shapes, "abw", strict=False)
    ]
    values = list(leaves)
    for operation, first, second, name, repeats in lines:
        a, b = values[-1 - first % len(values)], values[second % len(values)]
        for _ in range(repeats):
            a = (OPERATIONS | IN_WORDS)[operation](a, b)
            a = a.named(name) if name else a
        values.append(a)
    return sum(x.sum() for x in values[len(leaves) :]), leaves


def counts(steps, name):
    """The uses that the steps say they add, and how many they say there are."""
    notes = [x.note for x in steps if x.phase == "backward" and x.name == name]
    found = [re.search(r"\((\d+)(?: to (\d+))? of (\d+)\)", note) for note in notes]
    spans = [range(int(x[1]), int(x[2] or x[1]) + 1) for x in found if x]
    return [n for span in spans for n in span], {x[3] for x in found if x}


@given(programs([*OPERATIONS, *IN_WORDS]), st.integers(10, 40))
def test_folding_changes_no_name_or_count(program, max_nodes):
    result, leaves = run(program)
    whole, folded = (ag.step_through(result, max_nodes=n) for n in (1000, max_nodes))
    assert "folded" not in str(whole)
    names = [x.name for x in whole.steps if x.phase == "forward" and x.name != "scan"]
    assert len(set(names)) == len(names)
    known = {(str(x), x.note) for x in whole.steps}
    for step in folded.steps:
        if not any(re.match(r"\d+ (operation|input)", x or "") for x in (step.name, step.through)):
            assert (str(step), step.note) in known
    for x in leaves:
        if any(step.name == x.name for step in folded.steps):
            assert counts(folded.steps, x.name) == counts(whole.steps, x.name)
    in_page = Page(folded).steps
    lines = {" = ".join(filter(None, [x["formula"], x.get("numbers")])) for x in in_page}
    assert {str(x) for x in whole.steps} <= lines


@given(programs([*OPERATIONS, *IN_WORDS]))
def test_every_equation_of_figures_holds(program):
    page = Page(ag.step_through(run(program)[0]))
    assert page.check_equations() and page.remarks() == []


def evaluated(text, known):
    """The value of a formula as it is written, from those of the symbols in it."""
    values = {}

    def variable(found):
        values[name := f"_{len(values)}_"] = known[found[0]]
        return name

    symbols = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    text = re.sub(rf"(?<![a-z])(?:{symbols})(?![a-z])", variable, text)
    text = re.sub(r"(\S+) ⊗ (\S+)", r"multiply.outer(\1, \2)", text)
    for sign, code in zip("·−[]²ᵀ", ["*", "-", "(", ")", "**2", ".T"], strict=True):
        text = text.replace(sign, code)
    return eval(text, vars(np) | {"sigmoid": ag.sigmoid, "relu": ag.relu}, values)


@given(programs(list(OPERATIONS)))
def test_every_equation_of_symbols_holds(program):
    result, leaves = run(program)
    known = {}
    for step in ag.step_through(result, max_nodes=1000).steps:
        if step.phase == "forward":
            if " = " in step.formula:
                found = evaluated(step.formula.partition(" = ")[2], known)
                np.testing.assert_allclose(found, step.value, 1e-12, err_msg=step.formula)
            known[step.name] = step.value
            continue
        if step.phase == "backward":
            text = step.formula.partition(" += ")[2]
            found = evaluated(
                text.removeprefix("Σ ").removesuffix(", copied to each element"), known
            )
            if text.startswith("Σ "):
                found = found.sum(tuple(range(found.ndim - step.value.ndim)))
            found = np.broadcast_to(found, step.value.shape)
            np.testing.assert_allclose(found, step.value, 1e-9, 1e-12, err_msg=step.formula)
        known[f"∂L/∂{step.name}"] = step.gradient
    result.backward()
    for x in leaves:
        if x.grad is not None:
            np.testing.assert_allclose(known[f"∂L/∂{x.name}"], x.grad.numpy(), 1e-12)
