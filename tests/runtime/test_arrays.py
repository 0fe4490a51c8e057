"""syclone arrays, against NumPy."""

import gc
import itertools
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import syclone as sy
from syclone import errors

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
s = np.s_
KEYS = [
    s[1], s[-1, 2], s[...], s[..., 0], s[::2], s[:, ::-1], s[1:, 3:0:-2, ::3], s[None, 2, :, None], s[5:2],
    s[:, :, ::2], s[:: 2**62], s[-100:100], s[1, 2, 3, ...], s[np.int8(2)], (),
]  # fmt: skip


@sy.kernel
def increment(item, a):
    a[item.get_id(0)] += 1


def check(array, expected):
    assert_array_equal(sy.asnumpy(array), expected, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_constructors(queue, dtype):
    host = np.arange(6).reshape(2, 3).astype(dtype)
    check(sy.asarray(host, sycl_queue=queue), host)
    check(sy.zeros(5, dtype, sycl_queue=queue), np.zeros(5, dtype))
    check(sy.ones((), dtype, sycl_queue=queue, usm_type="host"), np.ones((), dtype))
    check(sy.full([3, 23], 7, dtype, device=queue, usm_type="shared"), np.full((3, 23), 7, dtype))
    check(sy.empty((0, 3), dtype, sycl_queue=queue), np.empty((0, 3), dtype))


def test_default_types_and_layouts():
    assert [sy.full(1, value).dtype for value in (True, 1, 1.0, 1j, np.float32(1))] == [
        "?",
        "i8",
        "f8",
        "c16",
        "f4",
    ]
    assert sy.empty(1, sy.int16).dtype == np.int16
    host = np.arange(6.0).reshape(2, 3)
    assert sy.asarray(host.T).strides == sy.asnumpy(sy.asarray(host.T)).strides == (8, 24)
    assert sy.asarray(host.T, order="C").strides == (16, 8)
    assert sy.zeros((2, 3), order="F").strides == (8, 16)
    check(sy.asarray(host.astype(">f8")[:, ::-2]), host[:, ::-2])
    check(sy.asarray([[1, 2]], "f4"), np.array([[1, 2]], "f4"))
    assert sy.asnumpy(host) is host


@pytest.mark.parametrize("key", KEYS, ids=repr)
def test_views_and_assignment(queue, key):
    host = np.arange(4 * 5 * 6, dtype="i4").reshape(4, 5, 6)
    array = sy.asarray(host, sycl_queue=queue)
    check(array[key], host[key])
    check(array[key].T, host[key].T)
    for value in (-3, -host[key], np.full(host[key].shape[-1:], 2.5)):
        host[key] = value
        array[key][...] = value
        check(array, host)


@pytest.mark.parametrize("dtype", ["?", "f2", "c16"])
def test_strided_copies_between_large_views_keep_every_bit(queue, dtype):
    bits = np.random.default_rng(0).integers(0, 2 if dtype == "?" else 256, (6, 50, 40, 16), "u1")
    host = bits.view(dtype)
    array = sy.asarray(host, sycl_queue=queue)
    for target, source in [
        (s[::2, :, ::-3], s[1::2, ::-1, ::3]),
        (s[:, 1:], s[:, :-1]),
        (s[...], s[None, 0, 0]),
    ]:
        host[target], array[target] = host[source].copy(), array[source]
        assert sy.asnumpy(array[:, ::3, 1::2]).tobytes() == host[:, ::3, 1::2].tobytes()
    assert sy.asnumpy(array).tobytes() == host.tobytes()
    with pytest.raises(ValueError, match="broadcast"):
        array[:, ::2] = array[:, ::3]


@pytest.mark.parametrize(
    ("source", "target"),
    [("i8", "u1"), ("i1", "u8"), ("u8", "f4"), ("i8", "f8"), ("f8", "f4"), ("f4", "f8"), ("f8", "f2")],
)
def test_large_arrays_convert_as_numpys_do(queue, source, target):
    host = np.random.default_rng(0).integers(0, 256, 1_600_000, "u1").view(source)
    with np.errstate(all="ignore"):
        check(sy.asarray(sy.asarray(host, sycl_queue=queue), target), host.astype(target))


def test_assignment_writes_nothing_between_the_elements(queue):
    array = sy.zeros(200_000, "i4", sycl_queue=queue, usm_type="shared")
    other = sy.runtime.SyclQueue(queue.sycl_device)

    def count_up(view):
        for count in range(30):
            assert (sy.asnumpy(view) == count).all()
            view[...] = count + 1

    with ThreadPoolExecutor() as pool:
        counting = pool.submit(count_up, array[::2])
        rounds = 0
        while not counting.done():
            increment[100_000](array[1::2], queue=other)
            rounds += 1
    counting.result()
    check(array, np.tile(np.int32([30, rounds]), 100_000))


def test_a_full_index_gives_a_scalar(queue):
    array = sy.asarray(np.eye(2, dtype="f4"), sycl_queue=queue)
    array[0, -1] = 5
    assert (type(array[0, 1]), [list(row) for row in array]) == (np.float32, [[1, 5], [0, 1]])


def test_overlapping_assignment_reads_before_it_writes(queue):
    array = sy.asarray(np.arange(1000), sycl_queue=queue)
    array[1:] = array[:-1]
    array[:] = array[::-1]
    check(array, np.r_[0, 0:999][::-1])


@pytest.mark.parametrize("key", [3, -4, 2**70, (0, 0), 1.0, True, [0], (..., ...), "a"], ids=repr)
def test_bad_indices(key):
    with pytest.raises(IndexError):
        sy.zeros(3)[key]


def test_asarray_copies_only_when_it_must(queue):
    host = np.arange(4.0)
    array = sy.asarray(host, sycl_queue=queue, usm_type="shared")
    assert sy.asarray(array) is sy.asarray(array, host.dtype, sycl_queue=queue) is array
    copies = [sy.asarray(array, copy=True), sy.asarray(array, "f4"), sy.asarray(array, device="opencl:cpu")]
    array[:] = host[:] = 9
    for copy in copies:
        assert (copy.usm_type, list(copy)) == ("shared", [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sy.empty(-1), "negative extent"),
        (lambda: sy.empty((2**40, 2**40)), "too large"),
        (lambda: sy.empty(1, usm_type="global"), "usm_type is"),
        (lambda: sy.empty(1, order="X"), "order is"),
        (lambda: sy.empty(itertools.repeat(1)), "at most 64 dimensions"),
        (lambda: sy.empty(1, "U3"), "arrays of <U3"),
        (lambda: sy.asarray([None]), "arrays of object"),
        (lambda: sy.asarray(np.ma.array([1, 2], mask=[0, 1])), "masked"),
        (lambda: sy.asarray(np.ones(2), copy=False), "needs a copy"),
        (lambda: sy.from_dlpack(np.ones(2, ">f4")), "byte-swapped"),
        (lambda: sy.from_dlpack(np.zeros(9, "u1")[1:].view("f4")), "unaligned"),
        (
            lambda: sy.empty(1, device="native_cpu", sycl_queue=sy.empty(1, device="opencl").sycl_queue),
            "but the queue",
        ),
    ],
)
def test_refusals(make, message):
    with pytest.raises(errors.SycloneError, match=message):
        make()


def test_an_impossible_allocation_is_a_memory_error(queue):
    with pytest.raises(MemoryError, match=str(2**60)):
        sy.empty(2**60, "u1", sycl_queue=queue)


@pytest.mark.parametrize("device", ["native_cpu", "opencl:cpu"])
def test_dlpack_export_shares_and_outlives_the_array(device):
    array = sy.asarray(np.arange(6, dtype="c8").reshape(2, 3), device=device, usm_type="shared")
    shared = np.from_dlpack(array[::-1, 1:])
    array[0, 1] = 1j
    del array
    gc.collect()
    assert_array_equal(shared, [[4, 5], [1j, 2]])


def test_dlpack_copies_device_memory_only_when_asked():
    array = sy.ones(3, device="opencl:cpu")
    with pytest.raises(BufferError, match="usm_type='shared'"):
        array.__dlpack__()
    with pytest.raises(BufferError):
        np.from_dlpack(array, device="cpu", copy=False)
    assert_array_equal(np.from_dlpack(array, device="cpu"), [1, 1, 1])


class Tensor:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class LegacyTensor(Tensor):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


@pytest.mark.parametrize("wrap", [Tensor, LegacyTensor, memoryview, lambda a: Tensor(sy.from_dlpack(a))])
def test_imports_share_and_then_release_memory(wrap):
    host = np.zeros((3, 2), "i2")
    references = sys.getrefcount(host)
    sy.from_dlpack(wrap(host[::-2]))[0] = [1, 2]
    assert_array_equal(host, [[0, 0], [0, 0], [1, 2]])
    assert sys.getrefcount(host) == references


def test_read_only_memory_stays_read_only():
    array = sy.from_dlpack(Tensor(np.broadcast_to(1.0, (2, 2))))
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 2
    assert not np.from_dlpack(array).flags.writeable


def test_pickling(queue):
    array = sy.asarray(np.arange(6).reshape(2, 3), sycl_queue=queue, usm_type="host")[:, ::2]
    copy = pickle.loads(pickle.dumps(array))
    assert (copy.device, copy.usm_type) == (array.device, "host")
    check(copy, np.array([[0, 2], [3, 5]]))


def test_repr():
    assert repr(sy.ones(2, "f4", device="opencl:cpu", usm_type="shared")) == (
        "Array([1., 1.], dtype=float32, device='opencl:cpu:0', usm_type='shared')"
    )
    assert repr(sy.asarray(np.arange(2000))) == (
        "Array([   0,    1,    2, ..., 1997, 1998, 1999], shape=(2000,), dtype=int64, device='native_cpu')"
    )
