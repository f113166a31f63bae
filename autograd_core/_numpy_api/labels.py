"""Records which function or module made each node, so that tools can show the user's own calls."""

from __future__ import annotations

import functools
import inspect
import itertools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from .._core import LARGE_BYTES, BaseTensor, Node, state, tracing_only

P = ParamSpec("P")
R = TypeVar("R")
_PLAIN = {int, float, complex, bool, type(None)}
_CONTAINERS = (tuple, list, dict)
_MOST_AXES = 64  # NumPy's limit, which also ends the loop over a list that contains itself
_MOST_ITEMS, _MOST_DEPTH = 16, 3  # of the containers that are recorded item by item
_NO_KEYWORDS: dict[str, Any] = {}


class Definition(NamedTuple):
    """What a drawing needs to know of a function. The function itself might keep arrays alive."""

    module: str = __name__
    parameters: tuple[str, ...] = ()  # those that can be given by position


class Model:
    """What the outermost call of a module records of its parts."""

    __slots__ = ("label", "module_keys", "owner", "serials", "tensor_keys")

    def __init__(
        self,
        owner: Any,
        label: str,
        module_keys: dict[int, str],
        tensor_keys: tuple[tuple[str, str, str | None], ...],
        tensors: Sequence[Callable[[], Any]],
    ) -> None:
        """`module_keys` are by id, and hold only while the call runs. For each weight and buffer,
        there is its key, its role and the name that it got unasked, and a weak reference to it."""
        self.owner, self.label = owner, label
        self.module_keys, self.tensor_keys = module_keys, tensor_keys
        self.serials = [tensor()._node.serial for tensor in tensors]


@dataclass(eq=False, slots=True)
class StandIn:
    """A node that a call used in place of an argument, and a weak reference to its array."""

    serial: int
    array: Callable[[], Any] | None


class Call:
    """One run of a composite function (drawn as one box) or of a module (drawn as a cluster).

    `args` and `kwargs` hold a `_summary` of each argument. If the function returns several tensors,
    `results` has the index or key of each, by the serial of its node. `stand_ins` is set by
    `note_stand_in` alone.
    """

    __slots__ = (
        *("args", "definition", "is_cluster", "kwargs", "label", "parent", "results"),
        "stand_ins",
    )
    stand_ins: dict[int, list[StandIn]]
    # These are for the call of a module.
    owner: Callable[[], Any] | None = None  # a weak reference to it
    model: Model | None = None  # the outermost running module that it is a part of
    key: str = ""  # in that model

    def __init__(
        self,
        label: str,
        is_cluster: bool,
        parent: Call | None,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] = _NO_KEYWORDS,
        definition: Definition = Definition(),  # noqa: B008
    ) -> None:
        self.label = label
        self.is_cluster = is_cluster
        self.parent = parent
        self.args = args
        self.kwargs = kwargs
        self.definition = definition
        self.results: dict[int, Any] | None = None

    def entry_point(self) -> str | None:
        """The name of the engine's function that the user's code called, if this lies in one."""
        name = None
        call: Call | None = self
        while call and not call.is_cluster and call.definition.module.startswith("autograd_core."):
            name, call = call.label, call.parent
        return name


class _ModuleCall(Call):
    __slots__ = ("key", "model", "owner")


def _summary(x: Any, depth: int = 0) -> Any:
    """What a call records of an argument. It must not keep a large array or a graph alive.

    An array or tensor gives `(shape, identity, name, _content)`, with None for what it lacks.
    Short lists and tuples give lists, and dicts give dicts. A plain number stands for itself.
    Anything else gives its type.
    """
    if isinstance(x, BaseTensor):
        node, view = x._node, x._view
        if view is not None and view.base_serial != view.base._node.serial:
            return node.kept.shape, view.base._node.serial, node.name, None  # it is taken again
        # The graph will have this very node. Under `jit` it may be a memory map, best left unread,
        # and in any other trace it is a placeholder or the first example.
        running = state.transforms
        if node.scopes and (not running or running[0].name == "jit" or tracing_only(node.scopes)):
            return node.kept.shape, node.serial, node.name, None
        return node.kept.shape, node.serial, node.name, _content(node.value, False)
    kind = type(x)
    if kind in _PLAIN:
        return x
    if kind is np.ndarray:
        return x.shape, identity(x), None, _content(x, True)
    if kind is tuple and _PLAIN.issuperset(map(type, x)):  # data, or a setting such as a shape
        return (len(x),), identity(x), None, x if len(x) <= _MOST_ITEMS else None, True
    if kind is list or kind is tuple:
        if x and (len(x) > _MOST_ITEMS or type(x[0]) is list) and (array := _of_numbers(x)):
            return array
        if depth < _MOST_DEPTH:
            return [_summary(item, depth + 1) for item in x[:_MOST_ITEMS]]
    elif kind is dict and depth < _MOST_DEPTH:
        items = itertools.islice(x.items(), _MOST_ITEMS)
        return {
            k if type(k) is str else n: _summary(v, depth + 1) for n, (k, v) in enumerate(items)
        }
    return x.item() if isinstance(x, np.number) else kind


def _content(array: Any, may_change: bool) -> Any:
    """A small array itself. Of a large one, its id, by which to recognise views of it."""
    if array.nbytes > LARGE_BYTES:
        return None if may_change else id(array)
    return array.copy() if may_change or array.base is not None else array


def _of_numbers(items: Any) -> Any:
    """The summary of nested lists as an array, if they begin and end with a number."""
    shape: tuple[int, ...] = ()
    first = last = items
    while all(type(x) in (list, tuple) and x for x in (first, last)) and len(shape) < _MOST_AXES:
        shape, first, last = (*shape, len(first)), first[0], last[-1]
    are_numbers = all(issubclass(type(x), int | float | complex | np.number) for x in (first, last))
    return (shape, identity(items), None, None) if are_numbers else None


def identity(x: Any) -> int:
    """The serial of a tensor's node. For other data, a negative number that holds during a call."""
    return x._node.serial if isinstance(x, BaseTensor) else -id(x)


def note_stand_in(call: Call | None, given: int, node: Node) -> None:
    """Tell `call` and those around it that `node` is used for what has the `identity` `given`.

    It is a copy, a cast, or under `vmap` the whole batch. The reference to an array is for
    untracked data, of which the graph may have only a view.
    """
    is_data = not node.scopes and type(node.value) is np.ndarray
    stand_in = StandIn(node.serial, weakref.ref(node.value) if is_data else None)
    while call is not None and not call.is_cluster:
        if not hasattr(call, "stand_ins"):
            call.stand_ins = {}
        call.stand_ins.setdefault(given, []).append(stand_in)
        call = call.parent


def _definition(function: Any) -> Definition:
    code = getattr(inspect.unwrap(function), "__code__", None)
    names = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
    return Definition(getattr(function, "__module__", None) or "", names)


def calls_around(node: Any) -> list[Call]:
    """The calls that were running when `node` (or an `Origin`) was made, outermost first."""
    found, call = [], node.call
    while call is not None:
        found.append(call)
        call = call.parent
    return found[::-1]


def composite(function: Callable[P, R], label: str | None = None) -> Callable[P, R]:
    """Make `function` count as one operation in drawings and messages. Its results are unchanged.

    >>> import autograd_core as ag
    >>> @ag.composite
    ... def swish(x):
    ...     return x * ag.sigmoid(x)
    >>> float(swish(ag.tensor(0.0)))
    0.0
    """
    shown, definition = label or function.__name__, _definition(function)

    @functools.wraps(function)
    def labelled(*args: P.args, **kwargs: P.kwargs) -> R:
        outer = state.call
        keywords = {key: _summary(x) for key, x in kwargs.items()} if kwargs else _NO_KEYWORDS
        state.call = call = Call(shown, False, outer, [*map(_summary, args)], keywords, definition)
        try:  # `with calling(...)` does the same, but would slow down every NumPy function
            result = function(*args, **kwargs)
        finally:
            state.call = outer
        if type(result) is BaseTensor._public:
            if not result._node.scopes:  # type: ignore[attr-defined]
                call.args, call.kwargs = (), _NO_KEYWORDS  # it has no graph to draw
        elif isinstance(result, _CONTAINERS):
            items = result.items() if isinstance(result, dict) else enumerate(result)
            call.results = {x._node.serial: key for key, x in items if isinstance(x, BaseTensor)}
        return result

    return labelled


class cluster:
    """Draw the operations run inside `with ag.cluster("encoder"):` in one labelled frame.

    A module gives itself as the `owner`, so that drawings and `ag.profile` know its key in a model.
    """

    # This repeats `calling`, whose generic code would slow down every call of a module.
    __slots__ = ("_label", "_outer", "_owner")

    def __init__(self, label: str, owner: object = None) -> None:
        self._label, self._owner = label, None if owner is None else weakref.ref(owner)

    def __enter__(self) -> None:
        self._outer = outer = state.call
        call = _ModuleCall(self._label, True, outer)
        call.owner = reference = self._owner
        module: Any = reference and reference()
        while outer is not None and outer.model is None:
            outer = outer.parent
        model = outer and outer.model
        key = model.module_keys.get(id(module)) if model else None
        if key is None:
            find = getattr(module, "_keys_for_drawings", None)
            model, key = find and Model(reference, self._label, *find()), ""
        call.model, call.key, state.call = model, key, call

    def __exit__(self, *exception: object) -> None:
        state.call = self._outer
