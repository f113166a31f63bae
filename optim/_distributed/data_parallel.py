"""`DataParallel`: one optimizer for all the ranks of an MPI job."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

import autograd_core as ag

from .._optimizer import Optimizer, Slots
from .group import ProcessGroup

shared_optimizers: weakref.WeakSet[DataParallel] = weakref.WeakSet()  # those of several ranks


class DataParallel(Optimizer):
    """Wraps an optimizer, so that each step follows the mean of the gradients of all the ranks.

    Start the script with `mpiexec -n N`. Without it there is one rank, and nothing changes. Making
    it copies the weights from rank 0, and gives the other ranks `ag.random` streams of their own.

    >>> import optim
    >>> w = ag.tensor(3.0, requires_grad=True)
    >>> opt = DataParallel(optim.SGD([w], lr=0.25))
    >>> (w**2).backward()
    >>> opt.step()
    >>> w.item(), opt.rank, opt.size
    (1.5, 0, 1)
    """

    def __init__(self, optimizer: Optimizer) -> None:
        if isinstance(optimizer, DataParallel | type) or not hasattr(optimizer, "params"):
            raise TypeError(
                f"DataParallel takes one plain optimizer, not a {type(optimizer).__name__}. Write "
                "optim.DataParallel(optim.Adam(model.parameters()))."
            )
        self.__setstate__({"optimizer": optimizer})
        if self.size > 1:
            advice = "Build the same model and optimizer on every rank."
            self._group.require_equal(_describe(optimizer), advice)
            with self._group.shared_random():  # on leaving it, each rank has its own stream
                self._group.broadcast([*self.params, *self.state_tensors().values()])

    def __getstate__(self) -> dict[str, Any]:
        """Leave the process group out, so that a copy or a pickle joins the job that loads it."""
        return {"optimizer": self.optimizer}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.optimizer: Optimizer = state["optimizer"]
        optimizer = self.optimizer
        self._group = ProcessGroup.world()
        self._for_schedules = getattr(optimizer, "_for_schedules", {})
        # The gradients that are averaged already, and the parameters that had none on this rank.
        self._means: weakref.WeakValueDictionary[int, ag.Tensor] = weakref.WeakValueDictionary()
        self._absent: set[int] = set()
        self._is_used = ag.tensor(np.ones(len(self._slots), bool))  # has a gradient on any rank
        if self.size > 1:
            shared_optimizers.add(self)

    @property
    def _slots(self) -> Slots:  # type: ignore[override]
        optimizer = self.optimizer
        return getattr(optimizer, "_slots", None) or tuple((p, {}) for p in optimizer.params)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Train more parameters, which are copied from rank 0. Call it on every rank."""
        count = len(self._slots)
        self.optimizer.add_param_group(param_group)
        self._is_used = ag.tensor(np.ones(len(self._slots), bool))
        if self.size > 1:
            self._group.require_equal(
                _describe(self.optimizer), "Add the same group on every rank."
            )
            self._group.broadcast(self.params[count:])

    @property
    def process_group(self) -> ProcessGroup:
        """The ranks that share this optimizer. `nn.fit` and `nn.Checkpoint` work through it."""
        return self._group

    @property
    def rank(self) -> int:
        """The number of this process, from 0. Print and save where it is 0."""
        return self._group.rank

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._group.size

    def permutation(self, n: int) -> NDArray[Any]:
        """`ag.random.permutation(n)` as rank 0 draws it, on every rank."""
        with self._group.shared_random():
            return ag.random.permutation(n).numpy()

    def shard(self, batch: Any) -> tuple[Any, float]:
        """This rank's part of a batch that all ranks have, and its weight: the number of its rows.

        If the batch has too few rows, the higher ranks get its first row with a weight of 0. So
        their loss can be computed like any other, and does not count.
        """
        each, extra = divmod(len(batch), self.size)
        start, rows = self.rank * each + min(self.rank, extra), each + (self.rank < extra)
        return batch[start : start + rows] if rows else batch[:1], float(rows)

    def mean(self, value: Any, weight: Any = 1.0) -> ag.Tensor:
        """The mean of a number or an array over the ranks, each counted by its `weight`."""
        value = ag.as_tensor(value, np.float64).detach()
        if self.size == 1:
            return value
        sums, total, _ = _weighted_sums(self._group, weight, [value], [value.size], np.float64)
        return (sums[0] / total).reshape(value.shape)

    def average_gradients(self, weight: Any = 1.0, loss: Any = 0.0) -> ag.Tensor:
        """Replace each `.grad` by its mean over the ranks, each counted by its `weight`.

        It returns the same mean of `loss`, which travels in the same message. If you do not call
        it, `step` or `clip_grad_norm` does, with equal weights. The running figures of batch norm
        are averaged too.
        """
        loss = ag.as_tensor(loss).detach()
        if self.size == 1:
            return loss
        # A frozen parameter is not sent.
        sent = {i: p for i, p in enumerate(self.params) if p.requires_grad or p.grad is not None}
        has_gradient = np.array([p.grad is not None for p in self.params])
        if len(has_gradient) != len(self._is_used):
            raise ValueError(
                "a group was added to the optimizer inside this DataParallel, so its weights may "
                "differ between ranks. Call add_param_group on the DataParallel itself."
            )
        figures = [x for p in self.params for x in getattr(p, "running_figures", tuple)()]
        parts = [loss, *(p.grad for p in sent.values()), *figures]
        sizes = [1, *(x.size for x in (*sent.values(), *figures))]
        dtype = np.result_type(np.float32, *(x.dtype for x in (*sent.values(), *figures)))
        sums, total, has_weight = _weighted_sums(
            self._group, weight, parts, sizes, dtype, has_gradient
        )
        self._absent.clear()
        self._absent.update(i for i in sent if not has_gradient[i])
        self._is_used[...] = sums[-1].real > 0
        for parameter, gradient in zip(sent.values(), sums[1:], strict=False):
            gradient = gradient if parameter.dtype.kind == "c" else gradient.real
            parameter.grad = gradient.reshape(parameter.shape) / total
        for figure, summed in zip(figures, sums[1 + len(sent) :], strict=False):
            figure[...] = np.where(has_weight, summed.real.reshape(figure.shape) / total, figure)
        self._remember_means()
        return sums[0].real.reshape(()) / total

    def step(self) -> None:
        """Average the gradients, unless that has been done, and update the parameters."""
        if self.size == 1:
            return self.optimizer.step()
        self._ensure_means()
        # Compiled code learns only as it runs whether another rank had a gradient that this one
        # lacked. So the update is made, and taken back if none had.
        slots = [(i, self._slots[i]) for i in sorted(self._absent)]
        before = [(i, t, t.detach()) for i, (p, state) in slots for t in (p, *state.values())]
        self.optimizer.step()
        with ag.no_grad():
            for i, tensor, old in before:
                tensor[...] = np.where(self._is_used[i], tensor, old)
        for _, (parameter, _) in slots:
            parameter.grad = None
        self._absent.clear()
        self._means.clear()

    def _ensure_means(self) -> None:
        gradients = [parameter.grad for parameter in self.params]
        if not self._means or any(self._means.get(i) is not g for i, g in enumerate(gradients)):
            self.average_gradients()

    def _remember_means(self) -> None:
        self._means.clear()
        self._means.update({i: p.grad for i, p in enumerate(self.params) if p.grad is not None})

    # Everything else is forwarded to the wrapped optimizer.

    @property
    def lr(self) -> float:
        """The learning rate."""
        return self.optimizer.lr

    @lr.setter
    def lr(self, value: float | ag.Tensor) -> None:
        self.optimizer.lr = value

    @property
    def param_groups(self) -> Any:
        """The wrapped optimizer's groups."""
        return self.optimizer.param_groups

    @param_groups.setter
    def param_groups(self, groups: Any) -> None:
        self.optimizer.param_groups = groups

    def state_tensors(self) -> dict[str, ag.Tensor]:
        """The wrapped optimizer's state, if it lists any."""
        return getattr(self.optimizer, "state_tensors", dict)()

    def zero_grad(self, *args: Any, **kwargs: Any) -> None:
        """Clear each `.grad`."""
        self.optimizer.zero_grad(*args, **kwargs)

    def state_dict(self) -> dict[str, ag.Tensor]:
        """The wrapped optimizer's state, which fits any number of ranks."""
        return self.optimizer.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore a `state_dict`. Call it on every rank."""
        self.optimizer.load_state_dict(state_dict)

    def __getattr__(self, name: str) -> Any:
        if name == "optimizer" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_setting = name[0] != "_" and name != "optimizer"
        is_setting = is_setting and (name == "lr" or hasattr(self.optimizer, name))
        setattr(self.optimizer, name, value) if is_setting else super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"DataParallel({self.optimizer!r}, rank={self.rank}, size={self.size})"


def _describe(optimizer: Any) -> dict[str, Any]:
    """The facts about an optimizer that must be equal on every rank."""
    facts = {
        f"parameter {i}": f"{p.dtype} of shape {p.shape}{'' if p.requires_grad else ', frozen'}"
        for i, p in enumerate(optimizer.params)
    }
    is_ours = isinstance(optimizer, Optimizer)
    return facts | {"the optimizer": repr(optimizer) if is_ours else type(optimizer).__name__}


@contextmanager
def averaged_gradients(parameters: Iterable[ag.Tensor]) -> Iterator[None]:
    """Average shared gradients before a block rescales them, and not again in the next `step`."""
    positions = {id(parameter): i for i, parameter in enumerate(parameters)}
    firsts = {
        optimizer: min(shared)
        for optimizer in shared_optimizers
        if (shared := [positions[id(p)] for p in optimizer.params if id(p) in positions])
    }
    owners = sorted(firsts, key=firsts.__getitem__)  # the same order on every rank
    for optimizer in owners:
        optimizer._ensure_means()
    yield
    for optimizer in owners:
        optimizer._remember_means()


def _weighted_sums(
    group: ProcessGroup,
    weight: Any,
    parts: list[Any],
    sizes: list[int],
    dtype: Any,
    counts: Any = (),
) -> tuple[list[ag.Tensor], ag.Tensor, ag.Tensor]:
    """One all-reduce of one buffer. A part that is None stands for zeros.

    It returns the flat sum of each `weight * part`, then that of `counts`; the total weight, or 1
    if that is 0; and whether any rank had a weight.
    """
    ends = np.cumsum([*sizes, len(counts)]).tolist()
    places = list(map(slice, [0, *ends], ends))
    given = [place for place, part in zip(places, parts, strict=False) if part is not None]
    blank = [place for place, part in zip(places, parts, strict=False) if part is None]
    exchange = functools.partial(_exchange, group, given, blank, counts)
    inputs = [weight, *(part for part in parts if part is not None)]
    summed = ag.call_out(exchange, *inputs, shape=ends[-1] + 1, dtype=dtype)
    total = ag.as_tensor(np.where(summed[-1].real > 0, summed[-1].real, 1))
    return [summed[place] for place in places], total, summed[-1].real > 0


def _exchange(
    group: ProcessGroup,
    given: list[slice],
    blank: list[slice],
    counts: Any,
    weight: NDArray[Any],
    *parts: NDArray[Any],
    out: NDArray[Any],
) -> None:
    """Each gradient is copied once: it is weighted on its way into the buffer that MPI sums."""
    if weight.shape or not 0 <= weight < np.inf:
        raise ValueError(f"weight must be one finite number of 0 or more, not {weight}.")
    out[-1 - len(counts) :] = *counts, weight
    for place in blank if weight else blank + given:
        out[place] = 0
    with np.errstate(all="ignore"):
        for place, part in zip(given, parts, strict=True) if weight else ():
            np.multiply(part, out[-1], out=out[place].reshape(part.shape))
    group._all_reduce(out)
