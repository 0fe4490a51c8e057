"""`sort` and `argsort`: a radix sort from the lowest digit up.

In each pass, every item counts the digits in its run. A scan of the counts, ordered by digit and then by
item, says where each item puts its first element with each digit.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from syclone import kernel_api as kapi
from syclone._kernel import device_func, kernel
from syclone._native import Literal
from syclone.algorithms._place import Place, launch, part_of, parts, require_real
from syclone.algorithms._reductions import scan


def sort(a: Any) -> Any:
    """Return a sorted copy of `a`. Equal elements keep their order, and NaNs come last."""
    return _radix_sort(Place(a), "sort", None)[0]


def argsort(a: Any) -> Any:
    """Return the int64 indices that put `a` in the order of `sort`."""
    return _radix_sort(Place(a), "argsort", np.int64)[1]


def _radix_sort(place: Place, name: str, index_type: Any) -> tuple[Any, Any]:
    a, plan = place.input, place.plan
    require_real(a.dtype, name)
    shifts, radix = range(0, 8 * a.itemsize, plan.digit_bits), 1 << plan.digit_bits
    buffers = [
        (place.empty(len(a), a.dtype), index_type and place.empty(len(a), index_type)) for _ in shifts[:2]
    ]
    groups = parts(len(a), plan.sort_run * plan.team)
    counts = place.empty(radix * groups * plan.team, np.int64)
    source = (a, None)
    for number, shift in enumerate(shifts):
        shared = (plan.sort_run, shift, Literal(radix), counts)
        launch(_count_digits, groups, plan.team, source[0], *shared)
        scan(counts, exclusive=True, out=counts)
        launch(_distribute, groups, plan.team, *source, *shared, *buffers[number % 2])
        source = buffers[number % 2]
    return source


@kernel
def _count_digits(item: Any, a: Any, run: Any, shift: Any, radix: Any, counts: Any) -> None:
    i, tally = item.get_global_id(0), kapi.PrivateArray(radix, np.int32, fill_zeros=True)
    for x in part_of(a, i, run):
        tally[_key(x) >> shift & radix - 1] += 1
    for digit in range(radix):
        counts[digit * item.get_global_range(0) + i] = tally[digit]


@kernel
def _distribute(
    item: Any, a: Any, order: Any, run: Any, shift: Any, radix: Any, starts: Any, out: Any, out_order: Any
) -> None:
    i, free = item.get_global_id(0), kapi.PrivateArray(radix, np.int64)
    for digit in range(radix):
        free[digit] = starts[digit * item.get_global_range(0) + i]
    for index in range(i * run, min((i + 1) * run, len(a))):
        x = a[index]
        digit = _key(x) >> shift & radix - 1
        position = free[digit]
        free[digit], out[position] = position + 1, x
        if out_order is not None:
            out_order[position] = index if order is None else order[index]


@device_func
def _key(x: Any) -> Any:
    """An int64 whose low bits, read without a sign, are ordered as `x` is."""
    sign = np.int64(-1) << 8 * x.dtype.itemsize - 1
    if x.dtype.kind != "f":
        return np.int64(x) ^ (sign if x.dtype.kind == "i" else 0)
    bits = x.view(np.int16 if x.dtype.itemsize == 2 else np.int32 if x.dtype.itemsize == 4 else np.int64)
    # A negative float's magnitude counts down from the middle, which makes -0.0 equal to 0.0.
    size, negative = bits & ~sign, bits >> 63
    return -1 if np.isnan(x) else ((size ^ negative) - negative) ^ sign
