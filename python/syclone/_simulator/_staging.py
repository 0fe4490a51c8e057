"""Gives the simulator every kind of array as a NumPy array, copying those that are not."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from syclone._native import Array, asnumpy, share


class Staging:
    def __init__(self, arguments: Iterable[Any]) -> None:
        # Each array that is not NumPy's, by its place in memory, with the copy and the values that it had.
        self._copies: dict[tuple[Any, ...], tuple[Array, NDArray[Any], bytes]] = {}
        shared = (share(value) for value in arguments if not isinstance(value, np.ndarray))
        overlapping: list[Array] = []
        # Arguments that overlap get one buffer, so that their copies overlap too.
        for array in sorted((array for array in shared if array is not None), key=byte_range):
            if overlapping and all(byte_range(other)[1] <= byte_range(array)[0] for other in overlapping):
                self._copy_in(overlapping)
                overlapping = []
            overlapping.append(array)
        if overlapping:
            self._copy_in(overlapping)

    def on_host(self, value: Any) -> NDArray[Any] | None:
        """Return the NumPy array that stands for `value`, or `None` if it is not an array."""
        if isinstance(value, np.ndarray):
            return value.view(np.ndarray)
        array = share(value)
        if array is None:
            return None
        if _place(array) not in self._copies:
            self._copy_in([array])
        return self._copies[_place(array)][1]

    def copy_back(self) -> None:
        for array, copy, before in self._copies.values():
            if copy.tobytes() != before:
                array[...] = copy

    def _copy_in(self, arrays: list[Array]) -> None:
        starts, ends = zip(*map(byte_range, arrays), strict=True)
        buffer = np.zeros(max(ends) - min(starts), np.uint8)
        for array in arrays:
            copy = np.ndarray(array.shape, array.dtype, buffer, array._address - min(starts), array.strides)
            copy[...] = asnumpy(array)
            self._copies[_place(array)] = (array, copy, copy.tobytes())


def byte_range(array: Array | NDArray[Any]) -> tuple[int, int]:
    """Return the address of an array's lowest byte, and of the one after its highest."""
    first = array._address if isinstance(array, Array) else array.ctypes.data
    if array.size == 0:
        return first, first
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    return first + sum(min(0, n) for n in reaches), first + sum(max(0, n) for n in reaches) + array.itemsize


def _place(array: Array) -> tuple[Any, ...]:
    return array._address, array.shape, array.strides, array.dtype
