"""The builtin functions on numbers, by qualified name. Those that are missing are library routines."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from syclone import _library, kernel_api
from syclone._simulator import _operators
from syclone._simulator._arrays import Array, element_type
from syclone._simulator._loops import SEQUENCE_FUNCTIONS
from syclone._simulator._operators import Routine, binary, unary
from syclone._simulator._scalars import (
    COMPLEX_TYPES,
    COMPLEXES,
    INTEGERS,
    Fault,
    RunTimeInt,
    convert,
    float_type,
    integer_type,
    make_complex,
    named,
    wrap,
)
from syclone._types import dtype_name

Function = Callable[..., Any]

# The comparison by which a later operand beats an earlier one.
EXTREMES = {"builtins.min": "lt", "builtins.max": "gt", "numpy.minimum": "lt", "numpy.maximum": "gt"}


def call(name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Apply a builtin, or return the `Routine` that stands for it."""
    function = _FUNCTIONS.get(name)
    return Routine(name, args, keywords=keywords) if function is None else function(*args, **keywords)


def extreme(name: str, operands: Iterable[Any]) -> Any:
    """One of `EXTREMES`. Among integers, the winner keeps its own type."""
    operands = tuple(operands)
    if not operands:
        raise Fault(ValueError, f"{name.partition('.')[2]}() of an empty sequence")
    best, *rest = operands
    kinds = {type(x) for x in operands}
    if not kinds <= INTEGERS:
        best, *rest = (convert(x, float_type(*kinds)) for x in operands)
    for x in rest:
        # In Python the first operand wins a tie, or a comparison with NaN. In NumPy a NaN wins.
        if binary(EXTREMES[name], x, best) or (name.startswith("numpy.") and math.isnan(x)):
            best = x
    return best


def cast(kind: type, *args: Any) -> Any:
    if len(args) == 1:
        return convert(float(args[0]) if isinstance(args[0], str) else args[0], kind)
    return convert(_complex(*args) if args else 0, kind)


def conjugate(z: Any) -> Any:
    return z.conjugate() if type(z) in COMPLEXES else z


def shown(value: Any) -> Any:
    """Return a value as it is printed: shapes and indices are tuples of plain ints."""
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(shown, value))
    return int(value) if type(value) is np.int64 else dtype_name(value) or value


def _print(*values: Any, **options: Any) -> None:
    print(*map(shown, values), **options)


def _isinstance(value: Any, classes: Any) -> bool:
    if isinstance(classes, tuple):
        return any(_isinstance(value, each) for each in classes)
    if name := dtype_name(classes):
        return type(value) is named(name)
    if classes is int:
        return type(value) in INTEGERS
    return isinstance(value, Array if classes is np.ndarray else classes)


def _real_function(name: str, numpy_name: str, compute: Function, *args: Any) -> Any:
    """Compute in float64 on arguments of one float type, and round once to that type."""
    if any(type(x) in COMPLEXES for x in args):
        return Routine(f"cmath.{name}" if _library.routine(f"cmath.{name}") else f"numpy.{numpy_name}", args)
    kind = float_type(*map(type, args))
    result = compute(*(np.float64(convert(x, kind)) for x in args))
    return bool(result) if isinstance(result, np.bool_) else kind(result)


def _log(x: Any, base: Any = None) -> Any:
    if base is None:
        return _real_function("log", "log", np.log, x)
    return _real_function("log", "log", lambda x, base: np.log(x) / np.log(base), x, base)


def _hypot(*args: Any) -> Any:
    return (
        _real_function("hypot", "hypot", np.hypot, *args) if len(args) == 2 else Routine("math.hypot", args)
    )


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except OverflowError:
        return math.copysign(math.inf, x)
    except ValueError:
        return math.copysign(math.inf, x) if x == 0 else math.nan


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (OverflowError, ValueError):
        return math.inf


def _remainder(x: float, y: float) -> float:
    return math.nan if y == 0 or math.isinf(x) else math.remainder(x, y)


def _nextafter(x: Any, y: Any) -> Any:
    kind = float_type(type(x), type(y))
    return kind(np.nextafter(convert(x, kind), convert(y, kind)))


def _fma(x: Any, y: Any, z: Any) -> Any:
    kind = float_type(type(x), type(y), type(z))
    a, b, c = (float(convert(value, kind)) for value in (x, y, z))
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return kind(a * b + c)
    if not math.isfinite(c):
        return kind(c)
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        nearest = float(exact)
    except OverflowError:
        return kind(math.inf if exact > 0 else -math.inf)
    if kind is np.float32 and nearest != exact and np.float64(nearest).view(np.uint64) % 2 == 0:
        # Rounding to an odd mantissa keeps the second rounding from seeing a false tie.
        nearest = math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
    return kind(nearest)


def _to_integer(rounding: Function, x: Any) -> Any:
    return convert(x if type(x) in INTEGERS else rounding(np.float64(x)), np.int64)


def _numpy_rounding(name: str, x: Any) -> Any:
    return x if type(x) in INTEGERS else _real_function(name, name, getattr(np, name), x)


def _numpy_fmod(a: Any, b: Any) -> Any:
    if not {type(a), type(b)} <= INTEGERS:
        return _real_function("fmod", "fmod", np.fmod, a, b)
    rest = binary("mod", a, b)
    differs = rest != 0 and (a < 0) != (b < 0) and not isinstance(rest, np.unsignedinteger)
    return binary("sub", rest, b) if differs else rest


def _abs(x: Any) -> Any:
    if type(x) in COMPLEXES:
        return _hypot(x.real, x.imag)
    if type(x) in INTEGERS and type(x) is not int:
        return wrap(abs(int(x)), integer_type(type(x)))
    return abs(unary("pos", x))


def _complex(real: Any, imag: Any = None) -> Any:
    kind = COMPLEX_TYPES[float_type(type(real), type(imag))]
    if imag is None:
        return convert(real, kind)
    if type(real) in COMPLEXES or type(imag) in COMPLEXES:
        return binary("add", real, binary("mul", imag, 1j))
    return make_complex(real, imag, kind)


def _round(number: Any, ndigits: Any = None) -> Any:
    return _to_integer(np.rint, number) if ndigits is None else Routine("builtins.round", (number, ndigits))


def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    return binary("pow", base, exp) if mod is None else Routine("builtins.pow", (base, exp, mod))


def _table() -> dict[str, Function]:
    table: dict[str, Function] = {
        **SEQUENCE_FUNCTIONS,
        "builtins.abs": _abs,
        "builtins.all": all,
        "builtins.any": any,
        "builtins.bool": bool,
        "builtins.complex": _complex,
        "builtins.divmod": lambda a, b: (binary("floordiv", a, b), binary("mod", a, b)),
        "builtins.float": functools.partial(cast, np.float64),
        "builtins.int": functools.partial(cast, np.int64),
        "builtins.isinstance": _isinstance,
        "builtins.pow": _pow,
        "builtins.print": _print,
        "builtins.round": _round,
        "builtins.type": lambda x: int if type(x) is RunTimeInt else type(x),
        "kernel_api.fma": _fma,
        "math.fma": _fma,
        "math.hypot": _hypot,
        "math.log": _log,
        "math.nextafter": _nextafter,
        "numpy.absolute": _abs,
        "numpy.conjugate": conjugate,
        "numpy.dtype": element_type,
        "numpy.fmod": _numpy_fmod,
        "numpy.hypot": _hypot,
        "numpy.log": _log,
        "numpy.logical_and": lambda a, b: bool(a) and bool(b),
        "numpy.logical_not": operator.not_,
        "numpy.logical_or": lambda a, b: bool(a) or bool(b),
        "numpy.logical_xor": lambda a, b: bool(a) != bool(b),
        "numpy.nextafter": _nextafter,
        "operator.abs": _abs,
    }
    for name in ("clz", "ctz", "mul_hi", "popcount", "unroll"):
        table[f"kernel_api.{name}"] = getattr(kernel_api, name)
    for name, numpy_name in _REAL_FUNCTIONS.items():
        function = functools.partial(_real_function, name, numpy_name, getattr(np, numpy_name))
        table[f"math.{name}"] = function
        table.setdefault(f"numpy.{numpy_name}", function)
    for name, compute in _MATH_ONLY.items():
        table[f"math.{name}"] = functools.partial(_real_function, name, name, compute)
    for name in ("floor", "ceil", "trunc"):
        table[f"math.{name}"] = functools.partial(_to_integer, getattr(np, name))
        table[f"numpy.{name}"] = functools.partial(_numpy_rounding, name)
    for name in _operators.BINARY:
        table[f"operator.{name}"] = functools.partial(binary, name)
    for name in _operators.UNARY:
        table[f"operator.{name}"] = functools.partial(unary, name)
    for numpy_name, name in _NUMPY_OPERATORS.items():
        table[f"numpy.{numpy_name}"] = table[f"operator.{name}"]
    return table


# Each function's name in `math`, and in NumPy.
_REAL_FUNCTIONS = {
    **{name: name for name in ("sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "fabs")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "fmod", "copysign", "rint")},
    **{name: name for name in ("isnan", "isinf", "isfinite", "signbit")},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}
_MATH_ONLY: dict[str, Function] = {
    "erf": math.erf,
    "erfc": math.erfc,
    "gamma": _gamma,
    "lgamma": _lgamma,
    "pow": operator.pow,
    "remainder": _remainder,
}
_NUMPY_OPERATORS = {
    "add": "add",
    "bitwise_and": "and_",
    "bitwise_or": "or_",
    "bitwise_xor": "xor",
    "divide": "truediv",
    "equal": "eq",
    "floor_divide": "floordiv",
    "greater": "gt",
    "greater_equal": "ge",
    "invert": "invert",
    "left_shift": "lshift",
    "less": "lt",
    "less_equal": "le",
    "multiply": "mul",
    "negative": "neg",
    "not_equal": "ne",
    "positive": "pos",
    "power": "pow",
    "remainder": "mod",
    "right_shift": "rshift",
    "subtract": "sub",
}
_FUNCTIONS = _table()
