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


class InvalidValueError(SycloneError, ValueError):
    """The runtime was asked for something that no device could do."""


class SyclDeviceCreationError(DeviceError, ValueError):
    """A filter string is malformed, or no device matches it."""


class SyclSubDeviceCreationError(DeviceError):
    """A device cannot be partitioned."""


class SyclContextCreationError(DeviceError):
    """A context cannot be made for these devices."""


class SyclQueueCreationError(DeviceError):
    """A queue cannot be made for this device."""


class SyclProgramCompilationError(DeviceError):
    """A program is damaged, does not compile, or is in a form that the device does not take."""


class SyclKernelSubmitError(LaunchError, TypeError):
    """The arguments of `SyclQueue.submit` do not fit the kernel."""


class SyclKernelInvalidRangeError(LaunchError):
    """The range of `SyclQueue.submit` does not fit itself or the device."""


class USMAllocationError(DeviceError, MemoryError):
    """A device has no room for an allocation."""


class PerformanceWarning(UserWarning):
    """A program gets the right results, but more slowly than it could."""
