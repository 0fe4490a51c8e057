"""`f.explain(*args)`."""

from __future__ import annotations

import ast
import warnings
from typing import Any

from syclone._dpjit._kinds import duplicate
from syclone._dpjit._rewrite import Part, Rewritten
from syclone.errors import PerformanceWarning

Tally = tuple[int, int, str]


def explain(rewritten: Rewritten, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    function, source, parts = rewritten
    if isinstance(source, str):
        return f"`{function.__name__}` runs in Python: {source}"
    # An array that is passed twice is still one array.
    copies = {id(value): duplicate(value) for value in (*args, *kwargs.values())}
    before = [_tally(part) for part in parts]
    with warnings.catch_warnings(action="ignore", category=PerformanceWarning):
        function(*(copies[id(value)] for value in args), **{key: copies[id(kwargs[key])] for key in kwargs})

    notes: dict[int, list[str]] = {}
    covered: set[int] = set()
    for part, old in zip(parts, before, strict=True):
        launches, declines, reason = _tally(part)
        found = notes.setdefault(part.node.lineno, [])
        if launches > old[0]:
            times = "" if launches == old[0] + 1 else f", launched {launches - old[0]} times"
            found.append(f"kernel: {part.what}{times}")
            covered.update(range(part.node.lineno, part.node.end_lineno + 1))
        if declines > old[1] or isinstance(part.site, str):
            found.append(f"Python: {reason}")

    lines = [f"`{source.name}`, in {source.file}"]
    for node in ast.walk(source.parse()):
        if isinstance(node, ast.stmt) and not isinstance(node, ast.FunctionDef) and not _is_docstring(node):
            is_handled = node.lineno in covered or notes.get(node.lineno)
            notes[node.lineno] = notes.get(node.lineno, []) if is_handled else [_HOST]
    for line, found in sorted(notes.items()):
        if found:
            lines.append(f"line {line}: {source.lines[line - 1].strip()}")
            lines += ["    " + note.replace("\n", "\n    ") for note in found]
    return "\n".join(lines)


_HOST = "Python: no parallel loop or elementwise array expression ran here"


def _tally(part: Part) -> Tally:
    return (0, 0, part.site) if isinstance(part.site, str) else part.site.tally()


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
