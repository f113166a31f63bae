"""What plain NumPy says a program gives: its values, and its slopes by finite differences."""

import numpy as np

import autograd_core as ag

from .program import Data
from .rounding import MARGIN, SAMPLES, Rounding, is_float, wide

STEP = 1e-6
EPSILON = np.finfo(float).eps
BLUNT = 0.05  # a difference this large, though within the tolerance, is not counted as agreement


def plain(x):
    return x.numpy() if isinstance(x, ag.Tensor) else np.array(x)


def _distance(a, b):
    same = (a == b) | ((a != a) & (b != b))
    gap = np.nan_to_num(np.abs(a.astype(float) - b.astype(float)), nan=np.inf, posinf=np.inf)
    return np.where(same, 0, gap if a.dtype.kind == "f" else np.maximum(gap, 1))


def compare_values(program, observe, found):
    """Check `found` against `observe(loaded)`, a dict of arrays, for the program in plain NumPy."""
    expected = observe(program.load())
    assert list(found) == list(expected), "a call that raises in NumPy gave a result"
    errors = {}
    for name, wanted in expected.items():
        got = found[name]
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), (
            f"{name} is {got.dtype} {got.shape}, and in NumPy {wanted.dtype} {wanted.shape}"
        )
        errors[name] = _distance(got, wanted)
    is_blunt = any(np.any(errors[n] > BLUNT * (1 + np.abs(1.0 * x))) for n, x in expected.items())
    for seed in range(SAMPLES):
        if not any(map(np.any, errors.values())):
            break
        for name, value in observe(Rounding(seed).load(program)).items():
            tolerance = MARGIN * _distance(value, expected[name])
            if value.dtype.kind == "f":  # rounding is absolute among the subnormal numbers
                tolerance = tolerance + np.finfo(value.dtype).smallest_normal
            errors[name] = np.where(errors[name] <= tolerance, 0, errors[name])
    for name, error in errors.items():
        assert not error.any(), f"{name} is\n{found[name]!r}\nand in NumPy\n{expected[name]!r}"
    return "ill-conditioned" if is_blunt else "compared"


def loss_of(f):
    """The function that sums the floats among the results of `f`, with uneven weights."""

    def loss(*args):
        return sum(np.sum(term) for term in _terms(f(*args)))

    return loss


def _terms(results):
    for place, x in enumerate(results):
        if isinstance(x, float) or getattr(x, "dtype", np.dtype(int)).kind == "f":
            yield x * np.cos(place + np.arange(np.size(x))).reshape(np.shape(x))


def example(args, index):
    return [x[index] if np.ndim(x) else x for x in args]


class Slope:
    """The slope of a program's loss in a random direction, for one example of a batch of two."""

    def __init__(self, program, index, moves_numbers=True):
        self.program, self.index, self.moves_numbers = program, index, moves_numbers
        rounding = Rounding(0)
        loaded = rounding.load(program)
        self.arguments = loaded["arguments"]
        point = Data(program.seed, (2,))
        self.arguments(point)
        results = loaded["f"](*example(self.arguments(Data(program.seed, (2,))), index))
        floats = [np.finfo(np.result_type(x)).eps for x in (*results, *point.made) if is_float(x)]
        self.epsilon = float(max(rounding.coarsest, *floats))
        self.point = point.made
        other = Data(program.seed + 1000, (2,))
        self.arguments(other)
        self.direction = [
            x if is_float(x) and (moves_numbers or np.ndim(x)) else None for x in other.made
        ]
        self.tangents = example(self._arguments(other.made), index)

        far_left, left, middle, right, far_right = (self.loss(n * STEP) for n in range(-2, 3))
        self.value = (right - left) / (2 * STEP)
        self.error = abs((far_right - far_left) / (4 * STEP) - self.value)
        self.scale = 1 + abs(self.value)
        bend = max(abs(right - 2 * middle + left), abs(far_right - 2 * middle + far_left) / 2)
        self.is_smooth = bend / STEP + self.error < 1e-3 * self.scale
        self.error += bend / STEP  # a slight kink leaves the slope anywhere between its two sides
        self.middle = middle

    def _arguments(self, values):
        values = iter(values)
        return self.arguments(Data(0, (2,), lambda _: next(values)))

    def loss(self, step, seed=0, epsilon=0.0):
        pairs = zip(self.point, self.direction, strict=True)
        moved = [
            wide(x) + (0 if v is None else step * wide(v)) if is_float(x) else x for x, v in pairs
        ]
        args = example(self._arguments([x.copy() if np.ndim(x) else x for x in moved]), self.index)
        rounding = Rounding(seed, epsilon)
        loaded = rounding.load(self.program.widened())
        loaded["weight"] = wide(loaded["weight"])
        terms = _terms(loaded["f"](*args))
        return sum(np.sum(rounding.moved(term, epsilon)) for term in terms)

    def compare(self, found, mode):
        if not self.is_smooth:
            return "kink"
        error = abs(found - self.value)
        tolerance = MARGIN * self.error
        for seed in range(SAMPLES):
            if error <= tolerance:
                break
            left, right = (self.loss(step, seed, self.epsilon) for step in (-STEP, STEP))
            of_derivative = abs((right - left) / (2 * STEP) - self.value)
            of_difference = abs(self.loss(0, seed, EPSILON) - self.middle) / STEP
            tolerance = max(tolerance, MARGIN * (self.error + of_derivative + of_difference))
        assert error <= tolerance, (
            f"{mode} gives the slope {found}, and finite differences {self.value} ± {tolerance:.2g}"
        )
        return "ill-conditioned" if error > BLUNT * self.scale else "compared"
