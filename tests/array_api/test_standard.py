"""The namespace against array-api-strict, the standard's reference implementation."""

import inspect

import array_api_strict as strict
import numpy as np
import pytest

import autograd_core as ag
import autograd_core.array_api as xp
import autograd_core.numpy as anp

NOT_STANDARD = ("Device", "ArrayAPIStrictFlags", "__version__")
MODULES = {"": (xp, strict), "linalg.": (xp.linalg, strict.linalg), "fft.": (xp.fft, strict.fft)}
NAMES = {
    prefix + name: (ours, theirs, name)
    for prefix, (ours, theirs) in MODULES.items()
    for name in {*theirs.__all__, *(["eig", "eigvals"] if prefix == "linalg." else [])}
    if name not in NOT_STANDARD and "strict_flags" not in name
}
FUNCTIONS = {
    path: (getattr(ours, name), getattr(theirs, name))
    for path, (ours, theirs, name) in sorted(NAMES.items())
    if inspect.isfunction(getattr(theirs, name))
}


def test_every_name_is_there():
    assert [path for path, (ours, _, name) in NAMES.items() if not hasattr(ours, name)] == []
    assert (xp.e, xp.pi, xp.inf, xp.newaxis) == (np.e, np.pi, np.inf, None) and np.isnan(xp.nan)
    members = {name for name in vars(type(strict.ones(1))) if name[:2] == "__" or name[0] != "_"}
    assert {name for name in members if not hasattr(ag.Tensor, name)} <= {"__buffer__"}


def test_signatures_and_defaults():
    def described(function):
        # The reference marks a few defaults of None with an object of its own.
        return [
            (x.name, x.kind, None if "Undef" in repr(x.default) else x.default)
            for x in inspect.signature(function).parameters.values()
        ]

    differing = [
        path for path, pair in FUNCTIONS.items() if len({*map(str, map(described, pair))}) > 1
    ]
    assert differing == ["expand_dims"]  # it keeps the default `axis=0` of earlier versions
    assert all(ours.__doc__ for ours, _ in FUNCTIONS.values())


RNG = np.random.default_rng(0)
REAL, OTHER = RNG.uniform(0.1, 0.9, (2, 2, 3, 3))
DATA = {
    "x": REAL,
    "y": OTHER,
    "v": OTHER[0, 0],
    "p": REAL @ REAL.mT + np.eye(3),
    "z": REAL + 1j * OTHER,
    "ties": np.array([[2.0, 1, 2, 0, 1, 2], [0, 0, 1, 0, -1, 1]]),
    "i": np.array([[2, 0, 1], [1, 1, 0]], np.int16),
    "k": np.array([2, 0, 0]),
    "b": REAL > 0.5,
}
CALLS = {
    "asarray": "(x) | ([[1, 2.5]]) | ([True]) | (1j) | (3, dtype=xp.float32) | (i, copy=True)",
    "arange": "(4) | (1, 2, 0.25) | (5, 1, -2, dtype=xp.int8)",
    "eye": "(2) | (2, 3, k=1, dtype=xp.complex64)",
    "from_dlpack": "(x) | (np.arange(3))",
    "full": "(2, 1.5) | ((2, 1), True) | ((), 1j) | (2, 1, dtype=xp.float32) | (1, 1)",
    "full_like": "(x, 2) | (i, 1.5, dtype=xp.float32)",
    "linspace": "(0, 1, 3) | (1, 2j, 4, endpoint=False) | (0, 1, 0, dtype=xp.float32)",
    "meshgrid": "(v, v[:2]) | (k, k[1:], k, indexing='ij') | ()",
    "ones zeros": "(2) | ((2, 0), dtype=xp.bool)",
    "ones_like zeros_like": "(x) | (i) | (x, dtype=xp.uint8)",
    "tril triu": "(x) | (i, k=-1) | (b, k=1)",
    "astype": "(x, xp.complex128) | (x, xp.int8) | (x, xp.bool) | (b, xp.float32, copy=False)",
    "broadcast_arrays": "(x, v, k)",
    "broadcast_shapes": "((2, 1), (3,)) | ()",
    "broadcast_to": "(v, (2, 3))",
    "can_cast": "(i, xp.int32) | (xp.float64, xp.float32) | (x, xp.complex128)",
    "isdtype": "(x.dtype, 'real floating') | (xp.bool, ('numeric', xp.int8))",
    "result_type": "(x, 1.0) | (i, xp.uint16) | (x, 1j) | (i, 1)",
    "clip": "(x) | (x, 0.3) | (x, max=v) | (i, 1, 1)",
    "take": "(v, k) | (x, k - 1, axis=1)",
    "take_along_axis": "(x, xp.argsort(y)) | (v, k - 2, axis=0)",
    "matmul linalg.matmul": "(x, y) | (x, v) | (v, v) | (z, z) | (i, k)",
    "tensordot linalg.tensordot": "(x, y[0, ...]) | (z, v, axes=1) | (x, y, axes=([0], [0]))",
    "vecdot linalg.vecdot linalg.cross": "(x, v) | (z, z, axis=-2)",
    "matrix_transpose linalg.matrix_transpose": "(x) | (i)",
    "concat": "([x, y]) | ((x, v), axis=None) | ([x, z], axis=-1)",
    "stack": "([x, y]) | ((x, z), axis=-1)",
    "expand_dims": "(x, axis=-1) | (v, (0, 2))",
    "flip": "(x) | (x, axis=(0, 2))",
    "moveaxis": "(x, 0, -1) | (x, (0, 1), (2, 0))",
    "permute_dims": "(x, (2, 0, 1)) | (x, (0, -1, 1))",
    "repeat": "(x, 2) | (x, k, axis=1)",
    "reshape": "(x, (-1, 2)) | (x, (18,), copy=False) | (x.mT, (18,), copy=True)",
    "roll": "(x, 1) | (x, (1, -1), axis=(0, 2))",
    "squeeze": "(x[:1, ...], 0)",
    "tile": "(v, (2, 2)) | (x, (2,))",
    "unstack": "(x) | (v, axis=-1)",
    "argmax argmin max min": "(x) | (i, axis=1, keepdims=True)",
    "all any count_nonzero": "(b) | (ties, axis=1) | (z, axis=(0, 2), keepdims=True)",
    "nonzero": "(b) | (ties)",
    "searchsorted": "(xp.sort(v), x) | (v, v, side='right', sorter=xp.argsort(v)) | (v[:1], 0.5)",
    "where": "(b, x, y) | (b, x, 0) | (b, 1j, x) | (b, b, True)",
    "isin": "(i, k) | (2, k) | (k, 0)",
    "unique_all unique_counts unique_inverse": "(ties) | (i) | (x)",
    "unique_values": "(v[:1]) | (xp.ones_like(i))",
    "argsort sort": "(x) | (ties, descending=True) | (i, axis=0, descending=True)",
    "cumulative_prod cumulative_sum": "(v) | (i, axis=1) | (z, axis=0, include_initial=True)",
    "mean": "(x) | (z, axis=(0, 1), keepdims=True)",
    "prod sum": "(x) | (i, axis=0) | (z, axis=(), keepdims=True) | (i, dtype=xp.float32)",
    "std var": "(x) | (x, axis=1, correction=1.5, keepdims=True)",
    "diff": "(x) | (x, axis=1, n=2, prepend=y, append=y) | (i)",
    "linalg.cholesky": "((p + p.mT) / 2) | ((p + p.mT) / 2, upper=True)",
    "linalg.det linalg.inv linalg.slogdet linalg.svdvals": "(x) | (z)",
    "linalg.eigh linalg.eigvalsh": "((p + p.mT) / 2)",
    "linalg.eig linalg.eigvals": "(p) | (z)",
    "linalg.diagonal": "(x) | (x, offset=1)",
    "linalg.trace": "(x) | (i, offset=1) | (x, dtype=xp.complex128)",
    "linalg.matrix_norm": "(x) | (z, ord='nuc', keepdims=True) | (x, ord=-xp.inf)",
    "linalg.vector_norm": "(x) | (z, axis=(0, 2), ord=1, keepdims=True) | (x, axis=1, ord=3.5)",
    "linalg.matrix_power": "(x, 3) | (p, -2) | (x, 0)",
    "linalg.matrix_rank linalg.pinv": "(x) | (z[..., :2]) | (p, rtol=0.5)",
    "linalg.outer": "(v, v)",
    "linalg.qr": "(x) | (x[..., :2]) | (x, mode='complete')",
    "linalg.solve": "(p, v) | (p, z)",
    "linalg.svd": "(x) | (x[..., :2], full_matrices=False)",
    "fft.fft fft.ifft fft.irfft fft.hfft": "(z) | (z, n=5, axis=1, norm='ortho')",
    "fft.rfft fft.ihfft": "(x) | (x, n=4, axis=0, norm='forward')",
    "fft.fftn fft.ifftn fft.irfftn": "(z) | (z, s=(2, 5), axes=(2, 1), norm='ortho')",
    "fft.rfftn": "(x) | (x, s=(4,), axes=(1,))",
    "fft.fftfreq fft.rfftfreq": "(5) | (4, d=0.1, dtype=xp.float32)",
    "fft.fftshift fft.ifftshift": "(x) | (x, axes=1)",
}
CALLS = {name: calls.split(" | ") for names, calls in CALLS.items() for name in names.split()}
OWN_TESTS = ("empty", "empty_like", "finfo", "iinfo", "__array_namespace_info__")
ELEMENTWISE = {
    1: ["(x)", "(x + 1)", "(z)", "(i)", "(b)"],
    2: ["(x, v)", "(x, 2)", "(0.5, x)", "(z, x)", "(x, 1j)", "(i, k + 1)", "(i, 2)", "(b, True)"],
}


def calls_of(path):
    return CALLS.get(path) or ELEMENTWISE[len(inspect.signature(FUNCTIONS[path][1]).parameters)]


def arrays(module, is_single):
    narrower = {"f": np.float32, "c": np.complex64} if is_single else {}
    return {
        name: module.asarray(x.astype(narrower.get(x.dtype.kind, x.dtype)))
        for name, x in DATA.items()
    }


def run(path, call, module, variables):
    with np.errstate(all="ignore"):
        return eval(f"xp.{path}{call}", {"xp": module, "np": np, **variables})


def assert_same(found, expected):
    if isinstance(expected, tuple):
        assert isinstance(found, tuple) and len(found) == len(expected)
        assert getattr(found, "_fields", None) == getattr(expected, "_fields", None)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif hasattr(expected, "__array_namespace__"):
        expected = np.from_dlpack(expected)
        assert isinstance(found, ag.Tensor)
        tol = 50 * np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
        np.testing.assert_allclose(found.numpy(), expected, tol, tol, strict=True)
    elif type(expected) in (int, bool):
        assert (type(found), found) == (type(expected), expected)
    else:
        assert f"array_api_strict.{found}" == str(expected)


@pytest.mark.parametrize("path", [path for path in FUNCTIONS if path not in OWN_TESTS])
def test_values_shapes_and_types(path):
    compared = 0
    for call in calls_of(path):
        for is_single in (False, True):
            try:
                expected = run(path, call, strict, arrays(strict, is_single))
            except TypeError:
                assert path not in CALLS  # the standard leaves this type out
                continue
            assert_same(run(path, call, xp, arrays(xp, is_single)), expected)
            compared += 1
    assert compared


@pytest.mark.parametrize("path", [path for path in FUNCTIONS if path not in OWN_TESTS])
def test_no_function_loses_a_gradient(path):
    call = calls_of(path)[0]
    if "bitwise" in path or path.startswith("unique"):  # integers, and ties that a step would split
        call = "(x)" if path.startswith("unique") else "(i)" if "invert" in path else "(i, i)"
    moved = {name: np.cos(x * 9) for name, x in DATA.items() if x.dtype.kind in "fc"}

    def total(step):
        variables = arrays(xp, False)
        variables |= {name: variables[name] + step * moved[name] for name in "xyvpz"}
        found = run(
            path, call.replace("(x)", "(x + 1)") if path == "acosh" else call, xp, variables
        )
        parts = [y for y in (found if isinstance(found, tuple) else [found]) if hasattr(y, "shape")]
        tensors = [y for y in parts if isinstance(y, ag.Tensor)]
        return sum((np.sum(abs(y + 0.5) ** 2) for y in tensors), 0.0 * step)

    slope = (float(total(1e-6)) - float(total(-1e-6))) / 2e-6
    assert ag.grad(total)(0.0) == pytest.approx(slope, rel=1e-5, abs=1e-6)


def test_limits_of_types():
    for name in ("float32", "complex128"):
        ours, theirs = (m.finfo(m.ones(1, dtype=getattr(m, name))) for m in (xp, strict))
        for field in ("bits", "eps", "max", "min", "smallest_normal"):
            assert repr(getattr(ours, field)) == repr(getattr(theirs, field))
    assert xp.finfo(xp.complex64).dtype == xp.float32
    assert (xp.iinfo(xp.int8).min, xp.iinfo(xp.ones(1, dtype=xp.uint8)).max) == (-128, 255)


def test_inspection():
    ours, theirs = xp.__array_namespace_info__(), strict.__array_namespace_info__()
    assert ours.capabilities() == theirs.capabilities()
    assert ours.devices() == (ours.default_device(),) == (xp.ones(1).device,)
    assert ours.dtypes() == {name: getattr(xp, name) for name in theirs.dtypes()}
    assert set(ours.dtypes(kind=("bool", "real floating"))) == {"bool", "float32", "float64"}
    assert ours.default_dtypes()["real floating"] == xp.empty(2).dtype == xp.float64
    assert ours.default_dtypes().keys() == theirs.default_dtypes().keys()
    traced = ag.jit(lambda x: x * ours.capabilities()["boolean indexing"], "numpy")
    assert traced(np.ones(())) == 0


def test_versions_and_devices():
    t = xp.empty_like(xp.ones((2, 1)), dtype=xp.int8, device="cpu")
    assert (t.shape, t.dtype) == ((2, 1), xp.int8) and t.to_device("cpu") is t
    for version in (None, "2021.12", "2024.12", xp.__array_api_version__):
        assert t.__array_namespace__(api_version=version) is xp
    for bad in (
        lambda: t.__array_namespace__(api_version="1999.12"),
        lambda: t.to_device("cuda"),
        lambda: t.to_device("cpu", stream=1),
        lambda: xp.zeros(1, device="cuda"),
        lambda: xp.asarray(t, device="cuda"),
    ):
        with pytest.raises(ValueError):
            bad()


def test_asarray_copies_as_asked():
    t = xp.ones(2)
    assert xp.asarray(t) is xp.asarray(t, copy=False) is xp.astype(t, t.dtype, copy=False) is t
    xp.asarray(t, copy=True)[0] = 5
    assert t.tolist() == [1, 1]
    assert xp.asarray(memoryview(np.arange(2, dtype=np.int8))).dtype == xp.int8
    for data, dtype in ((t, xp.float32), ([1.0], None), (np.ones(1), None)):
        with pytest.raises(ValueError, match="copy=False"):
            xp.asarray(data, dtype=dtype, copy=False)


def test_asarray_of_a_constant_from_the_numpy_module_gives_only_tensors():
    made = anp.zeros(2)
    viewed = xp.asarray(made, copy=False)
    viewed[0] = 1
    assert made.tolist() == [1, 0] and isinstance(viewed[0] + viewed.sum(), ag.Tensor)


def test_makers_pass_gradients_on():
    def f(a):
        filled = xp.zeros(3)
        filled[1] = a
        parts = [
            filled,
            xp.asarray([[a, 1], [2 * a, 0]], dtype=xp.float32),
            xp.full(2, a),
            xp.full_like(filled, a),
            xp.linspace(0, a, 3),
            xp.from_dlpack(xp.asarray(a), copy=True),
            xp.fft.rfftfreq(2, d=1 / a),
        ]
        return sum(map(xp.sum, parts))

    assert ag.grad(f)(2.0) == ag.jit(ag.grad(f), "numpy")(2.0) == 1 + 3 + 2 + 3 + 1.5 + 1 + 0.5


def test_isin_inverts():
    assert xp.isin(xp.arange(3), 1, invert=True).tolist() == [True, False, True]


def test_clip_keeps_the_type():
    assert xp.clip(xp.ones(2, dtype=xp.float32), xp.zeros(2)).dtype == xp.float32


def test_dlpack_gives_a_copy_and_never_drops_a_gradient():
    t = xp.reshape(xp.arange(6.0), (2, 3)).mT[::-1]
    exported = np.from_dlpack(t)
    assert exported.tolist() == t.tolist() == [[2, 5], [1, 4], [0, 3]]
    t[...] = 0
    assert exported.any() and np.from_dlpack(xp.sum(t)) == 0
    for bad in (
        lambda: np.from_dlpack(t, copy=False),
        lambda: xp.from_dlpack(np.ones(1), copy=False),
        lambda: np.from_dlpack(ag.tensor(1.0, requires_grad=True)),
    ):
        with pytest.raises(BufferError):
            bad()
    with pytest.raises(TypeError):
        memoryview(t)
