"""The kernel language's operators, named as in the `operator` module."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from syclone._simulator._scalars import (
    COMPLEX_TYPES,
    COMPLEXES,
    INTEGERS,
    LIMITS,
    NUMBERS,
    WEAK_INTEGERS,
    Fault,
    RunTimeInt,
    convert,
    float_type,
    integer_type,
    make_complex,
    wrap,
)
from syclone._types import dtype_name

Binary = Callable[[Any, Any], Any]

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
BITWISE = ("and_", "or_", "xor")
SHIFTS = ("lshift", "rshift")
BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", *BITWISE, *SHIFTS, *COMPARISONS)
UNARY = ("pos", "neg", "invert", "not_")


class Routine(NamedTuple):
    """Stands for the result of a library routine, which the caller must run."""

    name: str
    args: tuple[Any, ...]
    result: type | None = None
    keywords: Mapping[str, Any] = MappingProxyType({})


def binary(name: str, a: Any, b: Any) -> Any:
    left: type = type(a)
    right: type = type(b)
    return _implementation(name, left, right)(a, b)


def unary(name: str, x: Any) -> Any:
    kind = type(x)
    if name == "not_" or (name == "invert" and kind is bool):
        return not x
    apply = getattr(operator, name)
    if kind is int:
        return apply(x)
    if kind not in INTEGERS:
        return apply(np.float32(x) if kind is np.float16 else x)
    keeps_width = name == "invert" and issubclass(kind, np.unsignedinteger)
    return wrap(apply(int(x)), kind if keeps_width else integer_type(kind))


def same(a: Any, b: Any) -> bool:
    """`a is b`, where the members of enums have become their values."""
    return a is b or (a is not None and b is not None and binary("eq", a, b))


def contains(items: Any, x: Any) -> bool:
    return x in items if isinstance(items, str) else any(binary("eq", x, item) for item in items)


@functools.cache
def _implementation(name: str, left: type, right: type) -> Binary:
    kinds = {left, right}
    if not kinds <= NUMBERS:
        return functools.partial(_on_objects, name)
    if kinds <= INTEGERS:
        return _on_integers(name, left, right)
    if kinds & COMPLEXES:
        return functools.partial(_on_complexes, name, COMPLEX_TYPES[float_type(left, right)])
    return _on_floats(name, float_type(left, right), right)


def _on_objects(name: str, a: Any, b: Any) -> Any:
    """Tuples, strings, dtypes and `None`."""
    if name == "ne":
        return not _on_objects("eq", a, b)
    if name in COMPARISONS and isinstance(a, tuple) and isinstance(b, tuple):
        differing = ((x, y) for x, y in zip(a, b, strict=False) if binary("ne", x, y))
        return binary(name, *next(differing, (len(a), len(b))))
    if name == "eq" and (dtype_name(a) or dtype_name(b)):
        return _as_dtype(a) == _as_dtype(b)
    return getattr(operator, name)(a, b)


def _as_dtype(value: Any) -> Any:
    python_types = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
    return dtype_name(value) or (python_types.get(value) if isinstance(value, type) else value)


def _on_integers(name: str, left: type, right: type) -> Binary:
    exact: Binary = getattr(operator, name)
    if name in COMPARISONS:
        return lambda a, b: exact(int(a), int(b))
    if name in BITWISE and left is right is bool:
        return exact
    if name == "truediv":
        return _on_floats(name, float, right)
    if left is right is int:
        return functools.partial(_fold, name)
    if name in SHIFTS:
        return functools.partial(_shift, exact, RunTimeInt if left is int else integer_type(left))
    return functools.partial(_integer_arithmetic, name, exact, integer_type(left, right))


def _fold(name: str, a: int, b: int) -> Any:
    if name in ("floordiv", "mod"):
        _divisor(b)
    if name == "pow" and b < 0:
        return binary(name, float(a), b)
    return getattr(operator, name)(a, _count(b) if name in SHIFTS else b)


def _shift(exact: Binary, kind: type, a: Any, b: Any) -> Any:
    return wrap(exact(int(a), min(_count(b), 64)), np.uint64 if _is_huge(a) else kind)


def _integer_arithmetic(name: str, exact: Binary, kind: type, a: Any, b: Any) -> Any:
    if name == "pow" and b < 0:
        raise Fault(ValueError, f"an integer cannot be raised to the negative power {b}")
    if _is_huge(a) or _is_huge(b):
        kind = np.uint64
    x, y = _operand(a, kind), _operand(b, kind)
    if name == "pow":
        return wrap(pow(x, y, 2**64), kind)
    return wrap(exact(x, _divisor(y) if name in ("floordiv", "mod") else y), kind)


def _is_huge(x: Any) -> bool:
    """Whether `x` is a constant that only uint64 can hold."""
    return type(x) is int and x >= 2**63


def _operand(x: Any, kind: type) -> int:
    value = int(x)
    low, high = LIMITS[kind]
    if low <= value <= high:
        return value
    if kind is np.uint32 and type(x) in WEAK_INTEGERS:
        raise Fault(OverflowError, f"Python integer {value} is out of bounds for uint32")
    return int(wrap(value, kind))


def _divisor(x: Any) -> Any:
    if x == 0:
        raise Fault(ZeroDivisionError, "integer division or modulo by zero")
    return x


def _count(x: Any) -> int:
    if x < 0:
        raise Fault(ValueError, f"negative shift count {x}")
    return int(x)


def _on_floats(name: str, kind: type, right: type) -> Binary:
    # NumPy's scalars, unlike Python's floats, never raise.
    typed = np.float64 if kind is float else kind
    result = bool if name in COMPARISONS else kind
    apply: Binary = getattr(operator, name)
    if name == "pow":
        return lambda a, b: result(_float_power(convert(a, typed), b, typed, constant=right is int))
    return lambda a, b: result(apply(convert(a, typed), convert(b, typed)))


def _float_power(x: Any, exponent: Any, kind: type, *, constant: bool) -> Any:
    if constant and 2 <= exponent <= 4:
        square = x * x
        return (square, square * x, square * square)[exponent - 2]
    return np.float64(x) ** np.float64(convert(exponent, kind))


def _on_complexes(name: str, kind: type, a: Any, b: Any) -> Any:
    x, y = convert(a, kind), convert(b, kind)
    if name in COMPARISONS:
        return bool(getattr(operator, name)(x, y))
    if name == "truediv":
        return Routine("complex_div", (x, y), kind)
    if name == "pow" and type(b) in INTEGERS:
        return Routine("complex_powi", (x, convert(b, np.int64)), kind)
    if name == "pow":
        return Routine("complex_pow", (x, y), kind)
    if name == "mul":
        return make_complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real, kind)
    return getattr(operator, name)(x, y)
