"""The `repr` of a syclone array."""

from typing import Any

import numpy as np

from syclone._native import Array, asnumpy


def describe(array: Array) -> str:
    """Of a large array, only the elements that are shown leave the device."""
    options = np.get_printoptions()
    edge = options["edgeitems"]
    details = f"dtype={array.dtype}, device='{array.device.filter_string}'"
    if array.usm_type != "device":
        details += f", usm_type='{array.usm_type}'"
    is_large = array.size > options["threshold"]
    if is_large or (array.size == 0 and array.ndim > 1):
        details = f"shape={array.shape}, {details}"
    values = _edges(array, edge) if is_large else asnumpy(array)
    text = np.array2string(values, separator=", ", prefix="Array(", threshold=0 if is_large else None)
    return f"Array({text}, {details})"


def _edges(array: Array, edge: int, axis: int = 0) -> np.ndarray[Any, Any]:
    """The first `edge + 1` and last `edge` entries of each long axis, which NumPy prints with a gap."""
    if axis == array.ndim:
        return asnumpy(array)
    extent, before = array.shape[axis], (slice(None),) * axis
    if extent <= 2 * edge + 1:
        return _edges(array, edge, axis + 1)
    ends = (slice(edge + 1), slice(extent - edge, None))
    return np.concatenate([_edges(array[(*before, end)], edge, axis + 1) for end in ends], axis)
