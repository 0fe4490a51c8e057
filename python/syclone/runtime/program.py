"""Programs that were compiled elsewhere, from SPIR-V or OpenCL C."""

from typing import Any

from syclone import _native
from syclone._native import SyclKernel, SyclProgram, create_program_from_source
from syclone.errors import SyclProgramCompilationError

__all__ = [
    "SyclKernel",
    "SyclProgram",
    "SyclProgramCompilationError",
    "create_program_from_source",
    "create_program_from_spirv",
]

_TRIAL = """
import os, resource, sys
device, *sys.path[:] = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
from syclone import _native as native
queue, (options, _, module) = native.SyclQueue(device), sys.stdin.buffer.read().partition(b"\\0")
os.write(1, b"[started]")
try:
    native.build_spirv(queue, module, options.decode())
finally:
    os.write(1, b"[survived]")
    os._exit(0)
"""


def create_program_from_spirv(
    q: Any, IL: bytes | bytearray | memoryview, copts: str = "", *, trusted: bool = False
) -> SyclProgram:
    """Builds a SPIR-V module for the queue's device.

    Drivers end the process on some invalid modules, so the module is first built in a child process.
    `trusted=True` saves that time.
    """
    if q is None:
        raise TypeError("a program is built for a SyclQueue")
    queue, module = _native.select_queue(queue=q), memoryview(IL).tobytes()
    _native.check_spirv(queue.sycl_device, module)
    if not trusted:
        _try_in_child(queue.sycl_device.filter_string, module, copts)
    return _native.build_spirv(queue, module, copts)


def _try_in_child(device: str, module: bytes, options: str) -> None:
    """Raises if the driver crashes on `module`. A child that cannot get that far proves nothing."""
    import subprocess
    import sys

    command = [sys.executable or "", "-I", "-c", _TRIAL, device, *map(str, sys.path)]
    try:
        trial = subprocess.run(
            command, input=options.encode() + b"\0" + module, capture_output=True, check=False
        )
    except OSError:
        return
    if b"[started]" in trial.stdout and b"[survived]" not in trial.stdout:
        said = trial.stderr.decode(errors="replace").strip().partition("\n")[0][:200]
        raise SyclProgramCompilationError(
            f"this SPIR-V module is damaged: it crashes the driver of {device} ({said})"
        )
