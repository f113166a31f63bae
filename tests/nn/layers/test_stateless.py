import collections

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn

X = np.sin(np.arange(10.0)).reshape(5, 2)
WRAPS = pytest.mark.parametrize(
    "wrap", [lambda f: f, lambda f: ag.jit(f, "numpy")], ids=["eager", "jit"]
)


def network(seed=0):
    ag.seed(seed)
    return nn.MLP([2, 3, 1], nn.Tanh, dtype=np.float64)


def arrays(model):
    return {key: x.numpy() for key, x in model.state_dict().items()}


def by_hand(w, x):
    return np.tanh(x @ w["0.weight"].T + w["0.bias"]) @ w["2.weight"].T + w["2.bias"]


def assert_trees_close(found, expected):
    assert_allclose(ag.flatten(found)[0], ag.flatten(expected)[0], rtol=1e-10, atol=1e-14)


def hessian_product(f, w, x):
    gradient = ag.grad(lambda w: np.square(f(w, x)).sum())
    return ag.grad(lambda w: sum(np.sin(g).sum() for g in gradient(w).values()))(w)


def ensemble(f, w, x):
    return ag.vmap(f, (0, None))({key: np.stack([a, 2 * a, -a]) for key, a in w.items()}, x)


USES = {
    "value": lambda f, w, x: f(w, x).detach() if f is not by_hand else f(w, x),
    "grad": lambda f, w, x: ag.grad(lambda w: np.square(f(w, x)).sum())(w),
    "per example": lambda f, w, x: ag.vmap(ag.grad(lambda w, x: f(w, x)[0] ** 2), (None, 0))(w, x),
    "ensemble": ensemble,
    "gradient of an ensemble": lambda f, w, x: ag.grad(lambda w: ensemble(f, w, x).var())(w),
    "jvp": lambda f, w, x: ag.jvp(lambda w: f(w, x), (w,), (w,))[1],
    "second derivative": hessian_product,
    "scan": lambda f, w, x: ag.grad(
        lambda w: ag.scan(lambda s, row: (s + f(w, row * s)[0], None), 1.0, x)[0]
    )(w),
}


@WRAPS
@pytest.mark.parametrize("use", USES)
def test_it_is_the_function_of_the_weights(use, wrap, recwarn):
    model = network()
    before = list(model.parameters()), arrays(model)
    run = wrap(lambda w, x: USES[use](lambda w, x: nn.functional_call(model, w, x), w, x))
    for seed in 1, 2:
        weights = arrays(network(seed))
        assert_trees_close(run(weights, X), USES[use](by_hand, weights, X))
    assert all(
        a is b and a.grad is None for a, b in zip(model.parameters(), before[0], strict=True)
    )
    assert_trees_close(arrays(model), before[1])
    assert not recwarn.list and getattr(run, "backend", "numpy") == "numpy"


@WRAPS
def test_backward_reaches_given_weights_and_the_modules_others(wrap):
    model, scale = network(), ag.tensor(2.0, requires_grad=True)

    @wrap
    def step(x):
        scale.grad = None
        model.zero_grad()
        nn.functional_call(model, {"0.weight": scale * model[0].weight}, (x,)).sum().backward()

    for seed in 1, 2:
        model.load_state_dict(w := arrays(network(seed)))
        step(X)
        loss = lambda s, w: by_hand(w | {"0.weight": s * w["0.weight"]}, X).sum()  # noqa: E731
        found = scale.grad, {key: p.grad for key, p in model.named_parameters()}
        assert_trees_close(found, ag.grad(loss, (0, 1))(2.0, w))


def test_a_compiled_call_follows_outside_weights():
    model, weights = network(), dict(network(1).named_parameters())
    call = ag.jit(lambda x: nn.functional_call(model, weights, x), "numpy")
    for value in 1.0, 2.0, 3.0:
        weights["2.bias"] = ag.tensor([value])
        assert_allclose(call(X).numpy(), by_hand(weights, X).numpy())


class Nested(nn.Module):
    def __init__(self):
        tied = nn.Parameter(1.0)
        self.pair = collections.namedtuple("Pair", "a b")(tied, [nn.Parameter(2.0)])
        self.table = collections.OrderedDict(c=tied)

    def forward(self, x, *, power=1):
        if power < 0:
            raise ArithmeticError
        return (x * self.pair.a * self.pair.b[0] * self.table["c"]) ** power + sum(
            self.parameters()
        )


def test_containers_ties_and_keywords():
    model = Nested()
    before = dict(vars(model))
    f = lambda w: nn.functional_call(model, w, 1.0, {"power": 2})  # noqa: E731
    assert ag.value_and_grad(f)({"table.c": 3.0}) == (18**2 + 5, {"table.c": 16 * 27 + 1})
    assert f(model.state_dict()).item() == f([{"pair.0": 1}, {"pair.1.0": 2}]).item() == 7
    with pytest.raises(ArithmeticError):
        nn.functional_call(model, model.state_dict(), 1.0, {"power": -1})
    assert all(x is before[name] for name, x in vars(model).items())
    with pytest.raises(ValueError, match="values differ"):
        f({"pair.0": 1.0, "table.c": 2.0})
    with pytest.raises(ValueError, match="one gradient"):
        ag.grad(f)({"pair.0": 1.0, "table.c": 1.0})


@WRAPS
def test_a_buffers_update_goes_to_the_given_tensor_and_not_to_the_module(wrap):
    layer = nn.BatchNorm1d(2, momentum=0.5, dtype=np.float64)
    before, mean = arrays(layer), ag.tensor([1.0, 1.0])
    call = wrap(lambda x: nn.functional_call(layer, {"running_mean": mean}, x))
    call(X), call(X)
    assert_allclose(mean, 0.25 + 0.75 * X.mean(0))
    batches = wrap(ag.vmap(lambda x: nn.functional_call(layer, {}, x)))(np.stack([X, X + 1]))
    assert_allclose(batches.numpy(), [(X - X.mean(0)) / np.sqrt(X.var(0) + 1e-5)] * 2)
    assert repr(arrays(layer)) == repr(before)
    layer.eval()
    assert_allclose(call(X).numpy(), (X - mean) / np.sqrt(1 + 1e-5))


def test_a_module_inside_a_fixed_point():
    layer = nn.Linear(1, 1, dtype=np.float64)

    class Settling(nn.Module):
        def __init__(self):
            self.layer = layer

        def forward(self):
            return ag.fixed_point(layer, np.zeros(1))[0]

    weights = {"layer.weight": np.array([[0.5]]), "layer.bias": np.array([1.0])}
    found = ag.grad(lambda w: nn.functional_call(Settling(), w))(weights)
    assert_allclose([found["layer.weight"].item(), found["layer.bias"].item()], [4, 2], 1e-6)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"weights": 0}, r"\['weights'\] are not in this Linear"),
        ({"bias": np.zeros((3, 1))}, "use ag.vmap"),
        ({"bias": [0.0]}, r"\['weight'\] are missing"),
        ([{"bias": [0.0]}] * 2, "two of the dicts"),
        ([np.zeros(1)], "a dict of weights"),
        ({"bias": "a"}, "not an array of numbers"),
    ],
)
def test_mistakes_are_explained(weights, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nn.functional_call(nn.Linear(2, 1), weights, X, strict=True)
