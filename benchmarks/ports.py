"""Rewrites a kernel into what a user of each peer would have written, changing nothing but the spelling."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from benchmarks.cases import Problem, Tile

_KERNELS = Path(__file__).with_name("kernels.py")


class Inexpressible(Exception):
    """The tool has no way to say what the kernel does."""


def port(
    name: str, names: dict[str, Any], rewrite: Callable[[ast.FunctionDef], None] | None = None
) -> Callable[..., None]:
    """The kernel as a plain function, with `names` in place of what it imports from syclone."""
    module = ast.parse(_KERNELS.read_text())
    module.body = [node for node in module.body if not isinstance(node, ast.ImportFrom)]
    if rewrite:
        rewrite(next(node for node in module.body if getattr(node, "name", None) == name))
    namespace = {"__name__": __name__, **names}
    exec(compile(ast.fix_missing_locations(module), _KERNELS, "exec"), namespace)  # noqa: S102
    return namespace[name]


def to_loops(function: ast.FunctionDef, problem: Problem) -> None:
    """For Numba: a `prange` over the first dimension, and plain loops inside it. The range comes first."""
    if problem.group:
        raise Inexpressible("no work-groups")
    sums = []

    def refuse(*_: str) -> NoReturn:
        raise Inexpressible("no atomics")

    def fetch_add(atomic: str, value: str) -> str:
        array, index = _arguments(_expression(atomic))
        if not index.isdigit():
            refuse()
        sums.append(f"{array}[{index}] += reduction")
        return f"reduction += {value}"

    _Respell(
        {
            "get_id": "id{1}".format,
            "PrivateArray": "np.empty({}, {})".format,
            "fetch_add": fetch_add,
            "fetch_max": refuse,
        }
    ).visit(function)
    function.args.args[0].arg = "extents"
    for d in reversed(range(len(problem.items))):
        function.body = _inside(f"for id{d} in {'range' if d else 'prange'}(extents[{d}])", function.body)
    if sums:
        (store,) = sums
        function.body = [*ast.parse("reduction = 0.0").body, *function.body, *ast.parse(store).body]


def to_cuda(function: ast.FunctionDef, problem: Problem) -> None:
    """For numba-cuda: the last dimension is x, and threads past the range do nothing. It comes first."""
    axes = "zyx"[-len(problem.items) :]

    def global_id(_item: str, d: str | int) -> str:
        return "(cuda.blockIdx.{0} * cuda.blockDim.{0} + cuda.threadIdx.{0})".format(axes[int(d)])

    def atomically(operation: str, atomic: str, x: str) -> str:
        return "cuda.atomic.{}({}, {}, {})".format(operation, *_arguments(_expression(atomic)), x)

    _Respell(
        {
            "get_id": global_id,
            "get_global_id": global_id,
            "get_local_id": lambda _item, d: f"cuda.threadIdx.{axes[int(d)]}",
            "get_local_range": lambda _item, d: f"cuda.blockDim.{axes[int(d)]}",
            "group_barrier": lambda _group: "cuda.syncthreads()",
            "PrivateArray": "cuda.local.array({}, {})".format,
            "fetch_add": partial(atomically, "add"),
            "fetch_max": partial(atomically, "max"),
        }
    ).visit(function)
    function.args.args[0].arg = "extents"
    if not problem.group:
        within = " and ".join(f"{global_id('', d)} < extents[{d}]" for d in range(len(axes)))
        function.body = _inside(f"if {within}", function.body)
    for parameter, value in zip(function.args.args[1:], problem.inputs, strict=False):
        if isinstance(value, Tile):
            function.args.args.remove(parameter)
            shared = f"{parameter.arg} = cuda.shared.array({value.length}, np.{value.dtype.__name__})"
            function.body[:0] = ast.parse(shared).body


class _Respell(ast.NodeTransformer):
    """Replaces calls by name. A rule maps the text of the receiver, if any, and the arguments to new text."""

    def __init__(self, rules: dict[str, Callable[..., str]]) -> None:
        self.rules = rules

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        text = self._respelled(node.value)
        return self.generic_visit(node) if text is None else ast.parse(text).body[0]

    def visit_Call(self, node: ast.Call) -> ast.AST:
        text = self._respelled(node)
        return self.generic_visit(node) if text is None else _expression(text)

    def _respelled(self, node: ast.expr) -> str | None:
        match node:
            case ast.Call(ast.Attribute(receiver, name)) if name in self.rules:
                return self.rules[name](ast.unparse(receiver), *_arguments(node))
            case ast.Call(ast.Name(name)) if name in self.rules:
                return self.rules[name](*_arguments(node))
        return None


def _expression(text: str) -> Any:
    return ast.parse(text, mode="eval").body


def _arguments(call: ast.Call) -> list[str]:
    return [ast.unparse(argument) for argument in call.args]


def _inside(header: str, body: list[ast.stmt]) -> list[ast.stmt]:
    statement: Any = ast.parse(f"{header}: pass").body[0]
    statement.body = body
    return [statement]
