"""Whose code a function or class is, which decides how closely it is followed."""

from __future__ import annotations

import enum
import functools
import sys
import sysconfig
import threading
import types
from typing import Any


class Origin(enum.Enum):
    USER = enum.auto()
    INSTALLED = enum.auto()  # another package: followed, but its own state is its own business
    STANDARD = enum.auto()  # Python's library: followed only when followed code calls it
    FRAMEWORK = enum.auto()  # nn and optim, whose globals never change
    MODULE_WALK = enum.auto()  # nn's search for parameters, which passes over all other values
    OPAQUE = enum.auto()  # not followed: what is passed to it counts as read in full
    IGNORED = enum.auto()  # imports and messages, which do not affect a result
    LABELS = enum.auto()  # nn's names for drawings: ignored too, but no message


MAY_CHANGE = (Origin.USER, Origin.INSTALLED)  # code whose globals and definitions are watched

_BY_PACKAGE = {
    **dict.fromkeys(["autograd_core", "numpy", "pandas", "scipy"], Origin.OPAQUE),
    **dict.fromkeys(["nn", "optim"], Origin.FRAMEWORK),
    **dict.fromkeys(["lazy_loader", "tqdm"], Origin.IGNORED),
}
_IGNORED_STANDARD = {"importlib", "_frozen_importlib", "logging", "warnings", "_py_warnings"}
_STANDARD_LOCATIONS = ("built-in", "frozen", sysconfig.get_path("stdlib"))

# What these compute depends only on what they are given, apart from the names below.
_PURE_PACKAGES = {
    *("abc", "autograd_core", "builtins", "cmath", "collections", "contextlib", "functools"),
    *("heapq", "bisect", "itertools", "math", "numpy", "operator", "scipy", "types", "typing"),
}
_IMPURE_MODULES = ("numpy.random", "scipy.datasets", "scipy.io")
_IMPURE_NAMES = {
    *("eval", "exec", "input", "locals", "__import__", "bytearray", "memoryview"),
    *("attrgetter", "getattr", "globals", "hasattr", "methodcaller", "vars", "_lru_cache_wrapper"),
    *("datetime64", "fromfile", "fromregex", "genfromtxt", "load", "loadtxt", "memmap"),
    *("open_memmap", "NpzFile"),
}
_IMMUTABLE_TYPE = 1 << 8  # a bit of `type.__flags__`


def origin_of(namespace: dict[str, Any]) -> Origin:
    """The origin of the module with these globals."""
    spec = namespace.get("__spec__")
    return _origin(str(namespace.get("__name__")), str(getattr(spec, "origin", "")))


def origin_of_class(kind: type) -> Origin:
    return origin_of(getattr(sys.modules.get(str(kind.__module__)), "__dict__", {}))


@functools.cache
def _origin(module: str, location: str) -> Origin:
    package = module.partition(".")[0]
    if module == "nn._layers.module":
        return Origin.MODULE_WALK
    if module == "nn._layers.keys":
        return Origin.LABELS
    if package in _BY_PACKAGE:
        return _BY_PACKAGE[package]
    if "site-packages" in location or "dist-packages" in location:
        return Origin.INSTALLED
    # The location counts too, since a user's module may be named like one of Python's.
    if package in sys.stdlib_module_names and location.startswith(_STANDARD_LOCATIONS):
        return Origin.IGNORED if package in _IGNORED_STANDARD else Origin.STANDARD
    return Origin.STANDARD if module.startswith("namedtuple_") else Origin.USER


def users_line() -> tuple[str, int] | None:
    """The file and line of the innermost running code that is not a part of this library."""
    frame: Any = sys._getframe()
    while frame is not None and origin_of(frame.f_globals) not in MAY_CHANGE:
        frame = frame.f_back
    return frame and (frame.f_code.co_filename, frame.f_lineno)


def is_frameworks_probe() -> bool:
    """Whether the engine was called by a function of nn or optim that expects a refusal."""
    frame: Any = sys._getframe()
    while frame.f_back is not None and origin_of(frame.f_globals) is Origin.OPAQUE:
        frame = frame.f_back
    return origin_of(frame.f_globals) is Origin.FRAMEWORK and "TypeError" in frame.f_code.co_names


def is_pure(module: Any, name: Any) -> bool:
    """Whether this function or class, which is not followed, reads only what it is given."""
    module = str(module).lstrip("_")
    is_listed = module.partition(".")[0] in _PURE_PACKAGES
    return is_listed and not module.startswith(_IMPURE_MODULES) and name not in _IMPURE_NAMES


def is_native(kind: type) -> bool:
    """Whether a class is compiled, so that its instances have state that no attribute shows."""
    has_own_allocator = isinstance(vars(kind).get("__new__"), type(len))
    return has_own_allocator or bool(kind.__flags__ & _IMMUTABLE_TYPE)


def is_followed(kind: type) -> bool:
    """Whether the code that reads the attributes of this class's instances can be followed."""
    if kind in (types.SimpleNamespace, threading.local):
        return True
    return not is_native(kind) and origin_of_class(kind) not in (Origin.OPAQUE, Origin.IGNORED)
