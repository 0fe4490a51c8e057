"""NumPy's and dpnp's elementwise functions on scalars, but for the compiler's own instructions."""

import math

import numpy as np

from syclone._library import _builtins, _cmath, _limits, _math, _numbers
from syclone._library._numbers import COMPLEX, INEXACT, LN2, Number, magnitude, parts, reals

__all__ = [
    "angle",
    "around",
    "bitwise_count",
    "clip",
    "deg2rad",
    "degrees",
    "divmod_",
    "exp2",
    "expm1",
    "finfo",
    "fix",
    "float_power",
    "fmax",
    "fmin",
    "frexp",
    "gcd",
    "heaviside",
    "iinfo",
    "imag",
    "isclose",
    "iscomplex",
    "isneginf",
    "isposinf",
    "isreal",
    "lcm",
    "ldexp",
    "log1p",
    "log2",
    "logaddexp",
    "logaddexp2",
    "modf",
    "nan_to_num",
    "rad2deg",
    "radians",
    "real",
    "reciprocal",
    "rint",
    "round_",
    "sign",
    "sinc",
    "spacing",
    "square",
    "where",
]

finfo, iinfo = _limits.finfo, _limits.iinfo
deg2rad = radians = _math.radians
rad2deg = degrees = _math.degrees
frexp, gcd, lcm, ldexp, modf = _math.frexp, _math.gcd, _math.lcm, _math.ldexp, _math.modf


def sign(x: Number) -> Number:
    if isinstance(x, COMPLEX):
        return _direction(x)
    kind = type(+x)
    return kind(1) if x > 0 else kind(-1) if x < 0 else kind(0) if x == 0 else kind(x)


def square(x: Number) -> Number:
    return x * x


def reciprocal(x: Number) -> Number:
    if isinstance(x, INEXACT):
        return 1 / x
    # NumPy's integer reciprocal truncates toward zero.
    return (1 // abs(x)) * x


def float_power(x1: Number, x2: Number) -> Number:
    if isinstance(x1, COMPLEX) or isinstance(x2, COMPLEX):
        return np.complex128(x1) ** np.complex128(x2)
    return math.pow(float(x1), float(x2))


def divmod_(x1: Number, x2: Number) -> Number:
    return divmod(x1, x2)


def fmax(x1: Number, x2: Number) -> Number:
    return _ignoring_nan(np.maximum(x1, x2), x1, x2)


def fmin(x1: Number, x2: Number) -> Number:
    return _ignoring_nan(np.minimum(x1, x2), x1, x2)


def clip(a: Number, a_min: Number = None, a_max: Number = None) -> Number:
    if a_min is not None:
        a = np.maximum(a, a_min)
    if a_max is not None:
        a = np.minimum(a, a_max)
    return a


def where(condition: Number, x: Number, y: Number) -> Number:
    return x if condition else y


def heaviside(x1: Number, x2: Number) -> Number:
    x, at_zero = reals(x1, x2)
    return at_zero if x == 0 else x if math.isnan(x) else type(x)(x > 0)


def logaddexp(x1: Number, x2: Number) -> Number:
    a, b = reals(x1, x2)
    return a + LN2 if a == b else np.maximum(a, b) + math.log1p(math.exp(-abs(a - b)))


def logaddexp2(x1: Number, x2: Number) -> Number:
    a, b = reals(x1, x2)
    return a + 1 if a == b else np.maximum(a, b) + math.log1p(math.exp2(-abs(a - b))) / LN2


def sinc(x: Number) -> Number:
    if isinstance(x, COMPLEX):
        return complex(*parts(x)) + 1 if x == 0 else _cmath.sin(x * math.pi) / (x * math.pi)
    radians = _numbers.real(x) * math.pi
    return type(radians)(1) if radians == 0 else math.sin(radians) / radians


def spacing(x: Number) -> Number:
    x = _numbers.real(x)
    away = type(x)(-math.inf) if x < 0 else type(x)(math.inf)
    return math.nextafter(x, away) - x


def fix(x: Number) -> Number:
    return np.trunc(x)


def round_(a: Number, decimals: Number = 0) -> Number:
    if isinstance(a, COMPLEX):
        return complex(_round(a.real, decimals), _round(a.imag, decimals))
    if isinstance(a, INEXACT):
        return _round(a, decimals)
    return _builtins.round_integer(a, decimals)


around = round_


def nan_to_num(x: Number, *, nan: Number = 0.0, posinf: Number = None, neginf: Number = None) -> Number:
    if isinstance(x, COMPLEX):
        return complex(_finite(x.real, nan, posinf, neginf), _finite(x.imag, nan, posinf, neginf))
    if isinstance(x, INEXACT):
        return _finite(x, nan, posinf, neginf)
    return x


def isclose(
    a: Number, b: Number, rtol: Number = 1e-5, atol: Number = 1e-8, equal_nan: Number = False
) -> Number:
    if a == b or (equal_nan and _cmath.isnan(a) and _cmath.isnan(b)):
        return True
    return _cmath.isfinite(b) and abs(a * 1.0 - b * 1.0) <= atol + rtol * abs(b)


def isposinf(x: Number) -> Number:
    return math.isinf(x) and x > 0


def isneginf(x: Number) -> Number:
    return math.isinf(x) and x < 0


def bitwise_count(x: Number) -> Number:
    bits = magnitude(x)
    bits -= (bits >> 1) & 0x5555555555555555
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333)
    bits = (bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F
    return np.uint8((bits * 0x0101010101010101) >> 56)


def real(val: Number) -> Number:
    return val.real


def imag(val: Number) -> Number:
    return val.imag


def isreal(x: Number) -> Number:
    return x.imag == 0


def iscomplex(x: Number) -> Number:
    return x.imag != 0


def angle(z: Number, deg: Number = False) -> Number:
    return _math.degrees(_cmath.phase(z)) if deg else _cmath.phase(z)


# The compiler has the real forms of the next five, and `cmath` lacks the complex ones.


def rint(z: Number) -> Number:
    return complex(np.rint(z.real), np.rint(z.imag))


def exp2(z: Number) -> Number:
    x, y = parts(z)
    if abs(x) < 127:
        return _cmath.rect(math.exp2(x), y * LN2)
    return _cmath.exp(complex(x * LN2, y * LN2))


def log2(z: Number) -> Number:
    w = _cmath.log(z)
    return complex(w.real / LN2, w.imag / LN2)


def expm1(z: Number) -> Number:
    x, y = parts(z)
    if abs(x) < 1:
        half = math.sin(y * 0.5)
        return complex(math.expm1(x) * math.cos(y) - 2 * half * half, math.exp(x) * math.sin(y))
    w = _cmath.exp(z)
    return complex(w.real - 1, w.imag)


def log1p(z: Number) -> Number:
    x, y = parts(z)
    if abs(x) < 0.5 and abs(y) < 0.5:
        return complex(math.log1p(x * (2 + x) + y * y) * 0.5, math.atan2(y, 1 + x))
    return _cmath.log(complex(1 + x, y))


def _direction(z: Number) -> Number:
    x, y = parts(z)
    if math.isinf(x) != math.isinf(y):
        return complex(_unit_if_infinite(x), _unit_if_infinite(y))
    if x == 0 and y == 0:
        return complex(abs(x), abs(y))
    larger = np.maximum(abs(x), abs(y))
    radius = math.hypot(x / larger, y / larger)
    return complex(x / larger / radius, y / larger / radius)


def _unit_if_infinite(x: Number) -> Number:
    return math.copysign(type(x)(1), x) if math.isinf(x) else type(x)(0)


def _ignoring_nan(extreme: Number, a: Number, b: Number) -> Number:
    if isinstance(extreme, INEXACT):
        kind: Number = type(extreme)
        return kind(b) if math.isnan(a) else kind(a) if math.isnan(b) else kind(extreme)
    return extreme


def _round(x: Number, decimals: Number) -> Number:
    x = _numbers.real(x)
    scale = _builtins.power_of_ten(x, decimals)
    return np.rint(x / scale) * scale if decimals < 0 else np.rint(x * scale) / scale


def _finite(x: Number, nan: Number, posinf: Number, neginf: Number) -> Number:
    kind = type(x)
    largest = finfo(x.dtype).max
    if x == math.inf:
        return kind(largest) if posinf is None else kind(posinf)
    if x == -math.inf:
        return kind(-largest) if neginf is None else kind(neginf)
    return kind(nan) if math.isnan(x) else kind(x)
