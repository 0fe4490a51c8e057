"""Types an array expression by asking NumPy, and writes its kernels."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from syclone._dpjit import _kinds, _reducing, _ufuncs
from syclone._dpjit._trees import Fragment, cells_of, clone, template
from syclone._kernel import Kernel
from syclone._source import Source

_WEAK = (int, float, complex)
_HAS_WEAK_SCALARS = np.lib.NumpyVersion(np.__version__) >= "2.0.0"
_CLOSINGS = {"add": "sum", "minimum": "min", "maximum": "max"}


@dataclass(frozen=True)
class Expression:
    """What a site computes. In its trees, the operands are the names `x0`, `x1`...."""

    form: str
    """As the native `ExpressionSite` takes it."""
    tree: ast.expr
    """Without the closing reduction. For an update, it includes the operator and the target."""
    closer: int | None
    """The operand that is the closing reduction's function, unless that is a method."""
    source: Source
    cache: bool

    def specialise(self, values: tuple[Any, ...], dtypes: list[str | None]) -> Recipe | str:
        """The recipe for operands of these types, or the reason that there is none."""
        try:
            return Recipe(self, values, dtypes)
        except _Unfusable as reason:
            return str(reason)


class _Unfusable(Exception):
    pass


class _Element(NamedTuple):
    """A variable of the kernel that holds one element of an array, or of an intermediate result."""

    name: str
    dtype: np.dtype[Any]


class _Scalar(NamedTuple):
    """A part without arrays. The host evaluates it, so it has Python's meaning."""

    node: ast.expr
    sample: Any


class Recipe:
    """An expression for one set of operand types. The native site reads the public attributes."""

    dtype: np.dtype[Any]
    scalars: Callable[..., tuple[Any, ...]] | None
    is_numpy: bool
    takes_scalars: bool

    def __init__(self, expression: Expression, values: tuple[Any, ...], dtypes: list[str | None]) -> None:
        self._expression = expression
        self._arrays = {f"x{n}": np.dtype(dtype) for n, dtype in enumerate(dtypes) if dtype is not None}
        # The native site knows these by their addresses.
        self._keys: list[Any] = [value if callable(value) else type(value) for value in values]
        libraries = {_kinds.library_of(self._keys[int(array[1:])]) for array in self._arrays}
        if len(libraries) > 1:
            raise _Unfusable(f"it mixes arrays of {' and '.join(sorted(map(str, libraries)))}")
        self._library = str(libraries.pop())
        self.is_numpy = self._library == "numpy"
        # Before NumPy 2, the value of a scalar or of an array without dimensions can decide a type.
        self.takes_scalars = _HAS_WEAK_SCALARS or self._library not in ("numpy", "cupy")

        named = {f"x{n}": value for n, value in enumerate(values)}
        self._writer = writer = _Writer(self._arrays, named, self.takes_scalars)
        with np.errstate(all="ignore"):
            self._result = self._finish(writer, values)
        writer.values = {}
        floats = {
            dtype for dtype in (*self._arrays.values(), *writer.dtypes, self.dtype) if dtype.kind != "b"
        }
        if self._library == "torch" and floats not in ({np.dtype("f4")}, {np.dtype("f8")}):
            raise _Unfusable("PyTorch's types are sure to be NumPy's only within float32, or within float64")
        self.scalars = self._scalar_function(len(values)) if writer.scalars else None

    def empty(self, arrays: Sequence[Any], shape: tuple[int, ...], order: str) -> Any:
        return _kinds.empty(self._library, arrays, shape, self.dtype, order)

    def total(self, arrays: Sequence[Any], value: Any) -> Any:
        with np.errstate(over="ignore"):
            return _kinds.total(self._library, arrays, value.astype(self.dtype))

    def kernel(self, rank: int, masks: list[int]) -> Kernel:
        """The kernel for a grid. Each array has the dimensions in its mask, and any result is the last."""
        form, writer = self._expression.form, self._writer
        inputs = list(self._arrays)[: -1 if form == "store" else None]
        indices = [
            ", ".join(f"$i{axis}" for axis in range(rank) if mask >> axis & 1) or "()" for mask in masks
        ]
        body = [*(f"{x} = {x}s[{index}]" for x, index in zip(inputs, indices, strict=False)), *writer.lines]
        parameters = [
            "$item",
            *(f"s{n}" for n in range(len(writer.scalars))),
            *(f"$n{n}" for n in range(rank)),
        ]
        if form in _CLOSINGS:
            parameters += [*_reducing.PARAMETERS, *(f"{x}s" for x in inputs)]
            start, step = self._accumulation()
            lines = [f"total = {start}", _reducing.sweep(rank, [*body, step], [("total", form)])]
        else:
            parameters += [*(f"{x}s" for x in inputs), "out"]
            merged = max(rank - 2, 1)
            ids = [f"$i{axis} = $item.get_id({axis - merged + 1})" for axis in range(merged, rank)]
            store = f"out[{indices[-1]}] = {self._result}"
            lines = [*_reducing.unravel("$item.get_id(0)", merged), *ids, *body, store]
        at = self._expression.tree
        fragment = Fragment(self._expression.source, parameters, template("\n".join(lines), at), at)
        # The grid keeps every index in range.
        options = {
            "boundscheck": False,
            "debug": False,
            "contract": False,
            "fastmath": False,
            "cache": self._expression.cache,
        }
        return fragment.kernel({"np": np, "math": math, **writer.names}, cells_of(_reducing.HELPERS), options)

    def _finish(self, writer: _Writer, values: tuple[Any, ...]) -> str:
        """Writes the body and sets `dtype`. Returns the code for what is stored or accumulated."""
        form, closer = self._expression.form, self._expression.closer
        result = writer.visit(self._expression.tree)
        if isinstance(result, _Scalar):
            raise _Unfusable("the value is not an array")
        self.dtype = result.dtype
        if form in _CLOSINGS:
            if closer is not None and _ufuncs.numpy_name(values[closer]) != _CLOSINGS[form]:
                raise _Unfusable("the closing function has been rebound")
            if form != "add" and result.dtype.kind == "c":
                raise _Unfusable("it orders complex numbers")
            self.dtype = getattr(np, form).reduce(np.zeros(1, result.dtype)).dtype
        elif form != "value":
            target = self._arrays.get("x0" if form == "update" else f"x{len(values) - 1}")
            if target is None:
                raise _Unfusable("the target is not an array")
            is_wrapping = form == "store" and result.dtype.kind in "iu"
            if not is_wrapping and not np.can_cast(result.dtype, target, "same_kind"):
                raise _Unfusable(f"it stores {result.dtype} in {target}")
            self.dtype = target
        return writer.operand(result, self.dtype)

    def _accumulation(self) -> tuple[str, str]:
        """The first value of `total`, and the line that updates it."""
        form, kind = self._expression.form, self.dtype.kind
        if form == "add":
            # A total that starts as a Python float is as wide as the device allows.
            start = {"f": "0.0", "c": "0j"}.get(kind) or self._writer.constant(self.dtype.type(0))
            return start, f"total += {self._result}"
        if kind in "iu":
            limits: tuple[Any, Any] = np.iinfo(self.dtype).min, np.iinfo(self.dtype).max
        else:
            limits = (False, True) if kind == "b" else (-np.inf, np.inf)
        step = self._writer.cast(f"np.{form}(total, {self._result})", self.dtype)
        return self._writer.constant(self.dtype.type(limits[form == "minimum"])), f"total = {step}"

    def _scalar_function(self, count: int) -> Callable[..., tuple[Any, ...]]:
        at, writer = self._expression.tree, self._writer
        body = template("return (VALUES,)", at, VALUES=writer.scalars)
        fragment = Fragment(self._expression.source, [f"x{n}" for n in range(count)], body, at)
        return fragment.function({"checked": _checked, **writer.names}, {})


class _Writer:
    """Writes a line of the kernel for each operation on arrays."""

    def __init__(self, arrays: dict[str, np.dtype[Any]], values: dict[str, Any], takes_scalars: bool) -> None:
        self._arrays, self.values, self._takes_scalars = arrays, values, takes_scalars
        self.lines: list[str] = []
        self.dtypes: set[np.dtype[Any]] = set()
        self.names: dict[str, Any] = {}
        """The types and constants that the code uses."""
        self.scalars: list[ast.expr] = []
        """The host's code for each of the kernel's parameters `s0`, `s1`...."""

    def visit(self, node: Any) -> _Element | _Scalar:
        if isinstance(node, ast.Name) and node.id in self._arrays:
            return _Element(node.id, self._arrays[node.id])
        if not any(isinstance(part, ast.Name) and part.id in self._arrays for part in ast.walk(node)):
            return self._scalar(node)
        if isinstance(node, ast.Call):
            name, children = _ufuncs.numpy_name(self.values[ast.unparse(node.func)]), node.args
            if name is None or name in _CLOSINGS.values() or _ufuncs.ARITY[name] != len(children):
                raise _Unfusable("a function in it has been rebound")
        else:
            name = _ufuncs.OPERATORS[type(node.ops[0] if isinstance(node, ast.Compare) else node.op)]
            children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        operands = [self.visit(child) for child in children]
        code, dtype = self._where(operands) if name == "where" else self._ufunc(name, operands)
        self.dtypes.add(dtype)
        return _Element(self._assign(self.cast(code, dtype)), dtype)

    def operand(self, value: _Element | _Scalar, dtype: np.dtype[Any]) -> str:
        """The name of `value` as a `dtype`."""
        if isinstance(value, _Element):
            return value.name if value.dtype == dtype else self._assign(self.cast(value.name, dtype))
        if not any(isinstance(part, ast.Name) for part in ast.walk(value.node)):
            return self.constant(_attempt(dtype.type, value.sample))
        code, kind = "VALUE", type(value.sample)
        if not isinstance(value.node, ast.Name):
            code = f"checked({code}, {self.constant(kind)})"
        # The kernel rounds a Python float as NumPy does, and at less cost.
        if kind is not dtype.type and not (kind is float and dtype.char in "fd"):
            code = self.cast(code, dtype)
        statement: Any = template(f"return {code}", value.node, VALUE=clone(value.node))[0]
        self.scalars.append(statement.value)
        return self._assign(self.cast(f"s{len(self.scalars) - 1}", dtype))

    def cast(self, code: str, dtype: np.dtype[Any]) -> str:
        self.names[f"to_{dtype.name}"] = dtype.type
        return f"to_{dtype.name}({code})"

    def constant(self, value: object) -> str:
        self.names[name := f"c{len(self.names)}"] = value
        return name

    def _assign(self, code: str) -> str:
        self.lines.append(f"t{len(self.lines)} = {code}")
        return f"t{len(self.lines) - 1}"

    def _scalar(self, node: ast.expr) -> _Scalar:
        if not self._takes_scalars:
            raise _Unfusable("before NumPy 2, a type can depend on the value of a scalar")
        # Each operand is checked first, since evaluating an object of any other class could have effects.
        functions = [part.func for part in ast.walk(node) if isinstance(part, ast.Call)]
        for part in ast.walk(node):
            if isinstance(part, ast.Name) and part not in functions:
                _require_number(self.values[part.id])
        code = compile(ast.Expression(node), "<operand>", "eval")
        return _Scalar(node, _require_number(_attempt(eval, code, dict(self.values))))

    def _ufunc(self, name: str, operands: list[_Element | _Scalar]) -> tuple[str, np.dtype[Any]]:
        given = tuple(
            each.dtype if isinstance(each, _Element) else _type_of(each.sample) for each in operands
        )
        *loop, result = _attempt(getattr(np, name).resolve_dtypes, (*given, None))
        code = _ufuncs.code_for(name, loop[0].kind)
        if name == "power" and isinstance(operands[1], _Scalar):
            # `**` may stand for `square`, whose loop for bools is not that of `power`.
            code = None if given[0] == np.bool_ else _ufuncs.SCALAR_POWER if result.kind == "f" else code
            if result.kind == "c" and getattr(operands[1].node, "value", None) == 2:
                code = "{0} * {0}"
        if code is None:
            raise _Unfusable(f"`{name}` of {given[0] if name == 'power' else loop[0]} has no kernel")
        return code.format(*map(self.operand, operands, loop)), result

    def _where(self, operands: list[_Element | _Scalar]) -> tuple[str, np.dtype[Any]]:
        samples = [each.sample if isinstance(each, _Scalar) else np.zeros(1, each.dtype) for each in operands]
        dtype = _attempt(np.where, *samples).dtype
        test, then, otherwise = map(self.operand, operands, (np.dtype(bool), dtype, dtype))
        return f"{then} if {test} else {otherwise}", dtype


def _type_of(number: Any) -> Any:
    return type(number) if type(number) in _WEAK else np.dtype(type(number))


def _require_number(value: Any) -> Any:
    kind = type(value)
    if kind not in (bool, *_WEAK) and not (isinstance(value, np.generic) and value.dtype in _reducing.DTYPES):
        raise _Unfusable(f"an operand is of class {kind.__name__}")
    return value


def _attempt(function: Callable[..., Any], *args: Any) -> Any:
    try:
        return function(*args)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise _Unfusable(str(error)) from None


def _checked(value: object, kind: type) -> object:
    """The type of `2 ** n` depends on the value of `n`."""
    if type(value) is not kind:
        raise TypeError(
            f"a scalar part was of class {kind.__name__}, and is now of class {type(value).__name__}"
        )
    return value
