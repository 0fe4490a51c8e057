"""Kernels on dpnp's arrays and dpctl's queues."""

import dpctl
import dpctl.memory
import dpnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import syclone as sy
from syclone import errors
from syclone import runtime as rt

N = 1 << 20


@sy.kernel
def increment(item, a):
    a[item.get_id(0)] += 1


@sy.kernel
def copy_2d(item, source, out):
    i, j = item.get_id(0), item.get_id(1)
    out[i, j] = source[i, j]


@pytest.mark.parametrize("usm_type", ["device", "shared", "host"])
def test_views_are_used_in_place(usm_type):
    host = np.arange(30, dtype="c8").reshape(5, 6)
    source, out = dpnp.asarray(host, usm_type=usm_type), dpnp.zeros((3, 4), dtype="c8")
    sy.call_kernel(copy_2d, sy.Range(4, 3), source[:0:-1, ::2], out.get_array().T)
    assert_array_equal(out.asnumpy().T, host[:0:-1, ::2])


def test_launches_are_ordered_with_dpnp_s_work():
    a = dpnp.zeros(N, dtype="i8")
    for _ in range(10):
        a *= 2
        sy.call_kernel_async(increment, sy.Range(N), [], a)
        a = a * 2
        sy.call_kernel(increment, sy.Range(N), a)
    assert_array_equal(sy.asnumpy(a), np.full(N, 4**10 - 1))


def test_dpctl_s_queues_and_events_are_accepted():
    queue, host = dpctl.SyclQueue(), np.ones(N, "i4")
    array = sy.empty(N, "i4", sycl_queue=queue)
    assert (array.sycl_queue, rt.SyclQueue(queue)) == (queue, rt.SyclQueue(array.sycl_queue))
    copied = queue.memcpy_async(dpctl.memory.as_usm_memory(array), host, host.nbytes)
    _, event = sy.call_kernel_async(increment, sy.Range(N), [copied], array)
    queue.memcpy_async(host, dpctl.memory.as_usm_memory(array), host.nbytes, [event.to_dpctl()]).wait()
    sy.call_kernel(increment, sy.Range(N), host, queue=queue)
    assert (host == 3).all()


def test_arrays_are_shared_both_ways():
    theirs = dpnp.zeros((2, 3), usm_type="shared")
    ours = sy.asarray(theirs)[:, 1:]
    ours[0] = 1
    dpnp.from_dlpack(ours)[1] = dpnp.asarray(ours)[0] + dpnp.arange(1, 3)
    assert (ours.usm_type, ours.device.filter_string) == ("shared", "sycl:opencl:cpu:0")
    assert_array_equal(sy.asnumpy(theirs), [[0, 1, 1], [0, 2, 3]])
    assert not hasattr(sy.zeros(1, device="opencl:cpu"), "__sycl_usm_array_interface__")


def test_an_object_with_only_the_interface():
    class Wrapper:
        def __init__(self, array):
            self.array, self.__sycl_usm_array_interface__ = array, array.__sycl_usm_array_interface__

    a, memory = dpnp.zeros(6, dtype="i2"), dpctl.memory.MemoryUSMShared(2)
    memory.memset()
    sy.call_kernel(increment, sy.Range(2), Wrapper(a[4:1:-2]))
    sy.call_kernel(increment, sy.Range(2), memory)
    assert (a.asnumpy().tolist(), memory.tobytes()) == ([0, 0, 1, 0, 1, 0], b"\1\1")


def test_a_read_only_array_is_not_written():
    a = dpnp.zeros(4)
    a.get_array().flags.writable = False
    with pytest.raises((errors.TypingError, errors.LaunchError), match="read-only"):
        sy.call_kernel(increment, sy.Range(4), a)


def test_contexts_are_told_apart():
    device = dpctl.SyclDevice()
    other = dpnp.ones((1, 1), sycl_queue=dpctl.SyclQueue(dpctl.SyclContext([device]), device))
    sy.call_kernel(copy_2d, sy.Range(1, 1), other, other)
    with pytest.raises(errors.LaunchError, match="context"):
        sy.call_kernel(copy_2d, sy.Range(1, 1), other, dpnp.ones((1, 1)))


def test_a_sub_device():
    device = dpctl.SyclDevice("cpu").create_sub_devices(partition=1)[0]
    a = dpnp.zeros(8, sycl_queue=dpctl.SyclQueue(dpctl.SyclContext([device]), device))
    sy.call_kernel(increment, sy.Range(8), a)
    assert (sy.asarray(a).device.max_compute_units, float(a.sum())) == (1, 8)


def test_a_fault_is_raised_and_the_queue_stays_usable():
    a = dpnp.zeros(4)
    sy.call_kernel_async(increment, sy.Range(5), [], a)
    with pytest.raises(IndexError):
        sy.asnumpy(a)
    a[:] = 0
    sy.call_kernel(increment, sy.Range(4), a)
    assert float(a.sum()) == 4
