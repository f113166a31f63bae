"""What the generated code may assume about this processor."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

from numpy._core._multiarray_umath import __cpu_features__ as _features

_MOST_THREADS = 8


class Machine(NamedTuple):
    vector_bytes: int
    registers: int
    flags: tuple[str, ...]


@functools.cache
def thread_count() -> int:
    chosen = os.environ.get("AUTOGRAD_CORE_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(int(chosen), 1) if chosen.isdecimal() else min(cores or 1, _MOST_THREADS)


@functools.cache
def machine() -> Machine:
    """The instruction sets are named one by one, not as `-march=native`. They are then part of the
    cache's key, and a library built on another processor is found only if it runs on this one."""
    if _features.get("AVX2") and _features.get("FMA3"):
        if all(_features.get(f"AVX512{part}") for part in ("F", "VL", "DQ", "BW")):
            wide = ("-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw")
            tuning = ("-mtune=skylake-avx512", "-mprefer-vector-width=512")
            return Machine(64, 32, ("-mavx2", "-mfma", *wide, *tuning))
        return Machine(32, 16, ("-mavx2", "-mfma", "-mtune=haswell"))
    return Machine(16, 32 if _features.get("ASIMD") else 16, ())
