"""Captures a function's text when it is decorated, and parses it when it is first used."""

from __future__ import annotations
import __future__

import ast
import functools
import inspect
import io
import itertools
import linecache
import os
import re
import textwrap
import time
import warnings
import weakref
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

from syclone.errors import TypingError

Definition = ast.FunctionDef | ast.Lambda

# A file written after this may differ from the code that was loaded from it. The margin covers the
# coarse clock of file systems.
_IMPORTED_AT = time.time() - 2.0
# Code that `exec` ran inherits this flag from its caller.
_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag
_text_numbers = itertools.count(1)
_FROM_SOURCE = "use `kernel.from_source(text, namespace)`, which works anywhere"


class Source:
    """The text of one function, as it was when it was captured."""

    def __init__(self, qualname: str, file: str, lines: Sequence[str], code: CodeType | None = None) -> None:
        self.qualname = qualname
        self.name = qualname.rpartition(".")[2]
        self.file = file
        self.lines = lines
        """The whole file, with line endings."""
        self._code = code
        """Finds the function in `lines`. Without it, the function is the only one there."""

    def parse(self) -> Definition:
        """Returns a fresh syntax tree, with the file's own line and column numbers."""
        try:
            node = self._parse_block() or self._parse_file()
        except SyntaxError:
            node = None
        except (RecursionError, MemoryError):
            raise TypingError(f"`{self.name}` is nested too deeply for Python's parser") from None
        if node is None:
            raise TypingError(f"`{self.name}` cannot be found in {self.file}\n   = help: {_FROM_SOURCE}")
        _mangle(node, self.qualname)
        return node

    def excerpt(self) -> tuple[int, str]:
        """Returns the number of the function's first line, and its text without its neighbours'."""
        node = self.parse()
        if isinstance(node, ast.Lambda):
            return node.lineno, f"({ast.get_source_segment(''.join(self.lines), node)})\n"
        return node.lineno, "".join(self.lines[node.lineno - 1 : node.end_lineno])

    @classmethod
    def from_excerpt(cls, qualname: str, file: str, line: int, text: str) -> tuple[Source, CodeType]:
        """The reverse of `excerpt`. Also returns the function's code, in which every free name is a global."""
        lines = ["\n"] * (line - 1) + split_lines(text)
        module = re.sub(r"(?m)^(\s*)nonlocal\b", r"\1global  ", _standalone(lines, line - 1, len(lines)))
        source = cls(qualname, file, lines)
        return source, next(code for code in _code_objects(module, file) if code.co_name == source.name)

    def _parse_block(self) -> Definition | None:
        """Parses only the lines that the indentation gives to the function, since files can be long."""
        if self._code is None:
            start = next(index for index, line in enumerate(self.lines) if line.strip())
            return _first_definition(self._parse_lines(start, len(self.lines)))
        start = self._code.co_firstlineno - 1
        if self._code.co_name == "<lambda>" or start >= len(self.lines):
            return None
        try:
            node = _first_definition(self._parse_lines(start, _block_end(self.lines, start)))
        except SyntaxError:
            # The block was cut inside a string or brackets, whose lines may have any indentation.
            return None
        return node if isinstance(node, ast.FunctionDef) and node.name == self._code.co_name else None

    def _parse_lines(self, start: int, end: int) -> ast.AST:
        return _parse(_standalone(self.lines, start, end), self.file)

    def _parse_file(self) -> Definition | None:
        code = self._code
        if code is None:
            return None
        nodes = ast.walk(_parse("".join(self.lines), self.file))
        if code.co_name == "<lambda>":
            lambdas = [n for n in nodes if isinstance(n, ast.Lambda) and n.lineno == code.co_firstlineno]
            return _pick_lambda(lambdas, code)
        named = (n for n in nodes if isinstance(n, ast.FunctionDef) and n.name == code.co_name)
        return next((n for n in named if _first_line(n) == code.co_firstlineno), None)


def source_of(function: FunctionType) -> Source:
    """Captures the text of a plain Python function."""
    code = function.__code__
    linecache.lazycache(code.co_filename, function.__globals__)
    return _capture(code, id(code))


def define(text: str, namespace: dict[str, Any]) -> object:
    """Runs `text` in `namespace`, and returns its last function without binding it there."""
    text = textwrap.dedent("".join(split_lines(text)))
    file = f"<kernel source {next(_text_numbers)}>"
    try:
        statements = ast.parse(text, file).body
    except (RecursionError, MemoryError):
        raise TypingError("this text is nested too deeply for Python's parser") from None
    last = next((node for node in reversed(statements) if isinstance(node, ast.FunctionDef)), None)
    if last is None:
        raise ValueError("the text must define a function")

    # Without a time, `linecache` never looks for the file.
    linecache.cache[file] = (len(text), None, split_lines(text), file)
    absent = object()
    before = namespace.get(last.name, absent)
    try:
        exec(compile(text, file, "exec", dont_inherit=True), namespace)  # noqa: S102
        function = namespace.pop(last.name)
    except BaseException:
        linecache.cache.pop(file, None)
        raise
    if before is not absent:
        namespace[last.name] = before
    weakref.finalize(inspect.unwrap(function), linecache.cache.pop, file, None)
    return function


def split_lines(text: str) -> list[str]:
    """Splits where Python's parser does, unlike `str.splitlines`."""
    return io.StringIO(text, newline=None).readlines()


@functools.lru_cache(maxsize=256)
def _capture(code: CodeType, _identity: int) -> Source:
    """The closures of one `def` share a capture. Code from different files can be equal, hence the id."""
    name, file = code.co_name, code.co_filename
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise TypingError(f"`{name}` is an `async def`, which cannot run on a device")
    if _written_lately(file):
        # The text that was read for an earlier function may still be the right one.
        lines = linecache.getlines(file)
        if not _compiles_to(lines, code):
            lines = linecache.updatecache(file)
        if not _compiles_to(lines, code):
            raise TypingError(
                f"{file} has changed since `{name}` was loaded from it\n"
                f"   = help: reload the module, or {_FROM_SOURCE}"
            )
    else:
        linecache.checkcache(file)
        lines = linecache.getlines(file)
        if not lines or file == "<string>":
            # Python 3.13 keeps interactive input elsewhere, and files `python -c` under `exec`'s name.
            lines = _interactive_lines(code)
    if not lines:
        raise TypingError(
            f"Python keeps no source for `{name}`, defined in {file}\n   = help: {_FROM_SOURCE}"
        )
    return Source(code.co_qualname, file, lines, code)


def _written_lately(file: str) -> bool:
    try:
        return os.stat(file).st_mtime >= _IMPORTED_AT
    except (OSError, ValueError):
        return False


def _interactive_lines(code: CodeType) -> list[str]:
    try:
        lines = inspect.findsource(code)[0]
    except OSError:
        return []
    return lines if code.co_filename != "<string>" or _compiles_to(lines, code) else []


def _compiles_to(lines: Sequence[str], code: CodeType) -> bool:
    # pytest rewrites `assert`, so only the place of such a function can be compared.
    rewritten = "@pytest_ar" in code.co_names
    return any(
        (other.co_name, other.co_firstlineno) == (code.co_name, code.co_firstlineno)
        and (rewritten or other == code)
        for other in _code_objects("".join(lines), code.co_filename, code.co_flags & _LAZY_ANNOTATIONS)
    )


@functools.lru_cache(maxsize=2)
def _code_objects(text: str, file: str, flags: int = 0) -> list[CodeType]:
    def walk(code: CodeType) -> Iterator[CodeType]:
        yield code
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from walk(constant)

    try:
        with warnings.catch_warnings(action="ignore"):
            return list(walk(compile(text, file, "exec", flags, dont_inherit=True)))
    except (SyntaxError, ValueError):
        return []


def _parse(text: str, file: str) -> ast.AST:
    if "\\" not in text:
        return ast.parse(text, file)
    # Python has already warned of any bad escape sequence, when it loaded the function.
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text, file)


def _standalone(lines: Sequence[str], start: int, end: int) -> str:
    """Some lines as a module, in their own places. Indented ones become the body of an `if`."""
    opening = "if 1:\n" if _indentation(lines[start]) else ""
    return opening + "\n" * (start - bool(opening)) + "".join(lines[start:end])


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _block_end(lines: Sequence[str], start: int) -> int:
    """The index of the first line of code after a `def` that is indented no further than it."""
    indentation = _indentation(lines[start])
    inside = False
    for index in range(start, len(lines)):
        text = lines[index].lstrip()
        if text and text[0] not in "#)" and _indentation(lines[index]) <= indentation:
            if inside:
                return index
            inside = text.startswith("def")
    return len(lines)


def _first_line(node: ast.FunctionDef) -> int:
    return node.decorator_list[0].lineno if node.decorator_list else node.lineno


def _first_definition(tree: ast.AST) -> Definition | None:
    return next((node for node in ast.walk(tree) if isinstance(node, Definition)), None)


def _mangle(function: Definition, qualname: str) -> None:
    """Renames each `__private` name as Python does anywhere inside a class."""
    scopes = re.sub(r"[^.]+\.<locals>\.|<\w+>\.", "", qualname).split(".")[:-1]
    if not scopes or not (owner := scopes[-1].lstrip("_")):
        return
    for node in ast.walk(function):
        field = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}.get(type(node))
        if field and (name := getattr(node, field)).startswith("__") and not name.endswith("__"):
            setattr(node, field, f"_{owner}{name}")


def _pick_lambda(candidates: list[ast.Lambda], code: CodeType) -> ast.Lambda | None:
    """Of the lambdas that start on one line, the innermost whose body holds the code's instructions."""
    if len(candidates) == 1:
        return candidates[0]
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]

    def held(node: ast.Lambda) -> int:
        body = node.body
        start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
        return sum(start <= first and last <= end for first, last in spans)

    if not spans:
        # Python 3.12 gives no place to the instruction that returns a constant.
        return next((node for node in candidates if _is_alike(node, code)), None)
    best = max(candidates, key=lambda node: (held(node), node.col_offset), default=None)
    return best if best is not None and held(best) else None


def _is_alike(node: ast.Lambda, code: CodeType) -> bool:
    *_, own = (c for c in compile(ast.Expression(node), "", "eval").co_consts if isinstance(c, CodeType))
    return (own.co_code, own.co_varnames, own.co_names, repr(own.co_consts)) == (
        code.co_code,
        code.co_varnames,
        code.co_names,
        repr(code.co_consts),
    )
