"""`cross_entropy` leaves out the labels that mark padding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn

from ..pytorch import check_like_pytorch

LOGITS = np.random.default_rng(0).normal(size=(3, 5, 4))
LABELS = np.array([[0, 3, 1, -1, -1], [-1, -1, -1, -1, -1], [2, 2, 0, 1, 3]])
BY_CLASS = np.array([0.5, 2.0, 0.0, 3.0])
LAYOUTS = {
    "rows": (LOGITS.reshape(-1, 4), LABELS.ravel()),
    "channels": (np.moveaxis(LOGITS, -1, 1).copy(), LABELS),
}


def loss_of(package):
    return getattr(package, "functional", package).cross_entropy


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("weight", [None, BY_CLASS], ids=["plain", "weighted"])
@pytest.mark.parametrize("ignored", [-1, 1])
def test_it_has_the_numbers_of_pytorch(request, layout, reduction, smoothing, weight, ignored):
    logits, labels = LAYOUTS[layout]
    labels = np.where(labels < 0, ignored, labels)
    options = {"reduction": reduction, "label_smoothing": smoothing, "ignore_index": ignored}
    check_like_pytorch(
        request, lambda package, _: loss_of(package), logits, labels, weight=weight, **options
    )


@pytest.mark.parametrize("backend", [None, "c"])
@pytest.mark.parametrize("options", [{}, {"weight": BY_CLASS, "label_smoothing": 0.1}])
def test_padded_sequences_give_the_loss_of_the_rest_whatever_the_padding_holds(backend, options):
    both = ag.value_and_grad(lambda z, y: nn.cross_entropy(z, y, ignore_index=-1, **options))
    both, is_kept = ag.jit(both, backend) if backend else both, LABELS >= 0
    rest = ag.value_and_grad(lambda z: nn.cross_entropy(z, LABELS[is_kept], **options))
    expected, slopes = rest(LOGITS[is_kept])
    loss, gradient = both(np.where(is_kept[..., None], LOGITS, np.nan), LABELS)
    assert_allclose(loss, expected, rtol=1e-13)
    assert_allclose(gradient[is_kept], slopes, rtol=1e-12)
    assert_array_equal(gradient[~is_kept], 0)
    loss, gradient = both(LOGITS, np.full_like(LABELS, -1))
    assert loss == 0 and not gradient.any()
    with pytest.raises(IndexError, match=r"label -2 at position \(0, 3\)"):
        both(LOGITS, np.where(is_kept, LABELS, -2))


def test_derivatives_and_batching():
    def loss(z, y=LABELS):
        return nn.cross_entropy(z, y, ignore_index=-1)

    ag.testing.check_grads(loss, LOGITS, order=2)
    each = [loss(z, y).item() for z, y in zip(LOGITS, LABELS, strict=True)]
    assert_allclose(ag.vmap(loss)(LOGITS, LABELS), each)


def test_sample_weights_repeat_the_rows_that_are_kept():
    counts = np.array([2, 5, 1])
    found = nn.cross_entropy(LOGITS, LABELS, ignore_index=-1, sample_weight=counts)
    repeated = nn.cross_entropy(LOGITS.repeat(counts, 0), LABELS.repeat(counts, 0), ignore_index=-1)
    assert found.item() == pytest.approx(repeated.item())


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_small_types(dtype):
    logits, labels = LOGITS[2].astype(dtype), LABELS[2].astype(np.uint8)
    for ignored, kept in (-100, slice(None)), (2, slice(2, None)):
        found = nn.cross_entropy(logits, labels, ignore_index=ignored)
        assert found.dtype == dtype
        assert found.item() == pytest.approx(nn.cross_entropy(logits[kept], labels[kept]).item())


def test_refusals():
    with pytest.raises(IndexError, match=r"label -1 .* pass it as ignore_index"):
        nn.cross_entropy(LOGITS, LABELS)
    with pytest.raises(TypeError, match="ignore_index must be an integer"):
        nn.cross_entropy(LOGITS, LABELS, ignore_index=-1.0)
    with pytest.raises(ValueError, match="needs class indices"):
        nn.cross_entropy(LOGITS[0], np.eye(5, 4), ignore_index=0)
    with pytest.raises(ValueError, match=r"target.reshape\(-1\)"):
        nn.cross_entropy(LOGITS.reshape(-1, 4), LABELS, ignore_index=-1)
