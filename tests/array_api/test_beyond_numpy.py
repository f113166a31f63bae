"""Rules in the text of the standard that NumPy's own functions do not meet."""

from math import inf, nan

import numpy as np
import pytest

import autograd_core as ag
import autograd_core.array_api as xp

INTEGERS = [*xp.__array_namespace_info__().dtypes(kind="integral").values()]


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_clip_is_exact_for_integer_bounds_of_any_type(dtype):
    values = [xp.iinfo(dtype).min, 5, xp.iinfo(dtype).max - 1]
    for other in INTEGERS:
        low, high = xp.iinfo(other).min, xp.iinfo(other).max
        bounds = xp.asarray(low, dtype=other), xp.asarray([high], dtype=other)
        clipped = xp.clip(xp.asarray(values, dtype=dtype), *bounds)
        assert clipped.dtype == dtype
        assert clipped.tolist() == [min(max(x, low), high) for x in values]


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_repeat_takes_counts_of_any_integer_type(dtype):
    counts = xp.asarray([1, 0, 2], dtype=dtype)
    assert ag.grad(lambda x: xp.sum(xp.repeat(x, counts)))(np.ones(3)).tolist() == [1, 0, 2]


def test_arange_follows_a_tracked_start_and_step():
    def total(x):
        return xp.sum(xp.arange(x[0], x[1], x[2]))

    assert ag.grad(total)(np.array([1.0, 2.9, 0.5])).tolist() == [4, 0, 6]
    counted = xp.arange(xp.asarray(3))
    assert counted.tolist() == [0, 1, 2] and type(counted[0]) is ag.Tensor


@pytest.mark.parametrize(
    "bounds", [(0, 10**18 + 1, 10**17), (0, 2**63 - 1, 2**62), (5, -(2**62), -(2**61)), (3, 0, 1)]
)
def test_arange_counts_integers_exactly(bounds):
    found = xp.arange(*bounds)
    assert found.dtype == xp.int64 and found.tolist() == [*range(*bounds)]


def test_a_made_0d_tensor_keeps_its_type_in_place():
    double = xp.asarray(1.0)
    for x in xp.asarray(1, dtype=xp.float32), xp.full((), 1, dtype=xp.float32):
        alias = x
        x += double
        assert x is alias and x.dtype == xp.float32 and x == 2


def test_bytes_are_a_buffer():
    found = xp.asarray(b"ab")
    assert found.dtype == xp.uint8 and found.tolist() == [97, 98]


def test_from_dlpack_asks_the_producer_for_the_device():
    class Elsewhere:
        def __dlpack__(self, *, dl_device=None, **options):
            if dl_device != (1, 0):
                raise BufferError("the data is on another device")
            return np.ones(2).__dlpack__(**options)

    assert xp.from_dlpack(Elsewhere(), device="cpu").tolist() == [1, 1]


@pytest.mark.parametrize("spread", [xp.var, xp.std])
def test_a_spread_without_degrees_of_freedom_is_nan(spread):
    x = xp.asarray([[1, 2, 4], [0, 3, 9]], dtype=xp.float32)
    for correction in (2, 2.5):
        found = spread(x, axis=0, correction=correction, keepdims=True)
        assert (found.shape, found.dtype) == ((1, 3), xp.float32) and xp.all(xp.isnan(found))
        assert xp.all(xp.isfinite(spread(x, axis=1, correction=correction)))


def test_diff_of_order_0_keeps_the_ends():
    x = xp.asarray([1, 2])
    assert xp.diff(x, n=0, prepend=x[1:], append=x[:1]).tolist() == [2, 1, 2, 1]


def test_take_needs_an_axis_for_a_matrix():
    with pytest.raises(ValueError, match="Pass axis="):
        xp.take(xp.eye(2), xp.asarray([1]))


def test_isin_gives_a_number_the_type_of_the_array():
    x = xp.asarray([0.1, 0.2], dtype=xp.float32)
    assert xp.isin(x, 0.1).tolist() == [True, False]
    assert xp.isin(x, 0.1, invert=True).tolist() == [False, True]
    assert (xp.isin(0.1, x).tolist(), xp.isin(0.3, x).tolist()) == (True, False)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("function", "given", "expected"),
    [
        (xp.expm1, (inf, 0), (inf, 0)),
        (xp.expm1, (800, 0), (inf, 0)),
        (xp.expm1, (-inf, inf), (-1, 0)),
        (xp.expm1, (-inf, nan), (-1, 0)),
        (xp.expm1, (nan, 0), (nan, 0)),
        (xp.expm1, (0, inf), (nan, nan)),
        (xp.expm1, (1e-20, 0), (1e-20, 0)),
        (xp.sign, (inf, nan), (nan, nan)),
        (xp.sign, (nan, inf), (nan, nan)),
        (xp.sign, (0, -2), (0, -1)),
    ],
)
def test_complex_special_cases(function, given, expected):
    found = function(xp.asarray(complex(*given))).item()
    np.testing.assert_array_equal([found.real, found.imag], expected)


def test_complex_expm1_has_the_slope_of_exp():
    z = np.array([0, 0.5 + 1j, 1, -3 + 2j])
    value, slope = ag.jvp(xp.expm1, (z,), (np.ones_like(z),))
    np.testing.assert_allclose([value + 1, slope], [np.exp(z)] * 2, rtol=1e-14)


def test_the_listed_types_are_those_of_the_namespace():
    listed = xp.__array_namespace_info__().dtypes()
    assert {*listed.values()} == {getattr(xp, name) for name in listed}


def test_any_object_that_converts_to_an_index_is_one():
    class One:
        def __index__(self):
            return 1

    x = xp.asarray([[1, 2], [3, 4]])
    x[One()][0] = 7
    x[0, One()] = 9
    assert x.tolist() == [[1, 9], [7, 4]] and x[One(), xp.asarray([1, 0])].tolist() == [4, 7]
