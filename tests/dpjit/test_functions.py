"""The decorated function is still the Python function that it was."""

import gc
import inspect
import math
import os
import pickle
import signal
import sys
import threading
import traceback
import warnings
import weakref

import numpy as np
import pytest

import syclone as sy
from syclone import prange
from syclone.errors import PerformanceWarning

from .checks import assert_same, check, define, numbers


@sy.dpjit
def factorial(n: int, /, *, unit=1):
    """Recurs."""
    return unit if n == 0 else n * factorial(n - 1, unit=unit)


def test_signature_recursion_and_pickling():
    assert (factorial(25, unit=2), factorial.__doc__) == (2 * 15511210043330985984000000, "Recurs.")
    assert str(inspect.signature(factorial)) == "(n: int, /, *, unit=1)"
    assert pickle.loads(pickle.dumps(factorial)) is factorial


def test_methods_closures_and_generators():
    calls = 0

    class Base:
        def step(self, a):
            return a + 1

    class Model(Base):
        __rate = 2

        @sy.dpjit(boundscheck=False, parallel=True)
        def step(self, a, *rest, **named):
            nonlocal calls
            calls += 1
            yield [super(Model, self).step(a) * k for k in rest], super().step(a) * self.__rate, named

    assert_same(next(Model().step(np.ones(3), 3, x=1)), ([np.full(3, 6.0)], np.full(3, 4.0), {"x": 1}))
    assert calls == 1


def test_kernels_and_libraries_work_inside():
    def f(a):
        @sy.kernel
        def double(item, a):
            a[item.get_id(0)] *= 2

        sy.call_kernel(double, sy.Range(a.size), a.reshape(-1))
        try:
            return np.sort(np.dot(a, a) + a @ a, axis=None), f"{a.size + 1}"
        finally:
            a -= 1

    check(f, numbers((4, 4)), kernels=2)


def test_tracebacks_point_to_the_line():
    f = sy.dpjit(
        define("""
        def f(a, b):
            for i in prange(3):
                a[i] = 0
            return (a +
                    1) * b
    """)
    )
    with pytest.raises(IndexError, match=r"(?s):4:.*in .*`f`.*a\[i\] = 0") as fault:
        f(np.ones(2), 1)
    assert traceback.extract_tb(fault.tb)[-1].lineno == 3
    with pytest.raises(ValueError, match="could not be broadcast") as error:
        f(np.ones(3), np.ones(4))
    assert [(frame.name, frame.lineno) for frame in traceback.extract_tb(error.tb)][-1] == ("f", 5)


def test_explain():
    function = define("""
        def f(a, words):
            total = 0.0
            for i in prange(len(a)):
                total += a[i]
            for _ in range(2):
                a[1:] = a[:-1] / total
            return words + words
    """)
    a = numbers(5)
    assert sy.dpjit(function).explain(a, a.astype(object)).splitlines()[1:] == [
        "line 3: total = 0.0",
        "    Python: no parallel loop or elementwise array expression ran here",
        "line 4: for i in prange(len(a)):",
        "    kernel: loop over i, reducing total by add",
        "line 6: for _ in range(2):",
        "    Python: no parallel loop or elementwise array expression ran here",
        "line 7: a[1:] = a[:-1] / total",
        "    kernel: expression, launched 2 times",
        "line 8: return words + words",
        "    Python: arrays of object are not supported",
    ]
    assert_same(a, numbers(5))


def test_a_function_without_source_runs_in_python():
    f = sy.dpjit(eval("lambda a: a + 1"))
    with pytest.warns(PerformanceWarning, match="no source"):
        assert f(1) == 2


def test_bad_decorations():
    with pytest.raises(TypeError, match="no signature"):
        sy.dpjit("void(int32)")
    with pytest.raises(TypeError, match="`fast` is not an option"):
        sy.dpjit(fast=True)


def test_no_array_outlives_a_call():
    @sy.dpjit
    def f(a):
        for i in prange(len(a)):
            a[i] = i
        a[1:] += a[:-1] * 2

    a = np.zeros(9)
    alive = weakref.ref(a)
    f(a)
    del a
    gc.collect()
    assert alive() is None


def test_arithmetic_on_numbers_calls_no_site():
    def f(values, scale):
        total, seen = 0, {"sum": 0.0}
        for i in range(1, len(values)):
            total += i * i % 7 - math.sqrt(i)
            seen["sum"] += abs(values[i] * values[i - 1]) + scale
            values[i] *= -scale
        return total, seen["sum"]

    decorated, frames = sy.dpjit(f), []
    check(f, numbers(9, np.float32), 2, kernels=0)
    decorated([1], 2)
    # A site that is given numbers runs the expression as a function of its own.
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name))
    try:
        decorated([1, 2.5, 3j], 2)
    finally:
        sys.setprofile(None)
    assert frames.count("f") == 1


@pytest.mark.parametrize("make", [int, lambda n: np.full(3, n)], ids=["numbers", "arrays"])
def test_operands_are_evaluated_once_and_in_order(make):
    def f():
        log, x = [], make(1)

        def step(n):
            nonlocal x
            log.append(n)
            x = make(n)
            return x

        first: list[int] | None = x + step(2)
        y = make(5)
        second = y * (y := step(3))
        x += step(4)
        items = [make(0), make(0)]
        items[len(log) - 3] -= step(6)
        return first, second, x, y, items, [k + step(k) for k in range(len(items) + 0 * log[0])], log

    assert_same(sy.dpjit(f)(), f())


def test_an_operand_is_dropped_with_its_statement():
    @sy.dpjit
    def f(boxes):
        alive = weakref.ref(boxes[0])
        return (boxes.pop() + 1)[0], alive()

    assert f([np.zeros(2)]) == (1, None)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_in_mid_rewrite_can_rewrite():
    inside, forked = threading.Event(), threading.Event()

    def pause(*_):
        inside.set()
        forked.wait()

    with warnings.catch_warnings(action="always", category=PerformanceWarning):
        # The rewrite itself warns of a function without source.
        warnings.showwarning = pause
        thread = threading.Thread(target=sy.dpjit(eval("lambda: 0")))
        thread.start()
        inside.wait()
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(sy.dpjit(lambda n: n + 1)(6))
        forked.set()
        thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
