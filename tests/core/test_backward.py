import gc
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_core as ag


def leaf(data, dtype=None):
    return ag.tensor(data, dtype, requires_grad=True)


def test_gradients_add_up_until_they_are_cleared():
    x = leaf([1.0, 2.0])
    assert x.grad is None
    y = (x * x).sum()
    y.backward()
    first = x.grad
    y.backward()
    assert (first.tolist(), x.grad.tolist()) == ([2, 4], [4, 8])
    x.grad = [10, 20]
    y.backward()
    assert x.grad.tolist() == [12, 24]
    x.grad = None
    y.backward(0.5)
    assert x.grad.tolist() == [1, 2]
    assert not x.grad.requires_grad


def test_only_leaves_that_are_reached_get_a_gradient():
    x, unused, constant = leaf(2.0), leaf(1.0), ag.tensor(3.0)
    between = x * constant
    (between * between).backward()
    assert (x.grad.item(), unused.grad, constant.grad, between.grad) == (36, None, None, None)


def test_a_gradient_has_the_shape_and_dtype_of_its_leaf():
    x = leaf([[1], [2]], np.float32)
    (x * np.arange(3.0)).backward([[1, 1, 1], [0, 2, 4]])
    assert (x.grad.tolist(), x.grad.dtype) == ([[3], [10]], np.float32)


def test_gradients_share_nothing():
    a, b, cotangent = leaf([1.0, 2.0]), leaf([1.0, 2.0]), ag.tensor([1.0, 1.0])
    (a + b).backward(cotangent)
    a.grad[0] = 5
    a.grad *= 2
    assert (a.grad.tolist(), b.grad.tolist(), cotangent.tolist()) == ([10, 2], [1, 1], [1, 1])


def test_a_gradient_that_was_broadcast_is_written_one_element_at_a_time():
    x = leaf(np.zeros((2, 2)))
    x.sum().backward()
    x.grad.T[0, 1] = 7
    assert x.grad.tolist() == [[1, 1], [7, 1]]


def test_shared_results_are_visited_once():
    x = y = leaf(1.0)
    for _ in range(200):  # 2**200 paths
        y = y + y
    y.backward()
    assert x.grad.item() == 2.0**200


def test_wide_fan_out():
    x = leaf(2.0)
    np.stack([x * k for k in range(10_000)]).sum().backward()
    assert x.grad.item() == sum(range(10_000))


def test_a_million_operations_run_backward_and_are_freed():
    x = leaf(1.0)
    before = len(gc.get_objects())
    y = x
    for _ in range(1_000_000):
        y = -y
    y.backward()
    assert x.grad.item() == 1
    del y
    assert len(gc.get_objects()) < before + 1000


def test_a_long_chain_of_views_is_written_through_and_freed():
    base = view = ag.tensor([1.0, 2.0])
    for _ in range(20_001):
        view = view[::-1]
    view[0] = 5
    del view
    assert base.tolist() == [1, 5]


def test_a_training_loop_keeps_nothing_from_earlier_steps():
    w = leaf(np.ones(3))

    def train(steps):
        nonlocal w
        for _ in range(steps):
            (w * w).sum().backward()
            with ag.no_grad():
                w -= 1e-4 * w.grad
                w[0] *= 0.5
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = train(200), train(1000)
    finally:
        tracemalloc.stop()
    assert late - early < 20_000


def test_changing_an_array_after_use():
    data, index, mask = np.array([1.0, 2.0, 3.0]), np.array([0, 0]), np.array([True, False, True])
    x, factors, axes = leaf(data), [1.0, 2.0, 3.0], [0]
    y = (x * data).sum() + x[index].sum() + np.where(mask, x, 0).sum() + x.transpose(axes) @ factors
    data[:], index[:], mask[:], factors[0], axes[0] = -1, 2, False, 9, 5
    y.backward()
    assert (x.tolist(), x.grad.tolist()) == ([1, 2, 3], [5, 4, 7])


def test_changing_a_weight_or_a_result_after_use():
    w = leaf([1.0, 2.0])
    hidden = np.exp(w)
    y = (hidden * w).sum()
    with ag.no_grad():
        w *= 100
    hidden[...] = 0
    y.backward()
    np.testing.assert_allclose(w.grad.numpy(), np.exp([1, 2]) * [2, 3])


def test_freezing_and_thawing():
    w, x = leaf(2.0), leaf(3.0)
    w.requires_grad = False
    (w * x).backward()
    assert w.grad is None
    w.requires_grad = True
    (w * x).backward()
    assert (w.grad.item(), x.grad.item()) == (3, 4)


def test_no_grad_nests_decorates_and_survives_errors():
    x = leaf(1.0)

    @ag.no_grad()
    def doubled(times):
        return 2 * doubled(times - 1) if times else x * 1

    assert not doubled(2).requires_grad
    with pytest.raises(KeyError), ag.no_grad():
        with ag.no_grad():
            pass
        assert not (x * 2).requires_grad
        raise KeyError
    assert (x * 2).requires_grad


def test_no_grad_decorates_without_brackets():
    assert not ag.no_grad(lambda x: x * 2)(leaf(1.0)).requires_grad


def test_no_grad_is_per_thread():
    x = leaf(1.0)
    with ag.no_grad(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: (x * 2).requires_grad).result()
        assert not (x * 2).requires_grad


def test_threads_do_not_disturb_one_another():
    together = threading.Barrier(4, timeout=60)

    def slope(k):
        def power(x):
            y = x
            for _ in range(k):
                y = y * x
            with ag.no_grad():
                together.wait()
            together.wait()
            return y

        x = leaf(2.0)
        for _ in range(20):
            power(x).backward()
        return x.grad.item() / 20, ag.grad(ag.grad(power))(2.0)

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(slope, range(4)))
    assert found == [((k + 1) * 2.0**k, (k + 1) * k * 2.0 ** (k - 1)) for k in range(4)]


def test_threads_that_share_a_leaf_lose_no_gradient():
    w, interval = leaf(1.0), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: [(w * 1).backward() for _ in range(1000)], range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert w.grad.item() == 4000


def test_backward_refuses_with_the_cause_and_changes_nothing():
    x = leaf([1.0, 2.0])
    with pytest.raises(ValueError, match=r"shape \(2,\).*\.sum\(\)"):
        (x * 2).backward()
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        (x * 2).backward(np.ones(3))
    with pytest.raises(ValueError, match="requires_grad=True"):
        x.detach().sum().backward()
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        x.grad = np.ones(3)
    assert x.grad is None
