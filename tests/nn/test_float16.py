"""float16 layers, losses and optimizers give what float64 gives, rounded."""

import copy
import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

from .compare import normal

ROWS = 5000  # a float16 sum of equal terms stops growing after 2,048
IMAGES = 200 * normal(2, 2, 6, 6)
both_modes = pytest.mark.parametrize("wrap", [lambda f: f, ag.jit], ids=["eager", "jit"])
pytestmark = pytest.mark.filterwarnings("error")

LAYERS = {
    "LayerNorm": (lambda **d: nn.LayerNorm(6, **d), IMAGES),
    "LayerNorm, small": (lambda **d: nn.LayerNorm(6, eps=1e-9, **d), 1e-6 * IMAGES),
    "LayerNorm, long": (lambda **d: nn.LayerNorm(2, **d), normal(ROWS, 2) + np.array([300, 0])),
    "LocalContrastNorm": (lambda **d: nn.LocalContrastNorm(3), IMAGES),
    "AvgPool2d": (lambda **d: nn.AvgPool2d(3), IMAGES + 30000),
    "L2Pool2d": (lambda **d: nn.L2Pool2d(2), IMAGES),
    "L2Pool2d, small": (lambda **d: nn.L2Pool2d(2), 1e-6 * IMAGES),
    "Softmax": (lambda **d: nn.Softmax(0), np.zeros((ROWS, 2))),
    "Linear": (lambda **d: nn.Linear(2, 2, **d), np.ones((ROWS, 2))),
    "Linear, stacked": (lambda **d: nn.Linear(2, 2, **d), np.ones((ROWS, 1, 2))),
    "Conv2d": (lambda **d: nn.Conv2d(1, 2, 2, **d), np.ones((ROWS, 1, 2, 2))),
    "Local": (lambda **d: nn.LocallyConnected2d(1, 2, 3, 2, **d), np.ones((ROWS, 1, 3, 3))),
    "Embedding": (lambda **d: nn.Embedding(2, 2, **d), np.zeros(ROWS, int)),
    "GraphNetwork": (lambda **d: nn.GraphNetwork([(0, 2), (1, 2)], **d), np.ones((ROWS, 2))),
    "RBM": (lambda **d: nn.RBM(2, 2, **d), np.ones((ROWS, 2))),
}


def assert_rounded(half, exact):
    assert half.dtype == np.float16
    assert_allclose(half, exact, rtol=2e-3, atol=1e-4 * np.abs(exact).max() + 1e-7)


@both_modes
@pytest.mark.parametrize("name", LAYERS)
def test_layers(name, wrap):
    build, x = LAYERS[name]
    half, exact = build(dtype=np.float16), build(dtype=np.float64)
    exact.load_state_dict(half.state_dict())

    def run(layer, x):
        y = layer(x)
        if y.requires_grad:
            y.astype(float).sum().backward()
        return [y.detach(), *(p.grad for p in layer.parameters() if p.grad is not None)]

    x, wide = (x, x) if x.dtype == int else (x.astype("e"), x.astype("e").astype(float))
    for got, wanted in zip(wrap(functools.partial(run, half))(x), run(exact, wide), strict=True):
        assert_rounded(np.asarray(got), wanted.numpy())


@both_modes
@pytest.mark.parametrize(
    ("loss", "z", "target", "options"),
    [
        (nn.mse_loss, [300.0, 1, 2], [0, 0, 0], {}),
        (nn.l1_loss, [60000.0, 1, 2], [70000, 0, 0], {}),
        (nn.mse_loss, [1.0, 2], [0, 0], {"sample_weight": [1e5, 3e5]}),
        (nn.mse_loss, [1.0, 2], [0, 0], {"sample_weight": [1e-9, 3e-9]}),
        (nn.binary_cross_entropy_with_logits, [-900.0, 1, 2], [1, 0, 0], {"pos_weight": 99}),
        (nn.cross_entropy, np.zeros((1, 70000)), [0], {}),
        (nn.cross_entropy, [[40000.0, -40000], [0, 1]], [1, 0], {"weight": [1e5, 1e5]}),
    ],
)
def test_losses(loss, z, target, options, wrap):
    both = ag.value_and_grad(lambda z: loss(z, target, **options))
    for got, wanted in zip(wrap(both)(np.float16(z)), both(np.float64(z)), strict=True):
        assert_rounded(np.asarray(got), wanted)


@pytest.mark.parametrize("kind", [nn.heads.Gaussian, nn.heads.GaussianMixture])
def test_heads(kind):
    half, exact = kind(1, dtype=np.float16), kind(1, dtype=np.float64)
    output = np.zeros((2, len(half.weight)))
    assert_rounded(half.loss(output, [200, 0]).numpy(), exact.loss(output, [200, 0]).numpy())


def test_contrastive_divergence_of_large_energies():
    rbm = nn.RBM(2, 2, "gaussian", std=0, dtype=np.float16)
    loss = rbm.contrastive_divergence([[400.0, 0], [0, 0]], mean_field=True)
    assert_rounded(loss.numpy(), 400**2 / 4)


RULES = [
    functools.partial(optim.SGD, momentum=0.9, nesterov=True),
    functools.partial(optim.Adam, weight_decay=1e-3),
    optim.AdamW,
    functools.partial(optim.RMSprop, momentum=0.5, centered=True),
]
GRADIENT = np.float16([0, 1e-6, 1e-3, 1, 3e4])


def optimizer(rule, dtype=np.float16):
    return rule([nn.Parameter(np.ones(5), dtype)], 1e-5)


def stepped(opt, steps=50, wrap=lambda f: f):
    (p,), step = opt.params, wrap(opt.step)
    for _ in range(steps):
        p.grad = GRADIENT
        step()
    return p.numpy()


@both_modes
@pytest.mark.parametrize("rule", RULES)
def test_steps_smaller_than_the_spacing_of_the_weights_add_up(rule, wrap):
    half, exact = stepped(optimizer(rule), wrap=wrap), stepped(optimizer(rule, np.float64))
    assert_array_equal(half, exact.astype(np.float16), strict=True)


@pytest.mark.parametrize("rule", RULES)
def test_the_state_resumes_and_follows_an_assigned_weight(rule):
    first, second = optimizer(rule), optimizer(rule)
    with ag.no_grad():
        second.params[0][...] = stepped(first)
    second.load_state_dict(first.state_dict())
    assert_array_equal(stepped(first), stepped(second))
    with ag.no_grad():
        first.params[0][...] = 7
    assert stepped(first, 1)[0] == 7


def test_older_states_and_pickles_held_float16_and_no_copy():
    old = optimizer(optim.Adam)
    ((_, state),) = old._slots
    del state["master"], old._for_schedules
    state["step"][...] = 9
    state |= {name: ag.tensor(np.full(5, 0.25, np.float16)) for name in ("mean", "mean_square")}
    unpickled, loaded = copy.deepcopy(old), optimizer(optim.Adam)
    settings = {key: value for key, value in loaded.state_dict().items() if key[0] != "0"}
    loaded.load_state_dict(settings | {f"0.{name}": x for name, x in state.items()})
    for opt in unpickled, loaded:
        stepped(opt, 1)
        assert_allclose(opt.state_dict()["0.mean"], 0.225 + 0.1 * GRADIENT.astype(float), 1e-6)
    assert repr(unpickled.state_dict()) == repr(loaded.state_dict())


@both_modes
def test_clipping_by_a_factor_below_float16(wrap):
    p = nn.Parameter(np.ones(4), np.float16)
    p.grad = np.full(4, 6e4)
    wrap(lambda: optim.clip_grad_norm([p], 1e-3))()
    assert_rounded(p.grad.numpy(), np.full(4, 5e-4))


def test_fit_follows_float32():
    x, found = 100 * normal(64, 4), []
    for dtype in np.float16, np.float32:
        ag.seed(0)
        model = nn.Sequential(nn.LayerNorm(4, dtype=dtype), nn.Linear(4, 4, dtype=dtype))
        opt = optim.Adam(model.parameters(), 0.01)
        found.append(nn.fit(model, nn.cross_entropy, opt, (x, x.argmax(1)), epochs=9).train_loss)
    assert_allclose(*found, rtol=3e-3)
