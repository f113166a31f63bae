"""Loops over large arrays: how often they pass over memory, how much they need, and their sums."""

import functools

import numpy as np
import pytest

import autograd_core as ag
import optim
from autograd_core._compiler.backends.c import loops, source
from autograd_core._compiler.backends.c.lowerings import has_kernel
from autograd_core._compiler.backends.c.machine import machine
from autograd_core._compiler.passes.plan import plan
from autograd_core._compiler.passes.simplify import simplify
from autograd_core._compiler.program import Program
from autograd_core._core import spec_of
from autograd_core._ir.tracing import trace

from ..nn.saving.test_export import built
from .support import assert_same
from .test_kernels import compare, normal


def planned(f, *shapes):
    args = [np.ones(shape, np.float32) for shape in shapes]
    function = simplify(trace(f, list(map(spec_of, args)))[0])
    outputs = range(len(args), len(args) + len(function.outputs))
    program = Program(function, range(len(args)), outputs, set())
    return plan(program, 64, has_kernel, in_blocks=True)


def passes(found, size):
    """How many loops touch an array of this size."""
    steps = [step for step in found.steps if step.kind == "loop"]
    return sum(any(x.buffer.size >= size for x in step.reads + step.writes) for step in steps)


def standardized(x, axes):
    x = x - x.mean(axes, keepdims=True)
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + 1e-5)


def test_work_on_rows_and_its_gradient_are_one_pass_with_no_large_temporary():
    def loss(x, scale):
        return np.sum(ag.softmax(standardized(x, -1) * scale, -1) ** 2)

    found = planned(ag.grad(loss, (0, 1)), (16, 64, 100), (100,))
    assert passes(found, 16 * 64 * 100) == 1
    assert found.scratch[0] < 16 * 64 * 100


def test_loops_fuse_across_reshapes_and_transposes():
    def f(x, bias, scale):
        hidden = x + bias
        images = hidden.reshape(32, 9, 11, 10).transpose(0, 3, 1, 2) * scale[:, None, None]
        return np.tanh(images).sum((0, 2, 3)), (hidden * hidden).sum(0)

    shapes = (32 * 9 * 11, 10), (10,), (10,)
    found = planned(f, *shapes)
    assert [len(step.pieces) for step in found.steps] == [1, 1]  # the second adds up the parts
    compare(f, *normal(np.float64, *shapes))


def test_a_sum_of_sums_is_one_sum():
    found = planned(lambda x: x.sum(0).sum((0, 1)), (64, 20, 20, 16))
    assert found.scratch[0] < 20 * 20 * 16


def test_a_result_takes_the_place_of_an_operand_that_is_not_needed_again():
    def f(x, w):
        return np.tanh(x @ w).sum(0) @ w, np.exp(x @ w.T) @ w[:, :1]

    assert planned(f, (512, 64), (64, 64)).scratch[0] < 1.2 * 512 * 64 * 4


def test_temporaries_of_different_sizes_share_their_memory():
    def f(x, *weights):
        return functools.reduce(np.matmul, weights, x)

    widths = range(100, 110)
    found = planned(f, (500, 100), *((n, n + 1) for n in widths))
    assert found.scratch[0] < 2.1 * 500 * 110 * 4


def test_the_terms_of_a_long_sum_are_not_all_kept():
    def f(x):
        return sum(x[n].T @ x[n] for n in range(60))

    assert planned(f, (60, 8, 200)).scratch[0] < 15 * 200 * 200 * 4


def test_long_columns_keep_their_digits():
    """Adding the rows one by one in float32 is wrong in the third digit."""
    arrays = [np.full(shape, 0.1, np.float32) for shape in [(300_001, 3), (40_000, 70)]]
    totals = ag.jit(lambda *arrays: [x.sum(0) for x in arrays], "c")(*arrays)
    for x, total in zip(arrays, totals, strict=True):
        np.testing.assert_allclose(total, len(x) * float(x[0, 0]), rtol=1e-6)


def test_sums_do_not_depend_on_the_number_of_threads(monkeypatch):
    def f(x, y):
        return standardized(x, (0, 1)), np.exp(y).sum(), standardized(y, 1).max(0)

    results = []
    for count in (1, 3):
        monkeypatch.setattr(source, "thread_count", lambda count=count: count)
        results.append(ag.jit(f, "c")(*normal(np.float32, (67, 90, 22), (1009, 130))))
    for one, several in zip(*results, strict=True):
        np.testing.assert_array_equal(one, several)


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
def test_rows_of_awkward_lengths(vector_bytes, monkeypatch):
    """The code for any width of vector is plain C, so this processor can run it."""
    lanes = vector_bytes // 4
    monkeypatch.setattr(loops, "machine", lambda: machine()._replace(vector_bytes=vector_bytes))
    lengths = [3, 2 * lanes - 1, 4 * lanes - 1]
    arrays = normal(np.float32, *((33_000 // n, n) for n in lengths))

    def f(*arrays):
        return [
            y
            for x in arrays
            for y in (np.exp(x * x[0]), (x > x[1]).sum(0), np.tanh(x * x[:, :1]).max(1))
        ]

    compare(f, *arrays)


def test_weights_of_all_sizes_share_the_kernels_of_their_update():
    def run(wrap):
        weights = [ag.tensor(x, None, True) for x in normal(np.float32, (96, 100), 48, 320, 7, 65)]
        optimizer = optim.AdamW(weights)

        def step(*gradients):
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.grad = gradient
            optimizer.step()

        step, gradients = wrap(step), [ag.tensor(np.cos(x.numpy())) for x in weights]
        step(*gradients)
        step(*gradients)
        return weights, step

    weights, step = run(lambda step: ag.jit(step, "c"))
    assert_same(weights, run(lambda step: step)[0])
    titles = [line for line in step.source.splitlines() if line.startswith("// multiply")]
    assert sum("sqrt" in title for title in titles) == 2  # for whole vectors, and for any length


def test_a_slope_is_stored_in_place_of_its_operand():
    def loss(w, x):
        return np.sum(ag.sigmoid(x @ w) @ w.T @ x.T)

    steps = planned(ag.grad(loss), (8, 40), (30, 8)).steps
    names = [{value.op.name for value in step.values} for step in steps]
    assert sum(any(name.startswith("sigmoid") for name in step) for step in names) == 1


def test_large_loops_are_exported_as_strict_c(tmp_path):
    def f(x):
        rows = ag.softmax(x.reshape(100, 100), -1).reshape(x.shape)
        return standardized(x, 0) + rows

    (x,) = normal(np.float32, (1000, 10))
    (tmp_path / "f.c").write_text(ag.to_c(f, x, name="f"))
    got = np.empty_like(x)
    assert built(tmp_path / "f.c").f(x.ctypes, got.ctypes) == 0
    assert_same([got], [f(ag.tensor(x, np.float64)).numpy().astype(np.float32)])
