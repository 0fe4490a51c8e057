"""PTX without a GPU: what it should contain, and that NVIDIA's assembler takes it."""

import math
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi

WHEEL = Path(sysconfig.get_path("purelib"), "nvidia", "cuda_nvcc", "bin")
PTXAS = shutil.which("ptxas", path=f"{WHEEL}{os.pathsep}{os.environ['PATH']}")
SNAPSHOTS = Path(__file__).parent / "snapshots"
N = 1 << 16

pytestmark = pytest.mark.skipif(not PTXAS and "CI" not in os.environ, reason="needs the `cuda` extra")


def assembled(function, index_range, *args):
    ptx = sy.kernel(function).inspect("ptx", index_range, *args)
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        print(ptx, file=file, flush=True)
        command = [PTXAS, "--gpu-name=sm_90", "--output-file", os.devnull, file.name]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return ptx


def floats(*shape):
    return np.ones(shape, np.float32)


def saxpy(item, a, x, y):
    i = item.get_id(0)
    y[i] += a * x[i]


def reverse_groups(item, a, tile):
    i = item.get_local_id(0)
    tile[i] = a[item.get_global_id(0)]
    kapi.group_barrier(item.get_group())
    a[item.get_global_id(0)] = tile[item.get_local_range(0) - 1 - i]


@pytest.mark.parametrize(
    ("function", "index_range", "args"),
    [
        (saxpy, sy.Range(N), (np.float32(2), floats(N), floats(N))),
        (reverse_groups, sy.NdRange((N,), (128,)), (floats(N), kapi.LocalAccessor(128, np.float32))),
    ],
)
def test_snapshots(function, index_range, args):
    """Set UPDATE_SNAPSHOTS=1 to rewrite them. Only opcodes are kept, as registers are numbered at LLVM's whim."""
    opcodes = re.findall(r"^\t(?:@\S+ )?([a-z][\w.]*)", assembled(function, index_range, *args), re.MULTILINE)
    actual, file = "\n".join(opcodes) + "\n", SNAPSHOTS / f"{function.__name__}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text(actual)
    assert actual == file.read_text()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_math_function_is_linked(dtype):
    def everything(item, a):
        x, y = a[0], a[1]
        a[2] = math.acos(x) + math.asin(x) + math.atan(x) + math.atan2(x, y) + math.hypot(x, y)
        a[3] = math.acosh(x) + math.asinh(x) + math.atanh(x) + math.cosh(x) + math.sinh(x) + math.tanh(x)
        a[4] = math.cos(x) + math.sin(x) + math.tan(x) + math.erf(x) + math.erfc(x) + math.cbrt(x)
        a[5] = math.exp(x) + math.exp2(x) + math.expm1(x) + math.gamma(x) + math.lgamma(x) + x**y
        a[6] = math.log(x) + math.log2(x) + math.log10(x) + math.log1p(x) + math.sqrt(x)
        a[7] = math.fmod(x, y) + math.remainder(x, y) + math.nextafter(x, y) + math.copysign(x, y)

    assert ".extern .func" not in assembled(everything, sy.Range(1), np.ones(8, dtype))


def test_only_the_functions_that_are_called_are_linked():
    def exponential(item, a):
        a[item.get_id(0)] = math.exp(a[item.get_id(0)])

    ptx = assembled(exponential, sy.Range(N), floats(N))
    assert "ex2.approx" in ptx
    assert ".func" not in ptx


def test_local_memory_past_48_kb_is_dynamic():
    groups = sy.NdRange((N,), (128,))
    small, large = (kapi.LocalAccessor(size, np.float32) for size in (128, 1 << 14))
    assert ".extern .shared" not in assembled(reverse_groups, groups, floats(N), small)
    assert ".extern .shared" in assembled(reverse_groups, groups, floats(N), large)


def test_atomics_keep_their_order_and_scope():
    def publish(item, flag):
        kapi.AtomicRef(flag, 0, kapi.MemoryOrder.RELEASE, kapi.MemoryScope.WORK_GROUP).fetch_add(1)

    ptx = assembled(publish, sy.Range(N), np.zeros(1, np.int32))
    assert re.search(r"fence\.acq_rel\.cta;\s+atom\.global\.add", ptx)


def test_only_a_brief_kernel_signals_its_end():
    def counted(item, a):
        for k in range(len(a)):
            a[k] += 1

    def signals(*launch):
        return "st.relaxed.sys" in assembled(*launch)

    assert signals(saxpy, sy.Range(N), np.float32(2), floats(N), floats(N))
    assert not signals(saxpy, sy.Range(4 * N), np.float32(2), floats(4 * N), floats(4 * N))
    assert not signals(counted, sy.Range(1), floats(100))


def test_faulting_threads_choose_one_among_them_to_tell_the_host():
    ptx = assembled(saxpy, sy.Range(4 * N), np.float32(2), floats(1), floats(4 * N))
    assert ptx.count("global.exch.b64") == ptx.count("global.cas.b32") > 0


def test_abs_is_spelt_out():
    def magnitudes(item, a, b):
        a[0], b[0] = abs(a[1]), b[1] // b[2]

    ptx = assembled(magnitudes, sy.Range(1), np.ones(2, np.int64), np.ones(3, np.int16))
    assert "%flipped" in ptx
    assert "abs.s" not in ptx


def test_faults_prints_halves_and_private_arrays_assemble():
    def mixed(item, a, index):
        i = item.get_id(0)
        own = kapi.PrivateArray(300, np.float32, fill_zeros=True)
        own[index[i]] = a[i]
        while own[i % 7] > 0:
            own[i % 7] -= a[i]
        print(i, own[index[i] // index[0]])
        a[i] = own[1]

    assert "cvt.rn.f16.f32" in assembled(mixed, sy.Range(N), np.ones(N, np.float16), np.ones(N, np.int64))


@pytest.mark.parametrize(("dtype", "words"), [(np.int8, 1), (np.float32, 1), (np.float64, 2)])
def test_a_sub_group_exchanges_by_shuffles(dtype, words):
    def largest(item, a):
        i = item.get_global_id(0)
        a[i] = kapi.reduce_over_group(item.get_sub_group(), a[i], kapi.maximum)

    ptx = assembled(largest, sy.NdRange((N,), (128,)), np.ones(N, dtype))
    assert ptx.count("shfl.sync.idx") == 6 * words
    assert ".shared" not in ptx
