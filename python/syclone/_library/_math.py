"""The functions of `math` that are not instructions of the compiler's."""

import math

import numpy as np

from syclone._library._numbers import (
    COMPLEX,
    LIFT,
    TINY,
    Number,
    by_precision,
    common_integer,
    integer,
    magnitude,
    real,
)

__all__ = [
    "comb",
    "degrees",
    "dist",
    "factorial",
    "fmax",
    "fmin",
    "frexp",
    "gcd",
    "hypot",
    "isclose",
    "isnormal",
    "isqrt",
    "issubnormal",
    "lcm",
    "ldexp",
    "modf",
    "perm",
    "prod",
    "radians",
    "signbit",
    "ulp",
]

_INT64_MAX = 2**63 - 1


def degrees(x: Number) -> Number:
    return real(x) * (180 / math.pi)


def radians(x: Number) -> Number:
    return real(x) * (math.pi / 180)


def hypot(*coordinates: Number) -> Number:
    if len(coordinates) == 0:
        return 0.0
    result = math.fabs(coordinates[0])
    for x in coordinates[1:]:
        result = math.hypot(result, x)
    return result


def prod(iterable: Number, *, start: Number = 1) -> Number:
    for x in iterable:
        start *= x
    return start


def dist(p: Number, q: Number) -> Number:
    result = type(real(p[0] * 1.0 - q[0] * 1.0))(0)
    for a, b in zip(p, q, strict=True):
        result = math.hypot(result, real(a * 1.0 - b * 1.0))
    return result


def isclose(a: Number, b: Number, *, rel_tol: Number = 1e-9, abs_tol: Number = 0.0) -> Number:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    if a == b:
        return True
    if _infinite(a) or _infinite(b):
        return False
    gap = abs(a * 1.0 - b * 1.0)
    return gap <= rel_tol * abs(a) or gap <= rel_tol * abs(b) or gap <= abs_tol


def fmax(x: Number, y: Number) -> Number:
    return real(np.fmax(x, y))


def fmin(x: Number, y: Number) -> Number:
    return real(np.fmin(x, y))


def signbit(x: Number) -> Number:
    return np.signbit(real(x))


def isnormal(x: Number) -> Number:
    return _least_normal(real(x)) <= abs(real(x)) < math.inf


def issubnormal(x: Number) -> Number:
    return 0 < abs(real(x)) < _least_normal(real(x))


def modf(x: Number) -> Number:
    x = real(x)
    whole = np.trunc(x)
    return math.copysign(type(x)(0) if math.isinf(x) else x - whole, x), whole


def frexp(x: Number) -> Number:
    x = real(x)
    exponent = np.int64(0)
    if x == 0 or not math.isfinite(x):
        return x, exponent
    while abs(x) < TINY:
        x *= LIFT
        exponent -= 64
    if isinstance(x, np.float32):
        excess = np.int64(abs(x).view(np.uint32) >> 23) - 126
    else:
        excess = np.int64(abs(x).view(np.uint64) >> 52) - 1022
    return ldexp(x, -excess), exponent + excess


def ldexp(x: Number, i: Number) -> Number:
    x = real(x)
    highest = by_precision(x, 127, 1023)
    # Stopping a mantissa short of the subnormals leaves all the rounding to the last product.
    lowest = 1 - highest + by_precision(x, 24, 53)
    n = np.int64(max(min(integer(i), 4096), -4096))
    for _ in range(2):
        if n > highest or n < 1 - highest:
            step = np.int64(highest) if n > 0 else np.int64(lowest)
            x *= _power_of_two(x, step)
            n -= step
    return x * _power_of_two(x, min(max(n, 1 - highest), highest))


def ulp(x: Number) -> Number:
    x = abs(real(x))
    if not math.isfinite(x):
        return x
    above = math.nextafter(x, type(x)(math.inf))
    return x - math.nextafter(x, type(x)(0)) if math.isinf(above) else above - x


def gcd(*integers: Number) -> Number:
    if len(integers) == 0:
        return 0
    result = abs(integer(integers[0]))
    for n in integers[1:]:
        result = common_integer(_gcd(magnitude(result), magnitude(n)), result, n)
    return result


def lcm(*integers: Number) -> Number:
    if len(integers) == 0:
        return 1
    result = abs(integer(integers[0]))
    for n in integers[1:]:
        a, b = magnitude(result), magnitude(n)
        result = common_integer(a if a == 0 else a // _gcd(a, b) * b, result, n)
    return result


def isqrt(n: Number) -> Number:
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    square = magnitude(n)
    # One step of Newton's method takes a float32 estimate to the root, or to one above it.
    root = np.uint64(math.sqrt(np.float32(square))) + 1
    root = (root + square // root) >> 1
    if root != 0 and root > square // root:
        root -= 1
    return np.int64(root)


def factorial(n: Number) -> Number:
    if n < 0:
        raise ValueError("factorial() not defined for negative values")
    return perm(n, n)


def perm(n: Number, k: Number = None) -> Number:
    if k is None:
        return _falling_product(n, n)
    return _falling_product(n, k)


def comb(n: Number, k: Number) -> Number:
    total, chosen = _counts(n, k)
    if chosen > total:
        return np.int64(0)
    result, step = np.uint64(1), np.uint64(0)
    while step < min(chosen, total - chosen):
        step += 1
        # Dividing first means that only a result that is too large overflows.
        shared = _gcd(result, step)
        result = _checked_product(result // shared, (total - step + 1) // (step // shared))
    return np.int64(result)


def _least_normal(like: Number) -> Number:
    return by_precision(like, 2.0**-126, 2.0**-1022)


def _infinite(x: Number) -> Number:
    if isinstance(x, COMPLEX):
        return math.isinf(x.real) or math.isinf(x.imag)
    return math.isinf(x)


def _power_of_two(like: Number, n: Number) -> Number:
    if isinstance(like, np.float32):
        return np.uint32((n + 127) << 23).view(np.float32)
    return np.uint64((n + 1023) << 52).view(np.float64)


def _gcd(a: Number, b: Number) -> Number:
    while b != 0:
        a, b = b, a % b
    return a


def _counts(n: Number, k: Number) -> Number:
    if n < 0 or k < 0:
        raise ValueError("n and k must be non-negative integers")
    return magnitude(n), magnitude(k)


def _checked_product(a: Number, b: Number) -> Number:
    if b > _INT64_MAX // a:
        raise OverflowError("the result does not fit int64")
    return a * b


def _falling_product(n: Number, k: Number) -> Number:
    factor, count = _counts(n, k)
    if count > factor:
        return np.int64(0)
    result = np.uint64(1)
    while count != 0:
        result = _checked_product(result, factor)
        factor -= 1
        count -= 1
    return np.int64(result)
