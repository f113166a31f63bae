"""Every entry of the table of operations can be stepped through, to the figures of `backward`."""

import warnings

import numpy as np
import pytest

import autograd_core as ag
from autograd_core._ir.tree import flatten

from ..table import checks, sampling
from ..table.entry import families
from .graphs import leaf
from .pages import Page


def compare(entry, case, expand=False):
    arrays = sampling.values(entry, case)
    args = [leaf(x, f"arg{i}") if checks.is_inexact(x) else x for i, x in enumerate(arrays)]
    leaves = [x for x in args if isinstance(x, ag.Tensor)]
    with warnings.catch_warnings(action="ignore"):
        outputs = flatten(sampling.bind(entry, entry.function)(*args))[0]
        tracked = [y for y in outputs if isinstance(y, ag.Tensor) and y.requires_grad]
        if not tracked:
            return
        loss = sum(np.sin(y).real.sum() for y in tracked)
        loss.backward()
    stepper = ag.step_through(loss, expand=expand, max_nodes=1000)
    steps = stepper.steps
    Page(stepper).check_equations()
    for x in leaves:
        parts = [step.value for step in steps if step.phase == "backward" and step.name == x.name]
        expected = 0 if x.grad is None else x.grad.numpy()
        np.testing.assert_allclose(sum(parts), expected, 1e-9, 1e-12, err_msg=sampling.title(entry))


@pytest.mark.parametrize("family", families())
def test_the_steps_add_up_to_the_gradient(family, monkeypatch):
    monkeypatch.setattr("autograd_core._viz.layout.is_available", lambda: False)  # for speed
    for entry in families()[family]:
        if "gradient" not in entry.exemptions:
            compare(entry, sampling.typical(entry))
