"""What differs between the libraries whose arrays can be fused."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from syclone import _native

_CLASSES = {"numpy": "ndarray", "syclone": "Array", "dpnp": "ndarray", "cupy": "ndarray", "torch": "Tensor"}
# A result has the first of these that an operand has, as in dpnp.
_USM_TYPES = ("device", "shared", "host")


@functools.lru_cache(maxsize=256)
def library_of(kind: type) -> str | None:
    """The library whose array class this is. A subclass has none."""
    modules = sys.modules
    return next(
        (name for name, array in _CLASSES.items() if getattr(modules.get(name), array, None) is kind), None
    )


def is_foreign(value: object) -> bool:
    """Whether a kernel can stand in for this array's operators. It cannot record gradients."""
    kind: type = type(value)
    return library_of(kind) is not None and not getattr(value, "requires_grad", False)


def empty(
    library: str, arrays: Sequence[Any], shape: tuple[int, ...], dtype: np.dtype[Any], order: str
) -> Any:
    """An array for the result of an operation on `arrays`, in the same place."""
    module, first = sys.modules[library], arrays[0]
    if library == "torch":
        made = first.new_empty(shape[::-1] if order == "F" else shape, dtype=getattr(module, dtype.name))
        return made.permute(*reversed(range(len(shape)))) if order == "F" else made
    if library == "cupy":
        with first.device:
            return module.empty(shape, dtype, order)
    usm_type = min((array.usm_type for array in arrays), key=_USM_TYPES.index)
    return module.empty(shape, dtype=dtype, order=order, usm_type=usm_type, sycl_queue=first.sycl_queue)


def total(library: str, arrays: Sequence[Any], value: np.generic) -> Any:
    """What the library's own reductions give: a NumPy scalar, or an array without dimensions."""
    if library in ("numpy", "syclone"):
        return value
    result = empty(library, arrays, (), value.dtype, "C")
    result[...] = value.item()
    return result


def duplicate(value: Any) -> Any:
    """A copy of an array, or anything else itself."""
    kind: type = type(value)
    library = "numpy" if isinstance(value, np.ndarray) else library_of(kind)
    if library == "syclone":
        return _native.asarray(value, copy=True)
    if library == "torch":
        return value.clone()
    return value if library is None else value.copy(order="K")
