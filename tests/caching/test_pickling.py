"""Kernels and device functions travel with their source and captured values."""

import copy
import pickle
import threading

import numpy as np
import pytest
from subprocesses import run, write

import syclone as sy
from syclone import kernel_api as kapi
from syclone.errors import TypingError

SENDER = """
    import collections, enum, math, pickle
    from math import sqrt
    import settings
    from syclone import kernel_api as kapi

    class Mode(enum.Enum):
        FAST = 2

    class Limits:
        top = 100

    class TooBig(ValueError):
        pass

    Pair = collections.namedtuple("Pair", "x y", defaults=[2])
    ORIGIN, TABLE = Pair(1), np.arange(4.0)
    settings.SCALE = 10

    def make(offset):
        @sy.device_func
        def helper(x, limits, power=2, *, mode=Mode.FAST):
            if x > limits.top:
                raise TooBig("too big")
            return x**power + offset if mode == Mode.FAST else 0

        @sy.kernel
        def k(item, a):
            i = item.get_id(0)
            pair = Pair(sqrt(16.0) * math.floor(1.5))
            value = helper(a[i], Limits) * settings.SCALE + TABLE[i] + ORIGIN.y + pair.x * pair.y / 2 + Mode.FAST.value
            kapi.AtomicRef(a, i, memory_order=kapi.MemoryOrder.RELAXED).store(np.float32(value))

        return k

    with open(sys.argv[1], "wb") as file:
        pickle.dump(make(5), file)
"""
RECEIVER = """
    import pickle
    with open(sys.argv[1], "rb") as file:
        k = pickle.loads(pickle.dumps(pickle.load(file)))
    a = np.arange(4.0)
    k[4](a)
    print(k.__qualname__, *a)
    try:
        k[1](np.full(1, 101.0))
    except ValueError as error:
        print(type(pickle.loads(pickle.dumps(error))).__name__, error)
"""


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def test_a_kernel_from_main_runs_in_a_process_that_has_none_of_its_files(tmp_path):
    files = [write(tmp_path / "sender.py", SENDER), write(tmp_path / "settings.py", "SCALE = 1")]
    run(files[0], tmp_path / "kernel.pickle")
    for file in files:
        file.unlink()
    values, fault = run(write(tmp_path / "receiver.py", RECEIVER), tmp_path / "kernel.pickle").split("\n", 1)
    assert values == "make.<locals>.k 58.0 69.0 100.0 151.0"
    assert fault.startswith("TooBig too big") and 'raise TooBig("too big")' in fault


def test_captured_values_are_those_at_the_time_of_pickling():
    namespace, out = {"N": 1, "unused": threading.Lock()}, np.zeros(1)
    kernel = sy.kernel.from_source("def k(out):\n    out[0] = N", namespace)
    data = pickle.dumps(kernel)
    namespace["N"] = 2
    pickle.loads(data)[1](out)
    assert out[0] == 1


def test_an_unpickled_device_function_works_in_python_even_if_recursive():
    @sy.device_func
    def factorial(n):
        return n * factorial(n - 1) if n else 1

    assert round_trip(factorial)(5) == 120


def test_options_and_signatures_travel():
    @sy.kernel((kapi.Item, sy.float32[:]), cache=False)
    def k(item, a):
        a[item.get_id(0)] = 1

    copied = round_trip(k)
    copied[1](np.zeros(1, np.float32))
    copied.cache_clear()
    copied[1](np.zeros(1, np.float32))
    assert copied.cache_info().disk_hits == 0
    with pytest.raises(TypingError):
        copied[1](np.zeros(1))


def test_an_unpickled_kernel_runs_in_the_simulator():
    twice = sy.device_func(lambda x: 2 * x)

    @sy.kernel
    def k(a):
        a[0] = twice(a[0])

    a = np.ones(1)
    kapi.call_kernel(round_trip(k), sy.Range(1), a)
    assert a[0] == 2


def test_copies_are_the_kernel_itself_as_for_functions():
    kernel = sy.kernel(lambda: None)
    assert copy.copy(kernel) is kernel and copy.deepcopy(kernel) is kernel
