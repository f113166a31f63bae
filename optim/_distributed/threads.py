"""Divides the cores of a machine among the ranks that run on it. No thread count is ever raised."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable
from typing import Any

_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")
_MOST_COMPILED_THREADS = 8  # the default limit of compiled code


def limit_threads(all_gather: Callable[[Any], list[Any]]) -> None:
    """Give this rank its share of the cores that other ranks can run on too."""
    from threadpoolctl import ThreadpoolController

    cores, host = _cores(), platform.node()
    places = all_gather([host, sorted(cores)])
    sharers = sum(where == host and not cores.isdisjoint(theirs) for where, theirs in places)
    if sharers == 1:
        return
    share = max(1, len(cores) // sharers)
    _lower("AUTOGRAD_CORE_THREADS", share, _MOST_COMPILED_THREADS)
    for name in _BLAS_VARIABLES:  # for libraries that load later
        _lower(name, share, share)
    for library in ThreadpoolController().lib_controllers:
        library.set_num_threads(min(library.num_threads, share))


def limit_compiled_threads(ranks_here: int) -> None:
    """Compiled code fixes its thread count when it first runs, which may be before MPI starts."""
    if ranks_here > 1:
        share = min(len(_cores()), max(1, (os.cpu_count() or 1) // ranks_here))
        _lower("AUTOGRAD_CORE_THREADS", share, _MOST_COMPILED_THREADS)


def _cores() -> set[int]:
    has_affinity = hasattr(os, "sched_getaffinity")
    return os.sched_getaffinity(0) if has_affinity else set(range(os.cpu_count() or 1))


def _lower(name: str, share: int, default: int) -> None:
    chosen = os.environ.get(name) or os.environ.get("OMP_NUM_THREADS", "")
    os.environ[name] = str(min(int(chosen) if chosen.isdecimal() else default, share))
