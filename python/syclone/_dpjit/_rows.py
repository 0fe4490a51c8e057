"""Turns arithmetic on whole rows, in the body of a `prange` loop, into loops over their elements.

Only the compiler knows which operands are rows, so each statement gets both forms, and one is pruned.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from syclone._dpjit._trees import (
    PREFIX,
    Place,
    clone,
    expression,
    find,
    loaded,
    name,
    place,
    set_apart,
    template,
)
from syclone._kernel import device_func
from syclone._native import LoopPlan
from syclone.kernel_api import unroll

Define = Callable[[list[str], list[ast.stmt], ast.AST], str]
"""Makes a device function from its parameters, its body and a place, and gives the kernel's name for it."""


class Rows(ast.NodeTransformer):
    def __init__(self, plan: LoopPlan, define: Define) -> None:
        self._sites = {where: (operands, closing) for where, operands, closing in plan.rowwise}
        self._atomic, self._define = set(plan.atomic), define

    def visit_Call(self, node: Any) -> ast.AST:
        operands, closing = self._sites.get(place(node), ([], None))
        if closing is None:
            return self.generic_visit(node)
        tree, numbers, rows = self._split(node.args[0] if node.args else node.func.value, operands)
        function = self._define([*numbers, *rows], template("return VALUE", node, VALUE=tree), node)
        text = f"$fold({function}, $fold_{closing}, (NUMBERS,), (ROWS,))"
        return expression(text, node, NUMBERS=[*numbers.values()], ROWS=[*rows.values()])

    def visit_Assign(self, node: Any) -> Any:
        if place(node) not in self._sites:
            return self.generic_visit(node)
        is_update = isinstance(node, ast.AugAssign)
        target = self.visit(node.target if is_update else node.targets[0])
        tree, numbers, rows = self._split(node.value, self._sites[place(node)][0])

        def storing(into: Any) -> ast.stmt:
            into, value = clone(into), clone(tree)
            made = ast.AugAssign(into, node.op, value) if is_update else ast.Assign([into], value)
            return ast.copy_location(made, node)

        element: Any = template("$target[$index] = 0", node)[0]
        function = self._define(["$target", "$index", *numbers, *rows], [storing(element.targets[0])], node)
        # To read an element that other iterations update would be a race.
        tested = [*rows, "TARGET"] if is_update and place(node) not in self._atomic else rows
        test = " or ".join(f"$isinstance({each}, $ndarray)" for each in tested) or "False"
        (branch,) = template(
            f"if {test}: $each({function}, TARGET, (NUMBERS,), (ROWS,))\nelse: PLAIN",
            node,
            TARGET=loaded(target),
            NUMBERS=[name(each, node) for each in numbers],
            ROWS=[name(each, node) for each in rows],
            PLAIN=storing(target),
        )
        set_apart(branch, node)
        operands = sorted((numbers | rows).items(), key=lambda operand: place(operand[1]))
        return [*(template(f"{each} = VALUE", node, VALUE=value)[0] for each, value in operands), branch]

    visit_AugAssign = visit_Assign

    def _split(
        self, whole: ast.expr, operands: list[tuple[Place, bool]]
    ) -> tuple[ast.expr, dict[str, ast.expr], dict[str, ast.expr]]:
        """`whole` with names for its operands; and by name, those that must be numbers and those that need not."""
        inside = {place(node) for node in ast.walk(whole) if isinstance(node, ast.expr)}
        inside -= {place(node.func) for node in ast.walk(whole) if isinstance(node, ast.Call)}
        names: dict[ast.AST, ast.AST] = {}
        kinds: tuple[dict[str, ast.expr], ...] = ({}, {})
        for where, may_be_row in operands:
            if where in inside:
                operand, variable = find(whole, where), f"{PREFIX}at{where[0]}_{where[1]}"
                names[operand], kinds[may_be_row][variable] = (
                    name(variable, operand),
                    self.visit(clone(operand)),
                )
        return clone(whole, names), kinds[False], kinds[True]


@device_func
def _each(store: Any, target: Any, numbers: Any, rows: Any) -> None:
    _require_fit(target.shape, rows)
    for line in range(math.prod(target.shape[:-1])):
        for column in range(target.shape[-1]):
            index = (*_unravel(line, target.shape), column)
            store(target, index, *numbers, *_elements(rows, index))


@device_func
def _fold(value: Any, combine: Any, numbers: Any, rows: Any) -> Any:
    shape = _broadcast(rows)
    _require_fit(shape, rows)
    if combine is None:
        total = 0
    elif 0 in shape:
        raise ValueError("an empty row has no least or greatest element")
    else:
        total = value(*numbers, *_elements(rows, (0,) * len(shape)))
    for line in range(math.prod(shape[:-1])):
        for column in range(shape[-1]):
            x = value(*numbers, *_elements(rows, (*_unravel(line, shape), column)))
            total = total + x if combine is None else combine(total, x)
    return total


@device_func
def _unravel(line: Any, shape: Any) -> Any:
    """The indices, but for the last, of a line of elements."""
    index: Any = ()
    for axis in unroll(range(len(shape) - 2, 0, -1)):
        line, index = line // shape[axis], (line % shape[axis], *index)
    return (line, *index) if len(shape) > 1 else ()


@device_func
def _elements(rows: Any, index: Any) -> Any:
    elements: Any = ()
    for x in rows:
        if isinstance(x, np.ndarray):
            own: Any = ()
            for axis in unroll(range(-x.ndim, 0)):
                own = (*own, min(index[axis], x.shape[axis] - 1))
            x = x[own]
        elements = (*elements, x)
    return elements


@device_func
def _broadcast(rows: Any) -> Any:
    shape: Any = ()
    for x in rows:
        if isinstance(x, np.ndarray):
            earlier, shape = (1,) * (x.ndim - len(shape)) + shape, ()
            for axis in unroll(range(-len(earlier), 0)):
                shape = (*shape, x.shape[axis] if axis >= -x.ndim and earlier[axis] == 1 else earlier[axis])
    return shape


@device_func
def _require_fit(shape: Any, rows: Any) -> None:
    for x in rows:
        if isinstance(x, np.ndarray):
            for axis in unroll(range(-x.ndim, 0)):
                if x.shape[axis] != 1 and x.shape[axis] != shape[axis]:
                    raise ValueError(f"a row of shape {x.shape} could not be broadcast to {shape}")


HELPERS = {
    "each": _each,
    "fold": _fold,
    "fold_add": None,
    "fold_minimum": np.minimum,
    "fold_maximum": np.maximum,
    "isinstance": isinstance,
    "ndarray": np.ndarray,
}
