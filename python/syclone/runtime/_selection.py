"""Listing and choosing devices."""

from collections.abc import Iterable
from typing import Any

from syclone._native import SyclContext, SyclDevice, SyclQueue, get_platforms, select_queue
from syclone.errors import SyclDeviceCreationError
from syclone.runtime import enum_types

Backend = str | enum_types.backend_type
DeviceType = str | enum_types.device_type

_queues: dict[tuple[SyclContext, SyclDevice], SyclQueue] = {}


def get_devices(backend: Backend = "all", device_type: DeviceType = "all") -> list[SyclDevice]:
    """The devices of one backend and type, each given as an enum member or by its name."""
    wanted = enum_types.name_of(enum_types.backend_type, backend)
    kind = enum_types.name_of(enum_types.device_type, device_type)
    platforms = [platform for platform in get_platforms() if wanted in ("all", platform.backend.name)]
    return [device for platform in platforms for device in platform.get_devices(kind)]


def get_num_devices(backend: Backend = "all", device_type: DeviceType = "all") -> int:
    """How many devices `get_devices` gives."""
    return len(get_devices(backend, device_type))


def get_composite_devices() -> list[SyclDevice]:
    """Always empty: no driver here groups devices."""
    return []


def has_cpu_devices() -> bool:
    """Always true, because of `native_cpu`."""
    return True


def has_gpu_devices() -> bool:
    """Whether any driver has a GPU."""
    return bool(get_devices(device_type="gpu"))


def has_accelerator_devices() -> bool:
    """Whether any driver has an accelerator."""
    return bool(get_devices(device_type="accelerator"))


def select_default_device() -> SyclDevice:
    """The device of `SYCLONE_DEVICE`, or else the one with the highest `default_selector_score`."""
    return SyclDevice()


def select_cpu_device() -> SyclDevice:
    """An OpenCL CPU device if there is one, since it also runs programs, and `native_cpu` otherwise."""
    return SyclDevice("cpu")


def select_gpu_device() -> SyclDevice:
    """The first GPU."""
    return SyclDevice("gpu")


def select_accelerator_device() -> SyclDevice:
    """The first accelerator."""
    return SyclDevice("accelerator")


def select_device_with_aspects(
    required_aspects: str | Iterable[str], excluded_aspects: str | Iterable[str] | None = None
) -> SyclDevice:
    """The best device that has all the required aspects, such as `"fp64"`, and no excluded one."""
    required, excluded = _names(required_aspects), _names(excluded_aspects or ())

    def fits(device: SyclDevice) -> bool:
        has = {name: getattr(device, f"has_aspect_{name}") for name in required + excluded}
        return all(has[name] for name in required) and not any(has[name] for name in excluded)

    devices = list(filter(fits, get_devices()))
    if not devices:
        raise SyclDeviceCreationError(f"no device has the aspects {required} and lacks {excluded}")
    return max(devices, key=lambda device: device.default_selector_score)


def get_device_cached_queue(key: Any) -> SyclQueue:
    """The one queue kept for a device, a filter string, or a `(context, device)` pair."""
    if not isinstance(key, tuple):
        return select_queue(SyclDevice(key))
    context, device = key
    if context == device.sycl_platform.default_context:
        return select_queue(device)
    return _queues.get(key) or _queues.setdefault(key, SyclQueue(context, device, property="in_order"))


def lsplatform(verbosity: int = 0) -> None:
    """Prints the platforms: a line each at verbosity 0, their properties at 1, their devices too at 2."""
    for index, platform in enumerate(get_platforms()):
        if verbosity in (1, 2):
            print(f"Platform {index:2} ::")
        platform.print_platform_info(verbosity)


def _names(aspects: str | Iterable[str]) -> list[str]:
    names = [aspects] if isinstance(aspects, str) else list(aspects)
    if not all(isinstance(name, str) for name in names):
        raise TypeError("an aspect is named by a string")
    return names
