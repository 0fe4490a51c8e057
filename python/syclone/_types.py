"""The types that signatures are written in. Numba's own are read by their attributes."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

_DTYPE_NAMES = frozenset(np.dtype(code).name for code in "?bhiqBHIQefdFD")
_GLOBAL_ADDRESS_SPACE, _LOCAL_ADDRESS_SPACE = 1, 3


class Type:
    """A type in a signature. Calling it with types makes a signature that returns it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *parameters: Any) -> Any:
        return Signature(self, tuple(map(_to_type, parameters)))

    def __eq__(self, other: object) -> bool:
        return self.name == other.name if isinstance(other, Type) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


class Signature(NamedTuple):
    """The types of a function's parameters and, if it is given, of its result."""

    return_type: Type | None
    args: tuple[Type, ...]


class ScalarType(Type):
    """An element type. It casts a number, and NumPy takes it as a dtype."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.dtype = np.dtype(name)

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) == 1 and not _is_type(arguments[0]) and not isinstance(arguments[0], tuple):
            return self.dtype.type(arguments[0])
        return super().__call__(*arguments)

    def __getitem__(self, index: slice | tuple[slice, ...]) -> usm_ndarray:
        """`float32[:, ::1]` is a C-contiguous matrix, as in Numba."""
        axes = index if isinstance(index, tuple) else (index,)
        if not axes or any(axis not in (slice(None), slice(None, None, 1)) for axis in axes):
            raise TypeError(f"an array type is written as {self}[:] or {self}[:, ::1]")
        return usm_ndarray(len(axes), "C" if axes[-1].step else "F" if axes[0].step else "A", self)


class usm_ndarray(Type):
    """An array of any kind. Layout "C" or "F" asks for a contiguous one, and "A" takes any strides.

    Where the array lives is not part of its type, so `usm_type`, `device` and `queue` have no effect.
    """

    def __init__(
        self,
        ndim: int,
        layout: str = "C",
        dtype: Any = None,
        usm_type: str = "device",
        device: object = None,
        queue: object = None,
        *,
        addrspace: int = _GLOBAL_ADDRESS_SPACE,
    ) -> None:
        self.ndim = operator.index(ndim)
        if not 0 <= self.ndim <= 64:
            raise ValueError(f"an array has 0 to 64 dimensions, not {ndim}")
        if layout not in ("C", "F", "A"):
            raise ValueError(f"an array's layout is 'C', 'F' or 'A', not {layout!r}")
        name = "float64" if dtype is None else dtype_name(dtype) or np.dtype(dtype).name
        if name not in _DTYPE_NAMES:
            raise TypeError(f"{name} is not an element type that kernels have")
        # A contiguous vector is both, and a launch calls that "C".
        self.layout = "C" if layout == "F" and self.ndim < 2 else layout
        self.dtype = ScalarType(name)
        self.local = addrspace == _LOCAL_ADDRESS_SPACE
        super().__init__(f"{'local ' if self.local else ''}array({name}, {self.ndim}d, {self.layout})")


class DpnpNdArray(usm_ndarray):
    """The same as `usm_ndarray`."""


class ItemType(Type):
    """The item of a `Range` with `ndim` dimensions, or with any number."""

    grouped = False

    def __init__(self, ndim: int | None = None) -> None:
        if ndim not in (None, 1, 2, 3):
            raise ValueError(f"an item has 1 to 3 dimensions, not {ndim!r}")
        self.ndim = ndim
        super().__init__(("NdItem" if self.grouped else "Item") + (f"({ndim}d)" if ndim else ""))


class NdItemType(ItemType):
    """The item of an `NdRange` with `ndim` dimensions, or with any number."""

    grouped = True


class TupleType(Type):
    """A tuple, which a signature spells as a tuple of types."""

    def __init__(self, types: tuple[Type, ...]) -> None:
        self.types = types
        super().__init__(repr(types))


_ITEM_TYPES = {"Item": ItemType, "NdItem": NdItemType}

void = none = Type("none")
boolean = bool_ = b1 = ScalarType("bool")
int8 = ScalarType("int8")
int16 = ScalarType("int16")
int32 = i4 = ScalarType("int32")
int64 = i8 = ScalarType("int64")
uint8 = ScalarType("uint8")
uint16 = ScalarType("uint16")
uint32 = u4 = ScalarType("uint32")
uint64 = u8 = ScalarType("uint64")
float16 = ScalarType("float16")
float32 = float_ = f4 = ScalarType("float32")
float64 = double = f8 = ScalarType("float64")
complex64 = ScalarType("complex64")
complex128 = ScalarType("complex128")


def dtype_name(value: object) -> str | None:
    """Returns the name of a dtype, or of NumPy's, Numba's or our scalar type, if kernels have it."""
    name: object = None
    if isinstance(value, np.dtype):
        name = value.name if value.isnative else None
    elif isinstance(value, type):
        name = np.dtype(value).name if value in np.sctypeDict.values() else None
    elif isinstance(value, ScalarType) or _is_numbas(value):
        name = getattr(value, "name", None)
    return name if isinstance(name, str) and name in _DTYPE_NAMES else None


def to_signatures(given: object) -> list[Signature]:
    """Reads what a decorator was given: nothing, a signature, or a list of signatures."""
    if given is None:
        return []
    return [_to_signature(each) for each in (given if isinstance(given, list) else [given])]


def _to_signature(given: Any) -> Signature:
    if isinstance(given, Signature):
        return given
    if isinstance(given, tuple):
        return Signature(None, tuple(map(_to_type, given)))
    if _is_numbas(given) and hasattr(given, "return_type"):
        return Signature(_to_type(given.return_type), tuple(map(_to_type, given.args)))
    if isinstance(given, str):
        raise NotImplementedError("a signature is made of types, as in `float32(float32)`, not of a string")
    raise ValueError(
        f"expected a Python function or a signature, not {type(given).__name__}; "
        "a signature is a tuple of types, or a call such as `float32(float32)`"
    )


def _to_type(given: Any) -> Type:
    if isinstance(given, Type):
        return given
    if given is None:
        return none
    if isinstance(given, tuple):
        return TupleType(tuple(map(_to_type, given)))
    if name := dtype_name(np.dtype(given) if any(given is t for t in (bool, int, float, complex)) else given):
        return ScalarType(name)
    if isinstance(given, type) and given.__module__.startswith("syclone.") and given.__name__ in _ITEM_TYPES:
        return _ITEM_TYPES[given.__name__]()
    if _is_numbas(given):
        if hasattr(given, "layout"):
            space = getattr(given, "addrspace", _GLOBAL_ADDRESS_SPACE)
            return usm_ndarray(given.ndim, given.layout, given.dtype, addrspace=space)
        if hasattr(given, "types"):
            return _to_type(tuple(given.types))
        if item := _ITEM_TYPES.get(type(given).__name__.removesuffix("Type")):
            return item(given.ndim)
        if getattr(given, "name", None) == "none":
            return none
    raise TypeError(f"{given!r} is not a type that a signature can hold")


def _is_type(value: object) -> bool:
    return value is None or isinstance(value, Type | type | np.dtype) or _is_numbas(value)


def _is_numbas(value: object) -> bool:
    return type(value).__module__.startswith(("numba.core.", "numba_dpex.core."))
