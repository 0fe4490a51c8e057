"""The kernel that copies between strided views on a device."""

from typing import Any

from syclone._kernel import kernel
from syclone._native import Array, Range, SyclQueue, call_kernel
from syclone.kernel_api import unroll


def copy(target: Array, source: Array, queue: SyclQueue) -> None:
    """Both have one shape, which is not empty."""
    columns = target.shape[-1]
    items = Range(target.size // columns, columns) if target.ndim > 1 else Range(columns)
    call_kernel(copy_elements, items, target, source, queue=queue)


@kernel(boundscheck=False)
def copy_elements(item: Any, target: Any, source: Any) -> None:
    row = item.get_id(0)
    index: Any = (item.get_id(1),) if target.ndim > 1 else ()
    for axis in unroll(range(target.ndim - 2, 0, -1)):
        row, index = row // target.shape[axis], (row % target.shape[axis], *index)
    index = (row, *index)
    target[index] = source[index]
