"""`cmath`. Special values and signed zeros follow annex G of the C standard, as NumPy's do.

The inverse functions use Kahan's formulas, which keep the side of a branch cut.
"""

import math

from syclone._library import _math
from syclone._library._numbers import LIFT, LN2, TINY, Number, by_precision, parts, reals

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cos",
    "cosh",
    "exp",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "log10",
    "phase",
    "polar",
    "rect",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
]

# Past this, 1 is negligible in either precision, and a square still fits float32.
_HUGE = 1e18

isclose = _math.isclose


def isfinite(z: Number) -> Number:
    return math.isfinite(z.real) and math.isfinite(z.imag)


def isinf(z: Number) -> Number:
    return math.isinf(z.real) or math.isinf(z.imag)


def isnan(z: Number) -> Number:
    return math.isnan(z.real) or math.isnan(z.imag)


def phase(z: Number) -> Number:
    x, y = parts(z)
    return math.atan2(y, x)


def polar(z: Number) -> Number:
    x, y = parts(z)
    return math.hypot(x, y), math.atan2(y, x)


def rect(r: Number, phi: Number) -> Number:
    r, phi = reals(r, phi)
    if phi == 0:
        return complex(r, -phi if r < 0 else phi)
    if not math.isfinite(phi):
        if r == 0:
            return complex(abs(r), abs(r))
        if math.isinf(r):
            return complex(abs(r), phi - phi)
    return complex(r * math.cos(phi), r * math.sin(phi))


def sqrt(z: Number) -> Number:
    x, y = parts(z)
    ax, ay = abs(x), abs(y)
    if math.isinf(y) or (x == 0 and y == 0):
        return complex(ay, y)
    if ax < TINY and ay < TINY:
        larger = math.sqrt((ax * LIFT + math.hypot(ax * LIFT, ay * LIFT)) * 0.5) / math.sqrt(LIFT)
    else:
        larger = 2 * math.sqrt(ax * 0.125 + math.hypot(ax * 0.125, ay * 0.125))
    smaller = ay / (2 * larger)
    if x < 0:
        return complex(smaller, math.copysign(larger, y))
    return complex(larger, math.copysign(smaller, y))


def exp(z: Number) -> Number:
    x, y = parts(z)
    if y == 0:
        return complex(math.exp(x), y)
    if math.isinf(x) and not math.isfinite(y):
        return complex(math.exp(x), type(x)(0) if x < 0 else y - y)
    if _overflows(x):
        return _grown(x, 1.0, math.cos(y), math.sin(y))
    radius = math.exp(x)
    return complex(radius * math.cos(y), radius * math.sin(y))


def log(z: Number, base: Number = None) -> Number:
    if base is None:
        return _log(z)
    common = type(z * 1j + base * 1j)
    return _log(common(z)) / _log(common(base))


def log10(z: Number) -> Number:
    w = _log(z)
    return complex(w.real / math.log(10.0), w.imag / math.log(10.0))


def cosh(z: Number) -> Number:
    x, y = parts(z)
    sign = math.copysign(type(x)(1), x)
    if y == 0:
        return complex(math.cosh(x), sign * y)
    if not math.isfinite(y):
        return complex(abs(x) if math.isinf(x) else y - y, x if x == 0 else y - y)
    if _overflows(abs(x)):
        return _grown(abs(x), 0.5, math.cos(y), sign * math.sin(y))
    return complex(math.cosh(x) * math.cos(y), math.sinh(x) * math.sin(y))


def sinh(z: Number) -> Number:
    x, y = parts(z)
    if y == 0:
        return complex(math.sinh(x), y)
    if not math.isfinite(y):
        return complex(x if x == 0 or math.isinf(x) else y - y, y - y)
    if _overflows(abs(x)):
        return _grown(abs(x), 0.5, math.copysign(type(x)(1), x) * math.cos(y), math.sin(y))
    return complex(math.sinh(x) * math.cos(y), math.cosh(x) * math.sin(y))


def tanh(z: Number) -> Number:
    x, y = parts(z)
    if y == 0:
        return complex(math.tanh(x), y)
    if not math.isfinite(y):
        if math.isinf(x):
            return complex(math.tanh(x), math.copysign(type(x)(0), y))
        return complex(x if x == 0 else y - y, y - y)
    if abs(x) > 20:
        return complex(math.tanh(x), 4 * math.sin(y) * math.cos(y) * math.exp(-2 * abs(x)))
    t, s = math.tan(y), math.sinh(x)
    secant2 = 1 + t * t
    divisor = 1 + secant2 * s * s
    return complex(secant2 * math.sqrt(1 + s * s) * s / divisor, t / divisor)


def cos(z: Number) -> Number:
    return cosh(_times_i(z))


def sin(z: Number) -> Number:
    return _over_i(sinh(_times_i(z)))


def tan(z: Number) -> Number:
    return _over_i(tanh(_times_i(z)))


def acos(z: Number) -> Number:
    x, y = parts(z)
    if abs(x) > _HUGE or abs(y) > _HUGE:
        return complex(math.atan2(abs(y), x), -math.copysign(_log_abs(x, y) + LN2, y))
    if x == 0 and math.isnan(y):
        return complex(type(x)(math.pi / 2), y)
    a, b = sqrt(complex(1 - x, -y)), sqrt(complex(1 + x, y))
    return complex(2 * math.atan2(a.real, b.real), math.asinh(b.real * a.imag - b.imag * a.real))


def acosh(z: Number) -> Number:
    w = acos(z)
    return complex(abs(w.imag), math.copysign(w.real, parts(z)[1]))


def asinh(z: Number) -> Number:
    x, y = parts(z)
    if abs(x) > _HUGE or abs(y) > _HUGE:
        return complex(math.copysign(_log_abs(x, y) + LN2, x), math.atan2(y, abs(x)))
    if y == 0:
        return complex(math.asinh(x), y)
    a, b = sqrt(complex(1 + y, -x)), sqrt(complex(1 - y, x))
    return complex(
        math.asinh(a.real * b.imag - b.real * a.imag), math.atan2(y, a.real * b.real - a.imag * b.imag)
    )


def asin(z: Number) -> Number:
    return _over_i(asinh(_times_i(z)))


def atanh(z: Number) -> Number:
    x, y = parts(z)
    ax, ay = abs(x), abs(y)
    if ax > _HUGE or ay > _HUGE:
        half = math.hypot(ax * 0.5, ay * 0.5)
        u = type(x)(0) if math.isinf(half) else ax * 0.25 / half / half
        v = half if math.isnan(half) else ay if math.isnan(y) else type(x)(math.pi / 2)
    elif ax == 1 and ay < 1 / _HUGE:
        u = (LN2 - math.log(ay)) * 0.5
        v = ay if ay == 0 else type(x)(math.pi / 4)
    else:
        u = ax if ax == 0 else math.log1p(4 * ax / ((1 - ax) * (1 - ax) + ay * ay)) * 0.25
        v = math.atan2(2 * ay, (1 - ax) * (1 + ax) - ay * ay) * 0.5
    return complex(math.copysign(u, x), math.copysign(v, y))


def atan(z: Number) -> Number:
    return _over_i(atanh(_times_i(z)))


def _times_i(z: Number) -> Number:
    x, y = parts(z)
    return complex(-y, x)


def _over_i(z: Number) -> Number:
    return complex(z.imag, -z.real)


def _overflows(x: Number) -> Number:
    """Whether `exp(x)` may overflow although its product with a sine does not."""
    return x > by_precision(x, 88, 709)


def _grown(x: Number, scale: Number, u: Number, v: Number) -> Number:
    """Return `scale * exp(x) * complex(u, v)` without forming `exp(x)`."""
    root = math.exp(x * 0.25)
    return complex(u * root * scale * root * root * root, v * root * scale * root * root * root)


def _log(z: Number) -> Number:
    x, y = parts(z)
    return complex(_log_abs(x, y), math.atan2(y, x))


def _log_abs(x: Number, y: Number) -> Number:
    radius = math.hypot(x, y)
    if math.isinf(radius):
        return math.log(math.hypot(x * 0.5, y * 0.5)) + LN2
    if radius < TINY:
        return math.log(math.hypot(x * LIFT, y * LIFT)) - math.log(LIFT)
    if 0.7 < radius < 1.7:
        larger, smaller = max(abs(x), abs(y)), min(abs(x), abs(y))
        return math.log1p((larger - 1) * (larger + 1) + smaller * smaller) * 0.5
    return math.log(radius)
