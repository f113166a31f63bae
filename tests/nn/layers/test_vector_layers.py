import numpy as np
import pytest
from scipy import stats

import autograd_core as ag
import nn

from ..compare import check_gradients_and_jit, normal

F64 = {"dtype": np.float64}


def test_dropout_keeps_the_mean_and_follows_the_mode_when_compiled():
    ag.seed(0)
    layer, x = nn.Dropout(0.75), np.ones(10_000, np.float32)
    compiled = ag.jit(lambda x: layer(x))
    first = np.asarray(compiled(x))
    assert first.dtype == np.float32 and set(first) == {0, 4}
    assert first.mean() == pytest.approx(1, abs=0.07)  # four standard errors
    assert (first != np.asarray(compiled(x))).any()
    layer.eval()
    np.testing.assert_array_equal(compiled(x), x)
    assert not nn.Dropout(1)(x).any()


def test_flatten():
    assert nn.Flatten()(np.ones((0, 2, 3))).shape == (0, 6)
    assert nn.Flatten(0, -2)(np.ones((4, 2, 3))).shape == (8, 3)


def test_embedding_adds_up_repeats_and_spares_the_padding():
    layer = nn.Embedding(4, 2, padding_idx=-1)
    y = layer([[0, 3], [0, 2]])
    np.testing.assert_array_equal(y.numpy(), layer.weight.numpy()[[[0, 3], [0, 2]]])
    y.sum().backward()
    assert layer.weight.grad.tolist() == [[2, 2], [0, 0], [1, 1], [0, 0]]
    assert not layer.weight[3].any()
    for call in (layer, ag.jit(lambda i: layer(i))):
        with pytest.raises(IndexError, match="index -1 at position 1"):
            call(np.array([0, -1]))


def test_layer_norm_is_a_z_score_even_far_from_zero():
    layer, x = nn.LayerNorm((2, 3), eps=0, **F64), normal(4, 2, 3) + 1e6
    layer.load_state_dict({"weight": np.full((2, 3), 2), "bias": np.ones((2, 3))})
    wanted = 2 * stats.zscore(x.reshape(4, 6), axis=1).reshape(x.shape) + 1
    np.testing.assert_allclose(layer(x).numpy(), wanted, atol=1e-8)


def test_masked_connections_carry_nothing():
    layer = nn.MaskedLinear(3, 3, np.tri(3, k=-1, dtype=bool), **F64)
    nn.init.ones_(layer.weight)
    np.testing.assert_array_equal(ag.jacobian(layer)(np.ones(3)).numpy(), np.tri(3, k=-1))
    assert list(layer.state_dict()) == ["weight", "bias"]


@pytest.mark.parametrize(
    ("make", "x"),
    [
        (lambda: nn.Dropout(0.3), normal(4, 3)),
        (lambda: nn.Embedding(5, 2, **F64), np.array([[4, 0, 4]])),
        (lambda: nn.LayerNorm(3, **F64), normal(4, 3)),
        (lambda: nn.MaskedLinear(3, 2, np.tri(2, 3), **F64), normal(4, 3)),
    ],
)
def test_gradients_and_jit(make, x):
    check_gradients_and_jit(make(), x)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Dropout(1.5), "from 0 to 1"),
        (lambda: nn.Flatten(2, 1)(np.ones((2, 2, 2))), "comes after"),
        (lambda: nn.Embedding(3, 2)([0.5]), "must be integers"),
        (lambda: nn.LayerNorm(3)(np.ones((3, 2))), "does not end in"),
        (lambda: nn.MaskedLinear(3, 2, np.ones((3, 2))), "a row for each output"),
        (lambda: nn.init.xavier_normal_(nn.Linear(2, 2).bias), "For a bias"),
        (lambda: nn.init.zeros_(nn.Linear(2, 2)), "layer.weight"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


@pytest.mark.parametrize(
    ("fill", "options", "variance"),
    [
        (nn.init.xavier_uniform_, {}, 2 / (270 + 720)),
        (nn.init.xavier_normal_, {"gain": 2}, 8 / (270 + 720)),
        (nn.init.kaiming_uniform_, {"a": 5**0.5}, 1 / (3 * 270)),
        (nn.init.kaiming_normal_, {"mode": "fan_out", "nonlinearity": "relu"}, 2 / 720),
    ],
)
def test_initialisers_have_their_variance(fill, options, variance):
    ag.seed(0)
    weight = nn.Conv2d(30, 80, 3).weight
    assert fill(weight, **options) is weight and weight.is_leaf and weight.dtype == np.float32
    assert np.square(weight.numpy()).mean() == pytest.approx(variance, rel=0.04)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 2, 2)])
def test_orthogonal_weights(shape):
    weight = nn.init.orthogonal_(nn.Parameter(np.zeros(shape)), gain=2).numpy()
    np.testing.assert_allclose(np.linalg.svdvals(weight.reshape(shape[0], -1)), 2)
