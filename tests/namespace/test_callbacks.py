"""Functions that call the user's function on a plain array, where it uses a tracked tensor."""

import numpy
import pytest

import autograd_core as ag
import autograd_core.numpy as np

DATA = numpy.arange(24.0).reshape(2, 3, 4)
PROGRAMS = {
    "rows": lambda np, a: np.apply_along_axis(lambda row: row * a, 1, DATA),
    "matrices": lambda np, a: np.apply_along_axis(lambda row: np.outer(row, row) * a, 1, DATA),
    "lists": lambda np, a: np.apply_along_axis(lambda row: [a * row[0], 1], axis=-1, arr=DATA),
    "argument": lambda np, a: np.apply_along_axis(lambda row, b: b * row[1], 0, [[1], [2]], a),
    "later rows": lambda np, a: np.apply_along_axis(lambda r: r * a if r[0] else r, 2, DATA),
    "pieces": lambda np, a: np.piecewise(
        DATA, [DATA < 0, DATA < 5, DATA > 9], [abs, lambda x: x * a, 7, lambda x: a - x]
    ),
    "axes": lambda np, a: np.apply_over_axes(lambda x, axis: a + x.sum(axis), DATA, [0, 2]),
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_values_and_slopes(program):
    def run(a):
        return program(np, a)

    expected = program(numpy, 2.0)
    slope = program(numpy, 3.0) - expected  # each program is affine in `a`
    numpy.testing.assert_array_equal(ag.jvp(run, (2.0,), (1.0,)), (expected, slope))
    numpy.testing.assert_array_equal(ag.jit(run, "numpy")(2.0), expected)
    assert type(run(2.0)) is numpy.ndarray
    numpy.testing.assert_array_equal(run(2.0), expected)


def test_each_row_is_visited_once_and_its_result_is_copied():
    def total(a):
        buffer, rows = np.zeros(1), []

        def fill(row):
            rows.append(type(row))
            buffer[0] = a * row[0]
            return buffer

        result = np.apply_along_axis(fill, 1, numpy.array([[1.0], [10.0]])).sum()
        assert rows == [numpy.ndarray] * 2
        return result

    assert (total(2.0), ag.grad(total)(2.0)) == (22, 11)


def test_text_still_goes_to_numpy():
    assert np.apply_along_axis("".join, 1, [["a", "b"], ["c", "d"]]).tolist() == ["ab", "cd"]
