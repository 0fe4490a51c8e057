"""Private memory, atomics and synchronisation."""

from __future__ import annotations

import operator
from _thread import RLock
from collections.abc import Callable
from typing import Any

from syclone.errors import BarrierError, TypingError
from syclone.kernel_api._flags import AddressSpace, MemoryOrder, MemoryScope
from syclone.kernel_api._items import Group

# Makes `AtomicRef` atomic among Python threads.
_lock = RLock()


class PrivateArray:
    """An array that belongs to one work-item.

    `shape` and `dtype` must be compile-time values. Unless `fill_zeros` is true, an element has no
    defined value until it is written.
    """

    def __init__(self, shape: int | tuple[int, ...], dtype: Any, fill_zeros: bool = False) -> None:
        import numpy as np

        self._data = (np.zeros if fill_zeros else np.empty)(shape, dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of elements along each dimension."""
        return tuple(self._data.shape)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self._data.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._data.size

    @property
    def dtype(self) -> Any:
        """The element type."""
        return self._data.dtype

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, index: Any) -> Any:
        return self._data[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._data[index] = value


class AtomicRef:
    """Atomic access to the element `ref[index]` (`sycl::atomic_ref`).

    In a kernel, `ref` is a global or local array of 32- or 64-bit integers or floats, and the three
    flags are compile-time values. `address_space`, if given, must be the one that `ref` is in. Operands
    are converted as in a store, and integers wrap.

    It also works in plain Python, where it is atomic with respect to other Python threads only.
    """

    def __init__(
        self,
        ref: Any,
        index: Any,
        memory_order: MemoryOrder = MemoryOrder.RELAXED,
        memory_scope: MemoryScope = MemoryScope.DEVICE,
        address_space: AddressSpace | None = None,
    ) -> None:
        if not hasattr(ref, "__setitem__"):
            raise TypingError(f"an AtomicRef needs an array, but this is {type(ref).__name__}")
        self._array = ref
        self._index = index
        self._memory_order = memory_order
        self._memory_scope = memory_scope
        self._address_space = address_space

    @property
    def ref(self) -> Any:
        """The element's value, as `load` returns it."""
        return self.load()

    @property
    def memory_order(self) -> MemoryOrder:
        """The order of every operation through this reference."""
        return self._memory_order

    @property
    def memory_scope(self) -> MemoryScope:
        """The scope of every operation through this reference."""
        return self._memory_scope

    @property
    def address_space(self) -> AddressSpace | None:
        """The address space given to the constructor."""
        return self._address_space

    def load(self) -> Any:
        """Return the element's value."""
        with _lock:
            return _read(self._array, self._index)

    def store(self, val: Any) -> None:
        """Set the element to `val`."""
        self.exchange(val)

    def exchange(self, val: Any) -> Any:
        """Set the element to `val`, and return its old value."""
        return self._update(lambda _, new: new, val)

    def compare_exchange(
        self, expected: Any = None, desired: Any = None, expected_idx: Any = 0, *, expected_ref: Any = None
    ) -> bool:
        """Set the element to `desired` if it has the same bits as `expected[expected_idx]`.

        Return whether it did. If not, the element's value is written to `expected[expected_idx]`.
        `expected_ref` is another name for `expected`.
        """
        expected = expected_ref if expected is None else expected
        if expected is None or desired is None:
            raise TypingError(
                "compare_exchange needs an array that holds the expected value, and a new value"
            )
        return self._compare_exchange(expected, expected_idx, desired)

    def fetch_add(self, val: Any) -> Any:
        """Add `val` to the element, and return its old value."""
        return self._update(operator.add, val)

    def fetch_sub(self, val: Any) -> Any:
        """Subtract `val` from the element, and return its old value."""
        return self._update(operator.sub, val)

    def fetch_min(self, val: Any) -> Any:
        """Lower the element to `val` if that is less, and return its old value. A NaN loses."""
        import numpy as np

        return self._update(np.fmin, val)

    def fetch_max(self, val: Any) -> Any:
        """Raise the element to `val` if that is greater, and return its old value. A NaN loses."""
        import numpy as np

        return self._update(np.fmax, val)

    def fetch_and(self, val: Any) -> Any:
        """Apply `&= val` to the element, an integer, and return its old value."""
        return self._update(operator.and_, val)

    def fetch_or(self, val: Any) -> Any:
        """Apply `|= val` to the element, an integer, and return its old value."""
        return self._update(operator.or_, val)

    def fetch_xor(self, val: Any) -> Any:
        """Apply `^= val` to the element, an integer, and return its old value."""
        return self._update(operator.xor, val)

    def _update(self, combine: Callable[[Any, Any], Any], val: Any) -> Any:
        import numpy as np

        with _lock, np.errstate(all="ignore"):
            old = _read(self._array, self._index)
            if old.dtype.kind == "f" and combine in (operator.and_, operator.or_, operator.xor):
                raise TypingError(f"a bitwise atomic operation needs integers, but the array is {old.dtype}")
            self._array[self._index] = combine(old, _operand(val, old.dtype))
            return old

    def _compare_exchange(self, expected: Any, expected_idx: Any, desired: Any) -> bool:
        with _lock:
            old = self.load()
            if old.tobytes() == _operand(expected[expected_idx], old.dtype).tobytes():
                self.store(desired)
                return True
            expected[expected_idx] = old
            return False


def atomic_fence(memory_order: MemoryOrder, memory_scope: MemoryScope) -> None:
    """Order this work-item's memory accesses around the call (`sycl::atomic_fence`).

    Both flags are compile-time values. In plain Python it does nothing.
    """


def group_barrier(group: Group, fence_scope: MemoryScope = MemoryScope.WORK_GROUP) -> None:
    """Wait until every work-item of `group`, a `Group` or a `SubGroup`, has reached this call (`sycl::group_barrier`).

    What the items wrote before the call, they all see after it. It is also a release and acquire fence
    with the scope `fence_scope`. If only part of the group gets here, the launch raises `BarrierError`.
    """
    raise BarrierError("group_barrier works only in a kernel; kernel_api.call_kernel simulates one in Python")


def _read(array: Any, index: Any) -> Any:
    return _scalar(array[index])


def _scalar(value: Any) -> Any:
    """Copy a number, or a device's zero-dimensional view of one, to a NumPy scalar."""
    import numpy as np

    if hasattr(value, "item") and not isinstance(value, np.generic):
        return np.dtype(value.dtype).type(value.item())
    return np.asarray(value)[()]


def _operand(value: Any, dtype: Any) -> Any:
    value = _scalar(value)
    if value.dtype.kind not in ("biuf" if dtype.kind == "f" else "biu"):
        raise TypingError(f"an atomic operation on {dtype} cannot take {value.dtype}")
    return value.astype(dtype)
