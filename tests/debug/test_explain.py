import inspect
import os
import subprocess
import sys

import numpy as np
import pytest

import autograd_core as ag
import nn
import optim

X = np.array([4.0, 0.0, -1.0])


def place(function, text):
    """The file and line in `function` that holds `text`, as a report shows them."""
    lines, start = inspect.getsourcelines(function)
    (offset,) = [i for i, line in enumerate(lines) if text in line and "place(" not in line]
    return f"{inspect.getfile(function)}:{start + offset},"


def origin(text):
    return text.splitlines()[1]


def test_forward_names_operation_element_inputs_and_line():
    def entropy(p):
        logs = np.log(p)
        return -np.sum(p * logs)

    lines = ag.explain_nan(entropy, np.array([0.5, 0.0, 0.5])).splitlines()
    assert lines[0] == "The result is nan."
    assert "forward pass, where log gave -inf at element [1]" in lines[1]
    assert place(entropy, "np.log") in lines[2]
    assert lines[4].strip() == "input (argument 0): 0.0"
    assert "multiply turned it into nan" in lines[5] and place(entropy, "np.sum") in lines[6]


def test_backward_names_operation_element_inputs_and_line():
    def f(p):
        roots = np.sqrt(p["x"] - 1)
        return 3 * np.sum(roots[::-1])

    text = ag.explain_nan(f, {"x": np.array([[5.0, 1.0], [2.0, 2.0]])})
    assert "gradient by argument 0['x'] is inf at element [0, 1]" in text
    assert "backward pass, where the derivative of sqrt gave inf at element [0, 1]" in text
    assert place(f, "np.sqrt") in text
    assert "input: 0.0" in text and "gradient of the output: 3.0" in text


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(x**2),
        lambda x: np.where(x > 0, np.log(x), 0).sum(),
        lambda x: np.sqrt(x)[0],
        lambda x: np.sqrt(ag.relu(x - 1)),
        lambda x: ag.softmax(np.where(x > -1, x, -np.inf)),
        lambda x: np.argmax(np.log(x)),
    ],
)
@pytest.mark.filterwarnings("error:inside ag")
def test_nothing_to_explain(f):
    assert ag.explain_nan(f, X) is None


HIDING = {
    "where": lambda bad, real: np.where(X > 0, bad, 0) + real,
    "slice": lambda bad, real: (bad + real)[:2],
    "gather": lambda bad, real: np.concatenate([bad, real])[[0, 4]],
    "assign": lambda bad, real: (bad.__setitem__(2, 0), bad + real)[1],
    "rows": lambda bad, real: np.stack([bad, real]).T.sum(axis=1)[1],
    "matmul": lambda bad, real: (np.stack([bad, real]) @ np.ones((3, 2)))[1],
    "cumsum": lambda bad, real: np.cumsum(bad + real)[1],
    "fmax": lambda bad, real: np.fmax(bad, 0) + real,
}


@pytest.mark.parametrize("name", HIDING)
def test_an_earlier_nan_that_is_masked_is_not_blamed(name):
    def f(x):
        harmless = np.sqrt(x)  # nan at element 2
        return HIDING[name](harmless, 1 / x)  # inf at element 1

    assert "divide gave inf at element [1]" in origin(ag.explain_nan(f, X))


@pytest.mark.parametrize("combine", [np.max, ag.softmax, ag.logsumexp])
def test_a_masking_minus_infinity_is_not_blamed(combine):
    def f(x):
        mask = np.log((x > 0) * 1.0)
        return combine(np.concatenate([mask, np.exp(1000 * x)]))

    assert "exp gave inf" in origin(ag.explain_nan(f, X))


def test_the_first_of_two_origins_is_named():
    def f(x):
        early, late = np.arccos(x), np.sqrt(x)
        return np.stack([late, early]).sum()

    assert "arccos" in origin(ag.explain_nan(f, X))


def test_a_masked_infinite_slope_is_not_blamed():
    def f(x):
        real = np.cbrt(x + 1)
        return np.sum(real + np.where(x > 0, np.sqrt(x), 0))

    assert "derivative of cbrt gave inf at element [2]" in origin(ag.explain_nan(f, X))


def test_an_infinite_gradient_is_followed_through_other_operations():
    def f(w):
        y = (np.eye(3) @ np.stack([w, w], axis=1)).sum(axis=1)[[2, 0, 1]]
        return np.sum(np.cbrt(y))

    assert "derivative of cbrt gave inf at element [2]" in origin(ag.explain_nan(f, X))


def test_a_nan_that_only_the_gradient_shows_is_traced_to_the_forward_pass():
    def f(w, x):
        features = np.log(x)[:, None]
        return np.where(x > 0, features @ w, 0).sum()

    text = ag.explain_nan(f, np.ones(1), X)
    assert "The result is finite" in text and "where log gave" in origin(text)
    assert "derivative of matmul" in text


def test_gradients_that_overflow_as_they_add_up():
    assert "added up" in ag.explain_nan(lambda x: x * 1e308 + x * 1e308, 1e-300)


def test_equal_weights_do_not_hide_the_gradient_of_a_softmax():
    assert "cbrt" in origin(ag.explain_nan(lambda x: ag.softmax(np.cbrt(x)), X))


def test_a_bad_argument_or_constant_is_named():
    data = np.array([1.0, np.nan])
    text = ag.explain_nan(lambda w, d: np.sum(w * d[0]), 1.0, [data])
    assert "argument 1[0], which holds nan at element [1]" in text and "multiply" in text
    assert "constant of shape (2,)" in ag.explain_nan(lambda w: np.sum(w * data), 1.0)


def test_the_trail_passes_where_gradients_do_not():
    def f(x):
        with ag.no_grad():
            scale = np.log(x)[:2]
        return np.sum(x[:2] * scale)

    assert place(f, "np.log") in ag.explain_nan(f, X)
    assert "where log gave" in ag.explain_nan(lambda x: np.log(x).detach() * x, 0.0)


def test_argnums_keywords_counts_and_no_grad():
    def f(a, b, n, *, power):
        return sum(a * b**power for _ in range(n))

    with ag.no_grad():
        assert "argument 1" in ag.explain_nan(f, 1.0, 0.0, 2, power=0.5)
    assert ag.explain_nan(f, 1.0, 0.0, 2, power=0.5, argnums=0) is None
    assert "sqrt" in ag.explain_nan(np.sqrt, 0)
    assert "log" in ag.explain_nan(lambda x, words: np.log(x), np.float32(0), np.array(["a"]))


def test_a_composite_is_named_as_the_user_called_it():
    assert "where mean (at its step sum) gave inf" in ag.explain_nan(np.mean, np.full(2, 1e308))


@pytest.mark.parametrize("transform", [ag.jit, ag.vmap, lambda f: ag.jit(ag.vmap(f))])
def test_it_sees_inside_transforms(transform):
    def f(x):
        return np.log(x + 1)

    text = ag.explain_nan(transform(f), X)
    assert "log gave -inf at element [2]" in text and place(f, "np.log") in text


def test_it_sees_the_backward_pass_of_an_inner_grad():
    def f(x):
        return np.sum(np.cbrt(x))

    text = ag.explain_nan(ag.grad(f), X)
    assert "derivative of cbrt gave inf" in text and place(f, "np.cbrt") in text


def test_a_custom_rule_is_blamed_by_name():
    def halve(x):
        return x / 2

    faulty = ag.custom_vjp(halve, lambda g, out, x: g * out / x)
    assert "derivative of halve gave nan at element [1]" in ag.explain_nan(faulty, X)


def test_a_training_step_is_explained_and_changes_nothing():
    model = nn.Sequential(nn.Linear(2, 1, bias=False))
    (weight,) = model.parameters()
    optimizer = optim.SGD([weight], lr=0.1)
    weight.grad = [[1.0, 2.0]]
    before = weight.tolist()

    @ag.jit
    def step(rows):
        optimizer.zero_grad()
        loss = np.cbrt(model(rows)).sum()
        loss.backward()
        optimizer.step()
        return loss

    text = ag.explain_nan(step, np.array([[1, 1], [0, 0]]))
    assert "derivative of cbrt" in text and place(step.__wrapped__, "np.cbrt") in text
    assert weight.tolist() == before and weight.grad.tolist() == [[1, 2]]
    text = ag.explain_nan(model, np.full((1, 2), 1e300))
    assert "Linear" in text and f"{__file__}:" in text


def test_the_random_stream_does_not_advance():
    ag.seed(0)
    expected = ag.random.uniform().item()
    ag.seed(0)
    assert ag.explain_nan(lambda x: x * ag.random.uniform(), 1.0) is None
    assert ag.random.uniform().item() == expected


def test_a_long_trail_needs_no_recursion():
    def f(x):
        x = np.log(x)
        for _ in range(1500):
            x = -x
        return x

    assert "where log gave" in ag.explain_nan(f, 0.0)


def test_it_is_refused_inside_a_transform():
    with pytest.raises(TypeError, match="outside"):
        ag.vmap(lambda x: ag.explain_nan(np.log, x))(X)


def test_a_notebook_cell_is_named_as_its_reader_knows_it(tmp_path):
    script = """if True:
        from IPython import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("import numpy as np, autograd_core as ag", store_history=True)
        shell.run_cell("def f(x):\\n    return np.log(x)", store_history=True)
        shell.run_cell("print(ag.explain_nan(f, -1.0))", store_history=True)
    """
    env = os.environ | {"IPYTHONDIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert "Cell In[2]:2, in f\n    return np.log(x)" in printed


def root_and_double(x):
    return np.sqrt(x), 2 * x


@pytest.mark.parametrize("make", [ag.custom_vjp, lambda *rules: ag.Primitive("pair", *rules)])
def test_an_operation_with_several_results(make):
    pair = make(root_and_double, lambda g, out, x: g[0] / (2 * out[0]) + 2 * g[1])
    name = pair.__name__

    def untracked(x):
        with ag.no_grad():
            return pair(x)[0]

    for f in (lambda x: sum(pair(x)), untracked):
        text = ag.explain_nan(f, X)
        assert f"where {name} gave nan at element [2]" in origin(text) and "select" not in text
    text = ag.explain_nan(lambda x: sum(pair(x)), X[:2])
    assert f"derivative of {name} gave inf at element [1]" in origin(text)
    assert "output: 0.0" in text
    assert ag.explain_nan(lambda x: pair(x)[1], X[:1]) is None


@pytest.mark.parametrize("factorise", [np.linalg.qr, np.linalg.slogdet])
def test_the_trail_passes_through_a_factorisation(factorise):
    a = np.array([[2.0, -1.0], [1.0, 3.0]])
    assert "where log gave nan" in ag.explain_nan(lambda a: factorise(np.log(a))[1], a)
    text = ag.explain_nan(lambda a: factorise(np.cbrt(a - 1))[1].sum(), a)
    assert "derivative of cbrt gave" in origin(text)


def test_a_singular_determinant_is_named():
    assert "where slogdet gave -inf" in ag.explain_nan(np.linalg.slogdet, np.ones((2, 2)))


def test_a_nan_in_the_middle_of_a_long_stencil():
    def solve(u):
        for step in range(200):
            u = u * 0.5
            u[1:-1] = u[1:-1] + 0.25 * (u[2:] + u[:-2])
            if step == 100:
                u[50, 60] = np.log(-u[50, 60])
        return u.sum()

    text = ag.explain_nan(solve, np.ones((100, 100)))
    assert "where log gave nan" in origin(text) and place(solve, "np.log") in text


def test_a_large_value_is_followed_through_detach():
    x = np.linspace(0, 1, 5000)
    assert "where log gave" in ag.explain_nan(lambda x: (np.log(x) + 1).detach() * x, x)
