"""The type and value of every kind of operation. `tables.py` explains the notation."""

import itertools

import numpy as np
import pytest

import syclone as sy

from .tables import check, elementwise, identical

TABLES = {
    "small_integers_compute_in_int64": """
        u8(200) + u8(100)            => i64(300)
        u8(1) - u8(2)                => i64(-1)
        u16(65535) * u16(65535)      => i64(4294836225)
        i8(-128) * i8(-1)            => i64(128)
        i32(2**31 - 1) + i32(1)      => i64(2**31)
        i32(46341) * i32(46341)      => i64(2147488281)
        i32(-2**31) - 1              => i64(-2**31 - 1)
        i32(-2**31) // i32(-1)       => i64(2**31)
        i16(3) + I(4)                => i64(7)
        u8(3) - 1000                 => i64(-997)
        i64(MAX) + 1                 => i64(MIN)
        i64(2**32) * i64(2**32)      => i64(0)
        -u8(5)                       => i64(-5)
        -i8(-128)                    => i64(128)
        +u8(5)                       => i64(5)
        abs(i32(-2**31))             => i64(2**31)
        abs(i64(MIN))                => i64(MIN)
        u8(0xF0) & i8(-1)            => i64(0xF0)
        i8(-2) | u16(1)              => i64(-1)
        i32(5) ^ 1                   => i64(4)
        ~i8(5)                       => i64(-6)
        ~u8(5)                       => u8(250)
        ~u16(5)                      => u16(65530)
    """,
    "bools": """
        b8(True) + b8(True)          => i64(2)
        b8(False) - b8(True)         => i64(-1)
        b8(True) * 7                 => i64(7)
        u32(5) - (True + 8)          => i64(-4)
        -b8(True)                    => i64(-1)
        b8(True) & b8(False)         => False
        b8(True) | b8(False)         => True
        b8(True) ^ b8(True)          => False
        b8(True) & i32(3)            => i64(1)
        b8(True) << 4                => i64(16)
        ~b8(True)                    => False
        ~b8(False)                   => True
        not i32(0)                   => True
        not f32(nan)                 => False
        b8(True) * f32(2.5)          => f32(2.5)
        bool(f64(-0.0))              => False
        bool(i64(2**40))             => True
        bool(c64(1j))                => True
        np.bool_(f32(0.25))          => True
    """,
    "uint32_wraps": """
        u32(2**32 - 1) + u32(2)      => u32(1)
        u32(1) - u32(2)              => u32(2**32 - 1)
        u32(0x9E3779B9) * 0x85EBCA6B => u32(0x9E3779B9 * 0x85EBCA6B % 2**32)
        u32(1) - I(2)                => u32(2**32 - 1)
        7 - u32(9)                   => u32(2**32 - 2)
        u32(2**32 - 1) // 2          => u32(2**31 - 1)
        u32(2**32 - 1) % u32(10)     => u32(5)
        u32(3) ** 21                 => u32(3**21 % 2**32)
        u32(3) ** i32(21)            => i64(3**21)
        -u32(1)                      => u32(2**32 - 1)
        ~u32(0)                      => u32(2**32 - 1)
        abs(u32(2**31))              => u32(2**31)
        u32(2**32 - 1) + i32(2)      => i64(2**32 + 1)
        u32(1) - u8(2)               => i64(-1)
        u32(1) + b8(True)            => i64(2)
        u32(1) << i64(31)            => u32(2**31)
        u32(3) << 31                 => u32(2**31)
        i8(1) << u32(40)             => i64(2**40)
        u32(5) > -1                  => True
        u32(5) == I(2**32 + 5)       => False
        u32(5) + -1                  => OverflowError
        u32(5) * 2**32               => OverflowError
        u32(5) + I(-1)               => OverflowError
        I(2**32) & u32(5)            => OverflowError
    """,
    "uint64_absorbs_integers": """
        u64(1) + i64(-2)             => u64(2**64 - 1)
        u64(1) - 2                   => u64(2**64 - 1)
        u64(5) * I(-1)               => u64(2**64 - 5)
        u64(2**64 - 1) // i8(2)      => u64(2**63 - 1)
        u64(2**64 - 1) % u32(10)     => u64(5)
        u64(2**63) >> 63             => u64(1)
        -u64(1)                      => u64(2**64 - 1)
        ~u64(1)                      => u64(2**64 - 2)
        i64(3) * 0x9E3779B97F4A7C15  => u64(3 * 0x9E3779B97F4A7C15 % 2**64)
        I(2**63) + 1                 => u64(2**63 + 1)
    """,
    "integer_comparisons_are_exact": """
        u16(40000) < 5               => False
        i32(-1) < u32(5)             => True
        i64(-1) < u64(0)             => True
        i64(-1) == u64(2**64 - 1)    => False
        u64(2**63) > i64(MAX)        => True
        u64(2**53 + 1) != i64(2**53) => True
        u64(0) >= -1                 => True
        i64(MAX) < 2**63             => True
        u8(255) == i8(-1)            => False
        b8(True) == 1                => True
    """,
    "python_ints": """
        I(5) + 2                     => 7
        I(5) * I(-3)                 => -15
        I(MAX) + 1                   => MIN
        2**100 // 2**98              => 4
        (1 << 64) - 1 & 255          => 255
        1 << I(40)                   => 2**40
        -I(5)                        => -5
        f64(1) * 2**100              => f64(2.0**100)
        int(I(5))                    => i64(5)
    """,
    "python_floats_are_weak": """
        f32(3) * 0.1                 => f32(3) * f32(0.1)
        F(0.1) * f32(3)              => f32(3) * f32(0.1)
        f64(3) * 0.1                 => f64(3 * 0.1)
        F(0.1) + 0.2                 => 0.1 + 0.2
        (F(1e8) + 1.0 - 1e8) * f32(1) => f32(1)
        i32(1) / i32(3)              => 1 / 3
        u64(2**64 - 1) / u8(2)       => 2.0**63
        i32(1) / 3 * f32(1)          => f32(1 / 3)
        i64(3) * 0.5                 => 1.5
        f32(0.1) == 0.1              => True
        np.float64(f32(0.1)) == 0.1  => False
        f32(1) + f64(1e-10)          => f64(1 + 1e-10)
        float(f32(0.1))              => f64(f32(0.1))
        float(i32(3)) * f32(2)       => f64(6)
        math.sqrt(f32(4))            => f32(2)
        math.sqrt(f64(4))            => f64(2)
        math.sqrt(i32(4))            => 2.0
        math.sqrt(F(4.0))            => 2.0
        math.pow(i32(2), i32(-1))    => 0.5
    """,
    "an_integer_takes_the_floats_type": """
        i64(2**24 + 1) + f32(0)      => f32(2**24)
        u64(2**64 - 1) * f32(1)      => f32(2.0**64)
        i32(3) * f64(0.5)            => f64(1.5)
        I(3) / f32(2)                => f32(1.5)
        i64(2**24 + 1) == f32(2**24) => True
        np.float32(i64(2**60 + 2**36 + 1)) => f32(2.0**60 + 2.0**37)
        np.float32(u64(2**63 + 2**39 + 1)) => f32(2.0**63 + 2.0**40)
    """,
    "float16_is_for_storage": """
        f16(1.5)                     => f16(1.5)
        f16(2048) + f16(1)           => f32(2049)
        f16(60000) * 2               => f32(120000)
        -f16(1)                      => f32(-1)
        math.sqrt(f16(4))            => f32(2)
        f16(1) + f64(1)              => f64(2)
        f16(6e-8) * 1                => f32(f16(6e-8))
        np.float16(f32(2049))        => f16(2048)
        np.float16(f32(1e6))         => f16(inf)
        np.float16(f64(1 + 2**-11 + 2**-40)) => f16(1 + 2**-10)
        np.float16(i32(-3))          => f16(-3)
        np.float16(f32(nan))         => f16(nan)
    """,
    "division_and_shifts_are_pythons": """
        i32(-7) // i32(2)            => i64(-4)
        i32(7) // -2                 => i64(-4)
        i32(-7) % 4                  => i64(1)
        i32(7) % i32(-4)             => i64(-1)
        divmod(i64(-7), i64(2))      => (i64(-4), i64(1))
        i64(MIN) // i64(-1)          => i64(MIN)
        i64(MIN) % i64(-1)           => i64(0)
        f64(-7.5) // 2               => f64(-4)
        f32(-7.5) % 2                => f32(0.5)
        f64(1) // 0.1                => f64(9)
        f64(4) % -2                  => f64(-0.0)
        divmod(f32(7.5), f32(-2))    => (f32(-4), f32(-0.5))
        i32(-7) >> 1                 => i64(-4)
        i32(1) << i32(40)            => i64(2**40)
        i64(1) << i32(63)            => i64(MIN)
        i64(1) << i32(64)            => i64(0)
        i64(5) >> i32(64)            => i64(0)
        i64(-5) >> i64(2**40)        => i64(-1)
        u32(5) << i32(32)            => u32(0)
        u32(2**31) >> u64(2**63)     => u32(0)
        u64(2**63) >> 64             => u64(0)
    """,
    "powers": """
        i64(3) ** 39                 => i64(3**39)
        i64(3) ** i64(39)            => i64(3**39)
        i64(3) ** i64(41)            => i64((3**41 + 2**63) % 2**64 - 2**63)
        i32(-2) ** u8(3)             => i64(-8)
        i32(0) ** i32(0)             => i64(1)
        pow(u64(2), i32(63))         => u64(2**63)
        f32(1.1) ** 2                => f32(1.1) * f32(1.1)
        f32(1.1) ** 3                => f32(1.1) * f32(1.1) * f32(1.1)
        f64(1.1) ** 4                => f64((1.1 * 1.1) * (1.1 * 1.1))
        f32(4) ** 0.5                ~> f32(2)
        f64(2) ** i32(-2)            ~> f64(0.25)
        2.0 ** i32(10)               ~> 1024.0
        f64(-8) ** 0.5               => f64(nan)
        pow(i64(3), i64(200), 1000003)          => i64(pow(3, 200, 1000003))
        pow(i64(-3), i64(99), i64(2**61 - 1))   => i64(pow(-3, 99, 2**61 - 1))
        pow(base=i64(3), exp=2, mod=None)       => i64(9)
        pow(i64(3), i64(5), i64(-7))            => i64(-2)
    """,
    "rounding_gives_integers": """
        math.floor(f32(-2.5))        => i64(-3)
        math.ceil(f64(-2.5))         => i64(-2)
        math.trunc(F(-2.5))          => i64(-2)
        math.floor(i64(2**53 + 1))   => i64(2**53 + 1)
        round(f32(2.5))              => i64(2)
        round(f64(3.5))              => i64(4)
        round(f64(-0.5))             => i64(0)
        np.floor(f32(-2.5))          => f32(-3)
        np.rint(f64(-0.5))           => f64(-0.0)
        round(f64(2.675), 2)         => f64(2.67)
        round(f64(0.285), I(2))      => f64(round(0.285, 2))
        round(f64(0.125), 2)         => f64(0.12)
        round(f64(1250), -2)         => f64(1200)
        round(f64(1e300), 400)       => f64(1e300)
        round(f32(1.25), 1)          => f32(1.2)
        round(i32(-1350), -2)        => i64(-1400)
        round(i32(1250), 1)          => i64(1250)
    """,
    "casts": """
        np.int8(i32(200))            => i8(-56)
        np.uint8(i32(-1))            => u8(255)
        np.uint32(i64(-1))           => u32(2**32 - 1)
        np.uint64(i8(-1))            => u64(2**64 - 1)
        np.int64(u32(2**32 - 1))     => i64(2**32 - 1)
        np.int32(f32(-2.9))          => i32(-2)
        np.uint8(f32(-0.5))          => u8(0)
        np.uint8(f64(255.9))         => u8(255)
        np.int32(f64(-2**31 - 0.5))  => i32(-2**31)
        np.uint32(f32(3e9))          => u32(3000000000)
        np.uint64(f64(1.5e19))       => u64(15000000000000000000)
        int(f64(-2.0**63))           => i64(MIN)
        int(b8(True))                => i64(1)
        sy.float32(f64(0.1))         => f32(0.1)
        sy.int16(I(70000))           => i16(70000 - 65536)
        np.float32(f64(1e300))       => f32(inf)
        np.float32(b8(True))         => f32(1)
        np.float64(u64(2**64 - 1))   => f64(2.0**64)
        f32(1).view(np.uint32)       => u32(0x3F800000)
        u64(0x4000000000000000).view(np.float64) => f64(2)
        i8(-1).view(np.uint8)        => u8(255)
        f16(1).view(np.uint16)       => u16(0x3C00)
    """,
    "floats_follow_ieee": """
        f32(1) / f32(0)              => f32(inf)
        f64(-1) / 0                  => f64(-inf)
        i32(1) / i32(0)              => inf
        F(0.0) / F(0.0)              => nan
        f64(1) // 0.0                => f64(inf)
        f64(1) % 0.0                 => f64(nan)
        math.sqrt(f32(-1))           => f32(nan)
        math.log(f64(0))             => f64(-inf)
        math.exp(f32(100))           => f32(inf)
        math.acos(F(2.0))            => nan
        f32(1e-40) * 0.5             => f32(1e-40) * f32(0.5)
        f32(-0.0) + 0                => f32(0)
        f32(inf) * 0                 => f32(nan)
        0 - f32(0)                   => f32(0)
        -f32(0)                      => f32(-0.0)
        abs(f64(-0.0))               => f64(0)
        f32(nan) == f32(nan)         => False
        f32(nan) != f32(nan)         => True
        not f32(nan) < 1             => True
        f32(1e8) + 1 - f32(1e8)      => f32(0)
        f32(5) / 3                   => f32(5) / f32(3)
    """,
    "min_and_max": """
        min(f32(nan), f32(1))        => f32(nan)
        min(f32(1), f32(nan))        => f32(1)
        max(f64(nan), 1)             => f64(nan)
        max(1, f64(nan))             => f64(1)
        max(f32(-0.0), f32(0))       => f32(-0.0)
        np.minimum(f32(1), f32(nan)) => f32(nan)
        np.maximum(f32(nan), 1)      => f32(nan)
        np.fmax(f32(nan), 1)         => f32(1)
        max(f32(1), 2.5, i32(2))     => f32(2.5)
        min((i32(4), i32(-2), i32(3))) => i32(-2)
        min(i32(-1), u32(5))         => i64(-1)
        max(u8(200), u16(5))         => u16(200)
        min(u64(2**63), i64(-1))     => i64(-1)
        max(u64(2**63), i64(-1))     => u64(2**63)
    """,
    "paths_meet_without_loss": """
        f32(1) if I(0) else 0.1      => f32(0.1)
        f32(1) if I(0) else 1e300    => f64(1e300)
        f32(1) if I(0) else F(0.1)   => f64(0.1)
        f32(0.1) if I(1) else f64(1) => f64(f32(0.1))
        i32(2**24 + 1) if I(1) else f32(1) => f64(2**24 + 1)
        u8(1) if I(0) else 200       => u8(200)
        u8(1) if I(0) else 300       => i64(300)
        u32(1) if I(0) else 7        => u32(7)
        u32(1) if I(0) else -1       => i64(-1)
        u32(2**32 - 1) if I(1) else i8(-1) => i64(2**32 - 1)
        u8(200) if I(1) else u32(1)  => u32(200)
        u64(1) if I(0) else 5        => u64(5)
        1 if I(1) else 2.5           => 1.0
        I(0) or f32(2.5)             => f64(2.5)
        i32(3) and i32(4)            => i32(4)
        (f32(1), f64(2))[I(0)]       => f64(1)

        x = f32(1)
        if I(0): x = f64(2)
        x => f64(1)

        x = 0
        if I(0): x = f32(2)
        x => f32(0)

        x = i32(1); x = x + 0.5; x = np.float32(x)
        x => f32(1.5)

        x = f32(1)
        for _ in range(I(2)): x = x + f64(2**-30)
        x => f64(1 + 2**-29)

        if I(1): return f32(0.5)
        f64(1) => f64(0.5)

        pair = (i32(1), f32(2))
        if I(0): pair = (i64(1), 0.5)
        pair => (i64(1), f32(2))
    """,
    "accumulators": """
        total = 0.0
        for _ in range(I(2)): total += f32(2**24); total += f32(1)
        total => f64(2**25 + 2)

        total = 0
        for _ in range(I(3)): total += u32(2**31)
        total => i64(6442450944)

        total = 0
        for _ in range(I(3)): total += u64(2**62)
        total => u64(3 * 2**62)

        total = 0
        for _ in range(I(2)): total = total + f32(0.25)
        total => f64(0.5)

        total = 1.0
        for _ in range(I(0)): total *= f32(2)
        total => f64(1)

        total = np.float32(0)
        for _ in range(I(2)): total += f32(2**24); total += 1
        total => f32(2**25)

        h = np.uint32(2166136261)
        for _ in range(I(2)): h = (h ^ 7) * 16777619
        h => u32((((2166136261 ^ 7) * 16777619 % 2**32) ^ 7) * 16777619 % 2**32)

        total = i8(100)
        for _ in range(I(3)): total += total
        total => i64(800)
    """,
    "complex_numbers": """
        c64(1 + 2j) + c64(3 - 1j)    => c64(4 + 1j)
        c64(1 + 2j) * c64(3 - 1j)    => c64(5 + 5j)
        c128(5 + 5j) / c128(3 - 1j)  ~> c128(1 + 2j)
        c64(3e38 + 3e38j) / c64(3e38 + 3e38j) => c64(1)
        c128(1e-300j) / c128(1e-300) => c128(1j)
        c128(1 + 1j) / c128(0)       => c128(complex(inf, inf))
        c64(1 + 2j) - 1              => c64(2j)
        c64(1j) * 0.5                => c64(0.5j)
        c64(1j) + f64(1)             => c128(1 + 1j)
        f32(2) * 1j                  => c64(2j)
        i32(2) * C(1j)               => 2j
        -c64(1 - 2j)                 => c64(-1 + 2j)
        c128(1 + 1j) ** 2            => c128(2j)
        c64(1 + 1j) ** i32(-2)       ~> c64(-0.5j)
        c128(1 + 2j) ** c128(0.5 - 1j) ~> c128((1 + 2j) ** (0.5 - 1j))
        c128(-4) ** 0.5              ~> c128(2j)
        c128(0) ** c128(2.5)         => c128(0)
        abs(c64(3e30 + 4e30j))       ~> f32(5e30)
        c64(1 + 2j).real, c128(1 + 2j).imag => (f32(1), f64(2))
        c64(1 + 2j).conjugate()      => c64(1 - 2j)
        complex(f32(1), f32(2))      => c64(1 + 2j)
        complex(f64(1), 2)           => c128(1 + 2j)
        np.complex64(c128(0.1j))     => c64(0.1j)
        c64(2) == 2, c64(2j) != c128(2j) => (True, False)
        cmath.sqrt(c64(-4))          => c64(2j)
        cmath.sqrt(F(-4.0))          => 2j
        cmath.polar(c128(2j))        ~> (f64(2), f64(math.pi / 2))
        cmath.rect(f32(2), 0.5)      ~> c64(cmath.rect(2, 0.5))
        cmath.log(c128(8j), 2)       ~> c128(cmath.log(8j, 2))
        cmath.isnan(c64(complex(1, nan))), cmath.isinf(c64(1)), cmath.isfinite(f32(1)) => (True, False, True)
        cmath.isclose(c128(1j), c128(1e-12 + 1j)) => True
    """,
}


@pytest.mark.parametrize("table", TABLES)
def test_table(device, table):
    check(device, TABLES[table])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_division_matches_python_at_the_edges(device, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [low, low + 1, -1000003, -8, -7, -1, 1, 2, 7, 64, 2**24 + 1, high - 1, high]
    pairs = list(itertools.product([0, *values], values))
    x, y = np.array(pairs, dtype).T
    expressions = ["x // y", "x % y", "x // 7", "x % 7", "x // -8", "x % -8", "x // 64", "x % 64", "x >> 3"]
    got = elementwise(device, expressions, np.int64, x=x, y=y)
    for expression, row in zip(expressions, got, strict=True):
        wanted = [(eval(expression, {"x": a, "y": b}) + 2**63) % 2**64 - 2**63 for a, b in pairs]
        assert row.tolist() == wanted, expression


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_basic_float_operations_are_correctly_rounded(device, dtype):
    rng = np.random.default_rng(0)
    special = [
        0.0,
        -0.0,
        1.0,
        -3.0,
        0.1,
        np.inf,
        -np.inf,
        np.nan,
        np.finfo(dtype).max,
        np.finfo(dtype).tiny / 8,
    ]
    random = rng.normal(size=(150, 2)) * 10.0 ** rng.integers(-6, 6, (150, 2))
    x, y = np.array([*itertools.product(special, special), *random], dtype).T
    expressions = ["x + y", "x - y", "x * y", "x / y", "x / 3", "np.sqrt(x)", "x // y", "x % y"]
    got = elementwise(device, expressions, dtype, x=x, y=y)
    with np.errstate(all="ignore"):
        for expression, row in zip(expressions, got, strict=True):
            wanted = eval(expression, {"np": np, "x": x, "y": y})
            wrong = [case for case in zip(x, y, row, wanted, strict=True) if not identical(*case[2:])]
            assert not wrong, expression


def test_without_contraction_a_product_is_rounded(device):
    @sy.kernel(contract=False)
    def residual(item, a, n, out):
        i = item.get_id(0)
        out[0, i] = a[0, i] * a[1, i] - a[2, i]
        total = -a[2, i]
        for k in range(n):
            total += (k + a[0, i]) * a[1, i]
        out[1, i] = total

    a = np.random.default_rng(0).random((3, 37), np.float32)
    a[2] = a[0] * a[1]
    out = np.ones((2, 37), np.float32)
    device.launch(residual, 37, a, 1, out)
    assert not out.any()


def test_a_sum_is_not_reassociated_unless_asked(device):
    def total(a, out):
        result = a.dtype.type(0)
        for x in a:
            result += x
        out[0] = result

    a = np.random.default_rng(0).random(1000, np.float32)
    strict, fast = np.zeros(1, np.float32), np.zeros(1, np.float32)
    device.launch(sy.kernel(total), 1, a, strict)
    device.launch(sy.kernel(total, fastmath=True), 1, a, fast)
    assert strict[0] == np.cumsum(a)[-1]
    assert fast[0] == pytest.approx(strict[0], rel=1e-4)
