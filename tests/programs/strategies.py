"""Random programs, written one statement at a time. A statement is kept if NumPy can run it."""

import contextlib
import itertools
import random
import re
import textwrap
import warnings

import numpy as np
from hypothesis import strategies as st

from .program import Data, Program
from .python_control import PythonControl

FLOATS = ["np.float64", "np.float64", "np.float32", "np.float32", "np.float16"]
INTEGERS = ["np.int64", "np.int8", "np.uint8", "np.int32", "np.uint32", "np.uint64", "np.bool_"]
SHAPES = [(3, 3), (3,), (2, 3), (3, 2), (4,), (4, 4), (1, 3), (2, 3, 3), (24, 24)]
LITERALS = ["2", "0.5", "-1.25", "1", "0", "0.3", "-3", "True", "1.0", "np.float32(0.75)"]
OUTSIDE_NUMBERS = ["GAIN", "shift", "config.rate", 'options["scale"]']

# In a template, a field is drawn anew at each place, but for {x}: that is one array throughout.
VIEWS = """
{x}[{key}] | {x}[{key}] | {x}[{key}] | {x}.T | {x}.ravel() | {x}.reshape(-1) | {x}.T.reshape(-1)
{x}.reshape({x}.shape[::-1]) | {x}.reshape(-1, 1) | np.swapaxes({x}, 0, -1) | np.flip({x}, {axis})
{x}.diagonal() | np.einsum("ii->i", {x}) | {x}.reshape(-1)[::{x}.shape[-1] + 1] | np.squeeze({x})
{x}.ravel("F") | np.split({x}, [1], {axis})[1] | np.moveaxis({x}, 0, -1) | np.atleast_2d({x}) | {x}
np.astype({x}, {x}.dtype, copy=False) | np.broadcast_to({x}, (2, *{x}.shape)) | list({x})[-1]
{x}[{key}].T | {x}.T[{key}].ravel() | np.expand_dims({x}, {axis}) | np.rot90({x}) | {x}.real
"""
VALUES = """
{x} {op} {scalar} | {scalar} {op} {x} | {x} * ({scalar} {op} {number}) | {x} {test} {scalar}
{x} * {scalar} | ({scalar} {test} {number}) * {x} | np.{binary}({scalar}, {x})
{x} {op} {like} | {x} {op} {like} | {like} {op} {x} | {x} {op} {outside} | {outside} {op} {x}
{x} * {like} + {like} | {x} / (abs({like}) + 1) | {x} {test} {like} | {mask} | -{x} | {x} ** 2
np.{unary}({x}) | np.{unary}({x} {op} {like}) | np.sqrt(abs({x}) + 1) | np.log1p({x} * {x})
np.{binary}({x}, {like}) | np.where({mask}, {like}, {like}) | np.clip({x}, -1, {number})
{x} // 2 | {x} % 3 | {mask} & {mask} | ~{mask} | {x}.astype({dtype}) | {x}.copy() | {x}.flatten()
{x}.copy("K") | np.zeros_like({x}) | np.full_like({x}, abs({number})) | {x}[{indices}]
{x}.{reduce}() | {x}.{reduce}({axis}) | np.{reduce}({x}, {axis}, keepdims=True)
np.sum({x}, where={mask}) | np.cumsum({x}, {axis}) | np.sort({x}, {axis}) | np.diff({x})
{x} @ {array} | {x} @ {x}.T | np.dot({array}, {x}) | np.outer({x}[{key}], {array}[{key}])
np.einsum("...i,...i", {x}, {array}) | np.vecdot({x}, {array}) | np.trace({x}) | np.tril({x})
np.concatenate([{x}, {array}], {axis}) | np.stack([{x}, {like}], {axis}) | np.roll({x}, 1, {axis})
{x} * {array}.{reduce}() | {x}[{index}] | np.pad({x}, 1) | np.tile({x}, 2) | sum({x}) | +{x}
np.take({x}, [1, 0], {axis}) | np.append({x}, {number}) | np.cumprod({x}, {axis})
"""
NUMBERS = """
{scalar} {op} {number} | {number} {op} {scalar} | {scalar} {test} {number} | -{scalar}
({scalar} {test} {number}) {op} ({scalar} {test} {number}) | {scalar} / (abs({number}) + 1)
{scalar} ** 2 | {scalar} // 2 | {scalar} % 3 | abs({scalar}) | np.{unary}({scalar})
np.{binary}({scalar}, {number})
"""
WRITES = """
{x}[{key}] = {like} | {x}[{key}] = {array}[{key}] | {x}[{key}] = {x}[{key}] | {x}[...] = {like}
{x}[{key}] {op}= {like} | {x}[{key}] {op}= {x}[{key}] | {x} {op}= {like} | {x} {op}= {like}
{x} {op}= {outside} | {x} /= abs({like}) + 1 | {x}[1:] {op}= {x}[:-1] | {x}[...] = {x}[::-1]
{x} {op}= {x}.T | {x}[{mask}] = {number} | {x}[{indices}] = {number} | {x}[{indices}] {op}= {number}
{x}[{indices}] = {x}[{indices}] | {x}[0], {x}[-1] = {x}[-1], {x}[0] | {x}.T[{key}] {op}= {number}
np.{binary}({like}, {x}, out={x}) | np.{unary}({array}, out={x}) | {x}.ravel()[{key}] = {number}
np.{binary}({x}, {like}, out={x}, where={mask}) | np.copyto({x}, {like}, where={mask})
np.add.at({x}, {indices}, {number}) | np.fill_diagonal({x}, {number}) | {x}.fill({number})
{x}.flat[1] = {number} | np.cumsum({x} {op} {like}, {axis}, out={x}) | {x} @= {array} | {x}.sort()
np.sum({x}[None] * {like}, 0, out={x}) | np.put({x}, [0, -1], {number})
{x}[{mask}] = {x}.mean() | np.putmask({x}, {mask}, {x} * {x}) | np.clip({x}, -1, 1, out={x})
{x}[{index}] {op}= {number} | {scalar} {op}= {number}
"""
BLOCKS = [
    "for i in range(1, min(len({x}), 3)):\n    {x}[i] {op}= {x}[i - 1] * {number}",
    "for row in {x}[:3]:\n    row {op}= {number}",
    'for _ in range(options["steps"]):\n{write}',
    "for _ in range(2):\n{write}\n{write}",
    "if config.flag:\n{write}\nelse:\n{write}",
]
OUTSIDE_WRITES = "total[:{x}.size] += {x}.ravel() | weight[1:] *= {number}"
CHANGES = {
    "GAIN": ["GAIN = {literal}"],
    "shift": ["set_shift({literal})"],
    "config.rate": ["config.rate = {literal}", "config = SimpleNamespace(rate=2.0, flag=True)"],
    "config.flag": ["config.flag = not config.flag"],
    '"scale"': ['options["scale"] = {literal}', "options.update(scale={literal})"],
    '"steps"': ['options["steps"] += 1', "options = dict(options, steps=0)"],
    "TABLE": ["TABLE[0] = {literal}", "TABLE *= -1", "TABLE = TABLE.astype(np.float32)"],
    "weight": ["weight[:2] = {literal}", "weight *= 0.5", "weight = tensor(TABLE)"],
    "total": ["total[...] = 0"],
}
WORDS = {
    "op": ["+", "*", "-"],
    "test": [">", "<", ">=", "<=", "==", "!="],
    "unary": ["tanh", "sin", "exp", "abs", "square", "negative", "floor", "sign"],
    "binary": ["add", "multiply", "subtract", "maximum", "minimum"],
    "reduce": ["sum", "mean", "max", "min", "prod", "var", "any", "argmax"],
    "axis": ["0", "-1"],
    "key": "1: | 0 | :-1 | ::-1 | ::2 | -1 | :, 0 | ..., 1: | 1:, :-1 | ..., ::-1 | 0, 1 | None",
    "indices": ["[0, -1]", "[1, 1]", "[1, 0]", "np.array([0, 0, 1])", "([0, 1], [1, 0])"],
    "index": ["{x}.sum(0).argmax() % len({x})", "np.argsort({x}.ravel())[:2] % len({x})"],
    "literal": LITERALS,
    "mask": ["({x} {test} {number})", "({x} > 0.3)", "({x} < {like})"],
}
REJECTED = (ArithmeticError, IndexError, NameError, TypeError, ValueError, Warning)


def options(table):
    return re.split(r" \| |\n", table.strip()) if isinstance(table, str) else table


class Writer:
    """Writes one program."""

    sizes = (3, 14)  # the least and the most statements

    def __init__(self, seed, for_gradients, writes_outside):
        self.choose = choose = random.Random(seed).choice
        self.for_gradients = for_gradients
        self.dtypes = [choose(FLOATS), choose(FLOATS), choose(FLOATS + INTEGERS * 2)]
        self.kinds = [WRITES] * 5 + [VIEWS] * 3 + [VALUES] * 4 + [NUMBERS, BLOCKS]
        self.kinds += [OUTSIDE_WRITES] * writes_outside
        # grad and vmap only warn of a write to arguments that overlap, so they get fewer of those.
        self.may_alias = [True] if writes_outside else [False, False, False, True]
        self.seed, self.body, self.numbers = seed, (), itertools.count()
        self.setup = self.arguments()
        self.names = [line.split()[0] for line in self.setup]
        self.values = self.run(self.body, self.names)

    def arguments(self):
        lines, shape = [], self.choose(SHAPES)
        for name in "abc"[: self.choose([2, 1, 3])]:
            is_first = not lines
            dtype = self.dtypes[0] if is_first and self.for_gradients else self.choose(self.dtypes)
            own = shape if is_first else self.choose([shape, shape, shape[-1:], shape[::-1]])
            *rest, last = own
            forms = [f"data.array({own}, {dtype})"] * 2 + [
                f"data.array({(*rest, 2 * last)}, {dtype})[..., ::2]",
                f"data.array({(*rest, last + 1)}, {dtype})[..., 1:]",
                f"data.array({own}, {dtype})[..., ::-1]",
            ]
            if rest:
                forms += [f"data.array({(*rest[:-1], last, rest[-1])}, {dtype}).mT"] * 2
            if not is_first and self.choose(self.may_alias):
                forms.append(self.choose(["a", "a[..., ::-1]", "a[..., 1:]"]))
            lines.append(f"{name} = {self.choose(forms)}")
        for name in "st"[: self.choose([0, 1, 2, 2])]:
            kind = self.choose(["float", "float", "float", "int", "bool", *self.dtypes])
            lines.append(f"{name} = data.number({kind})")
        return tuple(lines)

    def run(self, body, names):
        loaded = Program(self.setup, body, tuple(names)).load(control=PythonControl(tries_all=True))
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            values = loaded["f"](*loaded["arguments"](Data(self.seed)))
        for value in values:
            if np.size(value) > 2000 or not np.size(value):
                raise ValueError("too large, or empty")
            if np.asarray(value).dtype.kind == "f" and not np.all(np.abs(value) < 1000):
                raise ValueError("it could overflow in float16")
        return dict(zip(names, values, strict=True))

    def variables(self, test):
        return [name for name, value in self.values.items() if test(value)]

    def may_write(self, array):
        return array.flags.writeable  # by an oversight, NumPy lets a few calls write regardless

    def fill(self, template, x=None, is_written=False):
        allowed = self.variables(lambda v: np.ndim(v) and (not is_written or self.may_write(v)))
        x = x or self.choose(allowed)
        return re.sub(r"\{(\w+)\}", lambda field: self.field(field[1], x), template)

    def field(self, kind, x):
        shape = self.values[x].shape
        scalars = self.variables(lambda value: not isinstance(value, np.ndarray))
        if kind == "x":
            return x
        if kind == "write":
            return textwrap.indent(
                self.fill(self.choose(options(WRITES)[:-1]), is_written=True), "    "
            )
        if kind == "like":
            fitting = self.variables(lambda v: np.shape(v) == shape[len(shape) - np.ndim(v) :])
            return self.choose([self.choose(fitting)] * 2 + [self.field("number", x)])
        if kind == "number":
            return self.choose(self.choose([scalars or LITERALS] * 2 + [LITERALS, OUTSIDE_NUMBERS]))
        drawn = {
            "array": self.variables(np.ndim),
            "scalar": scalars or ["missing"],
            "dtype": self.dtypes,
            "outside": [f"TABLE[:{shape[-1]}]", f"weight[:{shape[-1]}]", *OUTSIDE_NUMBERS[:2]],
        }
        return self.fill(self.choose(options(drawn.get(kind) or WORDS[kind])), x)

    def add_statement(self):
        kind = self.choose(self.kinds)
        for _ in range(4):
            with contextlib.suppress(*REJECTED):
                return self.append(*self.statement(kind))

    def statement(self, kind):
        """Its text, and the variables that it adds."""
        line = self.fill(self.choose(options(kind)), is_written=kind is WRITES)
        if kind not in (VIEWS, VALUES, NUMBERS):
            return line, []
        name = self.new_name("v")
        return f"{name} = {line}", [name]

    def new_name(self, letter):
        return f"{letter}{next(self.numbers)}"

    def append(self, line, names):
        self.values = self.run((*self.body, line), [*self.values, *names])
        self.body += (line,)

    def results(self):
        return tuple(self.values)

    def program(self, statement_seeds):
        for seed in statement_seeds:
            self.choose = random.Random(f"{self.seed} {seed}").choice
            self.add_statement()
        text = "\n".join(self.body)
        changes = [line for word, lines in CHANGES.items() if word in text for line in lines]
        chosen = [self.fill(self.choose(changes)) for _ in range(2)] if changes else []
        return Program(self.setup, self.body, self.results(), tuple(chosen), self.seed)


@st.composite
def programs(draw, for_gradients=False, writes_outside=False, kind=Writer):
    """Programs by this `kind` of writer. With `for_gradients`, `a` is floating-point.

    Each statement comes from one drawn seed. Drawing every choice gave many near copies of a few
    programs. A failure still shrinks, by losing statements.
    """
    # Hypothesis also draws constants that it finds in the source. None lies in this range, so an
    # edit elsewhere does not change the programs.
    seeds = st.integers(3**21, 3**21 + 10**7)
    writer, (least, most) = kind(draw(seeds), for_gradients, writes_outside), kind.sizes
    return writer.program(draw(st.lists(seeds, min_size=least, max_size=most, unique=True)))
