"""RNN, LSTM and GRU."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
from autograd_core._transforms.control.loop import Loop

from ..compare import check_gradients_and_jit, normal
from ..pytorch import check_like_pytorch

X = normal(5, 2, 3)
F64 = {"dtype": np.float64}
# The layer, its arguments after the two sizes, the input, and the shapes of the first state.
CASES = {
    "rnn": ("RNN", (), X, []),
    "rnn relu": ("RNN", (2, "relu", False, True, 0.0, True), X, [(4, 5, 4)]),
    "lstm": ("LSTM", (), X, []),
    "lstm deep": ("LSTM", (2, True, True, 0.0, True), X, [(4, 5, 4), (4, 5, 4)]),
    "lstm projected": ("LSTM", (2, False, False, 0.0, True, 2), X, [(4, 2, 2), (4, 2, 4)]),
    "lstm unbatched": ("LSTM", (1, True, True), X[:, 0], [(1, 4), (1, 4)]),
    "gru": ("GRU", (), X, [(1, 2, 4)]),
    "gru deep": ("GRU", (3, False, True, 0.0, True), X, []),
    "gru unbatched": ("GRU", (2,), X[:1, 0], []),
    "gru all dropped": ("GRU", (2, True, False, 1.0), X, []),
}


@pytest.mark.parametrize(
    ("case", "backend"), [*((case, None) for case in CASES), ("lstm", "c"), ("gru", "c")]
)
def test_like_pytorch(request, case, backend):
    kind, options, x, shapes = CASES[case]
    state = tuple(normal(*shape, seed=n) for n, shape in enumerate(shapes))
    first = [state] if len(state) == 2 else state

    def build(nn, dtype):
        return getattr(nn, kind)(3, 4, *options, dtype=dtype)

    check_like_pytorch(request, build, x, *first, backend=backend)


def test_padded_sequences_give_what_each_gives_alone():
    layer = nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True, **F64)
    x, lengths = normal(3, 5, 3), np.array([2, 5, 0])
    x[np.arange(5) >= lengths[:, None]] = np.nan
    output, (h, c) = layer(x, lengths=lengths)
    (output.sum() + c.sum()).backward()
    together = [w.grad.numpy() for w in layer.parameters()]
    layer.zero_grad()
    for n, length in enumerate(lengths):
        alone, state = layer(x[n, :length])
        (alone.sum() + state[1].sum()).backward()
        assert_allclose(output[n, :length].numpy(), alone.numpy())
        assert_array_equal(output[n, length:].numpy(), 0)
        assert_allclose([h[:, n].numpy(), c[:, n].numpy()], [part.numpy() for part in state])
    for w, gradient in zip(layer.parameters(), together, strict=True):
        assert_allclose(gradient, w.grad.numpy())


@pytest.mark.parametrize("kind", [nn.RNN, nn.LSTM, nn.GRU])
def test_steps_taken_one_at_a_time_give_the_whole_sequence_without_a_loop(kind):
    layer, lengths = kind(3, 4, 2, **F64), np.array([5, 2])

    def one_at_a_time(x):
        outputs, state = [], None
        for step in range(len(x)):
            y, state = layer(x[step : step + 1], state, lengths=(step < lengths).astype(int))
            outputs.append(y)
        return np.concatenate(outputs), state

    def results(f):
        layer.zero_grad()
        output, state = f(X)
        (np.sin(output).sum() + state[-1].sum()).backward()
        return [output, state[-1], *(w.grad for w in layer.parameters())]

    whole = results(lambda x: layer(x, lengths=lengths))
    for got, expected in zip(results(one_at_a_time), whole, strict=True):
        assert_allclose(got.numpy(), expected.numpy())
    compiled = ag.jit(lambda x: layer(x)[0].detach(), "numpy")
    compiled(X[:1])
    assert "scan" not in compiled.source


def test_a_long_sequence_runs_compiled_in_eager_code_however_small_its_steps(monkeypatch):
    layer, x = nn.RNN(1, 2, **F64), normal(40, 1)

    def results():
        layer.zero_grad()
        output, _ = layer(x)
        np.sin(output).sum().backward()
        return [output.numpy(), *(w.grad.numpy() for w in layer.parameters())]

    monkeypatch.setenv("AUTOGRAD_CORE_FUSED", "0")
    plain = results()
    monkeypatch.delenv("AUTOGRAD_CORE_FUSED")
    monkeypatch.delattr(Loop, "consume")  # which takes the steps in NumPy
    for got, expected in zip(results(), plain, strict=True):
        assert_allclose(got, expected)


def test_dropout_acts_between_layers_and_only_in_training():
    layer, plain = nn.RNN(3, 4, 2, dropout=0.5, **F64), nn.RNN(3, 4, 2, **F64)
    plain.load_state_dict(layer.state_dict())
    check_gradients_and_jit(layer, X, lambda x: layer(x, lengths=[5, 3])[0])
    (output, h), (expected, expected_h) = layer(X), plain(X)
    assert_array_equal(h[0].numpy(), expected_h[0].numpy())
    assert np.all(output.numpy() != 0)
    assert not np.allclose(output.numpy(), expected.numpy())
    assert_array_equal(layer.eval()(X)[0].numpy(), expected.numpy())
    with pytest.warns(UserWarning, match="between layers") as caught:
        nn.GRU(3, 4, dropout=0.1), nn.LSTM(3, 4, dropout=0.1)
    assert [warning.filename for warning in caught] == [__file__] * 2


def test_transforms_and_copies():
    layer = nn.GRU(3, 2, **F64)
    ag.testing.check_grads(lambda x: layer(x)[0], X[:3, 0], order=2)
    expected = layer(X)[0].numpy()
    assert_allclose(np.asarray(ag.vmap(lambda x: layer(x)[0].detach(), 1, 1)(X)), expected)
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert_array_equal(other(X)[0].numpy(), expected)
    assert "gru" in ag.draw(layer(X)[1].sum()).source
    assert repr(nn.RNN(3, 2, 2, "relu", **F64)) == (
        "RNN(input_size=3, hidden_size=2, num_layers=2, nonlinearity='relu', dtype=float64)"
    )


def test_weights_start_within_one_over_the_root_of_the_width():
    for w in nn.LSTM(2, 100, proj_size=5).parameters():
        assert w.dtype == np.float32
        assert 0.09 < abs(w.numpy()).max() <= 0.1


def test_float16_is_rounded_only_at_the_end():
    half, single = nn.LSTM(3, 4, 2, dtype=np.float16), nn.LSTM(3, 4, 2)
    single.load_state_dict(half.state_dict())
    x = X.astype(np.float16)
    output, (_, c) = half(x)
    assert_array_equal(output.numpy(), single(x)[0].numpy().astype(np.float16), strict=True)
    c.sum().backward()
    assert c.dtype == half.weight_hh_l0.grad.dtype == np.float16


def test_the_program_does_not_grow_with_the_sequence():
    layer = nn.LSTM(3, 4)

    def lines(length):
        compiled = ag.jit(ag.grad(lambda x: layer(x)[0].sum().astype(float)), "numpy")
        with ag.no_grad():
            compiled(normal(length, 2, 3))
        return len(compiled.source.splitlines())

    assert lines(20) == lines(400)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.RNN(3, 4, nonlinearity="gelu"), ValueError, "nonlinearity"),
        (lambda: nn.GRU(3, 4, proj_size=2), TypeError, "^GRU.*proj_size"),
        (lambda: nn.GRU(3, 4, 2, True, False, True), TypeError, "dropout must be a number"),
        (lambda: nn.GRU(3, 4)(X, nn.LSTM(3, 4)(X)[1]), TypeError, "has one part"),
        (lambda: nn.LSTM(3, 4, proj_size=4), ValueError, "below hidden_size"),
        (lambda: nn.LSTM(3, 4, 2, 0.5), TypeError, "bias must be True or False"),
        (lambda: nn.LSTM(3, 4, 0), ValueError, "num_layers"),
        (lambda: nn.GRU(2, 4)(X), ValueError, r"GRU: .* needs \(length, batch, 2\)"),
        (lambda: nn.GRU(3, 4)(X[None]), ValueError, "the input has shape"),
        (lambda: nn.GRU(3, 4)(X, np.zeros((1, 1, 4))), ValueError, r"needs \(1, 2, 4\)"),
        (lambda: nn.LSTM(3, 4, 2)(X, np.zeros((2, 2, 4))), TypeError, r"pair \(h, c\)"),
        (lambda: nn.GRU(3, 4)(X, lengths=[1, 6]), ValueError, "length 6 at position"),
        (lambda: nn.GRU(3, 4)(X, lengths=[1]), ValueError, "one length for each"),
        (lambda: nn.GRU(3, 4)(X, lengths=[1.0, 2.0]), TypeError, "integers"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()
