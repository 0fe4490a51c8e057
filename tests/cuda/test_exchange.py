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


def test_stream_zero_is_refused():
    class Ambiguous:
        @property
        def __cuda_array_interface__(self):
            return {"version": 3, "data": (0, False), "shape": (0,), "typestr": "<f4", "stream": 0}

    with pytest.raises(sy.errors.LaunchError, match="stream 0"):
        sy.asarray(Ambiguous())


def test_other_memory_does_not_claim_to_be_on_a_gpu():
    assert not hasattr(sy.zeros(3, device="native_cpu"), "__cuda_array_interface__")
