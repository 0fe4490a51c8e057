"""`math`, `cmath` and NumPy's functions, against mpmath on ordinary values and NumPy on special ones."""

import functools
import itertools
import math
import sys

import mpmath
import numpy as np
import pytest

from .tables import check, elementwise, identical

SAMPLES = 80
NUMPY_2 = not np.__version__.startswith("1.")
ANY, POSITIVE, UNIT = (-1e30, 1e30), (0, 1e30), (-1, 1)

# For each function: the reference, OpenCL's limit in ulps, and the range of each argument.
REAL = {
    "sqrt": (mpmath.sqrt, 0.5, POSITIVE),
    "cbrt": (lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)), 2, ANY),
    "exp": (mpmath.exp, 3, (-80, 80)),
    "exp2": (lambda x: 2**x, 3, (-120, 120)),
    "expm1": (mpmath.expm1, 3, (-80, 80)),
    "log": (mpmath.log, 3, POSITIVE),
    "log2": (lambda x: mpmath.log(x, 2), 3, POSITIVE),
    "log10": (mpmath.log10, 3, POSITIVE),
    "log1p": (mpmath.log1p, 2, (-0.99, 1e30)),
    "sin": (mpmath.sin, 4, ANY),
    "cos": (mpmath.cos, 4, ANY),
    "tan": (mpmath.tan, 5, ANY),
    "asin": (mpmath.asin, 4, UNIT),
    "acos": (mpmath.acos, 4, UNIT),
    "atan": (mpmath.atan, 5, ANY),
    "sinh": (mpmath.sinh, 4, (-80, 80)),
    "cosh": (mpmath.cosh, 4, (-80, 80)),
    "tanh": (mpmath.tanh, 5, (-80, 80)),
    "asinh": (mpmath.asinh, 4, ANY),
    "acosh": (mpmath.acosh, 4, (1, 1e30)),
    "atanh": (mpmath.atanh, 5, (-0.999, 0.999)),
    "erf": (mpmath.erf, 16, (-9, 9)),
    "erfc": (mpmath.erfc, 16, (-9, 9)),
    "gamma": (mpmath.gamma, 16, (-20.5, 30)),
    # OpenCL sets no limit for this one, whose zeros are at 1 and 2.
    "lgamma": (mpmath.loggamma, 16, (3, 1e30)),
    "degrees": (mpmath.degrees, 2, ANY),
    "radians": (mpmath.radians, 2, ANY),
    "atan2": (mpmath.atan2, 6, (-1e9, 1e9), (-1e9, 1e9)),
    "hypot": (mpmath.hypot, 4, ANY, ANY),
    "pow": (mpmath.power, 16, (1e-3, 1e3), (-10, 10)),
    "fmod": (lambda x, y: x - y * int(x / y), 0, (-1e9, 1e9), (-1e9, 1e9)),
    "remainder": (lambda x, y: x - y * mpmath.nint(x / y), 0, (-1e9, 1e9), (-1e9, 1e9)),
}
COMPLEX = ("sqrt", "exp", "log", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh")
COMPLEX += ("asin", "acos", "atan", "asinh", "acosh", "atanh")

UNARY_UFUNCS = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh
    arccosh arctanh floor ceil trunc rint fabs absolute negative positive sign square reciprocal deg2rad
    rad2deg signbit isnan isinf isfinite isposinf isneginf logical_not conjugate real imag nan_to_num round
"""
BINARY_UFUNCS = """
    arctan2 hypot power float_power fmod remainder copysign nextafter heaviside logaddexp logaddexp2 add
    subtract multiply divide floor_divide less equal greater_equal logical_and logical_or logical_xor isclose
"""


def specials(dtype):
    limits = np.finfo(dtype)
    sizes = [0.0, limits.smallest_subnormal, 0.5, 1.0, 2.0, limits.max, np.inf]
    return [*sizes, *(-size for size in sizes), np.nan]


def samples(rng, low, high):
    """Half are spread over every magnitude, and half lie near zero."""
    spread = 10 ** rng.uniform(-12, math.log10(max(-low, high)), SAMPLES // 2)
    spread *= rng.choice((-1, 1), SAMPLES // 2) if low < 0 else 1
    return np.clip([*spread, *rng.uniform(max(low, -8), min(high, 8), SAMPLES // 2)], low, high)


def ulps(got, exact, dtype):
    """The error of a real or complex result, in units of the last place of its magnitude."""
    with mpmath.workprec(200):
        unit = np.spacing(np.finfo(dtype).dtype.type(abs(exact)))
        return float(abs(mpmath.mpmathify(got.item()) - exact) / float(unit))


def alike(got, wanted):
    """Zeros, infinities and NaN must be identical, and other values close."""
    if np.isfinite(wanted) and wanted != 0:
        limits = np.finfo(got.dtype)
        return np.isclose(got, wanted, rtol=64 * limits.eps, atol=4 * limits.smallest_subnormal)
    return identical(got, wanted)


@functools.cache
def real_reference(dtype):
    rng = np.random.default_rng(1)
    x, y = (np.array([samples(rng, *spec[2:][k]) for spec in REAL.values()], dtype) for k in (0, -1))
    with mpmath.workprec(200):
        exact = [
            [function(*map(mpmath.mpf, pair[: len(ranges)])) for pair in zip(xs, ys, strict=True)]
            for (function, _, *ranges), xs, ys in zip(REAL.values(), x.tolist(), y.tolist(), strict=True)
        ]
    return x, y, exact


@functools.cache
def complex_reference(dtype):
    rng = np.random.default_rng(2)
    limit = [80 if name in COMPLEX[4:10] or name == "exp" else 1e30 for name in COMPLEX]
    z = np.array([samples(rng, -n, n) + 1j * rng.permutation(samples(rng, -n, n)) for n in limit], dtype)
    with mpmath.workprec(400):
        exact = [
            [getattr(mpmath, name)(x) for x in row] for name, row in zip(COMPLEX, z.tolist(), strict=True)
        ]
    return z, exact


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_real_functions_are_within_opencls_limits(device, dtype):
    x, y, exact = real_reference(dtype)
    calls = [f"math.{name}({', '.join('xy'[: len(spec) - 2])})" for name, spec in REAL.items()]
    got = elementwise(device, calls, dtype, x=x, y=y)
    worst = {
        name: max(ulps(value, wanted, dtype) for value, wanted in zip(row, reference, strict=True))
        for name, row, reference in zip(REAL, got, exact, strict=True)
    }
    assert {name: error for name, error in worst.items() if not error <= REAL[name][1]} == {}


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_functions_are_accurate(device, dtype):
    z, exact = complex_reference(dtype)
    got = elementwise(device, [f"cmath.{name}(z)" for name in COMPLEX], dtype, z=z)
    worst = {
        name: max(ulps(value, wanted, dtype) for value, wanted in zip(row, reference, strict=True))
        for name, row, reference in zip(COMPLEX, got, exact, strict=True)
    }
    assert {name: error for name, error in worst.items() if not error <= 16} == {}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("names, arguments", [(UNARY_UFUNCS, "x"), (BINARY_UFUNCS, "x, y")], ids=["1", "2"])
def test_special_values_match_numpy(device, dtype, names, arguments):
    operands = np.array(list(itertools.product(specials(dtype), repeat=len(arguments.split()))), dtype).T
    calls = [f"np.{name}({arguments})" for name in names.split()]
    got = elementwise(device, calls, dtype, x=operands[0], y=operands[-1])
    wrong = []
    with np.errstate(all="ignore"):
        for call, row in zip(calls, got, strict=True):
            wanted = eval(call, {"np": np, "x": operands[0], "y": operands[-1]}).astype(dtype)
            cases = zip(operands.T.tolist(), row, wanted, strict=True)
            wrong += [
                f"{call} at {at}: {value}, not {right}"
                for at, value, right in cases
                if not alike(value, right)
            ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_special_values_and_branch_cuts_match_numpy(device, dtype):
    z = np.array([complex(x, y) for x, y in itertools.product(specials(dtype), repeat=2)], dtype)
    calls = [f"np.{name.replace('a', 'arc', name[0] == 'a')}(z)" for name in COMPLEX]
    got = elementwise(device, calls, dtype, z=z)
    wrong = []
    with np.errstate(all="ignore"):
        for call, row in zip(calls, got, strict=True):
            for at, value, right in zip(z, row, eval(call, {"np": np, "z": z}), strict=True):
                if not NUMPY_2 and "arccosh" in call and at.real == 0 and np.isnan(at.imag):
                    # NumPy 1 gives NaN here for the imaginary part too.
                    continue
                pairs = [(value.real, right.real), (value.imag, right.imag)]
                if not np.isfinite(at) and (np.isnan(at) or np.isnan(right) or right == 0 or "t" in call):
                    # C leaves some of these signs open.
                    pairs = np.abs(pairs)
                # A part that is negligible beside the other may underflow on the way.
                close = np.isfinite(right) and all(np.signbit(a) == np.signbit(b) for a, b in pairs)
                if not (all(alike(a, b) for a, b in pairs) or (close and right != 0 and alike(value, right))):
                    wrong.append(f"{call} at {at}: {value}, not {right}")
    assert not wrong, "\n".join(wrong)


TABLES = {
    "math_on_floats": """
        math.erf(f32(inf)), math.erf(f64(-0.0)), math.erfc(f64(-inf)) => (f32(1), f64(-0.0), f64(2))
        math.gamma(f64(0)), math.gamma(f64(-0.0)), math.gamma(f32(-1)) => (f64(inf), f64(-inf), f32(nan))
        math.gamma(f64(200)), math.lgamma(f64(0)), math.lgamma(f32(-2)) => (f64(inf), f64(inf), f32(inf))
        math.remainder(f64(5), 2), math.remainder(f64(1), 0) => (f64(1), f64(nan))
        math.log(f64(8), 2)                    ~> f64(3)
        getattr(math, "fma")(f64(0.1), 10, -1) => f64(2.0**-54)
        math.hypot(f32(1), 2, f32(2))          ~> f32(3)
        math.hypot(f32(-2))                    => f32(2)
        math.dist((f64(1), 1), (4, f64(5)))    ~> f64(5)
        math.degrees(i32(1))                   ~> math.degrees(1)
        math.modf(f32(-2.5))                   => (f32(-0.5), f32(-2))
        math.modf(f64(-inf))                   => (f64(-0.0), f64(-inf))
        math.frexp(f32(-48))                   => (f32(-0.75), i64(6))
        math.frexp(f64(5e-324))                => (f64(0.5), i64(-1073))
        math.frexp(f32(3e38))                  => (np.frexp(f32(3e38))[0], i64(128))
        math.frexp(f64(0))                     => (f64(0), i64(0))
        math.ldexp(f64(5e-324), i32(2097))     => f64(2.0**1023)
        math.ldexp(f64(1.5), i32(-1074))       => f64(1e-323)
        math.ldexp(f32(1), i64(MAX)), math.ldexp(f32(-3e38), i64(MIN)) => (f32(inf), f32(-0.0))
        math.ulp(f32(1)), math.ulp(f64(0))     => (f32(2**-23), f64(5e-324))
        math.ulp(f64(1.7976931348623157e308))  => f64(2.0**971)
        math.isclose(f64(1), 1 + 1e-10), math.isclose(f64(inf), 1e308) => (True, False)
        math.isclose(f32(0), 1e-3, abs_tol=0.01) => True
    """,
    "math_on_integers": """
        math.gcd(i32(-12), i32(18))            => i64(6)
        math.gcd(u32(12), 18, I(4))            => u32(2)
        math.gcd(u64(2**64 - 1), i8(-5))       => u64(5)
        math.gcd(i64(0), i64(0))               => i64(0)
        math.lcm(i32(4), i32(-6), 10), math.lcm(i32(0), 5) => (i64(60), i64(0))
        math.isqrt(i32(0)), math.isqrt(i32(99)) => (i64(0), i64(9))
        math.isqrt(i64(3037000499**2 - 1))     => i64(3037000498)
        math.isqrt(u64(2**64 - 1))             => i64(2**32 - 1)
        math.factorial(i32(0)), math.factorial(i32(20)) => (i64(1), i64(math.factorial(20)))
        math.comb(i32(66), i32(33)), math.comb(i32(2), 3) => (i64(math.comb(66, 33)), i64(0))
        math.perm(i32(10), i32(3)), math.perm(i32(4)) => (i64(720), i64(24))
        math.isqrt(i32(-1))                    => ValueError
        math.factorial(i32(-1))                => ValueError
        math.factorial(i32(21))                => OverflowError
        math.comb(i32(68), i32(34))            => OverflowError
        pow(i32(2), i32(3), i32(0))            => ValueError
    """,
    "numpy": """
        np.sign(i32(-7)), np.sign(u32(7)), np.square(u8(200)) => (i64(-1), u32(1), i64(40000))
        np.clip(f32(7), 0, 1), np.clip(f32(nan), 0, 1) => (f32(1), f32(nan))
        np.clip(i32(-7), 0, None)              => i32(0)
        np.where(I(0), f32(1), 0.5)            => f32(0.5)
        np.fmin(f32(2), f32(nan)), np.fmin(i32(2), i32(1)) => (f32(2), i32(1))
        np.fmod(i32(-7), i32(2)), np.mod(i32(-7), i32(2)) => (i64(-1), i64(1))
        np.divmod(i32(-7), 2)                  => (i64(-4), i64(1))
        np.reciprocal(i32(-1)), np.reciprocal(i32(2)) => (i64(-1), i64(0))
        np.gcd(i32(12), 18), np.lcm(i32(4), 6) => (i64(6), i64(12))
        np.left_shift(u32(1), 31), np.bitwise_xor(i32(5), 1), np.invert(u8(0)) => (u32(2**31), i64(4), u8(255))
        np.round(f64(1.25), 1), np.round(i32(25), -1) => (f64(1.2), i64(20))
        np.nan_to_num(f32(nan), nan=2), np.nan_to_num(f64(-inf), neginf=-1) => (f32(2), f64(-1))
        np.spacing(f32(-1)), np.sinc(f32(0))   => (f32(-2**-23), f32(1))
        np.sinc(f64(0.5))                      ~> f64(2 / math.pi)
        np.finfo(np.float32).eps, np.finfo(f64(1).dtype).max => (f32(2**-23), np.finfo(float).max)
        np.iinfo(np.int8).min, np.iinfo(np.dtype("uint32")).max => (-128, 2**32 - 1)
        np.ldexp(f32(3), i32(2))               => f32(12)
    """,
    "numpy_on_complex": """
        np.abs(c64(3 + 4j)), np.angle(c128(1j)), np.angle(c64(1j), deg=True) ~> (f32(5), f64(math.pi / 2), f32(90))
        np.conj(c64(1j)), np.square(c64(1 + 1j)) => (c64(complex(0, -1)), c64(2j))
        np.real(c64(1 + 2j)), np.imag(c64(1 + 2j)) => (f32(1), f32(2))
        np.isreal(c64(1)), np.iscomplex(c64(1)), np.isnan(c64(complex(0, nan))) => (True, False, True)
        np.sign(c128(3 + 4j))                  ~> c128(0.6 + 0.8j)
        np.rint(c64(1.5 - 2.5j))               => c64(2 - 2j)
        np.exp2(c128(1 + 2j)), np.log2(c128(1 + 2j)) ~> (np.exp2(1 + 2j), np.log2(1 + 2j))
        np.expm1(c128(1e-20 + 1e-20j))         ~> c128(1e-20 + 1e-20j)
        np.log1p(c128(1e-20 + 1e-20j))         ~> c128(1e-20 + 1e-20j)
        cmath.exp(c128(710 + 0.785j)).real     ~> np.exp(c128(710 + 0.785j)).real
        cmath.cosh(c64(89.5 + 1j)).real        ~> np.cosh(c64(89.5 + 1j)).real
    """,
}
if NUMPY_2:
    TABLES["numpy_2"] = "np.bitwise_count(i32(-7)), np.bitwise_count(u64(2**64 - 1)) => (u8(3), u8(64))"
if sys.version_info >= (3, 15):
    TABLES["python_3_15"] = """
        math.integer.gcd(i32(12), 18)                       => i64(6)
        math.fmax(f32(nan), 2), math.fmin(f64(1), nan)      => (f32(2), f64(1))
        math.signbit(f32(-0.0)), math.signbit(i32(0))       => (True, False)
        math.isnormal(f32(1e-38)), math.isnormal(f64(1e-38)), math.isnormal(f64(inf)) => (False, True, False)
        math.issubnormal(f32(-1e-38)), math.issubnormal(f64(0)) => (True, False)
    """


@pytest.mark.parametrize("table", TABLES)
def test_table(device, table):
    check(device, TABLES[table])
