"""The part of `kernel_api` that is written in the kernel language: operators, reductions and scans.

`group` is a `Group` or a `SubGroup`, all of whose items must make the call. `binary_op` is one of the
operators here, or any associative function of two values. Values are combined in an order that depends
only on the group's size, so floats give the same bits on every device.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from syclone.kernel_api._exchanges import (
    group_broadcast,
    select_from_group,
    shift_group_left,
    shift_group_right,
)
from syclone.kernel_api._flags import MemoryScope
from syclone.kernel_api._intrinsics import clz, unroll
from syclone.kernel_api._items import SUB_GROUP_SIZE, Group

__all__ = [
    "all_of_group",
    "any_of_group",
    "bit_and",
    "bit_or",
    "bit_xor",
    "exclusive_scan_over_group",
    "inclusive_scan_over_group",
    "maximum",
    "minimum",
    "multiplies",
    "none_of_group",
    "plus",
    "reduce_over_group",
    "rsqrt",
]

_SUB_GROUP_STEPS = SUB_GROUP_SIZE.bit_length() - 1


def plus(x: Any, y: Any) -> Any:
    """Return `x + y`."""
    return x + y


def multiplies(x: Any, y: Any) -> Any:
    """Return `x * y`."""
    return x * y


def minimum(x: Any, y: Any) -> Any:
    """Return the lesser of `x` and `y`, or NaN if either is."""
    return np.minimum(x, y)


def maximum(x: Any, y: Any) -> Any:
    """Return the greater of `x` and `y`, or NaN if either is."""
    return np.maximum(x, y)


def bit_and(x: Any, y: Any) -> Any:
    """Return `x & y`."""
    return x & y


def bit_or(x: Any, y: Any) -> Any:
    """Return `x | y`."""
    return x | y


def bit_xor(x: Any, y: Any) -> Any:
    """Return `x ^ y`."""
    return x ^ y


def rsqrt(x: Any) -> Any:
    """Return `1 / sqrt(x)`."""
    return 1 / np.sqrt(x)


def any_of_group(group: Group, x: Any, pred: Any = None) -> Any:
    """Return whether `x`, or `pred(x)`, is true for any item."""
    return reduce_over_group(group, bool(x if pred is None else pred(x)), bit_or)


def all_of_group(group: Group, x: Any, pred: Any = None) -> Any:
    """Return whether `x`, or `pred(x)`, is true for every item."""
    return reduce_over_group(group, bool(x if pred is None else pred(x)), bit_and)


def none_of_group(group: Group, x: Any, pred: Any = None) -> Any:
    """Return whether `x`, or `pred(x)`, is true for no item."""
    return not any_of_group(group, x, pred)


def reduce_over_group(group: Group, x: Any, init: Any = None, binary_op: Any = None) -> Any:
    """Combine every item's `x`. Call it as `(group, x, binary_op)` or `(group, x, init, binary_op)`.

    `binary_op` must also be commutative.
    """
    if binary_op is None:
        init, binary_op = None, init
    if group.fence_scope == MemoryScope.WORK_GROUP:
        step = (1 << 64 - int(clz(group.get_local_linear_range() - 1))) >> 1
        while step >= SUB_GROUP_SIZE:
            x = _fold(group, shift_group_left(group, x, step), x, step, binary_op)
            step >>= 1
    for level in unroll(reversed(range(_SUB_GROUP_STEPS))):
        x = _fold(group, shift_group_left(group._sub_group, x, 1 << level), x, 1 << level, binary_op)
    x = group_broadcast(group, x)
    return x if init is None else binary_op(init, x)


def inclusive_scan_over_group(group: Group, x: Any, binary_op: Any, init: Any = None) -> Any:
    """Combine `init`, if it is given, the `x` of every earlier item, and this item's own."""
    for level in unroll(range(_SUB_GROUP_STEPS)):
        earlier = shift_group_right(group._sub_group, x, 1 << level)
        if group._sub_group.get_local_linear_id() >= 1 << level:
            x = binary_op(earlier, x)
    if group.fence_scope == MemoryScope.WORK_GROUP:
        # Runs of `step` items are scanned. Each odd run takes the total of the run before it.
        position, step = group.get_local_linear_id(), SUB_GROUP_SIZE
        while step < group.get_local_linear_range():
            earlier = select_from_group(group, x, max((position & -step) - 1, 0))
            if position & step:
                x = binary_op(earlier, x)
            step *= 2
    return x if init is None else binary_op(init, x)


def exclusive_scan_over_group(group: Group, x: Any, init: Any = None, binary_op: Any = None) -> Any:
    """Combine the `x` of every earlier item. Its arguments are those of `reduce_over_group`.

    The first item gets `init`, or else the identity of `binary_op`, which must then be an operator.
    """
    if binary_op is None:
        init, binary_op = None, init
    earlier = shift_group_right(group, inclusive_scan_over_group(group, x, binary_op, init))
    first = _identity(binary_op, earlier) if init is None else init
    return first if group.leader else earlier


def _identity(binary_op: Any, like: Any) -> Any:
    """Return the value that an operator leaves others unchanged with, in the type of `like`."""
    kind = like.dtype.type
    if binary_op is plus or binary_op is bit_or or binary_op is bit_xor:
        return kind(0)
    if binary_op is multiplies:
        return kind(1)
    if binary_op is bit_and:
        return kind(~kind(0))
    _require_extreme(binary_op)
    if like.dtype.kind == "f":
        return kind(math.inf if binary_op is minimum else -math.inf)
    least = kind(-1 << 8 * like.dtype.itemsize - 1 if like.dtype.kind == "i" else 0)
    return kind(~least) if binary_op is minimum else least


def _require_extreme(binary_op: Any) -> None:
    if binary_op is not minimum and binary_op is not maximum:
        raise TypeError("an exclusive scan needs `init`, unless it has one of kernel_api's operators")


def _fold(group: Group, later: Any, x: Any, step: Any, binary_op: Any) -> Any:
    """The first `step` items take in the values of the next `step`."""
    if group.get_local_linear_id() < min(step, group.get_local_linear_range() - step):
        x = binary_op(x, later)
    return x
