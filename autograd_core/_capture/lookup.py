"""Finds attributes without running any code of the object that has them."""

from __future__ import annotations

import threading
import types
from typing import Any

MISSING: Any = object()  # there is no such attribute or item
UNKNOWN: Any = object()  # a value that is computed where it cannot be followed


def look_up(kind: type, name: str) -> Any:
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING


def own_attributes(holder: Any) -> Any:
    """`vars(holder)`, or an empty dict."""
    if issubclass(type(holder), threading.local):
        return threading.local.__getattribute__(holder, "__dict__")
    descriptor = look_up(type(holder), "__dict__")
    is_plain = type(descriptor) in (types.GetSetDescriptorType, types.MemberDescriptorType)
    return descriptor.__get__(holder) if is_plain else {}


def stored(holder: Any, name: str, defined: Any, own: Any) -> Any:
    """`holder.name` if finding it runs no Python code, and else UNKNOWN."""
    kind = type(defined)
    if type(look_up(type(holder), "__getattribute__")) is types.FunctionType:
        return UNKNOWN
    if name in own and not hasattr(kind, "__set__"):
        return own[name]
    if kind in (types.FunctionType, types.MemberDescriptorType, types.MethodDescriptorType):
        try:
            return defined.__get__(holder, type(holder))  # some compiled methods crash with no type
        except AttributeError:  # an empty slot
            return UNKNOWN
    return UNKNOWN if defined is MISSING or hasattr(kind, "__get__") else defined
