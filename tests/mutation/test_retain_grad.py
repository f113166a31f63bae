import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_core as ag

RUNS = pytest.mark.parametrize("run", [lambda f: f, ag.jit], ids=["eager", "jit"])


def plain(h):
    loss = (h * h).sum()
    h.retain_grad()  # after its use
    return h, loss, lambda h: 2 * h


def root(h):
    loss = h.sum()
    loss.retain_grad()
    return loss, loss, lambda h: 1.0


def view(h):
    tail = h[1:]
    tail.retain_grad()
    return tail, (tail * tail).sum() + h.sum(), lambda h: 2 * h[1:]


def pieces(h):
    h.retain_grad()
    loss = h[0] + 2 * h[1] + h[1:3].sum()
    return h, loss, lambda h: np.pad([1, 3, 1], (0, len(h) - 3))


def written(h):
    h.retain_grad()
    before = h.sum()
    h *= 2
    h[0] = 5
    return h, before + (h[1:] * h[1:]).sum() + h[0], lambda h: np.r_[1, 4 * h[1:]]


def view_of_written(h):
    tail = h[1:]
    tail.retain_grad()
    h += 1
    return tail, (tail * tail).sum(), lambda h: 2 * (h[1:] + 1)


def copied(h):
    twin = h.copy()
    twin.retain_grad()
    return twin, (twin + 5 * h).sum(), np.ones_like


@RUNS
@pytest.mark.parametrize("size", [3, 2000])
@pytest.mark.parametrize("case", [plain, root, view, pieces, written, view_of_written, copied])
def test_a_result_gets_its_gradient_and_changes_no_other(case, size, run):
    w = ag.tensor(np.arange(size, dtype=float), requires_grad=True)

    def step():
        w.grad = None
        result, loss, _ = case(3 * w)
        loss.backward()
        loss.backward()
        assert result.retains_grad and not result.is_leaf
        return result.grad

    assert_array_equal(run(step)(), 2 * case(3 * w)[2](3 * w.numpy()))
    assert_array_equal(w.grad, 2 * ag.grad(lambda w: case(3 * w)[1])(w.numpy()))


def test_gradients_share_nothing():
    w, cotangent = ag.tensor(np.zeros(2000), requires_grad=True), ag.tensor(np.ones(2000))
    h = w + 1
    h.retain_grad()
    h.backward(cotangent)
    h.grad *= 3
    assert (h.grad.max(), w.grad.max(), cotangent.max()) == (3, 1, 1)


def test_a_leaf_is_unchanged_and_a_constant_is_refused():
    w = ag.tensor(1.0).requires_grad_()
    w.retain_grad()
    (2 * w).backward()
    assert (w.grad.item(), w.retains_grad) == (2, False)
    for constant in w.detach(), ag.jit(lambda: 2 * w, "numpy")():
        with pytest.raises(ValueError, match="no gradient reaches"):
            constant.retain_grad()


def test_other_graphs_and_transforms_leave_it_alone_and_it_is_freed():
    w = ag.tensor(1.0, requires_grad=True)
    h = 2 * w
    h.retain_grad()
    (3 * w).backward()
    ag.grad(h.__mul__)(1.0)
    assert h.grad is None
    reference = weakref.ref(h)
    del h
    assert reference() is None


def test_as_subclass_passes_gradients_and_writes():
    class Mine(ag.Tensor):
        pass

    w = ag.tensor(2.0, requires_grad=True)
    mine = w.as_subclass(Mine)
    (mine * mine).backward()
    with ag.no_grad():
        mine += 1
    assert (type(mine), w.grad.item(), w.item()) == (Mine, 4, 3)
