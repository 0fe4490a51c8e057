"""Rewrites a function so that it calls a site for each parallel loop and each array expression."""

from __future__ import annotations

import ast
import functools
import warnings
from types import CellType, FunctionType
from typing import Any, NamedTuple

from syclone._dpjit import _loops, _numbers
from syclone._dpjit._fusing import Expression
from syclone._dpjit._scope import Scope
from syclone._dpjit._trees import (
    PREFIX,
    Fragment,
    cells_of,
    clone,
    expression,
    find,
    instantiate,
    loaded,
    name,
    template,
)
from syclone._native import ExpressionSite, LoopPlan, LoopSite, plan_expression, plan_loop
from syclone._source import Source, source_of
from syclone.errors import PerformanceWarning, TypingError

_HELPERS = {"range": range, "Exception": Exception, **_numbers.HELPERS}


class Part(NamedTuple):
    """A piece of the function that might be a kernel."""

    node: Any
    what: str
    site: LoopSite | ExpressionSite | str
    """Or the reason that it never is."""


class Rewritten(NamedTuple):
    function: FunctionType
    source: Source | str
    """Or the reason that the whole function runs in Python."""
    parts: list[Part]


def capture(function: FunctionType) -> Source | str:
    """The function's text, or the reason that there is none."""
    try:
        return source_of(function)
    except TypingError as error:
        return str(error).partition("\n")[0]


def rewrite(function: FunctionType, source: Source | str, options: dict[str, bool]) -> Rewritten:
    if not isinstance(source, str):
        try:
            return _Rewriter(function, source, options).run()
        except RecursionError:
            source = "it is nested too deeply"
    _warn(function, function.__code__.co_firstlineno, f"`{function.__name__}`", source)
    return Rewritten(function, source, [])


def _warn(function: FunctionType, line: int, what: str, reason: str) -> None:
    file, message = function.__code__.co_filename, f"{what} runs in Python: {reason}"
    warnings.warn_explicit(message, PerformanceWarning, file, line, function.__module__ or file)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, function: FunctionType, source: Source, options: dict[str, bool]) -> None:
        self._function, self._source, self._options = function, source, options
        self._scope = Scope(function, self._parse(), source)
        self._values: dict[str, object] = dict(_HELPERS)
        self._parts: list[Part] = []
        self._numbers = _numbers.Numbers(self._parse(), self._scope)
        self._is_in_comprehension = False
        self._is_in_kernel = False
        """Whether this code is the stand-in for a kernel, in which any `prange` is a plain loop."""

    def run(self) -> Rewritten:
        original, definition = self._function, self._parse()
        definition.body = self._block(definition.body)
        cells = self._scope.cells | cells_of(self._values)
        made = instantiate(definition, self._source, original.__globals__, cells, original.__code__.co_flags)
        made.__defaults__, made.__kwdefaults__ = original.__defaults__, original.__kwdefaults__
        return Rewritten(made, self._source, self._parts)

    def visit(self, node: ast.AST) -> Any:
        # A nested function may be a kernel. In Python 3.11, the parts of an f-string have no true places.
        kept = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.JoinedStr, ast.pattern)
        if isinstance(node, kept):
            return node
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Call):
            return self._value(node)
        if isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            was_inside, self._is_in_comprehension = self._is_in_comprehension, True
            self.generic_visit(node)
            self._is_in_comprehension = was_inside
            return node
        return super().visit(node)

    def visit_Slice(self, node: ast.Slice) -> ast.AST:
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_For(self, node: ast.For) -> Any:
        if not isinstance(node.iter, ast.Call) or self._scope.callee(node.iter) != "prange":
            return self.generic_visit(node)
        scope, callees = self._scope, self._scope.callees(node)
        warn = functools.partial(_warn, self._function, node.lineno, "this `prange` loop")
        try:
            plan = plan_loop(
                Fragment(self._source, [], [node], node), scope.flow(), callees, scope.locals, scope.shared
            )
        except TypingError:
            if not self._is_in_kernel:
                raise
            return self.generic_visit(node)
        if isinstance(plan, str):
            if not self._is_in_kernel:
                self._parts.append(Part(node, "loop", plan))
                warn(plan)
            return self.generic_visit(node)
        # The loop itself is rewritten next, and the kernel for rows is made later.
        outliner = _loops.Outliner(
            clone(node), plan, callees, self._source, self._function.__globals__, scope.cells, self._options
        )
        site = LoopSite(plan, outliner.kernel(), functools.cache(outliner.kernel_by_rows), warn)
        self._parts.append(Part(node, _describe(plan), site))
        return self._launch(node, plan, self._keep(site.run))

    def visit_Assign(self, node: ast.Assign) -> Any:
        target = node.targets[0]
        if len(node.targets) > 1 or not isinstance(target, ast.Subscript) or not self._is_section(target):
            return self.generic_visit(node)
        tree, operands, closing = self._plan(node.value, 0)
        if closing or not isinstance(tree, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Call):
            return self.generic_visit(node)
        count = len(operands)
        python = template(f"x{count}[x{count + 1}] = VALUE", node, VALUE=self._unfused(tree, count))
        operands += [target.value, target.slice]
        call = self._call(self._site("store", tree, operands, python, node), operands, node)
        return ast.copy_location(ast.Expr(call), node)

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        target: Any = node.target
        if isinstance(node.op, ast.MatMult) or all(map(self._numbers.is_certain, (target, node.value))):
            return self.generic_visit(node)
        # The target's parts are evaluated once, before the value.
        fields = {ast.Attribute: ["value"], ast.Subscript: ["value", "slice"]}.get(type(target), [])
        temporaries = [f"{PREFIX}{field}" for field in fields]
        before = []
        for field, temporary in zip(fields, temporaries, strict=True):
            before += template(f"{temporary} = PART", node, PART=self.visit(getattr(target, field)))
            setattr(target, field, name(temporary, target))

        tree, operands, closing = self._plan(node.value, 1)
        if closing:
            tree, operands = name("x1", node.value), [node.value]
        python: Any = template("x0 += VALUE\nreturn x0", node, VALUE=self._unfused(tree, len(operands), 1))
        python[0].op = node.op
        whole = ast.copy_location(ast.BinOp(name("x0", target), node.op, tree), node)
        operands = [loaded(target), *operands]
        site = self._site("update", whole, operands, python, node)
        guard = self._numbers.guard(whole, operands, self.visit)
        update = template(
            """
            if TEST: PLAIN
            else: TARGET = CALL
            """,
            node,
            TEST=guard.test,
            PLAIN=guard.update(node, tree),
            TARGET=clone(target),
            CALL=guard.call(site),
        )
        after = template(f"del {', '.join(temporaries)}", node) if fields else []
        return [*before, *update, *after]

    def _parse(self) -> ast.FunctionDef:
        node: Any = self._source.parse()
        if isinstance(node, ast.Lambda):
            arguments, node = node.args, template("def f(): return VALUE", node, VALUE=node.body)[0]
            node.args = arguments
        return node  # type: ignore[no-any-return]

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        module: Any = self.generic_visit(ast.Module(block, []))
        return module.body  # type: ignore[no-any-return]

    def _keep(self, value: object) -> str:
        """The name by which the rewritten function knows `value`."""
        self._values[key := f"site{len(self._values)}"] = value
        return PREFIX + key

    def _launch(self, node: ast.For, plan: LoopPlan, site: str) -> list[ast.stmt]:
        """Statements that call the site, and run the loop itself if that declines."""
        ranges = [f"{site}_range{axis}" for axis in range(len(plan.axes))]
        nest, found = _loops.levels(node, plan), f"{site}_values"
        bounds = {
            f"{PREFIX}BOUNDS{axis}": [clone(each) for each in level.iter.args]
            for axis, level in enumerate(nest)
        }
        inputs = [loaded(find(node, where)) for where in plan.inputs]
        lines = [f"{ranges[0]} = $range($BOUNDS0)"]
        for axis in range(1, len(ranges)):
            lines.append(f"{ranges[axis]} = {ranges[axis - 1]} and $range($BOUNDS{axis})")
        lines += [
            f"try: {found} = ($INPUTS,)",
            f"except $Exception: {found} = None",
            f"{found} = {site}({found}, ({', '.join(ranges)},))",
            f"if {found} is None: $LOOP",
            "else:",
            f"    [{', '.join(total for total, _ in plan.reductions)}] = {found}",
            *(
                f"    if {own}: {variable} = {own}[-1]"
                for own, (variable, is_read) in zip(ranges, plan.axes, strict=True)
                if is_read
            ),
        ]
        at, orelse = node.iter, self._block(node.orelse)
        was_in_kernel, self._is_in_kernel = self._is_in_kernel, True
        node.iter, node.body, node.orelse = name(ranges[0], at), self._block(node.body), []
        self._is_in_kernel = was_in_kernel
        return [*template("\n".join(lines), at, _sy_INPUTS=inputs, _sy_LOOP=node, **bounds), *orelse]

    def _is_section(self, target: ast.Subscript) -> bool:
        """Whether a target is written as a view, and can be evaluated without changing any array."""
        items = target.slice.elts if isinstance(target.slice, ast.Tuple) else [target.slice]
        effects = (
            node for node in ast.walk(target) if isinstance(node, ast.Call | ast.NamedExpr | ast.Yield)
        )
        return any(
            isinstance(item, ast.Slice) or getattr(item, "value", None) is ... for item in items
        ) and all(isinstance(node, ast.Call) and self._scope.callee(node) for node in effects)

    def _value(self, node: ast.expr) -> ast.AST:
        if isinstance(node, ast.Call) and not self._scope.callee(node) and (node.args or node.keywords):
            return self.generic_visit(node)
        if self._numbers.is_certain(node):
            return self.generic_visit(node)
        tree, operands, closing = self._plan(node, 0)
        if not operands or operands[0] is node:
            return self.generic_visit(node)
        python = template("return VALUE", node, VALUE=tree)
        if closing is not None:
            call: Any = tree
            inner = call.args[0] if call.args else call.func.value
            return self._call(self._site(closing, inner, operands, python, node), operands, node)
        site = self._site("value", tree, operands, python, node)
        # A comprehension cannot have variables of its own to hold the operands.
        if self._is_in_comprehension and not all(isinstance(each, ast.Name) for each in operands):
            return self._call(site, operands, node)
        guard = self._numbers.guard(tree, operands, self.visit)
        return ast.copy_location(ast.IfExp(guard.test, guard.plain(tree), guard.call(site)), node)

    def _plan(self, node: ast.expr, first: int) -> tuple[ast.expr, list[ast.expr], str | None]:
        """`node` with names for its operands, which count from `first`; those; and any closing ufunc."""
        fragment = Fragment(self._source, [], template("return VALUE", node, VALUE=node), node)
        places, closing = plan_expression(fragment, self._scope.callees(node))
        operands = [find(node, where) for where in places]
        names: dict[ast.AST, ast.AST] = {each: name(f"x{n}", each) for n, each in enumerate(operands, first)}
        return clone(node, names), operands, closing

    def _unfused(self, tree: ast.expr, count: int, first: int = 0) -> ast.expr:
        """The right side of an assignment that cannot be fused whole. It may still be a kernel by itself."""
        if count == 0 or isinstance(tree, ast.Name):
            return tree
        operands: list[ast.expr] = [name(f"x{n}", tree) for n in range(first + count)]
        # An update's target keeps its place among the operands, but takes no part.
        operands[:first] = [expression("0", tree)] * first
        python = template("return VALUE", tree, VALUE=tree)
        return self._call(self._site("value", tree, operands, python, tree), operands, tree)

    def _site(
        self, form: str, tree: ast.expr, operands: list[ast.expr], python: list[ast.stmt], at: ast.AST
    ) -> str:
        """Makes a site, and returns its name. `python` is the body of the function that it falls back on."""
        parameters = [f"x{n}" for n in range(len(operands))]
        calls = [node.func for part in python for node in ast.walk(part) if isinstance(node, ast.Call)]
        calls += [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        functions = [any(getattr(callee, "id", None) == each for callee in calls) for each in parameters]
        closer = (
            0 if form not in ("value", "update", "store") and functions[0] and not _uses(tree, "x0") else None
        )
        cells: dict[str, CellType] = cells_of(self._values)
        fallback = Fragment(self._source, parameters, python, at).function(self._function.__globals__, cells)
        specialise = Expression(form, tree, closer, self._source, self._options["cache"]).specialise
        site = ExpressionSite(form, functions, fallback, specialise)
        self._parts.append(Part(at, "expression", site))
        return self._keep(site)

    def _call(self, site: str, operands: list[ast.expr], at: ast.AST) -> ast.expr:
        return expression(f"{site}(OPERANDS)", at, OPERANDS=[self.visit(each) for each in operands])


def _uses(tree: ast.AST, variable: str) -> bool:
    return any(isinstance(node, ast.Name) and node.id == variable for node in ast.walk(tree))


def _describe(plan: LoopPlan) -> str:
    words = [f"loop over {', '.join(variable for variable, _ in plan.axes)}"]
    words += [f"reducing {total} by {ufunc}" for total, ufunc in plan.reductions]
    words += [f"updating atomically at line {line}" for line, *_ in plan.atomic]
    return ", ".join(words)
