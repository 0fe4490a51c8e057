"""What `outline` needs to know about the function around a loop or an expression."""

from __future__ import annotations

import ast
import builtins
import contextlib
import sys
from collections.abc import Sequence
from types import FunctionType, ModuleType
from typing import Any

from syclone._builtins import qualified_name
from syclone._dpjit import _ufuncs, prange
from syclone._dpjit._trees import Fragment, Place, name, place, template
from syclone._source import Source

_WITHOUT_EFFECTS = {f"builtins.{each}" for each in ("len", "int", "float", "min", "max")}


class Scope:
    def __init__(self, function: FunctionType, definition: ast.FunctionDef, source: Source) -> None:
        code = function.__code__
        self._function, self._definition, self._source = function, definition, source
        self.cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        declared = (
            node.names for node in ast.walk(definition) if isinstance(node, ast.Global | ast.Nonlocal)
        )
        outer = [variable for names in declared for variable in names]
        self.locals = [*code.co_varnames, *code.co_cellvars, *outer]
        self.shared = [*code.co_cellvars, *outer]

    def callees(self, root: ast.AST) -> dict[Place, str]:
        """The names of the functions that `root` calls, where the planner knows them."""
        calls = (node for node in ast.walk(root) if isinstance(node, ast.Call))
        return {place(call): known for call in calls if (known := self.callee(call))}

    def callee(self, call: ast.Call) -> str | None:
        function = self._lookup(call.func)
        if function is None:
            return None
        if function is prange or function is getattr(sys.modules.get("numba"), "prange", None):
            return "prange"
        if fused := _ufuncs.numpy_name(function):
            return f"numpy.{fused}" if _ufuncs.ARITY[fused] == len(call.args) else None
        known = qualified_name(function) or ""
        return known if known in _WITHOUT_EFFECTS or known.startswith("math.") else None

    def is_range(self, node: ast.expr) -> bool:
        """Whether `node` is a call of `range` or `prange`."""
        return isinstance(node, ast.Call) and (
            self._lookup(node.func) is range or self.callee(node) == "prange"
        )

    def flow(self) -> Fragment:
        """The function's reads, assignments and control flow, in the syntax that kernels have."""
        return Fragment(self._source, [], _flow(self._definition.body), self._definition)

    def _lookup(self, node: ast.expr) -> object:
        if isinstance(node, ast.Attribute):
            module = self._lookup(node.value)
            return vars(module).get(node.attr) if isinstance(module, ModuleType) else None
        if not isinstance(node, ast.Name):
            return None
        if node.id in self.locals:
            return self._imported(node.id)
        if node.id in self.cells:
            with contextlib.suppress(ValueError):
                return self.cells[node.id].cell_contents
            return None
        return self._function.__globals__.get(node.id, vars(builtins).get(node.id))

    def _imported(self, variable: str) -> object:
        """What an `import` in the function gives a variable, if that module is loaded already."""
        for node in ast.walk(self._definition):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if (alias.asname or alias.name) == variable:
                    if isinstance(node, ast.ImportFrom):
                        return getattr(sys.modules.get(node.module or ""), alias.name, None)
                    return sys.modules.get(alias.name)
        return None


def _flow(block: list[ast.stmt]) -> list[ast.stmt]:
    return [simpler for statement in block for simpler in _simplified(statement)]


def _simplified(node: Any) -> list[ast.stmt]:
    def shape(text: str, reads: Sequence[ast.AST], **blocks: list[ast.stmt]) -> list[ast.stmt]:
        holes = {hole: _flow(block) for hole, block in blocks.items()}
        return template(text, node, READS=[read for each in reads for read in _reads(each)], **holes)

    def bound(targets: list[Any]) -> str:
        parts = (part for target in targets for part in ast.walk(target))
        names = [part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]
        return f"({''.join(f'{each}, ' for each in names)})"

    def compound(header: str, reads: Sequence[ast.AST]) -> list[ast.stmt]:
        made = shape(f"{header}:\n $B\nelse:\n $E", reads, _sy_B=node.body, _sy_E=node.orelse)
        return [ast.copy_location(made[0], node)]

    match node:
        case ast.For():
            return compound(f"for {bound([node.target])} in (READS,)", [node.iter, node.target])
        case ast.While(test=ast.Constant(value=True)):
            return compound("while True", [])
        case ast.While() | ast.If():
            return compound(f"{type(node).__name__.lower()} (READS,)", [node.test])
        case ast.Assign():
            return shape(f"{bound(node.targets)} = (READS,)", [node])
        case ast.AnnAssign(value=ast.expr()):
            return shape(f"{bound([node.target])} = (READS,)", [node])
        case ast.Return():
            return shape("return (READS,)", [node])
        case ast.Break() | ast.Continue():
            return [node]
        case ast.With():
            return [*shape(f"{bound(node.items)} = (READS,)", node.items), *_flow(node.body)]
        case ast.Try() | ast.TryStar():
            # A handler may start anywhere in the body, so what it reads is live after each statement.
            handling = [*node.handlers, *node.finalbody]
            guarded = [
                each for part in node.body for each in (*_simplified(part), *shape("(READS,)", handling))
            ]
            handlers = [
                each for handler in node.handlers for each in shape("if _:\n $B", [], _sy_B=handler.body)
            ]
            return [*guarded, *handlers, *_flow(node.orelse), *_flow(node.finalbody)]
        case ast.Match():
            tests = [node.subject, *(case.guard for case in node.cases if case.guard)]
            cases = [each for case in node.cases for each in shape("if _:\n $B", [], _sy_B=case.body)]
            return [*shape("(READS,)", tests), *cases]
    return shape("(READS,)", [node])


def _reads(node: ast.AST) -> list[ast.expr]:
    """The variables of the function that `node` may read. `del` needs a value too."""
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Store) else [name(node.id, node)]
    reads = [read for child in ast.iter_child_nodes(node) for read in _reads(child)]
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        reads.append(name(node.target.id, node))
    own = (
        {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
        if isinstance(node, ast.Lambda | ast.FunctionDef)
        else set()
    )
    for generator in getattr(node, "generators", ()):
        own |= {part.id for part in ast.walk(generator.target) if isinstance(part, ast.Name)}
    return [read for read in reads if getattr(read, "id", None) not in own]
