"""Finds data races and reads of unwritten memory, by remembering each element's latest accesses.

Two accesses are ordered if one work-item made both, if a barrier of their group lies between them, or
if a chain of releases and acquires leads from one to the other. A `Clock` holds what such chains have
told a work-item: the last epoch of each item, and the last phase of each group, that it comes after.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from syclone._simulator._scalars import Fault
from syclone.errors import RaceError, UnwrittenReadError

# Never changed in place, so that it can be shared.
Clock = dict[object, int]
# A file and a line.
Site = tuple[str, int]


class Phase:
    """Counts the barriers that a group has passed."""

    __slots__ = ("number",)

    def __init__(self) -> None:
        self.number = 0


class Accessor:
    """A work-item's place in the order of accesses."""

    __slots__ = ("epoch", "fenced", "index", "known", "observed", "phase")

    def __init__(self, index: tuple[int, ...], phase: Phase) -> None:
        self.index = index
        self.phase = phase
        self.epoch = 0
        self.known: Clock = {}
        # What the last release fence gives to later atomic writes.
        self.fenced: Clock = {}
        # What atomic reads have seen, which the next acquire fence makes known.
        self.observed: Clock = {}

    def release(self) -> Clock:
        """Return everything up to now, for another item to acquire."""
        clock = {**self.known, self: self.epoch, self.phase: self.phase.number - 1}
        self.epoch += 1
        return clock

    def follows(self, access: Access) -> bool:
        other = access.accessor
        return (
            other is self
            or (other.phase is self.phase and access.phase < self.phase.number)
            or self.known.get(other, -1) >= access.epoch
            or self.known.get(other.phase, -1) >= access.phase
        )


class Cursor:
    """The work-item that is running, and where its next access is written."""

    __slots__ = ("accessor", "site")

    accessor: Accessor
    site: Site


class Access(NamedTuple):
    accessor: Accessor
    epoch: int
    phase: int
    site: Site


# The kinds of access, as indices into a cell's history, and the earlier kinds that each conflicts with.
READ, WRITE, ATOMIC_READ, ATOMIC_WRITE = range(4)
_CONFLICTS = ((WRITE, ATOMIC_WRITE), (READ, WRITE, ATOMIC_READ, ATOMIC_WRITE), (WRITE,), (READ, WRITE))
_DOES = ("reads", "writes", "atomically reads", "atomically writes")
_DID = ("read", "wrote", "atomically read", "atomically wrote")


class Shadow:
    """The history of one memory: all global arrays, a group's local array, or a private array."""

    def __init__(self, cursor: Cursor, space: str, *, written: bool) -> None:
        self.cursor = cursor
        self.space = space
        # What an atomic read of each address acquires.
        self.released: dict[int, Clock] = {}
        self._written = written
        # For each address, its size and then the accesses of each kind that may still matter.
        self._cells: dict[int, tuple[int, list[tuple[Access, ...]]]] = {}
        # Set once elements of different sizes overlap. Until then, a cell is an element.
        self._unit: int | None = None

    def subdivide(self, unit: int) -> None:
        """From now on, track pieces of at most `unit` bytes."""
        if self._unit is None or unit < self._unit:
            self._unit = unit
            self._cells = {
                piece: (min(size, unit), list(history))
                for address, (size, history) in self._cells.items()
                for piece in range(address, address + size, unit)
            }

    def record(self, kind: int, address: int, size: int, *, unchanged: bool = False) -> None:
        """Check an access and remember it. An `unchanged` write stores the value that is there."""
        accessor = self.cursor.accessor
        access = Access(accessor, accessor.epoch, accessor.phase.number, self.cursor.site)
        unit = min(size, self._unit or size)
        for piece in range(address, address + size, unit):
            if piece not in self._cells:
                self._cells[piece] = (unit, [(), (), (), ()])
            history = self._cells[piece][1]
            if kind in (READ, ATOMIC_READ) and not (self._written or history[WRITE] or history[ATOMIC_WRITE]):
                raise Fault(UnwrittenReadError, f"this reads {self.space} memory that has not been written")
            # Storing what another item has just stored changes nothing, even for those who read it.
            repeats = unchanged and not all(map(accessor.follows, history[WRITE]))
            for earlier in (ATOMIC_READ, ATOMIC_WRITE) if repeats else _CONFLICTS[kind]:
                if history[earlier]:
                    self._check(kind, earlier, history[earlier])
            # The oldest access that this one does not follow, with this one, catches any later race.
            for other in history[kind]:
                if not accessor.follows(other):
                    history[kind] = (other, access)
                    break
            else:
                history[kind] = (access,)

    def _check(self, kind: int, earlier: int, accesses: tuple[Access, ...]) -> None:
        accessor = self.cursor.accessor
        unordered = [access for access in accesses if not accessor.follows(access)]
        # Unordered plain writes all stored one value, so a read needs to follow only one of them.
        if not unordered or (kind == READ and earlier == WRITE and len(unordered) < len(accesses)):
            return
        other = unordered[0]
        raise Fault(
            RaceError,
            f"a data race: this {_DOES[kind]} an element of {self.space} memory that work-item "
            f"{item_name(other.accessor)} {_DID[earlier]} at {other.site[0]}:{other.site[1]}, "
            "with no barrier or ordered atomic between them",
        )


def item_name(accessor: Accessor) -> str:
    return str(accessor.index if len(accessor.index) > 1 else accessor.index[0])


def join(first: Clock, second: Clock) -> Clock:
    if not first or not second or first is second:
        return first or second
    return {**first, **{key: time for key, time in second.items() if time > first.get(key, -1)}}


def pass_barrier(phase: Phase, accessors: Iterable[Accessor]) -> None:
    """Put all that a group's items have done or learnt before all that they do next."""
    members = list(accessors)
    known: Clock = {}
    for accessor in members:
        known = join(known, accessor.known)
    for accessor in members:
        accessor.known = known
    phase.number += 1


def pass_sub_group_barrier(members: list[Accessor]) -> None:
    """The same for a part of a group, which has no phase of its own."""
    known: Clock = {}
    for accessor in members:
        known = join(known, accessor.release())
    for accessor in members:
        accessor.known = known
