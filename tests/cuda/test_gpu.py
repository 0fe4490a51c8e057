"""What only an NVIDIA GPU can show. The behavioural suite runs on one with SYCLONE_TEST_DEVICES=cuda:gpu."""

import _thread
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi
from syclone import runtime as rt

GPU = "cuda:gpu"
pytestmark = pytest.mark.skipif(not rt.get_devices(backend="cuda"), reason="there is no NVIDIA GPU")


@sy.kernel
def double(item, a, out):
    out[item.get_id(0)] = 2 * a[item.get_id(0)]


@pytest.mark.parametrize("local", [None, (1, 1, 2)])
@pytest.mark.parametrize("shape", [(70_001, 1, 2), (1, 65_535 * 128 + 3, 2), (4_200_000, 1, 2)])
def test_ranges_past_the_grid_s_limits(shape, local):
    @sy.kernel
    def number(item, out):
        out[item.get_linear_id()] = item.get_linear_id()

    @sy.kernel
    def number_in_groups(item, out):
        out[item.get_global_linear_id()] = item.get_global_linear_id()

    out = sy.zeros(np.prod(shape), np.int32, device=GPU)
    if local:
        number_in_groups[sy.NdRange(shape, local)](out)
    else:
        number[sy.Range(*shape)](out)
    np.testing.assert_array_equal(sy.asnumpy(out), np.arange(out.size))


def test_more_than_2_to_the_32_items():
    @sy.kernel
    def last_few(item, out):
        if item.get_id(0) >= 2**32:
            out[item.get_id(0) - 2**32] = 1

    out = sy.zeros(5, np.int8, device=GPU)
    last_few[2**32 + 3](out)
    assert sy.asnumpy(out).tolist() == [1, 1, 1, 0, 0]


def test_local_memory_of_any_size_up_to_the_limit():
    @sy.kernel
    def through(item, first, second, out):
        i = item.get_local_id(0)
        first[-1 - i], second[i] = i, 100
        kapi.group_barrier(item.get_group())
        out[i] = first[i - 3] + second[2 - i]

    limit, groups = rt.SyclDevice(GPU).local_mem_size, sy.NdRange((3,), (3,))
    # More sizes than a kernel has variants, so that the last are not built in.
    for size in [3, 48 << 10, limit - 256, *range(60_001, 60_012)]:
        out = sy.zeros(3, np.int32, device=GPU)
        through[groups](kapi.LocalAccessor(size, np.int8), kapi.LocalAccessor(3, np.int64), out)
        assert sy.asnumpy(out).tolist() == [102, 101, 100]
    with pytest.raises(sy.errors.LaunchError, match=str(limit)):
        through[groups](kapi.LocalAccessor(limit + 1, np.int8), kapi.LocalAccessor(3, np.int64), out)


def test_the_lowest_integer_s_abs_stays_negative():
    @sy.kernel
    def is_negative(item, a):
        a[item.get_id(0)] = abs(a[item.get_id(0)]) < 0

    a = sy.asarray(np.array([-(2**63), -5]), device=GPU)
    is_negative[2](a)
    assert sy.asnumpy(a).tolist() == [1, 0]


def test_a_fault_in_every_item_leaves_the_gpu_usable():
    a = sy.ones(4, np.float32, device=GPU)
    with pytest.raises(IndexError):
        double[1 << 24](a, sy.empty(1 << 24, np.float32, device=GPU))
    double[4](a, a)
    assert sy.asnumpy(a).tolist() == [2] * 4


def test_an_endless_kernel_stops_on_an_interrupt():
    @sy.kernel
    def endless(item, a):
        while a[0] > 0:
            a[1] += 1

    a = sy.zeros(2, np.int64, device=GPU)
    endless[1](a)
    a[0] = 1
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        endless[1](a)
    assert a[1] > 0


@pytest.mark.parametrize("usm_type", ["device", "shared", "host"])
@pytest.mark.parametrize("value", [np.int8(3), np.int16(258), np.float32(1.5), np.float64(0.1), 1 + 2j])
def test_each_kind_of_memory_is_filled_and_read(usm_type, value):
    a = sy.full(1001, value, device=GPU, usm_type=usm_type)
    double[1001](a, a)
    np.testing.assert_array_equal(sy.asnumpy(a), np.full(1001, 2 * value))


def test_running_out_of_memory_is_a_memory_error():
    with pytest.raises(MemoryError):
        sy.empty(2 * rt.SyclDevice(GPU).global_mem_size, np.int8, device=GPU)
    assert sy.ones(1, device=GPU)[0] == 1


def test_queues_wait_for_each_other_s_events_and_profile():
    first, second = (rt.SyclQueue(GPU, property="enable_profiling") for _ in range(2))
    a, events = sy.ones(1 << 24, np.int64, sycl_queue=first), []
    for queue in [first, second] * 10:
        events = [sy.call_kernel_async(double, sy.Range(a.size), events, a, a, queue=queue)[1]]
    events[0].wait()
    assert (sy.asnumpy(a) == 1 << 20).all()
    assert events[0].profiling_info_end > events[0].profiling_info_start > 0


@sy.kernel
def until_told(item, flag):
    while kapi.AtomicRef(flag, 0, memory_scope=kapi.MemoryScope.SYSTEM).load() == 0:
        pass


@pytest.mark.parametrize("usm_type", ["device", "shared", "host"])
@pytest.mark.parametrize("size", [1, 129, 1 << 16])
def test_a_brief_kernel_s_writes_are_there_when_it_is_over(usm_type, size):
    @sy.kernel
    def stamp(item, a, value):
        a[item.get_id(0)] = value

    a = sy.zeros(size, np.int32, device=GPU, usm_type=usm_type)
    read = np.from_dlpack if usm_type == "host" else sy.asnumpy
    for value in range(200):
        stamp[size](a, value)
        assert (read(a)[::-1] == value).all()


def test_a_brief_kernel_s_event_waits_for_nothing_later_even_across_contexts():
    device = rt.SyclDevice(GPU)
    first, second = (rt.SyclQueue(rt.SyclContext(device), device) for _ in range(2))
    a, b = (sy.ones(4, np.int64, sycl_queue=queue) for queue in (first, second))
    before, after = (sy.zeros(1, np.int32, sycl_queue=first, usm_type="host") for _ in range(2))
    flags = [np.from_dlpack(before), np.from_dlpack(after)]
    double[4](a, a)
    double[4](b, b)
    one, four = sy.Range(1), sy.Range(4)
    sy.call_kernel_async(until_told, one, (), before)
    brief = sy.call_kernel_async(double, four, (), a, a)[1]
    endless = sy.call_kernel_async(until_told, one, (), after)[1]
    try:
        follower = sy.call_kernel_async(double, four, [brief], b, b, queue=second)[1]
        time.sleep(0.01)
        assert follower.execution_status != rt.event_status_type.complete
        flags[0][0] = 1
        follower.wait()
        assert endless.execution_status != rt.event_status_type.complete
    finally:
        flags[0][0] = flags[1][0] = 1
    assert (a[0], b[0]) == (4, 4)


def test_a_chain_of_brief_kernels_crosses_queues():
    @sy.kernel
    def step(item, a, n):
        a[0] = a[0] + 1 if a[0] == n else -1

    queues, a, events = [rt.SyclQueue(GPU) for _ in range(3)], sy.zeros(1, np.int64, device=GPU), []
    for n, choice in enumerate(np.random.default_rng(0).integers(0, 3, 3000)):
        events = [sy.call_kernel_async(step, sy.Range(1), events, a, n, queue=queues[choice])[1]]
    events[0].wait()
    assert a[0] == 3000


def test_each_of_many_launches_reports_its_own_fault():
    a = sy.ones(4, np.float32, device=GPU)
    for size in [5, 1000, 1 << 20] * 5:
        with pytest.raises(IndexError):
            double[size](a, a)


def test_a_kernel_that_the_gpu_aborts_is_an_error(tmp_path):
    script = tmp_path / "wild.py"
    script.write_text(
        "import syclone as sy\n"
        "@sy.kernel(boundscheck=False)\n"
        "def wild(item, a):\n"
        "    a[0] = a[1 << 40]\n"
        f"wild[1](sy.zeros(1, device={GPU!r}))\n"
    )
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60, check=False)
    assert "DeviceError: a command failed with CUDA_ERROR_ILLEGAL_ADDRESS" in ended.stderr


def test_threads_launch_at_once():
    def work(n):
        a = sy.full(100, n, np.int64, device=GPU)
        for _ in range(20):
            double[100](a, a)
        return a[99]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(32))) == [n << 20 for n in range(32)]


class OnlyInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


class OnlyMethods:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, OnlyMethods])
@pytest.mark.parametrize("own_stream", [False, True])
def test_torch_tensors_are_used_in_stream_order(wrap, own_stream):
    torch = pytest.importorskip("torch")
    a, out = torch.zeros(2000, device="cuda")[::2], torch.zeros(1000, device="cuda")
    double[1000](wrap(a), wrap(out))
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        torch.cuda._sleep(100_000_000)
        a.fill_(21)
        double[1000](wrap(a), wrap(out))
        assert (out == 42).all()


@pytest.mark.parametrize("wrap", [lambda array: array, OnlyInterface])
def test_cupy_arrays_are_used_in_stream_order(wrap):
    cupy = pytest.importorskip("cupy")
    a, out = cupy.zeros(1 << 26, np.float32), cupy.zeros(1 << 26, np.float32)
    double[a.size](wrap(a), wrap(out))
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(100):
            a += 1
        double[a.size](wrap(a), wrap(out))
        assert (out == 200).all()


def test_jax_arrays_are_read_only(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    a = pytest.importorskip("jax.numpy").arange(4.0)
    out = sy.empty(4, np.float32, device=GPU)
    double[4](a, out)
    assert sy.asnumpy(out).tolist() == [0, 2, 4, 6]
    with pytest.raises(sy.errors.LaunchError, match="read-only"):
        double[4](out, a)


@pytest.mark.parametrize("route", ["torch.from_dlpack", "cupy.from_dlpack", "cupy.asarray"])
def test_other_libraries_share_our_arrays(route):
    library, function = route.split(".")
    ours = sy.ones((3, 4), np.float32, device=GPU)
    theirs = getattr(pytest.importorskip(library), function)(ours[:, 1::2])
    theirs += 1
    assert sy.asnumpy(ours).tolist() == [[1, 2, 1, 2]] * 3
