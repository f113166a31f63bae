"""What is checked of an entry, for one choice of shapes and values."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.exceptions import ComplexWarning

import autograd_core as ag
from autograd_core._ir.tree import flatten
from autograd_core.testing import GradientError

from .entry import complex_forms
from .sampling import bind, values

REFUSALS = (TypeError, ValueError, IndexError, ZeroDivisionError)
NAMES_COMPLEX = "complex|not supported for the input types"  # the second is NumPy's own message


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
        for part in (move.real, 1j * move.imag)[: 1 + any_complex([move])]:
            yield place, np.asarray(part, move.dtype)


def against_differences(f, floats, order):
    """Reverse mode against a central difference of `f` along each of `directions`.

    It uses nothing of `check_grads`, and so pins down the convention for complex gradients.
    """
    out, pullback = ag.vjp(f, *floats)
    out = arrays_of(out)
    step, tolerance = {2: (1e-1, 1e-1), 4: (1e-2, 1e-3), 8: (1e-6, 1e-6)}[bytes_per_float(out)]
    weights = [np.where(np.isfinite(y), w, 0) for y, w in zip(out, uneven(out, order), strict=True)]
    gradients = arrays_of(pullback(weights))
    assert [(g.shape, g.dtype) for g in gradients] == [(x.shape, x.dtype) for x in floats]
    for place, move in directions(floats):
        moved = (
            [x + h * move if n == place else x for n, x in enumerate(floats)] for h in (step, -step)
        )
        ends = zip(weights, *(arrays_of(f(*map(ag.tensor, point))) for point in moved), strict=True)
        slopes = [np.where(w == 0, 0, (up - down) / (2 * step)) for w, up, down in ends]
        measured, claimed = inner(weights, slopes), inner([gradients[place]], [move])
        if not abs(claimed - measured) <= tolerance * max(abs(measured), 1):
            raise GradientError(
                f"order {order}: along the {'imaginary' if move.imag.any() else 'real'} parts of "
                f"array {place} the slope is {measured}, but the rules give {claimed}"
            )


def gradient(entry, case, order=1):
    f, floats = smooth_part(entry, values(entry, case))
    out, pullback = ag.vjp(f, *floats)
    if any(x.size for x in floats) and any(np.isfinite(y).any() for y in arrays_of(out)):
        if not any_complex([*floats, *out]):
            ag.testing.check_grads(f, *floats, order=order)
            return
        for level in range(1, order + 1):
            against_differences(f, floats, level)
            f = differentiated(f)
    else:  # nothing to measure, but the rules must still cope
        found = arrays_of(pullback(uneven(out, 0)))
        assert [(g.shape, g.dtype) for g in found] == [(x.shape, x.dtype) for x in floats]
        if not any(y.size for y in out):
            assert not any(g.any() for g in found)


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


def batched(entry, case):
    """`vmap` of values and gradients against a loop, over all arguments and over each alone."""
    examples = [values(entry, case, variant=variant) for variant in range(2)]
    count, f = len(examples[0]), value_and_pullback(entry)
    choices = {
        (0,) * count,
        *(tuple(0 if i == j else None for i in range(count)) for j in range(count)),
    }
    for axes in sorted(choices - {()}, key=str):
        rows = [
            [x if a == 0 else x0 for x, x0, a in zip(row, examples[0], axes, strict=True)]
            for row in examples
        ]
        if any(isinstance(expected_value(entry, row), Exception) for row in rows):
            continue
        columns = zip(*rows, strict=True)
        stacked = [np.stack(c) if a == 0 else c[0] for c, a in zip(columns, axes, strict=True)]
        with refusable(entry):
            actual = ag.vmap(f, in_axes=axes)(*stacked)
            looped = zip(*(arrays_of(f(*row)) for row in rows), strict=True)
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


def everything(entry, case, *, order=2):
    """Every check but the compiled one."""
    skipped = set(entry.exemptions)
    if "gradient" in skipped:
        skipped |= {"second", "forward"}
    with quietly():
        value(entry, case)
        if "float32" not in skipped:
            single_precision(entry, case)
        if "int64" not in skipped:
            value(entry, case, np.int64)
        if not applies(entry, case):
            return
        if "gradient" not in skipped:
            gradient(entry, case, 1 if "second" in skipped else order)
        for name, check in (("forward", forward), ("vmap", batched), ("jit", traced)):
            if name not in skipped:
                check(entry, case)


def on_complex_inputs(entry, case):
    """Every check of the first complex form that applies. Of the others, values and gradients."""
    is_first = True
    with quietly():
        for form in complex_forms(entry):
            if not applies(form, case):
                value(form, case)
            elif is_first:
                everything(form.without("int64", because="they are not complex"), case)
                is_first = False
            else:
                value(form, case)
                if "float32" not in form.exemptions:
                    value(form, case, np.float32)
                if "gradient" not in form.exemptions:
                    gradient(form, case)
