"""Routines written in the kernel language, which the compiler and the simulator look up by name.

They are never called as plain Python: their arithmetic is a kernel's, so nothing here raises on a
float overflow or a domain error.
"""

from __future__ import annotations

from importlib import import_module
from types import FunctionType

# The module for each qualifier. An operator's routine has none.
_MODULES = {
    "": "_library._operators",
    "builtins": "_library._builtins",
    "cmath": "_library._cmath",
    "kernel_api": "kernel_api._routines",
    "math": "_library._math",
    "numpy": "_library._numpy",
}


def routine(name: str) -> FunctionType | None:
    """Return the routine for an operator, such as `complex_div`, or a function, such as `math.gcd`."""
    qualifier, _, function = name.rpartition(".")
    if qualifier not in _MODULES:
        return None
    module = import_module(f"syclone.{_MODULES[qualifier]}")
    # A trailing underscore keeps a routine from hiding the builtin of the same name.
    spellings = [spelling for spelling in (function, f"{function}_") if spelling in module.__all__]
    return getattr(module, spellings[0]) if spellings else None
