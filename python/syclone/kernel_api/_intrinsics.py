"""Functions that the compiler turns into instructions. These bodies serve plain Python and the simulator.

An integer has the width of its own type, and a Python int has 64 bits.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from syclone.errors import TypingError


def popcount(x: Any) -> np.int64:
    """Return the number of bits that are set in `x`."""
    return np.int64(_bits(x).count("1"))


def clz(x: Any) -> np.int64:
    """Return the number of zeros above the highest set bit of `x`. For 0, that is its width."""
    return np.int64(len(_bits(x).partition("1")[0]))


def ctz(x: Any) -> np.int64:
    """Return the number of zeros below the lowest set bit of `x`. For 0, that is its width."""
    return np.int64(len(_bits(x).rpartition("1")[2]))


def mul_hi(x: Any, y: Any) -> Any:
    """Return the upper half of the full product of two integers of one type.

    A Python int is first cast to the type of the other operand.
    """
    dtypes = {_dtype(n) for n in (x, y) if isinstance(n, np.generic) or n >= 2**63} or {np.dtype(np.int64)}
    if len(dtypes) > 1:
        raise TypingError(f"`mul_hi` needs one integer type, but these are {_dtype(x)} and {_dtype(y)}")
    (dtype,) = dtypes
    first, second = (int(np.uint64(operator.index(n) % 2**64).astype(dtype)) for n in (x, y))
    return dtype.type(first * second >> 8 * dtype.itemsize)


def fma(a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c`, rounded once."""
    from syclone._simulator._functions import call

    return call("math.fma", (a, b, c), {})


def unroll(iterable: Iterable[Any]) -> tuple[Any, ...]:
    """Unroll the loop `for k in unroll(range(n))`, whose bounds must be compile-time values.

    Each `k` is then a compile-time value too.
    """
    return tuple(iterable)


def _dtype(x: Any) -> np.dtype[Any]:
    if isinstance(x, np.integer):
        return x.dtype
    return np.dtype(np.int64 if operator.index(x) < 2**63 else np.uint64)


def _bits(x: Any) -> str:
    width = 8 * _dtype(x).itemsize
    return format(int(x) % 2**width, f"0{width}b")
