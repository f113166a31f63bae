import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import autograd_core as ag
import nn

RNG = np.random.default_rng(0)
X, LABELS, SOFT = RNG.normal(size=(5, 3)), np.array([0, 2, 1, 1, 0]), RNG.dirichlet([1] * 3, 5)
HOT, P, LOG_P = np.eye(3)[LABELS], special.softmax(X, 1), special.log_softmax(X, 1)
SIGMOID = special.expit(X)
bce = nn.binary_cross_entropy_with_logits


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize(
    ("loss", "target", "each", "slope"),
    [
        (nn.mse_loss, SOFT, (X - SOFT) ** 2, 2 * (X - SOFT)),
        (nn.mse_loss, 1, (X - 1) ** 2, 2 * (X - 1)),
        (nn.l1_loss, SOFT, np.abs(X - SOFT), np.sign(X - SOFT)),
        (bce, HOT == 1, -stats.bernoulli(SIGMOID).logpmf(HOT), SIGMOID - HOT),
        (nn.cross_entropy, LABELS, -LOG_P[range(5), LABELS], P - HOT),
        (nn.cross_entropy, LABELS.astype(np.uint8), -LOG_P[range(5), LABELS], P - HOT),
        (nn.cross_entropy, ag.tensor(LABELS), -LOG_P[range(5), LABELS], P - HOT),
        (nn.cross_entropy, HOT.astype(int).tolist(), -LOG_P[range(5), LABELS], P - HOT),
        (nn.cross_entropy, SOFT, -(SOFT * LOG_P).sum(axis=1), P - SOFT),
    ],
)
def test_values_and_gradients(loss, target, each, slope, reduction):
    x = ag.tensor(X, requires_grad=True)
    result = loss(x, target, reduction=reduction)
    result.sum().backward()
    expected = each if reduction == "none" else getattr(each, reduction)()
    assert_allclose(result.numpy(), expected, rtol=1e-12, strict=True)
    assert_allclose(x.grad.numpy(), slope / (each.size if reduction == "mean" else 1), rtol=1e-11)
    assert loss(X.astype(np.float32), target, reduction=reduction).dtype == np.float32


@pytest.mark.parametrize("target", [[0], [[1.0, 0.0, 0.0]]])
def test_masked_classes_cost_nothing(target):
    logits = ag.tensor([[0.0, 0.0, -np.inf]], requires_grad=True)
    loss = nn.cross_entropy(logits, target)
    loss.backward()
    assert loss.item() == pytest.approx(np.log(2))
    assert_allclose(logits.grad.numpy(), [[-0.5, 0.5, 0]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("loss", "right", "wrong", "options"),
    [
        (bce, [[1, 0, 1]], [[0, 0, 1]], {}),
        (bce, [[1, 0, 1]], [[1, 0.5, 1]], {"pos_weight": [2, 3, 1]}),
        (nn.cross_entropy, [0], [2], {}),
        (nn.cross_entropy, [0], [1], {"weight": [2, 3, 1]}),
        (nn.cross_entropy, [[1.0, 0, 0]], [[0.5, 0, 0.5]], {}),
    ],
)
def test_infinite_logits_act_as_very_large_ones(loss, right, wrong, options, dtype, wrap):
    both = wrap(ag.value_and_grad(lambda z, t: loss(z, t, **options)))
    logits = np.array([[np.inf, -np.inf, 1]], dtype)
    for target in np.array(right), np.array(wrong):
        (value, gradient), large = both(logits, target), both(logits.clip(-999, 999), target)
        assert value == (large[0] if target.tolist() == right else np.inf)
        assert_allclose(gradient, large[1])
    assert np.isnan(both(logits * dtype(np.nan), np.array(right))[0])


def test_an_infinite_logit_takes_all_the_probability():
    assert_allclose(np.exp(ag.log_softmax([[np.inf, 5], [np.inf, np.inf]])), [[1, 0], [0.5, 0.5]])
    assert np.isnan(ag.log_softmax([[-np.inf, -np.inf], [np.inf, np.nan]])).all()
    assert nn.heads.Categorical(1, 3).sample([[0, np.inf, 0]]).tolist() == [1]


def test_a_zero_probability_still_has_its_gradient():
    target = ag.tensor(HOT, requires_grad=True)
    nn.cross_entropy(X, target, reduction="sum").backward()
    assert_allclose(target.grad.numpy(), -LOG_P)


def test_confident_answers_keep_their_digits():
    assert bce(np.float32([1e4, -1e4]), [0, 1]).item() == 1e4
    assert nn.cross_entropy(np.float32([1e4, -1e4]), 1).item() == 2e4
    assert_allclose(bce(50.0, 1).item(), np.exp(-50))
    assert_allclose(nn.cross_entropy([50.0, 0.0], 0).item(), np.exp(-50))


def test_the_class_axis_is_found_or_asked_for():
    logits, labels = np.random.default_rng(1).normal(size=(2, 3, 4)), np.arange(6).reshape(2, 3) % 4
    expected = nn.cross_entropy(logits.reshape(6, 4), labels.ravel()).item()
    assert nn.cross_entropy(logits, labels).item() == pytest.approx(expected)
    assert nn.cross_entropy(logits.mT, labels).item() == pytest.approx(expected)
    assert nn.cross_entropy(logits, np.eye(4)[labels], axis=-1).item() == pytest.approx(expected)
    with pytest.raises(ValueError, match="axis=-1 or axis=1"):
        nn.cross_entropy(logits[..., :3], labels % 3)


@pytest.mark.parametrize("loss", [nn.mse_loss, nn.l1_loss, bce])
def test_a_column_is_not_broadcast_against_a_row(loss):
    with pytest.raises(ValueError, match=r"\(4, 1\).*\(4,\).*\(4, 4\).*target\[:, None\]"):
        loss(np.zeros((4, 1)), np.zeros(4))
    with pytest.raises(ValueError, match=r"target\[:, 0\]"):
        loss(np.zeros(4), np.zeros((4, 1)))


@pytest.mark.parametrize("run", [lambda f: f, lambda f: ag.jit(f)], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("loss", "logits", "target", "message"),
    [
        (nn.cross_entropy, X, [0, 1, 3, 0, 0], "label 3 at position 2 .* 3 classes"),
        (nn.cross_entropy, X, [0, -1, 0, 0, 0], "label -1 at position 1"),
        (nn.cross_entropy, X, LABELS * 1.0, r"astype\(int\)"),
        (nn.cross_entropy, X, ["a"] * 5, "integers|numbers|U1"),
        (nn.cross_entropy, X, LABELS[:4], r"\(5, 3\).*\(4,\)"),
        (nn.cross_entropy, X, LABELS[:, None], r"target\[\.\.\., 0\]"),
        (nn.cross_entropy, X, -SOFT, "not a probability"),
        (nn.cross_entropy, X[:, :1], LABELS[:, None] % 2, "one-hot"),
        (bce, X[0], [1, -1, 1], "position 1 is not a probability"),
    ],
)
def test_bad_labels_are_named(run, loss, logits, target, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(loss)(logits, np.array(target))


def test_an_unknown_reduction_is_refused():
    with pytest.raises(ValueError, match="'average'"):
        nn.cross_entropy(X, LABELS, reduction="average")
