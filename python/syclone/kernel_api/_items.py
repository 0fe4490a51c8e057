"""A work-item's place in its launch. In every linear id the last dimension is the fastest."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from syclone.kernel_api._flags import MemoryScope

SUB_GROUP_SIZE = 32


class Item:
    """One work-item of a launch over a `Range` (`sycl::item`)."""

    __slots__ = ("_extent", "_index")

    def __init__(self, extent: Sequence[int], index: Sequence[int]) -> None:
        self._extent = tuple(extent)
        self._index = tuple(index)

    @property
    def dimensions(self) -> int:
        """The rank of the range: 1, 2 or 3."""
        return len(self._extent)

    def get_id(self, idx: int) -> int:
        """Return this item's position along dimension `idx`."""
        return _along(self._index, idx)

    def get_linear_id(self) -> int:
        """Return this item's position in the flattened range."""
        return _flatten(self._index, self._extent)

    def get_range(self, idx: int) -> int:
        """Return the number of items along dimension `idx`."""
        return _along(self._extent, idx)

    def get_linear_range(self) -> int:
        """Return the number of items in the launch."""
        return prod(self._extent)

    def __repr__(self) -> str:
        return f"<Item {self._index} of {self._extent}>"


class Group:
    """The work-group of a work-item (`sycl::group`). `NdItem.get_group` returns it."""

    __slots__ = ("_group", "_local")

    fence_scope = MemoryScope.WORK_GROUP

    def __init__(self, group: Item, local_item: Item) -> None:
        """`group` is this group's place among the groups, and `local_item` is the caller's place in it."""
        self._group = group
        self._local = local_item

    @property
    def dimensions(self) -> int:
        """The rank of the range: 1, 2 or 3."""
        return self._group.dimensions

    @property
    def leader(self) -> bool:
        """Whether the calling work-item is the one whose local id is 0."""
        return self._local.get_linear_id() == 0

    def get_group_id(self, dim: int) -> int:
        """Return this group's position among the groups along dimension `dim`."""
        return self._group.get_id(dim)

    def get_group_linear_id(self) -> int:
        """Return this group's position among all the groups."""
        return self._group.get_linear_id()

    def get_group_range(self, dim: int) -> int:
        """Return the number of groups along dimension `dim`."""
        return self._group.get_range(dim)

    def get_group_linear_range(self) -> int:
        """Return the number of groups in the launch."""
        return self._group.get_linear_range()

    def get_local_id(self, dim: int) -> int:
        """Return the calling work-item's position in this group along dimension `dim`."""
        return self._local.get_id(dim)

    def get_local_linear_id(self) -> int:
        """Return the calling work-item's position in this group, flattened."""
        return self._local.get_linear_id()

    def get_local_range(self, dim: int) -> int:
        """Return the number of items in a group along dimension `dim`."""
        return self._local.get_range(dim)

    def get_local_linear_range(self) -> int:
        """Return the number of items in a group."""
        return self._local.get_linear_range()

    @property
    def _sub_group(self) -> SubGroup:
        size = self.get_local_linear_range()
        number, position = divmod(self.get_local_linear_id(), SUB_GROUP_SIZE)
        count, own_size = -(-size // SUB_GROUP_SIZE), min(size - number * SUB_GROUP_SIZE, SUB_GROUP_SIZE)
        return SubGroup(Item((count,), (number,)), Item((own_size,), (position,)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._group._index} of {self._group._extent}>"


class SubGroup(Group):
    """A run of 32 linear local ids of a work-group (`sycl::sub_group`). The last run may be shorter.

    It has one dimension. Its group id and range count the sub-groups of the work-group.
    """

    __slots__ = ()

    fence_scope = MemoryScope.SUB_GROUP

    def get_group_id(self, dim: int = 0) -> int:
        """Return this sub-group's position in its work-group."""
        return super().get_group_id(dim)

    def get_group_range(self, dim: int = 0) -> int:
        """Return the number of sub-groups in the work-group."""
        return super().get_group_range(dim)

    def get_local_id(self, dim: int = 0) -> int:
        """Return the calling work-item's position in this sub-group."""
        return super().get_local_id(dim)

    def get_local_range(self, dim: int = 0) -> int:
        """Return the number of items in this sub-group."""
        return super().get_local_range(dim)

    def get_max_local_range(self, dim: int = 0) -> int:
        """Return the number of items in a whole sub-group, which is 32 on every device."""
        return _along((SUB_GROUP_SIZE,), dim)


class NdItem:
    """One work-item of a launch over an `NdRange` (`sycl::nd_item`)."""

    __slots__ = ("_global", "_group", "_local")

    def __init__(self, global_item: Item, local_item: Item, group: Group) -> None:
        self._global = global_item
        self._local = local_item
        self._group = group

    @property
    def dimensions(self) -> int:
        """The rank of the range: 1, 2 or 3."""
        return self._global.dimensions

    def get_global_id(self, idx: int) -> int:
        """Return this item's position in the launch along dimension `idx`."""
        return self._global.get_id(idx)

    def get_global_linear_id(self) -> int:
        """Return this item's position in the flattened global range."""
        return self._global.get_linear_id()

    def get_global_range(self, idx: int) -> int:
        """Return the number of items in the launch along dimension `idx`."""
        return self._global.get_range(idx)

    def get_global_linear_range(self) -> int:
        """Return the number of items in the launch."""
        return self._global.get_linear_range()

    def get_local_id(self, idx: int) -> int:
        """Return this item's position in its group along dimension `idx`."""
        return self._local.get_id(idx)

    def get_local_linear_id(self) -> int:
        """Return this item's position in its flattened group."""
        return self._local.get_linear_id()

    def get_local_range(self, idx: int) -> int:
        """Return the number of items in a group along dimension `idx`."""
        return self._local.get_range(idx)

    def get_local_linear_range(self) -> int:
        """Return the number of items in a group."""
        return self._local.get_linear_range()

    def get_group(self) -> Group:
        """Return this item's work-group."""
        return self._group

    def get_sub_group(self) -> SubGroup:
        """Return this item's sub-group."""
        return self._group._sub_group

    def __repr__(self) -> str:
        return f"<NdItem: global {self._global}, local {self._local}, {self._group}>"


def _along(values: tuple[int, ...], dimension: int) -> int:
    if not -len(values) <= dimension < len(values):
        raise IndexError(f"dimension {dimension} is out of bounds for a range of rank {len(values)}")
    return values[dimension]


def _flatten(index: tuple[int, ...], extent: tuple[int, ...]) -> int:
    linear = 0
    for position, size in zip(index, extent, strict=True):
        linear = linear * size + position
    return linear
