"""Each optimisation fires, and its kernel is still right. The tests read the IR that a launch would run."""

import re

import numpy as np
import pytest

import syclone as sy
from syclone.kernel_api import AtomicRef, LocalAccessor, PrivateArray, group_barrier

from .inspection import N, floats, has_avx512, run, usual

GATHER = r"\[\S+ \+ \S+\]"
FAULT = "compare_exchange"


def test_a_launch_proves_its_indices_or_keeps_their_checks():
    def shift(item, a, by, out):
        i = item.get_id(0)
        if i > 0:
            out[i] = a[i + by]

    a, out = floats(N), np.zeros(N, np.float32)
    assert FAULT not in run(shift, N, a, -1, out)
    assert (out[1:] == a[:-1]).all()
    kernel = sy.kernel(shift)
    kernel[N](a, -1, out)
    with pytest.raises(IndexError, match=f"index {N} "):
        kernel[N](a, 1, out)


def test_changing_sizes_compile_a_bounded_number_of_variants():
    @sy.kernel(cache=False)
    def row_sums(item, a, out):
        i = item.get_id(0)
        for j in range(a.shape[1]):
            out[i] += a[i, j]

    for width in range(1, 33):
        out = np.zeros(N, np.int32)
        row_sums[N](np.ones((N, width), np.int32), out)
        assert (out == width).all()
    assert row_sums.cache_info().compiles <= 10


def test_a_bounded_total_uses_narrow_lanes():
    def mean(item, image, out):
        i = item.get_id(0)
        total = 0
        for row in range(image.shape[0]):
            total += image[row, i]
        out[i] = total // 100

    image, out = np.full((100, N), 255, np.uint8), np.zeros(N, np.int64)
    assert not re.search(r"i64x8 = (add|udiv|floordiv)", run(mean, N, image, out))
    assert (out == 255).all()
    image = np.full((100, N), 2**31 - 1, np.int32)
    assert "i64x8 = add" in run(mean, N, image, out)
    assert (out == 2**31 - 1).all()


def test_clamped_and_periodic_indices_gather_only_at_the_edges():
    def neighbours(item, a, out):
        i = item.get_id(0)
        out[i] = a[max(i - 1, 0)] + a[(i + 3) % a.shape[0]] + a[i - 2]

    a, out = floats(N + 5), np.zeros(N + 5, np.float32)
    ir = run(neighbours, N + 5, a, out)
    assert re.search(GATHER, ir)
    assert not re.search(GATHER, usual(ir))
    assert (out == np.r_[a[0], a[:-1]] + np.roll(a, -3) + np.roll(a, 2)).all()


def test_interleaved_columns_are_read_and_written_at_once():
    def rotate(item, a, out):
        i = item.get_id(0)
        for axis in range(3):
            out[i, axis] = a[i, (axis + 1) % 3]

    a, out = floats(N, 3), np.zeros((N, 3), np.float32)
    ir = run(rotate, N, a, out)
    assert (ir.count("= load"), ir.count("store")) == (1, 1)
    assert (out == np.roll(a, -1, 1)).all()


def test_items_that_walk_along_rows_read_chunks():
    def largest(item, a, out):
        i = item.get_id(0)
        best = a.dtype.type(0)
        for x in a[i]:
            best = max(best, x)
        out[i] = best

    a, out = floats(1001, 103), np.zeros(1001, np.float32)
    assert "f32x4 = load" in run(largest, 1001, a, out)
    assert (out == a.max(1)).all()


def test_a_loop_tests_its_indices_at_its_ends(monkeypatch):
    monkeypatch.setenv("SYCLONE_VECTOR_WIDTH", "1")

    def segments(item, starts, a, out):
        i = item.get_id(0)
        total = 0
        for k in range(starts[i], starts[i + 1]):
            total += a[k]
        out[i] = total

    starts, a, out = np.array([-3, 0, 0, 7, 50]), np.arange(50), np.zeros(4, np.int64)
    inner_loop = usual(run(segments, 4, starts, a, out)).rsplit("while", 1)[1]
    assert "load" in inner_loop
    assert "ult" not in inner_loop
    assert out.tolist() == [47 + 48 + 49, 0, 21, sum(range(7, 50))]
    with pytest.raises(IndexError, match="index 50 "):
        run(segments, 1, np.array([45, 52]), a, out)


def test_an_element_that_a_loop_updates_stays_in_a_register():
    def add_rows(item, a, out):
        j = item.get_id(0)
        for i in range(a.shape[0]):
            out[j] += a[i, j]

    a, out = np.arange(100 * N).reshape(100, N), np.ones(N, np.int64)
    passes = run(add_rows, N, a, out).rsplit("while", 1)[1].split("yield")[0]
    assert "load" in passes
    assert "store" not in passes
    assert (out == 1 + a.sum(0)).all()


def test_atomics_go_to_a_copy_for_each_thread():
    def count(item, keys, bins):
        AtomicRef(bins, keys[item.get_id(0)]).fetch_add(1)

    keys, bins = (np.arange(N) % 200).astype(np.uint8), np.ones(256, np.int32)
    before_merging = run(count, N, keys, bins).rsplit("loop", 1)[0]
    assert "atomic" not in before_merging
    assert (bins == 1 + np.bincount(keys, minlength=256)).all()


def test_a_row_takes_its_tickets_with_one_atomic():
    def select(item, a, count, out):
        i = item.get_id(0)
        if a[i] < 0.5:
            out[AtomicRef(count, 0).fetch_add(1)] = i

    a, count, out = floats(N), np.zeros(1, np.int32), np.zeros(N, np.int32)
    assert "trailingzeros" not in usual(run(select, N, a, count, out))
    assert sorted(out[: count[0]]) == np.flatnonzero(a < 0.5).tolist()


def test_a_small_group_keeps_its_local_array_in_registers():
    def shift(item, a, tile, out):
        lid = item.get_local_id(0)
        tile[lid] = a[item.get_global_id(0)]
        group_barrier(item.get_group())
        if lid >= 3:
            out[item.get_global_id(0)] = tile[lid - 3]

    a, out = floats(N), np.zeros(N, np.float32)
    ir = run(shift, sy.NdRange((N,), (32,)), a, LocalAccessor(32, np.float32), out)
    assert "m2[" not in ir
    assert (out.reshape(-1, 32)[:, 3:] == a.reshape(-1, 32)[:, :-3]).all()


def test_a_private_array_with_fixed_indices_is_no_memory():
    def reverse(item, a, out):
        i = item.get_id(0)
        held = PrivateArray(4, a.dtype)
        for k in range(4):
            held[k] = a[k, i]
        for k in range(4):
            out[k, i] = held[3 - k]

    a, out = floats(4, N), np.zeros((4, N), np.float32)
    assert "m3[" not in run(reverse, N, a, out)
    assert (out == a[::-1]).all()


def test_a_loop_that_breaks_carries_each_variable_once():
    def halvings(item, a, out):
        i = item.get_id(0)
        x = a[i]
        for n in range(1000):
            x *= 0.5
            if x < 1e-3:
                out[i] = n
                break

    a, out = floats(N), np.zeros(N, np.int32)
    assert not re.search(r"f32x8 = select", run(halvings, N, a, out))
    assert (out == np.maximum(np.floor(np.log2(a.astype(float) / float(np.float32(1e-3)))), 0)).all()


@pytest.mark.parametrize("skew", [0, 1])
def test_a_long_sweep_bypasses_the_caches(monkeypatch, skew):
    monkeypatch.setenv("SYCLONE_EAGER", "1")

    def double(item, a, out):
        i = item.get_id(0)
        out[i] = 2 * a[i]

    a, out = floats(N + 3), np.zeros(N + 5, np.float32)
    ir = run(double, N + 3, a, out[skew : skew + N + 3])
    assert "Bypass" in ir
    assert "Prefetch" in ir
    assert (out == np.pad(2 * a, (skew, 2 - skew))).all()


def test_a_loops_test_keeps_its_own_check():
    def length(item, a, n, out):
        j = 0
        while a[j] != 0 and j < n:
            out[0] += a[j]
            j += 1

    padded = np.ones(41, np.int64)
    with pytest.raises(IndexError, match="index 40 "):
        run(length, 1, padded[:40], 40, np.zeros(1, np.int64))


def test_joined_accesses_keep_each_items_order():
    def pairs(item, a, out):
        i = item.get_id(0)
        a[2 * i + 1] = 7
        a[2 * i] += 1
        out[i] = a[2 * i + 1]

    a, out = np.zeros(128, np.int32), np.zeros(64, np.int32)
    run(pairs, 64, a, out)
    assert (a.reshape(-1, 2) == (1, 7)).all()
    assert (out == 7).all()


def test_joined_accesses_to_a_local_array():
    def swap(item, a, tile, out):
        lid = item.get_local_id(0)
        tile[lid, 0], tile[lid, 1] = a[lid], -a[lid]
        out[lid] = tile[lid, 0] * tile[lid, 1]

    a, out = floats(8), np.zeros(8, np.float32)
    run(swap, sy.NdRange((8,), (8,)), a, LocalAccessor((8, 2), np.float32), out)
    assert (out == -a * a).all()


def test_edge_copies_grow_in_step_with_the_kernel():
    def lines(returns):
        steps = "".join(f" s += a[i - {n}]\n if flag[0] == -{n}:\n  return\n" for n in range(1, returns + 1))
        source = f"def k(item, a, flag, out):\n i = item.get_id(0)\n s = 0\n{steps} out[i] = s"
        return sy.kernel.from_source(source).inspect("ir", N, floats(N), np.ones(1), floats(N)).count("\n")

    assert lines(40) < 2.2 * lines(20)


def test_the_most_negative_stride():
    def wild(item, a):
        a[item.get_id(0) * 2**62 * 2] = 1

    with pytest.raises(IndexError):
        run(wild, N, floats(N))


def test_a_store_that_no_lane_makes_is_skipped():
    @sy.kernel
    def flag(item, a, out):
        if a[item.get_id(0)] > 0.9:
            out[item.get_id(0)] = 1

    a, out = floats(N), np.zeros(N, np.float32)
    flag[N](a, out)
    assert (out == (a > 0.9)).all()
    assert re.search(r"icmp ne i\d+ %\w+, 0", flag.inspect("llvm", N, a, out))


def test_a_loop_along_a_row_becomes_the_lanes():
    def look_up(item, table, rows, out, totals):
        i = item.get_id(0)
        total = 0
        for j in range(table.shape[1]):
            out[i, j] = table[rows[i], j]
            if out[i, j] > 3:
                total += j
        AtomicRef(totals, i % 2).fetch_add(total)

    table, rows = np.arange(9 * 101).reshape(9, 101) % 7, np.arange(-9, 9).repeat(5)
    out, totals = np.zeros((90, 101), np.int64), np.zeros(2, np.int64)
    ir = usual(run(look_up, 90, table, rows, out, totals))
    assert re.search(r"i64x8 = load m1\[v\d+\]\n", ir)
    assert (out == table[rows]).all()
    assert totals.tolist() == ((out > 3) * np.arange(101)).sum(1).reshape(-1, 2).sum(0).tolist()
    rows[50] = 9
    with pytest.raises(IndexError, match="index 9 "):
        sy.kernel(look_up)[90](table, rows, out, totals)


def test_passes_that_depend_on_each_other_stay_in_order():
    def smear(item, a, sums):
        i = item.get_id(0)
        total = np.float32(0)
        for j in range(1, a.shape[1]):
            a[i, j] += a[i, j - 1]
        for j in range(a.shape[1]):
            total += a[i, j]
        sums[i] = total

    a, sums = floats(40, 101), np.zeros(40, np.float32)
    expected = a.cumsum(1)
    run(smear, 40, a, sums)
    assert (a == expected).all()
    assert (sums == expected.cumsum(1)[:, -1]).all()


def test_fastmath_sums_a_row_in_lanes():
    @sy.kernel(fastmath=True)
    def row_sums(item, a, out):
        i = item.get_id(0)
        total = np.float32(0)
        for j in range(a.shape[1]):
            total += a[i, j]
        out[i] = total

    a, out = floats(40, 101), np.zeros(40, np.float32)
    assert re.search(r"f32x8 = load m1\[v\d+\]\n", row_sums.inspect("ir", 40, a, out))
    row_sums[40](a, out)
    np.testing.assert_allclose(out, a.sum(1), 1e-5)


def test_bytes_get_more_lanes_and_narrower_ones(monkeypatch):
    def blend(item, a, b, weight, out):
        i = item.get_id(0)
        out[i] = ((a[i] * weight + b[i] * (256 - weight)) >> 8) + (abs(a[i] - b[i]) > 99)

    monkeypatch.delenv("SYCLONE_VECTOR_WIDTH")
    a, b = np.random.default_rng(0).integers(0, 256, (2, N + 3), np.uint8)
    out = np.zeros_like(a)
    ir = run(blend, N + 3, a, b, 77, out)
    assert re.search(r"i16x(8|16|64) = mul", ir)
    assert not re.search(r"i32x\d+ = (mul|sub|smax)", ir)
    a, b = a.astype(int), b.astype(int)
    assert (out == (((a * 77 + b * 179) >> 8) + (abs(a - b) > 99)).astype(np.uint8)).all()


def test_a_load_under_a_condition_leaves_its_loop():
    def pull(item, x, out):
        i = item.get_id(0)
        total = 0.0
        for j in range(x.shape[0]):
            if j != i and i < x.shape[0]:
                total += x[i] - x[j]
        out[i] = total

    x, out = np.arange(600.0), np.ones(N)
    ir = run(pull, N, x, out)
    assert "f64x8 = load" not in ir[ir.rindex("while") :]
    assert (out == np.r_[600 * x - x.sum(), np.zeros(N - 600)]).all()


def test_the_sides_of_a_branch_share_their_store():
    def clip(item, a, out):
        i = item.get_id(0)
        if a[i] < 0.2:
            out[2 * i + 1] = a[i + 1]
        elif a[i] > 0.8:
            out[2 * i + 1] = a[i + 2]
        else:
            out[2 * i + 1] = a[i]

    a, out = floats(N + 2), np.zeros(2 * N, np.float32)
    assert run(clip, N, a, out).count("store") == 1
    assert (out[1::2] == np.select([a[:N] < 0.2, a[:N] > 0.8], [a[1:-1], a[2:]], a[:N])).all()


def test_an_inner_loops_counter_keeps_the_outer_passes_in_order():
    def overlap(item, a, n):
        i = item.get_id(0)
        for j in range(50):
            for k in range(n):
                a[i, j + k] += j

    a = np.zeros((20, 90), np.int32)
    run(overlap, 20, a, 41)
    assert (a == np.convolve(np.arange(50), np.ones(41))).all()


def test_a_negative_index_is_only_wrapped_when_it_comes(monkeypatch):
    def take(item, a, keys, out):
        i = item.get_id(0)
        out[i] = a[keys[i]]

    monkeypatch.setenv("SYCLONE_VECTOR_WIDTH", "1")
    a, keys, out = floats(9), np.arange(N) % 18 - 9, np.zeros(N, np.float32)
    ir = run(take, N, a, keys, out)
    assert "wrap" in ir and "wrap" not in usual(ir)
    assert (out == a[keys]).all()


def test_an_update_in_place_stores_several_vectors_at_once():
    def relax(item, a):
        i = item.get_id(0)
        if i > 0 and i % 2 == 1:
            a[i] = a[i - 1] + a[i + 1]

    a = floats(N + 1)
    wanted = a[:-1:2] + a[2::2]
    assert usual(run(relax, N, a)).count("store") == 4
    assert (a[1::2] == wanted).all()


def test_rows_of_a_distance_matrix_share_their_points():
    def distances(item, a, b, out):
        i, j = item.get_id(0), item.get_id(1)
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += abs(a[i, k] - b[j, k])
        out[i, j] = total

    a, b, out = floats(64, 12), floats(128, 12), np.zeros((64, 128), np.float32)
    assert usual(run(distances, sy.Range(64, 128), a, b, out)).count("store") == 4
    assert np.allclose(out, abs(a[:, None] - b).sum(2))


def test_lanes_go_to_a_walk_down_a_tree_but_not_to_a_sparse_row(monkeypatch):
    def descend(item, x, features, splits, out):
        i, node = item.get_id(0), 0
        while node < 63:
            node = 2 * node + 1 + (x[i, features[node]] > splits[node])
        out[i] = node

    def pull(item, starts, columns, x, weights, out):
        i, total = item.get_id(0), 0.0
        for k in range(starts[i], starts[i + 1]):
            total += x[columns[k]] / weights[columns[k]]
        out[i] = total

    monkeypatch.delenv("SYCLONE_VECTOR_WIDTH")
    numbers, out = np.arange(N + 1, dtype=np.int32), np.zeros(N)
    walk = run(descend, N, np.ones((N, 63), np.float32), numbers[:63], floats(63), out)
    assert (out == 126).all()
    assert bool(re.search(GATHER, walk)) or not has_avx512()
    assert not re.search(GATHER, run(pull, N, numbers, numbers, 3 * out, out.copy(), out))
    assert (out == 3).all()
