"""Dropping a kernel frees it, and memory stays flat."""

import gc
import sys
import weakref

import numpy as np
import pytest
from subprocesses import run, write

import syclone as sy
from syclone.errors import TypingError

# Prints how many kB the resident set grows over COUNT steps, after a fifth as many to warm up.
GROWTH = """
    import gc

    def resident():
        gc.collect()
        with open("/proc/self/statm") as status:
            return int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024

    def growth(step, count):
        for n in range(count // 5):
            step(n)
        before = resident()
        for n in range(count):
            step(n)
        print(resident() - before)

    def make(table):
        helper = sy.device_func(lambda i: table[i])

        @sy.kernel
        def k(item, a, scale):
            a[item.get_id(0)] = helper(item.get_id(0)) * scale

        return k

    a = np.zeros(8)
"""


@pytest.mark.parametrize(
    "measure",
    [
        "k = make(a + 1); growth(lambda n: k[8](a, n), 1_000_000)",
        "k = make(a + 1); growth(lambda n: sy.call_kernel_async(k, 8, (), a + 1, n)[1].wait(), 20_000)",
        "growth(lambda n: make(a + 1)[8](a, n), 10_000)",
    ],
    ids=["launches", "asynchronous launches", "kernels"],
)
def test_memory_stays_flat(tmp_path, measure):
    assert int(run(write(tmp_path / "main.py", f"{GROWTH}    {measure}"))) < 1024


def test_a_kernel_in_a_cycle_with_its_globals_is_freed():
    namespace = {"table": np.ones(1)}
    namespace["f"] = sy.device_func.from_source("def f():\n    return table[0] if True else f()", namespace)
    namespace["k"] = sy.kernel.from_source("def k(out):\n    out[0] = f()", namespace)
    namespace["launcher"] = namespace["k"][1]
    namespace["launcher"](np.zeros(1))
    references = [weakref.ref(namespace[name]) for name in ("table", "f", "k")]
    del namespace
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_launches_keep_no_reference_to_their_arguments():
    kernel = sy.kernel.from_source("def k(item, a, pair):\n    a[item.get_id(0)] = pair[0][0]")
    a = np.zeros(1)
    before = sys.getrefcount(a)
    kernel[1](a, (a, 1))
    sy.call_kernel_async(kernel, 1, (), a, (a, 1))[0].wait()
    for size, pair, error in [(2, (a, 1), IndexError), (1, (a, []), TypingError)]:
        with pytest.raises(error):
            kernel[size](a, pair)
    del pair
    gc.collect()
    assert sys.getrefcount(a) == before


@pytest.mark.filterwarnings("ignore::syclone.errors.PerformanceWarning")
def test_a_value_that_keeps_changing_does_not_fill_memory():
    namespace, out = {}, np.zeros(1)
    helper = sy.device_func.from_source("def f():\n    return 1 if N >= 0 else 0", namespace)
    kernel = sy.kernel.from_source("def k(out):\n    out[0] += f()", {"f": helper})
    for namespace["N"] in range(1500):
        kernel[1](out)
    assert out[0] == kernel.cache_info().misses == 1500
    assert len(kernel.signatures) < 1100 and len(helper.signatures) < 1100
