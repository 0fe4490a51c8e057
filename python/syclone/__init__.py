"""A JIT compiler for SYCL-style kernels written in Python."""

from importlib import import_module

from syclone import errors, kernel_api
from syclone._arrays import asarray, empty, from_dlpack, full, ones, zeros
from syclone._kernel import device_func, kernel
from syclone._native import (
    Array,
    Literal,
    NdRange,
    Range,
    __version__,
    asnumpy,
    call_kernel,
    call_kernel_async,
)
from syclone._profile import profile
from syclone._types import (
    DpnpNdArray,
    ItemType,
    NdItemType,
    b1,
    bool_,
    boolean,
    complex64,
    complex128,
    double,
    f4,
    f8,
    float16,
    float32,
    float64,
    float_,
    i4,
    i8,
    int8,
    int16,
    int32,
    int64,
    none,
    u4,
    u8,
    uint8,
    uint16,
    uint32,
    uint64,
    usm_ndarray,
    void,
)

__all__ = [
    "Array",
    "DpnpNdArray",
    "ItemType",
    "Literal",
    "NdItemType",
    "NdRange",
    "Range",
    "__version__",
    "asarray",
    "asnumpy",
    "b1",
    "bool_",
    "boolean",
    "call_kernel",
    "call_kernel_async",
    "complex64",
    "complex128",
    "device_func",
    "double",
    "empty",
    "errors",
    "f4",
    "f8",
    "float16",
    "float32",
    "float64",
    "float_",
    "from_dlpack",
    "full",
    "i4",
    "i8",
    "int8",
    "int16",
    "int32",
    "int64",
    "kernel",
    "kernel_api",
    "none",
    "ones",
    "profile",
    "u4",
    "u8",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "usm_ndarray",
    "void",
    "zeros",
]


def __getattr__(name: str) -> object:
    # Importing these decorates their kernels, which only their users should wait for.
    if name in ("algorithms", "random", "runtime"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
