"""Each method for matrix products, on each width of vector that this processor can run."""

import functools
import re

import numpy as np
import pytest

import autograd_core as ag
from autograd_core._compiler.backends.c import build, helpers, linalg, machine, products

from .support import assert_same
from .test_kernels import normal

HERE = machine.machine()
NARROWER = [machine.Machine(32, 16, ("-mavx2", "-mfma")), machine.Machine(16, 32, ())]


@pytest.fixture(
    params=[HERE, *(x for x in NARROWER if x.vector_bytes < HERE.vector_bytes)],
    ids=lambda x: f"{x.vector_bytes} bytes",
)
def each_machine(request, monkeypatch):
    for module in (build, helpers, linalg, products):
        monkeypatch.setattr(module, "machine", lambda: request.param)
    monkeypatch.setattr(helpers, "_paragraphs", functools.cache(helpers._paragraphs.__wrapped__))


def test_each_method_on_each_width_of_vector(each_machine):
    doubles = normal(np.float64, (3, 3), (11, 3, 3), (53, 27), (27,))
    singles = normal(np.float32, (1031, 21), (37, 21), (300, 70), (2, 21))

    def f(tiny, stack, tall, vector, rows, weights, deep, two):
        return [
            *(tiny @ stack.mT, stack @ tiny, stack @ stack[..., :1], np.linalg.inv(stack)),
            *(tall @ vector, tall.T @ tall, rows @ weights.T, deep.T @ deep[:, 1:], two @ rows.T),
        ]

    assert_same(ag.jit(f, "c")(*doubles, *singles), f(*doubles, *singles))


def test_products_of_different_shapes_share_their_tiles():
    def f(a, b):
        return [a[:, :k] @ b[:k] for k in range(20, 30)]

    compiled = ag.jit(f, "c")
    a, b = normal(np.float32, (24, 30), (30, 64))
    assert_same(compiled(a, b), f(a, b))
    assert len(re.findall(r"void ag_tiles", compiled.source)) == 1
