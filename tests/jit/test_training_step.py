"""A compiled step leaves what the eager step leaves, whatever happens between the calls."""

import copy
import threading

import numpy as np
import pytest

import autograd_core as ag
import nn
import optim

from ..compiler.support import Training, assert_same, batch


def run_both(backend, script, **options):
    eager, compiled = Training(**options), Training(backend, **options)
    wanted, got = script(eager), script(compiled)
    assert compiled.step.backend == backend
    assert_same([*got, *compiled.state()], [*wanted, *eager.state()])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "make_optimizer",
    [
        lambda p: optim.SGD(p, 0.1, 0.9, weight_decay=0.01, nesterov=True),
        lambda p: optim.Adam(p, 0.01),
    ],
)
def test_steps_match(backend, dtype, make_optimizer):
    def script(run):
        return [run.step(*batch(seed=seed)) for seed in range(5)]

    run_both(backend, script, dtype=dtype, make_optimizer=make_optimizer)


def test_changes_between_calls_are_followed(backend):
    def script(run):
        x, y = batch()
        saved = run.model.state_dict(), run.optimizer.state_dict()
        losses = [run.step(x, y), run.step(x, y)]
        run.optimizer.lr = 0.5
        losses += [run.step(x, y), run.eager_step(x, y), run.step(x, y), run.step(x[:2], y[:2])]
        run.optimizer.momentum = 0.5
        losses += [run.step(x, y)]
        run.model.load_state_dict(saved[0])
        run.optimizer.load_state_dict(saved[1])
        losses += [run.step(x, y)]
        run.model[0].weight.requires_grad = False
        losses += [run.step(x, y)]
        run.model[0].weight.requires_grad = True
        run.model[2].bias = nn.Parameter(np.ones(3, np.float32))
        return [*losses, run.step(x, y), run.step(x, y)]

    run_both(backend, script)


@pytest.mark.parametrize("rows", [6, 2000])
def test_any_layout_and_integer_type(backend, rows):
    def script(run):
        x, y = batch(rows)
        unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
        forms = [
            np.asfortranarray(x),
            np.repeat(x, 2, 1)[:, ::2],
            x[::-1],
            unaligned,
            x.astype(">f4"),
        ]
        losses = [run.step(form, y[::-1]) for form in forms]
        return [*losses, run.step((abs(x) * 9).astype(np.uint8), y.astype(np.int8))]

    run_both(backend, script)


def test_nothing_handed_out_is_overwritten(backend):
    run, (x, y) = Training(backend), batch()
    weight = run.model[0].weight
    run.step(x, y)
    takers = [
        lambda: run.step(x, y),
        lambda: weight.grad,
        lambda: weight.grad.detach(),
        lambda: weight.detach(),
        lambda: weight.T.detach(),
        lambda: run.model.state_dict()["0.weight"],
        lambda: run.optimizer.state_dict()["0.velocity"],
    ]
    for take in takers:
        run.step(x, y)
        taken = take()
        then = taken.numpy()
        run.step(x, y)
        np.testing.assert_array_equal(taken.numpy(), then)


def test_an_older_graph_keeps_its_weights(backend):
    run, (x, y) = Training(backend), batch()
    weight = run.model[0].weight
    run.step(x, y)
    before, penalty, row = weight.numpy(), np.square(weight).sum(), weight[0]
    run.step(x, y)
    weight.grad = None
    penalty.backward()
    np.testing.assert_array_equal(weight.grad.numpy(), 2 * before)
    np.testing.assert_array_equal(row.numpy(), weight.numpy()[0])


def test_gradients_accumulate_without_zero_grad(backend):
    w = ag.tensor([1.0, 2.0], requires_grad=True)
    accumulate = ag.jit(lambda x: (w * x).sum().backward(), backend)
    for calls in range(1, 5):
        accumulate(np.array([3.0, 4.0]))
        assert w.grad.tolist() == [3.0 * calls, 4.0 * calls]
    w.grad = None
    accumulate(np.array([1.0, 1.0]))
    assert w.grad.tolist() == [1.0, 1.0]


def test_a_gradient_that_is_only_read_is_followed(backend):
    w = ag.tensor([1.0, 2.0], requires_grad=True)
    doubled = ag.jit(lambda: 2 * w.grad, backend)
    w.grad = [1.0, 2.0]
    assert [doubled().tolist(), doubled().tolist()] == [[2.0, 4.0]] * 2
    w.grad[0] = 5.0
    assert doubled().tolist() == [10.0, 4.0]


def test_zero_grad_at_the_end_and_two_updates_in_one_step(backend):
    w = ag.tensor(1.0, requires_grad=True)
    optimizer = optim.SGD([w], lr=0.25)

    def two_steps():
        for _ in range(2):
            (w * w).backward()
            optimizer.step()
            optimizer.zero_grad()

    compiled = ag.jit(two_steps, backend)
    compiled(), compiled()
    assert (w.item(), w.grad, w.is_leaf) == (1 / 16, None, True)


@pytest.mark.parametrize("label", [3, -1, 2**40])
@pytest.mark.parametrize("is_first_call", [True, False])
def test_a_bad_label_changes_nothing(backend, label, is_first_call):
    run, (x, y) = Training(backend), batch()
    if not is_first_call:
        run.step(x, y), run.step(x, y)
    before, bad = run.state(), y.copy()
    bad[4] = label
    with pytest.raises(IndexError, match=f"label {label} at position 4"):
        run.step(x, bad)
    for got, wanted in zip(run.state(), before, strict=True):
        np.testing.assert_array_equal(got, wanted)
    assert np.isfinite(float(run.step(x, y)))


def test_a_bad_index_after_the_update_changes_nothing(backend):
    w = ag.tensor([1.0, 2.0])

    def f(i):
        w[...] = w + 1
        w[i]  # unused, but eager would raise

    compiled = ag.jit(f, backend)
    compiled(np.array([-2]))
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        compiled(np.array([2]))
    assert w.tolist() == [2.0, 3.0]


def test_state_that_is_swapped_reversed_or_returned(backend):
    def script(wrap):
        a, b = ag.tensor(np.arange(40.0)), ag.tensor(-np.arange(40.0))
        square, column = ag.tensor(np.arange(9.0).reshape(3, 3)), ag.tensor(np.ones((3, 1)))

        def f():
            old = a.copy()
            a[...], b[...] = b[::-1] + 1, old
            square[...] = square.T * 2 + square @ square / 100
            column[...] = (column * 2).sum(axis=1, keepdims=True)
            return old, a, a

        step = wrap(f)
        return [*(np.array(x) for _ in range(3) for x in step()), a, b, square, column]

    assert_same(script(lambda f: ag.jit(f, backend)), script(lambda f: f))


def test_repeat_equals_calling_again_and_again(backend):
    once, repeated, (x, y) = Training(backend), Training(backend), batch()
    losses = [once.step(x, y) for _ in range(50)]
    assert_same(
        [repeated.step.repeat(50, x, y), *repeated.state()], [losses[-1], *once.state()], 1e-30
    )
    with pytest.raises(ValueError, match="1 or more"):
        repeated.step.repeat(0, x, y)


def test_results_keep_no_graph(backend):
    run, w = Training(backend), ag.tensor(1.0, requires_grad=True)
    loss = run.step(*batch())
    assert float(loss) == loss.item()
    for reaching in (loss, loss * w):
        with pytest.raises(ValueError, match="keeps no graph"):
            reaching.backward()
    (loss.detach() * w).backward()
    assert w.grad.item() == loss.item()


def test_random_draws_match_eager(backend):
    def draw():
        return ag.random.uniform(size=9), ag.random.normal(size=(2, 3)), ag.random.bernoulli(0.5, 7)

    def three(f):
        ag.seed(1)
        return [x for _ in range(3) for x in f()]

    assert_same(three(ag.jit(draw, backend)), three(draw), 1e-7)


def test_threads_share_one_compiled_function(backend):
    w = ag.tensor(np.arange(300.0))
    f, failures = ag.jit(lambda x: (np.tanh(x) * 0 + x * w).sum(), backend), []

    def work(n):
        failures.extend(n for _ in range(300) if f(np.full(300, float(n))) != n * 44850)

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert not failures


def test_a_deep_copy_trains_its_own_weights(backend):
    run, (x, y) = Training(backend), batch()
    run.step(x, y)
    twin, before = copy.deepcopy(run), run.state()
    twin.step(x, y)
    assert_same(run.state(), before, 1e-30)
    run.step(x, y)
    assert_same(twin.state(), run.state(), 1e-30)
