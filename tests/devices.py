"""Launches a kernel on NumPy arrays, wherever a test wants it to run."""

import os

import numpy as np
import pytest

import syclone as sy
from syclone.errors import SycloneError
from syclone.runtime import SyclDevice

# `sycl` is dpctl's default device, reached through dpnp arrays. The others are filter strings.
DEFAULT = "native_cpu,opencl:cpu,sycl,simulator"


def chosen():
    return os.environ.get("SYCLONE_TEST_DEVICES", DEFAULT).split(",")


def require(name):
    """The device. Without it, the test fails where `CI` is set, and is skipped elsewhere."""
    try:
        return Device(name)
    except Missing as missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))


class Missing(Exception):
    """The device is not on this machine."""


class Device:
    def __init__(self, name):
        self.name = name
        try:
            if name == "sycl":
                import dpctl

                self._queue = dpctl.SyclQueue()
            elif name != "simulator":
                SyclDevice(name)
        except (ImportError, SycloneError) as error:
            raise Missing(f"{name}: {error}") from error

    def __repr__(self):
        return self.name

    def launch(self, kernel, index_range, *args):
        """Run `kernel` and leave its results in `args`. An int or a tuple stands for a `Range`."""
        if isinstance(index_range, int | tuple):
            index_range = sy.Range(*np.atleast_1d(index_range))
        if self.name == "sycl":
            self._launch_on_dpnp(kernel, index_range, args)
        else:
            sy.call_kernel(kernel, index_range, *args, device=self.name)

    def _launch_on_dpnp(self, kernel, index_range, args):
        """Mirror each array's whole buffer, so that strides and overlaps carry over."""
        import dpctl.memory
        import dpnp

        mirrors = {}

        def mirrored(value):
            if isinstance(value, tuple):
                return getattr(type(value), "_make", tuple)(map(mirrored, value))
            if not isinstance(value, np.ndarray):
                return value
            owner = value
            while isinstance(owner.base, np.ndarray):
                owner = owner.base
            if id(owner) not in mirrors:
                raw = owner.ravel(order="K").view(np.uint8)
                raw = raw if raw.size else np.zeros(1, np.uint8)
                memory = dpctl.memory.MemoryUSMDevice(raw.size, queue=self._queue)
                memory.copy_from_host(raw.copy())
                mirrors[id(owner)] = raw, memory
            raw, memory = mirrors[id(owner)]
            array = dpnp.tensor.usm_ndarray(
                value.shape,
                value.dtype,
                buffer=memory,
                strides=[stride // value.itemsize for stride in value.strides] if value.size else None,
                offset=(value.ctypes.data - raw.ctypes.data) // value.itemsize if value.size else 0,
            )
            array.flags.writable = value.flags.writeable
            return dpnp.asarray(array)

        try:
            sy.call_kernel(kernel, index_range, *mirrored(args), queue=self._queue)
        finally:
            for raw, memory in mirrors.values():
                if raw.flags.writeable:
                    raw[:] = memory.copy_to_host()
