"""What NVRTC can check with no device, and what a user with none is told."""

import gc
import sys
from unittest import mock

import numpy as np
import pytest

import autograd_core as ag
import nn
from autograd_core._compiler.backends.cuda import device, libraries
from autograd_core._core import PRIMITIVES

from ..support import Training, batch
from . import emulator

CODED = [op for op in PRIMITIVES.values() if isinstance(op.code, dict) and op.name != "astype"]


class LoadedError(Exception):
    pass


@pytest.fixture
def source_of(monkeypatch):
    def load(source):
        raise LoadedError(source)

    def source_of(f, *args):
        with pytest.raises(LoadedError) as caught, np.errstate(all="ignore"):
            ag.jit(f, "cuda")(*args)
        return caught.value.args[0]

    monkeypatch.setattr(device, "require", lambda: None)
    monkeypatch.setattr(device, "load", load)
    return source_of


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i8", "u2", "u8", "?"])
def test_nvrtc_takes_every_expression(nvrtc, source_of, dtype):
    def f(x, y, z):
        results = [x.astype(other) for other in ("f4", "f8", "i4", "i8", "u1", "?")]
        for op in CODED:
            code = op.code.get(np.dtype(dtype).kind)
            if code is not None:
                arity = getattr(op.value, "nin", 0) or len(op.slopes) or 3
                results.append(op(*(x, y, z)[:arity]))
        return results

    assert nvrtc(source_of(f, *np.ones((3, 5), dtype))).startswith(b"\x7fELF")


def test_nvrtc_takes_every_kind_of_kernel(nvrtc, source_of):
    def f(x, rows):
        windows = np.lib.stride_tricks.sliding_window_view(x[rows], 3, 1)
        terms = (
            windows**2,
            x.max(),
            x.min(0),
            x.prod(0),
            x.cumsum(1),
            x.cumprod(0),
            x[::-1] @ x.T,
        )
        return sum(np.sum(term) for term in terms) + x.argmax() + ag.random.normal()

    source = source_of(ag.value_and_grad(f), np.ones((4, 90), np.float32), np.array([0, 2, 2]))
    kinds = "copy, sum, max, min, prod, combine, check, gather, scatter, overlap, cumsum, cumprod"
    titles = "".join(line for line in source.splitlines() if line.startswith("//"))
    assert [kind for kind in [*kinds.split(", "), "argmax", "matmul"] if kind not in titles] == []
    assert nvrtc(source).startswith(b"\x7fELF")
    assert nvrtc(source_of(Training().step, *batch())).startswith(b"\x7fELF")
    with pytest.raises(ValueError, match="NVRTC refused"):
        nvrtc(source.replace("threadIdx", "thread"))


def test_the_emulator_has_the_methods_of_the_real_stream():
    def methods(stream):
        public = (x for name, x in vars(stream).items() if not name.startswith("_"))
        return {f.__name__: f.__code__.co_varnames[: f.__code__.co_argcount] for f in public}

    assert methods(emulator.Stream) == methods(device.Stream)


def test_without_cupy_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ValueError, match=r'pip install "\.\[cuda\]"'):
        Training("cuda").step(*batch())


def test_without_a_card_it_says_what_to_check(nvrtc, monkeypatch):
    from cupy.cuda import runtime

    def no_device():
        raise runtime.CUDARuntimeError(100)

    monkeypatch.setattr(runtime, "getDeviceCount", no_device)
    with pytest.raises(ValueError, match=r"no GPU .*NoDevice.* nvidia-smi"):
        Training("cuda").step(*batch())


def test_an_old_card_is_told_what_is_needed(nvrtc, monkeypatch):
    import cupy

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", lambda: 1)
    monkeypatch.setattr(cupy.cuda, "Device", lambda: mock.Mock(compute_capability="61"))
    with pytest.raises(ValueError, match=r"7\.5 or later \(sm_75.* has 6\.1"):
        Training("cuda").step(*batch())


@pytest.mark.parametrize("name", ["cuBLAS", "NVRTC"])
def test_a_missing_library_is_named(nvrtc, monkeypatch, name):
    from cuda import pathfinder

    missing = mock.Mock(side_effect=pathfinder.DynamicLibNotFoundError)
    monkeypatch.setattr(pathfinder, "load_nvidia_dynamic_lib", missing)
    with pytest.raises(ValueError, match=rf'{name} library .* pip install "\.\[cuda\]"'):
        libraries.library.__wrapped__(name)


@pytest.fixture
def cublas(monkeypatch):
    """Puts the real stream on mocks of CuPy and cuBLAS, and gives the latter."""
    calls = ("Create_v2", "SetStream_v2", "SetWorkspace_v2")
    cublas = mock.Mock(**{f"cublas{name}.return_value": 0 for name in calls})
    cuda = mock.Mock(**{"alloc.return_value.ptr": 1, "Stream.return_value.ptr": 2})
    monkeypatch.setattr(device, "require", lambda: cuda)
    monkeypatch.setattr(device, "_idle_handles", [])
    monkeypatch.setattr(libraries, "library", lambda name: cublas)
    return cublas


@pytest.mark.parametrize(
    ("name", "kind"),
    [("CUBLAS_STATUS_INVALID_VALUE", RuntimeError), ("CUBLAS_STATUS_ALLOC_FAILED", MemoryError)],
)
def test_a_failure_of_cublas_is_named(cublas, name, kind):
    cublas.cublasCreate_v2.return_value = 3
    cublas.cublasGetStatusName.return_value = name.encode()
    with pytest.raises(kind, match=name):
        device.Stream()


def test_a_failed_capture_is_ended_and_raises_its_own_error(cublas):
    stream = device.Stream()
    stream.stream.end_capture.side_effect = RuntimeError("the capture was invalidated")
    with pytest.raises(KeyError):
        stream.capture(mock.Mock(side_effect=KeyError))
    stream.stream.end_capture.assert_called_once()
    assert gc.isenabled()


def test_no_garbage_is_collected_during_a_capture(cublas):
    seen = []
    device.Stream().capture(lambda: seen.append(gc.isenabled()))
    assert seen == [False] and gc.isenabled()


def test_a_handle_is_reused_once_its_stream_is_gone_and_is_never_destroyed(cublas):
    first, second = device.Stream(), device.Stream()
    handle = first.handle
    del first
    assert device.Stream().handle is handle is not second.handle
    assert cublas.cublasCreate_v2.call_count == 2
    cublas.cublasDestroy_v2.assert_not_called()


@pytest.mark.parametrize("thing", [ag.tensor(1.0), nn.Linear(2, 2), nn.ReLU()])
def test_tensors_and_modules_stay_on_the_cpu(thing):
    assert thing.to("cpu") is thing
    with pytest.raises(ValueError, match='backend="cuda"'):
        thing.to("cuda")
