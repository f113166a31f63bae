"""`ag.update` changes nothing but the tensors that it writes, and those only if it succeeds."""

import numpy as np
import pytest

import autograd_core as ag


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


def test_a_rule_that_raises_changes_nothing():
    def fails(total, part):
        total += part
        raise FloatingPointError

    total = ag.tensor(np.ones(2000))
    with pytest.raises(FloatingPointError):
        ag.update(fails, [total], ag.tensor(1.0))
    assert total.max() == 1
