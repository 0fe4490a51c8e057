"""The protocols by which GPU libraries lend their arrays, as far as they can be tested without one."""

import ctypes
import sys

import numpy as np
import pytest

import syclone as sy

python = ctypes.PyDLL(None)
python.PyCapsule_New.restype = ctypes.py_object
python.PyCapsule_GetPointer.restype = ctypes.c_void_p


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(ctypes.c_void_p))
def export(lender, out):
    capsule = ctypes.py_object(lender.array.__dlpack__(max_version=(1, 0)))
    out[0] = python.PyCapsule_GetPointer(capsule, b"dltensor_versioned")
    python.PyCapsule_SetName(capsule, USED)
    return 0


USED = b"used_dltensor_versioned"
NAME = b"dlpack_exchange_api"
# The version is 1.0, and the fourth word exports a tensor.
TABLE = (ctypes.c_size_t * 7)(1, 0, 0, ctypes.cast(export, ctypes.c_void_p).value)


class Lender:
    __dlpack_c_exchange_api__ = python.PyCapsule_New(TABLE, NAME, None)

    def __init__(self, array):
        self.array = array


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs NumPy's DLPack 1.0")
def test_a_tensor_is_borrowed_through_the_c_table_and_given_back():
    array = np.arange(6.0)[::2]
    references = sys.getrefcount(array)
    shared = sy.from_dlpack(Lender(array))
    shared[1] = -1
    assert array.tolist() == [0, -1, 4]
    assert sys.getrefcount(array) > references
    del shared
    assert sys.getrefcount(array) == references


def exported(array, **options):
    """A capsule, and the words of its tensor: the flags are the fourth, then the data, the device and the rank."""
    capsule = array.__dlpack__(max_version=(1, 0), **options)
    address = python.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor_versioned")
    return capsule, (ctypes.c_size_t * 10).from_address(address)


@pytest.mark.parametrize(("copy", "flags"), [(None, 0), (True, 2)])
def test_a_copy_is_flagged(copy, flags):
    _capsule, words = exported(sy.zeros(3, device="native_cpu"), copy=copy)
    assert words[3] == flags


def test_an_empty_tensor_has_no_address():
    empty = sy.zeros((2, 0), device="native_cpu")
    _capsule, words = exported(empty)
    assert words[4] == 0
    assert np.from_dlpack(empty).shape == (2, 0)


@pytest.mark.parametrize(("word", "change"), [(6, lambda rank: rank | 0xFFFF_FFFF), (7, lambda shape: 0)])
def test_a_tensor_without_a_shape_is_refused(word, change):
    capsule, words = exported(sy.zeros(3, device="native_cpu"))
    words[word] = change(words[word])

    class Broken:
        def __dlpack__(self, **options):
            return capsule

        def __dlpack_device__(self):
            return 1, 0

    with pytest.raises(BufferError, match="no valid shape"):
        sy.from_dlpack(Broken())


def test_stream_zero_is_refused():
    class Ambiguous:
        @property
        def __cuda_array_interface__(self):
            return {"version": 3, "data": (0, False), "shape": (0,), "typestr": "<f4", "stream": 0}

    with pytest.raises(sy.errors.LaunchError, match="stream 0"):
        sy.asarray(Ambiguous())


def test_other_memory_does_not_claim_to_be_on_a_gpu():
    assert not hasattr(sy.zeros(3, device="native_cpu"), "__cuda_array_interface__")
