"""Attention, the transformer's layer and their activations, against PyTorch and the equations."""

import copy
import pickle

import numpy as np
import pytest

import autograd_core as ag
import nn

from ..compare import check_gradients_and_jit, normal
from ..pytorch import check_like_pytorch

F64 = {"dtype": np.float64}
LATER = ~np.tri(5, dtype=bool)
PADDING = np.arange(6) >= np.array([[6], [2], [4]])
sdpa = nn.scaled_dot_product_attention


def hidden(*shape):
    """Each row keeps its first key, since PyTorch's modules give NaN for one that keeps none."""
    return (normal(*shape, seed=7) > 0) & (np.arange(shape[-1]) > 0)


def inputs(*shapes):
    return [normal(*shape, seed=n) for n, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    ("name", "options"), [("GELU", {}), ("GELU", {"approximate": "tanh"}), ("SiLU", {})]
)
def test_activations_are_pytorchs(request, name, options):
    check_like_pytorch(request, lambda nn, _: getattr(nn, name)(**options), 3 * normal(4, 9))


HEADS = [(3, 2, 5, 4), (3, 2, 6, 4), (3, 2, 6, 3)]
FUNCTION = {
    "plain": (HEADS, {}),
    "causal": (HEADS, {"is_causal": True, "scale": 0.3}),
    "booleans": (HEADS, {"attn_mask": normal(3, 1, 5, 6) > 0.5}),
    "floats": (HEADS, {"attn_mask": normal(5, 6)}),
    "learned mask": ([*HEADS, (2, 5, 6)], {}),
    "matrices": ([(5, 4), (3, 4), (3, 2)], {"is_causal": True}),
    "shared keys": ([(3, 2, 5, 4), (3, 1, 6, 4), (1, 2, 6, 3)], {}),
    "groups": ([(3, 6, 5, 4), (3, 2, 6, 4), (3, 3, 6, 3)], {"enable_gqa": True}),
}


@pytest.mark.parametrize("case", FUNCTION)
def test_the_function_is_pytorchs(request, case):
    shapes, options = FUNCTION[case]
    check_like_pytorch(
        request, lambda nn, _: nn.scaled_dot_product_attention, *inputs(*shapes), **options
    )


CROSS = [(5, 3, 8), (6, 3, 8), (6, 3, 8)]
MODULE = {
    "plain": ({}, CROSS, {}),
    "no weights": ({"bias": False}, CROSS, {"need_weights": False, "key_padding_mask": PADDING}),
    "each head": ({}, CROSS, {"average_attn_weights": False, "attn_mask": hidden(6, 5, 6)}),
    "both masks": ({}, CROSS, {"attn_mask": hidden(5, 6), "key_padding_mask": PADDING}),
    "floats": ({}, CROSS, {"attn_mask": normal(6, 5, 6), "key_padding_mask": normal(3, 6)}),
    "causal": ({}, [(5, 3, 8)] * 3, {"attn_mask": LATER, "is_causal": True}),
    "widths": ({"kdim": 3, "vdim": 7, "batch_first": True}, [(3, 5, 8), (3, 6, 3), (3, 6, 7)], {}),
    "unbatched": (
        {"batch_first": True},
        [(5, 8), (6, 8), (6, 8)],
        {"attn_mask": hidden(2, 5, 6), "key_padding_mask": PADDING[2]},
    ),
}


@pytest.mark.parametrize("case", MODULE)
def test_the_module_is_pytorchs(request, case):
    settings, shapes, options = MODULE[case]
    check_like_pytorch(
        request,
        lambda nn, dtype: nn.MultiheadAttention(8, 2, **settings, dtype=dtype),
        *inputs(*shapes),
        **options,
    )


LAYER = {
    "plain": (lambda nn: {}, (5, 3, 8), {}),
    "unbatched": (lambda nn: {"bias": False, "layer_norm_eps": 0.1}, (5, 8), {"src_mask": LATER}),
    "layer": (lambda nn: {"activation": nn.SiLU()}, (6, 3, 8), {"src_key_padding_mask": PADDING}),
    "function": (lambda nn: {"activation": lambda x: x * x}, (5, 3, 8), {}),
    "compiled": (
        lambda nn: {"activation": "gelu", "norm_first": True, "batch_first": True},
        (3, 5, 8),
        {"src_mask": LATER, "src_key_padding_mask": PADDING[:, :5], "is_causal": True},
    ),
}


@pytest.mark.parametrize("case", LAYER)
def test_the_encoder_layer_is_pytorchs(request, case):
    settings, shape, options = LAYER[case]
    check_like_pytorch(
        request,
        lambda nn, dtype: nn.TransformerEncoderLayer(8, 2, 12, 0.0, **settings(nn), dtype=dtype),
        normal(*shape),
        backend="c" if case == "compiled" else None,
        **options,
    )


def test_first_weights_have_pytorchs_distributions():
    ag.seed(0)
    joined, apart = nn.MultiheadAttention(64, 4), nn.MultiheadAttention(64, 4, kdim=32)
    bounds = [
        (joined.in_proj_weight, (6 / 256) ** 0.5),
        (joined.out_proj.weight, 1 / 8),
        (apart.q_proj_weight, (6 / 128) ** 0.5),
        (apart.k_proj_weight, (6 / 96) ** 0.5),
    ]
    for weight, bound in bounds:
        assert 0.98 * bound < abs(weight.numpy()).max() <= bound * (1 + 1e-6)
    assert not joined.in_proj_bias.numpy().any() and not joined.out_proj.bias.numpy().any()


def test_is_causal_needs_no_mask_and_joins_one():
    layer, x = nn.TransformerEncoderLayer(8, 2, 12, 0.0, **F64), normal(5, 3, 8)
    np.testing.assert_allclose(layer(x, is_causal=True).numpy(), layer(x, LATER).numpy())
    both = layer(x, hidden(5, 5), is_causal=True)
    np.testing.assert_allclose(both.numpy(), layer(x, hidden(5, 5) | LATER).numpy())


@pytest.mark.parametrize("backend", [None, "c"])
@pytest.mark.parametrize("need_weights", [False, True])
def test_a_row_that_is_wholly_masked_gives_zeros(backend, need_weights):
    layer, x = nn.MultiheadAttention(8, 2, batch_first=True), normal(3, 6, 8).astype("f")
    padding = PADDING | np.array([[False], [True], [False]])

    def run(x, padding):
        found = []
        for mask in (padding, np.where(padding, -np.inf, 0)):
            layer.zero_grad()
            results = [y for y in layer(x, x, x, mask, need_weights) if y is not None]
            slope = ag.grad(lambda x, m=mask: np.sin(layer(x, x, x, m, need_weights)[0]).sum())(x)
            sum((y * y).sum() for y in results).backward()
            found.append(([*results, slope], [p.grad for p in layer.parameters()]))
        return found

    for by_example, gradients in (ag.jit(run, backend) if backend else run)(x, padding):
        assert all(np.isfinite(y).all() for y in by_example + gradients)
        assert all(y[0].any() and not y[1].any() for y in by_example)


def test_dropout_zeroes_weights_and_scales_the_rest():
    ag.seed(0)
    layer, x = nn.MultiheadAttention(8, 2, 0.25, **F64), normal(40, 2, 8)
    dropped = layer(x, x, x, average_attn_weights=False)[1].numpy()
    whole = layer.eval()(x, x, x, average_attn_weights=False)[1].numpy()
    assert abs((dropped == 0).mean() - 0.25) < 0.03
    np.testing.assert_allclose(dropped, np.where(dropped == 0, 0, whole / 0.75))
    assert not sdpa(x, x, x, dropout_p=1).numpy().any()
    check_gradients_and_jit(nn.TransformerEncoderLayer(4, 2, 6, 0.25, **F64), normal(3, 2, 4))


def test_the_layer_has_every_transform():
    layer = nn.TransformerEncoderLayer(4, 2, 6, 0.0, "gelu", **F64)
    x, v = inputs((2, 3, 4), (2, 3, 4))
    mask = np.array([[False, True, False], [True] * 3, [False] * 3])

    def f(x):
        return layer(x, mask)

    ag.testing.check_grads(f, x[0], order=2)
    np.testing.assert_allclose(ag.vmap(f)(x).numpy(), [f(row).numpy() for row in x])
    difference = (f(x[0] + 1e-6 * v[0]) - f(x[0] - 1e-6 * v[0])).numpy() / 2e-6
    np.testing.assert_allclose(ag.jvp(f, (x[0],), (v[0],))[1].numpy(), difference, atol=1e-7)
    assert "attention(" in str(ag.draw(f(ag.tensor(x[0], requires_grad=True))))
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        np.testing.assert_array_equal(twin(x).numpy(), layer(x).numpy())


def test_float16_is_worked_on_in_float32():
    x = (100 * normal(6, 64)).astype(np.float16)  # its scores overflow float16
    expected = sdpa(*[x.astype(np.float32)] * 3).numpy().astype(np.float16)
    np.testing.assert_array_equal(sdpa(x, x, x).numpy(), expected, strict=True)
    assert sdpa(x, x, x, dropout_p=0.5).dtype == np.float16
    for y in nn.MultiheadAttention(64, 1, dtype=np.float16)(x, x, x):
        assert y.dtype == np.float16 and np.isfinite(y.numpy()).all()


def test_a_float64_mask_leaves_float32_as_it_is():
    x, lowest = normal(5, 4).astype("f"), np.where(LATER, np.finfo(float).min, 0)
    expected = sdpa(x, x, x, is_causal=True).numpy()
    np.testing.assert_array_equal(sdpa(x, x, x, lowest).numpy(), expected, strict=True)


def test_large_eager_calls_give_what_plain_ones_do(monkeypatch):
    layer = nn.TransformerEncoderLayer(32, 2, 32, 0.0, "gelu", batch_first=True, **F64)
    x, found = ag.tensor(normal(8, 70, 32), requires_grad=True), []
    for is_on in "10":
        monkeypatch.setenv("AUTOGRAD_CORE_FUSED", is_on)
        x.grad = layer.zero_grad()
        y = layer(x, src_key_padding_mask=hidden(8, 70), is_causal=True)
        y.backward(normal(*y.shape, seed=1))
        found.append([y, x.grad, *(p.grad for p in layer.parameters())])
    for fused, plain in zip(*found, strict=True):
        np.testing.assert_allclose(fused.numpy(), plain.numpy(), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("layer", [nn.ReLU(), nn.LeakyReLU(), nn.SiLU(), nn.GELU("tanh")], ids=str)
def test_a_large_eager_activation_gives_what_a_small_one_does(layer):
    row, found = np.array([-30.0, -1.0, 0.0, 0.5, 30.0, np.nan]), []
    for rows in (1, 30_000):
        x = ag.tensor(np.tile(row, (rows, 1)), requires_grad=True)
        y = layer(x)
        y.backward(np.ones(y.shape))
        found.append([y.numpy()[-1], x.grad.numpy()[-1]])
    np.testing.assert_allclose(*found, rtol=1e-12)


def test_a_row_that_is_not_used_gets_no_nan_from_layer_norm():
    x = np.array([[1.0, 2.0, 4.0], [np.nan, 0.0, 1.0]])
    slope = ag.grad(lambda x: nn.LayerNorm(3, **F64)(x)[0, 0])(x)
    assert slope[0].all() and not slope[1].any()


def test_a_nan_that_passes_through_attention_is_traced_to_its_source():
    assert "sqrt" in str(ag.explain_nan(lambda x: sdpa(x, np.sqrt(x), x).sum(), normal(3, 4)))


def test_the_scale_may_be_an_argument_of_jit():
    x = normal(3, 4).astype(np.float32)
    compiled = ag.jit(lambda x, scale: sdpa(x, x, x, scale=scale), "numpy")
    for scale in (0.3, 2.0):
        weights = np.exp(scale * x @ x.T)
        expected = weights / weights.sum(1, keepdims=True) @ x
        np.testing.assert_allclose(np.asarray(compiled(x, scale)), expected, atol=1e-5, strict=True)


X = np.ones((5, 3, 8))


def attend(*args, **options):
    return nn.MultiheadAttention(8, 2)(*(args or (X, X, X)), **options)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sdpa(X, X, X, np.ones((3, 3), int)), TypeError, "^scaled_dot.*mask != 0"),
        (lambda: sdpa(X, X, X, np.ones((5, 3), bool)), ValueError, "^scaled_dot.*not broadcast"),
        (lambda: sdpa(X, X, X, np.ones((2, 5, 3, 3))), ValueError, "does not broadcast"),
        (lambda: sdpa(X, X[..., :2], X), ValueError, "same number of features"),
        (lambda: sdpa(X, X, X[:, :2]), ValueError, "one value for each key"),
        (lambda: sdpa(X, X, X[:, :2], dropout_p=0.5), ValueError, "one value for each key"),
        (lambda: sdpa(X, X[:2], X[:2]), ValueError, "equal lengths"),
        (lambda: sdpa(X[0, 0], X, X), ValueError, "a row for each position"),
        (lambda: sdpa(X, X[:2], X[:2], enable_gqa=True), ValueError, "divides the query's"),
        (lambda: sdpa(X, X, X, dropout_p=2), ValueError, "dropout_p"),
        (lambda: sdpa(X, X, X, None, True), TypeError, "dropout_p must be a number"),
        (lambda: attend(X, X, X, None, LATER), TypeError, "attn_mask=mask"),
        (lambda: sdpa(X, X, X, scale=np.nan), ValueError, "scale must be finite"),
        (lambda: sdpa(X, X, X, scale=ag.tensor(2.0)), TypeError, "multiply the query"),
        (lambda: sdpa(X * 1j, X, X), TypeError, "complex"),
        (lambda: attend(attn_mask=np.ones((5, 5), np.uint8)), TypeError, "attn_mask must hold"),
        (lambda: attend(attn_mask=np.ones((3, 5, 5))), ValueError, r"\(6, 5, 5\)"),
        (lambda: attend(key_padding_mask=np.ones((5, 3))), ValueError, r"keys\) = \(3, 5\)"),
        (lambda: attend(X, X[:, :1], X[:, :1]), ValueError, "one batch size"),
        (lambda: attend(X, X[0], X[0]), ValueError, "all three"),
        (lambda: attend(X, X, X[..., :4]), ValueError, "kdim and vdim"),
        (lambda: nn.MultiheadAttention(8, 3), ValueError, "3 heads cannot share 8"),
        (lambda: nn.MultiheadAttention(8, 2, add_bias_kv=True), ValueError, "add_bias_kv"),
        (lambda: nn.MultiheadAttention(8, 2, add_zero_attn=True), ValueError, "add_zero_attn"),
        (lambda: nn.TransformerEncoderLayer(8, 2, activation="elu"), ValueError, "'gelu'"),
        (lambda: nn.TransformerEncoderLayer(8, 2, activation=nn.GELU), ValueError, "SiLU()"),
        (lambda: nn.TransformerEncoderLayer(4, 2)(X), ValueError, "^TransformerEncoderLayer"),
        (lambda: nn.TransformerEncoderLayer(8, 2, 4, True), TypeError, "dropout must be a number"),
        (lambda: nn.TransformerEncoderLayer(8, 2, 4)(X, X), ValueError, "^Transformer.*src_mask"),
        (lambda: nn.GELU("exact"), ValueError, "'none' or 'tanh'"),
    ],
)
def test_bad_input_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()
