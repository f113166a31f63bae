"""A test program: Python source for a function, its arguments and the values outside it."""

import textwrap
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

import autograd_core as ag

from .python_control import PythonControl

OUTSIDE = """\
GAIN = 1.5
TABLE = np.linspace(-1.1, 1.3, 30)
config = SimpleNamespace(rate=0.75, flag=True)
options = {"scale": -0.5, "steps": 2}
weight = tensor(np.linspace(0.9, -1.2, 30).astype(np.float32))
total = tensor(np.zeros(30))
"""

TEMPLATE = """\
def arguments(data):
{setup}
    return {names},

def build(shift):
    def set_shift(value):
        nonlocal shift
        shift = value

    def f({names}):
{body}
        return {results},

    return f, set_shift

f, set_shift = build(0.25)
"""


@dataclass(frozen=True)
class Program:
    setup: tuple[str, ...]  # an assignment for each argument
    body: tuple[str, ...]
    results: tuple[str, ...]
    changes: tuple[str, ...] = ()  # one is run before each later call
    seed: int = 0

    @property
    def source(self):
        return OUTSIDE + TEMPLATE.format(
            setup=textwrap.indent("\n".join(self.setup), " " * 4),
            names=", ".join(line.split()[0] for line in self.setup),
            body=textwrap.indent("\n".join(self.body), " " * 8),
            results=", ".join(self.results),
        )

    def __repr__(self):
        changes = "".join(f"# before a later call: {line}\n" for line in self.changes)
        return f"\n{self.source}{changes}# seed: {self.seed}\n"

    def _repr_pretty_(self, printer, cycle):  # or Hypothesis would print the fields
        printer.text(repr(self))

    def load(self, tensor=np.array, compiled=compile, **names):
        """The globals of a new copy. By default its tensors are arrays, and its loops Python's."""
        names.setdefault("control", ag if tensor is ag.tensor else PythonControl())
        names |= {"np": np, "SimpleNamespace": SimpleNamespace, "tensor": tensor}
        names["__name__"] = "program"
        exec(compiled(self.source, "<program>", "exec"), names)
        return names

    def widened(self):
        """The same program, with float64 in place of the narrower floats."""

        def widen(lines):
            return tuple(
                x.replace("float16", "float64").replace("float32", "float64") for x in lines
            )

        return replace(self, body=widen(self.body))


class Data:
    """Seeded values for the arguments. `convert` is applied to each array or number drawn."""

    def __init__(self, seed, batch=(), convert=lambda x: x):
        self.random, self.batch, self.convert = np.random.default_rng(seed), batch, convert
        self.made = []

    def _values(self, shape, dtype):
        kind = np.dtype(dtype).kind
        if kind == "f":
            return self.random.uniform(-2, 2, shape).astype(dtype)
        low, high = {"b": (0, 2), "u": (0, 7), "i": (-4, 5)}[kind]
        return self.random.integers(low, high, shape).astype(dtype)

    def _keep(self, value):
        self.made.append(self.convert(value))
        return self.made[-1]

    def array(self, shape, dtype):
        return self._keep(self._values((*self.batch, *shape), dtype))

    def number(self, kind):
        return self._keep(kind(self._values((), kind)))
