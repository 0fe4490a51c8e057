"""Takes a launch's work-items in turn, and turns what goes wrong in one into a kernel's fault."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterator
from types import TracebackType
from typing import Any, NamedTuple

from syclone._faults import fault
from syclone._native import Decorated, NdRange, Range
from syclone._simulator._frame import Frame, Program, Steps, Types
from syclone._simulator._groups import Meeting
from syclone._simulator._races import Accessor, Phase, item_name, pass_barrier, pass_sub_group_barrier
from syclone._simulator._scalars import Fault
from syclone._simulator._values import Values
from syclone.errors import BarrierError
from syclone.kernel_api import Group, Item, NdItem
from syclone.kernel_api._items import SUB_GROUP_SIZE

_RETURNED = Meeting("the end", of_sub_group=False, is_barrier=False)


class _WorkItem(NamedTuple):
    accessor: Accessor
    steps: Steps


class _WorkGroup:
    """Items that meet at barriers. In a plain `Range`, each item is alone in its group."""

    def __init__(self, phase: Phase, items: list[_WorkItem]) -> None:
        self.phase = phase
        self.items = items
        # Where each item has stopped: at a barrier, at its end, or (`None`) nowhere yet.
        self.stops: list[Meeting | None] = [None] * len(items)


class Launch:
    def __init__(self, kernel: Any, index_range: Range | NdRange, values: Values, types: Types) -> None:
        self._kernel = kernel
        self._range = index_range
        self._values = values
        self._types = types
        self._program = Program(values)
        code = (kernel.py_func if isinstance(kernel, Decorated) else kernel).__code__
        has_room = len(values.arguments()) < code.co_argcount or code.co_flags & inspect.CO_VARARGS
        self._takes_item = code.co_argcount > 0 and has_room

    def run(self) -> None:
        waiting = self._groups()
        live: list[_WorkGroup] = []
        # A group stays live only while it may be spinning, perhaps on a group that has not started.
        while live := live + list(itertools.islice(waiting, max(1, len(live)))):
            live = [group for group in live if not self._advance(group)]

    def _groups(self) -> Iterator[_WorkGroup]:
        if isinstance(self._range, Range):
            extent = tuple(self._range)
            for index in _indices(extent):
                yield self._group([(index, Item(extent, index))])
            return
        extent, local_extent = tuple(self._range.global_range), tuple(self._range.local_range)
        counts = tuple(size and size // local for size, local in zip(extent, local_extent, strict=True))
        for group_index in _indices(counts):
            items = []
            for local in _indices(local_extent):
                index = tuple(g * n + i for g, n, i in zip(group_index, local_extent, local, strict=True))
                within = Item(local_extent, local)
                group = Group(Item(counts, group_index), within)
                items.append((index, NdItem(Item(extent, index), within, group)))
            yield self._group(items)

    def _group(self, items: list[tuple[tuple[int, ...], Any]]) -> _WorkGroup:
        phase, args = Phase(), self._values.arguments()
        frame = Frame(self._program, self._types)
        return _WorkGroup(
            phase,
            [
                _WorkItem(
                    Accessor(index, phase),
                    frame.enter(self._kernel, (item, *args) if self._takes_item else args, {}),
                )
                for index, item in items
            ],
        )

    def _advance(self, group: _WorkGroup) -> bool:
        """Run a group until it ends, which gives `True`, or until one of its items wants a pause."""
        while True:
            group.stops = [
                stop or self._resume(item) for item, stop in zip(group.items, group.stops, strict=True)
            ]
            size, paused = len(group.items), None in group.stops
            runs = (slice(start, start + SUB_GROUP_SIZE) for start in range(0, size, SUB_GROUP_SIZE))
            met = [self._meet(group, run, of_sub_group=True) for run in runs]
            if paused:
                return False
            if not any(met) and not self._meet(group, slice(size), of_sub_group=False):
                return True

    def _meet(self, group: _WorkGroup, party: slice, *, of_sub_group: bool) -> bool:
        """Let the items of `party` go on, if they have all stopped and one waits for that kind of party."""
        items, stops = group.items[party], [stop for stop in group.stops[party] if stop]
        waiting = [stop for stop in stops if stop.of_sub_group == of_sub_group and stop is not _RETURNED]
        if not waiting or len(stops) < len(items):
            return False
        first = waiting[0]
        if (arrived := stops.count(first)) < len(items):
            whose = "sub-group" if of_sub_group else "group"
            place = "barrier" if first.is_barrier else "group function"
            message = f"only {arrived} of the {whose}'s {len(items)} work-items reached this {place}"
            self._resume(items[stops.index(first)], Fault(BarrierError, message))
        if not first.is_barrier:
            offered = [stop.offered for stop in stops]
            for stop in stops:
                stop.received = offered
        elif of_sub_group:
            pass_sub_group_barrier([item.accessor for item in items])
        else:
            pass_barrier(group.phase, (item.accessor for item in items))
        group.stops[party] = [None] * len(items)
        return True

    def _resume(self, item: _WorkItem, failure: Fault | None = None) -> Meeting | None:
        self._values.cursor.accessor = item.accessor
        self._program.atomics = 0
        try:
            return next(item.steps) if failure is None else item.steps.throw(failure)
        except StopIteration:
            return _RETURNED
        except (Fault, IndexError, UnboundLocalError) as error:
            kind = error.kind if isinstance(error, Fault) else type(error)
            traceback = self._users_part(error.__traceback__)
            message = f"{error}\n{self._location(traceback, item.accessor)}"
            raise fault(kind, message).with_traceback(traceback) from None

    def _users_part(self, traceback: TracebackType | None) -> TracebackType | None:
        """Drop the simulator's own frames, so that a post-mortem debugger lands in the kernel."""
        if traceback is None:
            return None
        rest = self._users_part(traceback.tb_next)
        if traceback.tb_frame.f_code not in self._program.sources:
            return rest
        return TracebackType(rest, traceback.tb_frame, traceback.tb_lasti, traceback.tb_lineno)

    def _location(self, traceback: TracebackType | None, accessor: Accessor) -> str:
        calls: list[str] = []
        line, text = 0, ""
        while traceback is not None:
            source, line = self._program.sources[traceback.tb_frame.f_code], traceback.tb_lineno
            text = source.lines[line - 1].rstrip()
            calls.append(
                f"{source.file}:{line}, in {'device function' if calls else 'kernel'} `{source.name}`"
            )
            traceback = traceback.tb_next
        gutter = " " * len(str(line))
        lines = [f"{gutter}--> {call}\n{line} | {text}" for call in calls[-1:]]
        lines += [f"{gutter} = called from {call}" for call in reversed(calls[:-1])]
        return "\n".join([*lines, f"{gutter} = in work-item {item_name(accessor)}"])


def _indices(extent: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Every index in order. Unlike `itertools.product`, it builds no list of a huge range first."""
    if all(extent):
        for first in range(extent[0]):
            for rest in _indices(extent[1:]) if len(extent) > 1 else [()]:
                yield first, *rest
