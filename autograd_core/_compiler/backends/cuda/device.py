"""Everything that touches the GPU: CuPy for memory, streams and graphs, NVRTC, and cuBLAS."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .products import Gemm
from .source import BLOCK

_WORKSPACE_BYTES = 32 << 20  # given to cuBLAS, which must not allocate while a graph is captured


def require() -> Any:
    """CuPy's `cuda` module, if there is a GPU for it."""
    try:
        from cupy import cuda
    except ImportError:
        raise ValueError(
            'backend="cuda" needs CuPy. In a clone of autograd-core, run pip install ".[cuda]"; or '
            "leave out `backend` to run on the CPU."
        ) from None
    try:
        cuda.runtime.getDeviceCount()
    except cuda.runtime.CUDARuntimeError as error:
        raise ValueError(
            f'backend="cuda" found no GPU to use ({error}). Check that nvidia-smi shows a card and '
            "CUDA 13 or later, or leave out `backend` to run on the CPU."
        ) from None
    return cuda


def build(source: str, architecture: str) -> bytes:
    """Through NVRTC itself, since CuPy's RawModule would flush denormals. It needs no device."""
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(source, "step.cu", (), ())
    try:
        nvrtc.compileProgram(program, (f"-arch=sm_{architecture}", "--fmad=false"))
        return nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError:
        raise ValueError(f"NVRTC refused a kernel:\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)


def load(source: str) -> Any:
    cuda = require()
    module = cuda.Module()
    module.load(build(source, cuda.Device().compute_capability))
    return module


@functools.cache
def _cublas_library() -> Any:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)


def _cublas(name: str, *arguments: Any) -> None:
    """CuPy refuses its own cuBLAS calls on a stream that is being captured."""
    if status := getattr(_cublas_library(), f"cublas{name}")(*arguments):
        raise RuntimeError(f"cublas{name} failed with status {status}.")


class Stream:
    """One queue of work, and the memory that it uses."""

    def __init__(self) -> None:
        self.cuda = require()
        self.stream = self.cuda.Stream(non_blocking=True)
        self.blocks: list[Any] = []
        self.handle = handle = ctypes.c_void_p()
        workspace = ctypes.c_void_p(self.allocate(_WORKSPACE_BYTES))
        _cublas("Create_v2", ctypes.byref(handle))
        weakref.finalize(self, _cublas, "Destroy_v2", handle).atexit = False
        _cublas("SetStream_v2", handle, ctypes.c_void_p(self.stream.ptr))
        _cublas("SetWorkspace_v2", handle, workspace, ctypes.c_size_t(_WORKSPACE_BYTES))

    def allocate(self, nbytes: int) -> int:
        try:
            self.blocks.append(self.cuda.alloc(nbytes))
        except MemoryError as error:
            raise MemoryError(
                f"the GPU has no room for {nbytes:,} more bytes ({error}). Use a smaller batch or "
                "model, stop other programs that use the GPU, or run on the CPU."
            ) from None
        return self.blocks[-1].ptr

    def upload(self, address: int, array: NDArray[Any]) -> None:
        self._copy(address, array.ctypes.data, array.nbytes, self.cuda.runtime.memcpyHostToDevice)

    def download(self, address: int, array: NDArray[Any]) -> None:
        self._copy(array.ctypes.data, address, array.nbytes, self.cuda.runtime.memcpyDeviceToHost)

    def _copy(self, target: int, source: int, nbytes: int, direction: int) -> None:
        if nbytes:
            self.cuda.runtime.memcpyAsync(target, source, nbytes, direction, self.stream.ptr)
            self.stream.synchronize()

    def launch(self, module: Any, name: str, blocks: int, addresses: list[int]) -> None:
        pointers = tuple(map(np.uint64, addresses))
        module.get_function(name)((blocks,), (BLOCK,), pointers, stream=self.stream)

    def multiply(self, gemm: Gemm, addresses: list[int]) -> None:
        is_single = gemm.arguments[0].dtype == np.float32
        number = ctypes.c_float if is_single else ctypes.c_double
        a, b, c = (
            (ctypes.c_void_p(address), layout.leading, ctypes.c_longlong(layout.stride))
            for address, layout in zip(addresses, gemm.layouts, strict=True)
        )
        flips = [int(layout.is_transposed) for layout in gemm.layouts[:2]]
        one, zero = ctypes.byref(number(1)), ctypes.byref(number(0))
        name = f"{'S' if is_single else 'D'}gemmStridedBatched"
        _cublas(
            name, self.handle, *flips, gemm.m, gemm.n, gemm.k, one, *a, *b, zero, *c, gemm.stack
        )

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record what `enqueue` launches, and give a function that launches it all at once."""
        self.stream.begin_capture()
        try:
            enqueue()
        finally:
            graph = self.stream.end_capture()
        return functools.partial(graph.launch, self.stream)
