"""Generated code: large kernels compile, and those past a limit are refused."""

import threading

import numpy as np
import pytest

import syclone as sy
from syclone.errors import SycloneError, TypingError


def run(body, **namespace):
    kernel = sy.kernel.from_source("def k(item, a):\n    i = item.get_id(0)\n" + body, namespace, cache=False)
    a = np.arange(4)
    kernel[4](a)
    return a.tolist()


def long_sum(terms):
    return "    a[i] = " + " + ".join(["a[i]"] * terms)


def elif_chain(branches):
    cases = "".join(f"    elif a[i] * 100 == {n}:\n        a[i] = {n + 1}\n" for n in range(branches))
    return "    if a[i] < 0:\n        pass\n" + cases


def call_chain(length, calls):
    """Each function calls the one before it `calls` times."""
    function = sy.device_func.from_source("def f(x):\n    return x * x + 1")
    for _ in range(length - 1):
        function = sy.device_func.from_source(
            f"def f(x):\n    return {'g(' * calls}x{')' * calls}", {"g": function}
        )
    return function


def test_a_sum_of_900_terms():
    assert run(long_sum(900)) == [0, 900, 1800, 2700]


def test_a_chain_of_400_elifs():
    assert run(elif_chain(400)) == [1, 101, 201, 301]


def test_a_chain_of_100_calls():
    assert run("    a[i] = f(a[i])", f=call_chain(100, 1)) == [1, 2, 5, 10]


def test_a_kernel_of_2000_lines():
    expected = np.arange(4)
    lines = ["    x = a[i]"]
    for n in range(500):
        lines += [f"    x = (x * 31 + {n}) & 65535", "    if x & 1:", f"        x ^= {n}", "    x += a[i]"]
        expected = (expected * 31 + n) & 65535
        expected = np.where(expected & 1, expected ^ n, expected) + np.arange(4)
    assert run("\n".join([*lines, "    a[i] = x"])) == expected.tolist()


def test_deep_code_compiles_on_a_thread_with_a_small_stack():
    results = []
    previous = threading.stack_size(512 * 1024)
    try:
        thread = threading.Thread(target=lambda: results.extend([run(long_sum(900)), run(elif_chain(400))]))
        thread.start()
    finally:
        threading.stack_size(previous)
    thread.join()
    assert results == [[0, 900, 1800, 2700], [1, 101, 201, 301]]


@pytest.mark.parametrize(
    "body", [long_sum(1100), elif_chain(1100), long_sum(20_000)], ids=["sum", "elif", "huge"]
)
def test_nesting_past_the_limit(body):
    with pytest.raises(TypingError, match="nested (more than 1000 levels deep|too deeply)"):
        run(body)


def test_calls_past_the_limit():
    with pytest.raises(TypingError, match="nested more than 100 deep"):
        run("    a[i] = f(a[i])", f=call_chain(101, 1))


def test_code_that_doubles_with_each_inlined_call():
    with pytest.raises(TypingError, match="more than .* operations"):
        run("    a[i] = f(a[i])", f=call_chain(40, 2))


def test_private_memory_past_the_limit():
    body = "    p = kapi.PrivateArray(2**33, np.int64)\n    p[a[i]] = 1\n    a[i] = p[i]"
    with pytest.raises(SycloneError, match="private"):
        run(body, kapi=sy.kernel_api, np=np)


@pytest.mark.parametrize(
    ("width", "depth", "message"), [(8, 12, "more than 65536 values"), (1, 10_000, "16 deep")]
)
def test_tuples_past_the_limits(width, depth, message):
    table = 1
    for _ in range(depth):
        table = (table,) * width
    with pytest.raises(TypingError, match=message):
        run("    a[i] = table" + "[0]" * min(depth, 20), table=table)
    with pytest.raises(TypeError, match=message):
        sy.Literal(table)
    with pytest.raises(TypingError, match=message):
        sy.kernel.from_source("def k(table): pass")[1](table)


def test_unrolling_that_computes_nothing_past_the_limit():
    body = "    for x in T:\n     for y in T:\n      for z in T:\n       pass"
    with pytest.raises(TypingError, match="more than 250000 operations"):
        run(body, T=(1,) * 1000)
