"""Lays the temporaries of a program out in one block of memory."""

from __future__ import annotations

from collections.abc import Iterator

from ..memory import WIDE_ROW, Buffer, View
from ..storage import ALIGNMENT
from .nest import Nest
from .operations import REDUCTIONS
from .schedule import Step

_LARGE_BYTES = 1 << 16
_MOST_FITTED = 600  # buffers: each is compared with all those before it

Spans = dict[Buffer, list[int]]  # the positions of the first and the last step that use each


def pack(steps: list[Step], slot: int) -> int:
    """Give each temporary a place in `slot`, and give the bytes that they need."""
    spans: Spans = {}
    for position, step in enumerate(steps):
        for view in (*step.reads, *step.writes):
            if view.buffer.slot is None:
                spans.setdefault(view.buffer, [position, position])[1] = position
    large = {buffer for buffer in spans if buffer.nbytes >= _LARGE_BYTES}
    hosts: dict[Buffer, Buffer] = {}
    for new, old in _overwritten(steps, large) if large else ():
        hosts[new] = host = hosts.get(old, old)
        spans[host][1] = spans.pop(new)[1]

    ordered = sorted((x for x in spans if x in large), key=lambda buffer: -buffer.nbytes)
    if len(ordered) > _MOST_FITTED:  # those of one size stay together, or they could not share
        ordered = [x for x in ordered if x.nbytes > ordered[_MOST_FITTED].nbytes]
    end = _fitted({buffer: spans.pop(buffer) for buffer in ordered})
    end = _by_size(spans, end)
    for buffer, host in hosts.items():
        buffer.offset = host.offset
    for buffer in (*ordered, *spans, *hosts):
        buffer.slot = slot
    return end


def padded(buffer: Buffer) -> int:
    unit = ALIGNMENT if buffer.nbytes > 16 else 16
    return -(-buffer.nbytes // unit) * unit


def _fitted(spans: Spans) -> int:
    """Put each buffer, in the order given, at the lowest place that is free for its whole life."""
    taken: list[tuple[int, int, int, int]] = []
    for buffer, (first, last) in spans.items():
        size, offset = padded(buffer), 0
        for start, stop in sorted((a, b) for a, b, x, y in taken if x <= last and first <= y):
            if offset + size <= start:
                break
            offset = max(offset, stop)
        buffer.offset = offset
        taken.append((offset, offset + size, first, last))
    return max((stop for _, stop, _, _ in taken), default=0)


def _by_size(spans: Spans, end: int) -> int:
    """From `end` on, give each buffer the place that one of its size has left most recently."""
    free: dict[int, list[int]] = {}
    ending = sorted(spans, key=lambda buffer: spans[buffer][1])[::-1]
    for buffer, (first, _) in spans.items():
        while spans[ending[-1]][1] < first:
            dead = ending.pop()
            free.setdefault(padded(dead), []).append(dead.offset)
        size = padded(buffer)
        if free.get(size):
            buffer.offset = free[size].pop()
        else:
            buffer.offset = end + -end % min(max(size, 16), ALIGNMENT)
            end = buffer.offset + size
    return end


def _overwritten(steps: list[Step], large: set[Buffer]) -> Iterator[tuple[Buffer, Buffer]]:
    """Each result that a loop can write over an operand that nothing reads again, with that one."""
    pieces = [(step, piece) for step in steps for piece in step.pieces]
    first: dict[Buffer, Step] = {}
    last: dict[Buffer, Step] = {}
    for _, piece in pieces:
        for view in (*piece.reads, *piece.writes):
            first.setdefault(view.buffer, piece)
            last[view.buffer] = piece
    for step, piece in pieces:
        if piece.kind != "loop" or piece.is_unrolled:
            continue
        dying = {
            x.buffer: None for x in piece.reads if x.buffer in large and last[x.buffer] is piece
        }
        for value, view in zip(piece.stored, piece.writes, strict=False) if dying else ():
            new = view.buffer
            if new not in large or first[new] is not piece or value.op in REDUCTIONS:
                continue
            for old in dying:
                if step.keeps_to_rows(old, new) and _can_overwrite(piece, old, view):
                    del dying[old]
                    yield new, old
                    break


def _can_overwrite(loop: Step, old: Buffer, new: View) -> bool:
    """Whether the loop reads each element of `old` only where it writes that element of `new`."""
    if not (old.dtype == new.dtype and old.size == new.size == new.buffer.size):
        return False
    reads = {(view.offset, view.strides) for view in loop.reads if view.buffer is old}
    if reads != {(new.offset, new.strides)} or any(view.buffer is old for view in loop.writes):
        return False
    # In place, the last vector of a row cannot overlap the one before it, which slows short rows.
    nest = Nest(loop)
    row = nest.lengths[-1] if nest.lengths else 0
    return row % 16 == 0 or (not nest.cut and (row >= WIDE_ROW or nest.joins_rows))
