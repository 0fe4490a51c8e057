"""The vocabulary of kernels: work-items, ranges, memory, atomics and barriers, named as in SYCL."""

from syclone._native import LocalAccessor, NdRange, Range, WorkGroupMemory
from syclone.kernel_api._flags import AddressSpace, FlagEnum, MemoryOrder, MemoryScope
from syclone.kernel_api._items import Group, Item, NdItem
from syclone.kernel_api._memory import AtomicRef, PrivateArray, atomic_fence, group_barrier
from syclone.kernel_api._simulate import call_kernel

__all__ = [
    "AddressSpace",
    "AtomicRef",
    "FlagEnum",
    "Group",
    "Item",
    "LocalAccessor",
    "MemoryOrder",
    "MemoryScope",
    "NdItem",
    "NdRange",
    "PrivateArray",
    "Range",
    "WorkGroupMemory",
    "atomic_fence",
    "call_kernel",
    "group_barrier",
]
