"""The vocabulary of kernels: work-items, ranges, memory, atomics and barriers, named as in SYCL."""

from syclone._native import LocalAccessor, NdRange, Range, WorkGroupMemory
from syclone.kernel_api._exchanges import (
    group_broadcast,
    permute_group_by_xor,
    select_from_group,
    shift_group_left,
    shift_group_right,
)
from syclone.kernel_api._flags import AddressSpace, FlagEnum, MemoryOrder, MemoryScope
from syclone.kernel_api._intrinsics import clz, ctz, fma, mul_hi, popcount, unroll
from syclone.kernel_api._items import Group, Item, NdItem, SubGroup
from syclone.kernel_api._memory import AtomicRef, PrivateArray, atomic_fence, group_barrier
from syclone.kernel_api._routines import (
    all_of_group,
    any_of_group,
    bit_and,
    bit_or,
    bit_xor,
    exclusive_scan_over_group,
    inclusive_scan_over_group,
    maximum,
    minimum,
    multiplies,
    none_of_group,
    plus,
    reduce_over_group,
    rsqrt,
)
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
    "SubGroup",
    "WorkGroupMemory",
    "all_of_group",
    "any_of_group",
    "atomic_fence",
    "bit_and",
    "bit_or",
    "bit_xor",
    "call_kernel",
    "clz",
    "ctz",
    "exclusive_scan_over_group",
    "fma",
    "group_barrier",
    "group_broadcast",
    "inclusive_scan_over_group",
    "maximum",
    "minimum",
    "mul_hi",
    "multiplies",
    "none_of_group",
    "permute_group_by_xor",
    "plus",
    "popcount",
    "reduce_over_group",
    "rsqrt",
    "select_from_group",
    "shift_group_left",
    "shift_group_right",
    "unroll",
]
