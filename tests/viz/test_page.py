"""What a page holds: the insides of operations, the steps of loops, and the pictures."""

import math
import pickle
import runpy
from functools import partial

import numpy as np
import pytest

import autograd_core as ag
import nn

from ..conftest import shared_folder
from .graphs import leaf, network, recurrent, unrolled
from .pages import ROUNDING, Page


def page_of(result, **options):
    return Page(ag.step_through(result, **options))


def last_gradient(page, name):
    index = page.nodes.index(page.named(name))
    return [text for step in page.steps for at, text in step.get("gradients", ()) if at == index][
        -1
    ]


def plotted(page):
    (loop,) = (node for node in page.nodes if "plot" in node)
    return {number: first for number, first, *_ in loop["plot"]}


# Operations


def test_a_batch_of_32_gives_true_equations_of_whole_arrays():
    ag.seed(0)
    rows = np.random.default_rng(0).normal(size=(32, 20))
    page = page_of(nn.cross_entropy(nn.MLP([20, 24, 3])(rows), np.arange(32) % 3))
    (row,) = page.step("∂L/∂0.weight += (∂L/∂v₁)ᵀ @ c₁")["rows"]
    assert [page.array(x[1]).shape for x in row[::2]] == [(24, 32), (32, 20), (24, 20)]
    assert page.check_equations() > 10 and not page.thinned


def test_an_operation_holds_its_inside_which_ends_in_the_same_value():
    x = leaf([1.0, 2.0, 3.0], "x")
    page = page_of((ag.softmax(x).named("p") * x).sum())
    inside = page.children(page.named("p"))
    assert any("exp(" in node["title"] for node in inside) and inside[-1]["name"] == "p"
    # The steps inside go on from the other use of x, and end where the closed operation does.
    into_x = [step for step in page.steps if step["formula"].startswith("∂L/∂x")]
    assert "ifClosed" in into_x[-1] and into_x[-2]["gradients"] == into_x[-1]["gradients"]


LAYERS = {
    "conv2d": lambda: (nn.Conv2d(2, 3, 3), (2, 8, 8)),
    "batch_norm": lambda: (nn.BatchNorm2d(2), (2, 8, 8)),
    "max_pool2d": lambda: (nn.MaxPool2d(2), (2, 8, 8)),
    "layer_norm": lambda: (nn.LayerNorm(16), (8, 16)),
    "attention": lambda: (nn.TransformerEncoderLayer(16, 2, 8, 0.0, batch_first=True), (8, 16)),
    "lstm": lambda: (nn.LSTM(32, 3, batch_first=True), (4, 32)),
}


@pytest.mark.parametrize("batch", [2, 130])  # the second is large enough to be compiled
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_opens_whether_it_ran_compiled_or_not(name, batch):
    ag.seed(0)
    layer, shape = LAYERS[name]()
    y = layer(leaf(ag.random.normal(size=(batch, *shape)), "X"))
    page = page_of(np.sin(y[0] if name == "lstm" else y).sum(), megabytes=1)
    assert name in [node.get("frame") for node in page.nodes] and page.remarks() == []
    assert name != "lstm" or len(plotted(page)) == 4
    page.check_equations()


def test_attention_shows_its_weights():
    q, k, v = (
        leaf(x, name)
        for x, name in zip(np.sin(np.arange(18.0)).reshape(3, 3, 2), "qkv", strict=True)
    )
    page = page_of(ag.attention(q, k, v, causal=True))
    scores = np.exp(q.detach().numpy() @ k.detach().numpy().T / math.sqrt(2)) * np.tri(3)
    shown = page.array(page.step("weights = softmax(scores)")["rows"][0][-1][1])
    np.testing.assert_allclose(shown, scores / scores.sum(1, keepdims=True), ROUNDING)


def test_a_gradient_that_cancels_to_rounding_does_not_keep_an_operation_closed():
    rng = np.random.default_rng(0)
    assert (
        page_of(sum(ag.softmax(leaf(rng.normal(size=3))).sum() for _ in range(9))).remarks() == []
    )


def test_an_inside_that_would_give_other_figures_stays_closed():
    page = page_of(ag.logsumexp(leaf([-np.inf, -np.inf])))
    assert "would give other figures" in page.remarks()[0]
    assert all(page.children(node) == [] for node in page.nodes if "remark" in node)


# Loops


def test_a_python_loop_is_one_frame_with_the_gradient_of_each_step():
    page = page_of(unrolled(40))
    (loop,) = page.of_kind("loop")
    steps = page.children(loop)
    assert [x["title"] for x in page.children(steps[6])] == ["v₇ = w · h⁽⁶⁾", "1", "h⁽⁷⁾ = v₇ + 1"]
    assert plotted(page) == pytest.approx({n: 0.9 ** (40 - n) for n in range(1, 41)}, ROUNDING)


def test_operations_beside_a_loop_stay_outside_it():
    w, h = leaf(0.5, "w"), leaf(1.0) + 2
    for _ in range(5):
        h = (w * h + 1).named("h")
    page = page_of(h * 3)
    assert [page.children(step)[-1]["name"][0] for step in page.of_kind("step")] == ["h"] * 5


@pytest.mark.parametrize("is_scan", [False, True])
def test_a_running_total_does_not_hide_a_vanishing_gradient(is_scan):
    def step(state, _):
        h = (0.5 * state[0]).named("h")
        return (h, state[1] + 0 * h), None

    state = leaf(1.0), leaf(0.0)
    for _ in range(0 if is_scan else 12):
        state = step(state, None)[0]
    state = ag.scan(step, state, length=12)[0] if is_scan else state
    page = page_of(sum(state))
    first = next(x for x in page.of_kind("step") if x["number"] == 1)
    assert first["sizes"][0] == ["h⁽¹⁾", pytest.approx(0.5**11, ROUNDING)]
    assert first["sizes"][1][1] == 1


def test_the_terms_of_a_polynomial_and_the_layers_of_scalar_units_are_no_loop():
    x = leaf(2.0)
    assert page_of(3 * x**4 + 2 * x**3 + 5 * x**2 + 7 * x**5 + 4 * x**6 + 1).of_kind("loop") == []
    units = [leaf(1.0) for _ in range(3)]
    for width in 3, 3, 1:
        units = [np.tanh(sum(leaf(0.5) * x for x in units)) for _ in range(width)]
    assert page_of(units[0]).of_kind("loop") == []


def test_a_value_that_is_both_the_first_state_and_shared_ends_on_its_whole_gradient():
    w = leaf(3.0, "w")
    page = page_of(ag.scan(lambda s, _: (s * w + 1, None), w, length=3)[0])
    open_steps = [x for x in page.steps if x["formula"].startswith("∂L/∂w") and "ifClosed" not in x]
    assert open_steps[-1]["lines"] == ["∂L/∂w = 88 + 27 = 115"]


def test_a_first_step_that_lacks_an_operation_still_counts():
    w, h = leaf(0.5, "w"), 0.0
    for x in range(1, 7):
        h = np.tanh(0.9 * h + w * x).named("h")
    assert page_of(h).of_kind("loop")[0]["count"] == 6


def test_loops_nest_and_different_layers_are_no_loop():
    h = leaf(1.0)
    for _ in range(4):
        for _ in range(5):
            h = np.sin(h * 2)
        h = np.exp(h)
    assert [loop["count"] for loop in page_of(h).of_kind("loop")] == [4, 5, 5, 5, 5]
    assert page_of(nn.MLP([2] * 8)(np.ones(2))).of_kind("loop") == []


@pytest.mark.parametrize("options", [{}, {"reverse": True}, {"checkpoint": True}])
@pytest.mark.parametrize("f", [np.sin, ag.elementwise("own", np.sin, lambda x, y: np.cos(x))])
def test_each_step_of_a_scan_has_the_figures_of_the_same_loop_in_python(f, options):
    w, xs = leaf(0.9, "w"), leaf(np.linspace(0, 1, 9), "X")

    def step(h, x):
        h = f(w * h + x).named("h")
        return h, h

    last, all_steps = ag.scan(step, leaf(0.3), xs, **options)
    page = page_of(last + all_steps.sum())
    states = [leaf(0.3)]
    for x in xs[:: -1 if "reverse" in options else 1]:
        states.append(step(states[-1], x)[0])
        states[-1].retain_grad()
    (states[-1] + sum(states[1:])).backward()
    for number, h in enumerate(states[1:], 1):
        name = "h⁽" + "⁰¹²³⁴⁵⁶⁷⁸⁹"[number] + "⁾"
        assert float(page.named(name)["value"]) == pytest.approx(h.item(), ROUNDING)
        assert float(last_gradient(page, name)) == pytest.approx(h.grad.item(), ROUNDING)
        assert plotted(page)[number] == pytest.approx(abs(h.grad.item()), ROUNDING)
    inside = [x for x in page.steps if x["formula"].startswith("∂L/∂w") and "ifClosed" not in x]
    assert float(inside[-1]["gradients"][0][1]) == pytest.approx(w.grad.item(), ROUNDING)
    assert len(inside) == 9 and page.check_equations()


def test_a_users_operation_in_a_loop_is_not_run_again():
    runs = []
    noisy = ag.Primitive("noisy", lambda x: x + len(runs.append(1) or runs), lambda g, out, x: g)
    last, _ = ag.scan(lambda h, _: (noisy(h).named("h"), None), leaf(0.0), length=3)
    count = len(runs)
    assert float(page_of(last).named("h⁽³⁾")["value"]) == last.item() and len(runs) == count


def test_draws_in_a_loop_are_those_that_were_made():
    ag.seed(1)
    last, _ = ag.scan(lambda h, _: ((h * ag.random.normal()).named("h"), None), leaf(1.0), length=3)
    position = ag.random.get_state()
    assert float(page_of(last).named("h⁽³⁾")["value"]) == pytest.approx(last.item(), ROUNDING)
    assert ag.random.get_state() == position


def test_a_while_loop_and_the_branch_that_each_step_took():
    def body(x):
        return ag.cond(x > 10, lambda x: x * 3, lambda x: x * 2, x)

    page = page_of(ag.while_loop(lambda x: x < 100, body, leaf(3.0, "x")))
    assert plotted(page) == {1: 18, 2: 9, 3: 3, 4: 1}
    assert [x["title"] for x in page.of_kind("frame")].count("if true") == 2
    assert last_gradient(page, "x") == "36"


@pytest.mark.parametrize("is_scan", [False, True])
def test_a_long_loop_is_thinned_out_and_keeps_its_true_totals(is_scan):
    w, count = leaf(1.0001, "w"), 3000
    if is_scan:
        h = ag.scan(lambda h, _: (w * h + 1, None), 1.0, length=count)[0]
    else:
        h = 1.0
        for _ in range(count):
            h = w * h + 1
    page = page_of(h, megabytes=0.5)
    numbers = sorted(x["number"] for x in page.of_kind("step"))
    assert page.leftOut and numbers[0] == 1 and numbers[-1] == count and 20 < len(numbers) < 200
    assert len(page.html.encode()) < 500_000 and plotted(page)[1] == pytest.approx(1.35, ROUNDING)
    h.backward()
    inside = [x for x in page.steps if x["formula"].startswith("∂L/∂w") and "ifClosed" not in x]
    assert float(inside[-1]["gradients"][0][1]) == pytest.approx(w.grad.item(), ROUNDING)


def test_thinning_keeps_the_step_where_a_nan_starts():
    y = leaf(0.5)
    with np.errstate(invalid="ignore"):
        for step in range(2000):
            y = np.sqrt(y * (-1.0 if step == 1234 else 1.0))
    assert 1235 in [x["number"] for x in page_of(y, megabytes=0.2).of_kind("step")]


def test_a_loop_past_the_limit_stays_closed_and_says_so(monkeypatch):
    monkeypatch.setattr("autograd_core._viz.player.unrolling.MOST_OPERATIONS", 100)
    assert page_of(recurrent()[0]).remarks() == [
        "It stays closed, as its steps have over 100 operations in all."
    ]


# Folds


def test_every_box_of_a_large_graph_is_in_some_fold():
    y, rng = leaf(0.5), np.random.default_rng(0)
    for choice in rng.integers(0, 6, 600):
        y = [np.sin, np.cos, np.tanh, np.arctan, np.negative, ag.sigmoid][choice](y)
    page = page_of(y)
    assert len(page.of_kind("operation")) == 600 and not page.leftOut
    assert max(len(page.children(x)) for x in [page.nodes[0], *page.of_kind("fold")]) <= 20


def nested(h, depth):
    step = (lambda h: nested(h, depth - 1)) if depth else np.sin
    return ag.scan(lambda h, _: (step(h), None), h, length=3)[0]


def loop_of_long_steps(h):
    choices = np.random.default_rng(0).integers(0, 4, 100)

    def step(h, _):
        for choice in choices:
            h = [np.sin, np.tanh, np.arctan, np.negative][choice](h)
        return h, None

    return ag.scan(step, h, length=50)[0]


@pytest.mark.parametrize(
    "build",
    [
        lambda x: np.stack([x * n for n in range(3000)]),
        partial(nested, depth=4),
        loop_of_long_steps,
    ],
)
def test_a_very_wide_or_deep_graph_keeps_to_the_size(build):
    page = page_of(build(leaf(np.ones(8), "x")).sum(), megabytes=0.5)
    assert page.leftOut and len(page.html.encode()) < 500_000


# Pictures


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.complex128])
@pytest.mark.parametrize(
    "shape", [(5,), (3000,), (40, 50), (2, 3, 20, 20), (2, 2, 2, 2, 9), (0, 3)]
)
def test_a_picture_has_every_element_to_three_figures(shape, dtype):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape) * 10.0 ** rng.integers(-3, 4, shape)
    x = (x + 1j * x[..., ::-1] if dtype is np.complex128 else x).astype(dtype)
    page = page_of(leaf(x, "x"))
    np.testing.assert_allclose(
        page.array(page.step("x")["rows"][0][0][1]), x.astype(complex), ROUNDING
    )


def test_odd_elements_and_whole_numbers_are_kept():
    x = np.r_[np.nan, np.inf, -np.inf, 0, 999.9, 1e-30, np.ones(100)]
    page = page_of(leaf(x * 1e-200, "x")[ag.tensor(np.arange(100) // 50, name="i")])
    (_, picture), *_ = page.step("x")["rows"][0]
    np.testing.assert_allclose(page.array(picture), x * 1e-200, ROUNDING)
    assert page.pictures[picture]["faults"] == "1 NaN, 2 inf"
    labels = np.arange(100) * 1001 + 1
    np.testing.assert_array_equal(page_of(ag.tensor(labels)).array(0), labels)


@pytest.mark.parametrize("shape", [(300_000,), (700, 900), (20, 6, 90, 90), (50_000, 3)])
def test_a_thinned_picture_says_which_elements_it_has(shape):
    x = np.random.default_rng(0).normal(size=shape)
    page = page_of(ag.tensor(x), megabytes=0.1)
    (entry,) = page.pictures
    part = x[tuple(slice(0, count * step, step) for count, step in entry["cuts"])]
    np.testing.assert_allclose(page.array(0), part, ROUNDING)
    assert page.thinned == 1 and 4000 < part.size < 40_000
    assert float(entry["norm"]) == pytest.approx(np.linalg.norm(x), ROUNDING)
    assert list(map(float, entry["range"])) == pytest.approx([x.min(), x.max()], ROUNDING)
    counts = np.histogram(x, 24)[0]
    bars = np.frombuffer(entry["bars"].encode(), np.uint8) - ord("a")
    np.testing.assert_allclose(bars, 25 * counts / counts.max(), atol=2)


def test_a_page_survives_a_pickle_and_refuses_a_bad_size():
    stepper = ag.step_through(network()[0])
    assert pickle.loads(pickle.dumps(stepper))._repr_html_() == stepper._repr_html_()
    with pytest.raises(ValueError, match="megabytes"):
        ag.step_through(leaf(1.0), megabytes=0)


@pytest.mark.parametrize("name", ["residual", "attention"])
def test_the_shared_models_fit_in_five_megabytes_with_every_operation(name, monkeypatch):
    monkeypatch.setenv("AUTOGRAD_CORE_FUSED", "0")  # compiling would take most of the time
    path = shared_folder("cases", "the benchmark models beside it").parent / "models.py"
    model, x, y = runpy.run_path(str(path))[name](nn)
    page = page_of(nn.cross_entropy(model(x), y))
    assert len(page.html.encode()) < 5e6 and page.thinned and not page.leftOut
    assert {key for key, _ in model.named_parameters()} <= {x.get("name") for x in page.nodes}
    assert page.remarks() == []
