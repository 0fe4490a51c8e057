"""Makes the kernel for a `prange` loop, as its plan says."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from types import CellType
from typing import Any

from syclone import kernel_api as kapi
from syclone._dpjit import _reducing
from syclone._dpjit._trees import (
    PREFIX,
    Fragment,
    Place,
    cells_of,
    clone,
    expression,
    find,
    place,
    set_apart,
    template,
)
from syclone._kernel import Kernel
from syclone._native import LoopPlan
from syclone._source import Source

_HELPERS = {**_reducing.HELPERS, "atomic": kapi.AtomicRef}

_ATOMICS = {ast.Add: "add", ast.Sub: "sub", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}


def levels(loop: ast.For, plan: LoopPlan) -> list[Any]:
    """The nested loops that make up the range."""
    nest: list[Any] = [loop]
    while len(nest) < len(plan.axes):
        nest.append(nest[-1].body[0])
    return nest


@dataclass(frozen=True)
class Outliner:
    loop: ast.For
    plan: LoopPlan
    callees: Mapping[Place, str]
    source: Source
    namespace: dict[str, Any]
    cells: Mapping[str, CellType]
    options: dict[str, bool]

    def kernel(self) -> Kernel:
        return self._kernel(self._body(), {})

    def kernel_by_rows(self) -> Kernel:
        """The same, for a body with arithmetic on whole rows."""
        from syclone._dpjit import _rows

        functions: dict[str, object] = dict(_rows.HELPERS)

        def define(parameters: list[str], body: list[ast.stmt], at: ast.AST) -> str:
            fragment = Fragment(self.source, parameters, self._adapted(body), at)
            key = f"row{len(functions)}"
            functions[key] = fragment.device_function(self.namespace, self._cells({}), self.options)
            return PREFIX + key

        body = _rows.Rows(self.plan, define).visit(ast.Module(self._body(), [])).body
        return self._kernel(body, functions)

    def _kernel(self, body: list[ast.stmt], functions: dict[str, object]) -> Kernel:
        fragment = _outline(
            self.loop, self.plan, [*self._parameters().values()], self._adapted(body), self.source
        )
        return fragment.kernel(self.namespace, self._cells(functions), self.options)

    def _body(self) -> list[ast.stmt]:
        return [clone(statement) for statement in levels(self.loop, self.plan)[-1].body]

    def _adapted(self, body: list[ast.stmt]) -> list[ast.stmt]:
        return list(map(_Adapter(self.plan, self.callees, self._parameters()).visit, body))

    def _parameters(self) -> dict[str, str]:
        """The kernel's name for each input that it takes, by the input's dump."""
        inputs = (find(self.loop, where) for where in self.plan.inputs[: self.plan.parameters])
        return {ast.dump(each): getattr(each, "id", f"{PREFIX}x{n}") for n, each in enumerate(inputs)}

    def _cells(self, functions: dict[str, object]) -> dict[str, CellType]:
        return {**self.cells, **cells_of(_HELPERS | functions)}


def _outline(
    loop: ast.For, plan: LoopPlan, names: list[str], body: list[ast.stmt], source: Source
) -> Fragment:
    """The kernel's parameters are in the order that the native `LoopSite` passes them."""
    nest, rank = levels(loop, plan), len(plan.axes)
    parameters = ["$item", *names, *(f"${part}{axis}" for axis in range(rank) for part in ("start", "step"))]
    indices = [f"{level.target.id} = {_index(level.iter.args, axis)}" for axis, level in enumerate(nest)]
    if not plan.reductions:
        lines = [*(f"$i{axis} = $item.get_id({axis})" for axis in range(rank)), *indices, "$BODY"]
    else:
        neutrals = [f"$neutral{number}" for number in range(len(plan.reductions))]
        parameters += [*neutrals, *(f"$n{axis}" for axis in range(rank)), *_reducing.PARAMETERS]
        lines = [
            "if $item.get_global_id(0) != 0:",
            *(
                f"    {total} = {neutral}"
                for (total, _), neutral in zip(plan.reductions, neutrals, strict=True)
            ),
            _reducing.sweep(rank, [*indices, "$BODY"], plan.reductions),
        ]
    kernel = Fragment(source, parameters, template("\n".join(lines), loop.iter, _sy_BODY=body), loop.iter)
    set_apart(kernel.definition, loop.iter)
    kernel.definition.end_lineno, kernel.definition.end_col_offset = loop.end_lineno, loop.end_col_offset
    return kernel


def _index(bounds: list[ast.expr], axis: int) -> str:
    """A step that is known when the kernel is compiled lets neighbouring items share their loads."""
    if len(bounds) == 1 and not isinstance(bounds[0], ast.Starred):
        return f"$i{axis}"
    step = f"$step{axis}"
    if not any(isinstance(bound, ast.Starred) for bound in bounds):
        written = ast.unparse(bounds[2]) if len(bounds) > 2 else "1"
        step = written if written.removeprefix("-").isdecimal() else step
    return f"$start{axis} + {step} * $i{axis}"


class _Adapter(ast.NodeTransformer):
    """Turns a statement of the loop's body into one of the kernel's."""

    def __init__(self, plan: LoopPlan, callees: Mapping[Place, str], parameters: dict[str, str]) -> None:
        self._atomic, self._totals = set(plan.atomic), dict(plan.reductions)
        self._callees, self._parameters = callees, parameters
        self._depth = 0

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        parameter = self._parameters.get(ast.dump(node))
        return self.generic_visit(node) if parameter is None else expression(f"({parameter})", node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if self._callees.get(place(node)) == "prange":
            node.func = expression("$range", node.func)
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        total = getattr(node.targets[0], "id", None)
        if total in self._totals and isinstance(node.value, ast.Call):
            # `min` and `max` keep their first operand if there is a NaN, whatever the order of the iterations.
            node.value.args.sort(key=lambda operand: getattr(operand, "id", None) != total)
        return self.generic_visit(node)

    def visit_AugAssign(self, node: Any) -> ast.AST:
        self.generic_visit(node)
        if place(node) not in self._atomic:
            return node  # type: ignore[no-any-return]
        update = f"$atomic(ARRAY, INDEX).fetch_{_ATOMICS[type(node.op)]}(VALUE)"
        return template(update, node, ARRAY=node.target.value, INDEX=node.target.slice, VALUE=node.value)[0]

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> ast.AST:
        # Such variables are the kernel's parameters.
        return ast.copy_location(ast.Pass(), node)

    visit_Nonlocal = visit_Global

    def visit_Continue(self, node: ast.Continue) -> ast.AST:
        # Only a reduction's kernel has a loop around the body.
        return node if self._depth or self._totals else ast.copy_location(ast.Return(None), node)

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        orelse, node.orelse = [self.visit(statement) for statement in node.orelse], []
        self._depth += 1
        self.generic_visit(node)
        self._depth -= 1
        node.orelse = orelse
        return node

    visit_While = visit_For
