import itertools

import numpy as np
import pytest
from scipy.special import expit

import autograd_core as ag
import nn
import optim

from ..compare import check_gradients_and_jit, normal

LOOP = [("x", "a"), ("a", "b"), ("b", "a"), ("b", "y")]


def test_skip_connections_and_shared_weights():
    edges = [("h", "y"), ("a", "h", "w"), ("b", "h", "w"), ("a", "y")]
    net, x = nn.GraphNetwork(edges, inputs=["b", "a"], dtype=np.float64), normal(4, 2)
    assert net.weight_names == (("h", "y"), "w", ("a", "y")) and net.units == ("h", "y")
    net.load_state_dict({"weight": [2, 3, 5], "bias": [0.1, 0.2]})
    wanted = expit(2 * expit(3 * x.sum(1) + 0.1) + 5 * x[:, 1] + 0.2)
    np.testing.assert_allclose(net(x).numpy()[:, 0], wanted)
    check_gradients_and_jit(net, x)


def test_a_cycle_is_named_or_unrolled():
    with pytest.raises(ValueError, match="cycle: a -> b -> a"):
        nn.GraphNetwork(LOOP)
    net = nn.GraphNetwork(LOOP, activation=nn.Tanh, steps=5, bias=False, dtype=np.float64)
    w, a, b, y = net.weight.numpy(), 0, 0, 0
    for _ in range(5):
        a, b, y = np.tanh([w[0] * 0.7 + w[2] * b, w[1] * a, w[3] * b])
    assert net([0.7]).item() == pytest.approx(y, rel=1e-12)
    check_gradients_and_jit(net, normal(3, 1))


@pytest.mark.parametrize("rows", [3, 40])
def test_settling_has_the_values_and_gradients_of_long_unrolling(rows):
    found, x = [], normal(rows, 1)
    for steps in ("settle", 100):
        net = nn.GraphNetwork(LOOP, activation=nn.Tanh, steps=steps, dtype=np.float64)
        net.load_state_dict({"weight": [1.5, 0.7, -0.6, 2], "bias": [0.1, -0.2, 0.3]})
        (y := net(x)).sum().backward()
        found.append(np.concatenate([y.numpy(), net.weight.grad, net.bias.grad], None))
    np.testing.assert_allclose(*found, rtol=1e-10)


def test_a_settling_network_learns_and_an_oscillation_is_an_error():
    check_gradients_and_jit(nn.GraphNetwork(LOOP, steps="settle", dtype=np.float64), normal(3, 1))
    ag.seed(0)
    teacher, net = (nn.GraphNetwork(LOOP, activation=nn.Tanh, steps=n) for n in (60, "settle"))
    teacher.load_state_dict({"weight": [1.5, 0.7, 0.6, 1], "bias": [0.1, -0.2, 0.3]})
    x = normal(32, 1).astype(np.float32)
    y = teacher(x).numpy()
    nn.fit(net, nn.mse_loss, optim.Adam(net.parameters(), 0.02), (x, y), epochs=300)
    assert nn.mse_loss(net(x), y).item() < 0.01 * y.var()

    net.load_state_dict({"weight": [1, 3, -3, 1], "bias": [0, 0, 0]})
    with pytest.raises(ValueError, match="did not converge"):
        net([[0.5]])


def test_it_learns_xor_from_most_starts():
    edges = [*itertools.product("ab", "ghy"), ("g", "y"), ("h", "y")]
    x, target = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0], [1], [1], [0]])
    solved = 0
    for seed in range(5):
        ag.seed(seed)
        net = nn.GraphNetwork(edges)
        opt = optim.Adam(net.parameters(), 0.05)

        def step(net=net, opt=opt):
            opt.zero_grad()
            nn.mse_loss(net(x), target).backward()
            opt.step()

        ag.jit(step).repeat(1000)
        solved += (net(x).numpy().round() == target).all()
    assert solved >= 4


def test_a_long_chain_needs_no_recursion():
    assert nn.GraphNetwork(itertools.pairwise(range(1500)))([[1.0]]).shape == (1, 1)


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ([], {}, "at least one edge"),
        (["ab"], {}, "an edge is"),
        ([("a", "b"), ("a", "b")], {}, "listed twice"),
        ([("a", "b")], {"inputs": ["b"]}, "no incoming edge"),
        ([("a", "b")], {"outputs": ["c"]}, "on no edge"),
        ([("a", "b")], {"steps": "forever"}, 'integer or "settle"'),
        ([("x", "a"), ("a", "a")], {}, "cycle: a -> a"),
    ],
)
def test_mistakes_are_named(edges, options, message):
    with pytest.raises(ValueError, match=message):
        nn.GraphNetwork(edges, **options)
