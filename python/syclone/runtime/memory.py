"""Unified shared memory (USM), as bytes."""

from typing import Any, ClassVar, Self

import numpy as np

from syclone._native import SyclContext, SyclDevice, SyclQueue, _Memory, asnumpy, select_queue, share
from syclone.errors import InvalidValueError, USMAllocationError

__all__ = ["MemoryUSMDevice", "MemoryUSMHost", "MemoryUSMShared", "USMAllocationError", "as_usm_memory"]


class _MemoryUSM(_Memory):
    """`nbytes` uninitialised bytes on `queue`.

    Given other USM in place of `nbytes`, it shares the bytes that it spans, or copies them if `copy`.
    """

    _usm_type: ClassVar[str]

    def __new__(cls, nbytes: Any, alignment: int = 0, queue: Any = None, copy: bool = False) -> Self:
        if not copy or isinstance(nbytes, int | np.integer):
            return super().__new__(cls, nbytes, cls._usm_type, alignment, queue)
        source = as_usm_memory(nbytes)
        memory = cls(source.nbytes, alignment, queue or source.sycl_queue)
        memory.copy_from_device(source)
        return memory

    @property
    def nbytes(self) -> int:
        return self._array.size

    size = nbytes

    @property
    def _pointer(self) -> int:
        return self._array._address

    @property
    def sycl_queue(self) -> SyclQueue:
        return select_queue(queue=self._array.sycl_queue)

    @property
    def sycl_context(self) -> SyclContext:
        return self._array.sycl_context

    @property
    def sycl_device(self) -> SyclDevice:
        return self._array.sycl_device

    @property
    def __sycl_usm_array_interface__(self) -> dict[str, Any]:
        return self._array.__sycl_usm_array_interface__

    def get_usm_type(self, syclobj: Any = None) -> str:
        """`"device"`, `"shared"` or `"host"`; `"unknown"` to a queue or context other than its own."""
        if syclobj is not None and not isinstance(syclobj, SyclContext):
            syclobj = select_queue(queue=syclobj).sycl_context
        return self._usm_type if syclobj in (None, self.sycl_context) else "unknown"

    def get_usm_type_enum(self, syclobj: Any = None) -> int:
        """`get_usm_type` as dpctl numbers it."""
        return ("unknown", "device", "shared", "host").index(self.get_usm_type(syclobj))

    def memset(self, val: int = 0) -> None:
        """Sets every byte, and waits."""
        self._array[...] = val

    def copy_to_host(self, obj: Any = None) -> Any:
        """Copies every byte to the buffer `obj`, or to a new `uint8` array, and returns that."""
        if obj is None:
            return asnumpy(self._array)
        self.sycl_queue.memcpy(obj, self, self.nbytes)
        return obj

    def copy_from_host(self, obj: Any) -> None:
        """Copies all of the buffer `obj` to the start of this memory."""
        self.sycl_queue.memcpy(self, obj, memoryview(obj).nbytes)

    def copy_from_device(self, sycl_usm_ary: Any) -> None:
        """Copies the bytes that other USM spans, on any device, to the start of this memory."""
        source = as_usm_memory(sycl_usm_ary)
        if source.nbytes > self.nbytes:
            raise InvalidValueError(f"cannot copy {source.nbytes} bytes into {self.nbytes}")
        self._array[: source.nbytes] = source._array

    def tobytes(self) -> bytes:
        return asnumpy(self._array).tobytes()

    __bytes__ = tobytes

    def __len__(self) -> int:
        return self.nbytes

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.nbytes

    def __repr__(self) -> str:
        return f"<USM {self._usm_type} memory of {self.nbytes} bytes on {self.sycl_device.filter_string}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._array,)


class MemoryUSMDevice(_MemoryUSM):
    """Memory on a device, which the host reaches only by copying."""

    _usm_type = "device"


class MemoryUSMShared(_MemoryUSM):
    """Memory that moves between the host and a device. It has the buffer protocol."""

    _usm_type = "shared"


class MemoryUSMHost(_MemoryUSM):
    """Memory on the host that a device can reach. It has the buffer protocol."""

    _usm_type = "host"


def as_usm_memory(obj: Any) -> _MemoryUSM:
    """The bytes that a USM array or allocation spans, without a copy."""
    array = None if isinstance(obj, np.ndarray) else share(obj)
    if array is None:
        raise InvalidValueError(f"expected USM, not {type(obj).__name__}")
    kinds = {"device": MemoryUSMDevice, "shared": MemoryUSMShared, "host": MemoryUSMHost}
    return kinds[array.usm_type](array)
