"""The faults that random programs and a review found in loops and branches."""

import numpy as np
import pytest

import autograd_core as ag

MATRIX = np.arange(1.0, 7.0).reshape(2, 3)
TRACED = {
    "jit": lambda f, x: ag.jit(f, "numpy")(x.copy()),
    "vmap": lambda f, x: ag.vmap(f)(np.stack([x, x]))[0],
}
MODES = TRACED | {
    "eager": lambda f, x: f(ag.tensor(x)),
    "jvp": lambda f, x: ag.jvp(f, (x,), (x,))[0],
}


def each(modes):
    return pytest.mark.parametrize("run", modes.values(), ids=modes)


@each(MODES)
@pytest.mark.parametrize("is_true", [True, False])
def test_a_branch_returns_an_outside_tensor_that_it_wrote_to(run, is_true):
    def f(x):
        y = x.copy()

        def doubled():
            y[...] *= 2
            return y

        branches = (doubled, lambda: x) if is_true else (lambda: x, doubled)
        return ag.cond((x[0, 0] > 0) == is_true, *branches)

    assert run(f, MATRIX).tolist() == (2 * MATRIX).tolist()


@each(MODES)
@pytest.mark.parametrize("view", [lambda x: x[::-1], lambda x: np.broadcast_to(x, (2, 3))])
def test_a_view_is_first_read_in_a_branch_after_a_write_to_its_base(run, view):
    def f(x):
        y = x.copy()
        seen = view(y)
        y += 1
        z = ag.cond(x[0, 0] > 0, lambda: 2 * seen, lambda: 3 * seen) + seen
        y += 1
        return z + ag.checkpoint(lambda: 2 * seen)() + seen

    assert run(f, MATRIX).tolist() == view(6 * MATRIX + 9).tolist()


@each(MODES)
@pytest.mark.parametrize(
    "transposed",
    [
        lambda x: ag.scan(lambda s, _: (x.T + 0 * s[0, 0], None), x.T, length=1)[0],
        lambda x: ag.scan(lambda s, _: (s, None), x.T, length=1)[0],
        lambda x: ag.cond(x[0, 0] > 0, lambda: x.T + 0, lambda: -x.T),
        lambda x: ag.checkpoint(lambda: x.T + 0)(),
        lambda x: ag.checkpoint(lambda: x.T)(),
    ],
)
def test_a_result_is_a_new_array_in_row_major_order(run, transposed):
    def f(x):
        y = transposed(x)
        y.ravel()[1] = 0
        return y + x.T

    assert run(f, MATRIX).tolist() == [[2, 4], [4, 10], [6, 12]]


@each(TRACED | {"eager": MODES["eager"]})
@pytest.mark.parametrize(
    "f",
    [
        lambda x, n: ag.cond(x[0] > 0, lambda: n, lambda: x[0]),
        lambda x, n: ag.cond(x[0] < 0, lambda: x[0], lambda: n),
        lambda x, n: ag.scan(lambda s, row: (row, s), n, x)[1][0],
        lambda x, n: ag.scan(lambda s, row: (n, None), x[0], x)[0],
    ],
)
def test_a_python_int_must_fit_the_dtype_that_it_takes(run, f):
    x = np.array([1, 2], np.uint8)
    assert run(lambda x: f(x, 255), x) == 255
    for n in (-1, 256):
        with pytest.raises(ValueError, match="does not fit uint8"):
            run(lambda x, n=n: f(x, n), x)


@each(TRACED)
@pytest.mark.parametrize("kept", [np.zeros(1), [0.0], [False], {}])
def test_a_traced_branch_that_changes_a_number_in_python_is_warned_of(run, kept):
    kept = kept.copy()

    def not_taken(x):
        kept[0] = 1
        return x

    with pytest.warns(RuntimeWarning, match="changes kept"):
        run(lambda x: ag.cond(x[0, 0] > 0, np.negative, not_taken, x), MATRIX)


@each(TRACED)
def test_a_view_by_a_traced_index_is_read_in_a_branch_after_a_write(run):
    def f(x):
        y = x.copy()
        row = y[np.argmax(x[:, 0])]
        y += 1
        return ag.cond(x[0, 0] > 0, lambda: row * 2, lambda: row * 3) + row

    assert run(f, MATRIX).tolist() == f(MATRIX).tolist()


def test_a_constant_index_is_checked_where_tracing_had_no_data():
    def f(x):
        return ag.scan(lambda s, _: (s + s[np.array([7, 0, 1])], None), x, length=2)[0]

    with pytest.raises(IndexError, match="index 7"):
        ag.jit(f, "c")(MATRIX[0])
