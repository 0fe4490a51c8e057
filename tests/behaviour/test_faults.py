"""Each fault raises, says where, touches nothing else, and leaves the device usable."""

import inspect
import math
import re

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi
from syclone.errors import BarrierError, LaunchError, SycloneError

from .tables import check

TABLES = {
    "integers": """
        i32(1) // i32(0)             => ZeroDivisionError
        i64(1) % I(0)                => ZeroDivisionError
        u32(1) // u32(0)             => ZeroDivisionError
        u64(1) % b8(False)           => ZeroDivisionError
        divmod(i32(1), 0)            => ZeroDivisionError
        i32(1) << i32(-1)            => ValueError
        u64(1) >> I(-1)              => ValueError
        i32(2) ** i32(-1)            => ValueError

        for _ in range(0, 5, i32(0)): pass
        0 => ValueError
    """,
    "floats_made_integers": """
        int(f32(nan))                => ValueError
        np.uint8(F(nan))             => ValueError
        math.floor(f64(nan))         => ValueError
        int(f32(inf))                => OverflowError
        round(f64(-inf))             => OverflowError
        int(f64(2.0**63))            => OverflowError
        math.ceil(f32(1e19))         => OverflowError
        np.int32(f32(2.0**31))       => OverflowError
        np.int32(f64(-2.0**31 - 1))  => OverflowError
        np.uint8(f32(256))           => OverflowError
        np.uint32(f64(-1))           => OverflowError
        np.uint64(f32(2.0**64))      => OverflowError
        np.int8(f16(128))            => OverflowError

        p = kapi.PrivateArray(1, np.int16); p[0] = f32(40000)
        0 => OverflowError
    """,
    "indices": """
        kapi.PrivateArray(4, np.int8, True)[i32(4)]              => IndexError
        kapi.PrivateArray(4, np.int8, True)[i32(-5)]             => IndexError
        kapi.PrivateArray(4, np.int8, True)[u64(2**64 - 1)]      => IndexError
        kapi.PrivateArray(4, np.int8, True)[i64(2**32)]          => IndexError
        kapi.PrivateArray(4, np.int8, True)[i64(MIN)]            => IndexError
        kapi.PrivateArray((3, 4), np.int8, True)[0, i32(4)]      => IndexError
        len(kapi.PrivateArray((3, 4), np.int8, True)[i32(3)])    => IndexError
        kapi.PrivateArray(4, np.int8, True)[1:3][i32(2)]         => IndexError
        len(kapi.PrivateArray(4, np.int8, True)[:: I(0)])        => ValueError
        (1, 2, 3)[I(3)]                                          => IndexError
    """,
    "statements": """
        if I(0): x = 1
        x => UnboundLocalError

        for k in range(I(0)): pass
        k => UnboundLocalError

        for k in range(I(2)):
            if k == 0: y = x
            x = 1
        0 => UnboundLocalError

        y = x + 1; x = 0
        y => UnboundLocalError

        while x: x = 0
        0 => UnboundLocalError

        np.iinfo(np.float32).max + 1 => ValueError

        assert i32(1) > 2
        0 => AssertionError

        if b8(True): raise KeyError
        0 => KeyError

        if b8(True): raise StopIteration("no special meaning")
        0 => StopIteration
    """,
}


@pytest.mark.parametrize("table", TABLES)
def test_table(device, table):
    check(device, TABLES[table])


def line_of(function, text):
    lines, first = inspect.getsourcelines(function.py_func)
    return first + next(k for k, line in enumerate(lines) if text in line)


@sy.device_func
def fetch(a, row, column):
    return a[row, column]


@sy.kernel
def gather(item, a, columns, out):
    i, j = item.get_id(0), item.get_id(1)
    out[i, j] = fetch(a, i, columns[i, j])


def test_a_fault_names_the_values_the_lines_and_the_item(device):
    a, columns, out = np.ones((3, 5)), np.zeros((3, 21), np.int64), np.zeros((3, 21))
    columns[2, 17] = -123456789012
    with pytest.raises(IndexError) as caught:
        device.launch(gather, (3, 21), a, columns, out)
    assert isinstance(caught.value, SycloneError)
    message = str(caught.value)
    assert re.search(r"-123456789012\b.*\b5\b", message.splitlines()[0])
    assert f"{__file__}:{line_of(fetch, 'return')}" in message
    assert f"{__file__}:{line_of(gather, 'fetch')}" in message
    assert "return a[row, column]" in message
    assert "work-item (2, 17)" in message
    assert len(message.splitlines()) <= 10

    columns[2, 17] = 0
    device.launch(gather, (3, 21), a, columns, out)
    assert out.all()


class Rejected(Exception):
    pass


def test_assert_and_raise_carry_their_messages(device):
    @sy.kernel
    def validate(item, a):
        i = item.get_id(0)
        assert a[i] >= 0, f"a[{i}] is {a[i]:.2f}"
        if a[i] > 100:
            raise Rejected("more than 100%")

    with pytest.raises(AssertionError, match=r"^a\[1\] is -2.50\n"):
        device.launch(validate, 3, np.array([1, -2.5, 3]))
    with pytest.raises(Rejected, match=r"^more than 100%\n"):
        device.launch(validate, 3, np.array([1, 2, 300.0]))


@sy.kernel
def scatter(item, where, a, after):
    i = item.get_id(0)
    a[where[i]] = 1
    after[i] = 1


@pytest.mark.parametrize("bad", [10, -11, 2**32, 2**61, -(2**63)])
def test_a_bad_store_touches_nothing_and_the_item_stops(device, bad):
    where, buffer, after = np.arange(37) % 10, np.zeros(30), np.zeros(37)
    where[20] = bad
    with pytest.raises(IndexError):
        device.launch(scatter, 37, where, buffer[10:20], after)
    assert not buffer[:10].any()
    assert not buffer[20:].any()
    assert after[20] == 0


def test_checks_follow_the_sizes_of_each_launch(device):
    @sy.kernel
    def window(item, a, out, offset, width):
        i = item.get_id(0)
        for k in range(width):
            out[i] += a[i + offset + k]

    def total(items, size, offset, width):
        out = np.zeros(items, np.float32)
        device.launch(window, items, np.ones(size, np.float32), out, offset, width)
        return out.sum()

    assert total(4100, 4103, 1, 3) == 12300
    for arguments in [(4101, 4103, 1, 3), (4100, 4102, 1, 3), (4100, 4103, 1, 4), (4100, 4103, 2**32, 3)]:
        with pytest.raises(IndexError):
            total(*arguments)
    assert total(4100, 4103, -4103, 3) == 12300
    assert total(4100, 1, 2**40, 0) == 0


def test_local_memory_and_atomics_are_checked(device):
    @sy.kernel
    def poke(item, tile, a, local_index, atomic_index):
        tile[local_index] = 1
        kapi.group_barrier(item.get_group())
        kapi.AtomicRef(a, atomic_index).fetch_add(1)

    tile, a = kapi.LocalAccessor(7, np.int32), np.zeros(3, np.int32)
    for indices in [(7, 0), (0, 3)]:
        with pytest.raises(IndexError):
            device.launch(poke, sy.NdRange((14,), (7,)), tile, a, *indices)
    assert not a.any()


def test_an_item_that_skips_an_operation_does_not_fault_in_it(device):
    @sy.kernel
    def guarded(item, ints, floats, out):
        i = item.get_id(0)
        n, x = ints[i], floats[i]
        if n > 0:
            out[i] = 100 // n + (1 << n) + 2**n + ints[n]
        out[i] += int(x) if math.isfinite(x) else -1
        if 0 <= n * 2**40 < len(ints) and ints[n * 2**40] == 0:
            out[i] += 1000

    ints, floats = np.resize([0, 1, -5, 3], 37), np.resize([np.nan, 2.5, np.inf], 37)
    out, wanted = np.zeros((2, 37), np.int64)
    device.launch(guarded, 37, ints, floats, out)
    for i in range(37):
        guarded.py_func(kapi.Item((37,), (i,)), ints, floats, wanted)
    np.testing.assert_array_equal(out, wanted)


def test_a_fault_ends_a_loop_that_depends_on_it(device):
    @sy.kernel
    def search(item, a, out):
        k = item.get_id(0)
        while a[k] != 1:
            k += 1
        out[0] = k

    with pytest.raises(IndexError):
        device.launch(search, 20, np.zeros(20), np.zeros(1))


def test_boundscheck_can_be_turned_off(device):
    @sy.kernel(boundscheck=False)
    def divide(item, a):
        i = item.get_id(0)
        a[i - len(a)] = 12 // a[i]

    a = np.array([1, 2, 3])
    device.launch(divide, 3, a)
    assert a.tolist() == [12, 6, 4]
    with pytest.raises(ZeroDivisionError):
        device.launch(divide, 3, np.array([1, 0, 3]))


@sy.device_func
def meet(item):
    kapi.group_barrier(item.get_group())


@sy.kernel
def diverge(item, how, a):
    lid = item.get_local_id(0)
    if how[0] == 0:
        if lid > 0:
            meet(item)
    elif how[0] == 1:
        if lid == 0:
            return
        meet(item)
    elif how[0] == 2:
        for _ in range(1 + lid % 2):
            meet(item)
    elif how[0] == 3:
        if lid % 2:
            meet(item)
        else:
            a[lid] = 1
            meet(item)
    elif how[0] == 4:
        for k in range(2):
            if k == lid % 2:
                continue
            meet(item)
    else:
        a[lid * 1000] = 1
        for _ in range(3):
            meet(item)


@pytest.mark.parametrize("size", [7, 100])
def test_a_barrier_that_part_of_the_group_reaches(device, size):
    space, a = sy.NdRange((size,), (size,)), np.zeros(size)
    for how in range(5):
        with pytest.raises(BarrierError, match="meet"):
            device.launch(diverge, space, np.array([how]), a)
        device.launch(diverge, sy.NdRange((1,), (1,)), np.array([how]), a)
    # Items that fault miss the barrier too, but the fault is the cause.
    with pytest.raises(IndexError):
        device.launch(diverge, space, np.array([5]), a)


def test_launches_that_are_refused_before_anything_runs(device):
    @sy.kernel
    def touch(item, a, tile):
        a[0] = 1

    @sy.kernel
    def hoard(item, a):
        a[0] = kapi.PrivateArray(2**31, np.float64, fill_zeros=True)[int(a[0])] + 1

    a, tile = np.zeros(1), kapi.LocalAccessor(4, np.int32)
    with pytest.raises(LaunchError, match=r"10\b.*\b4|4\b.*\b10"):
        device.launch(touch, sy.NdRange((10,), (4,)), a, tile)
    with pytest.raises(LaunchError, match="1048576"):
        device.launch(touch, sy.NdRange((2**20,), (2**20,)), a, tile)
    with pytest.raises(LaunchError, match=str(2**33)):
        device.launch(touch, sy.NdRange((4,), (4,)), a, kapi.LocalAccessor(2**30, np.float64))
    with pytest.raises(LaunchError, match=str(2**34)):
        device.launch(hoard, 4, a)
    with pytest.raises(TypeError, match="NdRange"):
        device.launch(touch, 4, a, tile)
    assert a[0] == 0


@sy.device_func
def unfinished(x):
    raise NotImplementedError


@sy.device_func
def refused_in_a_loop(x):
    for attempt in range(3):
        raise NotImplementedError(attempt)


@sy.device_func
def refused_or_returned_in_a_loop(x):
    for attempt in range(3):
        if x > attempt:
            return unfinished(x)
        return x


@pytest.mark.parametrize("callee", [unfinished, refused_in_a_loop, refused_or_returned_in_a_loop])
def test_a_call_that_cannot_return_needs_no_type(device, callee):
    @sy.kernel
    def k(a):
        a[0] = 2 * callee(a[0]) if a[0] > 0 else 7.0

    a = np.zeros(1)
    device.launch(k, 1, a)
    assert a[0] == 7
    with pytest.raises(NotImplementedError):
        device.launch(k, 1, a)
