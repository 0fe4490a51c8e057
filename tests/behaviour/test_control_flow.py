"""Statements. Most tests run a kernel whose items diverge, and compare it with plain Python."""

import math

import numpy as np
import pytest

import syclone as sy

from .tables import check

index = "a global with the name of a loop variable"


def branches(n):
    if n % 2 == 0:
        if n % 3 == 0:
            return 1
        result = 2
    elif 5 < n <= 11 or n in (1, 17):
        result = 3
    elif not n > 20 and n not in (3, 13):
        result = 4
    else:
        result = 5
    return result * 10 if n else -1


def collatz(n):
    steps = 0
    n += 1
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def ranges(n):
    total = 0
    for k in range(n):
        total += k
    for k in range(2, n, 3):
        total += 100 * k
    for k in range(n, -3, -2):
        total += 10_000 * k
    for k in reversed(range(1, n, 4)):
        total = total * 3 + k
    for k in range(n, 0, n % 3 * 2 - 3):
        total += k
    return total


def loop_else(n):
    for divisor in range(2, n):
        if n % divisor == 0:
            break
    else:
        divisor = -1
    k = 0
    while k < 6:
        k += 1
        if k == n:
            break
    else:
        k = 100
    return divisor * 1000 + k


def nested_exits(n):
    total = 0
    for a in range(8):
        if a == n % 5:
            continue
        for b in range(a):
            if b > n % 4:
                break
            if (a + b) % 3 == 0:
                continue
            if a * b == n:
                return -total
            total += a * b + 1
        else:
            total += 1000
            if n % 7 == a:
                break
            continue
        total += 7
    return total


def endless_until_return(n):
    k = 0
    while True:
        k += 3
        if k > n:
            return k


def loop_variables(n):
    index = -1
    for index in range(n % 4):
        pass
    total = index
    limit = n
    for k in range(limit):
        # Neither changes how many times the loop runs.
        limit -= 1
        k += 5
        total += k
    return total


def tuples_in_loops(n):
    total = 0
    for k, (weight, offset) in enumerate(((2, n), (3, 1), (n, n)), 1):
        if offset == 9:
            break
        if weight == 4:
            continue
        total += k * weight + offset
    for a, b in zip(reversed((1, n, 3)), range(n), strict=False):
        total = total * 2 + a * b
    return total


def assignments(n):
    a = b = n + 1
    c: int = a * b
    (a, b), d = (b + 1, a), c
    first, *middle, last = a, b, c, d
    for _ in range(n % 5):
        first, last = last, first + last
    c //= 2
    c <<= 3
    c ^= 5
    c %= 1001
    if (half := n // 2) > 3:
        c -= half
    return first + 3 * last + middle[0] + len(middle) + c


def short_circuits(n):
    divisor = n % 3
    first = divisor != 0 and 12 // divisor > 6
    second = divisor == 0 or 12 % divisor == 0
    third = 0 < divisor < 12 // divisor
    return first + 2 * second + 4 * third + 8 * (divisor and n) + 1000 * (divisor or n)


def assigned_later_in_the_loop(n):
    total = 0
    for k in range(n):
        if k > 0:
            total += previous * k  # noqa: F821
        total += before if k > 1 else 1  # noqa: F821
        while k > 0 and previous > 3:  # noqa: F821
            previous -= 4  # noqa: F821
        if k > 0:
            before = previous  # noqa: F841
        previous = k * k
    return total


def in_ranges(n):
    return (n in range(7)) + 2 * (n in range(60, 5, -9)) + 4 * (n - 9 not in range(-4, n // 2, 3))


def near_the_limits_of_int64(n):
    total = 0
    for k in range(2**63 - 1 - n, 2**63 - 1, 5):
        total += k % 7
    for k in range(-(2**63) + n, -(2**63), -4):
        total += k % 5
    for k in range(-(2**62) - n, 2**62 + 9, 2**62):
        total += k % 3
    return total


@pytest.mark.parametrize(
    "function",
    [
        branches,
        collatz,
        ranges,
        loop_else,
        nested_exits,
        endless_until_return,
        loop_variables,
        tuples_in_loops,
        assignments,
        short_circuits,
        assigned_later_in_the_loop,
        in_ranges,
        near_the_limits_of_int64,
    ],
)
def test_agrees_with_python(device, function):
    helper = sy.device_func(function)

    @sy.kernel
    def apply(item, out):
        i = item.get_id(0)
        out[i] = helper(i)

    out = np.zeros(71, np.int64)
    device.launch(apply, out.size, out)
    assert out.tolist() == [function(n) for n in range(out.size)]


def test_a_kernel_can_return_early(device):
    @sy.kernel
    def mark(item, out):
        i = item.get_id(0)
        if i >= len(out):
            return
        for k in range(4):
            if k == i % 6:
                return
            out[i] += 1

    out = np.zeros(37, np.int32)
    device.launch(mark, 64, out)
    assert out.tolist() == [min(i % 6, 4) for i in range(37)]


def test_loops_over_arrays(device):
    @sy.kernel
    def walk(item, a, b, out):
        i = item.get_id(0)
        for x in a[i]:
            out[i, 0] += x
        for k, (x, y) in enumerate(zip(reversed(a[i]), b, strict=False)):
            out[i, 1] += k * x * y
        for row in a:
            out[i, 2] += row[i % 5]

    a, b, out = np.arange(35).reshape(7, 5), np.array([2, 3, 5]), np.zeros((7, 3), np.int64)
    device.launch(walk, 7, a, b, out)
    np.testing.assert_array_equal(out[:, 0], a.sum(axis=1))
    np.testing.assert_array_equal(out[:, 1], a[:, :1:-1] @ (np.arange(3) * b))
    np.testing.assert_array_equal(out[:, 2], a.sum(axis=0)[np.arange(7) % 5])


def test_builtins_over_arrays(device):
    @sy.device_func
    def summary(row):
        return sum(row), sum(row, 0.5), math.prod(row), min(row), max(row), any(row), all(row), 2 in row

    @sy.kernel
    def summarise(item, a, out):
        i = item.get_id(0)
        for k, value in enumerate(summary(a[i])):
            out[i, k] = value

    a, out = np.random.default_rng(0).integers(-1, 3, (40, 3)).astype(np.float32), np.zeros((40, 8))
    device.launch(summarise, 40, a, out)
    assert out.tolist() == [list(summary.py_func(row)) for row in a.tolist()]
    with pytest.raises(ValueError, match="empty"):
        device.launch(summarise, 40, np.zeros((40, 0), np.float32), out)


def test_evaluation_goes_from_left_to_right(device):
    @sy.device_func
    def note(log, digit):
        log[0] = log[0] * 10 + digit
        return digit

    @sy.kernel
    def order(log, out):
        out[note(log, 3)] = note(log, 1) + note(log, 2)
        out[note(log, 4)] += note(log, 5)
        if note(log, 6) < note(log, 7) < note(log, 1) < note(log, 9):
            out[0] = 1

    log, out = np.zeros(1, np.int64), np.zeros(5, np.int64)
    device.launch(order, 1, log, out)
    assert log[0] == 12345671
    assert out.tolist() == [0, 0, 0, 3, 5]


def test_tuples(device):
    check(
        device,
        """
        t = (i32(1), f32(2), (u8(3), 4))
        t[1], t[-1][0], len(t) + i8(0) => (f32(2), u8(3), i64(3))

        (10, 20, 30)[i32(-1)] + i8(0)          => i64(30)
        ((i8(1), i8(2)) + (i8(3),))[1:]        => (i8(2), i8(3))
        (i8(1), i8(2), i8(3))[::-1]            => (i8(3), i8(2), i8(1))
        (i32(1), 2) == (1, f32(2)), (i32(1), 2) != (1, 3) => (True, True)
        i32(2) in (1, f32(2)), f32(nan) in (1, 2), i32(2) not in () => (True, False, True)
        max(*(i32(1), i32(5)))                 => i32(5)

        sum((i8(100), i8(100))), math.prod((f32(2), 3)) => (i64(200), f32(6))

        for x, k in zip((f32(0.1), f64(1)), range(I(1))): pass
        x => f64(f32(0.1))

        for pair in zip((1, 2), range(I(3)), strict=True): pass
        0 => ValueError

        total = f32(0)
        for x in (i32(1), f32(0.5), True): total += x
        total => f32(2.5)
        """,
    )
