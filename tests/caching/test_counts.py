"""Exact hit and miss counts, in one process."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import syclone as sy


@pytest.fixture
def double():
    return sy.device_func(lambda x: x + x)


@pytest.fixture
def kernel(double):
    @sy.kernel(cache=False)
    def k(a, value):
        a[0] = double(value)

    return k


def counts(function):
    return function.cache_info()[:2]


def test_a_new_kernel_has_counted_nothing(kernel, double):
    assert kernel.cache_info() == double.cache_info() == (0, 0, 0, 0)
    assert kernel.cache_info()._fields == ("hits", "misses", "disk_hits", "compiles")
    assert kernel.signatures == double.signatures == []


def test_sizes_and_values_are_not_in_the_signature(kernel):
    for size in (1, 7, 100):
        kernel[1](np.zeros(size), float(size))
    assert counts(kernel) == (2, 1)
    assert kernel.cache_hits == 2


@pytest.mark.parametrize(
    "launches",
    [
        [(np.zeros(4, dtype), 1) for dtype in (np.int32, np.int64, np.float32, np.float64)],
        [(np.zeros((2,) * rank), 1) for rank in (1, 2, 3)],
        [(a, 1) for a in (np.zeros((4, 4)), np.zeros((4, 4), order="F"), np.zeros((4, 4))[::2, ::2])],
        [(np.zeros(4), value) for value in (1, 1.0, True, np.int32(1), np.float32(1))],
        [(np.zeros(4), sy.Literal(value)) for value in (1, 2, 2.0, 0.0, -0.0)],
    ],
    ids=["dtypes", "ranks", "layouts", "scalars", "literals"],
)
def test_each_signature_misses_once(kernel, launches):
    for args in launches * 3:
        kernel[1](*args)
    assert kernel.cache_info() == (2 * len(launches), len(launches), 0, len(launches))
    assert len(set(kernel.signatures)) == len(launches)


def test_each_device_misses_once(kernel):
    for device in ("native_cpu", "opencl:cpu") * 2:
        kernel[1](np.zeros(4), 1, device=device)
        kernel[1](sy.zeros(4, np.float64, device=device), 1)
    assert counts(kernel) == (6, 2)


def test_changing_sizes_builds_a_bounded_number_of_variants():
    @sy.kernel(cache=False)
    def k(item, a):
        for j in range(a.shape[1]):
            a[item.get_global_id(0), j] = j

    for size in range(1, 40):
        a = np.zeros((size, size))
        k[sy.NdRange((size,), (size,))](a)
        assert (a == np.arange(size)).all()
    assert counts(k) == (38, 1)
    assert k.cache_info().compiles <= 10


def test_a_device_function_counts_each_call_site_once_per_kernel_specialisation(double):
    @sy.kernel
    def first(a):
        for i in range(len(a)):
            a[i] = double(a[i]) + double(a[0])

    @sy.kernel
    def second(a):
        a[0] = double(a[0])

    steps = [(first, "i4", (1, 1)), (first, "i4", (1, 1)), (second, "i4", (2, 1)), (second, "f8", (2, 2))]
    for kernel, dtype, expected in [*steps, (first, "f8", (4, 2))]:
        kernel[1](np.ones(3, dtype))
        assert counts(double) == expected
    assert len(double.signatures) == 2


def test_closures_with_one_name_stay_distinct():
    def make(n):
        helper = sy.device_func(lambda: n)

        @sy.kernel
        def k(out):
            out[n] = helper()

        return k

    out, kernels = np.zeros(3), [make(1), make(2)]
    for kernel in kernels * 2:
        kernel[1](out)
    assert out.tolist() == [0, 1, 2]
    assert [counts(kernel) for kernel in kernels] == [(1, 1), (1, 1)]


def test_cache_clear(kernel, double):
    kernel[1](np.zeros(1), 1.0)
    kernel.cache_clear()
    double.cache_clear()
    assert kernel.cache_info() == double.cache_info() == (0, 0, 0, 0)
    assert kernel.signatures == double.signatures == []
    kernel[1](np.zeros(1), 1.0)
    assert (kernel.cache_info(), counts(double)) == ((0, 1, 0, 1), (0, 1))


@pytest.mark.parametrize("device", ["native_cpu", "opencl:cpu"])
def test_threads_that_race_compile_each_signature_once(kernel, double, device):
    start = threading.Barrier(8)

    def work(dtype):
        a = np.zeros(1, dtype)
        start.wait()
        for value in range(50):
            kernel[1](a, dtype(value), device=device)
            assert a[0] == 2 * value

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [np.int32, np.float32] * 4))
    assert kernel.cache_info() == (398, 2, 0, 2)
    assert counts(double) == (0, 2)
