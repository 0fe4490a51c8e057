"""`finfo` and `iinfo`, whose results are named tuples of compile-time values."""

from collections import namedtuple

import numpy as np

from syclone._library._numbers import Number

FloatLimits = namedtuple(
    "FloatLimits",
    "bits eps epsneg max min tiny smallest_normal smallest_subnormal resolution precision nmant maxexp minexp",
)
IntegerLimits = namedtuple("IntegerLimits", "bits min max")

# Separate names, since a device without float64 cannot even look at the last.
_HALF, _SINGLE, _DOUBLE = (
    FloatLimits._make(getattr(np.finfo(name), field) for field in FloatLimits._fields)
    for name in ("float16", "float32", "float64")
)


def finfo(dtype: Number) -> Number:
    dtype = np.dtype(dtype)
    if dtype == np.float16:
        return _HALF
    if dtype in (np.float32, np.complex64):
        return _SINGLE
    if dtype in (np.float64, np.complex128):
        return _DOUBLE
    raise ValueError("finfo() needs a float or complex type")


def iinfo(int_type: Number) -> Number:
    dtype = np.dtype(int_type)
    bits = 8 * dtype.itemsize
    if dtype.kind == "i":
        return IntegerLimits(bits, -(1 << bits - 1), (1 << bits - 1) - 1)
    if dtype.kind == "u":
        return IntegerLimits(bits, 0, (1 << bits) - 1)
    raise ValueError("iinfo() needs an integer type")
