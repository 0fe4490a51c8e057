"""The qualified names by which the compiler knows Python's, NumPy's and `kernel_api`'s functions."""

from __future__ import annotations

import builtins
import enum
import sys
from types import BuiltinFunctionType, ModuleType

import numpy as np

from syclone import kernel_api

_PREFIXES = {
    "builtins": "builtins",
    "math": "math",
    # Where Python 3.15 defines `math.gcd` and the like.
    "math.integer": "math",
    "cmath": "cmath",
    "operator": "operator",
    "_operator": "operator",
    "numpy": "numpy",
    "dpnp": "numpy",
    "syclone.kernel_api": "kernel_api",
}
_NATIVE = ("builtins", "math", "math.integer", "cmath", "_operator")


def prefix_of(module: ModuleType) -> str | None:
    """Returns what the names of a module's functions start with, if the compiler may know them."""
    return _PREFIXES.get(vars(module).get("__name__", ""))


def qualified_name(value: object) -> str | None:
    """Returns a name such as `math.erf`, under whatever name the function was imported."""
    if not callable(value) or isinstance(value, enum.EnumType):
        return None
    name, module = getattr(value, "__name__", None), getattr(value, "__module__", None)
    if not isinstance(name, str):
        return None
    if isinstance(value, np.ufunc):
        return f"numpy.{name}" if vars(np).get(name) is value else None
    if not isinstance(module, str):
        return None
    if module.startswith("syclone.kernel_api."):
        return f"kernel_api.{name}" if vars(kernel_api).get(name) is value else None
    if module.startswith("dpnp."):
        return _dpnp_name(value)
    if module == "numpy" or (module in _NATIVE and _is_native(value)):
        return f"{_PREFIXES[module]}.{name}"
    return None


def is_library(module: ModuleType) -> bool:
    """Whether every process finds the same values in a module."""
    package = vars(module).get("__name__", "").partition(".")[0]
    return package in sys.stdlib_module_names or package in ("numpy", "dpnp", "numba", "syclone")


def _is_native(value: object) -> bool:
    # A class made by `exec` in an empty namespace also says that it is from `builtins`.
    return isinstance(value, BuiltinFunctionType) or any(value is v for v in vars(builtins).values())


def _dpnp_name(function: object) -> str | None:
    # dpnp's elementwise functions do not know their own names.
    names = (name for name, value in vars(sys.modules["dpnp"]).items() if value is function)
    return next((qualified_name(vars(np)[name]) for name in names if name in vars(np)), None)
