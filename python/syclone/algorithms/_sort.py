"""`sort` and `argsort`: a radix sort from the lowest digit up.

In each pass, every group counts the digits in its part. A scan of the counts, ordered by digit and then by
group, says where each group puts its first element with each digit. A group of one item puts them there
in turn. A team first orders its part in local memory, so that neighbours write to neighbouring places.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from syclone import kernel_api as kapi
from syclone._kernel import device_func, kernel
from syclone._native import Literal
from syclone.algorithms._place import Place, launch, part_of, parts, require_real
from syclone.algorithms._reductions import scan

# A team orders tags, which hold an element's digit above this many bits for its position in the part.
_POSITION_BITS = 16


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
    span = plan.sort_run * plan.team
    groups = parts(len(a), span)
    count_type = np.int32 if plan.team > 1 and len(a) < 1 << 31 else np.int64
    # An item that has the whole array does its own counting, which saves two launches in three.
    counts = None if groups == plan.team == 1 else place.empty(radix * groups, count_type)
    for_count: tuple[Any, ...]
    for_distribute: tuple[Any, ...]
    if plan.team == 1:
        count, distribute = _count_alone, _distribute_alone
        for_count = for_distribute = (span, Literal(radix))
    else:
        count, distribute = _count_as_team, _distribute_as_team
        for_count = (Literal(plan.sort_run), kapi.LocalAccessor(radix, np.int32))
        scratch = kapi.WorkGroupMemory(span * (8 if index_type else max(a.itemsize, 4)))
        sizes = (Literal(plan.sort_run), Literal(plan.digit_bits))
        for_distribute = (*sizes, kapi.LocalAccessor(radix, count_type), scratch)
    source = (a, None)
    for number, shift in enumerate(shifts):
        if counts is not None:
            launch(count, groups, plan.team, source[0], shift, counts, *for_count)
            scan(counts, exclusive=True, out=counts)
        launch(distribute, groups, plan.team, *source, shift, counts, *buffers[number % 2], *for_distribute)
        source = buffers[number % 2]
    return source


@kernel
def _count_alone(item: Any, a: Any, shift: Any, counts: Any, run: Any, radix: Any) -> None:
    i, tally = item.get_global_id(0), kapi.PrivateArray(radix, np.int32)
    _tally(part_of(a, i, run), shift, tally)
    for digit in range(radix):
        counts[digit * item.get_global_range(0) + i] = tally[digit]


@kernel
def _distribute_alone(
    item: Any, a: Any, order: Any, shift: Any, starts: Any, out: Any, out_order: Any, run: Any, radix: Any
) -> None:
    i, free = item.get_global_id(0), kapi.PrivateArray(radix, np.int64)
    if starts is None:
        _tally(a, shift, free)
        total = 0
        for digit in range(radix):
            free[digit], total = total, total + free[digit]
    else:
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
def _tally(part: Any, shift: Any, tally: Any) -> None:
    tally.fill(0)
    for x in part:
        tally[_key(x) >> shift & len(tally) - 1] += 1


@kernel
def _count_as_team(item: Any, a: Any, shift: Any, counts: Any, run: Any, tally: Any) -> None:
    group, lane, team = item.get_group(), item.get_local_id(0), item.get_local_range(0)
    for digit in range(lane, len(tally), team):
        tally[digit] = 0
    kapi.group_barrier(group)
    digits = kapi.PrivateArray(run, np.int32)
    for row in range(run):
        digits[row] = _key(a[min(_index(group, run, row), len(a) - 1)]) >> shift & len(tally) - 1
    for row in range(run):
        if _index(group, run, row) < len(a):
            kapi.AtomicRef(tally, digits[row], memory_scope=kapi.MemoryScope.WORK_GROUP).fetch_add(1)
    kapi.group_barrier(group)
    for digit in range(lane, len(tally), team):
        counts[digit * group.get_group_range(0) + group.get_group_id(0)] = tally[digit]


@kernel
def _distribute_as_team(
    item: Any,
    a: Any,
    order: Any,
    shift: Any,
    starts: Any,
    out: Any,
    out_order: Any,
    run: Any,
    bits: Any,
    offsets: Any,
    scratch: Any,
) -> None:
    group, lane, team = item.get_group(), item.get_local_id(0), item.get_local_range(0)
    board, last = scratch.view(np.int32), len(offsets) - 1
    for digit in range(lane, len(offsets), team):
        offsets[digit] = starts[digit * group.get_group_range(0) + group.get_group_id(0)]
    # What lies past the end of the array takes the last digit, and so stays at the end of the part.
    for row in range(run):
        index, position = _index(group, run, row), row * team + lane
        digit = _key(a[min(index, len(a) - 1)]) >> shift & last
        board[position] = (digit if index < len(a) else last) << _POSITION_BITS | position
    kapi.group_barrier(group)
    for half in range(2):
        _order_tags(group, board, run, _POSITION_BITS + half * (bits // 2), 1 << bits // 2)
    # Each digit's offset becomes what to add to a position in the ordered part.
    tags = kapi.PrivateArray(run, np.int32)
    for row in range(run):
        position = row * team + lane
        tags[row] = board[position]
        digit = tags[row] >> _POSITION_BITS & last
        if position == 0 or board[max(position - 1, 0)] >> _POSITION_BITS != digit:
            offsets[digit] -= position
    _deliver(group, a, tags, offsets, scratch, out)
    if out_order is not None:
        _deliver(group, order, tags, offsets, scratch, out_order)


@device_func
def _order_tags(group: Any, board: Any, run: Any, shift: Any, buckets: Any) -> None:
    """Sort the tags on `board`, stably, by a few of their bits. A run must be at least `buckets` long.

    Each item takes a run of tags, which frees the board for a counter for each bucket and item.
    """
    lane, team = group.get_local_id(0), group.get_local_range(0)
    tags, places = kapi.PrivateArray(run, np.int32), kapi.PrivateArray(run, np.int32)
    for k in range(run):
        tags[k] = board[lane * run + k]
    kapi.group_barrier(group)
    for row in range(run):
        board[row * team + lane] = 0
    for k in range(run):
        counter = (tags[k] >> shift & buckets - 1) * team + lane
        places[k] = board[counter]
        board[counter] = places[k] + 1
    kapi.group_barrier(group)
    total = np.int32(0)
    for k in range(run):
        total = np.int32(total + board[lane * run + k])
    total = np.int32(kapi.exclusive_scan_over_group(group, total, kapi.plus))
    for k in range(run):
        board[lane * run + k], total = total, np.int32(total + board[lane * run + k])
    kapi.group_barrier(group)
    for k in range(run):
        places[k] += board[(tags[k] >> shift & buckets - 1) * team + lane]
    kapi.group_barrier(group)
    for k in range(run):
        board[np.uint16(places[k])] = tags[k]
    kapi.group_barrier(group)


@device_func
def _deliver(group: Any, a: Any, tags: Any, offsets: Any, scratch: Any, out: Any) -> None:
    """Move this group's part of `a`, or else its indices, to where the ordered tags say."""
    lane, team, run = group.get_local_id(0), group.get_local_range(0), len(tags)
    tile = scratch.view(out.dtype)
    kapi.group_barrier(group)
    for row in range(run):
        index = _index(group, run, row)
        tile[row * team + lane] = index if a is None else a[min(index, len(a) - 1)]
    kapi.group_barrier(group)
    for row in range(run):
        if _index(group, run, row) < len(out):
            digit, position = divmod(tags[row], 1 << _POSITION_BITS)
            out[offsets[digit & len(offsets) - 1] + row * team + lane] = tile[position]


@device_func
def _index(group: Any, run: Any, row: Any) -> Any:
    """The index in the whole array of this item's element in a row of its group's part."""
    return (group.get_group_id(0) * run + row) * group.get_local_range(0) + group.get_local_id(0)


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
