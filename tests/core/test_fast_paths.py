"""Each fast path of eager code gives exactly what the general path does."""

import itertools

import numpy as np
import pytest

import autograd_core as ag
import nn
from autograd_core._core import LEAVES, pull_back
from autograd_core._numpy_api.dispatch import RULES
from autograd_core._ops.elementwise import UFUNCS

FAST = [ufunc for ufunc, op in UFUNCS.items() if RULES.get(ufunc, op) is not op]
OPERANDS = [
    lambda: ag.tensor(0.75, requires_grad=True),
    lambda: ag.tensor(np.float32([0.25, 1.5]), requires_grad=True) * 1,
    lambda: ag.tensor(np.linspace(0.1, 2, 1200).reshape(600, 2), requires_grad=True) + 0,
    lambda: ag.tensor([[0.5, 2.0]], requires_grad=True)[0],
    lambda: nn.Parameter([0.5, 0.25]),
    lambda: ag.tensor([2, 3]),
    lambda: 0.3,
    lambda: 2,
]


def described(tensor):
    node = tensor._node
    graph = [
        (type(x), type(x.kept), x.scopes, x.value.tolist(), x.value.dtype) for x in node.inputs
    ]
    return repr((type(node), node.op, node.scopes, tensor.dtype, tensor.tolist(), graph))


@pytest.mark.parametrize("ufunc", FAST, ids=lambda ufunc: ufunc.__name__)
def test_applying_an_elementwise_primitive(ufunc):
    for makers in itertools.product(OPERANDS, repeat=ufunc.nin):
        if any(isinstance(make(), ag.Tensor) for make in makers):
            with np.errstate(all="ignore"):
                fast, general = (f(*(m() for m in makers)) for f in (RULES[ufunc], UFUNCS[ufunc]))
            assert described(fast) == described(general)


@pytest.mark.parametrize("seed", range(10))
def test_accumulating_in_place(seed):
    rng = np.random.default_rng(seed)
    x = ag.tensor(rng.normal(size=(30, 40)), requires_grad=True)
    y, total = x * 2, 0
    for i, j, move in rng.integers(0, [30, 30, 4], (25, 3)):
        if move == 0:
            y[i] = np.sin(y[j]) + x[i]
        else:
            total = total + np.sum([y[i:j], y, y[::-1][i]][move - 1] ** 2)
    seeds = [((total + y.sum())._node, ag.tensor(1.0))]
    (fast,) = pull_back(seeds, LEAVES).values()
    (general,) = pull_back(seeds, LEAVES, on_edge=lambda *edge: None).values()
    np.testing.assert_allclose(fast.numpy(), general.numpy(), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("is_leaf", [False, True])
def test_updating_on_bare_arrays(is_leaf):
    def rule(w, velocity, g):
        velocity *= 0.9
        velocity += g
        w -= 0.1 * velocity

    def outcome(update):
        w, velocity = ag.tensor([1.0, 2.0], requires_grad=is_leaf, name="w"), ag.tensor([3.0, 4.0])
        update(rule, [w, velocity], ag.tensor([5.0, 6.0]))
        return w.tolist(), w.is_leaf, w.requires_grad, w.name, velocity.tolist()

    general = ag.no_grad(lambda rule, written, *read: rule(*written, *read))
    assert outcome(ag.update) == outcome(general)
