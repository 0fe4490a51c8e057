"""`compact`: count what each part keeps, scan the counts, and then let each part fill its share."""

from __future__ import annotations

from typing import Any

import numpy as np

from syclone import kernel_api as kapi
from syclone._kernel import device_func, kernel
from syclone._native import asnumpy
from syclone.algorithms._place import Place, launch, part_of, parts, vector
from syclone.algorithms._reductions import scan
from syclone.errors import InvalidValueError


def compact(a: Any, keep: Any) -> Any:
    """Return the elements of `a` that `keep` chooses, in order.

    `keep` is an array with a bool for each element, or a device function of an element.
    """
    place = Place(a)
    a, plan = place.input, place.plan
    if not callable(keep):
        keep = place.bring(vector(keep, "`keep`"))
        if keep.dtype != bool or len(keep) != len(a):
            raise InvalidValueError(
                f"`keep` must hold {len(a)} bools, but it has {len(keep)} of {keep.dtype}"
            )
    if len(a) == 0:
        return place.empty(0, a.dtype)
    span = plan.team * plan.run(np.dtype(np.int32).itemsize)
    ends = place.empty(parts(len(a), span), np.int64)
    launch(_count_part, len(ends), plan.lanes, a, keep, span, ends)
    if len(ends) > 1:
        scan(ends, out=ends)
    out = place.empty(int(asnumpy(ends[-1:])[0]), a.dtype)
    launch(_pack_part, len(ends), plan.team, a, keep, ends, kapi.LocalAccessor(span, np.int32), out)
    return out


@kernel
def _count_part(item: Any, a: Any, keep: Any, span: Any, counts: Any) -> None:
    group, lane = item.get_group(), item.get_local_id(0)
    number = group.get_group_id(0)
    count, end = np.uint32(0), min((number + 1) * span, len(a))
    for start in range(number * span, end, item.get_local_range(0)):
        if start + lane < end:
            count += np.uint32(_is_kept(a, keep, start + lane))
    count = kapi.reduce_over_group(group, count, kapi.plus)
    if group.leader:
        counts[number] = count


@kernel
def _pack_part(item: Any, a: Any, keep: Any, ends: Any, picks: Any, out: Any) -> None:
    group, member, team = item.get_group(), item.get_local_id(0), item.get_local_range(0)
    number, run = group.get_group_id(0), len(picks) // team
    part, target = part_of(a, number, len(picks)), out[ends[number - 1] if number else 0 : ends[number]]
    start, index = number * len(picks), member * run
    position, end = 0, len(target)
    if team > 1:
        count = np.uint32(0)
        for offset in range(index, min(index + run, len(part))):
            count += np.uint32(_is_kept(a, keep, start + offset))
        end = kapi.inclusive_scan_over_group(group, count, kapi.plus)
        position = end - count
    # The next index overwrites one that is not kept, so there is no branch to mispredict.
    while position < end:
        picks[position] = index
        position += _is_kept(a, keep, start + index)
        index += 1
    kapi.group_barrier(group)
    for position in range(member, len(target), team):
        target[position] = part[picks[position]]


@device_func
def _is_kept(a: Any, keep: Any, index: Any) -> Any:
    return keep[index] if isinstance(keep, np.ndarray) else bool(keep(a[index]))
