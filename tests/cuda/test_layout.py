"""How items are laid out in a GPU's threads: that each pass fires, and that an OpenCL device which is given
the same layout gets the right answers."""

import math
import os
import re
import subprocess
import sys
from pathlib import Path

import devices
import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi

CROWD = 1 << 20
TESTS = Path(__file__).parent.parent


@sy.kernel
def scale(item, a, out):
    out[item.get_id(0)] = 2 * a[item.get_id(0)]


@sy.kernel
def scale_2d(item, a, out):
    out[item.get_id(0), item.get_id(1)] = 2 * a[item.get_id(0), item.get_id(1)]


@sy.kernel
def row_sums(item, a, out):
    total = np.float32(0)
    for k in range(a.shape[1]):
        total += a[item.get_id(0), k]
    out[item.get_id(0)] = total


@sy.kernel
def tally(item, keys, bins, total):
    key = keys[item.get_id(0), item.get_id(1)]
    kapi.AtomicRef(bins, key).fetch_add(1)
    if key > 3:
        kapi.AtomicRef(total, 1).fetch_max(key)


@sy.kernel
def segment_sums(item, starts, index, x, out):
    i, total = item.get_id(0), 0
    for k in range(starts[i], starts[i + 1]):
        total += x[index[k]]
    out[i] = total


@sy.kernel
def transpose_groups(item, a, tile):
    i, j = item.get_local_id(0), item.get_local_id(1)
    tile[i, j] = a[item.get_global_id(0), item.get_global_id(1)]
    kapi.group_barrier(item.get_group())
    a[item.get_global_id(0), item.get_global_id(1)] = tile[j, i]


@sy.kernel
def roots(item, a, b, out):
    i, best = item.get_id(0), 9.0
    if a[i] > 0:
        root = math.sqrt(a[i])
        if root < 5 and b[i] != 0:
            best = root / b[i]
    out[i, 0] = best
    if b[i] != 0:
        out[i, 1] = a[i] / b[i]


def count(opcode, kernel, index_range, *args):
    return len(re.findall(rf"\t{opcode}", kernel.inspect("ptx", index_range, *args)))


def test_only_a_crowded_range_has_several_items_to_a_thread():
    a, out = np.ones((2, CROWD), np.float32)
    assert count(r"ld\.global\.nc", scale, sy.Range(CROWD), a, out) == 4
    assert count(r"ld\.global\.nc", scale, sy.Range(CROWD // 2), a, out) == 1


def test_aligned_rows_are_read_in_wide_loads():
    memory, out = (np.from_dlpack(sy.ones(size, np.float32, device="native_cpu")) for size in (40_001, 5000))
    aligned, shifted = (memory[start : start + 40_000].reshape(5000, 8) for start in (0, 1))
    assert count(r"ld\.global\.nc\.v4", row_sums, sy.Range(5000), aligned, out) == 2
    assert count(r"ld\.global\.nc\.v", row_sums, sy.Range(5000), shifted, out) == 0


@pytest.mark.parametrize(("order", "threads"), [("C", 3 * 42), ("F", 32 * 3)])
def test_adjacent_threads_take_adjacent_elements(order, threads):
    a, out = (np.ones((5000, 3), np.float32, order) for _ in range(2))
    assert f".maxntid {threads}" in scale_2d.inspect("ptx", sy.Range(5000, 3), a, out)


def test_a_reduction_goes_through_registers_and_shared_memory():
    args = np.ones((1024, 1024), np.int32), np.zeros(100, np.int32), np.zeros(2, np.int32)
    ptx = tally.inspect("ptx", sy.Range(1024, 1024), *args)
    operations = re.findall(r"atom\.(shared|global)\.(add|max)", ptx)
    assert operations.count(("shared", "add")) == 4
    assert operations.count(("shared", "max")) == 1


@pytest.mark.parametrize(
    ("bins", "rows", "copied"), [(40_000, 4096, True), (40_000, 1024, False), (60_000, 4096, False)]
)
def test_a_large_array_is_copied_if_it_fits_and_has_many_items(bins, rows, copied):
    args = np.ones((rows, 1024), np.int32), np.zeros(bins, np.int32), np.zeros(2, np.int32)
    assert (count(r"atom\.shared\.add", tally, sy.Range(rows, 1024), *args) > 0) == copied


def test_a_loop_with_checks_has_several_loads_in_flight():
    args = [np.zeros(5001, np.int32) for _ in range(4)]
    assert count(r"ld\.global\.nc", segment_sums, sy.Range(5000), *args) >= 2 + 2 * 5


def test_a_batch_makes_its_independent_loads_first():
    args = [np.zeros(5001, dtype) for dtype in (np.int32, np.int32, np.int16, np.int32)]
    loads = re.findall(r"ld\.global\.nc\.\w(\d+)", segment_sums.inspect("ptx", sy.Range(5000), *args))
    # LLVM may lay the end of a loop out ahead of its start.
    assert "32 32 32 32 16 16 16 16" in " ".join(loads + loads)


def test_a_thread_runs_several_items_of_a_group():
    args = np.ones((1024, 1024), np.float32), kapi.LocalAccessor((16, 16), np.float32)
    assert ".maxntid 64" in transpose_groups.inspect("ptx", sy.NdRange((1024, 1024), (16, 16)), *args)


def test_a_root_or_a_quotient_stays_under_its_condition():
    ptx = roots.inspect("ptx", sy.Range(CROWD), np.ones(CROWD), np.ones(CROWD), np.ones((CROWD, 2)))
    guarded = re.findall(r"^\$L\w+:\n(?:\t(?:mov|neg|//).*\n)*\t(?:sqrt|div)\.rn", ptx, re.MULTILINE)
    assert len(guarded) == len(re.findall(r"\t(sqrt|div)\.rn", ptx)) >= 6


class TestResults:
    """`test_on_opencl` runs these again with the GPU's layout."""

    @pytest.mark.parametrize("order", ["C", "F"])
    @pytest.mark.parametrize("shape", [(1, 1), (33, 1001), (1001, 3), (3, 1001)])
    def test_every_item_runs_once(self, device, shape, order):
        a, out = np.random.default_rng(0).random(shape).copy(order), np.zeros(shape, order=order)
        device.launch(scale_2d, shape, a, out)
        np.testing.assert_array_equal(out, 2 * a)

    @pytest.mark.parametrize("size", [300, 15_000])
    def test_reductions(self, device, size):
        # On a device, more tiles than there are blocks.
        shape = (37, 40) if device.name == "simulator" else (1057, 1100)
        keys = np.random.default_rng(0).integers(0, size, shape, np.int32)
        bins, total = np.ones(size, np.int32), np.zeros(2, np.int32)
        device.launch(tally, shape, keys, bins, total)
        np.testing.assert_array_equal(bins, 1 + np.bincount(keys.ravel(), minlength=size))
        assert total.tolist() == [0, keys.max()]
        keys[36, 7] = size
        with pytest.raises(IndexError, match=r"work-item \(36, 7\)"):
            device.launch(tally, shape, keys, bins, total)

    @pytest.mark.parametrize("bad", range(45, 55))
    def test_loops_of_any_length_and_their_faults(self, device, bad):
        starts, index, x = np.cumsum([0, *range(12)]), np.arange(66)[::-1].copy(), np.arange(66) ** 2
        out = np.zeros(12, np.int64)
        device.launch(segment_sums, 12, starts, index, x, out)
        assert out.tolist() == [x[index[starts[i] : starts[i + 1]]].sum() for i in range(12)]
        index[bad:55] = 100 + np.arange(bad, 55)
        with pytest.raises(IndexError, match=f"index {100 + bad} "):
            device.launch(segment_sums, 12, starts, index, x, out)

    def test_guarded_roots(self, device):
        a, b = np.random.default_rng(0).integers([[-9], [0]], [[40], [3]], (2, 1500)).astype(float)
        out, divisor = np.zeros((1500, 2)), np.maximum(b, 1)
        device.launch(roots, 1500, a, b, out)
        np.testing.assert_array_equal(
            out[:, 0], np.where((a > 0) & (a < 25) & (b != 0), abs(a) ** 0.5 / divisor, 9)
        )
        np.testing.assert_array_equal(out[:, 1], np.where(b != 0, a / divisor, 0))

    def test_groups(self, device):
        a = np.arange(32 * 48.0).reshape(32, 48)
        expected = a.reshape(2, 16, 3, 16).transpose(0, 3, 2, 1).reshape(32, 48).copy()
        device.launch(
            transpose_groups, sy.NdRange(a.shape, (16, 16)), a, kapi.LocalAccessor((16, 16), a.dtype)
        )
        np.testing.assert_array_equal(a, expected)


def takes_spirv(device):
    try:
        device.launch(scale, 1, np.ones(1), np.ones(1))
    except sy.errors.DeviceError as error:
        return "takes no SPIR-V" not in str(error)
    return True


def test_on_opencl():
    device = devices.require("opencl:cpu")
    if "CI" not in os.environ and not takes_spirv(device):
        pytest.skip("the OpenCL device takes no SPIR-V")
    settings = {"SYCLONE_AS_GPU": "1", "SYCLONE_EAGER": "1", "SYCLONE_TEST_DEVICES": device.name}
    suites = [
        f"{__file__}::TestResults",
        *(TESTS / "behaviour" / f"test_{name}.py" for name in ("groups", "atomics")),
    ]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *suites]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
