"""A JIT compiler for SYCL-style kernels written in Python.

    @syclone.kernel
    def double(item, a):
        a[item.get_id(0)] *= 2

    double[len(a)](a)

`kernel_api` has what kernels use: items, local memory, barriers and atomics. `runtime` has devices,
queues and events. `random` and `algorithms` have device functions and ready-made kernels.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from syclone import errors, kernel_api
from syclone._dpjit import dpjit, prange
from syclone._kernel import device_func, kernel
from syclone._native import (
    Array,
    Literal,
    NdRange,
    Range,
    __version__,
    asarray,
    asnumpy,
    call_kernel,
    call_kernel_async,
    empty,
    from_dlpack,
    full,
    ones,
    zeros,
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
    "dpjit",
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
    "prange",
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

# These are imported on first use, so that only their users wait for them.
_LAZY = ("algorithms", "random", "runtime")

if TYPE_CHECKING:
    from syclone import algorithms as algorithms
    from syclone import random as random
    from syclone import runtime as runtime
else:

    def __getattr__(name: str) -> object:
        if name in _LAZY:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_LAZY]
