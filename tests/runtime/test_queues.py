"""Queues, events, copies and USM."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import syclone as sy
from syclone import runtime as rt
from syclone.runtime.memory import MemoryUSMDevice, MemoryUSMHost, MemoryUSMShared, as_usm_memory

KINDS = [MemoryUSMDevice, MemoryUSMShared, MemoryUSMHost]


def test_properties():
    queues = [rt.SyclQueue("opencl", property=p) for p in (0, "in_order", ["enable_profiling", 2])]
    assert [(q.is_in_order, q.has_enable_profiling) for q in queues] == [(0, 0), (1, 0), (1, 1)]
    assert len({*queues, rt.SyclQueue(queues[0])}) == 3
    with pytest.raises(ValueError, match="in_order"):
        rt.SyclQueue(property="fast")
    with pytest.raises(TypeError):
        rt.SyclQueue(3)


@pytest.mark.parametrize("kind", KINDS)
def test_memory(queue, kind):
    memory = kind(6, alignment=4096, queue=queue)
    assert (memory._pointer % 4096, len(memory), memory.sycl_queue) == (0, 6, queue)
    memory.memset(ord("."))
    memory.copy_from_host(b"abc")
    other = MemoryUSMDevice(7, queue=rt.SyclQueue("opencl:cpu"))
    other.copy_from_device(memory)
    assert bytes(memory) == bytes(other)[:6] == bytes(memory.copy_to_host(bytearray(6))) == b"abc..."
    copy = pickle.loads(pickle.dumps(memory))
    assert (type(copy), bytes(copy), copy._pointer == memory._pointer) == (kind, b"abc...", False)
    assert bytes(MemoryUSMHost(memory, copy=True)) == b"abc..."
    assert as_usm_memory(memory)._pointer == kind(memory)._pointer == memory._pointer


def test_the_host_reaches_shared_memory_but_not_device_memory(queue):
    shared = MemoryUSMShared(4, queue=queue)
    np.frombuffer(shared, "i4")[0] = -1
    assert shared.tobytes() == b"\xff" * 4
    with pytest.raises(BufferError):
        memoryview(MemoryUSMDevice(4, queue=queue))
    with pytest.raises(ValueError, match="shared memory, not device"):
        MemoryUSMDevice(shared)


def test_copies_follow_their_dependencies_across_drivers(queue):
    source, result = np.arange(1 << 20), np.zeros(1 << 20, int)
    other = rt.SyclQueue("opencl:cpu")
    between, first, second = (
        np.zeros_like(source),
        *(MemoryUSMDevice(source.nbytes, queue=q) for q in (queue, other)),
    )
    event = rt.SyclEvent()
    for q, to, origin in [
        (queue, first, source),
        (queue, between, first),
        (other, second, between),
        (other, result, second),
    ]:
        event = q.memcpy_async(to, origin, source.nbytes, [event])
    other.submit_barrier([event]).wait()
    assert event.execution_status is rt.event_status_type.complete
    assert np.array_equal(result, source)


def test_the_queue_keeps_a_copy_s_source_until_it_is_over(queue):
    source, memory = np.full(1 << 20, 7, "u1"), MemoryUSMDevice(1 << 20, queue=queue)
    alive = weakref.ref(source)
    queue.memcpy_async(memory, source, source.nbytes)
    del source
    gc.collect()
    assert alive() is not None
    assert (memory.copy_to_host() == 7).all()
    assert alive() is None


def test_bad_copies_are_refused(queue):
    memory = MemoryUSMDevice(8, queue=queue)
    elsewhere = MemoryUSMDevice(8, queue=rt.SyclQueue(rt.SyclContext(["opencl:cpu"]), "opencl:cpu"))
    for to, source, count, error, message in [
        (memory, bytes(9), 9, ValueError, "9 bytes of only 8"),
        (memory, memory, 8, ValueError, "overlap"),
        (memory, np.ones(4)[::2], 8, ValueError, "contiguous"),
        (memory, elsewhere, 8, ValueError, "another context"),
        (bytes(8), memory, 8, TypeError, "read-only"),
        (np.array([None]), memory, 8, TypeError, "object"),
        (memory, [1], 1, TypeError, "not list"),
    ]:
        with pytest.raises(error, match=message):
            queue.memcpy(to, source, count)
    with pytest.raises(TypeError, match="expected a SyclEvent"):
        queue.submit_barrier([None])


def test_a_copy_takes_any_element_type(queue):
    records, memory = np.array([(1, 2.0)], "u1,>f4"), MemoryUSMDevice(5, queue=queue)
    queue.memcpy(memory, records, 5)
    assert bytes(memory) == records.tobytes()


def test_profiling(queue):
    with pytest.raises(ValueError, match="enable_profiling"):
        queue.submit_barrier().profiling_info_end  # noqa: B018
    with pytest.raises(ValueError, match="enable_profiling"):
        rt.SyclTimer()(queue)
    queue = rt.SyclQueue(queue.sycl_device, property="enable_profiling")
    timer, array = rt.SyclTimer(time_scale=1e9), sy.empty(1 << 20, sycl_queue=queue)
    with timer(queue):
        event = queue.memcpy_async(array, np.ones(1 << 20), array.nbytes)
    assert event.profiling_info_submit <= event.profiling_info_start < event.profiling_info_end
    assert timer.dt.device_dt >= event.profiling_info_end - event.profiling_info_start


@pytest.mark.parametrize("device", ["opencl:cpu", "sycl:cpu"])
def test_queues_may_be_dropped_as_their_work_ends(script, device):
    source = """
        import random
        random.seed(0)
        to, source = np.zeros(1 << 16), np.ones(1 << 16)
        for _ in range(2000):
            queue, events = rt.SyclQueue(sys.argv[1]), []
            for size in random.choices([0, 0, 8, source.nbytes], k=random.randint(1, 3)):
                events = [queue.memcpy_async(to, source, size, events) if size else queue.submit_barrier()]
            events[0].wait()
            del queue, events
        print(to.all())
    """
    assert script(source, device).stdout == "True\n"
