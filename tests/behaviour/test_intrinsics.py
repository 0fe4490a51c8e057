"""`kernel_api`'s functions on single numbers, and `unroll`."""

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi
from syclone.errors import TypingError


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_bit_counts_and_high_products(device, dtype):
    @sy.kernel
    def apply(item, a, counts, products):
        i = item.get_id(0)
        counts[i, 0], counts[i, 1], counts[i, 2] = kapi.popcount(a[i]), kapi.clz(a[i]), kapi.ctz(a[i])
        products[i, 0], products[i, 1] = kapi.mul_hi(a[i], a[-1 - i]), kapi.mul_hi(a[i], 101)

    info = np.iinfo(dtype)
    edges = np.array([0, 1, 2, 96, info.max, info.min, info.min + 1, info.max // 2 + 1], dtype)
    a = np.concatenate([edges, np.random.default_rng(0).integers(info.min, info.max, 50, dtype), ~edges])
    counts, products = np.zeros((len(a), 3), np.int64), np.zeros((len(a), 2), dtype)
    device.launch(apply, len(a), a, counts, products)
    for x, y, counted, multiplied in zip(a.tolist(), a[::-1].tolist(), counts, products, strict=True):
        bits = x % 2**info.bits
        trailing = (bits & -bits).bit_length() - 1 if bits else info.bits
        assert counted.tolist() == [bits.bit_count(), info.bits - bits.bit_length(), trailing]
        assert multiplied.tolist() == [x * y >> info.bits, x * 101 >> info.bits]


def test_python_ints_have_64_bits(device):
    @sy.kernel
    def constants(n, out):
        for k, x in enumerate((kapi.popcount(-1), kapi.clz(n), kapi.ctz(0), kapi.mul_hi(n, -(2**62)))):
            out[k] = x

    out = np.zeros(4, np.int64)
    device.launch(constants, 1, 12, out)
    assert out.tolist() == [64, 60, 64, -3]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fma_rounds_once_and_rsqrt_keeps_the_type(device, dtype):
    @sy.kernel(contract=False)
    def apply(item, a, out):
        i = item.get_id(0)
        out[0, i], out[1, i] = kapi.fma(a[i], a[i], -(a[i] * a[i])), kapi.rsqrt(a[i] - 1)

    eps = np.finfo(dtype).eps
    a, out = np.array([1 + eps, 1, 0, 4], dtype), np.zeros((2, 4))
    device.launch(apply, 4, a, out)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, [[eps * eps, 0, 0, 0], 1 / np.sqrt(a - 1)])
    assert kapi.fma(a[0], a[0], -(a[0] * a[0])) == eps * eps


def test_unrolled_indices_are_compile_time_values(device):
    @sy.kernel
    def visit(mixed, stop, out):
        for k in kapi.unroll(range(len(mixed) - 1, -1, -1)):
            if k == stop:
                break
            out[k] = len(mixed[k]) + len(kapi.PrivateArray(k, np.int8))

    out = np.zeros(4, np.int64)
    device.launch(visit, 1, ((), (1,), np.zeros(5), (1.5, 2)), 0, out)
    assert out.tolist() == [0, 2, 7, 5]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("unroll(range(n))", "the length of an unrolled loop must be known at compile time"),
        ("unroll(range(10**9))", "takes up to 4096 items"),
        ("unroll(range(-(2**63), 2**63 - 1))", "takes up to 4096 items"),
        ("popcount(1.5)", "`popcount` takes integers, but this is float"),
        ("clz(n > 0)", "`clz` takes integers, but this is bool"),
        ("mul_hi(np.int32(n), np.uint32(n))", "needs one integer type, but these are int32 and uint32"),
        ("fma(1j, 2, 3)", "cannot take a complex number"),
    ],
)
def test_mistakes(expression, message):
    mistaken = sy.kernel.from_source(f"def mistaken(n):\n    {expression}", {**vars(kapi), "np": np})
    with pytest.raises(TypingError, match=message):
        sy.call_kernel(mistaken, sy.Range(1), 3)
