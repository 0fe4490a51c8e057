"""Where an algorithm runs, and how it shares the work out there."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from syclone._kernel import Kernel, device_func
from syclone._native import Array, NdRange, SyclDevice, asarray, call_kernel, empty, select_queue, share
from syclone.errors import InvalidValueError


class Plan(NamedTuple):
    """Each group takes one part of the input.

    A plan depends on nothing but the kind of device, so neither does the order in which floats are added.
    """

    lanes: int
    """The items in a group that may take its elements in any order. Neighbours read neighbours."""
    depth: int
    """The elements for each of those items."""
    team: int
    """The items in a group that must keep its elements in order. Each takes a run of them."""
    run_bytes: int
    """The size of such a run."""
    digit_bits: int
    """The bits that one pass of a sort looks at."""
    sort_run: int
    """The elements that one item sorts. In a team, an odd number above the square root of the radix."""

    def run(self, itemsize: int) -> int:
        # An odd length keeps the items of a team on different banks of local memory.
        return self.run_bytes // max(itemsize, 4) | 1


CPU = Plan(lanes=64, depth=1024, team=1, run_bytes=1 << 16, digit_bits=8, sort_run=1 << 16)
GPU = Plan(lanes=256, depth=64, team=256, run_bytes=60, digit_bits=8, sort_run=17)


@functools.cache
def plan_for(device: SyclDevice) -> Plan:
    if device.is_cpu:
        return CPU
    size = min(GPU.team, device.max_work_group_size)
    return GPU._replace(lanes=size, team=size)


class Place:
    """The queue of an algorithm's input, or the host."""

    def __init__(self, a: Any) -> None:
        self.input = vector(a, "the input")
        self._queue = select_queue(queue=self.input.sycl_queue) if isinstance(self.input, Array) else None
        self.plan = plan_for((self._queue or select_queue()).sycl_device)

    def empty(self, length: int, dtype: Any) -> Any:
        if self._queue is None:
            return np.empty(length, dtype)
        return empty(length, dtype, sycl_queue=self._queue)

    def bring(self, a: Any) -> Any:
        """`a`, copied here if it is a NumPy array and this is a device."""
        is_apart = self._queue is not None and isinstance(a, np.ndarray)
        return asarray(a, sycl_queue=self._queue) if is_apart else a


def vector(a: Any, what: str) -> Any:
    """`a` as a NumPy or syclone array of one dimension. An array is not copied."""
    shared = a if isinstance(a, (np.ndarray, Array)) else share(a)
    array = np.asarray(a) if shared is None else shared
    if array.ndim != 1:
        raise InvalidValueError(f"{what} must have one dimension, but its shape is {array.shape}")
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{what} must hold numbers, but its dtype is {array.dtype}")
    return array


def require_real(dtype: np.dtype[Any], function: str) -> None:
    if dtype.kind == "c":
        raise TypeError(f"`{function}` cannot order complex numbers")


def parts(length: int, span: int) -> int:
    return -(-length // span)


def launch(kernel: Kernel, groups: int, size: int, *args: Any) -> None:
    call_kernel(kernel, NdRange((groups * size,), (size,)), *args)


@device_func
def part_of(a: Any, number: Any, span: Any) -> Any:
    return a[number * span : (number + 1) * span]


@device_func
def sweep(group: Any, length: Any, visit: Any, state: Any, *context: Any) -> Any:
    """Share `range(length)` among a group, and do `state = visit(state, index, *context)` for each index."""
    lane, lanes = group.get_local_id(0), group.get_local_range(0)
    # The whole rows need no mask, and their indices are checked once for the loop.
    rows = length // lanes
    for row in range(rows):
        state = visit(state, row * lanes + lane, *context)
    if rows * lanes + lane < length:
        state = visit(state, rows * lanes + lane, *context)
    return state
