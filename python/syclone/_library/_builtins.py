"""The forms of Python's builtins that are not instructions of the compiler's."""

import math

import numpy as np

from syclone._library._numbers import (
    INEXACT,
    Number,
    by_precision,
    common_integer,
    magnitude,
    real,
)

__all__ = ["all_", "any_", "max_", "min_", "pow_", "round_", "sum_"]


def sum_(iterable: Number, start: Number = 0) -> Number:
    for x in iterable:
        start += x
    return start


def min_(iterable: Number) -> Number:
    if len(iterable) == 0:
        raise ValueError("min() of an empty sequence")
    for position, x in enumerate(iterable):
        if position == 0:
            best = x
        best = min(best, x)
    return best


def max_(iterable: Number) -> Number:
    if len(iterable) == 0:
        raise ValueError("max() of an empty sequence")
    for position, x in enumerate(iterable):
        if position == 0:
            best = x
        best = max(best, x)
    return best


def any_(iterable: Number) -> Number:
    for x in iterable:
        if x:
            return True
    return False


def all_(iterable: Number) -> Number:
    for x in iterable:
        if not x:
            return False
    return True


def pow_(base: Number, exp: Number, mod: Number = None) -> Number:
    if mod is None:
        return base**exp
    if mod == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    if exp < 0:
        raise ValueError("an integer cannot be raised to a negative power")
    modulus, bits = magnitude(mod), magnitude(exp)
    power = magnitude(base) % modulus
    if base < 0 and power != 0:
        power = modulus - power
    result = np.uint64(1) % modulus
    while bits != 0:
        if bits & 1:
            result = _multiply_modulo(result, power, modulus)
        power = _multiply_modulo(power, power, modulus)
        bits >>= 1
    return common_integer(result - modulus if mod < 0 and result != 0 else result, mod, mod)


def round_(number: Number, ndigits: Number = None) -> Number:
    if ndigits is None:
        return round(number)
    if isinstance(number, INEXACT):
        return _round_float(real(number), ndigits)
    return round_integer(number, ndigits)


def round_integer(n: Number, ndigits: Number) -> Number:
    size, unit = magnitude(n), np.uint64(1)
    if ndigits < -19:
        size = np.uint64(0)
    elif ndigits < 0:
        unit = np.uint64(10) ** magnitude(ndigits)
    units, rest = size // unit, size % unit
    if rest > unit - rest or (rest == unit - rest and units & 1 == 1):
        units += 1
    rounded = common_integer(units * unit, n, n)
    return -rounded if n < 0 else rounded


def power_of_ten(like: Number, n: Number) -> Number:
    """Return `10 ** abs(n)`, exactly if the type of `like` can hold it."""
    power = type(like)(1)
    for _ in range(min(magnitude(n), 309)):
        power *= 10
    return power


def _round_float(x: Number, ndigits: Number) -> Number:
    scale = power_of_ten(x, ndigits)
    if ndigits < 0 and math.isinf(scale) and math.isfinite(x):
        return x * 0
    scaled = x / scale if ndigits < 0 else x * scale
    if not abs(scaled) < by_precision(x, 2.0**24, 2.0**53):
        return x
    whole = np.rint(scaled)
    if abs(math.fmod(scaled, type(x)(1))) == 0.5:
        # Scaling rounds, so this may only look like a tie: Python decides on the exact value.
        fma = getattr(math, "fma")  # noqa: B009 (kernels have it before Python 3.13 does)
        error = fma(-scaled, scale, x) if ndigits < 0 else fma(x, scale, -scaled)
        if error != 0:
            whole = np.ceil(scaled) if error > 0 else np.floor(scaled)
    return whole * scale if ndigits < 0 else whole / scale


def _multiply_modulo(a: Number, b: Number, modulus: Number) -> Number:
    if modulus <= 2**32:
        return a * b % modulus
    result = np.uint64(0)
    while b != 0:
        if b & 1:
            result = _add_modulo(result, a, modulus)
        a = _add_modulo(a, a, modulus)
        b >>= 1
    return result


def _add_modulo(a: Number, b: Number, modulus: Number) -> Number:
    return a - (modulus - b) if a >= modulus - b else a + b
