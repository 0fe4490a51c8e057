"""Builds the exception for a fault: a `KernelFault` that is also the class that the kernel raised."""

from __future__ import annotations

import builtins
import functools
import importlib
import weakref

from syclone import errors
from syclone.errors import KernelFault

_user_classes: weakref.WeakValueDictionary[int, type[BaseException]] = weakref.WeakValueDictionary()


class PortableClass:
    """Pickles as an exception class. A process that does not have the class makes one like it."""

    def __init__(self, kind: type[BaseException]) -> None:
        self.kind = kind

    def __reduce__(self) -> tuple[object, ...]:
        kind = self.kind
        builtin = next(base for base in kind.__mro__ if _is_builtin(base))
        return _find_class, (kind.__module__, kind.__qualname__, builtin, handle_of(kind))


def fault(base: type, message: str) -> BaseException:
    """Returns an instance of both `KernelFault` and `base`, whose text is `message`."""
    try:
        kind = _fault_class(base)
        # `__init__` is skipped: a user's class may want arguments that a kernel cannot give.
        error = kind.__new__(kind)
    except TypeError:
        return KernelFault(f"{base.__name__}: {message}")
    error.args = (message,)
    return error


def handle_of(base: type[BaseException]) -> int | None:
    """Returns the number by which compiled code names a class, or `None` for one of Python's own."""
    if _is_builtin(base):
        return None
    _user_classes[id(base)] = base
    return id(base)


def fault_from_handle(name: str, handle: int | None, message: str) -> BaseException:
    """As `fault`, for a class as compiled code names it."""
    if handle is None:
        base = getattr(builtins, name, None) or getattr(errors, name, None)
    else:
        base = _user_classes.get(handle)
    return KernelFault(f"{name}: {message}") if base is None else fault(base, message)


def _is_builtin(kind: type) -> bool:
    return getattr(builtins, kind.__name__, None) is kind


def _find_class(module: str, qualname: str, builtin: type, handle: int | None) -> object:
    known = _user_classes.get(handle or 0)
    if known is not None and (known.__module__, known.__qualname__) == (module, qualname):
        return known
    try:
        return functools.reduce(getattr, qualname.split("."), importlib.import_module(module))
    except (ImportError, AttributeError):
        return _stand_in(module, qualname, builtin)


@functools.lru_cache(maxsize=256)
def _stand_in(module: str, qualname: str, builtin: type) -> type:
    return type(qualname.rpartition(".")[2], (builtin,), {"__module__": module, "__qualname__": qualname})


@functools.lru_cache(maxsize=256)
def _fault_class(base: type[BaseException]) -> type[BaseException]:
    if issubclass(base, KernelFault):
        return base
    namespace = {
        "__module__": base.__module__,
        "__qualname__": base.__qualname__,
        # `KeyError` would quote the whole message.
        "__str__": BaseException.__str__,
        "__reduce__": lambda self: (fault, (PortableClass(base), str(self)), vars(self)),
    }
    return type(base.__name__, (KernelFault, base), namespace)
