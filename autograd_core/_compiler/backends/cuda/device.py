"""Everything that touches the GPU: CuPy for memory, streams and graphs, and cuBLAS."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .libraries import TO_SAVE_MEMORY, build, cublas, require
from .products import Gemm
from .source import BLOCK

_WORKSPACE_BYTES = 32 << 20  # given to cuBLAS, which must not allocate while a graph is captured
# Destroying a cuBLAS handle waits for the device, which would spoil a capture. So they are reused.
_idle_handles: list[ctypes.c_void_p] = []


def load(source: str) -> Any:
    cuda = require()
    module = cuda.Module()
    module.load(build(source, cuda.Device().compute_capability))
    return module


def _handle() -> ctypes.c_void_p:
    try:
        return _idle_handles.pop()
    except IndexError:
        handle = ctypes.c_void_p()
    cublas("Create_v2", ctypes.byref(handle))
    return handle


class Stream:
    """One queue of work, and the memory that it uses."""

    def __init__(self) -> None:
        self.cuda = require()
        self.stream = self.cuda.Stream(non_blocking=True)
        self.blocks: list[Any] = []
        self.handle = handle = _handle()
        weakref.finalize(self, _idle_handles.append, handle)
        workspace = ctypes.c_void_p(self.allocate(_WORKSPACE_BYTES))
        cublas("SetStream_v2", handle, ctypes.c_void_p(self.stream.ptr))
        cublas("SetWorkspace_v2", handle, workspace, ctypes.c_size_t(_WORKSPACE_BYTES))

    def allocate(self, nbytes: int) -> int:
        try:
            self.blocks.append(self.cuda.alloc(nbytes))
        except MemoryError as error:
            raise MemoryError(
                f"the GPU has no room for {nbytes:,} more bytes ({error}). {TO_SAVE_MEMORY}"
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
        cublas(name, self.handle, *flips, gemm.m, gemm.n, gemm.k, one, *a, *b, zero, *c, gemm.stack)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record what `enqueue` launches, and give a function that launches it all at once."""
        self.stream.begin_capture()
        was_collecting = gc.isenabled()
        gc.disable()  # collecting an old step unloads its kernels, which may wait for the device
        try:
            enqueue()
        except BaseException:
            with contextlib.suppress(Exception):  # which would only say that the capture is void
                self.stream.end_capture()
            raise
        else:
            graph = self.stream.end_capture()
        finally:
            if was_collecting:
                gc.enable()
        return functools.partial(graph.launch, self.stream)
