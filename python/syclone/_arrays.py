"""The constructors of syclone arrays.

`device` is a filter string, a device or a queue, ours or dpctl's. With neither `device` nor
`sycl_queue`, an array goes to the device of `SYCLONE_DEVICE`, or else to `native_cpu`.
"""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np

from syclone._native import Array, SyclQueue, asnumpy, select_queue, share
from syclone.errors import InvalidValueError

Shape = SupportsIndex | Iterable[SupportsIndex]


def empty(
    shape: Shape,
    dtype: Any = None,
    *,
    order: str = "C",
    device: Any = None,
    usm_type: str | None = None,
    sycl_queue: Any = None,
) -> Array:
    """An uninitialised array. The default dtype is float64, or float32 on a device without fp64."""
    queue = select_queue(device, sycl_queue)
    extents = list(map(operator.index, shape if np.iterable(shape) else [shape]))
    element = _supported(np.dtype(float), queue) if dtype is None else np.dtype(dtype)
    if order not in ("C", "F"):
        raise InvalidValueError(f"order is 'C' or 'F', not {order!r}")
    if order == "F":
        return Array(extents[::-1], element, usm_type or "device", queue).T
    return Array(extents, element, usm_type or "device", queue)


def full(
    shape: Shape,
    fill_value: Any,
    dtype: Any = None,
    *,
    order: str = "C",
    device: Any = None,
    usm_type: str | None = None,
    sycl_queue: Any = None,
) -> Array:
    """An array filled with `fill_value`, whose type is the default dtype."""
    queue = select_queue(device, sycl_queue)
    if dtype is None:
        dtype = _inferred(fill_value, asnumpy(fill_value).dtype, queue)
    array = empty(shape, dtype, order=order, usm_type=usm_type, sycl_queue=queue)
    array[...] = fill_value
    return array


def zeros(
    shape: Shape,
    dtype: Any = None,
    *,
    order: str = "C",
    device: Any = None,
    usm_type: str | None = None,
    sycl_queue: Any = None,
) -> Array:
    """An array of zeros, with the default dtype of `empty`."""
    return full(shape, 0.0, dtype, order=order, device=device, usm_type=usm_type, sycl_queue=sycl_queue)


def ones(
    shape: Shape,
    dtype: Any = None,
    *,
    order: str = "C",
    device: Any = None,
    usm_type: str | None = None,
    sycl_queue: Any = None,
) -> Array:
    """An array of ones, with the default dtype of `empty`."""
    return full(shape, 1.0, dtype, order=order, device=device, usm_type=usm_type, sycl_queue=sycl_queue)


def asarray(
    a: Any,
    dtype: Any = None,
    *,
    order: str = "K",
    copy: bool | None = None,
    device: Any = None,
    usm_type: str | None = None,
    sycl_queue: Any = None,
) -> Array:
    """`a` as a syclone array.

    Host data is copied. An array on a device, ours or another library's, stays on its queue and
    shares its memory, unless the other arguments ask for something else. `order="K"` keeps Fortran
    order, and makes any other layout that it copies C-ordered.
    """
    if isinstance(a, np.ndarray) and type(a) is not np.ndarray:
        share(a)  # Refuses a masked array.
    shared = a if isinstance(a, Array) else _on_device(a)
    own = None if shared is None else select_queue(queue=shared.sycl_queue)
    queue = select_queue(device, own if device is None and sycl_queue is None else sycl_queue)
    source = np.asarray(a, dtype) if shared is None else shared
    if shared is not None:
        usm_type = usm_type or shared.usm_type
        wanted = (queue, usm_type, shared.dtype if dtype is None else np.dtype(dtype))
        fits = order == "K" or (order in ("C", "F") and _is_c_ordered(shared if order == "C" else shared.T))
        if not copy and fits and wanted == (own, shared.usm_type, shared.dtype):
            return shared
    if copy is False:
        raise InvalidValueError("this needs a copy; from_dlpack() shares a host array's memory")
    if order == "K":
        order = "F" if _is_c_ordered(source.T) and not _is_c_ordered(source) else "C"
    if dtype is None:
        dtype = _inferred(a, source.dtype.newbyteorder("="), queue)
    array = empty(source.shape, dtype, order=order, usm_type=usm_type, sycl_queue=queue)
    array[...] = source
    return array


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    """A syclone array that shares the memory of `x`. Host memory is on `native_cpu`."""
    shared = share(x)
    if shared is None:
        raise TypeError(f"expected an array, not {type(x).__name__}")
    return asarray(shared, device=device, copy=copy)


def describe(array: Array) -> str:
    """The `repr` of an array. Of a large one, only the elements that are shown leave the device."""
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


def _on_device(a: Any) -> Array | None:
    shared = None if isinstance(a, np.ndarray) else share(a)
    return None if shared is None or shared.device.filter_string == "native_cpu" else shared


def _inferred(given: Any, dtype: np.dtype[Any], queue: SyclQueue) -> np.dtype[Any]:
    """Python's numbers suit themselves to the device; an array or a NumPy scalar keeps its dtype."""
    return dtype if hasattr(given, "dtype") else _supported(dtype, queue)


def _supported(dtype: np.dtype[Any], queue: SyclQueue) -> np.dtype[Any]:
    narrower = {"float64": "float32", "complex128": "complex64"}
    return dtype if queue.sycl_device.has_aspect_fp64 else np.dtype(narrower.get(dtype.name, dtype))


def _is_c_ordered(array: Array | np.ndarray[Any, Any]) -> bool:
    step = array.itemsize
    for extent, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        if extent != 1 and stride != step:
            return array.size == 0
        step *= extent
    return True
