"""Ids, local and private memory, and barriers."""

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi

group_sizes = pytest.mark.parametrize("size", [1, 7, 64, 100])


@pytest.mark.parametrize("extent", [(37,), (5, 19), (3, 1), (2, 5, 7)], ids=str)
def test_item(device, extent):
    @sy.kernel
    def describe(item, out):
        row = out[item.get_linear_id()]
        row[0], row[1] = item.dimensions, item.get_linear_range()
        for axis in range(item.dimensions):
            row[2 + 2 * axis], row[3 + 2 * axis] = item.get_id(axis), item.get_range(axis)

    out = np.zeros((np.prod(extent), 2 + 2 * len(extent)), np.int64)
    device.launch(describe, extent, out)
    for row, index in zip(out.tolist(), np.ndindex(extent), strict=True):
        assert row == [len(extent), len(out), *np.ravel([index, extent], order="F")]


@pytest.mark.parametrize(
    "extent, local",
    [
        ((5,), (1,)),
        ((21,), (7,)),
        ((200,), (100,)),
        ((6, 20), (3, 5)),
        ((16, 2), (8, 1)),
        ((4, 3, 10), (2, 3, 5)),
    ],
    ids=str,
)
def test_nd_item_and_group(device, extent, local):
    @sy.kernel
    def describe(item, linear, axes):
        i, group = item.get_global_linear_id(), item.get_group()
        ids = item.get_local_linear_id(), group.get_group_linear_id(), group.leader
        ranges = item.get_global_linear_range(), item.get_local_linear_range(), group.get_local_linear_range()
        for k, fact in enumerate((*ids, *ranges, group.get_group_linear_range(), group.dimensions)):
            linear[i, k] = fact
        for axis in range(item.dimensions):
            ids = item.get_global_id(axis), item.get_local_id(axis), group.get_group_id(axis)
            ranges = item.get_global_range(axis), item.get_local_range(axis), group.get_local_range(axis)
            for k, fact in enumerate((*ids, *ranges, group.get_group_range(axis))):
                axes[i, k, axis] = fact

    total, size, counts = np.prod(extent), np.prod(local), tuple(np.array(extent) // local)
    linear, axes = np.zeros((total, 8), np.int64), np.zeros((total, 7, len(extent)), np.int64)
    device.launch(describe, sy.NdRange(extent, local), linear, axes)
    for i, index in enumerate(np.ndindex(extent)):
        group, within = np.divmod(index, local)
        np.testing.assert_array_equal(axes[i], [index, within, group, extent, local, local, counts])
        ids = np.ravel_multi_index(within, local), np.ravel_multi_index(group, counts), not within.any()
        assert linear[i].tolist() == [*ids, total, size, size, total // size, len(extent)]


@sy.kernel
def block_sums(item, a, tile, out):
    lid, group = item.get_local_id(0), item.get_group()
    tile[lid] = a[item.get_global_id(0)]
    span = item.get_local_range(0)
    while span > 1:
        kapi.group_barrier(group)
        half = (span + 1) // 2
        if lid + half < span:
            tile[lid] += tile[lid + half]
        span = half
    if group.leader:
        out[group.get_group_id(0)] = tile[0]


@group_sizes
def test_barriers_in_a_loop(device, size):
    a, out = np.arange(6 * size, dtype=np.float32)[::2], np.zeros(3, np.float32)
    device.launch(block_sums, sy.NdRange((3 * size,), (size,)), a, kapi.LocalAccessor(size, np.float32), out)
    np.testing.assert_array_equal(out, a.reshape(3, size).sum(axis=1))


@sy.device_func
def from_neighbour(item, tile, value, distance):
    lid, group = item.get_local_id(0), item.get_group()
    tile[lid] = value
    kapi.group_barrier(group)
    result = tile[lid - distance] if lid >= distance else 0
    kapi.group_barrier(group, kapi.MemoryScope.WORK_GROUP)
    return result


@sy.kernel
def scan(item, a, tile):
    i = item.get_global_id(0)
    total = a[i]
    for step in range(10):
        if 1 << step >= item.get_local_range(0):
            break
        total += from_neighbour(item, tile, total, 1 << step)
    a[i] = total


@group_sizes
def test_barriers_in_a_device_function(device, size):
    a = np.random.default_rng(0).integers(-99, 99, 2 * size)
    wanted = a.reshape(2, size).cumsum(axis=1).ravel()
    device.launch(scan, sy.NdRange((a.size,), (size,)), a, kapi.LocalAccessor(np.int64, size))
    np.testing.assert_array_equal(a, wanted)


@sy.kernel
def rotate_by_group(item, turns, a):
    """Each group takes its own path, and passes values through global memory."""
    group, lid, size = item.get_group(), item.get_local_id(0), item.get_local_range(0)
    block = item.get_global_id(0) // size
    if turns[block] < 0:
        return
    history = kapi.PrivateArray(2, a.dtype, fill_zeros=True)
    for turn in range(turns[block]):
        if turn == 1:
            continue
        history[turn % 2] = a[block, (lid + 1) % size]
        kapi.group_barrier(group, kapi.MemoryScope.DEVICE)
        a[block, lid] = history[turn % 2]
        kapi.group_barrier(group, fence_scope=kapi.MemoryScope.DEVICE)
    a[block, lid] += 1000


@group_sizes
def test_groups_may_differ_in_the_barriers_that_they_reach(device, size):
    a = np.tile(np.arange(size), (4, 1))
    wanted = [a[0].copy(), a[0] + 1000, np.roll(a[0], -1) + 1000, np.roll(a[0], -3) + 1000]
    device.launch(rotate_by_group, sy.NdRange((4 * size,), (size,)), np.array([-1, 0, 2, 4]), a)
    np.testing.assert_array_equal(a, wanted)


@pytest.mark.parametrize("tile", [1, 7, 8])
def test_tiled_matrix_product(device, tile):
    @sy.kernel
    def matmul(item, a, b, a_tile, b_tile, out):
        i, j = item.get_global_id(0), item.get_global_id(1)
        y, x = item.get_local_id(0), item.get_local_id(1)
        total = out.dtype.type(0)
        for start in range(0, a.shape[1], tile):
            a_tile[y, x] = a[i, start + x] if i < a.shape[0] and start + x < a.shape[1] else 0
            b_tile[y, x] = b[start + y, j] if start + y < b.shape[0] and j < b.shape[1] else 0
            kapi.group_barrier(item.get_group())
            for k in range(tile):
                total += a_tile[y, k] * b_tile[k, x]
            kapi.group_barrier(item.get_group())
        if i < out.shape[0] and j < out.shape[1]:
            out[i, j] = total

    rng = np.random.default_rng(0)
    a, b = rng.integers(-9, 9, (9, 11)).astype(np.float32), rng.integers(-9, 9, (13, 11)).astype(np.float32).T
    out = np.zeros((9, 13), np.float32)
    space = sy.NdRange([-(-n // tile) * tile for n in out.shape], (tile, tile))
    tiles = [kapi.LocalAccessor((tile, tile), np.float32) for _ in range(2)]
    device.launch(matmul, space, a, b, *tiles, out)
    np.testing.assert_array_equal(out, a @ b)


@pytest.mark.parametrize("shape", [(7,), (3, 5), (2, 3, 3)], ids=str)
def test_local_memory_of_every_type_and_rank(device, shape):
    @sy.kernel
    def mirror(item, tiles, arrays):
        here = mirrored = ()
        for axis in axes:
            here += (item.get_local_id(axis),)
            mirrored += (-1 - item.get_local_id(axis),)
        for tile, array in zip(tiles, arrays, strict=False):
            tile[here] = array[here]
        kapi.group_barrier(item.get_group())
        for tile, array in zip(tiles, arrays, strict=False):
            array[here] = tile[mirrored]

    axes = tuple(range(len(shape)))
    arrays = [(np.arange(np.prod(shape)) % 11).reshape(shape).astype(code) for code in "?bhilBHILefdFD"]
    wanted = [np.flip(array).copy() for array in arrays]
    tiles = [kapi.LocalAccessor(shape, array.dtype) for array in arrays]
    device.launch(mirror, sy.NdRange(shape, shape), tuple(tiles), tuple(arrays))
    np.testing.assert_equal(arrays, wanted)


def test_both_forms_of_work_group_memory(device):
    @sy.kernel
    def share(item, raw, typed, out):
        lid = item.get_local_id(0)
        words = raw.view(np.uint32)
        words[lid] = 0x01000000 * lid + 5
        typed[lid] = lid / 2
        kapi.group_barrier(item.get_group())
        out[item.get_global_id(0)] = raw[4 * (6 - lid) + 3] + typed[-1] + len(raw) * 100 + len(words) * 10_000

    out = np.zeros(14)
    memories = kapi.WorkGroupMemory(28), kapi.WorkGroupMemory("f8", 7)
    device.launch(share, sy.NdRange((14,), (7,)), *memories, out)
    assert out.tolist() == [72803 + 6 - lid for lid in range(7)] * 2


def test_private_arrays(device):
    @sy.device_func
    def insertion_sort(values):
        for k in range(1, len(values)):
            while k > 0 and values[k - 1] > values[k]:
                values[k - 1], values[k] = values[k], values[k - 1]
                k -= 1

    @sy.kernel
    def medians(item, a, out):
        i = item.get_id(0)
        window = kapi.PrivateArray((2, 5), a.dtype)
        for k in range(window.size):
            window[k // 5, k % 5] = a[i + k]
        for half in range(window.shape[0]):
            insertion_sort(window[half])
            counts = kapi.PrivateArray(shape=3, dtype=np.int32, fill_zeros=True)
            counts[i % 3] += 1
            out[i, half] = window[half, 2] * (counts[0] + counts[1] + counts[2])

    a, out = np.random.default_rng(0).random(46, np.float32), np.zeros((37, 2), np.float32)
    device.launch(medians, 37, a, out)
    windows = np.lib.stride_tricks.sliding_window_view(a, 10).reshape(37, 2, 5)
    np.testing.assert_array_equal(out, np.median(windows, axis=2))


@pytest.mark.parametrize("size", [17, 33])
def test_narrow_stores_stay_inside_a_group_one_past_a_vector(device, size):
    @sy.kernel
    def narrow(item, a, targets):
        i = item.get_global_id(0)
        kapi.group_barrier(item.get_group())
        for target in targets:
            target[i] = a[i] * a[i] - 2**30

    a = np.arange(size, dtype=np.int16) * 999
    buffers = [np.ones(size + 8, dtype) for dtype in (np.int8, np.int16, np.int32)]
    for source in (a, a.astype(np.int64)):
        device.launch(narrow, sy.NdRange((size,), (size,)), source, tuple(b[:size] for b in buffers))
        for buffer in buffers:
            np.testing.assert_array_equal(buffer[:size], (a.astype(int) ** 2 - 2**30).astype(buffer.dtype))
            assert (buffer[size:] == 1).all()


@pytest.mark.parametrize("dtype", [np.int16, np.uint32, np.float32])
def test_private_arrays_that_hold_only_zeros(device, dtype):
    @sy.kernel
    def pick(item, where, a):
        p = kapi.PrivateArray(4, a.dtype, fill_zeros=True)
        a[item.get_id(0)] = p[where[0] & 3]

    for position in range(4):
        a = np.ones(64, dtype)
        device.launch(pick, 64, np.array([position]), a)
        assert not a.any()
