"""The enums of `syclone.runtime`, with dpctl's members and values."""

from enum import Enum

from syclone.errors import InvalidValueError

__all__ = ["backend_type", "device_type", "event_status_type", "kernel_arg_type"]


class backend_type(Enum):
    """The interface through which a device is reached."""

    all = 1
    cuda = 2
    hip = 3
    level_zero = 4
    opencl = 5
    native_cpu = 6


class device_type(Enum):
    """The kind of a device."""

    all = 1
    accelerator = 2
    automatic = 3
    cpu = 4
    custom = 5
    gpu = 6


class event_status_type(Enum):
    """How far a command has got."""

    unknown_status = 1
    submitted = 2
    running = 3
    complete = 4


class kernel_arg_type(Enum):
    """The kinds of argument that a kernel from a program takes. The C interface has the same values."""

    dpctl_int8 = 0
    dpctl_uint8 = 1
    dpctl_int16 = 2
    dpctl_uint16 = 3
    dpctl_int32 = 4
    dpctl_uint32 = 5
    dpctl_int64 = 6
    dpctl_uint64 = 7
    dpctl_float32 = 8
    dpctl_float64 = 9
    dpctl_void_ptr = 10
    dpctl_local_accessor = 11
    dpctl_work_group_memory = 12
    dpctl_raw_kernel_arg = 13


def name_of(kind: type[Enum], value: str | Enum) -> str:
    """The name of a member of `kind`, given by name, as itself, or as dpctl's member."""
    if isinstance(value, Enum) and type(value).__name__ == kind.__name__:
        value = value.name
    if not isinstance(value, str):
        raise TypeError(f"expected a {kind.__name__} or its name, not {type(value).__name__}")
    name = value.strip().lower()
    if name not in kind.__members__:
        raise InvalidValueError(f"{value!r} is not a {kind.__name__}: {', '.join(kind.__members__)}")
    return name
