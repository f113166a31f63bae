"""Types, errors, random draws and outside tensors in loops and branches."""

import dataclasses
import random
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
import optim

from .support import PYTHON, assert_close

X = np.array([1.0, -2.0, 3.0])
SINGLE = X.astype(np.float32)


@pytest.fixture(params=["eager", "numpy"])
def mode(request):
    return (lambda f: f) if request.param == "eager" else (lambda f: ag.jit(f, "numpy"))


def repeat(f, x, length=3):
    return ag.scan(lambda state, _: (f(state), None), x, length=length)[0]


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: repeat(lambda s: {"a": s["a"][:2]}, {"a": x}), r"state\['a'\] has shape \(3,\)"),
        (lambda x: repeat(lambda s: (s[0], s[1] * X), (x, SINGLE)), r"state\[1\] is float32 in"),
        (lambda x: repeat(lambda s: (s, s), x), r"has the parts \[0\], \[1\], but init has one"),
        (lambda x: repeat(lambda s: None, x), "has no array, but init has one"),
        (lambda x: repeat(lambda s: (s[0], np.int64(1)), (x, 0.5)), "float64 in init, but int64"),
        (lambda x: repeat(lambda s: s, (x, object())), r"init\[1\] is a object"),
        (lambda x: repeat(np.sin, x, -1), "length must be from 0"),
        (lambda x: repeat(np.sin, x, 2.0), "length must be an int"),
        (lambda x: ag.scan(lambda s, _: s, x, length=2), "must return the pair"),
        (lambda x: ag.scan(lambda s, r: (s, r), x), "Give xs or length"),
        (lambda x: ag.scan(lambda s, r: (s, r), x, [1.0, 2.0]), r"xs\[0\] is a single number"),
        (lambda x: ag.scan(lambda s, r: (s, r), x, x, 2), r"length is 2, but len\(xs\) is 3"),
        (lambda x: ag.scan(lambda s, r: (s, r), x, {"u": x, "v": x[1:]}), r"xs\['v'\]\) is 2"),
        (lambda x: ag.while_loop(lambda s: s < 9, np.exp, x), "one truth value, but has shape"),
        (lambda x: ag.while_loop(lambda s: s[0] < 9, np.sum, x), r"while_loop: state has shape"),
        (lambda x: ag.while_loop(lambda s: s[0] < 9, np.sin, x, max_steps=7), "max_steps=7"),
        (lambda x: ag.while_loop(lambda s: s[0] < 9 and s[1] < 9, np.exp, x), "&, | and ~"),
        (lambda x: repeat(lambda s: s if s[0] > 0 else -s, x), "ag.scan is tracing.*ag.cond"),
        (lambda x: ag.cond(x[0] > 0, lambda: (x, x), lambda: (x, x[0])), r"result\[1\] has shape"),
        (lambda x: ag.cond(x[0] > 0, lambda: x, lambda: SINGLE), "float64 in if_true"),
        (lambda x: ag.cond(x[0] < 0, lambda: {"a": x}, lambda: {"b": x}), r"\['b'\].*\['a'\]"),
        (lambda x: repeat(lambda s: (s[1], s[0] + s[1], x), (0, 1, x), 99), r"above 2\*\*53"),
        (lambda x: ag.scan(lambda s, _: s, (x, x), length=2), "gave the parts of the state"),
        (lambda x: ag.cond(x > 0, np.sin, np.cos, x), "pred must be one truth value"),
        (lambda x: ag.cond(x[0] > 0, x, x), "a function for each branch"),
    ],
)
def test_errors_name_the_part(mode, f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mode(f)(X)


def test_if_on_a_traced_value_names_cond():
    with pytest.raises(TypeError, match=r"ag\.cond"):
        ag.jit(lambda x: x if x[0] > 0 else -x)(X)


def test_a_loop_may_take_exactly_max_steps(mode):
    assert mode(lambda x: ag.while_loop(lambda s: s < 8, lambda s: 2 * s, x, max_steps=3))(1.0) == 8


def test_no_steps(mode):
    def f(x):
        last, ys = ag.scan(lambda s, r: (np.linalg.solve(0 * np.eye(3), s), s * r), x, x[:0])
        assert ys.shape == (0, 3)
        return ys.sum() + ag.while_loop(lambda s: s[0] < 0, lambda s: s / 0, last) @ x

    assert_close(mode(ag.value_and_grad(f))(X), (14.0, 2 * X))
    assert mode(ag.vmap(f))(np.zeros((0, 3))).shape == (0,)


def test_python_numbers_adapt_as_in_a_python_loop(mode):
    def f(c, x):
        def step(state, row):
            total, time, n, _ = state
            return (total + row * time * (-1) ** n / (n + 1), time + 0.5, n + 1, 0), time * row

        (total, time, n, reset), ys = c.scan(step, (0, 1, 0, x[0]), x)
        scaled = x * c.cond(x[0] < 0, lambda: 1, lambda: 0.5)
        return total, ys, c.cond(x[0] < 0, lambda: 1, lambda: total) * scaled, time + n + reset

    found, expected = mode(lambda x: f(ag, x))(SINGLE), f(PYTHON, SINGLE)
    assert_close(found[:3], expected[:3], 1e-6)
    assert found[3] == expected[3]


def test_plain_arrays_give_plain_arrays_and_are_left_unchanged():
    def step(state, row):
        state += row
        return state, state

    start = X.copy()
    last, ys = ag.scan(step, start, np.eye(3))
    assert type(last) is type(ys) is np.ndarray
    assert_array_equal([last, start], [X + 1, X])


@dataclasses.dataclass(frozen=True)
class Particle:
    place: object
    speed: object


def test_dataclasses_are_containers(mode):
    def fall(p):
        return Particle(p.place + p.speed, p.speed - 1)

    found = mode(ag.grad(lambda p: repeat(fall, p).place.sum()))(Particle(X, X))
    assert_array_equal([found.place, found.speed], [[1] * 3, [3] * 3])
    with pytest.raises(ValueError, match=r"state\.speed has shape"):
        repeat(lambda p: Particle(p.place, p.speed[0]), Particle(X, X))
    assert repeat(lambda p: Particle(p.place + 1, p.speed), Particle(X, "slow")).speed == "slow"
    with pytest.raises(TypeError, match=r"state\.speed is 'fast', but in init it is 'slow'"):
        repeat(lambda p: Particle(p.place, "fast"), Particle(X, "slow"))


def test_only_the_chosen_branch_runs(mode):
    def f(a, i):
        inverse = ag.cond(np.linalg.det(a) != 0, lambda: np.linalg.inv(a), lambda: a)
        return inverse.sum() + ag.cond(i < 2, lambda: a[i, 0], lambda: a[0, 0])

    regular, singular = np.diag([2.0, 4.0]), np.ones((2, 2))
    assert mode(f)(regular, np.array(1)) == 0.75
    assert mode(f)(singular, np.array(5)) == 5
    slopes = mode(ag.vmap(ag.grad(f)))(np.stack([singular, regular]), np.array([5, 1]))
    assert_allclose(slopes, [[[2, 1], [1, 1]], [[-1 / 4, -1 / 8], [7 / 8, -1 / 16]]])


def test_a_branch_writes_only_to_its_own_copy_of_an_operand(mode):
    def f(x):
        return ag.cond(x[0] > 0, lambda y: y.__imul__(2), lambda y: y, x) + x

    assert_array_equal([mode(f)(X.copy()), mode(f)(ag.tensor(X)).numpy()], [3 * X] * 2)


def test_a_known_choice_leaves_no_trace_of_the_other_branch(capsys):
    ran = []

    def branch(name):
        return lambda: (ran.append(name), print(name), 1.0)[-1]

    ag.cond(True, branch("yes"), branch("no"))
    assert ran == ["yes"]
    assert capsys.readouterr().out == "yes\n"
    ag.cond(False, lambda: ran.append("failing") or 1 / 0, branch("no"))
    assert ran == ["yes", "no"]


def test_a_guarded_division_of_python_floats_does_not_raise():
    safe = ag.jit(lambda t: ag.cond(t != 0, lambda: 1 / t, lambda: 0.0), "numpy")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [safe(0.0), safe(4.0)] == [0, 0.25]


def test_an_example_that_has_stopped_meets_no_bad_index_or_nan(mode):
    def f(x, n):
        table = ag.as_tensor(X)

        def step(state):
            return state[0] + 1, np.sqrt(state[1] + table[state[0]] ** 2) - 3 * (state[0] == n - 1)

        return ag.while_loop(lambda state: state[0] < 3, step, (n, x))[1]

    starts, counts = np.array([-1.0, 2.0, 0.5]), np.array([3, 1, 0])
    found = mode(ag.vmap(ag.value_and_grad(f)))(starts, counts)
    one_by_one = [ag.value_and_grad(f)(*pair) for pair in zip(starts, counts, strict=True)]
    assert_allclose(np.transpose(found), one_by_one)


def noisy(c, x):
    def step(state, _):
        noise = ag.random.normal(size=3, dtype=float)
        state = c.checkpoint(lambda s: s * ag.random.uniform(size=3, dtype=float))(state)
        return state + noise, noise

    last, noises = c.scan(step, x, length=5, checkpoint=True)
    return (last * ag.random.uniform(dtype=float)).sum(), noises


def wandering(c, x):
    def step(state):
        return c.cond(state[0] > 0, lambda: state + ag.random.uniform(size=3), lambda: state + 1)

    return c.while_loop(lambda state: state[0] < 4, step, x).sum(), ag.random.uniform()


@pytest.mark.parametrize("f", [noisy, wandering])
def test_draws_are_those_of_a_python_loop(mode, f):
    def twice(g):
        ag.seed(1)
        return g(X), g(X), ag.random.get_state()

    found = twice(mode(ag.value_and_grad(lambda x: f(ag, x), has_aux=True)))
    assert_close(found, twice(ag.value_and_grad(lambda x: f(PYTHON, x), has_aux=True)))


def test_each_example_has_its_own_draws(mode):
    def seeded(f):
        ag.seed(2)
        return f(np.tile(X, (50, 1))), ag.random.get_state()

    assert_close(
        seeded(mode(ag.vmap(lambda x: noisy(ag, x)))), seeded(ag.vmap(lambda x: noisy(PYTHON, x)))
    )
    found = seeded(mode(ag.vmap(lambda x: wandering(ag, x))))
    assert len(set(found[0][0].tolist())) == 50
    assert_close(found, seeded(ag.vmap(lambda x: wandering(ag, x))))


def test_writes_to_outside_tensors_happen_in_each_step(mode):
    total = ag.tensor(0.0)

    def step(state, x):
        ag.cond(x > 0, lambda: total.__setitem__(..., total + x), lambda: None)
        return state, total + 0

    f = mode(lambda x: ag.scan(step, (), x)[1])
    assert_array_equal([f(X), f(X)], [[1, 1, 4], [5, 5, 8]])
    assert total.item() == 8


def test_weights_may_not_be_changed_from_inside():
    w = ag.tensor(X, requires_grad=True)

    @ag.no_grad
    def step(state):
        w[...] = state
        return state

    with pytest.raises(TypeError, match="changes a weight"):
        repeat(step, 2 * X)
    with pytest.raises(TypeError, match="backward cannot run inside"):
        repeat(lambda s: (s @ w).backward(), X)
    assert_array_equal(w.numpy(), X)


def test_python_state_that_would_be_frozen_is_refused():
    time, numbers, rng, queue = [0.0], iter(X), np.random.default_rng(0), [1.0, 2.0, 3.0, 4.0]

    def tick(state):
        time[0] += 0.1
        return state + time[0]

    for step, message in [
        (tick, "Keep it in the loop's state"),
        (lambda s: s + queue.pop(), "Keep it in the loop's state"),
        (lambda s: s + next(numbers), "next item"),
        (lambda s: s + rng.normal(), "Use ag.random"),
        (lambda s: s + random.random(), "Use ag.random"),
        (lambda s: s + np.random.default_rng().normal(), "Use ag.random"),
    ]:
        with pytest.raises(TypeError, match=message):
            repeat(step, X)
    assert time == [0.0]


def test_a_placeholder_is_never_printed_as_a_value(capsys):
    repeat(lambda s: (print(s, f"{s[0]:.2f}"), s)[1], X)
    assert capsys.readouterr().out.count("not yet computed") == 2


def test_no_grad_outside_leaves_an_inner_transform_alone():
    w = ag.tensor(2.0, requires_grad=True)
    with ag.no_grad():
        assert ag.grad(lambda x: repeat(lambda s: s * w, x))(1.0) == 8
        assert not repeat(lambda s: s * w, ag.tensor(1.0)).requires_grad


def test_an_operation_of_the_users_is_not_run_again_for_the_gradient():
    factors = []

    def forward(x):
        factors.append(len(factors) + 2.0)
        return x * factors[-1]

    scaled = ag.custom_vjp(forward, lambda g, out, x: g * out / x)
    value, slope = ag.value_and_grad(lambda x: repeat(scaled, x))(1.0)
    assert value == slope == np.prod(factors[-3:])


class Recurrent(nn.Module):
    def __init__(self, control):
        self.control, self.cell, self.dropout = control, nn.Linear(3, 3), nn.Dropout(0.2)

    def forward(self, x):
        def step(h, column):
            return np.tanh(self.cell(self.dropout(h)) + column[:, None]), None

        return self.control.scan(step, np.zeros_like(x[:, :3]), x.T)[0]


def test_fit_learns_through_a_loop():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(24, 4)).astype(np.float32), rng.integers(0, 3, 24)

    def trained(control):
        ag.seed(0)
        model = Recurrent(control)
        optimizer = optim.SGD(model.parameters(), 0.5)
        nn.fit(model, nn.cross_entropy, optimizer, (x, y), epochs=2, batch_size=8)
        return [p.numpy() for p in model.parameters()]

    assert_close(trained(ag), trained(PYTHON), 1e-3)


def test_tilde_is_not_on_the_python_numbers_of_a_loop(mode):
    count = mode(lambda start: ag.while_loop(lambda n: ~(n > 2), lambda n: n + 1, start))
    assert [count(0.0), count(7.0)] == [3, 7]
    with pytest.raises(TypeError, match="logical_not"):
        mode(lambda a: ag.cond(~(a > 1), np.sin, np.cos, a))(2.0)


def test_labels_pair_the_state_and_the_rows(mode):
    pd = pytest.importorskip("pandas")
    start, w = pd.Series({"a": 1.0, "b": 10.0}), pd.Series({"b": 2.0, "a": 1.0})
    assert_array_equal(mode(lambda s: repeat(lambda s: s * w, s))(start), [1, 80])
    frame = pd.DataFrame([start, 2 * start])
    assert ag.scan(lambda s, row: (s + (row * w).sum(), None), 0, frame)[0] == 63
    assert_allclose(ag.fixed_point(lambda s: s / 2 + w, start), [2, 4])
    with pytest.raises(ValueError, match="another order"):
        repeat(lambda s: s * start, w)


def test_a_result_that_passes_no_gradient_is_not_tracked(mode):
    def bisection(a):
        def step(ends):
            middle = sum(ends) / 2
            return ag.cond(middle**2 > a, lambda: (ends[0], middle), lambda: (middle, ends[1]))

        return ag.while_loop(lambda ends: ends[1] - ends[0] > 1e-9, step, (0.0, 3.0))[0]

    with pytest.warns(RuntimeWarning, match="does not depend"):
        mode(ag.grad(bisection))(2.0)
    w = ag.tensor(2.0, requires_grad=True)
    (x, time), _ = ag.scan(lambda s, n: ((s[0] * w, s[1] + n), None), (1.0, 0.5), range(3))
    assert (x.requires_grad, float(time)) == (True, 3.5)


def test_placeholders_cause_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert ag.jit(ag.grad(lambda x: 1 / repeat(lambda s: 2 * s, x)), "numpy")(1.0) == -1 / 8
    assert np.geterr()["divide"] == "warn"
