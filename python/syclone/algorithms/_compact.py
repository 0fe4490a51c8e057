"""`compact`: count what each part keeps, scan the counts, and then let each part fill its share."""

from __future__ import annotations

from typing import Any

import numpy as np

from syclone import kernel_api as kapi
from syclone._kernel import device_func, kernel
from syclone.algorithms._place import Place, launch, part_of, parts, sweep, vector
from syclone.algorithms._reductions import scan
from syclone.errors import InvalidValueError

_INDEX = np.dtype(np.int32)


def compact(a: Any, keep: Any) -> Any:
    """Return the elements of `a` that `keep` chooses, in order.

    `keep` is an array with a bool for each element, or a device function of an element.
    """
    place = Place(a)
    a, plan = place.input, place.plan
    if not callable(keep):
        keep = place.bring(vector(keep, "`keep`"))
        if keep.dtype.kind != "b" or len(keep) != len(a):
            raise InvalidValueError(
                f"`keep` must hold {len(a)} bools, but it has {len(keep)} of {keep.dtype}"
            )
    if len(a) == 0:
        return place.empty(0, a.dtype)
    span = plan.team * plan.run(_INDEX.itemsize)
    ends = place.empty(parts(len(a), span), np.int64)
    launch(_count_part, len(ends), plan.lanes, a, keep, span, ends)
    if len(ends) > 1:
        scan(ends, out=ends)
    out = place.empty(ends[-1], a.dtype)
    launch(_pack_part, len(ends), plan.team, a, keep, ends, kapi.LocalAccessor(span, _INDEX), out)
    return out


@kernel
def _count_part(item: Any, a: Any, keep: Any, span: Any, counts: Any) -> None:
    group = item.get_group()
    number = group.get_group_id(0)
    part, choice = _parts(a, keep, number, span)
    count = kapi.reduce_over_group(
        group, sweep(group, len(part), _tally, np.uint32(0), part, choice), kapi.plus
    )
    if group.leader:
        counts[number] = count


@kernel
def _pack_part(item: Any, a: Any, keep: Any, ends: Any, picks: Any, out: Any) -> None:
    group, team = item.get_group(), item.get_local_range(0)
    number, run = group.get_group_id(0), len(picks) // team
    part, choice = _parts(a, keep, number, len(picks))
    target = out[ends[number - 1] if number else 0 : ends[number]]
    first, position, end = item.get_local_id(0) * run, 0, len(target)
    if team > 1:
        count = np.uint32(0)
        for offset in range(run):
            if first + offset < len(part):
                count = _tally(count, first + offset, part, choice)
        end = kapi.inclusive_scan_over_group(group, count, kapi.plus)
        position = end - count
    # The next index overwrites one that is not kept, so there is no branch to mispredict.
    for offset in range(min(run, len(part))):
        if position < end:
            picks[position] = first + offset
            position = _tally(position, first + offset, part, choice)
    kapi.group_barrier(group)
    sweep(group, len(target), _fetch, None, part, picks, target)


@device_func
def _parts(a: Any, keep: Any, number: Any, span: Any) -> Any:
    return part_of(a, number, span), part_of(keep, number, span) if isinstance(keep, np.ndarray) else keep


@device_func
def _tally(count: Any, index: Any, a: Any, keep: Any) -> Any:
    return count + np.uint32(keep[index] if isinstance(keep, np.ndarray) else bool(keep(a[index])))


@device_func
def _fetch(_: None, position: Any, a: Any, picks: Any, target: Any) -> None:
    target[position] = a[picks[position]]
