"""What is traced, what is static, and what comes back."""

import numpy as np
import pytest

import autograd_core as ag
import nn


def test_result_types(backend):
    double = ag.jit(lambda x: {"twice": 2 * x, "rest": (x.sum(), None, "text", 3)}, backend)
    plain, wrapped = double(np.ones(2)), double(ag.tensor([1.0, 1.0]))
    assert type(plain["twice"]) is np.ndarray and plain["rest"] == (2.0, None, "text", 3)
    assert type(plain["rest"][0]) is np.float64
    assert isinstance(wrapped["twice"], ag.Tensor) and wrapped["twice"].tolist() == [2.0, 2.0]


@pytest.mark.parametrize("size", [3, 30_000])
def test_results_are_the_callers_own(backend, size):
    f, x = ag.jit(lambda x: (x, x + 1, np.zeros(2)), backend), np.ones(size)
    first = f(x)
    for array in first:
        array += 5
    second = f(x)
    assert [a[0] for a in (x, *first, *second)] == [1, 6, 7, 5, 1, 2, 0]


def test_floats_are_traced_and_weak(backend):
    traces = []

    def f(x, rate):
        traces.append(rate.shape)
        return x * (1 - rate / 2), np.where(x > rate, rate, x), x * np.exp(rate)

    compiled, x = ag.jit(f, backend), np.array([0.1, 3.0], np.float32)
    results = [compiled(x, rate) for rate in (0.1, 0.5)]
    assert len(traces) == 1
    assert [a.dtype for a in results[0]] == [np.float32, np.float32, np.float64]
    np.testing.assert_array_equal(results[1][0], x * 0.75)


def test_static_arguments_compile_again_and_draw_a_warning():
    f = ag.jit(lambda x, n, scale=False: x[:n].sum() * (2 if scale else 1), "numpy")
    assert [f(np.ones(4), 1), f(np.ones(4), 3), f(np.ones(4), 3, scale=True)] == [1, 3, 6]
    with pytest.warns(RuntimeWarning, match="compiled 16 times.*static argument"):
        assert [f(np.ones(99), n) for n in range(99)] == list(range(99))


@pytest.mark.parametrize("read", [bool, int, float, np.asarray, ag.Tensor.item, ag.Tensor.numpy])
def test_reading_a_traced_value_is_refused(read):
    outside = ag.tensor(1.0)
    for f in (lambda x: read(x), lambda x: read(x.detach()), lambda x: read(outside)):
        with pytest.raises(TypeError, match=r"np\.where|autograd_core\.numpy"):
            ag.jit(f)(np.array(1.0))


def test_a_shape_that_depends_on_data_is_refused():
    with pytest.raises(TypeError, match="boolean mask"):
        ag.jit(lambda x: x[x > 0])(np.ones(3))


def test_writes_to_arguments_reach_the_caller(backend):
    def descend(w, array):
        (w * w).sum().backward()
        with ag.no_grad():
            w -= 0.25 * w.grad
        array[0] += 1

    compiled, array = ag.jit(descend, backend), np.zeros(2)
    for w in (ag.tensor([4.0], requires_grad=True), ag.tensor([4.0], requires_grad=True)):
        compiled(w, array), compiled(w, array)
        assert (w.tolist(), w.grad.tolist(), w.is_leaf) == ([-1.0], [12.0], True)
    assert array.tolist() == [4, 0]


def test_a_tensor_reached_twice_is_one_tensor(backend):
    shared, other = ag.tensor([1.0]), ag.tensor([10.0])

    def f(a, b):
        a += 1
        return b + shared

    compiled = ag.jit(f, backend)
    assert compiled(other, other).tolist() == [12.0]
    assert compiled(shared, shared).tolist() == [4.0]
    assert compiled(shared[:1], other).tolist() == [14.0]


@pytest.mark.parametrize("make", [np.array, ag.tensor])
@pytest.mark.parametrize("second", [np.s_[:3], np.s_[1:], np.s_[:0:-1]])
def test_a_write_shows_in_an_argument_that_overlaps(backend, make, second):
    def f(a, b):
        a += 1
        return b * 1

    compiled, x, plain = ag.jit(f, backend), make(np.arange(4.0)), np.arange(4.0)
    for _ in range(3):
        compiled(make(np.zeros(3)), make(np.zeros(3)))
    assert compiled(x[:3], x[second]).tolist() == f(plain[:3], plain[second]).tolist()
    assert (x.tolist(), compiled.backend) == (plain.tolist(), "eager")
    compiled(x[:3], x[second].copy())
    assert compiled.backend == backend


@pytest.mark.parametrize("make", [np.array, ag.tensor])
@pytest.mark.parametrize("size", [2, 200_000])
def test_a_write_shows_in_what_is_read_from_outside(backend, make, size):
    total = make(np.ones(size))
    end = total[-2:]

    def f(a):
        a += 10
        return a[-2:] - end

    compiled = ag.jit(f, backend)
    assert compiled(make(np.ones(size))).tolist() == [10, 10]
    assert compiled(total).tolist() == [0, 0]
    assert end.tolist() == [11, 11]


def test_a_write_to_a_gradient_shows_under_its_other_name(backend):
    w = ag.tensor([1.0], requires_grad=True)
    w.grad = [3.0]

    def f(g):
        w.grad *= 2
        return g + 0

    assert ag.jit(f, backend)(w.grad).tolist() == w.grad.tolist() == [6]


def test_the_layout_of_an_argument_decides_what_is_a_view(backend):
    def f(x):
        y = x * 1
        y.reshape(-1)[0] = 0
        return y.sum()

    compiled, rows = ag.jit(f, backend), np.ones((2, 3))
    for x in [rows] * 4 + [np.asfortranarray(rows)] * 4 + [rows, ag.tensor(rows.T.copy()).T]:
        assert float(compiled(x)) == float(f(x))


@pytest.mark.parametrize("extra", [(), (np.zeros(2),)])
def test_the_same_array_twice_is_one_object(backend, extra):
    compiled, x = ag.jit(lambda a, b, *_: a + b + 10 * (a is b), backend), np.ones(2)
    for b, expected in [(x, 12)] * 4 + [(x.copy(), 2)] * 4 + [(x, 12)]:
        assert compiled(x, b, *extra).tolist() == [expected] * 2


def test_a_read_only_argument_is_not_written(backend):
    with pytest.raises(ValueError, match="read-only"):
        ag.jit(lambda a: np.add(a, 1, out=a), backend)(np.broadcast_to(1.0, 3))


def test_a_changed_container_argument_is_refused():
    def f(params):
        params["w"] = params["w"] + 1

    with pytest.raises(TypeError, match="Return the new container"):
        ag.jit(f)({"w": np.ones(2)})


def test_methods_and_modules(backend):
    class Scale(nn.Module):
        def __init__(self, factor):
            self.factor = nn.Parameter(factor)

        @ag.jit(backend=backend)
        def forward(self, x):
            return self.factor * x

    assert [Scale(2.0)(3.0).item(), Scale(5.0)(3.0).item()] == [6.0, 15.0]
    layer = nn.Linear(2, 2)
    with ag.no_grad():
        np.testing.assert_allclose(ag.jit(layer, backend)(np.eye(2)), layer(np.eye(2)), rtol=1e-6)


def test_bad_requests():
    with pytest.raises(ValueError, match="backend='fortran'"):
        ag.jit(abs, backend="fortran")
    with pytest.raises(TypeError, match="takes a function"):
        ag.jit(3)
    with pytest.raises(TypeError, match="holds numbers"):
        ag.jit(abs)(np.array(["text"]))


def test_too_many_operations_are_refused(monkeypatch):
    monkeypatch.setattr("autograd_core._jit.trace.MAX_OPERATIONS", 100)
    with pytest.raises(ValueError, match="at most 100 operations"):
        ag.jit(lambda x: sum(x for _ in iter(int, 1)))(1.0)
