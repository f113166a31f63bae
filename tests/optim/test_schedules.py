import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import optim

N = np.arange(12)
LOSSES = [5.0, 4, 4, 4, 4, 3, 3, 3, 3, 3, 3]
CASES = [
    (optim.StepLR, (3, 0.5), 0.5 ** (N // 3)),
    (optim.MultiStepLR, ([2, 2, 7], 0.5), 0.25 ** (N >= 2) * 0.5 ** (N >= 7)),
    (optim.ExponentialLR, (0.9,), 0.9**N),
    (optim.LinearLR, (0.5, 0.0, 4), np.interp(N, [0, 4], [0.5, 0])),
    (optim.CosineAnnealingLR, (5, 0.2), 0.1 + 0.9 * (1 + np.cos(np.pi * N / 5)) / 2),
    (optim.LambdaLR, (lambda n: 1 / (n + 2),), 1 / (N + 2)),
    (optim.ReduceLROnPlateau, ("min", 0.5, 1), 0.5 ** np.searchsorted([4, 8, 10], N, "right")),
]


def optimizer():
    return optim.SGD([ag.tensor(0.0, requires_grad=True)], lr=2.0)


def rates(schedule, step, losses):
    found = [schedule.optimizer.lr]
    for loss in losses:
        step(*[float(loss)] * schedule.needs_loss)
        found.append(schedule.optimizer.lr)
    return found


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit])
@pytest.mark.parametrize(("kind", "settings", "factors"), CASES)
def test_rates_follow_their_formula_and_resume(kind, settings, factors, wrap):
    first, second = kind(optimizer(), *settings), kind(optimizer(), *settings)
    assert_allclose(rates(first, wrap(first.step), LOSSES[:3]), 2 * factors[:4], atol=1e-14)
    second.load_state_dict({key: value.numpy() for key, value in first.state_dict().items()})
    assert_allclose(rates(second, wrap(second.step), LOSSES[3:]), 2 * factors[3:], atol=1e-14)


def test_two_schedules_multiply_inside_a_repeated_step():
    opt = optimizer()
    (w,), schedules = (
        opt.params,
        [optim.LinearLR(opt, 0.25, 1, 3), optim.CosineAnnealingLR(opt, 12)],
    )

    @ag.jit
    def step():
        opt.zero_grad()
        (-w).backward()
        opt.step()
        for schedule in schedules:
            schedule.step()

    step.repeat(12)
    assert_allclose(
        w.item(), (np.interp(N, [0, 3], [0.25, 1]) * (1 + np.cos(np.pi * N / 12))).sum()
    )


@pytest.mark.parametrize("wrap", [lambda opt: opt, optim.DataParallel])
def test_later_schedules_start_from_the_rate_before_the_first(wrap):
    opt = wrap(optimizer())
    optim.ReduceLROnPlateau(opt)  # as in PyTorch, this one does not fix the initial rate
    opt.lr = 4.0
    warm_up = optim.LinearLR(opt, 0.1)
    loaded, resumed = optimizer(), optimizer()
    loaded.load_state_dict(opt.state_dict())
    optim.LinearLR(resumed, 0.1).load_state_dict(warm_up.state_dict())
    for each in opt, pickle.loads(pickle.dumps(opt)), loaded, resumed:
        assert optim.LambdaLR(each, lambda n: 0.5).get_last_lr() == [2.0]


def test_a_cosine_rises_from_the_rate_that_other_schedules_left():
    opt = optimizer()
    schedules = optim.CosineAnnealingLR(opt, 2, 1.0), optim.ExponentialLR(opt, 0.5)
    for schedule in schedules * 3:
        schedule.step()
    assert opt.lr == pytest.approx((0.5 + 0.5) / 2)


def test_a_plateau_makes_no_negligible_reduction():
    schedule = optim.ReduceLROnPlateau(optimizer(), patience=0)
    assert rates(schedule, schedule.step, [1] * 20)[-1] == pytest.approx(2e-9)


def test_clipping_an_exhausted_generator_is_reported():
    params = iter(optimizer().params)
    optim.clip_grad_norm(params, 1.0)
    with pytest.warns(RuntimeWarning, match="exhausted generator"):
        optim.clip_grad_norm(params, 1.0)


def test_a_state_that_does_not_fit_changes_nothing():
    schedule, other = optim.StepLR(optimizer(), 2), optim.ReduceLROnPlateau(optimizer())
    other.optimizer.lr = 0.1
    with pytest.raises(ValueError, match="left unchanged"):
        schedule.load_state_dict(other.state_dict())
    assert schedule.get_last_lr() == [2.0]


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit])
@pytest.mark.parametrize(
    ("scale", "order", "norm"),
    [(0.01, 2, 13), (1, 2, 13), (1e30, 2, 13), (1, 1, 19), (1, math.inf, 12)],
)
def test_clipping_scales_all_gradients_alike(scale, order, norm, wrap):
    a, b, unused = (ag.tensor(np.zeros(n, np.float32), requires_grad=True) for n in (2, 1, 1))
    gradient = scale * np.array([3, -4, 12.0])
    a.grad, b.grad = gradient[:2], gradient[2:]
    before = wrap(lambda limit: optim.clip_grad_norm([a, b, unused, a], limit, order))(2.0)
    assert float(before) == pytest.approx(scale * norm)
    assert_allclose([*a.grad.tolist(), b.grad.item()], gradient * min(1, 2 / (scale * norm)), 1e-6)
    assert unused.grad is None and a.grad.dtype == np.float32


def test_a_lambda_looks_its_count_up_or_is_refused():
    opt = optim.SGD([ag.tensor(0.0, requires_grad=True)], lr=1.0)
    schedule = optim.LambdaLR(opt, lambda n: 0.5 if n in {1, 3} else [1, 0, 0.25][n])
    assert [schedule.step() or opt.lr for _ in range(3)] == [0.5, 0.25, 0.5]
    with pytest.raises(TypeError, match="no set or dict"):
        ag.jit(schedule.step)()
