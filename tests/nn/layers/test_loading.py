"""`load_state_dict`: gradients through it, tied weights, and values that do not fit their dtype."""

import copy
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

X = np.array([[1.0, 2.0], [3.0, -1.0], [0.5, 0.0]])
W, B = np.array([[0.3, -0.2]]), np.array([0.1])


def formula(w, b=B):
    return np.tanh(X @ w.T + b).sum()


def through(layer):
    def loss(w, b=B):
        layer.load_state_dict({"bias": b, "weight": w})
        return np.tanh(layer(X)).sum()

    return loss


def values(model):
    return {key: value.tolist() for key, value in model.state_dict().items()}


def assert_close(found, expected, rtol=1e-12):
    assert_allclose(ag.as_tensor(found).numpy(), ag.as_tensor(expected).numpy(), rtol)


TRANSFORMS = {
    "grad": lambda f: ag.grad(f)(W),
    "both": lambda f: np.append(*ag.grad(f, (0, 1))(W, B)),
    "vjp": lambda f: ag.vjp(f, W)[1](2.0)[0],
    "jvp": lambda f: ag.jvp(f, (W,), (W + 1,))[1],
    "jacobian": lambda f: ag.jacobian(f)(W),
    "hessian": lambda f: ag.hessian(f)(W),
    "grad of grad": lambda f: ag.grad(lambda w: f(w - 0.1 * ag.grad(f)(w)))(W),
    "twice": lambda f: ag.grad(lambda w: f(2 * w) * f(w))(W),
    "inside no_grad": lambda f: ag.no_grad(ag.grad(f))(W),
    "jit": lambda f: list(map(ag.jit(f), [W + 1, W])),
    "jit of grad": lambda f: list(map(ag.jit(ag.grad(f)), [W + 1, W + 2, W])),
    "grad of jit": lambda f: list(map(ag.grad(ag.jit(f)), [W + 1, W + 2, W])),
}


@pytest.mark.parametrize("before", ["new", "has a gradient", "frozen"])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_follow_loaded_weights_and_the_layer_still_trains(name, before):
    layer = nn.Linear(2, 1, dtype=np.float64)
    if before == "has a gradient":
        layer(X).sum().backward()
    layer.weight.requires_grad = before != "frozen"
    assert_close(TRANSFORMS[name](through(layer)), TRANSFORMS[name](formula))
    assert layer.weight.is_leaf == layer.weight.requires_grad == (before != "frozen")

    twin = copy.deepcopy(layer)
    for model in layer, twin:
        model.zero_grad()
        model(X).sum().backward()
        optimizer = optim.SGD(model.parameters(), 0.1)
        optimizer.step()
        nn.fit(model, nn.mse_loss, optimizer, (X, X[:, :1]), epochs=1, compiled=name == "grad")
    assert values(layer) == values(twin)


def test_the_gradient_passes_a_cast_a_buffer_and_state_dict():
    def loss(w):
        first, second = nn.Linear(2, 1), nn.Module()
        second.weight, second.bias = nn.Buffer(W), nn.Buffer(B)
        first.load_state_dict({"weight": w, "bias": B})
        second.load_state_dict(first.state_dict())
        return formula(second.weight, second.bias)

    assert_close(ag.grad(loss)(W), ag.grad(formula)(W), rtol=1e-6)


def test_no_grad_still_cuts_the_gradient():
    layer = nn.Linear(2, 1, dtype=np.float64)

    def loss(w):
        with ag.no_grad():
            layer.load_state_dict({"weight": w, "bias": B})
        return (layer.weight * w).sum()

    assert_close(ag.grad(loss)(W), W)


def test_vmap_loads_into_a_layer_of_its_own_and_refuses_one_from_outside():
    layer, batch = nn.Linear(2, 1, dtype=np.float64), np.stack([W, W + 1])
    before = values(layer)
    for transform in (lambda f: f), ag.grad:
        with pytest.raises(TypeError, match="every example"):
            ag.vmap(transform(lambda w: through(layer)(W, w[:, 0])))(batch)
        assert values(layer) == before
        assert layer.weight.is_leaf and layer.bias.is_leaf
        found = ag.vmap(transform(lambda w: through(copy.deepcopy(layer))(w)))(batch)
        assert_close(found, [transform(formula)(w) for w in batch])
    layer(X).sum().backward()
    assert layer.bias.grad.item() == 3


def test_backward_cannot_pass_a_leaf_and_says_so():
    layer, source = nn.Linear(2, 1), nn.Linear(2, 1)
    halved = {key: 0.5 * p for key, p in source.named_parameters()}
    with pytest.warns(RuntimeWarning, match=r"backward\(\) will not reach") as caught:
        layer.load_state_dict(halved)
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        layer.load_state_dict(dict(source.named_parameters()))
        with ag.no_grad():
            layer.load_state_dict(halved)
    layer(X).sum().backward()
    assert (layer.bias.grad.item(), source.bias.grad) == (3, None)


def tied():
    model = nn.Sequential(*(nn.Linear(2, 2, bias=False, dtype=np.float64) for _ in range(2)))
    model[1].weight = model[0].weight
    return model


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("other", [1 + 1e-15, np.nan, np.inf])
def test_two_values_are_never_loaded_into_a_tied_weight(strict, wrap, other):
    model, ones = tied(), np.ones((2, 2))
    load = wrap(lambda a, b: model.load_state_dict({"0.weight": a, "1.weight": b}, strict))
    different = np.where(np.eye(2), other, 1)
    load(different, different.copy())
    for pair in (ones, different), (different, ones):
        with pytest.raises(ValueError, match=r"'0\.weight' and '1\.weight' are one tied weight"):
            load(*pair)
        assert_array_equal(model[1].weight.numpy(), different)


def test_a_tied_weight_has_one_gradient():
    model = tied()

    def loss(weights):
        model.load_state_dict(weights, strict=False)
        return model(X).sum()

    start = model[0].weight.numpy()
    expected = ag.grad(lambda w: (X @ w.T @ w.T).sum())(start)
    assert_close(ag.grad(loss)(dict(model.named_parameters()))["0.weight"], expected)
    assert_close(ag.grad(lambda w: loss({"0.weight": w, "1.weight": w}))(start), expected)
    with pytest.raises(ValueError, match="one gradient"):
        ag.grad(loss)(model.state_dict())


def holder(dtype):
    module = nn.Module()
    module.first, module.kept = nn.Buffer(0.0), nn.Buffer(0, dtype)
    return module


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1e5, np.float16),
        (-1e39, np.float32),
        (70_000, np.float16),
        (2.5, np.int64),
        (np.nan, np.int64),
        (np.inf, np.int32),
        (300, np.uint8),
        (-1, np.uint64),
        (2, bool),
    ],
)
def test_a_value_that_would_overflow_or_be_truncated_is_refused(value, dtype):
    module = holder(dtype)
    with pytest.raises(ValueError, match=r"'kept' has numbers .* cannot hold"):
        module.load_state_dict({"first": 1.0, "kept": value})
    assert values(module) == {"first": 0, "kept": 0}


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(0.1, np.float16), (-np.inf, np.float16), (np.nan, np.float32), (3.0, np.int8), (1, bool)],
)
def test_a_value_may_be_rounded(value, dtype):
    module = holder(dtype)
    module.load_state_dict({"first": 1.0, "kept": value})
    assert_array_equal(module.kept.numpy(), np.array(value, dtype), strict=True)
