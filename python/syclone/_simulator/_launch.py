"""Takes a launch's work-items in turn, and turns what goes wrong in one into a kernel's fault."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Hashable, Iterator
from types import TracebackType
from typing import Any, NamedTuple

from syclone._faults import fault
from syclone._native import Decorated, NdRange, Range
from syclone._simulator._frame import Frame, Program, Steps, Types
from syclone._simulator._races import Accessor, Phase, item_name, pass_barrier
from syclone._simulator._scalars import Fault
from syclone._simulator._values import Values
from syclone.errors import BarrierError
from syclone.kernel_api import Group, Item, NdItem

_RETURNED = object()


class _WorkItem(NamedTuple):
    accessor: Accessor
    steps: Steps


class _WorkGroup:
    """Items that meet at barriers. In a plain `Range`, each item is alone in its group."""

    def __init__(self, phase: Phase, items: list[_WorkItem]) -> None:
        self.phase = phase
        self.items = items
        # Where each item has stopped: at a barrier, at its end, or (`None`) nowhere yet.
        self.stops: list[Hashable | None] = [None] * len(items)


class Launch:
    def __init__(self, kernel: Any, index_range: Range | NdRange, values: Values, types: Types) -> None:
        self._kernel = kernel
        self._range = index_range
        self._values = values
        self._types = types
        self._program = Program(values)
        code = (kernel.py_func if isinstance(kernel, Decorated) else kernel).__code__
        self._takes_item = len(values.arguments()) < code.co_argcount + bool(
            code.co_flags & inspect.CO_VARARGS
        )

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
            if None in group.stops:
                return False
            barrier = next((stop for stop in group.stops if stop is not _RETURNED), None)
            if barrier is None:
                return True
            arrived = group.stops.count(barrier)
            if arrived < len(group.items):
                message = f"only {arrived} of the group's {len(group.items)} work-items reached this barrier"
                self._resume(group.items[group.stops.index(barrier)], Fault(BarrierError, message))
            pass_barrier(group.phase, (item.accessor for item in group.items))
            group.stops = [None] * len(group.items)

    def _resume(self, item: _WorkItem, failure: Fault | None = None) -> Hashable | None:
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
