"""A user's function and arguments, as a function of a flat list of float64 arrays."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._core import UNOBSERVED, Array, is_complex, is_differentiable, read
from .._ir.tree import Test, flatten, holding, never, paths, paths_in, unflatten
from .._numpy_api.tensor import Tensor, as_tensor
from .._ops.complex_parts import as_pairs, from_pairs
from .._transforms import stream
from .._transforms.no_grad import no_grad
from ._differences import in_double


class FlatFunction:
    """`point` holds the floats of the arguments and the weights of modules; `names` says which.

    A complex array, here and among the results, is held as pairs of real numbers.
    """

    def __init__(self, f: Callable[..., Any], args: tuple[Any, ...], opens: Test = never) -> None:
        self.f = f
        self.leaves, self.structure = flatten(args, opens, never)
        named = zip(_argument_names(f, len(args)), args, strict=True)
        self.leaf_names = [
            name + path for name, x in named for path in paths_in(flatten(x, opens, never)[1])
        ]
        self.result_names: list[str] = []
        self.complex_results: list[bool] = []

        weights: dict[Tensor, str] = {}
        owners: list[tuple[Any, str]] = [(getattr(f, "__self__", f), "")]
        owners += zip(self.leaves, self.leaf_names, strict=True)
        for owner, where in owners:
            if is_module(owner):
                for name, weight in owner.named_parameters():
                    weights.setdefault(weight, f"parameter {name}{where and ' of '}{where}")
        self.weights = [weight for weight in weights if weight.is_leaf]
        self.frozen = [w for w in weights if not w.is_leaf and is_differentiable(w.dtype)]

        self.places = [place for place, leaf in enumerate(self.leaves) if _is_float(leaf)]
        if not self.places and not self.weights:  # else an int is an axis, a count or a label
            self.places = [place for place, leaf in enumerate(self.leaves) if type(leaf) is int]
        self.names = [self.leaf_names[p] for p in self.places] + [weights[w] for w in self.weights]
        values = [_double(x) for x in [*(self.leaves[p] for p in self.places), *self.weights]]
        self.point = [as_pairs(x) for x in values]
        self.complex_inputs = [is_complex(x.dtype) for x in values]

    def unpaired(self, point: Sequence[Array]) -> list[Array]:
        pairs = zip(point, self.complex_inputs, strict=True)
        return [from_pairs(x) if is_paired else x for x, is_paired in pairs]

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """Calls replace the weights and replay the random stream. This puts both back."""
        replaced = [*filter(_is_leaf, self.leaves), *self.weights, *self.frozen, stream.position]
        # The values are saved too, since a node may refer to its own only weakly.
        saved = {tensor: (tensor._node, tensor._held) for tensor in replaced}
        self.stream = stream.position._node
        try:
            for weight in self.frozen:
                UNOBSERVED.write(weight, read(as_tensor(_double(weight))))
            with no_grad(), np.errstate(all="ignore"):
                yield
        finally:
            for tensor, (node, _) in saved.items():
                UNOBSERVED.write(tensor, node)

    def __call__(self, *point: Tensor) -> list[Tensor]:
        inputs = self.unpaired(point)
        UNOBSERVED.write(stream.position, self.stream)
        leaves = [leaf if _is_float(leaf) else _unshared(leaf) for leaf in self.leaves]
        for place, x in zip(self.places, inputs, strict=False):
            leaves[place] = Tensor(x)
            if _is_leaf(self.leaves[place]):  # the function may reach it through a closure instead
                UNOBSERVED.write(self.leaves[place], read(x))
        for weight, x in zip(self.weights, inputs[len(self.places) :], strict=True):
            UNOBSERVED.write(weight, read(x))
        out = self.f(*unflatten(self.structure, leaves))
        opens = holding(_is_float)
        named = zip(paths(out, opens), flatten(out, opens)[0], strict=True)
        floats = {f"result{path}": as_tensor(y) for path, y in named if _is_float(y)}
        self.result_names = list(floats)
        self.complex_results = [is_complex(y.dtype) for y in floats.values()]
        return list(map(as_pairs, floats.values()))

    def constants(self) -> dict[str, Any]:
        """The arguments that are not differentiated, by name."""
        leaves = enumerate(zip(self.leaf_names, self.leaves, strict=True))
        return {n: x for place, (n, x) in leaves if place not in self.places and not is_module(x)}


def is_module(x: Any) -> bool:
    return callable(getattr(x, "named_parameters", None))


def _is_leaf(x: Any) -> bool:
    return isinstance(x, Tensor) and x.is_leaf


def _is_float(x: Any) -> bool:
    is_array = isinstance(x, Tensor | np.ndarray | np.generic)
    return is_differentiable(x.dtype) if is_array else isinstance(x, float | complex)


def _double(x: Any) -> Array:
    return in_double(read(as_tensor(x)).value)


def _unshared(x: Any) -> Any:
    """The function is called many times, and may write to its arguments."""
    return x.copy() if isinstance(x, Tensor | np.ndarray) else x


def _argument_names(f: Callable[..., Any], count: int) -> list[str]:
    code = getattr(inspect.unwrap(getattr(f, "forward", f)), "__code__", None)
    names = [] if code is None else list(code.co_varnames[: code.co_argcount])
    names = names[1:] if inspect.ismethod(getattr(f, "forward", f)) else names
    return [
        f"argument {i} ({names[i]})" if i < len(names) else f"argument {i}" for i in range(count)
    ]
