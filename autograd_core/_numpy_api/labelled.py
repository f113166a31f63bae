"""Where a tensor meets a pandas or xarray object, the result keeps that object's meaning.

Such a result is a `Labelled` tensor. Operators pair it by label, and its reductions skip NaN. Any
other call is first tried on made-up numbers, with and without labels, and refused if they differ.
"""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from .._core import Array, is_complex, is_differentiable, read, state
from .._mutation.views import View
from .._ops.slicing import get_slice
from .array_methods import ArrayMethods
from .dispatch import RULES
from .foreign import (
    IS_FOREIGN,
    ends_with,
    first_along,
    has_labels,
    holding,
    is_at_its_position,
    library_of,
    positions,
)
from .tensor import Tensor, as_tensor
from .warning import warn

_REDUCTIONS = "argmax argmin cumprod cumsum max mean min prod std sum var"
_SKIPPING_NAN = {name: getattr(np, f"nan{name}") for name in _REDUCTIONS.split()}
_METHOD_OF = {"amax": "max", "amin": "min", "around": "round", "flip": "__getitem__"}
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_ADVICE = "To go by position, call .to_numpy() on the pandas or xarray object before it is used."


class Labelled(Tensor):
    """A view of all of `_plain`, whose axes have the labels of the object `_like`."""

    __slots__ = ("_like", "_origin", "_plain")
    _like: Any
    _origin: Any  # the `ArgumentLabels` of the traced call that gave all these labels, or None
    _plain: Tensor

    def _relabel(self, x: Tensor) -> Tensor:
        return labelled(x, self, self._origin)

    def detach(self) -> Tensor:
        return self._relabel(self._plain.detach())

    @property
    def values(self) -> Tensor:
        """The tensor without its labels."""
        return self._plain

    data = values  # type: ignore[assignment]  # xarray's other name for it

    @property
    def variable(self) -> NoReturn:
        """xarray asks its right operand for this. Without it, it would pair by position."""
        if library_of(self._like) != "xarray":
            raise AttributeError("variable")
        raise TypeError(
            "xarray cannot see the labels of this tensor. Put the tensor on the left of the "
            "operator, as in t * array and -t + array."
        )

    def __iter__(self) -> Iterator[Tensor]:
        if library_of(self._like) == "xarray":
            return super().__iter__()
        if self.ndim > 1:
            warn(f"a loop over a pandas frame gives its column names, not these rows. {_ADVICE}")
        return iter(self._plain)

    def __repr__(self) -> str:
        return repr(self._plain)

    def __reduce__(self) -> tuple[Any, ...]:
        return labelled, (self._plain, self._like)

    def __copy__(self) -> Tensor:
        return self._relabel(self._plain.__copy__())


def labelled(x: Array, source: Any, origin: Any = None) -> Array:
    """The tensor `x` with the labels of `source`, if that has labels and the same shape."""
    like = labels_of(source)
    if like is None or not isinstance(x, Tensor) or not x.ndim or x.shape != like.shape:
        return x
    like = like if type(source) is Labelled else like.copy(deep=False)  # its owner may relabel it
    result = object.__new__(Labelled)
    result._plain, result._like, result._origin = as_tensor(x), like, origin
    result._node = read(x)
    result._held, result._grad = result._node.held, None
    result._is_leaf = result._is_result = False
    result._view = View(result._plain, get_slice, {"key": (...,)})
    if state.observer is not None:
        state.observer.created(result)
    return result


def with_labels_of(source: Any, x: Tensor, axis: int | None) -> Array:
    """The stand-in `x` with the labels of `source`, or of one of its slices along `axis`."""
    like = labels_of(source)
    if like is None:
        _warn_of_units(source)
        return x
    like = like if axis is None else first_along(like, axis)
    return labelled(x, like, getattr(source, "_origin", None))


def _warn_of_units(x: Any) -> None:
    warn(
        f"this {type(x).__name__} has units or rules of its own, which a tensor drops. Convert it "
        "to a plain NumPy array first."
    )


def labels_of(x: Any) -> Any:
    """The pandas or xarray object whose labels `x` has, or None."""
    return x._like if type(x) is Labelled else x if has_labels(x) else None


def _plain(x: Any) -> Any:
    """`x` without its labels."""
    if type(x) in (tuple, list):
        return type(x)(map(_plain, x))
    if not IS_FOREIGN[type(x)] or isinstance(x, Tensor):
        return x._plain if type(x) is Labelled else x
    if not has_labels(x):
        _warn_of_units(x)
    elif library_of(x) == "xarray" and isinstance(x.data, Tensor):  # it can hold any kind of array
        return x.data
    return as_tensor(x)


def _origin(operands: Any) -> Any:
    """The traced call from which all these operands have their labels, if there is one."""
    origins = [getattr(x, "_origin", None) for x in operands if labels_of(x) is not None]
    shared = origins[0] if len(set(map(id, origins))) == 1 else None
    if len(origins) > 1 and (shared is None or shared.differ):
        _note_read(operands)
    return shared


def _note_read(operands: Any) -> None:
    """The outcome depends on what these labels are, and not only on their matching each other."""
    for x in operands:
        if type(x) is Labelled and x._origin is not None:
            x._origin.were_read = True


def _paired(function: Callable[..., Any], *operands: Any) -> Any:
    """An elementwise operation, with its operands paired by label."""
    plain, origin = list(_plain(operands)), _origin(operands)
    likes = {place: like for place, x in enumerate(operands) if (like := labels_of(x)) is not None}
    first = min(likes, default=0)
    is_pandas = first in likes and library_of(likes[first]) == "pandas"
    if is_pandas:  # a series goes along the columns of a frame, on either side of it
        first = max(likes, key=lambda place: likes[place].ndim)
    joint = operands[first]
    if not all(ends_with(likes[first], likes[place]) for place in likes if place != first):
        _note_read(operands)
        if is_pandas and function in _COMPARISONS:
            warn(f"pandas would not compare these, since their labels differ. {_ADVICE}")
        else:
            for place in likes:
                joint = positions(likes, place)
                plain[place] = _moved(plain[place], np.asarray(joint))
    results = function(*plain)
    if type(results) is tuple:
        return tuple(labelled(y, joint, origin) for y in results)
    return labelled(results, joint, origin)


def _moved(x: Array, places: Array) -> Array:
    """The elements of `x` at flat `places`, and NaN where a label is missing."""
    is_missing = np.isnan(places)
    moved = np.take(x, np.where(is_missing, 0, places).astype(np.intp))
    if not is_missing.any():
        return moved
    if x.dtype == bool:
        raise ValueError(f"these masks have different labels. {_ADVICE}")
    return np.where(is_missing, np.nan, moved)


def _made_up(x: Any, rng: np.random.Generator, with_labels: bool) -> Any:
    """An array like the tensor `x`. The real numbers could agree by chance, as zeros do."""
    if type(x) in (tuple, list):
        return type(x)(_made_up(item, rng, with_labels) for item in x)
    like = labels_of(x)
    if like is None and not isinstance(x, Tensor):
        return x.copy() if type(x) is np.ndarray else x
    values = np.array(read(_plain(x)).value)
    if is_differentiable(values.dtype):
        numbers = rng.uniform(0.5, 1.5, values.shape)
        if is_complex(values.dtype):
            numbers = numbers + 1j * rng.uniform(0.5, 1.5, values.shape)
        values = np.where(np.isnan(values), np.nan, numbers)
    return holding(like, values) if with_labels and like is not None else values


def _tried(call: Callable[..., Any], args: Any, kwargs: dict[str, Any], with_labels: bool) -> Any:
    """What `call` gives on made-up numbers, or None if it raises."""
    given, named = _made_up((args, [*kwargs.items()]), np.random.default_rng(0), with_labels)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            result = call(*given, **dict(named))
    except (AttributeError, LookupError, NotImplementedError, TypeError, ValueError):
        return None
    except Exception as error:  # pandas has errors of its own for keys that it cannot use
        if library_of(error) is None:
            raise
        return None
    return given[0] if result is None else result  # a write is judged by its target


def _agree(a: Any, b: Any) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(np.asarray(a, complex), b, equal_nan=True)


def _checked(name: str, call: Any, args: Any, kwargs: dict[str, Any], like: Any) -> Any:
    """`call` on plain tensors, or its form that skips NaN, whichever does what labels would."""
    origin = _origin((*args, *kwargs.values()))
    plain, named = _plain(args), {key: _plain(x) for key, x in kwargs.items()}
    if name in ("sum", "mean") and like.ndim == len(args) == 1 and not kwargs:
        return _SKIPPING_NAN[name](*plain)  # most losses end so, and trying costs far more
    expected = _tried(call, args, kwargs, with_labels=True)
    if expected is None:  # it means nothing with labels, so it can only go by position
        return call(*plain, **named)
    forms = [call]
    if name in _SKIPPING_NAN and is_differentiable(plain[0].dtype):
        forms[:0] = [functools.partial(_skipping_nan, name, ddof) for ddof in (0, 1)]
    for form in forms:
        found = _tried(form, args, kwargs, with_labels=False)
        if found is not None and _agree(expected, found):
            return labelled(form(*plain, **named), expected, origin)
    library = library_of(like)
    if library == "pandas" and name in _SKIPPING_NAN and len(args) == 1 and "axis" not in kwargs:
        warn(
            f"pandas takes .{name}() of each column of a frame, but a tensor takes it of all the "
            "elements. Pass axis=0 for the first, or axis=None for the second."
        )
        return forms[0](*plain, **named)
    raise TypeError(
        f"this tensor came from {library} data, on which {name.strip('_')} would give another "
        f"answer, because of labels or missing values. {_ADVICE}"
    )


def _skipping_nan(name: str, ddof: int, x: Array, *args: Any, **options: Any) -> Array:
    if name in ("std", "var"):
        options = {"ddof": ddof, **options}
    result = _SKIPPING_NAN[name](x, *args, **options)
    # pandas leaves a gap in a running total where the data has one, and xarray does not.
    return np.where(np.isnan(x), x, result) if ddof and name.startswith("cum") else result


def with_labels(function: Any, *args: Any, **kwargs: Any) -> Any:
    """A call of a NumPy function, ufunc or ufunc's method that has foreign data in it."""
    is_ufunc = isinstance(function, np.ufunc)
    if is_ufunc and not kwargs and function.signature is None:
        return _paired(function, *args)
    # Other functions turn labelled data into arrays, unless they call its method of their name.
    name = _METHOD_OF.get(function.__name__, function.__name__)
    like = next(
        (labels_of(x) for x in (args if is_ufunc else args[:1]) if labels_of(x) is not None), None
    )
    if like is not None and "out" not in kwargs and (is_ufunc or hasattr(like, name)):
        return _checked(name, function, args, kwargs, like)
    return function(*_plain(args), **{key: _plain(x) for key, x in kwargs.items()})


def _method(name: str) -> Callable[..., Any]:
    def call(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        found = getattr(x, name)
        return found if name == "T" else found(*args, **kwargs)

    def method(self: Labelled, /, *args: Any, **kwargs: Any) -> Any:
        if name.endswith("item__") and _may_be_labels(args[0]):
            _note_read([self])
            if type(args[0]) is int and is_at_its_position(args[0], self._like):
                return call(self._plain, *_plain(args))  # so that a loop over elements is linear
        result = _checked(name, call, (self, *args), kwargs, self._like)
        return self if name.startswith("__i") else result

    return method


def _unary(function: Callable[[Any], Any]) -> Callable[[Labelled], Any]:
    return lambda self: _paired(function, self)


def _may_be_labels(key: Any) -> bool:
    return type(key) is not slice and getattr(key, "dtype", None) != np.bool_


for _name, _member in vars(ArrayMethods).items():
    if _name in ("__neg__", "__pos__", "__abs__", "__invert__"):
        setattr(Labelled, _name, _unary(getattr(operator, _name)))
    elif callable(_member) and (_name.startswith(("__i", "__get", "__set")) or _name[0] != "_"):
        setattr(Labelled, _name, _method(_name))
Labelled.T = property(_method("T"))
IS_FOREIGN[Labelled] = True
RULES["labels"] = with_labels
