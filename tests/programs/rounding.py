"""How far rounding can move a program's results, measured by running it with simulated errors.

Each operation gets operands and a result that are off by a random few units in the last place.
The errors are factors that depend on the seed alone, so they move a derivative as rounding does.
"""

import ast
import functools
import operator

import numpy as np

ULPS = 2  # the size of a simulated error
SAMPLES = 24
MARGIN = 4  # a tolerance is this many times the largest deviation among the samples

INEXACT = (
    "tanh sin exp sqrt log1p square add subtract multiply sum mean prod var cumsum cumprod dot "
)
INEXACT += "outer vecdot trace diff"
SELECTING = "maximum minimum max min argmax argsort clip sort floor"
OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow",
    ast.MatMult: "matmul", ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Gt: "gt", ast.Lt: "lt",
    ast.GtE: "ge", ast.LtE: "le",
}  # fmt: skip


def is_float(x):
    return isinstance(x, float | np.floating | np.ndarray) and np.result_type(x).kind == "f"


def wide(x):
    return x.astype(np.float64, copy=False) if is_float(x) and type(x) is not float else x


class _Instrument(ast.NodeTransformer):
    """Turns `a + b` into `rounded(operator.add, a, b)`, and calls likewise."""

    @staticmethod
    def call(function, *args, keywords=()):
        if isinstance(function, str):
            function = ast.parse(function, mode="eval").body
        return ast.Call(ast.Name("rounded", ast.Load()), [function, *args], list(keywords))

    def visit_BinOp(self, node):
        self.generic_visit(node)
        name = OPERATORS.get(type(node.op))
        return self.call(f"operator.{name}", node.left, node.right) if name else node

    def visit_Compare(self, node):
        self.generic_visit(node)
        name = OPERATORS.get(type(node.ops[0]))
        return self.call(f"operator.{name}", node.left, *node.comparators) if name else node

    def visit_AugAssign(self, node):
        first = []
        if isinstance(node.target, ast.Subscript):  # the index is evaluated only once
            first = ast.parse("key = np.s_[0]").body
            first[0].value.slice = node.target.slice
            node.target.slice = ast.Name("key", ast.Load())
        old = ast.parse(ast.unparse(node.target), mode="eval").body
        new = self.call(f"operator.i{OPERATORS[type(node.op)]}", old, self.visit(node.value))
        return [*first, ast.Assign([node.target], new)]

    def visit_Call(self, node):
        text = ast.unparse(node)
        self.generic_visit(node)
        name = getattr(node.func, "attr", "")
        if text.endswith(".sort()"):
            return node
        if name == "at":  # its target is both an operand and the result
            error = self.call("operator.imul", node.args[0], ast.Constant(True))
            return ast.Tuple([error, node, error], ast.Load())
        if name not in f"{INEXACT} {SELECTING}".split() and not text.startswith("np.einsum('..."):
            return node
        is_method = ast.unparse(node.func.value) != "np"
        operands = [node.func.value] * is_method + node.args
        return self.call(f"np.{name}", *operands, keywords=node.keywords)


@functools.lru_cache(4)
def _instrumented(source, name, mode):
    return compile(ast.fix_missing_locations(_Instrument().visit(ast.parse(source))), name, mode)


class Rounding:
    """Runs operations with errors: of `epsilon` in float64, or else of each result's own dtype."""

    def __init__(self, seed, epsilon=None):
        self.random, self.epsilon = np.random.default_rng(seed), epsilon
        self.coarsest = np.finfo(float).eps

    def load(self, program):
        return program.load(compiled=_instrumented, rounded=self, operator=operator)

    def moved(self, x, size):
        if not is_float(x) or not size:
            return x
        return wide(x) * (1 + size * self.random.uniform(-1, 1, np.shape(x) or None))

    def __call__(self, function, *args, **options):
        if self.epsilon is not None:
            args = [wide(x) for x in args]
        before = [x.copy() if isinstance(x, np.ndarray) else x for x in args]
        result = function(*args, **options)  # this one decides dtype, layout and aliasing
        floats = [np.finfo(np.result_type(x)).eps for x in (result, *args) if is_float(x)]
        self.coarsest = max([self.coarsest, *floats])
        if self.epsilon is not None:
            result, size = wide(result), ULPS * self.epsilon
        elif is_float(result) and function.__name__ not in SELECTING.split():
            size = ULPS * float(floats[0])
        else:
            return result
        if not floats or not size or not np.size(result):
            return result
        if function.__name__ not in SELECTING.split():  # the errors of a sum's terms add up
            size *= (
                max(1, np.size(args[-1 if isinstance(args[0], str) else 0]) / np.size(result))
                ** 0.5
            )
        if "out" in options:
            options["out"] = options["out"].astype(float)
        exponent = function is operator.pow
        operands = [x if exponent and i else self.moved(x, size) for i, x in enumerate(before)]
        noisy = self.moved(function(*operands, **options), size)
        if not isinstance(result, np.ndarray):
            return type(result)(noisy)
        result[...] = noisy
        return result
