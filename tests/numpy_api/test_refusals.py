"""What cannot work is refused, with the cause or the fix in the message."""

import math
import operator

import numpy as np
import pytest

import autograd_core as ag

IMPORT = "import autograd_core.numpy as np"
PLAIN_TARGET = rf"np\.zeros_like\(t|{IMPORT}"

REFUSED = [
    (lambda x: np.array([x[0], x[1]]), IMPORT),
    (lambda x: np.r_[x, 1], IMPORT),
    (lambda x: np.full(3, x[0]), PLAIN_TARGET),
    (lambda x: np.full_like(np.zeros(3), x[0]), PLAIN_TARGET),
    (lambda x: operator.setitem(np.zeros(3), slice(None), x), PLAIN_TARGET),
    (lambda x: operator.iadd(np.zeros(3), x), r"a = a \+ t"),
    (lambda x: np.add.at(np.zeros(3), [0, 0, 1], x), PLAIN_TARGET),
    (lambda x: np.copyto(np.zeros(3), x), PLAIN_TARGET),
    (lambda x: np.cumsum(x, out=np.zeros(3)), PLAIN_TARGET),
    (lambda x: operator.iadd(x * 1, np.ones((2, 3))), r"shape \(2, 3\) cannot be stored"),
    (lambda x: np.packbits(x), r"np\.packbits .* ag\.custom_vjp"),
    (lambda x: np.power.at(x * 1, [0], 2), "depends on the order"),
    (lambda x: np.matmul(x, x, axes=[0, 0, ()]), "axes="),
    (lambda x: np.pad(x, 1, "edge", constant_values=1), "constant_values="),
    (lambda x: np.pad(x, 1, lambda *args: None), "takes the modes"),
    (lambda x: np.quantile(x, 1.5), "between 0 and 1"),
    (lambda x: np.quantile(x, 0.5, weights=[1, 1, 1]), "inverted_cdf"),
    (lambda x: np.average(x, weights=[1, -1, 0]), "sum to zero"),
    (lambda x: np.einsum("i,i", x, x[:2]), "lengths 3 and 2"),
    (lambda x: np.einsum("ij", x), r"shape \(3,\)"),
    (lambda x: np.einsum("i->ii", x), "once each"),
    (lambda x: np.split(x, 2), "array_split"),
    (lambda x: x.ravel("K"), "memory layout"),
]


@pytest.mark.parametrize(("call", "message"), REFUSED)
def test_refusal(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(ag.tensor([1.0, 2.0, 3.0], requires_grad=True))


@pytest.mark.parametrize(
    ("f", "good", "bad"),
    [
        (lambda w: np.average([1, 2], weights=w), [1.0, 1.0], [1.0, -1.0]),
        (lambda i: np.bincount(i, minlength=3), [0, 2], [0, 3]),
        (lambda i: np.add.reduceat(ag.tensor([1.0, 2.0]), i), [0, 1], [1, 0]),
        (
            lambda mask: operator.setitem(a := 1.0 * mask, mask, [4, 5]) or a,
            [True] * 2,
            [True, False],
        ),
    ],
)
def test_values_are_still_checked_after_tracing(f, good, bad):
    compiled = ag.jit(f, "numpy")
    np.testing.assert_array_equal(compiled(np.array(good)), f(np.array(good)))
    with pytest.raises(ValueError):
        compiled(np.array(bad))


def test_a_plain_array_takes_untracked_values():
    target = np.zeros((2, 2))
    np.add.at(target, (0, [1, 1]), ag.tensor([1.0, 2.0]))
    np.putmask(target, target == 0, ag.tensor([5.0]))
    assert target.tolist() == [[5, 3], [5, 5]]


def test_built_ins():
    x = ag.tensor([1.5, -2.75, 0.5], requires_grad=True)
    (sum(x) + 10 * max(x) + 100 * abs(min(x)) + 1000 * sorted(x)[1]).backward()
    assert x.grad.tolist() == [11, -99, 1001]
    assert (math.floor(x[1]), math.ceil(x[1]), math.trunc(x[1])) == (-3, -2, -2)
    assert list(range(round(x[0]))) == [0, 1]
    assert 0.5 in x and x.detach()[0] == pytest.approx(1.5)
    assert np.allclose(x, x) is True and np.array_equal(x, x[:2]) is False
