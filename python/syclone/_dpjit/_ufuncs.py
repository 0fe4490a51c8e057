"""NumPy's ufuncs in the kernel language.

The operands `{0}` and `{1}` already have the types of the ufunc's loop, and the result is cast afterwards.
"""

from __future__ import annotations

import ast
import sys

import numpy as np

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.UAdd: "positive",
    ast.USub: "negative",
    ast.Invert: "invert",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}

_FLOAT_FUNCTIONS = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh
    arcsinh arccosh arctanh hypot copysign fabs floor ceil trunc rint fmod isnan isinf isfinite signbit
"""
# For each ufunc, the code for the loops whose first operand is of one of the given kinds.
_CODE: dict[str, dict[str, str]] = {
    "add": {"biufc": "{0} + {1}"},
    "subtract": {"iufc": "{0} - {1}"},
    "multiply": {"biufc": "{0} * {1}"},
    "divide": {"fc": "{0} / {1}"},
    "floor_divide": {
        "iu": "{0} // ({1} if {1} != 0 else type({1})(1)) * type({1})({1} != 0)",
        "f": "{0} // {1}",
    },
    "remainder": {"iu": "{0} % ({1} if {1} != 0 else type({1})(1))", "f": "{0} % {1}"},
    "power": {"iu": "{0} ** {1}", "f": "math.pow({0}, {1})"},
    "left_shift": {"iu": "{0} << (np.int64({1}) if 0 <= {1} < 64 else 64)"},
    "right_shift": {"iu": "{0} >> (np.int64({1}) if 0 <= {1} < 64 else 64)"},
    "bitwise_and": {"biu": "{0} & {1}"},
    "bitwise_or": {"biu": "{0} | {1}"},
    "bitwise_xor": {"biu": "{0} ^ {1}"},
    "positive": {"iufc": "{0}"},
    "negative": {"iufc": "-{0}"},
    "invert": {"biu": "~{0}"},
    "equal": {"biufc": "{0} == {1}"},
    "not_equal": {"biufc": "{0} != {1}"},
    "less": {"biuf": "{0} < {1}"},
    "less_equal": {"biuf": "{0} <= {1}"},
    "greater": {"biuf": "{0} > {1}"},
    "greater_equal": {"biuf": "{0} >= {1}"},
    "logical_and": {"biufc": "({0} != 0) & ({1} != 0)"},
    "logical_or": {"biufc": "({0} != 0) | ({1} != 0)"},
    "logical_xor": {"biufc": "({0} != 0) ^ ({1} != 0)"},
    "logical_not": {"biufc": "{0} == 0"},
    "absolute": {"biufc": "abs({0})"},
    "square": {"iufc": "{0} * {0}"},
    "reciprocal": {"f": "1 / {0}"},
    "sign": {"iuf": "np.sign({0})"},
    "conjugate": {"iuf": "{0}", "c": "{0}.conjugate()"},
    "minimum": {"biuf": "np.minimum({0}, {1})"},
    "maximum": {"biuf": "np.maximum({0}, {1})"},
    **{
        name: {"f": f"np.{name}({'{0}, {1}' if getattr(np, name).nin == 2 else '{0}'})"}
        for name in _FLOAT_FUNCTIONS.split()
    },
}
SCALAR_POWER = (
    "{0} * {0} if {1} == 2 else np.sqrt({0}) if {1} == 0.5 else 1 / {0} if {1} == -1 else math.pow({0}, {1})"
)
"""NumPy treats these exponents of floats specially, unless they come from an array."""

ARITY = {name: getattr(np, name).nin for name in _CODE} | {"where": 3, "sum": 1, "min": 1, "max": 1}
"""Each function that can be fused, and its number of arguments."""
_ALIASES = {"abs": "absolute", "amin": "min", "amax": "max"}
_LIBRARIES = ("numpy", "dpnp", "cupy", "torch")


def code_for(name: str, kind: str) -> str | None:
    return next((code for kinds, code in _CODE[name].items() if kind in kinds), None)


def numpy_name(function: object) -> str | None:
    """NumPy's name for a function that can be fused, from whichever library."""
    if function is abs:
        return "absolute"
    for library in filter(sys.modules.get, _LIBRARIES):
        members = vars(sys.modules[library])
        for name in (*ARITY, *_ALIASES):
            # PyTorch's `equal` compares whole tensors.
            if name in members and members[name] is function and (library, name) != ("torch", "equal"):
                return _ALIASES.get(name, name)
    return None
