"""`ag.update` writes in place only where that cannot be seen."""

import tracemalloc

import numpy as np
import pytest

import autograd_core as ag
import optim
from autograd_core._mutation import ownership


def add(total, part):
    total += part
    total += part


@pytest.mark.parametrize("keep", [ag.Tensor.detach, ag.Tensor.copy, ag.tensor])
def test_a_snapshot_keeps_its_values(keep):
    total, one = ag.tensor(np.ones(2000)), ag.tensor(1.0)
    ag.update(add, [total], one)
    kept = keep(total)
    ag.update(add, [total], one)
    assert (kept.max(), total.min()) == (3, 5)


def test_a_graph_and_an_operand_keep_their_values():
    w, total = ag.tensor(np.ones(2000), requires_grad=True), ag.tensor(np.ones(2000))
    loss = (w * total).sum()
    ag.update(add, [total], ag.tensor(1.0))
    loss.backward()
    ag.update(add, [total], total)
    assert (w.grad.max(), total.min(), total.max()) == (1, 9, 9)


@pytest.mark.skipif(not ownership.ENABLED, reason="every write copies")
def test_an_eager_step_of_adamw_holds_three_arrays_at_most():
    w = ag.tensor(np.ones(20_000), requires_grad=True)
    opt = optim.AdamW([w])
    w.grad = np.ones(w.shape)
    opt.step()
    tracemalloc.start()
    opt.step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3.5 * w.nbytes
