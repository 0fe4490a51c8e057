"""The exceptions that syclone raises. All derive from `SycloneError`."""

import builtins


class SycloneError(Exception):
    """The base of every syclone exception."""


class TypingError(SycloneError, TypeError):
    """A kernel cannot be compiled for these arguments."""


class LaunchError(SycloneError, ValueError):
    """A launch was refused before anything ran."""


class DeviceError(SycloneError, RuntimeError):
    """A device or its driver is missing or has failed."""


class InternalError(SycloneError, RuntimeError):
    """A fault in syclone itself."""


class KernelFault(SycloneError):
    """A work-item failed. A fault is also the matching builtin exception, such as `IndexError`."""


class BarrierError(KernelFault, builtins.RuntimeError):
    """Only part of a work-group reached a barrier."""


class RaceError(KernelFault, builtins.RuntimeError):
    """The simulator saw two work-items use one element, one of them writing it, with nothing between."""


class UnwrittenReadError(KernelFault, builtins.RuntimeError):
    """The simulator saw a read of local or private memory that had not been written."""
