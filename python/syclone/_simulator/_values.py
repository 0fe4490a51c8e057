"""Brings a launch's arguments and captured values into the simulator."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from syclone._native import Literal, LocalAccessor, Range, WorkGroupMemory
from syclone._simulator._arrays import Array
from syclone._simulator._races import Cursor, Shadow
from syclone._simulator._scalars import NUMBERS, RunTimeInt, named
from syclone._simulator._staging import Staging, byte_range

_PYTHON_NUMBERS: tuple[type, ...] = (int, float, complex)


class Values:
    """Use it in a `with` statement, which copies device arrays back at its end."""

    def __init__(self, args: Sequence[Any]) -> None:
        self.cursor = Cursor()
        self._shadow = Shadow(self.cursor, "global", written=True)
        self._staging = Staging(leaves(args))
        self._arrays: list[Array] = []
        # Each original is kept, so that its id is not reused.
        self._lifted: dict[int, tuple[Any, Any]] = {}
        self._arguments = _map(self._argument, tuple(args))
        self._has_local = any(isinstance(leaf, LocalAccessor | WorkGroupMemory) for leaf in leaves(args))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._staging.copy_back()

    def arguments(self) -> tuple[Any, ...]:
        """Return the arguments for one group, which has local memory of its own."""
        if not self._has_local:
            return self._arguments  # type: ignore[no-any-return]
        return _map(self._allocate, self._arguments)  # type: ignore[no-any-return]

    def lift(self, value: Any) -> Any:
        """Return a captured value as the kernel sees it."""
        if type(value) in NUMBERS:
            return value
        if id(value) not in self._lifted:
            self._lifted[id(value)] = (value, self._convert(value))
        return self._lifted[id(value)][1]

    def _argument(self, value: Any) -> Any:
        if isinstance(value, int) and not isinstance(value, bool | enum.Enum):
            return RunTimeInt(value) if value < 2**63 else np.uint64(value)
        return self.lift(value)

    def _allocate(self, value: Any) -> Any:
        if isinstance(value, LocalAccessor | WorkGroupMemory):
            return Array.allocate(value.shape, value.dtype, self.cursor, "local")
        return value

    def _convert(self, value: Any) -> Any:
        if isinstance(value, enum.Enum | Literal):
            return self.lift(value.value)
        if isinstance(value, Range):
            return tuple(value)
        if isinstance(value, tuple):
            return _map(self.lift, value)
        if isinstance(value, np.bool_ | np.number):
            return named(value.dtype.name)(value)
        for kind in _PYTHON_NUMBERS:
            if isinstance(value, kind):
                return kind(value)
        data = self._staging.on_host(value)
        return value if data is None else self._global(Array(data, self._shadow))

    def _global(self, array: Array) -> Array:
        start, end = byte_range(array.data)
        for other in self._arrays:
            other_start, other_end = byte_range(other.data)
            sizes = array.itemsize, other.itemsize
            unit = math.gcd(*sizes, start - other_start, *array.data.strides, *other.data.strides)
            if start < other_end and other_start < end and unit < max(sizes):
                self._shadow.subdivide(unit)
        self._arrays.append(array)
        return array


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to everything in nested tuples, named or not."""
    if not isinstance(value, tuple):
        return function(value)
    return getattr(type(value), "_make", tuple)(_map(function, item) for item in value)


def leaves(values: Iterable[Any]) -> list[Any]:
    return [leaf for value in values for leaf in (leaves(value) if isinstance(value, tuple) else [value])]
