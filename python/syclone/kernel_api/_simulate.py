"""The way into the simulator, which is imported only when it is used."""

from __future__ import annotations

from typing import Any


def call_kernel(kernel_fn: Any, index_range: Any, *kernel_args: Any) -> None:
    """Run a kernel in the simulator: in CPython, one work-item at a time.

    `kernel_fn` and its helpers need no decorators, and may call `breakpoint()`. Results and faults are
    those of a device. A data race raises `RaceError`, and a read of local or private memory that was
    never written raises `UnwrittenReadError`.
    """
    from syclone._simulator import run

    run(kernel_fn, index_range, kernel_args)
