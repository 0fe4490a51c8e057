"""Cases that other kernel compilers get wrong, but for those that the other files already hold."""

import math

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi

k = 99


def test_stores_and_comparisons_keep_their_values(device):
    @sy.kernel
    def store(int32, uint8, uint16, uint32, mask, ints, floats):
        ints[0], ints[1], ints[2], ints[3] = int32[0], int(mask[0]), uint16[0] < 5, int32[0] < uint32[0]
        ints[4], ints[5] = ~mask[0], ints[5] ** 39
        floats[0], floats[1], floats[2] = uint8[0], math.pi, 1.0 + 5e-8
        uint32[0] = 3e9

    inputs = [
        np.array([x], dtype) for x, dtype in [(-1, "i4"), (200, "u1"), (40000, "u2"), (5, "u4"), (1, "?")]
    ]
    ints, floats = np.full(6, 3), np.zeros(3)
    device.launch(store, 1, *inputs, ints, floats)
    assert ints.tolist() == [-1, 1, False, True, False, 3**39]
    assert floats.tolist() == [200.0, math.pi, 1.0 + 5e-8]
    assert inputs[3][0] == 3000000000


def test_a_loop_variable_hides_a_global_and_stays_an_index(device):
    @sy.kernel
    def count(bounds, out):
        for k in range(bounds[0]):
            out[k] = k
        for k in range(-2, 0):
            out[k] = k

    out = np.zeros(5, np.int64)
    device.launch(count, 1, np.array([3], np.uint32), out)
    assert out.tolist() == [0, 1, 2, -2, -1]


def test_ids_in_fortran_order_arrays(device):
    @sy.kernel
    def number(item, rows, columns):
        i, j = item.get_id(0), item.get_id(1)
        rows[i, j], columns[i, j] = i, j

    rows, columns = (np.zeros((19, 5), np.int32, order="F") for _ in range(2))
    device.launch(number, (19, 5), rows, columns)
    np.testing.assert_array_equal([rows, columns], np.indices((19, 5)))


def test_float_atomics(device):
    @sy.kernel
    def add_up(item, tile, cell, out):
        group = item.get_group()
        if group.leader:
            tile[0] = 0
        kapi.group_barrier(group)
        kapi.AtomicRef(tile, 0).fetch_add(1.0)
        kapi.group_barrier(group)
        if group.leader:
            out[0], out[1] = tile[0], kapi.AtomicRef(cell, 0).exchange(2.5)

    cell, out = np.array([0.1]), np.zeros(2)
    device.launch(add_up, sy.NdRange((10,), (10,)), kapi.LocalAccessor(1, np.float32), cell, out)
    assert [*out, *cell] == [10.0, 0.1, 2.5]


@pytest.mark.parametrize("dtype", [np.uint64, np.int64])
def test_a_linear_congruential_generator(device, dtype):
    @sy.kernel
    def advance(item, states):
        state = states[item.get_id(0)]
        for _ in range(10):
            state = state * 6364136223846793005 + 1442695040888963407
        states[item.get_id(0)] = state

    states, wanted = np.arange(19, dtype=dtype), list(range(19))
    device.launch(advance, 19, states)
    for _ in range(10):
        wanted = [(state * 6364136223846793005 + 1442695040888963407) % 2**64 for state in wanted]
    assert states.view(np.uint64).tolist() == wanted


def test_accumulators_lose_nothing(device):
    @sy.kernel
    def totals(floats, words, start, out):
        total = 0.0
        total += start
        for x in floats:
            total += x
        out[0] = total
        total = 0
        for word in words:
            total += word
        out[1] = total

    # The simulator would take minutes over all the ones, so it starts near the end.
    count = 1000 if device.name == "simulator" else 2**25
    ones, out = np.broadcast_to(np.ones(1, np.float32), count), np.zeros(2)
    device.launch(totals, 1, ones, np.full(3, 2**31, np.uint32), 2**25 - count, out)
    assert out.tolist() == [33554432, 6442450944]


@pytest.mark.parametrize(
    ("formula", "offset"),
    [("np.int32(i + offset)", 2**31 - 20), ("i + (2**63 - 20)", 0), ("i + offset", 2**63 - 20)],
)
def test_comparisons_on_ids_that_wrap_around(device, formula, offset):
    source = f"def k(item, offset, out):\n i = item.get_id(0)\n if {formula} < 0:\n  out[i] = 1"
    out = np.zeros(70, np.int64)
    device.launch(sy.kernel.from_source(source, {"np": np}), 70, offset, out)
    assert out.tolist() == [0] * 20 + [1] * 50


def test_a_product_of_an_id_wraps_before_it_becomes_a_float(device):
    @sy.kernel
    def scale(item, factor, out):
        j = item.get_id(1)
        out[1][j] = factor * np.uint32(j)

    out = np.zeros((160, 128), np.float32)[::2, ::2]
    device.launch(scale, (4, 64), 2**31 - 40, out)
    assert out[1].tolist() == (np.arange(64) * (2**31 - 40) % 2**32).astype(np.float32).tolist()


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_complement_of_a_minimum(device, dtype):
    @sy.kernel
    def complements(a, n, out):
        out[0] = ~min(a[0], a[1])
        out[1] = n - 1 - max(a[2], n)
        out[2] = -(a[3] if a[3] < a[4] else a[4]) - 1  # noqa: FURB136
        out[3] = min(~a[5], a[6])

    out = np.zeros(4, dtype)
    device.launch(complements, 1, np.array([900, 5, 70, 33, 12, 8, 2], dtype), dtype(40), out)
    assert out.tolist() == [-6, -31, -13, -9]


@pytest.mark.parametrize("formula", ["-a[i]", "c - a[i] * c", "a[i] / -1.0", "-abs(a[i])"])
def test_a_negated_float_crosses_a_barrier(device, formula):
    source = (
        f"def k(item, a, c):\n i = item.get_global_id(0)\n x = {formula}\n wait(item.get_group())\n a[i] = x"
    )
    a, c = np.arange(64, dtype=np.float32), np.float32(2)
    expected = eval(formula, {"a": a, "c": c, "i": slice(None)})
    device.launch(
        sy.kernel.from_source(source, {"wait": sy.kernel_api.group_barrier}), sy.NdRange((64,), (32,)), a, c
    )
    assert a.tolist() == expected.tolist()


def test_results_of_loops_that_all_items_share(device):
    @sy.kernel
    def results(item, total, trips, n, out):
        for k in range(trips):
            if k != 16:
                total -= -k
        for outer in range(n):
            for _ in range(n):
                last = outer
        out[0], out[1] = total, last

    out = np.zeros(2, np.int64)
    device.launch(results, 7, 64, 33, 2, out)
    assert out.tolist() == [576, 1]


def test_items_that_differ_only_by_a_test_around_or_within_a_loop(device):
    @sy.kernel
    def recurrences(item, n, out):
        i = item.get_id(0)
        inner = outer = 1
        for k in range(n):
            inner = inner * 3 + 1 if i & 1 else inner * 5 + k
        if i > 3:
            for k in range(n):
                outer = outer * 3 + k
        out[0, i], out[1, i] = inner, outer
        k = 1
        while k < 7 * n:
            k *= 3
            out[2, i] = k if i & 1 else 2 * k

    out = np.zeros((3, 64), np.int64)
    device.launch(recurrences, 64, 3, out)
    assert out.tolist() == [[132, 40] * 32, [1] * 4 + [32] * 60, [54, 27] * 32]


def test_a_choice_of_what_a_loop_subtracts(device):
    @sy.kernel
    def difference(item, n, a, out):
        total = 1
        for k in range(a.shape[1]):
            element = a[1, k]
            total -= element if n <= 4 else np.int16(k)
        out[1] = total

    out = np.zeros((2, 54), np.int64)
    device.launch(difference, sy.NdRange((9, 6), (3, 2)), 6, np.zeros((54, 33), np.uint32), out)
    assert out[1].tolist() == [-527] * 54


def test_an_integer_has_no_negative_zero(device):
    @sy.kernel
    def whole(item, a):
        a[1] = np.int32(a[0])

    a = np.array([-0.5, 1])
    device.launch(whole, 1, a)
    assert repr(a.tolist()) == "[-0.5, 0.0]"


@pytest.mark.parametrize("b", [2**31, -(2**63)])
def test_dividing_by_the_least_integer(device, b):
    @sy.kernel
    def divide(item, b, out):
        out[0], out[1] = divmod(1, -b)

    out = np.zeros(2, np.int64)
    device.launch(divide, 17, b, out)
    assert out.tolist() == [-1, 1 - abs(b)]


def test_the_last_store_of_a_loop_stays(device):
    @sy.kernel
    def overwrite(item, n, other, out):
        i = item.get_id(0)
        for k in range(n):
            out[i] = 255 // (k | 1)
            other[1] = 1 ** (i & 7)

    out = np.zeros(33, np.uint8)
    device.launch(overwrite, 33, 4, np.zeros(33, np.uint8), out)
    assert out.tolist() == [85] * 33


def test_zero_over_false_is_nan(device):
    @sy.kernel
    def ratio(item, n, factor, out):
        out[0] = factor * (0.0 / (n < 1))

    out = np.zeros(1)
    device.launch(ratio, 2, 4, np.float32(0), out)
    assert np.isnan(out[0])


def test_a_value_outlives_the_memory_that_it_was_read_from(device):
    @sy.kernel
    def rotate(item, a, tile):
        i, group = item.get_local_id(0), item.get_group()
        tile[i] = own = a[i]
        a[i] = 0
        sy.kernel_api.group_barrier(group)
        neighbour = tile[i ^ 1]
        sy.kernel_api.group_barrier(group)
        tile[i] = 0
        sy.kernel_api.group_barrier(group)
        a[i] += 100 * own + neighbour + tile[0]

    a = np.arange(64)
    device.launch(rotate, sy.NdRange((64,), (64,)), a, sy.kernel_api.LocalAccessor(64, np.int64))
    assert a.tolist() == [100 * i + (i ^ 1) for i in range(64)]


def test_a_type_travels_down_a_long_delay_line(device):
    names = [f"v{n}" for n in range(70)]
    kernel = sy.kernel.from_source(
        f"def delay(a, out):\n {' = '.join(names)} = 0.0\n for x in a:\n"
        f"  {', '.join(names)} = x, {', '.join(names[:-1])}\n out[0] = v69"
    )
    out = np.zeros(1)
    device.launch(kernel, 1, np.arange(100, dtype=np.float32), out)
    assert out[0] == 30


@pytest.mark.parametrize("bound", [0.0, 1.5])
def test_two_clamps_to_one_bound_treat_nan_as_python_does(device, bound):
    @sy.device_func
    def clamps(x):
        high, low = max(x, bound), min(x, bound)
        return (
            max(bound, high),
            min(bound, low),
            max(max(bound, x), bound),
            high if high >= bound else bound,  # noqa: FURB136
            low if low <= bound else bound,  # noqa: FURB136
            max(bound, low),
        )

    @sy.kernel
    def clamp(item, a, out):
        i = item.get_id(0)
        for column, value in enumerate(clamps(a[i])):
            out[i, column] = value

    a, out = np.tile(np.float32([np.nan, -2, 0, 1.5, 3]), 8), np.zeros((40, 6), np.float32)
    device.launch(clamp, 40, a, out)
    np.testing.assert_array_equal(out, [clamps(x) for x in a.tolist()])
