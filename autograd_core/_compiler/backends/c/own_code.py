"""C that an operation brings with it, as a user's does. Each piece becomes a function of its own.

That keeps its names apart from the generated ones, and lets it be compiled alone, so that an error
can name the operation.
"""

import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple

from ...._ir.function import Value
from ...._ops.elementwise import Elementwise
from ...._ops.results import each
from ...passes.schedule import Step
from .build import CompilerError, library
from .kernel import Kernel, c_type, comment_text, suffix

INCLUDES = "#include <math.h>\n#include <stdint.h>"


class Definition(NamedTuple):
    operation: str
    symbol: str
    text: str


def definition(value: Value) -> Definition:
    """The function for an operation whose `code` is a user's expression, or gives statements."""
    if isinstance(value.op, Elementwise):
        dtype, names = value.inputs[0].dtype, "xyz"[: len(value.inputs)]
        words = {"T": c_type(dtype), "f": suffix(dtype), **{name: name for name in names}}
        code = re.sub(r"\{(\w)\}", lambda field: words.get(field[1], field[0]), value.op.code["f"])
        result, body = c_type(dtype), f"return (\n        {code}\n    );"
        parameters = [f"{c_type(dtype)} {name}" for name in names]
    else:
        result, body = "void", value.op.code(*(x.spec for x in value.inputs), **value.params)
        parameters = [f"const {c_type(x.dtype)} *in{n}" for n, x in enumerate(value.inputs)]
        parameters += [f"{c_type(y.dtype)} *out{n}" for n, y in enumerate(each(value.spec))]
        if not isinstance(body, str):
            raise TypeError(
                f"{value.op.name}: c must return C statements as a string, not {body!r}."
            )
    rest = f"({', '.join(parameters)}) {{\n    {body}\n}}"
    symbol = f"user_{hashlib.sha256(rest.encode()).hexdigest()[:12]}"
    return Definition(value.op.name, symbol, f"static inline {result} {symbol}{rest}")


def definitions(steps: Iterable[Step]) -> list[Definition]:
    """Those that the steps call, each once."""
    values = [value for step in steps if step.kind != "host" for value in step.values]
    own = [x for x in values if callable(x.op.code) or (x.op.code and not x.op.builtin)]
    return list({found.symbol: found for found in map(definition, own)}.values())


def own_kernel(step: Step, threads: int) -> Kernel:
    (value,), arguments = step.values, step.reads + step.writes
    call = f"{definition(value).symbol}({', '.join(f'a{i}' for i in range(len(arguments)))});"
    return Kernel(comment_text(value.op.name), arguments, [call], weight=8)


def require_compiling(found: Iterable[Definition]) -> None:
    """Raise for the first definition that does not compile, or `CompilerError` if nothing would."""
    for operation, symbol, text in found:
        try:
            library(f"{INCLUDES}\n{text}\nvoid *used = (void *){symbol};\n", is_strict=True)
        except CompilerError as error:
            library(f"{INCLUDES}\nvoid *used;\n", is_strict=True)
            raise ValueError(
                f"the C code of the operation {operation!r} does not compile. Correct its `c`, "
                f"which may use what <math.h> and <stdint.h> declare. The compiler {error.problem}"
            ) from None
