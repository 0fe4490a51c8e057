"""Turns a function's syntax tree into a generator that does its arithmetic through a `Frame`.

Every statement keeps its line, so debuggers, tracebacks and coverage see the user's code. The frame is
a new first parameter. It and the temporaries have names that no Python source can spell.
"""

from __future__ import annotations

import ast
import functools
import sys
from collections import defaultdict
from collections.abc import Sequence
from types import CodeType
from typing import Any

from syclone._source import Source

Span = tuple[int, int, int | None, int | None]
# The kind of merge, the node and the name of each variable that may need converting.
Merges = frozenset[tuple[str, Span, str]]

WHOLE_FUNCTION = (0, 0, 0, 0)

_FRAME = ".frame"
# Room for the deepest tree that the compiler accepts.
_RECURSION_LIMIT = 10_000
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.MatMult: "matmul",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.UAdd: "pos",
    ast.USub: "neg",
    ast.Invert: "invert",
    ast.Not: "not_",
}


@functools.lru_cache(maxsize=128)
def rewrite(source: Source, original: CodeType, merges: Merges) -> CodeType:
    """Compile `source`. The result has the same globals as `original`, and some of its free variables."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        definition = _Rewriter(source.file, original, merges).function(source.parse())
        # An enclosing function makes the free variables compile as cells.
        module = ast.parse(f"def enclosing({', '.join(original.co_freevars)}): pass")
        enclosing: Any = module.body[0]
        enclosing.name, enclosing.body = ".enclosing", [definition]
        code = compile(ast.fix_missing_locations(module), source.file, "exec", dont_inherit=True)
    finally:
        sys.setrecursionlimit(limit)
    return _inner(_inner(code)).replace(co_name=original.co_name, co_qualname=original.co_qualname)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, file: str, original: CodeType, merges: Merges) -> None:
        self._file = file
        self._locals = {*original.co_varnames, *original.co_cellvars}
        self._merges: dict[tuple[str, Span], list[str]] = defaultdict(list)
        for kind, span, name in merges:
            self._merges[kind, span].append(name)
        # The enclosing loops, and the variable that numbers each one's iterations.
        self._loops: list[tuple[ast.stmt, str]] = []
        self._temporaries = 0

    def function(self, node: ast.FunctionDef | ast.Lambda) -> ast.stmt:
        body = node.body if isinstance(node, ast.FunctionDef) else [_at(node.body, ast.Return(node.body))]
        arguments = node.args
        for argument in ast.walk(arguments):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        arguments.posonlyargs.insert(0, ast.arg(_FRAME))
        arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
        definition: Any = ast.parse("def function():\n if False: yield").body[0]
        always_a_generator = _at(node, definition.body[0], everywhere=True)
        definition.name, definition.args = ".function", arguments
        definition.body = [
            always_a_generator,
            *self._merge("entry", node, WHOLE_FUNCTION),
            *self._block(body),
        ]
        return _at(node, definition)  # type: ignore[no-any-return]

    def visit(self, node: ast.AST) -> Any:
        # The compiler refuses these wherever they can run, and a `yield` cannot go inside them.
        scopes = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
        if isinstance(node, (*scopes, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)):
            return node
        result = super().visit(node)
        for new in result if isinstance(result, list) else [result]:
            if not hasattr(new, "lineno"):
                ast.copy_location(new, node)
        return result

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        self.generic_visit(node)
        for target in node.targets:
            if isinstance(target, ast.Tuple | ast.List) and ast.Starred not in map(type, target.elts):
                node.value = _call("unpack", (self._file, node.lineno), len(target.elts), node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        if node.value is None:
            return node
        return self.visit_Assign(_at(node, ast.Assign([node.target], node.value)))

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        target = node.target
        before: list[ast.stmt] = []
        if isinstance(target, ast.Subscript):
            array, index = self._temporary(), self._temporary()
            before = [_assign(array, self.visit(target.value)), _assign(index, self._index(target.slice))]
            old: ast.expr = ast.Subscript(_load(array), self._located(target, _load(index)), ast.Load())
            target = _at(
                target, ast.Subscript(_load(array), self._located(target, _load(index)), ast.Store())
            )
        elif isinstance(target, ast.Name):
            old = _load(target.id)
        else:
            return [node]
        new = _call("binary", _OPERATORS[type(node.op)], _at(target, old), self.visit(node.value))
        return [*before, ast.Assign([target], new)]

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        return [self.generic_visit(node), *self._merge("after", node)]  # type: ignore[list-item]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        step = self._temporary()
        before = [_assign(step, ast.Constant(0)), *self._merge("head", node)]
        node.test = self.visit(node.test)
        count = _at(node.body[0], ast.AugAssign(_store(step), ast.Add(), ast.Constant(1)))
        self._loop(node, step)
        node.body.insert(0, count)
        return [*before, node, *self._merge("after", node)]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        step, items = self._temporary(), self._temporary()
        iterate = _call(
            "iterate", (self._file, node.lineno), _span(node.target), self._steps(), self.visit(node.iter)
        )
        before = [_assign(items, _at(node.iter, iterate)), *self._merge("head", node)]
        node.target = ast.Tuple([_store(step), self.visit(node.target)], ast.Store())
        node.iter = _load(items)
        self._loop(node, step)
        return [*before, node, *self._merge("after", node)]

    def visit_Continue(self, node: ast.Continue) -> list[ast.stmt]:
        return [*self._end_of_iteration(node), node]

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        message = [self.visit(node.msg)] if node.msg else []
        return ast.If(self.visit(node.test), [ast.Pass()], [ast.Expr(_call("fail_assertion", *message))])

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        return ast.Expr(_call("fail", self.visit(node.exc))) if node.exc else node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        node.value = _call("shown", self.visit(node.value))
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self._locals or not isinstance(node.ctx, ast.Load) else _call("lift", node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            return node
        root: ast.expr = node
        names: list[str] = []
        while isinstance(root, ast.Attribute):
            names.insert(0, root.attr)
            root = root.value
        if isinstance(root, ast.Name) and root.id not in self._locals:
            return _call("captured", root, tuple(names))
        return _call("attribute", self.visit(node.value), node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        node.value, node.slice = self.visit(node.value), self._located(node, self._index(node.slice))
        return self._value(node, node) if isinstance(node.ctx, ast.Load) else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return _call("unary", _OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return _call("binary", _OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        return self._value(node, node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return self._value(node, node)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        left = self.visit(node.left)
        links = []
        for op, operand in zip(node.ops, node.comparators, strict=True):
            kept = self._temporary()
            right = self.visit(operand)
            if operand is not node.comparators[-1]:
                right = ast.NamedExpr(_store(kept), right)
            links.append(_comparison(op, left, right))
            left = _load(kept)
        return links[0] if len(links) == 1 else ast.BoolOp(ast.And(), links)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if isinstance(node.func, ast.Name) and node.func.id == "breakpoint":
            # The debugger stops in the frame that calls it.
            return node
        self.generic_visit(node)
        call = _call("call", (self._file, node.lineno), _span(node), self._steps(), node.func, *node.args)
        call.keywords = node.keywords
        return ast.YieldFrom(call)

    def _block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        module = ast.Module(list(body), [])
        self.generic_visit(module)
        return module.body

    def _loop(self, node: ast.For | ast.While, step: str) -> None:
        last = node.body[-1]
        self._loops.append((node, step))
        node.body = [*self._block(node.body), *self._end_of_iteration(last)]
        self._loops.pop()
        node.orelse = self._block(node.orelse)

    def _end_of_iteration(self, place: ast.stmt) -> list[ast.stmt]:
        span = _span(self._loops[-1][0])
        return [*self._merge("next", place, span), *self._merge("head", place, span)]

    def _merge(self, kind: str, place: ast.stmt | ast.expr, span: Span | None = None) -> list[ast.stmt]:
        """Convert each variable, if it is bound, to the type that it has where paths meet."""
        span = span or _span(place)
        return [
            _at(
                place,
                ast.Try(
                    [_assign(name, _call("merge", kind, span, self._steps(), name, _load(name)))],
                    [ast.ExceptHandler(_method("unbound"), None, [ast.Pass()])],
                    [],
                    [],
                ),
            )
            for name in self._merges.get((kind, span), ())
        ]

    def _value(self, node: ast.expr, value: ast.expr) -> ast.expr:
        if ("value", _span(node)) not in self._merges:
            return value
        return _call("merge", "value", _span(node), self._steps(), "", value)

    def _index(self, node: ast.expr) -> ast.expr:
        """Rewrite an index as an ordinary expression, which a slice is not."""
        if isinstance(node, ast.Tuple):
            return ast.Tuple([self._index(term) for term in node.elts], ast.Load())
        if isinstance(node, ast.Slice):
            return _call("slice", *(end and self.visit(end) for end in (node.lower, node.upper, node.step)))
        return self.visit(node)  # type: ignore[no-any-return]

    def _located(self, node: ast.stmt | ast.expr, value: ast.expr) -> ast.expr:
        return _call("locate", (self._file, node.lineno), value)

    def _steps(self) -> ast.expr:
        return ast.Tuple([_load(step) for _, step in self._loops], ast.Load())

    def _temporary(self) -> str:
        self._temporaries += 1
        return f".{self._temporaries}"


def _comparison(op: ast.cmpop, left: ast.expr, right: ast.expr) -> ast.expr:
    if type(op) in _OPERATORS:
        return _call("binary", _OPERATORS[type(op)], left, right)
    test = _call("same" if isinstance(op, ast.Is | ast.IsNot) else "member", left, right)
    return ast.UnaryOp(ast.Not(), test) if isinstance(op, ast.IsNot | ast.NotIn) else test


def _call(method: str, *args: Any) -> ast.Call:
    return ast.Call(_method(method), [a if isinstance(a, ast.expr) else ast.Constant(a) for a in args], [])


def _method(name: str) -> ast.expr:
    return ast.Attribute(_load(_FRAME), name, ast.Load())


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def _assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([_store(name)], value)


def _span(node: ast.stmt | ast.expr) -> Span:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def _at(place: ast.AST, node: Any, *, everywhere: bool = False) -> Any:
    for each in ast.walk(node) if everywhere else [node]:
        ast.copy_location(each, place)
    return node


def _inner(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))
