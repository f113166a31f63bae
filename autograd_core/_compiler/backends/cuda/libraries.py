"""Finds a GPU and NVIDIA's libraries, or says what is missing."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

_OLDEST = 75  # the lowest compute capability that CUDA 13 compiles for
_STAY = "leave out `backend` to run on the CPU."
_INSTALL = f'In a clone of autograd-core, run pip install ".[cuda]"; or {_STAY}'
TO_SAVE_MEMORY = (
    "Use a smaller batch or model, stop other programs that use the GPU, or run on the CPU."
)


def require() -> Any:
    """CuPy's `cuda` module, if there is a GPU that it can use."""
    try:
        from cupy import cuda
    except ImportError:
        raise ValueError(f'backend="cuda" needs CuPy. {_INSTALL}') from None
    try:
        cuda.runtime.getDeviceCount()
    except cuda.runtime.CUDARuntimeError as error:
        raise ValueError(
            f'backend="cuda" found no GPU to use ({error}). Check that nvidia-smi shows a card and '
            f"CUDA 13 or later, or {_STAY}"
        ) from None
    if (found := int(cuda.Device().compute_capability)) < _OLDEST:
        raise ValueError(
            f'backend="cuda" needs a card of compute capability {_OLDEST / 10} or later '
            f"(sm_{_OLDEST}, such as a T4 or an RTX 2060), and this one has {found / 10}. Choose "
            f"another with CUDA_VISIBLE_DEVICES, or {_STAY}"
        )
    return cuda


@functools.cache
def library(name: str) -> Any:
    """cuBLAS or NVRTC, from pip's packages or from an installed CUDA toolkit."""
    from cuda import pathfinder

    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib(name.lower()).abs_path)
    except (pathfinder.DynamicLibNotFoundError, OSError):
        raise ValueError(
            f'backend="cuda" needs NVIDIA\'s {name} library for CUDA 13. {_INSTALL}'
        ) from None


def cublas(function: str, *arguments: Any) -> None:
    """CuPy refuses its own cuBLAS calls on a stream that is being captured."""
    found = library("cuBLAS")
    if status := getattr(found, f"cublas{function}")(*arguments):
        found.cublasGetStatusName.restype = ctypes.c_char_p
        name = found.cublasGetStatusName(status).decode()
        if name == "CUBLAS_STATUS_ALLOC_FAILED":
            raise MemoryError(f"cuBLAS has no room on the GPU ({name}). {TO_SAVE_MEMORY}")
        raise RuntimeError(f"cublas{function} failed with {name}.")


def build(source: str, architecture: str) -> bytes:
    """Through NVRTC itself, since CuPy's RawModule would flush denormals. It needs no device."""
    library("NVRTC")
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(source, "step.cu", (), ())
    try:
        nvrtc.compileProgram(program, (f"-arch=sm_{architecture}", "--fmad=false"))
        return nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError:
        raise ValueError(f"NVRTC refused a kernel:\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)
