"""Where work-items meet: barriers and exchanges, of a work-group or of a sub-group."""

from __future__ import annotations

import inspect
from collections.abc import Generator, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from syclone import kernel_api
from syclone._simulator._scalars import Fault, RunTimeInt
from syclone.kernel_api import Group, SubGroup

# For each function that moves by an operand, the position that it reads given the item's own.
_MOVES = {
    "shift_group_left": int.__add__,
    "shift_group_right": int.__sub__,
    "permute_group_by_xor": int.__xor__,
}
EXCHANGES = {
    f"kernel_api.{name}": inspect.signature(getattr(kernel_api, name))
    for name in (*_MOVES, "group_broadcast", "select_from_group")
}


@dataclass
class Meeting:
    """What a work-item yields where it waits for others. Those that wait at one place compare equal."""

    place: Hashable
    of_sub_group: bool
    is_barrier: bool
    offered: Any = field(default=None, compare=False)
    # What each item of the party offered, once all have arrived.
    received: Sequence[Any] = field(default=(), compare=False)


def exchange(
    name: str, place: Hashable, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Generator[Meeting, None, Any]:
    """Run one of `EXCHANGES`."""
    bound = EXCHANGES[name].bind(*args, **keywords)
    bound.apply_defaults()
    group, x, operand = bound.args
    move = _MOVES.get(name.removeprefix("kernel_api."))
    position = move(group.get_local_linear_id(), int(operand)) if move else _named_item(group, operand)
    meeting = Meeting(place, isinstance(group, SubGroup), is_barrier=False, offered=_at_run_time(x))
    yield meeting
    return meeting.received[position] if 0 <= position < len(meeting.received) else meeting.offered


def _named_item(group: Group, local_id: Any) -> int:
    ids = local_id if isinstance(local_id, tuple) else (local_id,)
    position = 0
    for dimension, index in enumerate(map(int, ids)):
        extent = group.get_local_range(dimension) if len(ids) > 1 else group.get_local_linear_range()
        if not 0 <= index < extent:
            party = "sub-group" if isinstance(group, SubGroup) else "work-group"
            raise Fault(IndexError, f"local id {index} is out of range for a {party} of size {extent}")
        position = position * extent + index
    return position


def _at_run_time(x: Any) -> Any:
    if isinstance(x, tuple):
        return getattr(type(x), "_make", tuple)(map(_at_run_time, x))
    if type(x) is int:
        return RunTimeInt(x) if x < 2**63 else np.uint64(x)
    return x
