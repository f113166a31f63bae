"""The errors for code that wants a tensor's bare values. Each names the user's call and one fix."""

from __future__ import annotations

import builtins
import itertools
import sys
from importlib import import_module
from types import FrameType, FunctionType
from typing import Any, NoReturn

import numpy as np

from .._core import Node, Scopes, differentiated, permanent_scopes, read, recording, state
from .callers import Caller, asking_frame, module_of, package_of
from .promotion import tensors_in

_MODULE = "`import autograd_core.numpy as np`"
_IMPORT = f"Write {_MODULE} in place of `import numpy as np`."
_OWN_RULE = "Give the call a derivative rule with ag.custom_vjp."
_SET_VARIABLE = (
    "Set SCIPY_ARRAY_API=1 before SciPy is imported, or give the call a rule with ag.custom_vjp."
)
_USE_TENSOR = "Compute with the tensor itself."
_BRANCH = (
    "Branch with ag.cond(test, if_true, if_false), loop with ag.while_loop, choose between "
    "values with np.where(test, a, b), and write &, | and ~ for and, or and not."
)
_CONVERSIONS = ("conversion to a NumPy array", "float()", "complex()")
_INDEXING = ("BINARY_SUBSCR", "[]")
_OUTSIDE_NUMPY = {
    **{name: f"scipy.special.{name}" for name in ("erf", "erfc", "gamma")},
    **{"lgamma": "scipy.special.gammaln", "fsum": "np.sum", "phase": "np.angle"},
}
# `autograd_core.numpy` leaves these modules alone.
_WITHOUT_COUNTERPARTS = ("numpy.ma.", "numpy.polynomial", "numpy.lib.stride_tricks")
_ROOT_FINDERS = "bisect brent broyden1 broyden2 anderson fsolve newton ridder root toms748"
# The other functions of `scipy.optimize` look for a point where a gradient is zero.
_NOT_SEARCHES = "approx_fprime check_grad isotonic lin lsq_linear milp nnls quadratic rosen"


def dropped_gradient(how: str, cut: Scopes) -> TypeError:
    """The error for reading a value by the means `how`, which would cut the scopes `cut`."""
    caller = Caller()
    way_out = "t.item(), t.numpy() or t.detach()" if cut <= permanent_scopes else "t.detach()"
    if how not in _CONVERSIONS:
        call, fix = how, _USE_TENSOR
    elif function := caller.scipy_function():
        call, fix = _scipy_advice(function, caller)
        error = TypeError(
            f"{call} converts a tensor to a plain array, which would drop the gradient. {fix}"
        )
        caller.insist_on(error)
        return error
    else:
        call, fix = _advice(how, caller)
    error = TypeError(
        f"{call} would drop this tensor's gradient. {fix} To drop it on purpose, use {way_out}."
    )
    if caller.may_get_another_error():
        caller.insist_on(error)
    return error


def plain_target() -> TypeError:
    """The error for a tracked result that is to be stored in a plain array."""
    caller = Caller()
    if function := caller.scipy_function():
        call, fix = _scipy_advice(function, caller)
        return TypeError(f"{call} writes to a plain array, which would drop the gradient. {fix}")
    return TypeError(
        "a plain NumPy array cannot hold a tracked value. Write a = a + t instead of a += t, or "
        f"make the array a tensor: {_MODULE} has np.zeros give one, as "
        "np.zeros_like(t, shape=...) does."
    )


def missing_rule(function: str) -> TypeError:
    """The error for a function of NumPy's or SciPy's that was passed on to a tensor in vain."""
    caller = Caller()
    outer = caller.scipy_function() if caller.inside else None
    if outer is None or outer == function:
        return TypeError(
            f"{function} has no derivative rule, so it cannot take a Tensor. Give it one with "
            "ag.custom_vjp, or call it on t.detach().numpy() if no gradient should pass through it."
        )
    call, fix = _scipy_advice(outer, caller)
    return TypeError(f"{call} calls {function}, which has no derivative rule. {fix}")


class _MissingAttribute(TypeError, AttributeError):
    """A refusal that also makes `hasattr` false."""


def missing_attribute(message: str) -> Exception:
    """The error for an attribute of arrays that gives access to their memory."""
    caller = Caller()
    if package_of(caller.asker) != "scipy":
        return AttributeError(message)
    call, fix = _scipy_advice(caller.scipy_function() or "scipy", caller)
    return _MissingAttribute(
        f"{call} reads the memory of a plain array, and not of a tensor. {fix}"
    )


def refuse_frozen(node: Node, scopes: Scopes, how: str) -> NoReturn:
    """Refuse to read `node`, which stands for many values in the tracing `scopes`."""
    if _is_laziness_test():
        raise TypeError("a traced tensor has no one value.")
    caller = Caller()
    error = TypeError(frozen_message(scopes, how, caller))
    for scope in scopes:
        scope.note_error(error, node)
    if caller.may_get_another_error() or "scipy" in map(package_of, caller.inside):
        caller.insist_on(error)
    raise error


def _is_laziness_test() -> bool:
    """array-api-compat tries `bool(x)` to learn that `x` is traced, and then reads no values."""
    frame = asking_frame()
    return frame.f_code.co_name == "is_lazy_array" and "array_api_compat" in module_of(frame)


def frozen_message(scopes: Scopes, how: str, caller: Caller | None = None) -> str:
    name = next((x for x in reversed(state.transforms) if x in scopes), next(iter(scopes))).name
    caller = caller or Caller()
    if function := caller.scipy_function():
        is_conversion = how in _CONVERSIONS
        how, fix = _scipy_advice(function, caller)
        if fix == _OWN_RULE and not is_conversion:  # it may well take a tensor that has values
            fix = f"Call it outside ag.{name}, or give it a derivative rule with ag.custom_vjp."
    elif how not in _CONVERSIONS and (call := caller.library_call()):
        how, fix = f"In {call}, {how}", f"Call it outside ag.{name}."
    elif "`if`" in how:
        fix = _BRANCH
    elif "gives a shape" in how:
        fix = "Keep the shape fixed, for example with np.where(mask, x, 0) in place of x[mask]."
    elif caller.instruction in _INDEXING and not caller.inside:  # unlike np.r_[t]
        fix = "Write ag.tensor(array)[i] for array[i], and x[i + np.arange(n)] for x[i : i + n]."
    else:
        is_conversion = how in _CONVERSIONS or caller.is_writing
        how, fix = _advice(how, caller) if is_conversion else (how, _USE_TENSOR)
        if fix == _USE_TENSOR:
            fix += " Choose between values with np.where, and read results outside the function."
    return (
        f"{how} needs the value of a tensor that ag.{name} is tracing, and would freeze it. {fix}"
    )


def refuse_search(frame: FrameType) -> None:
    """Raise if `frame` is a solver of `scipy.optimize` that branches on a tracked value.

    A solver that steers by comparisons ends at a number whose gradient is missing, or is that of
    its last few steps. The compiled ones compare first, and then miss the error of `float`.
    """
    values = [x for name, x in frame.f_locals.items() if name != "args"]
    values += [item for x in values if isinstance(x, dict) for item in x.values()]
    if not any(differentiated(recording(read(x).scopes)) for x in tensors_in(values)):
        return
    caller = Caller()
    if any(module_of(x).startswith("scipy.optimize") for x in caller.inside):  # not a quadrature
        call, fix = _scipy_advice(caller.scipy_function() or "scipy.optimize", caller)
        raise TypeError(
            f"{call} searches by comparing plain numbers, which would drop the gradient. {fix}"
        )


def special_case() -> TypeError:
    """The error for a branch of SciPy's that only one exact value of a tracked number takes."""
    caller = Caller()
    call, fix = _scipy_advice(caller.scipy_function() or "np.linalg", caller)
    return TypeError(
        f"{call} treats this exact value of a tracked number as a special case, which would drop "
        f"the gradient. {fix}"
    )


def _advice(how: str, caller: Caller) -> tuple[str, str]:
    """What to call a conversion outside SciPy, and the fix for it."""
    library, name = package_of(caller.frame), caller.name
    source = type(caller.owner) if caller.callee is None else caller.callee
    module = str(getattr(source, "__module__", None))
    if library in ("pandas", "xarray"):
        return library, f"Call .to_numpy() on the {library} data before it meets the tensor."
    if call := caller.library_call():
        return call, "It takes plain arrays, unless ag.custom_vjp gives the call a rule."
    if caller.is_writing:
        return "writing into a plain array", f"Make the array with {_MODULE}."
    if module in ("math", "cmath"):
        name = caller.callee.__name__
        other = f"np.{name}" if hasattr(np, name) else _OUTSIDE_NUMPY.get(name, "NumPy's functions")
        return f"{module}.{name}", f"Use {other}."
    if name == "dot" and caller.callee is None:
        return "A.dot(t) on a plain array", f"Write A @ t, or make A with {_MODULE}."
    if module.startswith("numpy.random"):
        return f"{name}()", "Draw with plain parameters, and then scale: mean + sd * noise."
    is_numpys = module.startswith("numpy")
    is_builtin = hasattr(builtins, name) or caller.callee is float or caller.callee is complex
    is_compiled = name and caller.is_direct and not is_builtin
    if how != _CONVERSIONS[0] and not is_numpys and not is_compiled:
        return how, _USE_TENSOR
    if is_numpys and caller.callee is not None:
        public = itertools.takewhile(lambda x: x[0] != "_" and x != "core", module.split(".")[1:])
        how = ".".join(["np", *public, getattr(caller.callee, "__name__", name)])
        is_class = isinstance(caller.callee, type) and not issubclass(caller.callee, np.generic)
        if is_class or module.startswith(_WITHOUT_COUNTERPARTS):
            return how, _OWN_RULE
        if module.startswith("numpy.testing"):
            return how, "It compares plain values."
        if not caller.is_direct:
            return how, "It has no derivative by this argument, so pass a plain value."
    elif name and not caller.inside and not isinstance(caller.owner, np.ndarray):
        return f"{name}()", _OWN_RULE  # compiled code of some other library
    if isinstance(caller.callee, type) and issubclass(caller.callee, np.generic):
        return how, f"Use t.astype({how})."
    # The classes of `autograd_core.numpy` are NumPy's own, apart from `r_` and `c_`.
    in_class = caller.instruction not in _INDEXING and any(
        "self" in frame.f_locals for frame in caller.inside
    )
    is_imported = module_of(caller.frame).startswith("autograd_core.numpy")
    return how, _OWN_RULE if in_class or is_imported else _IMPORT


def _scipy_advice(function: str, caller: Caller) -> tuple[str, str]:
    """What to call a function or method of SciPy's, and the fix for it."""
    _, subpackage, *path = function.split(".")
    name = path[-1] if path else ""
    methods = {frame.f_code.co_name for frame in caller.inside}
    if subpackage == "sparse" and methods & {"__matmul__", "__rmatmul__", "__mul__", "__rmul__"}:
        return "a SciPy sparse matrix", "Multiply with ag.sparse(M) @ t or t @ ag.sparse(M)."
    if _has_counterpart(subpackage, path):
        return function, f"Use autograd_core.{function}."
    if isinstance(caller.callee, np.ufunc):  # it was given a list of tensors
        return function, "Join the tensors with np.stack first."
    if subpackage == "integrate" and name in ("solve_ivp", "integrate"):
        return function, "Use autograd_core.scipy.integrate.odeint."
    if _follows_the_standard_if_asked(function):
        return function, _SET_VARIABLE
    if subpackage != "optimize" or name.startswith(tuple(_NOT_SEARCHES.split())):
        return function, _OWN_RULE
    if name == "fixed_point":
        return function, "Use ag.fixed_point(f, x0)."
    if name != "brent" and any(word in name for word in _ROOT_FINDERS.split()):
        return function, "Use ag.root(f, x0), which can run this solver through solve=."
    return function, "Find the zero of the gradient with ag.root(ag.grad(loss), x0)."


def _follows_the_standard_if_asked(function: str) -> bool:
    """Whether SciPy's own table says that SCIPY_ARRAY_API keeps this call out of compiled code."""
    support = sys.modules.get("scipy._lib._array_api")
    module, _, name = function.rpartition(".")
    found = getattr(sys.modules.get(module), name, None)
    if getattr(support, "SCIPY_ARRAY_API", True) or not isinstance(found, FunctionType):
        return False
    entry = getattr(support, "xp_capabilities_table", {}).get(found)
    return entry is not None and not (entry.get("np_only") or entry.get("cpu_only"))


def _has_counterpart(subpackage: str, path: list[str]) -> bool:
    """Whether `autograd_core.scipy` has a function of its own under this name."""
    found: Any = import_module("autograd_core.scipy")  # by name, since it is a layer above this
    for name in (subpackage, *path):
        found = getattr(found, name, None)
    return str(getattr(found, "__module__", "")).startswith("autograd_core.")
