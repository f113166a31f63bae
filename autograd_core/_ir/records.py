"""Reads and rebuilds instances of dataclasses, without running their constructors."""

from __future__ import annotations

import dataclasses
import enum
import functools
import re
import types
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from .._capture.lookup import MISSING, look_up, own_attributes
from .._capture.origins import is_native

_T = TypeVar("_T")


def _cached(function: Callable[[type], _T]) -> Callable[[type], _T]:
    return functools.lru_cache(maxsize=1024)(function)


@_cached
def is_record(kind: type) -> bool:
    """Whether this is a dataclass whose instances are nothing more than their fields.

    Modules, arrays, members of enums and the library's own objects are more than that.
    """
    return (
        dataclasses.is_dataclass(kind)
        and not issubclass(kind, enum.Enum)
        and not any(hasattr(kind, name) for name in ("named_parameters", "__array__"))
        and not any(map(is_native, kind.__mro__[:-1]))
        and kind.__module__.partition(".")[0] != "autograd_core"
    )


def attributes_of(record: Any) -> dict[str, Any]:
    """The fields that are set, and then what else it stores, as `__post_init__` may have.

    What a `cached_property` holds is left out, so that a copy computes it from its own fields.
    """
    kind, own = type(record), own_attributes(record)
    fields = _fields(kind)
    if tuple(own) == tuple(fields) and not _slots(kind):
        return dict(own)
    found = {name: own.get(name, default) for name, default in fields.items()}
    found |= {name: getattr(record, name, MISSING) for name in _slots(kind)}
    for name in sorted(own.keys() - fields.keys()):
        if not name.startswith("__") and type(look_up(kind, name)) is not functools.cached_property:
            found[name] = own[name]
    return {name: value for name, value in found.items() if value is not MISSING}


def rebuilt(kind: type, attributes: Iterable[tuple[str, Any]]) -> Any:
    record: Any = object.__new__(kind)
    slots, own = _slots(kind), own_attributes(record)
    for name, value in attributes:
        if name in slots:
            object.__setattr__(record, name, value)
        else:
            own[name] = value
    return record


def declares_int(kind: Any, name: str) -> bool:
    """Whether the annotation of this field names integers, and not floats as well."""
    field = kind.__dataclass_fields__.get(name)
    text = str(field and field.type)
    return bool(re.search(r"\bu?int(\d*|eger)\b", text)) and "float" not in text


@_cached
def _fields(kind: type) -> dict[str, Any]:
    """Each field, with the value that it has if the instance stores none."""
    defaults = {field.name: look_up(kind, field.name) for field in dataclasses.fields(kind)}
    return {name: MISSING if hasattr(type(x), "__get__") else x for name, x in defaults.items()}


@_cached
def _slots(kind: type) -> tuple[str, ...]:
    names = dict.fromkeys(name for base in reversed(kind.__mro__) for name in vars(base))
    return tuple(x for x in names if type(look_up(kind, x)) is types.MemberDescriptorType)
