"""Sub-groups, and the functions that a group or a sub-group calls together."""

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi
from syclone.errors import BarrierError, RaceError, TypingError

shapes = pytest.mark.parametrize("local", [(1,), (7,), (64,), (100,), (3, 23)], ids=str)
parties = pytest.mark.parametrize("in_sub_groups", [False, True], ids=["group", "sub_group"])

OPERATORS = {
    kapi.plus: np.add,
    kapi.multiplies: np.multiply,
    kapi.minimum: np.minimum,
    kapi.maximum: np.maximum,
    kapi.bit_and: np.bitwise_and,
    kapi.bit_or: np.bitwise_or,
    kapi.bit_xor: np.bitwise_xor,
}


def two_groups(local):
    """A range in which each item's global linear id is its local one, plus the size of the groups before."""
    return sy.NdRange((2 * local[0], *local[1:]), local), 2 * int(np.prod(local))


def members(local, in_sub_groups):
    """The global linear ids of each party in `two_groups`."""
    groups = np.arange(2 * np.prod(local)).reshape(2, -1)
    return [run for ids in groups for run in np.split(ids, range(32, len(ids), 32) if in_sub_groups else 1)]


@shapes
def test_sub_group_ids(device, local):
    @sy.kernel
    def describe(item, out):
        sub = item.get_sub_group()
        ids = sub.get_local_id(), sub.get_local_linear_id(), sub.get_group_id(0), sub.get_group_linear_id()
        ranges = sub.get_local_range(), sub.get_group_range(), sub.get_max_local_range()
        for k, fact in enumerate((*ids, *ranges, sub.leader, sub.dimensions)):
            out[item.get_global_linear_id(), k] = fact

    space, n = two_groups(local)
    out, runs = np.zeros((n, 9), np.int64), members(local, True)
    device.launch(describe, space, out)
    count = len(runs) // 2
    for number, run in enumerate(runs):
        shared = [number % count, number % count, len(run), count, 32]
        assert out[run].tolist() == [[k, k, *shared, k == 0, 1] for k in range(len(run))]


@shapes
@parties
def test_exchanges(device, local, in_sub_groups):
    @sy.kernel
    def exchange(item, a, distance, out):
        group = item.get_sub_group() if in_sub_groups else item.get_group()
        i, last = item.get_global_linear_id(), group.get_local_linear_range() - 1
        out[0, i] = kapi.shift_group_left(group, a[i])
        out[1, i] = kapi.shift_group_right(group, a[i], distance)
        out[2, i] = kapi.permute_group_by_xor(group, a[i], 37)
        out[3, i] = kapi.permute_group_by_xor(group, a[i], distance)
        out[4, i] = kapi.select_from_group(group, a[i], last - group.get_local_linear_id())
        out[5, i] = kapi.group_broadcast(group, a[i])
        out[6, i] = kapi.group_broadcast(group, a[i], last)

    space, n = two_groups(local)
    a, out = np.arange(n, dtype=np.float32) + 0.5, np.zeros((7, n), np.float32)
    device.launch(exchange, space, a, 5, out)
    for run in members(local, in_sub_groups):
        own, last = np.arange(len(run)), len(run) - 1
        sources = np.array([own + 1, own - 5, own ^ 37, own ^ 5, last - own, own * 0, own * 0 + last])
        np.testing.assert_array_equal(
            out[:, run], a[run][np.where((sources < 0) | (sources > last), own, sources)]
        )


@parties
def test_any_number_or_tuple_is_exchanged(device, in_sub_groups):
    @sy.kernel
    def swap(item, arrays):
        group, i = item.get_sub_group() if in_sub_groups else item.get_group(), item.get_global_id(0)
        for a in arrays:
            got, (seven, partner) = kapi.permute_group_by_xor(group, (a[i], (7, i)), 1)
            assert seven == 7 and partner == i ^ 1
            a[i] = got

    values = np.arange(40) * 0x01010101_01010101 % 251
    arrays = tuple(values.astype(dtype) for dtype in "?bHeiLdFD")
    expected = [a[np.arange(40) ^ 1] for a in arrays]
    device.launch(swap, sy.NdRange((40,), (40,)), arrays)
    for a, wanted in zip(arrays, expected, strict=True):
        np.testing.assert_array_equal(a, wanted)


def test_broadcast_from_an_id_in_each_dimension(device):
    @sy.kernel
    def broadcast(item, row, out):
        i = item.get_global_linear_id()
        out[i] = kapi.group_broadcast(item.get_group(), i, (row, 3))

    space, out = sy.NdRange((6, 5), (3, 5)), np.zeros(30, np.int64)
    device.launch(broadcast, space, 2, out)
    assert out.tolist() == [13] * 15 + [28] * 15
    with pytest.raises(IndexError, match="local id 3 is out of range for a work-group of size 3"):
        device.launch(broadcast, space, 3, out)


@shapes
@parties
def test_reductions_and_scans_keep_the_order(device, local, in_sub_groups):
    @sy.device_func
    def compose(f, g):
        return f[0] * g[0], f[1] * g[0] + g[1]

    @sy.kernel
    def combine(item, a, out):
        group = item.get_sub_group() if in_sub_groups else item.get_group()
        i = item.get_global_linear_id()
        out[0, i] = kapi.reduce_over_group(group, a[i], 1000, kapi.plus)
        out[1, i] = kapi.inclusive_scan_over_group(group, (3, a[i]), compose)[1]
        out[2, i] = kapi.exclusive_scan_over_group(group, a[i], 1000, kapi.plus)

    space, n = two_groups(local)
    a, out = np.random.default_rng(0).integers(-99, 99, n, np.int8), np.zeros((3, n), np.int64)
    device.launch(combine, space, a, out)
    for run in members(local, in_sub_groups):
        composed = [np.polyval(a[run[: k + 1]].astype(np.int64), np.array([3]))[0] for k in range(len(run))]
        sums = 1000 + np.cumsum(a[run])
        assert out[:, run].tolist() == [[sums[-1]] * len(run), composed, (sums - a[run]).tolist()]


@pytest.mark.parametrize("dtype", [np.bool_, np.int32, np.uint64, np.float32])
def test_operators_and_their_identities(device, dtype):
    operators = tuple(OPERATORS)[: 4 if dtype is np.float32 else None]

    @sy.kernel
    def combine(item, a, out):
        group, i = item.get_sub_group(), item.get_global_id(0)
        for k, op in enumerate(operators):
            out[k, i] = kapi.exclusive_scan_over_group(group, a[i], op)

    a = np.array([3, 1, 2, 7, 0, 5, 6]).astype(dtype)
    out = np.zeros((len(operators), len(a)), np.int64 if dtype is np.bool_ else dtype)
    device.launch(combine, sy.NdRange((7,), (7,)), a, out)
    limits = {np.bool_: (0, 1), np.int32: (-(2**31), 2**31 - 1), np.uint64: (0, 2**64 - 1)}
    least, greatest = limits.get(dtype, (-np.inf, np.inf))
    identities = [0, 1, greatest, least, -1 if dtype is np.int32 else greatest, 0, 0]
    for row, op, identity in zip(out, operators, identities, strict=False):
        assert row.tolist() == [identity, *OPERATORS[op].accumulate(a[:-1]).tolist()]


def test_float_sums_have_the_same_bits_as_in_the_simulator(device):
    @sy.kernel
    def add(item, a, out):
        i = item.get_global_id(0)
        out[0, i] = kapi.reduce_over_group(item.get_group(), a[i], kapi.plus)
        out[1, i] = kapi.inclusive_scan_over_group(item.get_group(), a[i], kapi.plus)

    space, a = sy.NdRange((200,), (200,)), np.random.default_rng(0).normal(size=200).astype(np.float32)
    found, simulated = np.zeros((2, 2, 200))
    device.launch(add, space, a, found)
    kapi.call_kernel(add, space, a, simulated)
    np.testing.assert_array_equal(found, simulated)
    np.testing.assert_allclose(found, [np.full(200, a.sum()), a.cumsum()], atol=1e-4)


@parties
def test_votes_decide_a_loop(device, in_sub_groups):
    @sy.device_func
    def is_negative(x):
        return x < 0

    @sy.kernel
    def count_down(item, a, out):
        group = item.get_sub_group() if in_sub_groups else item.get_group()
        i = item.get_global_id(0)
        left = a[i]
        while kapi.any_of_group(group, left > 0):
            left -= 1
        out[0, i] = left
        out[1, i] = kapi.all_of_group(group, left, is_negative)
        out[2, i] = kapi.none_of_group(group, a[i] == 4)

    a, out = np.arange(80) // 16, np.zeros((3, 80), np.int64)
    device.launch(count_down, sy.NdRange((80,), (40,)), a, out)
    for run in members((40,), in_sub_groups):
        np.testing.assert_array_equal(out[0, run], a[run] - a[run].max())
        assert set(out[1, run]) == {False}
        assert set(out[2, run]) == {4 not in a[run]}


@pytest.mark.parametrize("size", [70, 128])
def test_sub_groups_may_go_different_ways(device, size):
    @sy.kernel
    def two_stages(item, a, partial, out):
        sub = item.get_sub_group()
        total = kapi.reduce_over_group(sub, a[item.get_global_id(0)], kapi.plus)
        if sub.leader:
            partial[sub.get_group_id()] = total
        kapi.group_barrier(item.get_group())
        if sub.get_group_id() > 0:
            return
        lane = sub.get_local_id()
        total = kapi.reduce_over_group(sub, partial[lane] if lane < sub.get_group_range() else 0, kapi.plus)
        out[item.get_group().get_group_id(0)] = total

    a, out = np.arange(2 * size), np.zeros(2, np.int64)
    device.launch(two_stages, sy.NdRange((2 * size,), (size,)), a, kapi.LocalAccessor(4, np.int64), out)
    np.testing.assert_array_equal(out, a.reshape(2, -1).sum(1))


def test_a_group_that_skips_an_exchange_reads_nothing(device):
    @sy.kernel
    def guarded(item, sources, out):
        i = item.get_global_id(0)
        out[i], source = i, sources[i]
        if 0 <= source < 16:
            out[i] = kapi.select_from_group(item.get_group(), i, source)

    sources, out = np.repeat(np.int32([3, 2**31 - 1]), 16), np.zeros(32, np.int64)
    device.launch(guarded, sy.NdRange((32,), (16,)), sources, out)
    assert out.tolist() == [3] * 16 + list(range(16, 32))


@sy.kernel
def read_after_a_sub_group_barrier(item, tile, mask, out):
    i, sub = item.get_local_id(0), item.get_sub_group()
    tile[i] = i
    for _ in range(sub.get_group_id() + 1):
        kapi.group_barrier(sub)
    out[i] = tile[i ^ mask]


def test_sub_group_barrier_orders_its_own_items(device):
    space, tile, out = sy.NdRange((64,), (64,)), kapi.LocalAccessor(64, np.int32), np.zeros(64, np.int64)
    device.launch(read_after_a_sub_group_barrier, space, tile, 31, out)
    np.testing.assert_array_equal(out, np.arange(64) ^ 31)
    with pytest.raises(RaceError):
        kapi.call_kernel(read_after_a_sub_group_barrier, space, tile, 32, out)


@pytest.mark.parametrize(("in_sub_groups", "callers"), [(False, 32), (True, 40)])
def test_part_of_a_party_is_a_fault(device, in_sub_groups, callers):
    @sy.kernel
    def partial(item, callers, out):
        group, i = item.get_sub_group() if in_sub_groups else item.get_group(), item.get_global_id(0)
        if i < callers:
            out[i] = kapi.reduce_over_group(group, i, kapi.plus)

    with pytest.raises(BarrierError, match=r"reached this group function\n.*test_group_functions"):
        device.launch(partial, sy.NdRange((64,), (64,)), callers, np.zeros(64))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("select_from_group(sub, 1, 8)", IndexError, "local id 8 is out of range for a sub-group of size 8"),
        ("group_broadcast(sub, 1, -1)", IndexError, "local id -1 is out of range"),
        ("exclusive_scan_over_group(sub, 1, max)", TypeError, "needs `init`"),
        ("reduce_over_group(item, 1, plus)", TypingError, "takes a Group or a SubGroup, but this is NdItem"),
        ("shift_group_left(sub, out)", TypingError, "what a group shares must be a number"),
        ("shift_group_left(sub, 1, 0.5)", TypingError, "`delta` must be an integer"),
        ("group_broadcast(sub, 1, (0, 0))", TypingError, "is not a local id in this sub-group"),
        ("reduce_over_group(sub, 1.5, bit_or)", TypingError, r"`\|`"),
        ("sub.get_local_id(1)", TypingError, "only the dimension 0"),
    ],
)
def test_mistakes(device, call, error, message):
    text = f"def mistaken(item, out):\n    sub = item.get_sub_group()\n    out[0] = {call}"
    with pytest.raises(error, match=message):
        device.launch(sy.kernel.from_source(text, dict(vars(kapi))), sy.NdRange((40,), (40,)), np.zeros(1))
