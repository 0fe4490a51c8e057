"""Helpers that let one routine serve every precision."""

from typing import Any, TypeAlias

import numpy as np

# A kernel's scalar, whose type is known only once the routine is specialised.
Number: TypeAlias = Any

SINGLE = (np.float32, np.float16)
COMPLEX = (complex, np.complex64)
INEXACT = (float, *SINGLE, *COMPLEX)

LN2 = 0.6931471805599453
# Below `TINY` a float of either precision may be subnormal, and times `LIFT` it is not.
TINY = 1e-30
LIFT = 2.0**64


def real(x: Number) -> Number:
    """Convert `x` to the float type that a routine computes in."""
    if isinstance(x, SINGLE):
        return np.float32(x)
    return float(x)


def reals(a: Number, b: Number) -> tuple[Number, Number]:
    """Convert `a` and `b` to their common float type."""
    kind = type(real(a * 1.0 + b * 1.0))
    return kind(a), kind(b)


def parts(z: Number) -> tuple[Number, Number]:
    return real(z.real), real(z.imag)


def by_precision(x: Number, single: Number, double: Number) -> Number:
    """Choose the constant for the precision of `x`."""
    if isinstance(x, np.float32):
        return single
    return double


def integer(n: Number) -> Number:
    """Give an integer its arithmetic type. Anything else is a typing error."""
    return n >> 0


def magnitude(n: Number) -> Number:
    """Return `abs(n)` as a uint64, which holds it even for the least int64."""
    return np.uint64(abs(integer(n)))


def common_integer(value: Number, a: Number, b: Number) -> Number:
    """Convert `value` to the type of `a + b`."""
    return type(integer(a) * 0 + integer(b) * 0)(value)
