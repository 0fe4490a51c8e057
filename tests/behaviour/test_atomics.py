"""`AtomicRef` and `atomic_fence`."""

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi
from syclone.errors import TypingError
from syclone.kernel_api import AddressSpace, AtomicRef, MemoryOrder, MemoryScope

dtypes = pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64", "float32", "float64"])

ARITHMETIC = {"fetch_add": np.add, "fetch_sub": np.subtract, "fetch_min": np.minimum, "fetch_max": np.maximum}
BITWISE = {"fetch_and": np.bitwise_and, "fetch_or": np.bitwise_or, "fetch_xor": np.bitwise_xor}


def operations(dtype):
    return ARITHMETIC if "float" in dtype else ARITHMETIC | BITWISE


def operands(dtype, shape):
    """Integers use every bit. Floats are whole, so that any order gives the same sum."""
    rng = np.random.default_rng(0)
    if "float" in dtype:
        return rng.integers(-999, 999, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


@dtypes
def test_contended_updates_in_global_and_local_memory(device, dtype):
    methods = tuple(operations(dtype))

    @sy.kernel
    def update(item, values, totals, tile, by_group):
        i, group = item.get_global_id(0), item.get_group()
        if group.leader:
            for k in range(len(tile)):
                tile[k] = by_group[group.get_group_id(0), k]
        kapi.group_barrier(group)
        for k, method in enumerate(methods):
            getattr(AtomicRef(totals, (i % 2, k)), method)(values[i])
            getattr(AtomicRef(tile, k, address_space=AddressSpace.LOCAL), method)(values[i])
        kapi.group_barrier(group)
        if group.leader:
            for k in range(len(tile)):
                by_group[group.get_group_id(0), k] = tile[k]

    values = operands(dtype, 21)
    totals, by_group = np.full((2, len(methods)), 5, dtype), np.full((3, len(methods)), 5, dtype)
    device.launch(
        update, sy.NdRange((21,), (7,)), values, totals, kapi.LocalAccessor(len(methods), dtype), by_group
    )
    for k, ufunc in enumerate(operations(dtype).values()):
        assert totals[:, k].tolist() == [ufunc.reduce(values[j::2], dtype=dtype, initial=5) for j in range(2)]
        assert by_group[:, k].tolist() == ufunc.reduce(values.reshape(3, 7), 1, dtype, initial=5).tolist()


@dtypes
def test_every_operation_returns_the_old_value(device, dtype):
    methods = (*operations(dtype), "exchange")

    def steps(item, cells, values, seen):
        i = item.get_id(0)
        cell = AtomicRef(cells, index=i)
        for k, method in enumerate(methods):
            seen[i, k] = getattr(cell, method)(values[i, k])
        expected = values[i, -2:]
        seen[i, -3] = cell.compare_exchange(expected, 7, 1)
        seen[i, -2] = cell.compare_exchange(expected_ref=expected, desired=i, expected_idx=1)
        seen[i, -1] = cell.load()
        cell.store(cell.load() + cells.dtype.type(1))

    args = [
        operands(dtype, 19),
        operands(dtype, (19, 12))[::-1].copy(),
        np.zeros((19, len(methods) + 3), dtype),
    ]
    wanted = [array.copy() for array in args]
    device.launch(sy.kernel(steps), 19, *args)
    for i in range(19):
        steps(kapi.Item((19,), (i,)), *wanted)
    np.testing.assert_equal(args, wanted)
    assert args[0].tolist() == list(range(1, 20))
    assert args[2][:, -3:].tolist() == [[0, 1, i] for i in range(19)]


def test_tickets_are_unique(device):
    @sy.kernel
    def compact(item, a, count, out):
        x = a[item.get_id(0)]
        if x % 3 == 0:
            out[AtomicRef(count, 0).fetch_add(1)] = x

    a, count, out = np.arange(5001), np.zeros(1, np.int32), np.zeros(1667, np.int64)
    device.launch(compact, a.size, a, count, out)
    assert count[0] == 1667
    np.testing.assert_array_equal(np.sort(out), a[::3])


def test_a_histogram_into_a_strided_array(device):
    @sy.kernel
    def histogram(item, a, bins):
        AtomicRef(bins, a[item.get_id(0)]).fetch_add(1)

    a, buffer = np.random.default_rng(0).integers(-10, 10, 9001, np.int8), np.full(20, 3, np.float32)
    device.launch(histogram, a.size, a, buffer[::2])
    np.testing.assert_array_equal(buffer[::2], np.bincount(a % 10) + 3)
    assert set(buffer[1::2]) == {3}


def test_a_compare_exchange_loop(device):
    @sy.kernel
    def multiply(item, product):
        cell = AtomicRef(product, 0)
        expected = kapi.PrivateArray(1, product.dtype)
        expected[0] = cell.load()
        while not cell.compare_exchange(expected, expected[0] * (2 * item.get_id(0) + 1) % 1000003):
            pass

    product, wanted = np.ones(1, np.int64), 1
    device.launch(multiply, 300, product)
    for i in range(300):
        wanted = wanted * (2 * i + 1) % 1000003
    assert product[0] == wanted


def test_orders_and_scopes(device):
    orders = (
        MemoryOrder.RELAXED,
        MemoryOrder.ACQUIRE,
        MemoryOrder.RELEASE,
        MemoryOrder.ACQ_REL,
        MemoryOrder.SEQ_CST,
    )

    @sy.kernel
    def count(item, a):
        for order in orders:
            for scope in (MemoryScope.WORK_GROUP, MemoryScope.DEVICE, MemoryScope.SYSTEM):
                AtomicRef(a, 0, order, scope, AddressSpace.GLOBAL).fetch_add(1)
                own = AtomicRef(a, 1 + item.get_local_id(0), memory_order=order, memory_scope=scope)
                own.store(own.load() + 1)
                kapi.atomic_fence(order, scope)

    a = np.zeros(8, np.int32)
    device.launch(count, sy.NdRange((7,), (7,)), a)
    assert a.tolist() == [105] + [15] * 7


def test_one_item_waits_for_another(device):
    @sy.kernel
    def hand_over(item, data, flag):
        ready = AtomicRef(flag, 0)
        if item.get_id(0) == 1:
            data[1] = 42
            kapi.atomic_fence(MemoryOrder.RELEASE, MemoryScope.DEVICE)
            ready.store(1)
        else:
            while not ready.load():
                continue
            kapi.atomic_fence(MemoryOrder.ACQUIRE, MemoryScope.DEVICE)
            data[0] = data[1]

    data = np.zeros(2, np.int64)
    device.launch(hand_over, 2, data, np.zeros(1, np.int32))
    assert data.tolist() == [42, 42]


def test_a_lock(device):
    @sy.kernel
    def add(item, lock, total):
        held = AtomicRef(lock, 0, MemoryOrder.ACQ_REL)
        while held.exchange(1):
            pass
        total[0] += item.get_id(0)
        held.store(0)

    total = np.zeros(1, np.int64)
    device.launch(add, 50, np.zeros(1, np.int32), total)
    assert total[0] == 1225


def test_operands_are_converted_as_in_a_store(device):
    @sy.kernel
    def convert(ints, floats):
        AtomicRef(ints, 0).fetch_add(-1)
        AtomicRef(ints, -1).fetch_max(np.int64(2**32 + 7))
        AtomicRef(floats, 0).fetch_add(ints[1])
        AtomicRef(floats, 1).store(0.1)

    ints, floats = np.zeros(2, np.uint32), np.zeros(2, np.float32)
    device.launch(convert, 1, ints, floats)
    assert ints.tolist() == [2**32 - 1, 7]
    assert floats.tolist() == [7, np.float32(0.1)]


def test_in_plain_python():
    a = np.array([2**31 - 1, 5], np.int32)
    assert AtomicRef(a, 0).fetch_add(1) == 2**31 - 1
    assert AtomicRef(a, 1).fetch_min(-2) == 5
    assert a.tolist() == [-(2**31), -2]
    with pytest.raises(TypingError, match="float64"):
        AtomicRef(a, 0).fetch_add(0.5)
    with pytest.raises(TypingError, match="bitwise"):
        AtomicRef(np.zeros(1), 0).fetch_or(1)
    with pytest.raises(TypeError, match="needs an array"):
        AtomicRef(1, 0)
