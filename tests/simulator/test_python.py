"""A simulated kernel is still the user's Python, for debuggers, tracers and tracebacks."""

import os
import subprocess
import sys
import traceback

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi
from syclone.errors import LaunchError


def plain_helper(x, amount=100):
    return x + amount


def plain_kernel(item, a):
    i = item.get_id(0)
    if i > 10:
        a[i] = 0
    a[i] = plain_helper(a[i] * 200) // (2 - i)


FIRST_LINE = plain_kernel.__code__.co_firstlineno


def test_undecorated_functions_get_a_devices_arithmetic():
    a = np.array([2, 3], np.uint8)
    kapi.call_kernel(plain_kernel, sy.Range(2), a)
    assert a.tolist() == [250, 700 % 256]


def test_a_tracer_sees_the_lines_that_ran():
    lines = set()

    def trace(frame, event, _):
        if event == "line" and frame.f_code.co_name == "plain_kernel":
            lines.add((frame.f_code.co_filename, frame.f_lineno - FIRST_LINE))
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        kapi.call_kernel(plain_kernel, sy.Range(2), np.zeros(2))
    finally:
        sys.settrace(previous)
    assert lines - {(__file__, 0)} == {(__file__, 1), (__file__, 2), (__file__, 4)}


def test_a_traceback_ends_in_the_kernel():
    with pytest.raises(ZeroDivisionError) as caught:
        kapi.call_kernel(plain_kernel, sy.Range(3), np.zeros(3, np.int32))
    frame, line = list(traceback.walk_tb(caught.tb))[-1]
    assert (frame.f_code.co_name, line, frame.f_locals["i"]) == ("plain_kernel", FIRST_LINE + 4, 2)


def test_the_debugger_stops_in_a_kernel_with_barriers(tmp_path):
    script = tmp_path / "debugged.py"
    script.write_text(
        "import numpy as np, syclone as sy\n"
        "@sy.kernel\n"
        "def k(item, a):\n"
        "    twice = 2 * a[item.get_global_id(0)]\n"
        "    sy.kernel_api.group_barrier(item.get_group())\n"
        "    if twice == 42:\n"
        "        breakpoint()\n"
        "        a[1] = twice\n"
        "a = np.array([1, 21])\n"
        "sy.call_kernel(k, sy.NdRange((2,), (2,)), a)\n"
        "print('finished with', a)\n"
    )
    environment = os.environ | {"SYCLONE_DEVICE": "simulator", "PYTHONBREAKPOINT": "pdb.set_trace"}
    commands = "p int(twice + a[0])\ncontinue\n"
    result = subprocess.run(
        [sys.executable, script], input=commands, env=environment, capture_output=True, text=True, check=True
    )
    assert "debugged.py" in result.stdout
    assert "(Pdb) 43" in result.stdout
    assert "finished with [ 1 42]" in result.stdout


def test_device_arrays_keep_their_overlap(device):
    def kernel(a, b):
        a[2] = 7
        b[0] = b[1] + 1

    if device.name == "sycl":
        import dpnp

        a = dpnp.zeros(6, dtype=np.int32)
    else:
        a = sy.zeros(6, np.int32, device="native_cpu" if device.name == "simulator" else device.name)
    kapi.call_kernel(kernel, sy.Range(1), a[1:], a[::-2])
    assert sy.asnumpy(a).tolist() == [0, 0, 0, 7, 0, 8]


def test_an_item_waits_for_one_far_behind_it():
    def chain(item, turn):
        i = item.get_id(0)
        while kapi.AtomicRef(turn, 0).load() != i:
            pass
        kapi.AtomicRef(turn, 0).store(i - 1)

    turn = np.array([19])
    kapi.call_kernel(chain, sy.Range(20), turn)
    assert turn[0] == -1


def test_a_long_chain_of_elifs():
    branches = "".join(f"\n    elif a[0] == {k}: a[0] = {-k}" for k in range(1, 400))
    a = np.array([399])
    kapi.call_kernel(sy.kernel.from_source(f"def k(a):\n    if a[0] == 0: pass{branches}"), sy.Range(1), a)
    assert a[0] == -399


def test_bad_launches():
    with pytest.raises(LaunchError, match="must be a function, not int"):
        kapi.call_kernel(3, sy.Range(1))
    with pytest.raises(LaunchError, match="must be a Range or an NdRange, not tuple"):
        kapi.call_kernel(plain_kernel, (1,), np.zeros(1))
