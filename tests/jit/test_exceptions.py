"""A handler's branch is taken when plain NumPy would take it, and never frozen."""

import contextlib

import numpy as np
import pytest

import autograd_core as ag
import optim

SINGULAR, REGULAR = np.ones((2, 2)), 2 * np.eye(2)
TABLE = ag.tensor([1.0, 2.0])


def logdet(k):
    try:
        root = np.linalg.cholesky(k)
    except np.linalg.LinAlgError:
        root = np.linalg.cholesky(k + np.eye(2))
    return 2 * np.log(np.diag(root)).sum()


def solved(k):
    with contextlib.suppress(ValueError):
        return np.linalg.solve(k, np.ones(2)).sum()
    return k.sum()


def looked_up(i):
    try:
        return TABLE[i].sum()
    except IndexError:
        return TABLE.sum()


def inverse(t):
    try:
        return 1 / t
    except ZeroDivisionError:
        return t - 1


def slope(k):
    return ag.grad(logdet)(k).sum()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("order", ["bggbg", "gggbbg"])
@pytest.mark.parametrize(
    ("f", "good", "bad"),
    [
        (logdet, REGULAR, SINGULAR),
        (slope, REGULAR, SINGULAR),
        (solved, REGULAR, SINGULAR),
        (looked_up, np.array([1]), np.array([5])),
        (inverse, 4.0, 0.0),
    ],
)
def test_each_call_takes_its_own_branch(f, good, bad, order, backend):
    compiled = ag.jit(f, backend)
    for x in [good if letter == "g" else bad for letter in order]:
        assert float(compiled(x)) == pytest.approx(float(f(x)))


def test_a_step_that_handles_an_error_happens_once(backend):
    steps = ag.tensor(0)

    def step(k):
        steps[...] += 1
        return logdet(k)

    compiled = ag.jit(step, backend)
    for k in REGULAR, REGULAR, REGULAR, SINGULAR, REGULAR:
        compiled(k)
    assert steps.item() == 5


def test_a_handler_may_raise_its_own_error(backend):
    def f(k):
        try:
            return np.linalg.inv(k)
        except np.linalg.LinAlgError as error:
            raise RuntimeError("bad kernel") from error

    compiled = ag.jit(f, backend)
    compiled(REGULAR)
    with pytest.raises(RuntimeError, match="bad kernel"):
        compiled(SINGULAR)


@pytest.mark.filterwarnings("error")
def test_an_error_of_shapes_is_the_same_in_every_call():
    def f(x):
        try:
            return x @ np.ones(3)
        except ValueError:
            return x.sum()

    compiled = ag.jit(f, "numpy")
    assert [compiled(np.full(2, value)) for value in (1.0, 2.0)] == [2, 4]
    assert compiled._compilations == 1


def positive_part(x):
    try:
        return x if x.sum() > 0 else 0 * x
    except Exception:
        return x


def safe_log(x):
    try:
        with np.errstate(invalid="raise"):
            return np.log(x)
    except FloatingPointError:
        return 0 * x


@pytest.mark.parametrize("f", [positive_part, safe_log])
def test_an_error_that_compiled_code_cannot_repeat_runs_eagerly(f):
    compiled = ag.jit(f, "numpy")
    with pytest.warns(RuntimeWarning, match="runs eagerly"):
        assert compiled(np.full(1, 2.0)) == f(np.full(1, 2.0))
    assert compiled(-np.ones(1)) == 0


def test_vmap_and_export_do_not_take_one_branch_for_all():
    with pytest.raises(TypeError, match="every example would take that branch"):
        ag.vmap(logdet)(np.stack([SINGULAR, REGULAR]))
    with pytest.raises(np.linalg.LinAlgError):
        ag.vmap(logdet)(np.stack([REGULAR, SINGULAR]))
    with pytest.warns(RuntimeWarning, match="caught this error"):
        ag.vmap(positive_part)(np.ones((2, 1)))
    with pytest.raises(ValueError, match="only the handler's branch"):
        ag.to_c(logdet, SINGULAR)


def test_an_assert_that_pytest_rewrote():
    def f(x):
        assert len(x) == 3 and x.ndim == 1, "a vector of three"
        return 2 * x

    compiled = ag.jit(f, "numpy")
    assert compiled(np.ones(3)).tolist() == [2, 2, 2]
    with pytest.raises(AssertionError, match="a vector of three"):
        compiled(np.ones(2))


@pytest.mark.filterwarnings("error")
def test_what_the_library_itself_catches_still_compiles():
    opaque = ag.custom_vjp(np.sin, lambda g, out, x: (np.asarray(g) * np.cos(np.asarray(x)),))
    optimizer = optim.SGD([ag.tensor(1.0, requires_grad=True)], 1.0)
    schedule = optim.LambdaLR(optimizer, lambda n: 1 / (n + 1))
    slopes, step = ag.jit(ag.vmap(ag.grad(opaque)), "numpy"), ag.jit(schedule.step, "numpy")
    step.repeat(3)
    assert (slopes(np.zeros(2)).tolist(), optimizer.lr) == ([1, 1], 0.25)
    assert slopes.backend == step.backend == "numpy"
