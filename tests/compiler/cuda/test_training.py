import numpy as np
import pytest

import autograd_core as ag
import nn
import optim
from autograd_core._compiler.backends.cuda import source

from ..support import Training, assert_same, batch


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_follows_the_learning_rate_and_draws_the_same_numbers(cuda, dtype):
    def trained(backend):
        run = Training(backend, (70, 40, 3), dtype, lambda weights: optim.Adam(weights, 0.01))
        run.model = nn.Sequential(nn.Dropout(0.3), run.model)
        losses = []
        for seed in range(4):
            run.optimizer.lr = 0.01 / (1 + seed)
            losses.append(run.step(*batch(90, 70, seed=seed)))
        return losses + run.state()

    assert_same(trained("cuda"), trained(None), 1e4 * np.finfo(dtype).eps)
    assert len(cuda) == 1


def test_repeated_steps_stay_on_the_device(cuda):
    eager, compiled = Training(), Training("cuda")
    for _ in range(5):
        eager.step(*batch())
    compiled.step.repeat(5, *batch())
    assert compiled.step.backend == "cuda" and "__global__" in compiled.step.source
    assert_same(compiled.state(), eager.state())


@pytest.mark.parametrize("label", [3, -1, 10**12])
def test_a_bad_label_is_reported_and_changes_nothing(cuda, label):
    eager, compiled, (x, y) = Training(), Training("cuda"), batch()
    compiled.step(x, y)
    before = compiled.state()
    with pytest.raises(ValueError, match=f"label {label} at position 2"):
        compiled.step(x, np.where(np.arange(6) == 2, label, y))
    np.testing.assert_equal(compiled.state(), before)
    for run in (eager, eager, compiled):
        run.step(x, y)
    assert_same(compiled.state(), eager.state())


@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2)])
def test_long_reductions_are_shared_among_threads(cuda, axis):
    def f(x):
        return np.sin(x).sum(axis), x.max(axis), (x > 0).sum(axis), np.sqrt(x).min(axis)

    x = np.random.default_rng(0).normal(3, 1, (70, 3, 130)).astype(np.float32)
    with np.errstate(invalid="ignore"):
        assert_same(ag.jit(f, "cuda")(x), f(x))
    assert ("combine the parts" in cuda[0]) == (axis != 1)


def test_products_of_every_layout(cuda):
    def f(a, b):
        lefts = a[0], a[0].T, a[0, :1], a[0, ::-1], a[0, ::2], a[:, 0], a, a.mT, a[::-1], a[:, None]
        rights = b[0], b[0].T, b[0, :, :1], b[0, :, ::2], np.broadcast_to(b[0, 0], (4, 4)), b, b.mT
        return [left @ right for left in lefts for right in rights]

    a, b = np.random.default_rng(0).normal(size=(2, 3, 4, 4))
    assert_same(ag.jit(f, "cuda")(a, b), f(a, b))


def test_a_step_of_too_many_kernels_is_refused(cuda, monkeypatch):
    monkeypatch.setattr(source, "MAX_CALLS", 3)
    with pytest.raises(ValueError, match="at most 3 kernels"):
        Training("cuda").step(*batch())


def test_mnist(cuda, real_data, request):
    if "emulated" in request.node.name:
        pytest.skip("would take minutes without a GPU")
    ag.seed(0)
    model = nn.MLP([784, 128, 10])
    opt = optim.SGD(model.parameters(), lr=0.2, momentum=0.9)

    @ag.jit(backend="cuda")
    def step(x, y):
        rows = ag.random.uniform(0, len(x), 64, dtype=np.float64).astype(int)
        opt.zero_grad()
        nn.cross_entropy(model(x[rows]), y[rows]).backward()
        opt.step()

    (x, y), (x_test, y_test) = nn.datasets.mnist("train"), nn.datasets.mnist("test")
    step.repeat(15_000, x.reshape(-1, 784), y)
    assert np.mean(nn.predict(model, x_test.reshape(-1, 784)).argmax(1) == y_test) >= 0.975
