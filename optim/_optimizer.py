"""What all optimizers share: the parameters, the learning rate, and state that can be saved."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

import autograd_core as ag

_MASTER = "master"  # the name of a float16 weight's float32 copy


class Optimizer:
    """The base of the update rules.

    Whatever changes from step to step is a tensor, made at the start and written in place. That is
    what lets `ag.jit` compile a step once, and follow `lr` and `load_state_dict` afterwards.
    """

    _settings: ClassVar[tuple[str, ...]] = ()  # the attributes that `_configure` takes and sets

    def __init__(self, params: Iterable[ag.Tensor], lr: float) -> None:
        self._lr = ag.tensor(setting("lr", lr), name="lr")
        self._slots = tuple((p, self._new_state(p)) for p in _leaves(params))
        self._for_schedules: dict[str, ag.Tensor] = {}  # the first schedule adds "initial_lr"

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """Older pickles have no initial rate, and hold the state of float16 weights in float16."""
        vars(self).update({"_for_schedules": {}} | attributes)
        for parameter, state in attributes.get("_slots", ()):
            if parameter.dtype == np.float16 and _MASTER not in state:
                new = self._new_state(parameter)
                for name in list(state):
                    new[name][...] = state.pop(name)
                state.update(new)

    def _new_state(self, parameter: ag.Tensor) -> dict[str, ag.Tensor]:
        if parameter.dtype != np.float16:
            return self._initial_state(parameter)
        master = ag.tensor(np.zeros(parameter.shape, np.float32))
        return {_MASTER: master, **self._initial_state(master)}

    def _configure(self, *args: Any, **settings: Any) -> None:
        """Check all the settings, then assign them."""

    def _initial_state(self, parameter: ag.Tensor) -> dict[str, ag.Tensor]:
        return {}

    def _update(self, *args: Any, **kwargs: Any) -> None:
        """`_update(parameter, *state, gradient, lr)` writes to the parameter and its state.

        It gets tensors under `ag.jit` and bare arrays otherwise, so it is written in plain NumPy.
        """
        raise NotImplementedError("use one of the update rules, such as optim.SGD or optim.Adam.")

    def _update_float16(self, p: Any, master: Any, *others: Any) -> None:
        """Update a float32 copy and round it, so that steps too small for float16 still add up."""
        *state, gradient, lr = others
        # A copy that does not round to the weight is out of date: the weight was assigned since.
        master[...] = np.where(master.astype(p.dtype) == p, master, p)
        self._update(master, *state, gradient.astype(master.dtype), lr)
        p[...] = master

    def _update_complex(self, *operands: Any) -> None:
        """A complex weight is two real ones, each with its own state, as in PyTorch."""
        split = [np.stack([x.real, x.imag]) if x.dtype.kind == "c" else x for x in operands]
        self._update(*split)
        for x, parts in zip(operands[:-2], split, strict=False):
            if parts is not x:
                x[...] = parts[0] + 1j * parts[1]

    @property
    def params(self) -> tuple[ag.Tensor, ...]:
        """The tensors that `step` updates."""
        return tuple(parameter for parameter, _ in self._slots)

    @property
    def lr(self) -> float:
        """The learning rate. A compiled step follows a new value without compiling again."""
        return self._lr.item()

    @lr.setter
    def lr(self, value: float | ag.Tensor) -> None:
        # A tensor may be traced, as in a compiled schedule, and then has no value to check.
        is_tensor = isinstance(value, ag.Tensor) and value.shape == ()
        with ag.no_grad():
            self._lr[...] = value if is_tensor else setting("lr", value)

    @functools.cached_property
    def compiled_steps(self) -> list[Any]:
        """Where `nn.fit` keeps its compiled steps for a later call. Clear it to release them.

        A step refers to its optimizer, so a cache held anywhere else would keep both alive for
        ever. A copy or a pickle of the optimizer starts with an empty list.
        """
        return _TransientList()

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear each `.grad`, since `backward` adds to what is there."""
        for parameter, _ in self._slots:
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad = np.zeros(parameter.shape, parameter.dtype)

    def step(self) -> None:
        """Update each parameter that has a gradient. The others keep their values and state."""
        rates = {}
        for parameter, state in self._slots:
            gradient, dtype = parameter.grad, parameter.dtype
            if gradient is not None:
                rule = self._update
                if _MASTER in state:
                    rule, dtype = self._update_float16, state[_MASTER].dtype
                elif dtype.kind == "c":
                    rule, dtype = self._update_complex, np.finfo(dtype).dtype
                if dtype not in rates:
                    rates[dtype] = ag.as_tensor(self._lr, dtype)
                ag.update(rule, (parameter, *state.values()), gradient, rates[dtype])

    def state_tensors(self) -> dict[str, ag.Tensor]:
        """The tensors besides `params` that training writes to, under their `state_dict` keys."""
        numbered = enumerate(state for _, state in self._slots)
        own = {f"{i}.{name}": tensor for i, state in numbered for name, tensor in state.items()}
        return own | self._for_schedules

    def state_dict(self) -> dict[str, ag.Tensor]:
        """A flat snapshot: the settings, and each parameter's state under keys like `"0.step"`."""
        settings = {name: ag.tensor(getattr(self, name)) for name in ("lr", *self._settings)}
        return settings | {key: tensor.detach() for key, tensor in self.state_tensors().items()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore a `state_dict`, of tensors or arrays. If it does not fit, nothing is changed."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(
                f"load_state_dict takes a dict, not a {type(state_dict).__name__}. "
                "Pass optimizer.state_dict()."
            )
        own = self.state_dict()
        values = {key: ag.as_tensor(state_dict[key]).detach() for key in own if key in state_dict}
        unmatched = [key for key in own | dict(state_dict) if key not in values]
        problems = [
            f"{key!r} is {'missing' if key in own else 'unknown'}"
            for key in unmatched
            if not str(key).endswith((_MASTER, "initial_lr"))  # only some runs have these
        ]
        problems += [
            f"{key!r} has shape {value.shape}, not {own[key].shape}"
            for key, value in values.items()
            if value.shape != own[key].shape
        ]
        problems += [
            f"{key!r} is complex"
            for key, value in values.items()
            if np.iscomplexobj(value) and not np.iscomplexobj(own[key])
        ]
        if problems:
            raise ValueError(
                f"this state does not fit this {type(self).__name__}, which was left unchanged: "
                f"{'; '.join(problems)}. Use the kind of optimizer and model that were saved."
            )
        lr = setting("lr", values["lr"].item())
        settings = {name: values[name].tolist() for name in self._settings}
        for_schedules = {
            key: ag.tensor(setting(key, state_dict[key]))
            for key in {"initial_lr"} & state_dict.keys()
        }
        if any(own[name].tolist() != settings[name] for name in settings):
            self._configure(**settings)  # only on a change, as it makes compiled steps trace again
        self.lr = lr
        for key, tensor in self.state_tensors().items():
            tensor[...] = values.get(key, 0)
        self._for_schedules.clear()
        self._for_schedules.update(for_schedules)

    def __repr__(self) -> str:
        settings = [f"{name}={getattr(self, name)}" for name in ("lr", *self._settings)]
        return f"{type(self).__name__}({', '.join(settings)})"


class _TransientList(list[Any]):
    """A list whose copies and pickles are empty."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _TransientList, ()


def setting(name: str, value: Any, below: float = math.inf) -> float:
    """Check that `0 <= value < below`. A Python float is returned, as it never widens float32."""
    if isinstance(value, np.ndarray | ag.Tensor) and value.shape == ():
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not 0 <= float(value) < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} must be 0 or more and {limit}, not {value}.")
    return float(value)


def _leaves(params: Iterable[ag.Tensor]) -> list[ag.Tensor]:
    """Check that the parameters can be trained, and drop those that are listed twice."""
    if isinstance(params, ag.Tensor | Mapping) or not isinstance(params, Iterable):
        raise TypeError(
            f"an optimizer takes a list of tensors, not one {type(params).__name__}. Pass "
            "model.parameters(), [tensor] or a dict's .values()."
        )
    found = list(params)
    if not found:
        raise ValueError(
            "the optimizer got no parameters. Pass model.parameters(), which can be read only "
            "once, and wrap the weights of your own modules in nn.Parameter."
        )
    for position, parameter in enumerate(found):
        if not isinstance(parameter, ag.Tensor):
            raise TypeError(
                f"parameter {position} is a {type(parameter).__name__}, not a tensor. Pass "
                "model.parameters(), or tensors made with requires_grad=True. For groups with "
                "their own settings, make one optimizer for each."
            )
        if parameter.dtype.kind not in "fc":
            raise TypeError(
                f"parameter {position} holds {parameter.dtype}, which has no gradient. Make it "
                "with dtype=float and requires_grad=True."
            )
        if parameter.requires_grad and not parameter.is_leaf:
            raise ValueError(
                f"parameter {position} was computed from other tensors, so it never gets a .grad. "
                "Make it a leaf with ag.tensor(value, requires_grad=True)."
            )
    return list({id(parameter): parameter for parameter in found}.values())
