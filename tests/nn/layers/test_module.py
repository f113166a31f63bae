import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn


class Tangle(nn.Module):
    def __init__(self):
        self.first = nn.Linear(2, 2, bias=False)
        self.gain = nn.Parameter(2.0)
        self.blocks = [{"<a>": (nn.Linear(2, 1),)}, "text", self.first]
        self.blocks.append(self.blocks)
        self.first.owner = self
        self.constant = ag.tensor([1.0])


def values(model):
    return {key: value.tolist() for key, value in model.state_dict().items()}


def test_parameters_are_found_in_containers_and_counted_once():
    keys = ["gain", "first.weight", "blocks.0.<a>.0.weight", "blocks.0.<a>.0.bias"]
    assert [key for key, _ in Tangle().named_parameters()] == keys
    assert list(Tangle().state_dict()) == [*keys, "blocks.2.weight"]  # PyTorch saves every alias


def test_deep_nesting_needs_no_recursion():
    model = nn.Linear(1, 1)
    for _ in range(1500):
        model = nn.Sequential(model)
    assert len(list(model.parameters())) == 2
    assert repr(model).count("Sequential") == 1500


def test_parameters_take_their_attribute_name_unless_they_have_one():
    model = nn.Module()
    model.a, model.b = nn.Parameter(1.0), nn.Parameter(1.0, name="θ")
    model.c = [nn.Parameter(1.0)]
    assert [p.name for p in model.parameters()] == ["a", "θ", "c.0"]


def test_an_array_cannot_silently_replace_a_parameter():
    layer = nn.Linear(2, 2)
    with pytest.raises(TypeError, match=r"Linear\.weight .* not be trained"):
        layer.weight = np.eye(2)
    with ag.no_grad():
        layer.weight *= 0
    assert layer.weight.is_leaf and not layer.weight.any()


def test_train_and_eval_reach_every_module():
    model = Tangle()
    assert [m.training for m in model.eval().modules()] == [False] * 3
    assert [m.training for m in model.train().modules()] == [True] * 3


def test_state_dict_is_a_snapshot_and_loads_in_place():
    model = nn.MLP([2, 3, 1])
    weight, saved, before = model[0].weight, model.state_dict(), values(model)
    ones = {key: np.ones(value.shape, order="F") for key, value in saved.items()}
    model.load_state_dict(ones)
    ones["0.weight"][:] = 7
    assert model[0].weight is weight and weight.is_leaf and weight.dtype == np.float32
    assert_array_equal(weight.numpy(), 1)
    model.load_state_dict(saved)
    assert values(model) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("2.bias"), r"'2\.bias' is missing"),
        (lambda state: state.update(extra=1.0), "'extra' is not in the model"),
        (lambda state: state.update({"2.bias": 0.0}), r"shape \(\), not \(1,\)"),
        (lambda state: state.update({"2.bias": ["1"]}), r"'2\.bias' is not an array of numbers"),
        (lambda state: state.update({"2.bias": [1j]}), "complex"),
    ],
)
def test_weights_that_do_not_fit_change_nothing(change, message):
    model, state = nn.MLP([2, 3, 1]), nn.MLP([2, 3, 1]).state_dict()
    before = values(model)
    change(state)
    with pytest.raises((TypeError, ValueError), match=message):
        model.load_state_dict(state)
    assert values(model) == before


def test_a_loose_load_takes_the_keys_in_common():
    layer = nn.Linear(1, 1)
    layer.load_state_dict({"bias": [5], "other": [1]}, strict=False)
    assert layer.bias.item() == 5


def test_a_deep_copy_is_independent():
    model = nn.MLP([2, 3, 1])
    twin = copy.deepcopy(model)
    twin([1, 2]).backward()
    assert values(twin) == values(model)
    assert all(p.grad is None for p in model.parameters())
    assert all(p.grad is not None for p in twin.parameters())


def test_text_and_table():
    model = Tangle()
    assert repr(model) == (
        "Tangle(\n"
        "  (gain): Parameter(shape=(), dtype=float64)\n"
        "  (first): Linear(in_features=2, out_features=2, bias=False)\n"
        "  (blocks.0.<a>.0): Linear(in_features=2, out_features=1)\n"
        "  (blocks.2): Linear(in_features=2, out_features=2, bias=False)\n"
        ")"
    )
    table = model._repr_html_()
    assert "&lt;a&gt;" in table and "<a>" not in table
    assert ">8</th>" in table  # 1 + 4 + 2 + 1 weights


@pytest.mark.parametrize("shape", [(3,), (0, 3), (5, 3), (2, 4, 3)])
@pytest.mark.parametrize("dtype", [np.uint8, bool, np.float16, np.float64, ">f4"])
def test_linear_takes_any_array(shape, dtype):
    layer = nn.Linear(3, 2)
    x = np.asfortranarray(np.random.default_rng(0).integers(3, size=shape).astype(dtype))
    output = layer(x)
    output.sum().backward()
    assert output.dtype == layer.weight.grad.dtype == np.float32
    assert_allclose(output.numpy(), x @ layer.weight.numpy().T + layer.bias.numpy(), atol=1e-6)
    assert_allclose(layer.weight.grad.numpy(), [x.reshape(-1, 3).sum(axis=0)] * 2)


def test_initial_weights_are_uniform_and_seeded():
    ag.seed(3)
    first = nn.Linear(100, 200).weight.numpy()
    ag.seed(3)
    assert_array_equal(nn.Linear(100, 200).weight.numpy(), first)
    assert 0.099 < np.abs(first).max() <= 0.1
    assert first.std() == pytest.approx(0.1 / np.sqrt(3), rel=0.02)


@pytest.mark.parametrize(
    ("layer", "formula"),
    [
        (nn.Sigmoid(), lambda x: 1 / (1 + np.exp(-x))),
        (nn.Tanh(), np.tanh),
        (nn.ReLU(), lambda x: x * (x > 0)),
        (nn.LeakyReLU(0.2), lambda x: np.maximum(x, 0.2 * x)),
        (nn.Softmax(), lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)),
        (nn.Softmax(0), lambda x: np.exp(x) / np.exp(x).sum(axis=0)),
    ],
)
def test_activations(layer, formula):
    x = np.array([[-2, 0, 1], [3, -1, 2]], np.int8)
    assert_allclose(layer(x).numpy(), formula(x.astype(float)), rtol=1e-14)
    assert layer(x.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("activation", [nn.Tanh, nn.Tanh(), np.tanh])
def test_mlp_is_a_chain_with_a_linear_end(activation):
    model, x = nn.MLP([2, 3, 4, 1], activation, dtype=np.float64), np.array([[0.3, -1.0]])
    w1, b1, w2, b2, w3, b3 = (p.numpy() for p in model.parameters())
    hidden = np.tanh(np.tanh(x @ w1.T + b1) @ w2.T + b2)
    assert_allclose(model[:-1](x).numpy(), hidden)
    assert_allclose(model(x).numpy(), hidden @ w3.T + b3)
    assert list(model.state_dict())[::2] == ["0.weight", "2.weight", "4.weight"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Linear(4, 2)(np.ones((5, 3))), r"\(5, 3\).*\(2, 4\)"),
        (lambda: nn.Linear(4, 2)(np.ones((5, 2, 2))), "Flatten each example"),
        (lambda: nn.Linear(1, 2)(np.ones(5)), r"reshape\(-1, 1\)"),
        (lambda: nn.Linear(2.5, 2), "in_features must be an integer"),
        (lambda: nn.Linear(2, -1), "out_features must be 0 or more"),
        (lambda: nn.Linear(2, 2, dtype=int), "floating-point"),
        (lambda: nn.Sequential(nn.ReLU), r"Write ReLU\(\)"),
        (lambda: nn.Sequential([nn.ReLU()]), "one by one"),
        (lambda: nn.MLP([3]), "an input and an output"),
        (lambda: nn.MLP([3, 2, 1], "relu"), r"nn\.ReLU"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_a_tuple_in_a_sequential_is_pointed_out():
    with pytest.raises(ValueError, match="LSTM gave a tuple"):
        nn.Sequential(nn.LSTM(3, 4), nn.Linear(4, 2))(np.ones((5, 2, 3)))


def test_zero_grad_can_leave_zeros():
    layer = nn.Linear(2, 1)
    layer.weight.sum().backward()
    layer.zero_grad(set_to_none=False)
    assert layer.weight.grad.tolist() == [[0, 0]] and layer.bias.grad is None
