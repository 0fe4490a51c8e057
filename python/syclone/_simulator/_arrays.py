"""An array as a kernel sees it: each access is checked, converted and shown to the race detector."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from syclone._simulator._races import READ, WRITE, Cursor, Shadow
from syclone._simulator._scalars import INTEGERS, Fault, convert, named
from syclone._types import dtype_name


class Array:
    __slots__ = ("_address", "data", "kind", "shadow")

    def __init__(self, data: NDArray[Any], shadow: Shadow) -> None:
        self.data = data
        self.shadow = shadow
        self.kind = named(_name_of(data.dtype))
        self._address: int = data.__array_interface__["data"][0]

    @classmethod
    def allocate(cls, shape: Any, dtype: Any, cursor: Cursor, space: str, *, written: bool = False) -> Array:
        return cls(np.zeros(shape, element_type(dtype)), Shadow(cursor, space, written=written))

    @property
    def shape(self) -> tuple[np.int64, ...]:
        return tuple(map(np.int64, self.data.shape))

    @property
    def strides(self) -> tuple[np.int64, ...]:
        return tuple(map(np.int64, self.data.strides))

    @property
    def ndim(self) -> int:
        return self.data.ndim

    @property
    def size(self) -> np.int64:
        return np.int64(self.data.size)

    @property
    def itemsize(self) -> int:
        return self.data.itemsize

    @property
    def nbytes(self) -> np.int64:
        return np.int64(self.data.nbytes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    @property
    def T(self) -> Array:
        return Array(self.data.T, self.shadow)

    @property
    def real(self) -> Array:
        return self._part(self.data.real)

    @property
    def imag(self) -> Array:
        return self._part(self.data.imag)

    def fill(self, value: Any) -> None:
        self[...] = value

    def view(self, dtype: Any) -> Array:
        target = element_type(dtype)
        data = self.data
        if target.itemsize != data.itemsize:
            if self._address % target.alignment:
                raise Fault(
                    ValueError, f"a view as {target} must start at a multiple of {target.alignment} bytes"
                )
            self.shadow.subdivide(min(target.alignment, data.dtype.alignment))
            whole = data.shape[-1] * data.itemsize // target.itemsize * target.itemsize // data.itemsize
            data = data[..., :whole]
        return Array(data.view(target), self.shadow)

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        return repr(self.data)

    def __getitem__(self, index: Any) -> Any:
        position, address = self.locate(index)
        if address is None:
            return Array(self.data[position], self.shadow)
        self.shadow.record(READ, address, self.data.itemsize)
        return self.kind(self.data[position])

    def __setitem__(self, index: Any, value: Any) -> None:
        value = convert(value, self.kind)
        position, address = self.locate(index)
        if address is None:
            view = Array(self.data[position], self.shadow)
            for element in np.ndindex(view.data.shape):
                view[element] = value
            return
        old = self.data[position]
        unchanged = old.tobytes() == np.asarray(value).tobytes()
        self.shadow.record(WRITE, address, self.data.itemsize, unchanged=unchanged)
        self.shadow.released.pop(address, None)
        self.data[position] = value

    def locate(self, index: Any) -> tuple[tuple[Any, ...], int | None]:
        """Check an index. Return it as NumPy takes it, and its address unless it selects a view."""
        terms = index if isinstance(index, tuple) else (index,)
        shape, strides = self.data.shape, self.data.strides
        position: list[Any] = []
        address, axis, integers = self._address, 0, 0
        for term in terms:
            if type(term) in INTEGERS:
                term = _checked(int(term), axis, shape[axis])
                address += term * strides[axis]
                integers += 1
            elif isinstance(term, slice):
                term = _slice(term)
            elif term is Ellipsis:
                axis += len(shape) - sum(other is not None for other in terms)
            position.append(term)
            axis += term is not None
        return tuple(position), address if integers == len(shape) == len(terms) else None

    def _part(self, data: NDArray[Any]) -> Array:
        self.shadow.subdivide(data.itemsize)
        return Array(data, self.shadow)


def element_type(dtype: Any) -> np.dtype[Any]:
    """Return the dtype for any spelling of one."""
    return np.dtype(dtype_name(dtype) or dtype)


def _name_of(dtype: np.dtype[Any]) -> str:
    # Reading `dtype.name` runs Python code, and a row view is made for each chained index.
    if dtype not in _NAMES:
        _NAMES[dtype] = dtype.name
    return _NAMES[dtype]


def _checked(index: int, axis: int, size: int) -> int:
    if not -size <= index < size:
        raise Fault(IndexError, f"index {index} is out of bounds for axis {axis} with size {size}")
    return index % size


def _slice(given: slice) -> slice:
    start, stop, step = (None if end is None else int(end) for end in (given.start, given.stop, given.step))
    if step == 0:
        raise Fault(ValueError, "the step of a slice must not be zero")
    return slice(start, stop, step)


_NAMES: dict[np.dtype[Any], str] = {}
