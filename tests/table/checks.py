"""What is checked of an entry, for one choice of shapes and values."""

import warnings
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from numpy.exceptions import ComplexWarning

import autograd_core as ag
from autograd_core._ir.tree import flatten
from autograd_core.testing import GradientError

from .entry import complex_forms
from .sampling import bind, values

REFUSALS = (TypeError, ValueError, IndexError, ZeroDivisionError)
NAMES_COMPLEX = "[cC]omplex|not supported for the input types"  # the second is NumPy's own message
STEPS = {2: 1e-1, 4: 1e-2, 8: 1e-5}  # of a central difference, by the bytes in a float


@contextmanager
def quietly():
    """Empty means and the like warn in NumPy too."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def arrays_of(tree):
    leaves = [leaf for leaf in flatten(tree)[0] if leaf is not None]
    return [leaf.numpy() if isinstance(leaf, ag.Tensor) else np.asarray(leaf) for leaf in leaves]


def is_inexact(x):
    return x.dtype.kind in "fc"


def any_complex(arrays):
    return any(x.dtype.kind == "c" for x in arrays)


def bytes_per_float(arrays):
    """Those of the narrowest real or imaginary part, and at most 8."""
    return min([8, *(np.finfo(x.dtype).dtype.itemsize for x in arrays)])


def assert_same(actual, expected, precision=np.float64):
    """Equal shapes and dtypes, and values as equal as the narrowest float involved allows."""
    actual, expected = arrays_of(actual), arrays_of(expected)
    assert [(a.shape, a.dtype) for a in actual] == [(e.shape, e.dtype) for e in expected]
    for a, e in zip(actual, expected, strict=True):
        if not is_inexact(e):
            np.testing.assert_array_equal(a, e)
        elif not np.array_equal(a, e):
            bytes_ = min(bytes_per_float([e]), np.dtype(precision).itemsize)
            tolerance = {2: 1e-2, 4: 5e-5, 8: 1e-10}[bytes_]
            scale = np.max(abs(e), where=np.isfinite(e), initial=1)
            np.testing.assert_allclose(a, e, rtol=tolerance, atol=tolerance * scale)


def expected_value(entry, arrays):
    """What NumPy gives, or the exception that it raises. Dropping an imaginary part is one."""
    for place, x in enumerate(arrays):
        if place in entry.only_real and x.dtype.kind == "c":
            return ComplexWarning(entry.only_real[place])
    try:
        with warnings.catch_warnings(action="error", category=ComplexWarning):
            return bind(entry, entry.reference or entry.function)(*arrays)
    except (*REFUSALS, ComplexWarning) as error:
        return error


def applies(entry, case, dtype=np.float64, variant=0):
    return not isinstance(expected_value(entry, values(entry, case, dtype, variant)), Exception)


def value(entry, case, dtype=np.float64):
    arrays, f = values(entry, case, dtype), bind(entry, entry.function)
    expected = expected_value(entry, arrays)
    if isinstance(expected, Exception):
        if np.dtype(dtype).kind == "f":  # for integers, it only shows that they do not apply
            is_for_complex = any_complex(arrays) and isinstance(
                expected, ComplexWarning | TypeError
            )
            with pytest.raises(REFUSALS, match=NAMES_COMPLEX if is_for_complex else None):
                f(*map(ag.tensor, arrays))
        return
    actual = f(*(ag.tensor(x, requires_grad=is_inexact(x)) for x in arrays))
    assert_same(actual, expected, dtype)


def smooth_part(entry, arrays):
    """The entry as a function from its floats, real or complex, to its float results, and those."""

    def f(*floats):
        given = iter(floats)
        args = [next(given) if is_inexact(x) else ag.tensor(x) for x in arrays]
        results = flatten(bind(entry, entry.function)(*args))[0]
        return [y for y in results if isinstance(y, ag.Tensor) and is_inexact(y)]

    return f, list(filter(is_inexact, arrays))


def uneven(like, seed):
    rng = np.random.default_rng(seed)

    def draw(x):
        real = rng.normal(size=x.shape)
        return real + 1j * rng.normal(size=x.shape) if x.dtype.kind == "c" else real

    return [np.asarray(draw(x), x.dtype) for x in like]


def inner(left, right):
    """The real inner product of two lists of arrays, under which reverse rules are adjoints."""
    return np.float64(sum(map(np.vdot, arrays_of(left), arrays_of(right))).real)


def differentiated(f):
    """The gradient of an unevenly weighted sum of the results of `f`."""

    def gradient(*floats):
        out, pullback = ag.vjp(f, *floats)
        return list(pullback(uneven(out, 0)))

    return gradient


def value_and_pullback(entry):
    """A function of all the entry's arrays: its results, and their weighted gradients."""

    def both(*arrays):
        results = bind(entry, entry.function)(*map(ag.as_tensor, arrays))
        f, floats = smooth_part(entry, arrays)
        if not floats or "gradient" in entry.exemptions:
            return results
        out, pullback = ag.vjp(f, *floats)
        return results, pullback(uneven(out, 0))

    return both


def directions(floats):
    """Random moves of each array alone: of its real parts, and then of its imaginary parts."""
    for place, move in enumerate(uneven(floats, 1)):
        yield place, "real", move.real
        if move.dtype.kind == "c":
            yield place, "imaginary", 1j * move.imag


def slopes(f, floats, order):
    """For each of `directions` and each order: a name, the rules' slope and a central difference.

    A wrong element of a gradient shows in these few evaluations, unless the moves cancel it.
    """
    for level in range(1, order + 1):
        out, pullback = ag.vjp(f, *floats)
        out = arrays_of(out)
        step = STEPS[bytes_per_float(out)]
        weights = [np.isfinite(y) * w for y, w in zip(out, uneven(out, level), strict=True)]
        gradients = arrays_of(pullback(weights))
        assert [(g.shape, g.dtype) for g in gradients] == [(x.shape, x.dtype) for x in floats]
        for place, part, move in directions(floats):
            up, down = (
                arrays_of(
                    f(*(ag.tensor(x + h * move if n == place else x) for n, x in enumerate(floats)))
                )
                for h in (step, -step)
            )
            changes = [
                np.where(w == 0, 0, a - b) for w, a, b in zip(weights, up, down, strict=True)
            ]
            name = f"at order {level}, along the {part} parts of array {place}"
            yield name, inner([gradients[place]], [move]), inner(weights, changes) / (2 * step)
        f = differentiated(f)


def has_slopes(floats, out):
    return any(x.size for x in floats) and any(np.isfinite(y).any() for y in arrays_of(out))


def gradient(entry, case, order=1):
    """Derivatives against `slopes`. For real ones, `check_grads` settles anything in doubt."""
    f, floats = smooth_part(entry, values(entry, case))
    out, pullback = ag.vjp(f, *floats)
    if not has_slopes(floats, out):  # nothing to measure, but the rules must still cope
        found = arrays_of(pullback(uneven(out, 0)))
        assert [(g.shape, g.dtype) for g in found] == [(x.shape, x.dtype) for x in floats]
        if not any(y.size for y in out):
            assert not any(g.any() for g in found)
    elif any_complex([*floats, *out]):  # `check_grads` has no say, as it shares our convention
        tolerance = STEPS[bytes_per_float(out)] / 10
        for name, claimed, measured in slopes(f, floats, order):
            if not abs(claimed - measured) <= tolerance * max(abs(measured), 1):
                raise GradientError(f"{name}, the slope is {measured} but the rules give {claimed}")
    else:
        with suppress(AssertionError, *REFUSALS):
            if all(abs(a - b) <= 1e-8 * abs(b) for _, a, b in slopes(f, floats, order)):
                return
        ag.testing.check_grads(f, *floats, order=order)


def each_slope(entry, case, order=1):
    """The whole Jacobian, by `check_grads`, which must raise no false alarm either."""
    f, floats = smooth_part(entry, values(entry, case))
    if has_slopes(floats, ag.vjp(f, *floats)[0]):
        ag.testing.check_grads(f, *floats, order=order)


def single_precision(entry, case):
    """Values against NumPy's float32, and gradients against those in float64."""
    value(entry, case, np.float32)
    if "gradient" in entry.exemptions or not applies(entry, case, np.float32):
        return
    f, floats = smooth_part(entry, values(entry, case, np.float32))
    out, pullback = ag.vjp(f, *floats)
    cotangents = uneven(out, 0)
    exact = ag.vjp(f, *(x.astype(np.result_type(x, np.float64)) for x in floats))[1](cotangents)
    pairs = zip(arrays_of(exact), floats, strict=True)
    assert_same(pullback(cotangents), [g.astype(x.dtype) for g, x in pairs])


def forward(entry, case):
    """Forward mode is the transpose of reverse mode, which is checked on its own."""
    f, floats = smooth_part(entry, values(entry, case))
    if not floats:
        return
    tangents = uneven(floats, 1)
    out, pushed = ag.jvp(f, tuple(floats), tuple(tangents))
    expected, pullback = ag.vjp(f, *floats)
    assert_same(out, expected)
    assert [(t.shape, t.dtype) for t in pushed] == [(y.shape, y.dtype) for y in out]
    if all(np.isfinite(y).all() for y in arrays_of(out)):
        cotangents = uneven(out, 2)
        left, right = inner(cotangents, pushed), inner(pullback(cotangents), tangents)
        assert_same(left, right, f"f{bytes_per_float(out)}")


@contextmanager
def refusable(entry):
    try:
        yield
    except TypeError as error:
        if entry.has_fixed_shape or not any(f"ag.{name}" in str(error) for name in ("jit", "vmap")):
            raise


def batched(entry, case, each_alone=True):
    """`vmap` of values and gradients against a loop, over all arguments and over each alone."""
    examples = [values(entry, case, variant=variant) for variant in range(2)]
    count, f = len(examples[0]), value_and_pullback(entry)
    choices = {(0,) * count}
    if each_alone:
        choices |= {tuple(0 if i == j else None for i in range(count)) for j in range(count)}
    first = arrays_of(f(*examples[0]))
    for axes in sorted(choices - {()}, key=str):
        pairs = list(zip(*examples, axes, strict=True))
        other = [x1 if a == 0 else x0 for x0, x1, a in pairs]
        if isinstance(expected_value(entry, other), Exception):
            continue
        stacked = [np.stack([x0, x1]) if a == 0 else x0 for x0, x1, a in pairs]
        with refusable(entry):
            actual = ag.vmap(f, in_axes=axes)(*stacked)
            looped = zip(first, arrays_of(f(*other)), strict=True)
            assert_same(actual, [np.stack(results) for results in looped])


def traced(entry, case):
    """`jit` against eager, also on new values, which shows whatever the trace has frozen."""
    f = value_and_pullback(entry)
    compiled = ag.jit(f, backend="numpy")
    for variant in range(2):
        if applies(entry, case, variant=variant):
            arrays = values(entry, case, variant=variant)
            with refusable(entry):
                assert_same(compiled(*arrays), f(*arrays))


def compiled_together(jobs, backend="c"):
    """Many (entry, case, dtype) as one program, since each run of the compiler is slow."""
    functions = [value_and_pullback(entry) for entry, _, _ in jobs]
    compiled = ag.jit(lambda all_: [f(*x) for f, x in zip(functions, all_, strict=True)], backend)
    for variant in range(2):
        inputs = [values(entry, case, dtype, variant) for entry, case, dtype in jobs]
        for job, f, x, actual in zip(jobs, functions, inputs, compiled(inputs), strict=True):
            try:
                assert_same(actual, f(*x), job[2])
            except AssertionError as error:
                error.add_note(f"in {job}")
                raise


def highest_order(entry):
    """That of the derivatives which are checked: 0, 1 or 2."""
    return 0 if "gradient" in entry.exemptions else 1 if "second" in entry.exemptions else 2


def everything(entry, case, *, order=2, by_element=0):
    """Every check but the compiled one. `each_slope` runs up to the order `by_element`."""
    skipped, highest = set(entry.exemptions), highest_order(entry)
    with quietly():
        value(entry, case)
        if "float32" not in skipped:
            single_precision(entry, case)
        if "int64" not in skipped:
            value(entry, case, np.int64)
        if not applies(entry, case):
            return
        if highest:
            gradient(entry, case, min(order, highest))
            if by_element:
                each_slope(entry, case, min(by_element, highest))
            if "forward" not in skipped:
                forward(entry, case)
        for name, check in (("vmap", batched), ("jit", traced)):
            if name not in skipped:
                check(entry, case)


def first_complex_form(entry, case):
    """The one with the most complex arrays among those that apply, or None."""
    return next((form for form in complex_forms(entry) if applies(form, case)), None)


def on_complex_inputs(entry, case):
    """Every check of `first_complex_form`. Of the others, values, refusals and gradients."""
    with quietly():
        forms = complex_forms(entry)
        first = next((form for form in forms if applies(form, case)), None)
        for form in forms:
            if form is first:
                everything(form.without("int64", "vmap", because="the real form has them"), case)
                # Batching only some inputs does not involve dtypes.
                if "vmap" not in form.exemptions:
                    batched(form, case, each_alone=False)
                continue
            value(form, case)
            if applies(form, case) and "float32" not in form.exemptions:
                value(form, case, np.float32)
            if applies(form, case) and highest_order(form):
                gradient(form, case)
