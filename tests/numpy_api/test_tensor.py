import copy
import math
import operator

import numpy as np
import pytest

import autograd_core as ag


@pytest.mark.parametrize(
    "data", [1, 2.5, True, [1, 2], [[1.0], [2]], [], np.float32(1), np.ones(2, np.uint8), range(3)]
)
def test_shape_and_dtype_are_numpys(data):
    t, expected = ag.tensor(data), np.array(data)
    np.testing.assert_array_equal(t.numpy(), expected, strict=True)
    assert (t.ndim, t.size, t.device) == (expected.ndim, expected.size, "cpu")


@pytest.mark.parametrize(
    "layout", [np.asfortranarray, lambda a: a.astype(">f8"), lambda a: a.repeat(2, 1)[:, ::2]]
)
def test_any_layout_gives_the_same_gradient(layout):
    clean = np.arange(6.0).reshape(2, 3)
    x = ag.tensor(layout(clean), requires_grad=True)
    (x.reshape(6) * layout(clean).ravel() * x.ravel()).sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), 2 * clean**2, strict=True)


def test_leaves_are_floating_point():
    assert ag.tensor([1, 2], requires_grad=True).dtype == np.float64
    assert ag.tensor(np.arange(2), np.float32, requires_grad=True).dtype == np.float32
    for data in (np.arange(2), np.array([True]), ag.tensor([1])):
        with pytest.raises(TypeError, match="dtype=float"):
            ag.tensor(data, requires_grad=True)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("text", "holds numbers"),
        (None, "holds numbers"),
        (np.ma.array([1.0], mask=[True]), "mask"),
    ],
)
def test_what_is_not_a_number_is_refused(data, cause):
    with pytest.raises(TypeError, match=cause):
        ag.tensor(data)


@pytest.mark.parametrize("other", [1j, np.ones(2, complex), np.complex64(1)])
def test_complex_operands_keep_their_imaginary_part(other):
    product = ag.tensor([1.0, 2.0], requires_grad=True) * other
    np.testing.assert_array_equal(product.numpy(), np.array([1.0, 2.0]) * other, strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.uint8, bool])
@pytest.mark.parametrize(
    "other", [2, 2.5, True, np.float64(2), np.int16(2), np.ones(2, np.float32)]
)
@pytest.mark.parametrize("op", [operator.add, operator.truediv, operator.mul, operator.lt])
def test_promotion_is_numpys(dtype, other, op):
    x = np.ones(2, dtype)
    np.testing.assert_array_equal(op(ag.tensor(x), other).numpy(), op(x, other), strict=True)
    np.testing.assert_array_equal(op(other, ag.tensor(x)).numpy(), op(other, x), strict=True)


def test_tensors_in_lists_keep_their_gradient():
    a, b = (ag.tensor(x, requires_grad=True) for x in (2.0, 3.0))
    ag.tensor([[a, 1], [b, a * b]]).sum().backward()
    assert (a.grad.item(), b.grad.item()) == (4, 3)


def test_the_ways_out_do_not_follow_later_updates():
    t = ag.tensor([1.0, 2.0], requires_grad=True)
    array, items, detached = t.numpy(), t.tolist(), t.detach()
    with ag.no_grad():
        t += 1
    assert array.tolist() == items == detached.tolist() == [1, 2]
    array[0] = detached[0] = 9
    assert (t.tolist(), t[0].item(), f"{t[1]:.3f}") == ([2, 3], 2, "3.000")


@pytest.mark.parametrize(
    "convert", [float, np.asarray, np.float64, math.sin, lambda t: np.array([t])]
)
def test_silent_ways_out_are_closed_to_tracked_tensors(convert):
    assert convert(ag.tensor(0.5)) == convert(0.5)
    with pytest.raises(TypeError, match=r"t\.item\(\).*t\.detach\(\)"):
        convert(ag.tensor(0.5, requires_grad=True))


def test_a_plain_array_cannot_take_a_tracked_value():
    plain, t = np.zeros(2), ag.tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(TypeError, match=r"a = a \+ t"):
        plain += t
    for key, value in ((0, t[0]), (..., t)):
        with pytest.raises((TypeError, ValueError)):
            plain[key] = value
    plain += t.detach()
    assert plain.tolist() == [1, 2]


@pytest.mark.parametrize("way_out", ["numpy", "item", "tolist"])
def test_inside_a_transform_a_value_must_be_detached_first(way_out):
    with pytest.raises(TypeError, match="detach"):
        ag.grad(lambda x: getattr(x, way_out)())(1.0)
    assert ag.grad(lambda x: x * getattr(x.detach(), way_out)())(3.0) == 3


def test_python_built_ins():
    x = ag.tensor([1.0, -3.0, 2.0], requires_grad=True)
    (sum(x) + max(x) + abs(min(x)) + (x[0] if x[1] < 0 else 0)).backward()
    assert x.grad.tolist() == [2, 0, 2]
    assert (len(x), 2.0 in x, 5 in x, "abc"[ag.tensor(1)], {x: 1}[x]) == (3, True, False, "b", 1)
    with pytest.raises(TypeError, match="0-d"):
        iter(x[0])
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)


def test_names_stay_with_their_own_tensor():
    x = ag.tensor([1.0], requires_grad=True, name="x")
    h = x * 2
    assert h.named("h") is h
    twin = ag.tensor(h, name="twin")
    with ag.no_grad():
        x += 1
    assert (x.name, h.name, twin.name, (h + 1).name) == ("x", "h", "twin", None)


def test_moving_to_a_device():
    x = ag.tensor([1.0, 2.0], requires_grad=True)
    (x.to("cpu") * 3).sum().backward()
    assert x.grad.tolist() == [3, 3]
    with pytest.raises(ValueError, match="abacus"):
        x.to("abacus")


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_leaf_is_a_leaf_of_its_own(duplicate):
    x = ag.tensor([1.0, 2.0], np.float32, requires_grad=True, name="x")
    x.grad = [1, 1]
    twin = duplicate(x)
    (twin * 2).sum().backward()
    with ag.no_grad():
        twin += 1
    assert (twin.name, twin.dtype, twin.is_leaf) == ("x", np.float32, True)
    assert (twin.tolist(), twin.grad.tolist()) == ([2, 3], [3, 3])
    assert (x.tolist(), x.grad.tolist()) == ([1, 2], [1, 1])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_inside_a_computation_passes_the_gradient_on(duplicate):
    def f(x):
        y = duplicate(x)
        y[0] = 0
        return (x * y).sum()

    assert ag.grad(f)(np.array([1.0, 2.0])).tolist() == [0, 4]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_frozen_weight_keeps_its_class(duplicate):
    class Weight(ag.Tensor):
        pass

    twin = duplicate(Weight([1.0]))
    assert (type(twin), twin.requires_grad) == (Weight, False)


def test_errors_name_the_cause():
    t = ag.tensor(np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2,\)"):
        t + np.ones(2)
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2, 3\)"):
        t @ t
    with pytest.raises(TypeError, match=r"packbits.*ag\.custom_vjp"):
        np.packbits(t)


@pytest.mark.parametrize("key", [2, (0, 0, 0), [0, 5], 0.5, "a", np.ones(3, bool), (..., ...)])
def test_a_bad_index_changes_nothing(key):
    t = ag.tensor(np.ones((2, 3)))
    with pytest.raises(IndexError):
        t[key]
    with pytest.raises(IndexError):
        t[key] = 0
    assert t.sum() == 6
