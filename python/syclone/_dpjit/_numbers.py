"""Spares arithmetic on numbers the call of a site.

Some expressions are numbers by the way that they are written. For the others, the rewritten function tests the
operands' classes. Either way the code that runs is the user's, so a wrong guess costs only a fusion.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from syclone._dpjit._reducing import DTYPES
from syclone._dpjit._scope import Scope
from syclone._dpjit._trees import PREFIX, clone, expression, name

HELPERS = {"type": type, "numbers": frozenset({bool, int, float, complex, *(each.type for each in DTYPES)})}

_MAKE_NUMBERS = ("builtins.len", "builtins.int", "builtins.float", "math.")


class Guard(NamedTuple):
    """An expression's operands, each evaluated once, and whether they are all numbers."""

    test: ast.expr
    operands: list[ast.expr]
    """What stands for each after the test."""
    temporaries: list[str]

    def plain(self, tree: ast.expr) -> ast.expr:
        """`tree`, with the operands in place of its names `x0`, `x1`...."""
        names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
        return clone(tree, {node: clone(self.operands[int(node.id[1:])]) for node in names})

    def update(self, statement: ast.AugAssign, value: ast.expr) -> list[ast.stmt]:
        """`statement`, whose target is the first operand, with `value` on its right."""
        first = self.operands[0]
        target = ast.copy_location(ast.Name(ast.unparse(first), ast.Store()), first)
        made: list[ast.stmt] = [ast.AugAssign(target, statement.op, self.plain(value))]
        if target.id in self.temporaries:
            made.append(ast.Assign([clone(statement.target)], clone(first)))
        return [ast.copy_location(each, statement) for each in made]

    def call(self, site: str) -> ast.expr:
        """A call of the site, after which no temporary keeps an array alive."""
        text = f"{site}(OPERANDS)"
        if self.temporaries:
            text = f"({text}, {', '.join(f'({each} := None)' for each in self.temporaries)})[0]"
        return expression(text, self.test, OPERANDS=[clone(each) for each in self.operands])


class Numbers:
    def __init__(self, definition: ast.FunctionDef, scope: Scope) -> None:
        self._scope, self._serials = scope, itertools.count()
        sources: dict[ast.AST, ast.expr] = {}
        for node in ast.walk(definition):
            if isinstance(node, ast.Assign):
                sources |= dict.fromkeys(node.targets, node.value)
            elif isinstance(node, ast.AugAssign):
                sources[node.target] = node.value
            elif isinstance(node, ast.For | ast.comprehension) and scope.is_range(node.iter):
                sources[node.target] = ast.Constant(0)
        stores = [
            (node.id, sources.get(node))
            for node in ast.walk(definition)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        ]
        parameters = {node.arg for node in ast.walk(definition) if isinstance(node, ast.arg)}
        self._variables = {variable for variable, _ in stores} & set(scope.locals) - parameters - set(
            scope.shared
        )
        """Those that are only ever assigned numbers."""
        while doubtful := self._variables & {each for each, source in stores if not self.is_certain(source)}:
            self._variables -= doubtful

    def is_certain(self, node: ast.expr | None) -> bool:
        """Whether `node` is a number whatever the function's arguments are."""
        match node:
            case ast.Constant():
                return isinstance(node.value, int | float | complex)
            case ast.Name():
                return node.id in self._variables
            case ast.BinOp() | ast.UnaryOp() | ast.Compare():
                parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
                return all(map(self.is_certain, parts))
            case ast.Call():
                known = self._scope.callee(node) or ""
                return known.startswith(_MAKE_NUMBERS) and known != "math.prod"
        return False

    def guard(self, tree: ast.expr, operands: list[ast.expr], visit: Callable[[ast.expr], Any]) -> Guard:
        """`visit` rewrites an operand."""
        functions = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        values = [each for n, each in enumerate(operands) if f"x{n}" not in functions]
        are_names = all(isinstance(each, ast.Name) for each in values)
        assigns = any(isinstance(node, ast.NamedExpr) for each in values for node in ast.walk(each))
        steady = set() if assigns else set(self._scope.locals) - set(self._scope.shared)
        stand_ins, temporaries, tests, tested = [], [], [], set()
        for operand in operands:
            variable = getattr(operand, "id", None)
            if operand in values and not are_names and variable not in steady:
                temporaries.append(temporary := f"{PREFIX}t{next(self._serials)}")
                tests.append(expression(f"$type({temporary} := X) in $numbers", operand, X=visit(operand)))
                operand = name(temporary, operand)
            elif operand in values and variable not in tested and not self.is_certain(operand):
                tested.add(variable)
                tests.append(expression("$type(X) in $numbers", operand, X=clone(operand)))
            stand_ins.append(operand)
        # Every temporary must be assigned, so only tests of variables may be skipped.
        text = (" & " if temporaries else " and ").join(f"T{n}" for n in range(len(tests))) or "True"
        return Guard(
            expression(text, tree, **{f"T{n}": test for n, test in enumerate(tests)}), stand_ins, temporaries
        )
