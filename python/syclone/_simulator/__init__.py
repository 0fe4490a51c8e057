"""Runs a kernel's own syntax tree in CPython, with a device's arithmetic and faults.

It is the reference that the back ends are tested against, so it shares no arithmetic with the
compiler. Only the types where paths meet, which no single run can tell, come from there.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from syclone import _kernel
from syclone._native import NdRange, Range
from syclone._simulator._launch import Launch
from syclone._simulator._values import Values
from syclone.errors import LaunchError


def run(kernel: Any, index_range: Range | NdRange, args: Sequence[Any]) -> None:
    """Simulate a launch of `kernel`, which need not be decorated."""
    if not callable(kernel):
        raise LaunchError(f"the kernel must be a function, not {type(kernel).__name__}")
    if not isinstance(index_range, Range | NdRange):
        raise LaunchError(f"the range must be a Range or an NdRange, not {type(index_range).__name__}")
    types = _kernel.merge_types(kernel, index_range, tuple(args))
    with Values(args) as values, np.errstate(all="ignore"):
        Launch(kernel, index_range, values, types).run()
