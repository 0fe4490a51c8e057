"""Random numbers for kernels, from the counter-based generator Philox4x32-10.

A draw is a pure function of three 64-bit integers: the `seed`, a `stream` (usually the work-item's id) and
the number of the `draw` within that stream. There is no state, so the results do not depend on the device
or on how the work is shared out. Functions given the same three integers use the same bits: give each use
its own `draw`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from syclone._kernel import device_func
from syclone.kernel_api import mul_hi, unroll

__all__ = ["bits", "integers", "normal", "normals", "philox", "uniform", "uniforms"]

_ROUNDS = 10
# Typed, for calls from plain Python: to NumPy 1, a uint64 with a Python int is a float.
_MULTIPLIERS = (np.uint32(0xD2511F53), np.uint32(0xCD9E8D57))
_WORD_BITS, _WORD_MASK = np.uint64(32), np.uint64(0xFFFFFFFF)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


@device_func
def philox(counter: Any, key: Any) -> Any:
    """Return the four uint32 words that Philox4x32-10 makes of a counter of four and a key of two."""
    a, b, c, d = counter
    a, b, c, d = np.uint32(a), np.uint32(b), np.uint32(c), np.uint32(d)
    low, high = key
    low, high = np.uint64(low), np.uint64(high)
    for number in unroll(range(_ROUNDS)):
        a_low, a_high = np.multiply(a, _MULTIPLIERS[0]), mul_hi(a, _MULTIPLIERS[0])
        c_low, c_high = np.multiply(c, _MULTIPLIERS[1]), mul_hi(c, _MULTIPLIERS[1])
        a, b = c_high ^ b ^ np.uint32(low + np.uint64(number * _KEY_STEPS[0])), c_low
        c, d = a_high ^ d ^ np.uint32(high + np.uint64(number * _KEY_STEPS[1])), a_low
    return a, b, c, d


@device_func
def bits(seed: Any, stream: Any, draw: Any = 0) -> Any:
    """Return four random uint32 words. The counter is `(draw, stream)`, and each starts with its low half."""
    return philox((*_halves(draw), *_halves(stream)), _halves(seed))


@device_func
def integers(seed: Any, stream: Any, draw: Any, low: Any, high: Any) -> Any:
    """Return an int64 from `low` up to but excluding `high`."""
    start, end = _widened(low), _widened(high)
    if high <= low:
        raise ValueError(f"there is no integer from {low} up to {high}")
    a, b, c, d = bits(seed, stream, draw)
    # The ufuncs wrap around in plain Python too, where the operators would warn.
    count, upper = np.subtract(end, start), _join(a, b)
    # Scaling all 128 bits leaves a bias below 2**-64, with no loop for the items to leave at different times.
    rest = np.multiply(upper, count)
    carry = np.add(rest, mul_hi(_join(c, d), count)) < rest
    return np.int64(np.add(mul_hi(upper, count) + carry, start))


@device_func
def uniform(seed: Any, stream: Any, draw: Any = 0, dtype: Any = np.float32) -> Any:
    """Return a float32 or a float64 in [0, 1), with 24 or 53 random bits."""
    return uniforms(seed, stream, draw, dtype)[0]


@device_func
def uniforms(seed: Any, stream: Any, draw: Any = 0, dtype: Any = np.float32) -> Any:
    """Return four float32 or two float64 values for the price of one. The first is that of `uniform`."""
    a, b, c, d = bits(seed, stream, draw)
    _require_float(dtype)
    if dtype == np.float32:
        return _single(a), _single(b), _single(c), _single(d)
    return _double(a, b), _double(c, d)


@device_func
def normal(seed: Any, stream: Any, draw: Any = 0, dtype: Any = np.float32) -> Any:
    """Return a float32 or a float64 with mean 0 and variance 1."""
    return normals(seed, stream, draw, dtype)[0]


@device_func
def normals(seed: Any, stream: Any, draw: Any = 0, dtype: Any = np.float32) -> Any:
    """Return four float32 or two float64 values from one draw. The first is that of `normal`."""
    u = uniforms(seed, stream, draw, dtype)
    if len(u) == 2:
        return _box_muller(u[0], u[1])
    return (*_box_muller(u[0], u[1]), *_box_muller(u[2], u[3]))


@device_func
def _box_muller(u: Any, v: Any) -> Any:
    kind = u.dtype.type
    radius, angle = np.sqrt(kind(-2) * np.log(kind(1) - u)), kind(math.tau) * v
    return radius * np.cos(angle), radius * np.sin(angle)


@device_func
def _require_float(dtype: Any) -> None:
    if dtype != np.float32 and dtype != np.float64:
        raise TypeError("a random float is a float32 or a float64")


@device_func
def _widened(integer: Any) -> Any:
    """The low 64 bits of an integer. A shift refuses a float."""
    return (
        np.uint64(integer)
        if isinstance(integer, np.integer)
        else _join(integer >> 32 & 0xFFFFFFFF, integer & 0xFFFFFFFF)
    )


@device_func
def _halves(integer: Any) -> Any:
    wide = _widened(integer)
    return np.uint32(wide), np.uint32(wide >> _WORD_BITS)


@device_func
def _join(high: Any, low: Any) -> Any:
    return np.uint64(high) << _WORD_BITS | np.uint64(low)


@device_func
def _single(word: Any) -> Any:
    return np.float32(np.int32(word >> 8)) * np.float32(2.0**-24)


@device_func
def _double(high: Any, low: Any) -> Any:
    return np.float64(np.int64(_join(high, low) >> np.uint64(11))) * 2.0**-53
