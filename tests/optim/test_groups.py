"""Groups are compared with one optimizer for each, which test_rules.py compares with PyTorch."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import optim

from .test_schedules import CASES, LOSSES

RULES = [
    (optim.SGD, {"momentum": 0.5}, {"momentum": 0.9, "nesterov": True}, {"weight_decay": 0.1}),
    (optim.Adam, {"eps": 0.1}, {"betas": [0.5, 0.8]}, {"weight_decay": 0.1, "eps": 0.0}),
    (optim.AdamW, {}, {"weight_decay": 0.0}, {"betas": (0.1, 0.2)}),
    (optim.RMSprop, {"alpha": 0.9}, {"centered": True}, {"momentum": 0.5}),
]


def weights():
    return [ag.tensor([x, 2 * x], requires_grad=True) for x in (0.5, -0.3, 0.8)]


def stepper(params, *optimizers):
    def step():
        for opt in optimizers:
            opt.zero_grad()
        np.sin(params[0] * params[1] + params[2]).sum().backward()
        for opt in optimizers:
            opt.step()

    return step


def values(params):
    return [p.tolist() for p in params]


def grouped(rule=optim.SGD, **defaults):
    a, b, c = weights()
    return rule([{"params": a, "name": "a"}, {"params": iter([b, c]), "lr": 0.5}], 2.0, **defaults)


def rates(opt):
    return [group["lr"] for group in opt.param_groups]


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: ag.jit(f, "numpy")], ids=["eager", "jit"])
@pytest.mark.parametrize(("rule", "defaults", "first", "second"), RULES)
def test_each_group_steps_like_an_optimizer_of_its_own(rule, defaults, first, second, wrap):
    ours, apart = weights(), weights()
    second = second | {"lr": 0.02}
    opt = rule([{"params": ours[:1], **first}, {"params": ours[1:2], **second}], 0.1, **defaults)
    each = [rule([apart[0]], 0.1, **defaults | first), rule([apart[1]], **defaults | second)]
    step = wrap(stepper(ours, opt))

    def compare():
        for _ in range(2):
            step()
            stepper(apart, *each)()
        assert_allclose(values(ours), values(apart), rtol=1e-12)

    compare()
    opt.param_groups[1]["lr"] = each[1].lr = 0.3
    compare()
    opt.param_groups[1]["weight_decay"] = each[1].weight_decay = 0.4
    compare()
    opt.param_groups[0]["weight_decay"] = each[0].weight_decay = 0.2
    opt.param_groups[0]["lr"] = each[0].lr = 0.05
    compare()
    opt.add_param_group({"params": ours[2]})
    each.append(rule([apart[2]], 0.1, **defaults))
    compare()


def test_a_new_rate_is_followed_with_no_new_trace():
    opt, traces = grouped(), []
    plain = stepper(opt.params, opt)
    step = ag.jit(lambda: print(traces.append(1)) or plain())
    step()
    count, before = len(traces), values(opt.params)
    for group in opt.param_groups:
        group["lr"] = 0
    step()
    assert (values(opt.params), len(traces)) == (before, count)


def test_a_compiled_function_reads_and_assigns_rates():
    opt = grouped()

    @ag.jit
    def decay(factor):
        for group in opt.param_groups:
            group["lr"] *= factor

    decay(0.5), decay(0.25)
    assert rates(opt) == [0.25, 0.0625]


def test_a_group_reads_like_a_dict():
    opt = grouped(momentum=0.9)
    first, second = opt.param_groups
    settings = {"lr": 2.0, "momentum": 0.9, "weight_decay": 0.0, "nesterov": False, "name": "a"}
    assert {key: x for key, x in first.items() if key != "params"} == settings
    assert [list(map(id, group["params"])) for group in (first, second)] == [
        [id(opt.params[0])],
        list(map(id, opt.params[1:])),
    ]
    second["scale"] = 3
    assert (opt.param_groups[1].pop("scale"), second.get("scale"), "name" in second) == (3, None, 0)
    optim.StepLR(opt, 1).step()
    assert (second["initial_lr"], second["lr"]) == (0.5, 0.05)
    assert rates(optim.SGD(opt.param_groups)) == rates(opt)
    assert "<2 tensors>" in repr(second) and "lr=0.05" in repr(opt)


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit])
def test_an_attribute_sets_all_groups_only_while_they_agree(wrap):
    opt = grouped(momentum=0.9)
    assign = wrap(lambda lr: setattr(opt, "lr", lr))
    with pytest.raises(ValueError, match="differ in lr"):
        assign(1.0)
    assert (opt.lr, rates(opt)) == (2.0, [2.0, 0.5])
    opt.param_groups[1]["lr"] = 2.0
    assign(1.0)
    opt.momentum = 0.5
    assert [(g["lr"], g["momentum"]) for g in opt.param_groups] == [(1.0, 0.5)] * 2
    opt.param_groups[0]["momentum"] = 0.1
    with pytest.raises(ValueError, match="differ in momentum"):
        opt.momentum = 0.3


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: ag.jit(f, "numpy")], ids=["eager", "jit"])
@pytest.mark.parametrize(("kind", "settings", "_"), CASES)
def test_a_schedule_treats_each_group_as_it_would_an_optimizer(kind, settings, _, wrap):
    each = [kind(optim.SGD(weights(), lr), *settings) for lr in (2.0, 0.5)]
    schedule = kind(grouped(), *settings)
    for losses in LOSSES[:3], LOSSES[3:]:
        step = wrap(schedule.step)
        for loss in losses:
            for call in step, each[0].step, each[1].step:
                call(*[float(loss)] * schedule.needs_loss)
            assert_allclose(schedule.get_last_lr(), [x.optimizer.lr for x in each], atol=1e-14)
        saved, schedule = schedule.state_dict(), kind(grouped(), *settings)
        schedule.load_state_dict(saved)


def test_schedules_take_a_value_for_each_group():
    schedule = optim.LambdaLR(grouped(), [lambda n: 0.5**n, lambda n: n + 2])
    assert schedule.get_last_lr() == [2.0, 1.0]
    ag.jit(schedule.step).repeat(2)
    assert schedule.get_last_lr() == [0.5, 2.0]
    schedule.optimizer.add_param_group({"params": weights()})
    with pytest.raises(ValueError, match="2 items, but the optimizer has 3 groups"):
        schedule.step()
    plateau = optim.ReduceLROnPlateau(grouped(), patience=0, min_lr=[0.3, 0.01])
    for _ in range(4):
        plateau.step(1.0)
    assert plateau.get_last_lr() == [0.3, 0.01]


def test_a_group_that_is_added_later_has_its_own_initial_rate():
    schedule = optim.LambdaLR(grouped(), lambda n: 1 / (n + 1))
    step = ag.jit(schedule.step, "numpy")
    step()
    schedule.optimizer.add_param_group({"params": weights(), "lr": 8.0})
    step(), step()
    assert schedule.get_last_lr() == [0.5, 0.125, 2.0]


def by_state_dict(opt):
    other = grouped(optim.Adam)
    other.load_state_dict({key: x.numpy() for key, x in opt.state_dict().items()})
    with ag.no_grad():
        for p, q in zip(other.params, opt.params, strict=True):
            p[...] = q
    return other


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda opt: pickle.loads(pickle.dumps(opt)), by_state_dict]
)
def test_a_duplicate_goes_on_like_the_original(duplicate):
    opt = grouped(optim.Adam)
    opt.param_groups[1]["betas"] = 0.5, 0.6
    optim.LinearLR(opt, 0.1)
    stepper(opt.params, opt)()
    other = duplicate(opt)
    for each in opt, other:
        optim.LambdaLR(each, lambda n: 0.25)
        stepper(each.params, each)()
    assert rates(other) == [0.5, 0.125] and values(other.params) == values(opt.params)
    assert other.param_groups[0]["name"] == "a"


def test_one_group_saves_what_a_plain_list_does():
    plain, one = optim.SGD(weights(), 0.1), optim.SGD([{"params": weights(), "lr": 0.1}], 0.7)
    keys = ["lr", "momentum", "weight_decay", "nesterov", *(f"{i}.velocity" for i in range(3))]
    assert repr(one.state_dict()) == repr(plain.state_dict()) and list(one.state_dict()) == keys


def test_subclasses_use_groups_or_say_that_they_do_not():
    class Scaled(optim.SGD):
        def __init__(self, params, lr):
            super().__init__(params, lr)
            self.scale = 0.5

        def _update(self, p, velocity, g, lr):
            super()._update(p, velocity, self.scale * g, lr)

    class OneRate(optim.Optimizer):
        def step(self):
            with ag.no_grad():
                for p in self.params:
                    p -= self.lr * p.grad / 2

    class ByGroup(optim.Optimizer):
        def step(self):
            with ag.no_grad():
                for group in self.param_groups:
                    for p in group["params"]:
                        p -= group["lr"] * p.grad / 2

    expected = grouped()
    optim.LinearLR(expected, 0.5)
    stepper(expected.params, expected)()
    for opt in grouped(Scaled), grouped(ByGroup):
        ag.jit(stepper(opt.params, opt), "numpy")()
        assert_allclose(values(opt.params), values(expected.params))
    opt = grouped(OneRate)
    with pytest.raises(ValueError, match="differ in lr"):
        stepper(opt.params, opt)()


def test_a_subclass_may_keep_groups_of_its_own():
    class Own(optim.Optimizer):
        def step(self):
            return self.param_groups

    opt = Own(weights(), 0.1)
    opt.param_groups = ["mine"]
    assert opt.step() == ["mine"]


def test_a_subclass_of_a_rule_may_have_groups_of_its_own_from_the_start():
    class Own(optim.SGD):
        def __init__(self, params):
            self.param_groups = [params]
            super().__init__(self.param_groups[0], 0.5)

    weight = ag.tensor(1.0, requires_grad=True)
    opt = Own([weight])
    weight.backward()
    opt.step()
    assert weight.item() == 0.5 and vars(opt)["param_groups"] == [[weight]]


def test_a_subclass_may_forward_its_attributes_to_another_optimizer():
    class Wrapper(optim.Optimizer):
        def __init__(self, inner):
            self.inner = inner

        def __getattr__(self, name):
            return getattr(self.inner, name)

    opt = Wrapper(optim.SGD(weights(), 0.5))
    optim.ExponentialLR(opt, 0.5).step()
    assert opt.inner.lr == 0.25


def test_an_optimizer_is_freed_without_the_collector():
    gc.disable()
    try:
        reference = weakref.ref(grouped())
        assert reference() is None
    finally:
        gc.enable()


def regrouped():
    a, b, c = weights()
    return optim.SGD([{"params": [a, b]}, {"params": [c]}], 0.1).state_dict()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda opt: opt.add_param_group({"params": opt.params[2]}), "group 2 is in group 1 too"),
        (lambda opt: optim.SGD([{"params": opt.params}] * 2), "group 1 is in group 0 too"),
        (lambda opt: opt.add_param_group({"lr": 0.1}), 'no "params"'),
        (lambda opt: opt.add_param_group(weights()), "list, not a dict"),
        (lambda opt: opt.add_param_group({"params": set(weights())}), "not a set"),
        (lambda opt: opt.add_param_group({"params": weights(), "lr": -1}), "0 or more"),
        (lambda opt: opt.add_param_group({"params": weights(), "nesterov": True}), "momentum"),
        (lambda opt: opt.add_param_group({"params": weights(), "maximize": True}), "'maximize'"),
        (lambda opt: optim.SGD([{"params": []}]), "no parameters"),
        (lambda opt: optim.SGD({"params": weights()}), r"\[group\]"),
        (lambda opt: opt.param_groups[1].update(lr=1.0, momentum=-1), "momentum"),
        (lambda opt: opt.param_groups[0].update(params=[]), "add_param_group"),
        (lambda opt: opt.param_groups[0]["params"].extend(weights()), "add_param_group"),
        (lambda opt: setattr(opt, "param_groups", []), "add_param_group"),
        (lambda opt: opt.param_groups[0].pop("lr"), "needs the 'lr'"),
        (lambda opt: opt.load_state_dict(optim.SGD(weights()).state_dict()), "'group1.lr' is miss"),
        (lambda opt: opt.load_state_dict(regrouped()), r"\[2, 1\] parameters, not \[1, 2\]"),
        (lambda opt: opt.load_state_dict(opt.state_dict() | {"lr": 1, "group1.lr": -1}), "0 or"),
        (lambda opt: optim.LambdaLR(opt, [abs]), "1 items"),
    ],
)
def test_mistakes_are_explained_and_change_nothing(mistake, message):
    opt = grouped()
    before = repr(opt.state_dict())
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(opt)
    assert repr(opt.state_dict()) == before


@pytest.mark.parametrize("wrap", [lambda opt: opt, optim.DataParallel])
def test_a_users_schedule_serves_each_group(wrap):
    class Halving(optim.Schedule):
        def __init__(self, optimizer):
            super().__init__(optimizer)
            self._initial_lr = optimizer.lr

        def rate(self, n, lr):
            return lr / 2

    opt = wrap(grouped())
    ag.jit(Halving(opt).step, "numpy").repeat(2)
    assert rates(opt) == [0.5, 0.125]
