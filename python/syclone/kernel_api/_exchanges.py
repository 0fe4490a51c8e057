"""The group functions that move values between work-items.

`group` is a `Group` or a `SubGroup`, all of whose items must make the call, and `x` is a number or a
tuple of numbers. They do not order memory accesses: `group_barrier` does.
"""

from __future__ import annotations

from typing import Any

from syclone.errors import BarrierError
from syclone.kernel_api._items import Group


def group_broadcast(group: Group, x: Any, local_id: int | tuple[int, ...] = 0) -> Any:
    """Return the `x` of the item `local_id`, which is a linear id or has an id for each dimension."""
    raise _outside_a_kernel()


def select_from_group(group: Group, x: Any, remote_local_id: int | tuple[int, ...]) -> Any:
    """Return the `x` of the item `remote_local_id`. Each item may name a different one."""
    raise _outside_a_kernel()


def shift_group_left(group: Group, x: Any, delta: int = 1) -> Any:
    """Return the `x` of the item `delta` places later, or this item's own if there is none."""
    raise _outside_a_kernel()


def shift_group_right(group: Group, x: Any, delta: int = 1) -> Any:
    """Return the `x` of the item `delta` places earlier, or this item's own if there is none."""
    raise _outside_a_kernel()


def permute_group_by_xor(group: Group, x: Any, mask: int) -> Any:
    """Return the `x` of the item whose linear id is this one's `^ mask`, or its own if there is none."""
    raise _outside_a_kernel()


def _outside_a_kernel() -> BarrierError:
    return BarrierError("a group function works only in a kernel; kernel_api.call_kernel simulates one")
