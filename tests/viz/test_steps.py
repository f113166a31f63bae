import numpy as np
import pytest

import autograd_core as ag
import nn

from .graphs import fan_out, leaf, network


def backward_steps(result, *args, **options):
    steps = ag.step_through(result, *args, **options).steps
    return [step for step in steps if step.phase == "backward"]


def final_gradients(result, *args, **options):
    return {step.name: step.gradient for step in backward_steps(result, *args, **options)}


def random_leaf(name, *shape):
    return leaf(np.random.default_rng([ord(name), *shape]).normal(size=shape), name)


def test_the_passes_come_in_order_and_a_second_use_adds_up():
    x = leaf(1.0, "x")
    steps = ag.step_through(np.sin(x).named("y") * x).steps
    assert list(map(str, steps)) == [
        "x = 1",
        "y = sin(x) = sin(1) = 0.841",
        "L = y · x = 0.841 × 1 = 0.841",
        "∂L/∂L = 1",
        "∂L/∂y += ∂L/∂L · x = 1 × 1 = 1",
        "∂L/∂x += ∂L/∂L · y = 1 × 0.841 = 0.841",
        "∂L/∂x += ∂L/∂y · cos(x) = 1 × 0.54 = 0.54",
    ]
    assert [step.phase for step in steps] == ["forward"] * 3 + ["seed"] + ["backward"] * 3
    assert [step.gradient for step in steps[-2:]] == [np.sin(1), np.sin(1) + np.cos(1)]
    assert steps[-1].through == "y"


def overwritten():
    x = random_leaf("x", 3)
    y = x * 2
    y[0] = x[1] * 3
    y += x
    y[1:] *= y[:2]
    return y.sum(), [x]


def shared_matrix():
    w, x = random_leaf("w", 3, 3), random_leaf("x", 3)
    return ag.logsumexp(w @ np.tanh(w @ x) * (x @ x))[()], [w, x]


def folded():
    w, x = leaf(1.01, "w"), leaf(0.3, "x")
    y = x
    for _ in range(300):
        y = np.sin(y * w)
    return y, [w, x]


@pytest.mark.parametrize("build", [fan_out, overwritten, shared_matrix, folded])
@pytest.mark.parametrize("expand", [False, True])
def test_the_steps_add_up_to_what_backward_gives(build, expand):
    result, leaves = build()
    steps = backward_steps(result, expand=expand)
    result.backward()
    for x in leaves:
        own = [step for step in steps if step.name == x.name]
        np.testing.assert_allclose(sum(step.value for step in own), x.grad.numpy(), rtol=1e-12)
        np.testing.assert_allclose(own[-1].gradient, x.grad.numpy(), rtol=1e-12 * expand)


def test_a_network_matches_backward():
    loss, model = network()
    for name, parameter in model.named_parameters():
        parameter.named(name)
    found = final_gradients(loss)
    loss.backward()
    for name, parameter in model.named_parameters():
        np.testing.assert_array_equal(found[name], parameter.grad.numpy())


def test_a_cotangent_seeds_the_pass():
    x = leaf([1.0, 2.0], "x")
    assert final_gradients(x**2, [3.0, -1.0])["x"].tolist() == [6, -4]


def test_the_arrays_of_a_step_cannot_reach_the_graph():
    with pytest.raises(ValueError, match="read-only"):
        ag.step_through(leaf([1.0, 2.0]) * 2).steps[0].value[0] = 9


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (np.cos, "(−sin(x))"),
        (np.log, "1 / x"),
        (np.exp, "y"),
        (np.tan, "(1 + y²)"),
        (np.arcsin, "1 / sqrt(1 − x²)"),
        (np.tanh, "(1 − y²)"),
        (ag.sigmoid, "y · (1 − y)"),
        (ag.relu, "[x > 0]"),
        (lambda x: x**3, "3 · x²"),
        (lambda x: x**2, "2 · x"),
        (lambda x: 2 / x, "(−2 / x²)"),
        (lambda x: 1 - x, "(−1)"),
    ],
)
def test_a_slope_in_symbols_and_numbers(function, slope):
    (step,) = backward_steps(function(leaf(0.5, "x")).named("y"))
    assert step.formula == f"∂y/∂x += ∂y/∂y · {slope}"
    difference = (function(np.float64(0.5001)) - function(np.float64(0.4999))) / 0.0002
    assert float(step.numbers.split()[2].strip("()")) == pytest.approx(difference, rel=5e-3)


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (np.matmul, [(2, 3), (3, 4)], ["g @ bᵀ", "aᵀ @ g"]),
        (np.matmul, [(2, 3), (3,)], ["g ⊗ b", "aᵀ @ g"]),
        (np.matmul, [(3,), (3, 4)], ["g @ bᵀ", "a ⊗ g"]),
        (np.matmul, [(5, 2, 3), (3, 4)], ["g @ bᵀ", "Σ aᵀ @ g"]),
        (lambda a: np.ones(3) @ a, [(3, 2)], ["c₁ ⊗ g"]),
        (np.multiply, [(2, 3), (3,)], ["g · b", "Σ g · a"]),
        (lambda a: a.mean(axis=0), [(4, 2)], ["g / 4, copied to each element"]),
        (lambda a: a.sum(where=np.array([True, False])), [(2,)], ["g · ∂y/∂a"]),
        (lambda a: a[1:, 0], [(4, 2)], ["g, placed at [1:, 0]"]),
        (ag.softmax, [(3,)], ["y · (g − Σ y · g)"]),
        (lambda a: nn.mse_loss(a, np.ones(3)), [(3,)], ["g · 2 · (a − target) / 3"]),
        (lambda a: nn.l1_loss(a, np.ones(3), "sum"), [(3,)], ["g · sign(a − target)"]),
        (
            lambda a: nn.cross_entropy(a, [0, 2]),
            [(2, 3)],
            ["g · (softmax(a) − onehot(target)) / 2"],
        ),
    ],
)
def test_tensor_formulas(function, shapes, expected):
    y = function(*[random_leaf(name, *shape) for name, shape in zip("ab", shapes, strict=False)])
    steps = [step for step in backward_steps(y.named("y").sum()) if step.through == "y"]
    assert [step.formula.split(" += ")[1].replace("∂L/∂y", "g") for step in steps] == expected


def test_a_familiar_name_does_not_earn_a_formula_that_is_false():
    @ag.composite
    def linear(x, w):
        return np.sin(x @ w)

    y = linear(random_leaf("x", 2, 2), random_leaf("w", 2, 2)).named("y")
    assert backward_steps(y.sum())[-1].formula == "∂L/∂w += ∂L/∂y · ∂y/∂w"


def test_the_note_says_where_a_gradient_stops_being_finite():
    first, second = backward_steps(np.sqrt(leaf(0.0) * 2))
    assert "stops being finite here" in first.note
    assert "spreads" in second.note


def test_a_tie_and_a_zero_that_meets_nan_are_explained():
    step = backward_steps(np.maximum(leaf(2.0, "a"), leaf(2.0)))[0]
    assert str(step).endswith("[a is the larger, or ½ at a tie] = 1 × 0.50 = 0.50")
    x = leaf([1.0, -1.0])
    with np.errstate(invalid="ignore"):
        assert "exact 0 wins" in backward_steps(np.where(x > 0, np.sqrt(x), 0))[-1].note


def test_an_untracked_result_has_only_its_value():
    assert list(map(str, ag.step_through(ag.tensor(2.0, name="c")).steps)) == ["c = 2"]


def test_only_html_can_be_saved(tmp_path):
    with pytest.raises(ValueError, match=r"\.html"):
        ag.step_through(leaf(1.0)).save(tmp_path / "steps.svg")
