"""`odeint`, with derivatives. The other names of `scipy.integrate` are SciPy's own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from .._core import Array, differentiated, read
from .._ir.tracing import is_tracing
from .._numpy_api.arguments import floating, is_traced, require
from .._numpy_api.labels import composite
from .._numpy_api.promotion import strong
from .._numpy_api.tensor import Tensor, as_tensor
from .._numpy_api.warning import warn
from .._transforms.boundary import leave, tensor_class
from .._transforms.control.loops import scan, while_loop
from .._transforms.control.parts import step_count
from .._transforms.implicit.solution import detached
from ._dynamics import PythonDynamics, TracedDynamics, direction, order_for, scopes_of
from ._jumps import Watch, guarded, no_jumps
from ._runge_kutta import (
    DEFAULT_MXSTEP,
    DEFAULT_TOLERANCE,
    NEVER,
    Control,
    Progress,
    System,
    advance,
)
from ._wrapping import scipys_own

__getattr__, __dir__ = scipys_own(__name__)

Dynamics = PythonDynamics | TracedDynamics
_NAME = "scipy.integrate.odeint"
_FEW_STEPS = 16  # recording these takes less time than tracing a scan


@composite
def odeint(
    func: Callable[..., Any],
    y0: Any,
    t: Any,
    args: tuple[Any, ...] = (),
    Dfun: Any = None,
    col_deriv: Any = 0,
    full_output: Any = 0,
    ml: Any = None,
    mu: Any = None,
    rtol: Any = None,
    atol: Any = None,
    tcrit: Any = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    hmin: float = 0.0,
    ixpr: Any = 0,
    mxstep: int = 0,
    mxhnil: Any = 0,
    mxordn: Any = 12,
    mxords: Any = 5,
    printmessg: Any = 0,
    tfirst: bool = False,
) -> Any:
    """Solve `dy/dt = func(y, t, *args)` from `y0` at `t[0]`. Gives `y` at each time in `t`.

    It is differentiable by `y0`, `t`, `args` and the tensors that `func` uses from outside. Its
    adaptive Runge-Kutta steps of order 5 (Dormand and Prince) suit systems that are not stiff.
    `rtol` and `atol` bound each step's error, in the solution and in its derivatives.
    `mxstep` limits the steps between two times in `t`, to 100,000 by default. A solution that
    cannot go on raises `ValueError`. So does the derivative across a jump in `func` whose time is
    not fixed.

    `Dfun`, `col_deriv`, `ml`, `mu`, `ixpr`, `mxhnil`, `mxordn` and `mxords` tune SciPy's own
    methods, and have no effect here. `full_output` and `printmessg` are refused.

    >>> import autograd_core as ag
    >>> last = lambda rate: odeint(lambda y, t: -rate * y, 1.0, [0.0, 2.0])[-1, 0]
    >>> round(float(ag.grad(last)(0.0)), 6)
    -2.0
    """
    for name, flag in {"full_output": full_output, "printmessg": printmessg}.items():
        if flag:
            raise TypeError(
                f"{_NAME} does not take {name} here, since a failure raises. Leave it out."
            )
    if not callable(func):
        raise TypeError(f"{_NAME} takes its function first, and then y0 and t.")
    if not isinstance(args, tuple):
        raise TypeError(f"{_NAME}: args must be a tuple. Write args=(value,) for one argument.")
    kind = tensor_class((y0, t, args))
    start: Array = np.atleast_1d(floating(strong(_one_array(y0))))
    times = _times(t)
    if not start.size or not times.size:
        return leave(np.broadcast_to(start, (len(times), *start.shape)).copy(), kind)
    start = as_tensor(start, np.promote_types(start.dtype, np.float32))

    def f(y: Array, t: Array) -> Any:
        return func(t, y, *args) if tfirst else func(y, t, *args)

    scopes = scopes_of(start) | scopes_of(times)
    dynamics: Dynamics
    if is_tracing():
        dynamics = TracedDynamics(f, start)
    else:
        dynamics = PythonDynamics(f, start, read(times).value[0], kind is not None)
        kind = kind or dynamics.kind
        if order_for(scopes | dynamics.scopes):
            with suppress(Exception):  # it ran just now, so it only needs values, as `if` does
                dynamics = TracedDynamics(f, as_tensor(start, dynamics.dtype))
    start = as_tensor(start, dynamics.dtype)

    first, last, y = detached([times[0], times[-1], start])
    control = Control(
        first[()],
        last[()],
        *_tolerances(rtol, atol, y),
        abs(_number("h0", h0, -np.inf)),
        _number("hmin", hmin, 0),
        _longest_step(hmax),
        step_count(mxstep, f"{_NAME}: mxstep") or DEFAULT_MXSTEP,
        [] if tcrit is None else list(*detached([as_tensor(tcrit, np.float64).ravel()])),
    )
    solve = _solve_in_loops if is_tracing() else _solve_eagerly
    (fixed,) = detached([times])
    if not differentiated(scopes_of(times)):
        return leave(solve(dynamics, control, start, fixed, scopes), kind)
    # The steps stay where they are, as a jump at a fixed time does. Steps of length 0 connect them
    # to the times in `t`, and carry the derivatives by those.
    rows = solve(dynamics, control, advance(dynamics, start, times[0], fixed[0]), fixed, scopes)
    rest = _each(
        dynamics, lambda _, *x: advance(dynamics, *x), start, rows[1:], fixed[1:], times[1:]
    )
    return leave(rest, kind)


def _each(dynamics: Dynamics, step: Callable[..., Array], y0: Array, *columns: Array) -> Array:
    """`y0` and each `y = step(y, *row)` after it, for the rows of the columns."""
    count = len(columns[0])
    if is_tracing() or (isinstance(dynamics, TracedDynamics) and count >= _FEW_STEPS):
        rest = scan(lambda y, row: (step(y, *row),) * 2, y0, columns)[1]
        return np.concatenate([y0[None], rest])
    rows = [y0]
    for place in range(count):
        rows.append(step(rows[-1], *(x[place] for x in columns)))
    return np.stack(rows)


def _one_array(y0: Any) -> Tensor:
    try:
        return as_tensor(y0)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{_NAME}: y0 must be one array of numbers. Join its parts with np.concatenate, and "
            "split y in func."
        ) from error


def _times(t: Any) -> Tensor:
    """In float64 whatever the solution's dtype is, or short steps would be rounded away."""
    times = as_tensor(t)
    if times.ndim != 1 or times.dtype.kind == "c":
        raise ValueError(
            f"{_NAME}: t must be a vector of real times, but is {times.dtype} with shape "
            f"{times.shape}. Give the first time too, as in [0, end]."
        )
    times = as_tensor(times, np.float64)
    (plain,) = detached([times])
    require(np.isfinite(plain).all(), f"{_NAME}: t holds NaN or inf. Give finite times.")
    require(
        (plain[1:] >= plain[:-1]).all() | (plain[1:] <= plain[:-1]).all(),
        f"{_NAME}: the times in t must be monotonically increasing or decreasing. Sort them.",
    )
    return times


def _number(name: str, value: Any, least: float) -> float:
    if is_traced(value):
        raise TypeError(f"{_NAME}: {name} cannot be traced. Give it as a constant.")
    if not isinstance(value, Real) or not least <= float(value):
        raise ValueError(f"{_NAME}: {name} must be a number, {least} or more, not {value!r}.")
    return float(value)


def _longest_step(hmax: Any) -> Array | None:
    """None for no limit. It may be traced, as `t[1] - t[0]` is."""
    if not isinstance(hmax, Tensor):
        return _number("hmax", hmax, 0) or None
    (value,) = detached([as_tensor(hmax, np.float64)])
    require((value >= 0) & (not value.ndim), f"{_NAME}: hmax must be one number, 0 or more.")
    return np.where(value > 0, value, np.inf)[()]


def _tolerances(rtol: Any, atol: Any, y: Array) -> tuple[Array, Array]:
    """Neither asks for more than the dtype can give."""
    info, found = np.finfo(y.dtype), []
    for name, given, least in (("rtol", rtol, 4 * info.eps), ("atol", atol, info.tiny)):
        default = max(DEFAULT_TOLERANCE, 8 * float(info.eps))
        (value,) = detached([as_tensor(default if given is None else given, info.dtype)])
        if value.shape not in ((), (1,), y.shape):
            raise ValueError(
                f"{_NAME}: {name} has shape {value.shape}, but y0 has {y.shape}. Give one number, "
                "or one for each element."
            )
        require(value >= 0, f"{_NAME}: {name} is negative or NaN. Give 0 or more.")
        found.append(np.maximum(value, least))
    return found[0], found[1]


def _started(
    dynamics: Dynamics, control: Control, y0: Tensor, order: int
) -> tuple[System, Progress]:
    (y,) = detached([y0])
    zeros = np.zeros(y.shape, y.dtype)
    change = direction(y, control.typical) if differentiated(scopes_of(y0)) else zeros
    values = [y, change, zeros][: order + 1]
    try:
        system = dynamics.system(y, order)
        return system, control.start(system, values)
    except TypeError:
        if not order:
            raise
    found = _started(dynamics, control, y0, order - 1)
    if order == 1 and control.hmax is None:
        warn(
            f"{_NAME}: func has no forward-mode derivative, so the steps suit the solution, but "
            "perhaps not its gradient. Write its rules in supported operations, or set hmax."
        )
    return found


def _watches(dynamics: Dynamics, control: Control, progress: Progress) -> list[Watch]:
    orders = range(len(progress.unexplained))
    return [Watch(control, dynamics.system(progress.values[0], n), n) for n in orders]


def _watched(watches: list[Watch], jumps: Array, old: Progress, new: Progress) -> Array:
    return np.stack([watch.after(jumps[watch.order], old, new) for watch in watches])


def _solve_in_loops(
    dynamics: Dynamics, control: Control, y0: Tensor, t: Array, scopes: Any
) -> Array:
    """A scan over the times, with a while loop for the steps up to each."""
    order = order_for(scopes | dynamics.scopes)
    system, progress = _started(dynamics, control, y0, order)
    watches = _watches(dynamics, control, progress) if order else []

    def interval(state: Any, target: Array) -> tuple[Any, Array]:
        def step(state: Any) -> tuple[Progress, Array, Array]:
            old, y, jumps = state
            old = old._replace(values=[y.detach(), *old.values[1:]])
            new = control.attempt(system, old, target.detach())
            if not order:
                return new, new.values[0], jumps
            # A rejected step is taken with length 0, so no NaN of its own reaches a gradient.
            return new, advance(dynamics, y, old.t, new.t), _watched(watches, jumps, old, new)

        state = state[0].departing(), *state[1:]
        state = while_loop(lambda state: state[0].goes_on, step, state, max_steps=control.mxstep)
        return state, state[1]

    jumps = no_jumps(progress, len(dynamics.tracked))
    (progress, _, jumps), rows = scan(interval, (progress, y0, jumps), t[1:])
    control.require_success(progress)
    rows = np.concatenate([y0[None], rows])
    return guarded(rows, jumps.detach(), y0, dynamics.tracked) if order else rows


def _solve_eagerly(
    dynamics: Dynamics, control: Control, y0: Tensor, t: Array, scopes: Any
) -> Array:
    """Find the steps on bare arrays. For a derivative, take the accepted ones again on tensors."""
    while True:  # a later branch of the function may bring in tracked tensors
        order = order_for(scopes | dynamics.scopes)
        with np.errstate(all="ignore"):  # a step that is too long may overflow, and is rejected
            mesh, outputs, rows, jumps = _search(dynamics, control, y0, t, order)
        if order == order_for(scopes | dynamics.scopes):
            break
    if not order:
        return as_tensor(np.stack(rows))
    times, step = np.array(mesh), functools.partial(advance, dynamics)
    found = _each(dynamics, step, y0, times[:-1], times[1:])[outputs]
    return found if (jumps == NEVER).all() else guarded(found, jumps, y0, dynamics.tracked)


def _search(
    dynamics: Dynamics, control: Control, y0: Tensor, t: Array, order: int
) -> tuple[list[Array], list[int], list[Array], Array]:
    """The times between the accepted steps, the places of `t` among them, and `y` at those.

    The last result is the times of the jumps that move, in the table of `no_jumps`.
    """
    system, progress = _started(dynamics, control, y0, order)
    mesh, outputs, rows, rough = [t[0]], [0], [progress.values[0]], []
    for target in t[1:]:
        progress = progress.departing()
        while progress.goes_on:
            old, progress = progress, control.attempt(system, progress, target)
            if progress.t != mesh[-1] or progress.has_arrived:
                mesh.append(progress.t)
            if order and any(progress.unexplained):
                rough.append((old, progress))
        if progress.failure:
            control.require_success(progress)
        outputs.append(len(mesh) - 1)
        rows.append(progress.values[0])
    # Only now are all the parameters known.
    jumps = no_jumps(progress, len(dynamics.tracked))
    watches = _watches(dynamics, control, progress) if rough else []
    for old, new in rough:
        jumps = _watched(watches, jumps, old, new)
    return mesh, outputs, rows, jumps
