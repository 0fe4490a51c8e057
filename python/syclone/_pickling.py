"""Pickles a kernel or a device function by value: its text, and what it captures at that moment."""

from __future__ import annotations

import builtins
import collections
import enum
import importlib
import numbers
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from syclone._builtins import is_library, qualified_name
from syclone._faults import PortableClass
from syclone._kernel import _Wrapper
from syclone._native import Literal
from syclone._source import Source


def reduce(wrapper: _Wrapper) -> tuple[Any, ...]:
    """The captured values travel as state, so that functions may refer to each other."""
    function, source = wrapper.py_func, wrapper._source
    values, attributes = wrapper._captures()
    portable = _Portable(attributes)
    state = (
        {name: portable(value) for name, value in values.items()},
        portable(function.__defaults__),
        function.__kwdefaults__
        and {name: portable(value) for name, value in function.__kwdefaults__.items()},
    )
    excerpt = (source.qualname, source.file, *source.excerpt())
    names = (function.__module__, function.__name__, function.__qualname__)
    return _restore, (type(wrapper), excerpt, names, wrapper._options, wrapper._declared), state


def _restore(
    kind: type[_Wrapper], excerpt: tuple[str, str, int, str], names: tuple[str, str, str], *settings: Any
) -> _Wrapper:
    source, code = Source.from_excerpt(*excerpt)
    function = FunctionType(code, {"__builtins__": builtins})
    function.__module__, function.__name__, function.__qualname__ = names
    return kind(function, source, *settings)


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        self._call = (function, args)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class _Portable:
    """Replaces what another process may not have, or may have with other values in it."""

    def __init__(self, attributes: list[tuple[object, str, object]]) -> None:
        self._attributes: dict[int, dict[str, object]] = collections.defaultdict(dict)
        for holder, name, value in attributes:
            self._attributes[id(holder)][name] = value
        self._snapshots: dict[int, SimpleNamespace] = {}
        self._records: dict[type, _Call] = {}

    def __call__(self, value: Any) -> object:
        if isinstance(value, ModuleType):
            return (
                _Call(importlib.import_module, value.__name__) if is_library(value) else self._snapshot(value)
            )
        if isinstance(value, enum.EnumType) and _is_importable(value):
            return value
        if isinstance(value, enum.Enum) and _is_importable(type(value)):
            return value
        if id(value) in self._attributes:
            return self._snapshot(value)
        if isinstance(value, enum.Enum) and not isinstance(value.value, numbers.Number | str | None):
            return _Call(_member, type(value).__name__, value.name)
        if isinstance(value, enum.Enum | Literal):
            return self(value.value)
        if isinstance(value, tuple):
            items = tuple(map(self, value))
            return _Call(tuple.__new__, self(type(value)), items) if hasattr(value, "_fields") else items
        if isinstance(value, type):
            if issubclass(value, BaseException):
                return PortableClass(value)
            if issubclass(value, tuple) and hasattr(value, "_fields") and not _is_importable(value):
                defaults = tuple(getattr(value, "_field_defaults", {}).values())
                return self._records.setdefault(
                    value, _Call(_record, value.__name__, value._fields, self(defaults))
                )
        if (name := qualified_name(value)) and name.startswith("numpy."):
            # dpnp's spellings of NumPy's functions do not pickle.
            return _Call(getattr, _Call(importlib.import_module, "numpy"), name.removeprefix("numpy."))
        return value

    def _snapshot(self, holder: object) -> SimpleNamespace:
        if id(holder) not in self._snapshots:
            snapshot = self._snapshots[id(holder)] = SimpleNamespace()
            for name, value in self._attributes[id(holder)].items():
                vars(snapshot)[name] = self(value)
        return self._snapshots[id(holder)]


def _is_importable(kind: type) -> bool:
    module = None if kind.__module__ in ("__main__", "__mp_main__") else sys.modules.get(kind.__module__)
    return getattr(module, kind.__qualname__, None) is kind


def _member(kind: str, name: str) -> object:
    return enum.Enum(kind, {name: ()})[name]  # type: ignore[index]


def _record(name: str, fields: tuple[str, ...], defaults: tuple[object, ...]) -> type:
    return collections.namedtuple(name, fields, rename=True, defaults=defaults)
