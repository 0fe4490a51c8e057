"""Builds, copies and compiles pieces of syntax that keep their places in the user's file."""

from __future__ import annotations
import __future__

import ast
import copy
import textwrap
from collections.abc import Mapping, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, TypeVar

from syclone._kernel import DeviceFunction, Kernel
from syclone._source import Source

Place = tuple[int, int, int, int]
Node = TypeVar("Node", bound=ast.AST)

PREFIX = "_sy_"
"""Starts every name that is added to the user's code. Templates write it as `$`."""


class Fragment(Source):
    """Some statements as a function of their own, which messages show as part of `whole`."""

    def __init__(self, whole: Source, parameters: Sequence[str], body: list[ast.stmt], at: ast.AST) -> None:
        super().__init__(whole.qualname, whole.file, whole.lines)
        header = f"def $function({', '.join(parameters)}): pass"
        definition: Any = template(header, at)[0]
        definition.body = body
        self.definition: ast.FunctionDef = definition

    def parse(self) -> Any:
        return clone(self.definition)

    def function(self, namespace: dict[str, Any], cells: Mapping[str, CellType]) -> FunctionType:
        return instantiate(self.definition, self, namespace, cells)

    def kernel(
        self, namespace: dict[str, Any], cells: Mapping[str, CellType], options: dict[str, bool]
    ) -> Kernel:
        return Kernel(self.function(namespace, cells), self, options, [])

    def device_function(
        self, namespace: dict[str, Any], cells: Mapping[str, CellType], options: dict[str, bool]
    ) -> DeviceFunction[..., Any]:
        return DeviceFunction(self.function(namespace, cells), self, options, [])


def set_apart(root: ast.AST, at: ast.AST) -> None:
    """Gives a place of its own to each loop, branch and call that a template has put at `at`.

    The simulator tells them apart by their places.
    """
    added = [node for node in ast.walk(root) if isinstance(node, ast.For | ast.If | ast.Call)]
    for shift, node in enumerate((node for node in added if place(node) == place(at)), 1):
        node.end_col_offset = place(node)[3] + shift


def place(node: Any) -> Place:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def find(root: ast.AST, wanted: Place) -> ast.expr:
    """The outermost expression at a place."""
    return next(node for node in ast.walk(root) if isinstance(node, ast.expr) and place(node) == wanted)


def clone(node: Node, replacements: Mapping[ast.AST, ast.AST] | None = None) -> Node:
    """A deep copy, in which each key of `replacements` gives way to its value."""

    def copied(value: Any) -> Any:
        if isinstance(value, list):
            return [copied(item) for item in value]
        if not isinstance(value, ast.AST):
            return value
        if replacements and value in replacements:
            return ast.copy_location(replacements[value], value)
        new = copy.copy(value)
        vars(new).update({field: copied(child) for field, child in ast.iter_fields(value)})
        return new

    return copied(node)  # type: ignore[no-any-return]


def loaded(node: ast.expr) -> ast.expr:
    """A copy of an expression or a target, as a value."""
    value: Any = clone(node)
    if hasattr(value, "ctx"):
        value.ctx = ast.Load()
    return value  # type: ignore[no-any-return]


def name(identifier: str, at: ast.AST) -> ast.Name:
    return ast.copy_location(ast.Name(identifier, ast.Load()), at)


def template(text: str, at: ast.AST, **holes: ast.AST | Sequence[ast.AST]) -> list[ast.stmt]:
    """The statements of `text`, placed at `at`. A hole is a name that stands for a node, or for several."""

    class Filler(ast.NodeTransformer):
        def visit_Expr(self, node: ast.Expr) -> Any:
            if isinstance(node.value, ast.Name) and node.value.id in holes:
                return holes[node.value.id]
            return self.generic_visit(node)

        def visit_Name(self, node: ast.Name) -> Any:
            return holes.get(node.id, node)

    module = ast.parse(textwrap.dedent(text).replace("$", PREFIX))
    for node in ast.walk(module):
        ast.copy_location(node, at)
    return Filler().visit(module).body  # type: ignore[no-any-return]


def expression(text: str, at: ast.AST, **holes: ast.AST | Sequence[ast.AST]) -> ast.expr:
    statement: Any = template(f"return {text}", at, **holes)[0]
    return statement.value  # type: ignore[no-any-return]


def cells_of(values: Mapping[str, object]) -> dict[str, CellType]:
    """Cells for what templates call `$name`."""
    return {PREFIX + key: CellType(value) for key, value in values.items()}


def instantiate(
    definition: ast.FunctionDef,
    source: Source,
    namespace: dict[str, Any],
    cells: Mapping[str, CellType],
    flags: int = 0,
) -> FunctionType:
    """Makes a function with the globals `namespace`, whose other free names are among `cells`."""
    inner = copy.copy(definition)
    inner.name, inner.decorator_list = f"{PREFIX}function", []
    enclosing = template(f"def $enclosing({', '.join(cells)}): INNER", definition, INNER=inner)
    lazy = flags & __future__.annotations.compiler_flag
    code = compile(ast.Module(enclosing, []), source.file, "exec", lazy, dont_inherit=True)
    for wanted in ("enclosing", "function"):
        code = next(c for c in code.co_consts if isinstance(c, CodeType) and c.co_name == PREFIX + wanted)
    closure = tuple(cells[free] for free in code.co_freevars)
    return FunctionType(_renamed(code, code.co_qualname, source), namespace, closure=closure)


def _renamed(code: CodeType, old: str, source: Source) -> CodeType:
    return code.replace(
        co_name=source.name if code.co_qualname == old else code.co_name,
        co_qualname=code.co_qualname.replace(old, source.qualname, 1),
        co_consts=tuple(_renamed(c, old, source) if isinstance(c, CodeType) else c for c in code.co_consts),
    )
