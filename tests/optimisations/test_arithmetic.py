"""Arithmetic that the CPU does in a faster form than was written."""

import math
import re

import numpy as np
import pytest

import syclone as sy

from .inspection import N, has_avx512, run, usual

COUNT = 100_000
FUNCTIONS = {"exp": 1.1, "log": 1, "sin": 1.6, "cos": 1.6, "tanh": 2.7}


def everywhere(dtype):
    """Values of every size and both signs, values near 1, and multiples of a right angle."""
    rng = np.random.default_rng(3)
    bits = rng.integers(0, 256, COUNT * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    near = [rng.uniform(-limit, limit, COUNT) for limit in (1, 9, 120, 760)]
    edges = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan]
    return np.concatenate([bits, *near, np.arange(COUNT) * (np.pi / 2), edges], dtype=dtype)


def written_out(name, *operands):
    """The function's results, from code that does not usually call it."""
    call = f"math.{name}({', '.join('xy'[k] + '[i]' for k in range(len(operands)))})"
    source = f"def apply(item, x, y, out):\n    i = item.get_id(0)\n    out[i] = {call}"
    kernel, out = sy.kernel.from_source(source, {"math": math}), np.zeros_like(operands[0])
    arguments = operands[0], operands[-1], out
    ir = kernel.inspect("ir", out.size, *arguments).split("; for this launch")[1]
    assert f"= {name} " not in usual(ir) or not has_avx512()
    kernel[out.size](*arguments)
    return out


def assert_within(ulps, got, exact):
    rounded = exact.astype(got.dtype)
    finite = np.isfinite(rounded)
    assert np.array_equal(got[~finite], rounded[~finite], equal_nan=True)
    assert (np.signbit(got) == np.signbit(rounded))[finite].all()
    errors = abs(got - exact)[finite] / np.spacing(abs(rounded[finite]))
    assert errors.max() <= (ulps if has_avx512() else 4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
@np.errstate(all="ignore")
def test_functions_that_are_written_out_are_accurate(name, dtype):
    x = everywhere(dtype)
    assert_within(FUNCTIONS[name], written_out(name, x), getattr(np, name)(x.astype(np.longdouble)))


@np.errstate(all="ignore")
def test_float32_erf_and_pow_are_accurate():
    x = everywhere(np.float32)
    assert_within(2, written_out("erf", x), np.array([math.erf(value) for value in x.tolist()]))
    y = np.random.default_rng(4).permutation(x)
    assert_within(0.501, written_out("pow", x, y), x.astype(float) ** y.astype(float))


def test_well_known_values_are_exact():
    for name, x, wanted in ("exp", 1, math.e), ("log", math.e, 1), ("cos", math.pi, -1), ("tanh", 30, 1):
        assert (written_out(name, np.full(64, x, float)) == wanted).all() or not has_avx512()


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_vector_division_is_exact(dtype):
    def divide(item, a, b, out):
        i = item.get_id(0)
        out[0, i], out[1, i] = divmod(a[i], b[i])

    rng, info = np.random.default_rng(2), np.iinfo(dtype)
    a, b = rng.integers(info.min, info.max, (2, N), dtype, endpoint=True)
    b = (b >> rng.integers(0, info.bits, N).astype(dtype)) | dtype(1)
    a[::4] -= a[::4] % b[::4]
    out = np.zeros((2, N), dtype)
    assert re.search(r"x8 = (udiv|floordiv)", run(divide, N, a, b, out))
    assert (out == np.divmod(a, b)).all()


def test_quotients_are_exact_on_both_sides_of_what_floats_hold():
    def divide(item, a, b, out):
        i = item.get_id(0)
        out[0, i], out[1, i] = divmod(a[i], b[i])

    edges = [
        sign * (2**bits + step) for bits in (1, 26, 51, 52, 53, 62) for step in (-1, 0, 1) for sign in (1, -1)
    ]
    for dtype in np.int64, np.uint64:
        a, b = (side.ravel().astype(dtype) for side in np.meshgrid(edges, edges))
        out = np.zeros((2, a.size), dtype)
        run(divide, a.size, a, b, out)
        assert (out == np.divmod(a, b)).all()


def test_a_divisor_that_changes_on_each_pass_divides_as_a_float():
    def divisors(item, a, out):
        i = item.get_id(0)
        for d in range(1, 100):
            out[i] += a[i] % d == 0

    a, out = np.arange(N) * 3**30, np.zeros(N, np.int64)
    assert "fdiv" in run(divisors, N, a, out) or not has_avx512()
    assert (out == (a[:, None] % np.arange(1, 100) == 0).sum(1)).all()


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.int32, np.uint8])
def test_loops_that_count_bits_become_instructions(dtype):
    def count(item, a, out):
        i = item.get_id(0)
        x, y, cleared, length, ones = a[i], a[i], 0, 0, 0
        while x:
            x &= x - 1
            cleared += 1
        while y > 0:
            ones += int(y & 1)
            length += 1
            y >>= 1
        out[0, i], out[1, i], out[2, i], out[3, i] = cleared, length, ones, y

    limits, out = np.iinfo(dtype), np.zeros((4, N), np.int64)
    a = np.random.default_rng(5).integers(limits.min, limits.max, N, dtype, endpoint=True)
    a[:3] = 0, limits.min, limits.max
    assert "poll" not in run(count, N, a, out)
    wanted = [
        ((x % 2**64).bit_count(), max(x, 0).bit_length(), max(x, 0).bit_count(), min(x, 0))
        for x in a.tolist()
    ]
    assert (out.T == wanted).all()


def test_shifting_a_negative_integer_still_never_ends():
    def length(item, a):
        x, bits = a[0], 0
        while x:
            x >>= 1
            bits += 1
        a[0] = bits

    a = np.array([1000])
    ir = run(length, 1, a)
    assert "while true" in ir and "leadingzeros" in ir
    assert a[0] == 10
