"""Names, roles and counts are those that were recorded when each call was made."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import autograd_core as ag
import nn

from .graphs import leaf, unrolled
from .pages import Page

ROWS = np.ones((4, 3), np.float32)


class Net(nn.Module):
    def __init__(self):
        self.fc1, self.fc2, self.fc3 = nn.Linear(3, 3, bias=False), nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, x):
        return self.fc3(self.fc2(self.fc1(x)))


def table(result, **options):
    gc.collect()
    return str(ag.draw(result, **options))


@pytest.mark.parametrize("max_nodes", [10, 100, 1000])
def test_states_and_uses_are_counted_before_folding(max_nodes):
    steps = ag.step_through(unrolled(40), max_nodes=max_nodes).steps
    assert [x.name for x in steps if x.phase == "forward"][-1] == "h⁽⁴⁰⁾"
    notes = [x.note for x in steps if x.name == "w"]
    assert notes[0].endswith("It has 40 uses.") and notes[-1].endswith("40 of 40).")
    assert "h⁽⁴⁰⁾ = v₄₀ + 1" in table(unrolled(40), max_nodes=max_nodes)


@pytest.mark.parametrize("side", [6, 80])  # the second is large enough to be compiled
def test_a_freed_model_and_a_freed_input_keep_their_roles(side):
    def run():
        model = nn.Sequential(nn.ReLU(), nn.Conv2d(1, 2, 3), nn.MaxPool2d(2), nn.AvgPool2d(2))
        return model(leaf(np.ones((3, 1, side, side), np.float32), "X")), weakref.ref(model[1])

    result, layer = run()
    text = table(result)
    assert layer() is None
    assert "v₂ = conv2d(v₁, 1.weight, 1.bias)" in text
    assert "X (input)" in text and "1.weight (parameter)" in text
    assert "v₃ = max_pool2d(v₂)" in text and "y = avg_pool2d(v₃)" in text
    assert "X (input)" in table(nn.Conv2d(1, 2, 3)(leaf(np.ones((1, 1, side, side), "f"), "X")))
    assert "w (parameter)" in table(nn.Parameter(2.0, name="w") * 3)


def test_max_pooling_says_where_the_gradient_goes():
    step = ag.step_through(nn.MaxPool2d(2)(leaf([[[1.0, 4.0], [3.0, 2.0]]], "x"))).steps[-1]
    assert "placed at the largest element" in step.formula and "largest" in step.note
    assert step.value.tolist() == [[[0, 1], [0, 0]]]


@pytest.mark.parametrize(
    "copied", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_weights_have_their_keys(copied):
    model = Net()
    model(ROWS)
    drawing = ag.draw(copied(model)(ROWS))
    assert "linear(c₁, fc1.weight)" in str(drawing) and ">fc2<" in drawing.source
    assert "linear(v₂, fc3.weight, fc3.bias)" in str(drawing)


def test_layers_outside_a_model_are_numbered_whole():
    text = table(Net().forward(ROWS))
    assert "linear(c₁, Linear⁽¹⁾.weight)" in text
    assert "linear(v₁, Linear⁽²⁾.weight, Linear⁽²⁾.bias)" in text


def test_a_part_that_also_runs_alone_keeps_its_key():
    model = Net()
    text = table(model.fc2(ROWS).sum() + model(ROWS).sum() + (model.fc1.weight**2).sum())
    assert text.count("fc2.weight, fc2.bias") == 2 and "fc1.weight²" in text


def test_keys_are_those_at_the_time_of_the_call():
    model = nn.Sequential(nn.Linear(3, 3))
    before = model(ROWS)
    model.layers.insert(0, nn.Tanh())
    assert "0.weight" in table(before) and "1.weight" in table(model(ROWS))
    model = Net()
    model(ROWS)
    model.fc1, model.fc2 = model.fc2, model.fc1
    assert "linear(c₁, fc1.weight, fc1.bias)" in table(model(ROWS))


def test_a_weight_that_moved_has_its_new_key():
    class Scales(nn.Module):
        def __init__(self):
            self.words = dict.fromkeys(range(1000))
            self.scales = [nn.Parameter(1.0), nn.Parameter(2.0)]

        def _walk(self):  # a name that the library uses too
            pass

        def forward(self, x):
            return self.scales[0] * x

    model = Scales()
    model(5.0)
    model.scales.reverse()
    assert str(ag.step_through(model(5.0)).steps[0]) == "scales.0 = 2"


@pytest.mark.parametrize(
    ("function", "heading"),
    [(np.matmul, "x @ W"), (np.kron, "kron(x, W)"), (lambda x, w: np.cumprod(x), "cumprod(x)")],
)
def test_a_value_that_a_frame_uses_twice_is_one_argument(function, heading):
    w = leaf([[1.0, 2.0], [3.0, 4.0]], "W")
    result = ag.checkpoint(lambda x: function(x, w).sum() * x)(leaf([1.0, 5.0], "x"))
    page = Page(ag.step_through(result))
    assert f"v₁ = {heading} " in table(result) and page.step(f"v₁ = {heading}")
    assert page.check_equations()


def test_a_list_that_is_filled_after_the_first_call():
    class Growing(nn.Module):
        def __init__(self):
            self.extra = []

        def forward(self, x):
            return self.extra[0](x) if self.extra else x

    model = Growing()
    model(ROWS)
    model.extra.append(nn.Linear(3, 3))
    assert "extra.0.weight" in table(model(ROWS))


def test_a_users_own_name_wins_and_is_told_apart_by_its_module():
    model = Net()
    model.fc1.weight.named("W")
    assert "linear(c₁, W)" in table(model(ROWS))
    model.fc2.weight.named("W")
    assert "linear(v₁, fc2.W, fc2.bias)" in table(model(ROWS))


def test_frozen_weights_and_buffers_say_so():
    model = nn.Sequential(nn.Linear(3, 3).requires_grad_(False), nn.BatchNorm1d(3).eval())
    text = table(model(leaf(ROWS)))
    assert "0.weight (frozen parameter)" in text and "1.weight (parameter)" in text


def test_keys_inside_a_loop_and_with_other_weights():
    model = Net()
    assert "fc2.weight, fc2.bias" in table(
        ag.scan(lambda h, _: (model(h), None), ROWS, length=2)[0]
    )
    weights = {key: leaf(x.detach()) for key, x in model.named_parameters()}
    assert "fc2.weight, fc2.bias" in table(nn.functional_call(model, weights, ROWS))
    assert "fc2.weight (parameter)" in table(model(ROWS))


def test_what_a_call_computed_from_an_argument_is_not_shown_as_that_argument():
    scaled = ag.composite(lambda data, x: (ag.as_tensor(data) * 2) * x, "scaled")
    data = np.r_[0, np.ones(998), 0]  # so that twice it has the same ends
    steps = ag.step_through(scaled(ag.tensor(data, name="D"), leaf(data, "x"))).steps
    assert "y = scaled(D, x)" in map(str, steps)
    assert all(np.array_equal(x.value, data) for x in steps if x.name == "D")


def test_batches_with_the_same_first_example_are_not_confused():
    gap = ag.composite(lambda a, b: b - a, "gap")
    a, b = leaf([[0.0, 0.0], [1.0, 2.0]], "A"), leaf([[0.0, 0.0], [5.0, 7.0]], "B")
    assert "y = gap(A, B)" in table(ag.vmap(gap)(a, b))
