"""A function's Jacobian at one point, from its rules and from finite differences."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from .._core import Array, read
from .._debug.snapshot import Snapshot
from .._numpy_api.tensor import Tensor, as_tensor
from .._transforms.grad import Recording
from ._differences import SAFETY, Floats, Probe, Verdict, measure

# Takes floating-point tensors and gives a list of them.
Function: TypeAlias = Callable[..., list[Tensor]]
Place: TypeAlias = tuple[int, int]  # which array of a list, and which of its flattened elements

MAX_ROWS = 128  # more results than this are checked in weighted sums
MAX_COLUMNS = 128  # of a larger argument, this many elements are checked one by one
# Never 1, so that a rule which ignores its cotangent shows; powers of two, so they divide out.
_WEIGHTS = np.array([-2.0, 0.5, -0.25, 4.0])


@dataclass
class Mismatch:
    element: Place
    result: Place | None  # None for a weighted sum of all the results
    cotangent: Floats  # over all the results, flattened
    claimed: float
    measured: float
    error: float
    step: float


class BrokenRule(ValueError):
    """The backward pass raised: a rule is broken, or refuses a singular point."""


@contextmanager
def _backward_pass() -> Iterator[None]:
    try:
        yield
    except (ValueError, IndexError) as error:
        raise BrokenRule(str(error)) from error


def derivative(f: Function, times: int) -> Function:
    """The gradient of a fixed, unevenly weighted sum of the results, taken `times` times."""

    def gradient(*inputs: Tensor) -> list[Tensor]:
        run = Recording(derivative(f, times - 1), inputs, "vjp")
        rng = np.random.default_rng(times)
        with _backward_pass():
            return run.pull_flat([uneven(rng, y.kept.shape) for y in run.outputs])

    return gradient if times else f


def uneven(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    return rng.uniform(0.5, 1.5, shape) * rng.choice([-1.0, 1.0], shape)


def joined(values: Sequence[Array]) -> Floats:
    return np.concatenate([np.empty(0), *(np.ravel(value) for value in values)])


class Comparison:
    """`mismatches()` does the work, and leaves its tally in `checked` and `unclear`."""

    def __init__(self, f: Function, point: list[Floats], results: Sequence[int] = ()) -> None:
        self.f, self.point = f, point
        self.rng = np.random.default_rng(0)
        self.run = Recording(f, point, "testing.check_grads")
        values = [node.value for node in self.run.outputs]
        self.eps = max((float(np.finfo(value.dtype).eps) for value in values), default=0.0)
        self.base = joined(values)
        self.starts = np.cumsum([0, *(value.size for value in values)])
        self.checked = 0  # slopes that were confirmed, or found to be zero
        self.unclear: list[Place] = []  # elements with a slope that could not be measured
        self.all_confirmed = True  # whether each element had a slope that was not zero

        count = self.base.size
        self.rows = np.array(results or range(count) if results or count <= MAX_ROWS else [], int)
        if len(self.rows) == 1:
            self.rows = self.rows.repeat(2)  # a cotangent of each sign
        if len(self.rows):
            self.weights = np.resize(_WEIGHTS, len(self.rows))
            self.cotangents = self.weights[:, None] * (self.rows[:, None] == np.arange(count))
        else:
            self.weights = np.ones(2)
            self.cotangents = uneven(self.rng, (2, count)) * np.isfinite(self.base)

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.run.outputs, lambda node: self.run.scope in node.scopes)

    def split(self, flat: Floats) -> list[Floats]:
        """A vector over all the results, as one array for each."""
        parts = zip(np.split(flat, self.starts[1:-1]), self.run.outputs, strict=True)
        return [part.reshape(node.kept.shape) for part, node in parts]

    def mismatches(self, elements: Sequence[Place] | None = None) -> Iterator[Mismatch]:
        """The slopes that are wrong beyond doubt, among those by `elements` (or by any)."""
        if not self.base.size:
            return
        claims = self._claims(self.run, self.cotangents)
        claims = [claim / self.weights[:, None] for claim in claims]
        blown_up: list[Mismatch] = []
        is_singular = not np.isfinite(self.base).all()
        for element in self._chosen(claims) if elements is None else elements:
            array, index = element
            x, claimed = float(self.point[array].flat[index]), claims[array][:, index]
            if not abs(x) < 1e308:
                continue
            found = measure(self._probe(array, index), x, claimed, self.eps)
            unclear = found.verdict == Verdict.UNCLEAR
            is_singular |= not np.isfinite(claimed[unclear]).all()
            for row in np.flatnonzero(found.verdict == Verdict.WRONG):
                figures = claimed[row], found.slope[row], found.error[row], found.step[row]
                mismatch = Mismatch(element, self._result(row), self.cotangents[row], *figures)
                if not np.isfinite(claimed[row]):
                    blown_up.append(mismatch)
                elif self._is_steady(mismatch, self.weights[row], bool(unclear.any())):
                    yield self._narrowed(mismatch)
                else:
                    unclear[row] = True
            is_confirmed = bool(np.any(found.verdict == Verdict.CONFIRMED))
            self.checked += is_confirmed or bool(np.all(found.verdict == Verdict.ZERO))
            self.all_confirmed &= is_confirmed and not unclear.any()
            if unclear.any():
                self.unclear.append(element)
        if is_singular:  # one truly infinite slope may spread NaN over its neighbours
            self.unclear += [mismatch.element for mismatch in blown_up]
        else:
            yield from blown_up

    def _claims(self, run: Recording, cotangents: Floats) -> list[Floats]:
        """For each input, one flattened gradient for each cotangent."""
        with _backward_pass():
            pulled = [run.pull(self.split(cotangent)) for cotangent in cotangents]
            for g, x in zip(pulled[0], self.point, strict=True):
                if g.shape != x.shape:
                    raise ValueError(f"it gave shape {g.shape} for an input of shape {x.shape}.")
        columns = zip(*pulled, strict=True)
        return [np.stack([np.ravel(read(g).value) for g in column]) for column in columns]

    def evaluate(self, point: list[Floats]) -> Floats:
        """All the results at `point`, or NaN where it lies outside the function's domain."""
        try:
            values = joined([read(result).value for result in self.f(*map(as_tensor, point))])
        except (ValueError, ArithmeticError, AssertionError, IndexError, RuntimeError):
            return self.base * np.nan
        return values if values.shape == self.base.shape else self.base * np.nan

    def _moved(self, array: int, index: Any, step: Any) -> Floats:
        point = list(self.point)
        point[array] = point[array].copy()
        point[array].flat[index] += step
        return self.evaluate(point)

    def probe_each_result(self, array: int, index: Any, direction: Any = 1.0) -> Probe:
        """The probe that moves some elements of one input along `direction`."""

        def probe(step: float) -> tuple[Floats, Floats]:
            values = self._moved(array, index, step * direction)
            return values - self.base, np.maximum(abs(values), abs(self.base))

        return probe

    def _probe(self, array: int, index: Any, direction: Any = 1.0) -> Probe:
        """The same, for the results or weighted sums that `cotangents` select."""
        each_result = self.probe_each_result(array, index, direction)

        def probe(step: float) -> tuple[Floats, Floats]:
            change, size = each_result(step)
            if len(self.rows):
                return change[self.rows], size[self.rows]
            used = np.isfinite(self.base)
            if not used.any():
                return np.full(2, np.nan), np.full(2, np.nan)
            # Subtract before summing, so that results which did not move add no rounding.
            change, size, weights = change[used], size[used], self.cotangents[:, used]
            size = size * (change != 0) if change.any() else size / len(size)
            return weights @ change, abs(weights) @ size

        return probe

    def _chosen(self, claims: list[Floats]) -> Iterator[Place]:
        for array, (x, claim) in enumerate(zip(self.point, claims, strict=True)):
            if x.size <= MAX_COLUMNS:
                yield from ((array, index) for index in range(x.size))
                continue
            blocks = np.array_split(np.arange(x.size), 4)
            suspects = [self._suspect(array, claim, block) for block in blocks]
            for values in (x.ravel(), abs(x.ravel()), abs(claim[0])):
                suspects += [int(values.argmin()), int(values.argmax())]  # a NaN wins both
            sample = self.rng.choice(x.size, MAX_COLUMNS - len(suspects), replace=False)
            yield from ((array, int(index)) for index in dict.fromkeys([*suspects, *sample]))

    def _suspect(self, array: int, claim: Floats, block: Any) -> int:
        """Move many elements at once, and keep halving towards the larger disagreement."""
        x = self.point[array].ravel()
        direction = uneven(self.rng, x.shape) * np.maximum(abs(x), np.median(abs(x)) or 1.0)
        step = self.eps ** (1 / 3) / 10

        def disagreement(part: Any) -> float:
            probe = self._probe(array, part, direction[part])
            slope = (probe(step)[0] - probe(-step)[0]) / (2 * step)
            return float(np.nansum(abs(slope - claim[:, part] @ direction[part])))

        while len(block) > 1:
            block = max(np.array_split(block, 2), key=disagreement)
        return int(block[0])

    def _is_steady(self, mismatch: Mismatch, weight: float, beside_a_kink: bool) -> bool:
        """Whether the gradient holds still when the point is shaken, so that it has one value.

        It does not for sin at 1e17, nor for the median of equal numbers, although that is flat
        along each of them alone.
        """
        gradients = []
        for _ in range(16):
            point = [
                x + uneven(self.rng, x.shape) * np.where(x == 0, 1e-6, 4e-15 * x)
                for x in self.point
            ]
            if not np.isnan(self.evaluate(point)).all():
                run = Recording(self.f, point, "testing.check_grads")
                gradients.append(joined(self._claims(run, mismatch.cotangent[None])) / weight)
        if not gradients:
            return True
        array, index = mismatch.element
        claims = np.array(gradients)[:, sum(x.size for x in self.point[:array]) + index]
        distance = abs(mismatch.claimed - mismatch.measured)
        is_only_here = np.all(abs(claims - mismatch.measured) < distance / 2)
        if is_only_here and beside_a_kink:  # another result jumps, as the signs of QR can
            return False
        spread = np.max(np.ptp(gradients if is_only_here else claims, axis=0))
        return not SAFETY * spread > distance

    def _result(self, row: Any) -> Place | None:
        if not len(self.rows):
            return None
        array = int(np.searchsorted(self.starts, self.rows[row], side="right")) - 1
        return array, int(self.rows[row] - self.starts[array])

    def _narrowed(self, mismatch: Mismatch) -> Mismatch:
        """The same fault in one result rather than in a weighted sum, if it can be found."""
        if mismatch.result is not None:
            return mismatch
        change = np.nan_to_num(abs(self._moved(*mismatch.element, mismatch.step) - self.base))
        likely = Comparison(self.f, self.point, np.argsort(-change)[:16].tolist())
        return next(likely.mismatches([mismatch.element]), mismatch)
