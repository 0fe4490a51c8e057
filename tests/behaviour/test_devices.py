"""The rules that depend on the device or its queue."""

import os
import subprocess
import sys

import devices
import numpy as np
import pytest

import syclone as sy


def only(wanted):
    return pytest.mark.parametrize("device", list(filter(wanted, devices.chosen())), indirect=True)


@sy.kernel
def store(a, index):
    a[index] = 1


@only(lambda name: name not in ("simulator", "sycl"))
def test_an_asynchronous_fault_is_raised_once(device):
    a = sy.zeros(4, np.int32, device=device.name)
    _, event = sy.call_kernel_async(store, sy.Range(1), [], a, 4)
    with pytest.raises(IndexError):
        event.wait()
    assert sy.asnumpy(a).tolist() == [0, 0, 0, 0]

    sy.call_kernel_async(store, sy.Range(1), [], a, -5)
    with pytest.raises(IndexError, match="-5"):
        sy.asnumpy(a)
    sy.call_kernel(store, sy.Range(1), a, 3)
    assert sy.asnumpy(a).tolist() == [0, 0, 0, 1]


@only(lambda name: name == "sycl")
def test_dpnps_types_and_functions(device):
    import dpnp

    @sy.kernel
    def compute(a):
        a[0] = dpnp.sqrt(dpnp.float32(2)) + dpnp.maximum(a[0], 1) * dpnp.sign(-3)

    a = np.array([5.0])
    device.launch(compute, 1, a)
    assert a[0] == np.float64(np.sqrt(np.float32(2))) - 5


WITHOUT_FP64 = """
import cmath, math, sys
import numpy as np, pytest, syclone as sy

def run(body, dtype=np.float32):
    kernel = sy.kernel.from_source(f"def k(a, weak):\\n    {body}", dict(globals()))
    a = np.array([2**24, 1], dtype)
    sy.call_kernel(kernel, sy.Range(1), a, 0.5, device=sys.argv[1])
    return a[0]

assert run("a[0] = float(a[0]) + a[1] - a[0]") == 0
assert run("t = 0.0\\n    for x in a: t += x\\n    a[0] = t - a[0]") == 0
assert run("a[0] = (weak + 2**24) - 2**24") == 0
assert run("a[0] = cmath.exp(1j * weak).real + math.ldexp(weak, 2)") == pytest.approx(math.cos(0.5) + 2)
assert run("a[0] = math.isqrt(a[0])", np.int64) == 4096
for body, dtype in [("a[0] = np.float64(weak)", "f4"), ("a[0] = int(weak * 3)", "f4"), ("a[0] += 1", "f8")]:
    with pytest.raises(sy.errors.TypingError, match="float64"):
        run(body, dtype)
"""


@only(lambda name: name.startswith("opencl"))
def test_a_device_without_float64(device):
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_FP64, device.name],
        env=os.environ | {"SYCLONE_HIDE_ASPECTS": "fp64"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
