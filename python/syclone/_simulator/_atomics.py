"""Atomics and fences. They pass on what work-items know, as the C++ memory model says."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from syclone._simulator._arrays import Array
from syclone._simulator._races import ATOMIC_READ, ATOMIC_WRITE, Accessor, join
from syclone._simulator._scalars import convert
from syclone.kernel_api import AtomicRef, MemoryOrder

_ACQUIRING = (MemoryOrder.ACQUIRE, MemoryOrder.CONSUME_UNSUPPORTED, MemoryOrder.ACQ_REL, MemoryOrder.SEQ_CST)
_RELEASING = (MemoryOrder.RELEASE, MemoryOrder.ACQ_REL, MemoryOrder.SEQ_CST)


class Atomic(AtomicRef):
    """An `AtomicRef` to a simulated array. Its index is checked when it is made."""

    _array: Array

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self._position, address = self._array.locate(self._index)
        self._address = address or 0
        self._shadow = self._array.shadow

    def load(self) -> Any:
        self._shadow.record(ATOMIC_READ, self._address, self._array.itemsize)
        accessor = self._shadow.cursor.accessor
        released = self._shadow.released.get(self._address, {})
        if self.memory_order in _ACQUIRING:
            accessor.known = join(accessor.known, released)
        else:
            accessor.observed = join(accessor.observed, released)
        return self._array.kind(self._array.data[self._position])

    def store(self, val: Any) -> None:
        value = convert(val, self._array.kind)
        # Unlike an update, a store does not continue earlier items' releases.
        self._shadow.released.pop(self._address, None)
        self._write(value)

    def _update(self, combine: Callable[[Any, Any], Any], val: Any) -> Any:
        operand = convert(val, self._array.kind)
        old = self.load()
        self._write(combine(old, operand))
        return old

    def _compare_exchange(self, expected: Any, expected_idx: Any, desired: Any) -> bool:
        value = convert(desired, self._array.kind)
        wanted = convert(expected[expected_idx], self._array.kind)
        old = self.load()
        if old.tobytes() != wanted.tobytes():
            expected[expected_idx] = old
            return False
        self._write(value)
        return True

    def _write(self, value: Any) -> None:
        self._shadow.record(ATOMIC_WRITE, self._address, self._array.itemsize)
        accessor = self._shadow.cursor.accessor
        clock = accessor.release() if self.memory_order in _RELEASING else accessor.fenced
        if clock:
            self._shadow.released[self._address] = join(clock, self._shadow.released.get(self._address, {}))
        self._array.data[self._position] = value


def fence(accessor: Accessor, order: int) -> None:
    if order in _ACQUIRING:
        accessor.known = join(accessor.known, accessor.observed)
    if order in _RELEASING:
        accessor.fenced = accessor.release()
