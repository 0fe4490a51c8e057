"""The operators that are too long for one instruction. Both operands of an arithmetic one have one type."""

import math

import numpy as np

from syclone._library import _cmath
from syclone._library._numbers import Number, by_precision, magnitude, parts

__all__ = [
    "array_contains",
    "complex_div",
    "complex_pow",
    "complex_powi",
    "float_floordiv",
    "float_mod",
    "int_pow",
    "range_contains",
    "refine_cbrt",
]


def range_contains(start: Number, stop: Number, step: Number, x: Number) -> Number:
    within = start <= x < stop if step > 0 else stop < x <= start
    return within and np.int64(x) == x and np.int64(x) % step == start % step


def array_contains(array: Number, x: Number) -> Number:
    for element in array:
        if element == x:
            return True
    return False


def int_pow(a: Number, b: Number) -> Number:
    result = type(a)(1)
    while b != 0:
        if b & 1:
            result *= a
        a *= a
        b >>= 1
    return result


def refine_cbrt(x: Number, root: Number) -> Number:
    """One step of Newton's method."""
    return root - (root - x / (root * root)) / 3 if root != 0 and math.isfinite(root) else root


def float_mod(a: Number, b: Number) -> Number:
    rest = math.fmod(a, b)
    if rest == 0:
        return math.copysign(rest, b)
    return rest + b if (rest < 0) != (b < 0) else rest


def float_floordiv(a: Number, b: Number) -> Number:
    if b == 0:
        return a / b
    # `floor(a / b)` is one too high where the quotient rounds up to an integer.
    rest = math.fmod(a, b)
    quotient = (a - rest) / b
    if rest != 0 and (rest < 0) != (b < 0):
        quotient -= 1
    if quotient == 0:
        return math.copysign(quotient, a / b)
    floor = np.floor(quotient)
    return floor + 1 if quotient - floor > 0.5 else floor


def complex_div(a: Number, b: Number) -> Number:
    """Smith's method, which never squares the divisor."""
    p, q = parts(a)
    r, s = parts(b)
    if r == 0 and s == 0:
        return complex(p / abs(r), q / abs(r))
    if max(abs(p), abs(q), abs(r), abs(s)) > by_precision(p, 1e38, 5e307):
        p, q, r, s = p * 0.5, q * 0.5, r * 0.5, s * 0.5
    if abs(r) >= abs(s):
        ratio = s / r
        divisor = r + s * ratio
        return complex((p + q * ratio) / divisor, (q - p * ratio) / divisor)
    ratio = r / s
    divisor = r * ratio + s
    return complex((p * ratio + q) / divisor, (q * ratio - p) / divisor)


def complex_powi(a: Number, n: Number) -> Number:
    one = type(a)(1)
    if n == 0:
        return one
    # Starting from a power of `a`, not from 1, keeps infinite parts and signed zeros.
    bits = magnitude(n)
    power = type(a)(a)
    while bits & 1 == 0:
        power *= power
        bits >>= 1
    result = power
    while bits > 1:
        power *= power
        bits >>= 1
        if bits & 1:
            result *= power
    return complex_div(one, result) if n < 0 else result


def complex_pow(a: Number, b: Number) -> Number:
    x, y = parts(a)
    u, v = parts(b)
    if x == 0 and y == 0 and (u != 0 or v != 0):
        part = type(x)(0) if u > 0 else type(x)(math.nan)
        return complex(part, part)
    if v == 0 and abs(u) <= 100 and u == np.floor(u):
        return complex_powi(complex(x, y), int(u))
    radius = math.hypot(x, y)
    if v == 0 and math.isfinite(radius):
        return _cmath.rect(math.pow(radius, u), math.atan2(y, x) * u)
    return _cmath.exp(complex(u, v) * _cmath.log(a))
