"""Builds the exception for a fault: a `KernelFault` that is also the class that the kernel raised."""

from __future__ import annotations

import builtins
import functools
import weakref

from syclone import errors
from syclone.errors import KernelFault

_user_classes: weakref.WeakValueDictionary[int, type[BaseException]] = weakref.WeakValueDictionary()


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
    if getattr(builtins, base.__name__, None) is base:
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


@functools.lru_cache(maxsize=256)
def _fault_class(base: type[BaseException]) -> type[BaseException]:
    if issubclass(base, KernelFault):
        return base
    namespace = {
        "__module__": base.__module__,
        "__qualname__": base.__qualname__,
        # `KeyError` would quote the whole message.
        "__str__": BaseException.__str__,
        "__reduce__": lambda self: (fault, (base, str(self)), vars(self)),
    }
    return type(base.__name__, (KernelFault, base), namespace)
