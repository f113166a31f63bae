"""`ag.to_c`: traces a function of one array, and gives it as portable C."""

import re
from collections.abc import Callable
from typing import Any

from .._compiler.backends.c.export import portable_source
from .._compiler.passes.nested import optimize
from .._compiler.program import Program
from .._core import Node
from .._numpy_api.tensor import as_tensor
from .._transforms.no_grad import no_grad
from .arguments import describe
from .capture import Capture, Uncompilable


def to_c(f: Callable[[Any], Any], example: Any, name: str = "predict") -> str:
    """Portable C99 for `int name(const T *input, U *output)`, which computes `f` of one array.

    Shapes and types are those of `example`, and outside tensors are frozen as they are now. The
    code needs only the C library. It returns 0, or 1 where `f` would raise, as for a bad index.

    >>> "int twice(const double *input, double *output)" in to_c(lambda x: 2 * x, [1.0], "twice")
    True
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name={name!r} is not a C identifier. Use letters, digits and _.")
    array = as_tensor(example).numpy()
    try:
        with no_grad():
            capture = Capture(f, describe((array,), {}, ()))
            capture.guard(is_suspect=False)
    except Uncompilable as reason:
        raise ValueError(f"ag.to_c cannot export this: {reason}.") from None
    traced = capture.trace
    if (failure := traced.tracer.scope.failure) is not None:
        raise ValueError(
            f"ag.to_c: the function caught {failure}, so only the handler's branch would "
            "be exported. Give an example that raises no error."
        )
    if traced.structure is not None or not isinstance(traced.results[0], Node):
        raise TypeError("to export a function, it must return one array computed from its input.")
    if traced.assigned or any(use.is_written for use in traced.values):
        raise ValueError(
            "a function that draws random numbers or writes to a tensor cannot be exported. "
            "Export only what computes the output, such as a model in eval mode."
        )

    (result,) = traced.results
    weights = {slot: use.before for slot, use in enumerate(traced.values, 2) if use.before}
    inputs = {0: traced.data[0], **weights}
    function = optimize(traced.function(inputs.values(), [result]))
    return portable_source(Program(function, inputs, [1], set()), weights, name)
