"""The simulator's numbers, and the conversions between their types.

A value's Python class is its type. Typed values are NumPy scalars, but for `bool`. Weak values are
`float`, `complex`, `RunTimeInt`, and plain `int` for an integer that is known at compile time.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np


class Fault(Exception):
    """Stops the launch, which raises it as a `kind` at the work-item's line."""

    def __init__(self, kind: type[BaseException], message: str) -> None:
        super().__init__(message)
        self.kind = kind


class RunTimeInt(int):
    """A Python int that is not known at compile time, and so wraps at 64 bits."""

    __slots__ = ()


_SIZED = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)

# The least and greatest value of each integer type.
LIMITS: dict[type, tuple[int, int]] = {kind: (np.iinfo(kind).min, np.iinfo(kind).max) for kind in _SIZED}
LIMITS[RunTimeInt] = LIMITS[np.int64]

WEAK_INTEGERS = frozenset({int, RunTimeInt})
INTEGERS = frozenset({bool, *WEAK_INTEGERS, *_SIZED})
FLOATS = frozenset({float, np.float16, np.float32, np.float64})
COMPLEXES = frozenset({complex, np.complex64, np.complex128})
NUMBERS = INTEGERS | FLOATS | COMPLEXES

# The float type of a complex type's parts, and back.
PART_TYPES: dict[type, type] = {complex: float, np.complex64: np.float32, np.complex128: np.float64}
COMPLEX_TYPES = {part: whole for whole, part in PART_TYPES.items()}


@functools.cache
def named(name: str) -> type:
    """Return the type with a dtype's name, or the weak type "int", "float" or "complex"."""
    weak = {"bool": bool, "int": RunTimeInt, "float": float, "complex": complex}
    return weak.get(name) or np.dtype(name).type


def convert(value: Any, kind: type) -> Any:
    """Convert a number as a store or a cast does."""
    source = type(value)
    if source is kind:
        return value
    if kind is bool:
        return bool(value != 0)
    if kind in LIMITS:
        return wrap(int(value), kind) if source in INTEGERS else _truncate(value, kind)
    if kind in COMPLEXES:
        real, imag = parts(value)
        return make_complex(real, imag, kind)
    if source is RunTimeInt:
        # NumPy would round a Python int to float64 first, and so round twice.
        return kind(np.int64(value))
    return kind(value)


def wrap(value: int, kind: type) -> Any:
    """Reduce an exact integer to the integer type `kind`."""
    low, high = LIMITS[kind]
    return kind(value if low <= value <= high else (value - low) % (high - low + 1) + low)


def parts(value: Any) -> tuple[Any, Any]:
    """Return the real and imaginary parts of any number."""
    if type(value) in COMPLEXES:
        return value.real, value.imag
    return value, type(value)(0)


def make_complex(real: Any, imag: Any, kind: type) -> Any:
    part = PART_TYPES[kind]
    return kind(complex(convert(real, part), convert(imag, part)))


def integer_type(*kinds: type) -> type:
    """Return the type in which integers of these types are added."""
    given = set(kinds)
    if np.uint64 in given:
        return np.uint64
    if given <= WEAK_INTEGERS:
        return int if given == {int} else RunTimeInt
    return np.uint32 if given - WEAK_INTEGERS == {np.uint32} else np.int64


def float_type(*kinds: type) -> type:
    """Return the float type in which numbers of these types, or their parts, are combined."""
    given = {PART_TYPES.get(kind, kind) for kind in kinds}
    if np.float64 in given:
        return np.float64
    return np.float32 if given & {np.float16, np.float32} else float


def _truncate(value: Any, kind: type) -> Any:
    low, high = LIMITS[kind]
    if not (math.isfinite(value) and low <= int(value) <= high):
        error = ValueError if math.isnan(value) else OverflowError
        raise Fault(error, f"cannot convert the float {value} to {kind.__name__}")
    return kind(int(value))
