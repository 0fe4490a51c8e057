"""`argmin` and `argmax`."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from syclone import kernel_api as kapi
from syclone._kernel import Kernel, device_func, kernel
from syclone.algorithms._place import Place, launch, part_of, parts, require_real, sweep
from syclone.errors import InvalidValueError

# These fill any device, and each one more costs a search among its items.
_MOST_GROUPS = 4096


def argmin(a: Any) -> np.int64:
    """Return the index of the first NaN, or else of the first least element."""
    return _search(a, "argmin", _LEAST)


def argmax(a: Any) -> np.int64:
    """Return the index of the first NaN, or else of the first greatest element."""
    return _search(a, "argmax", _GREATEST)


def _search(a: Any, name: str, search_part: Kernel) -> np.int64:
    place = Place(a)
    a, lanes, indices = place.input, place.plan.lanes, None
    require_real(a.dtype, name)
    if len(a) == 0:
        raise InvalidValueError(f"an empty array has no {name}")
    span = lanes * place.plan.depth
    span *= parts(len(a), span * _MOST_GROUPS)
    while indices is None or len(indices) > 1:
        groups = parts(len(a), span)
        winners = place.empty(groups, a.dtype), place.empty(groups, np.int64)
        launch(search_part, groups, lanes, a, indices, span, *winners)
        a, indices = winners
    return cast(np.int64, indices[0])


def _searcher(*, greatest: bool) -> Any:
    @device_func
    def beats(x: Any, best: Any) -> Any:
        return not (x <= best if greatest else x >= best) and not np.isnan(best)

    @device_func
    def challenge(leader: Any, index: Any, part: Any) -> Any:
        x = part[index]
        return (x, np.int32(index)) if beats(x, leader[0]) else leader

    @device_func
    def winner(p: Any, q: Any) -> Any:
        return p if beats(p[0], q[0]) or (not beats(q[0], p[0]) and p[1] < q[1]) else q

    @kernel
    def search_part(item: Any, a: Any, origins: Any, span: Any, values: Any, indices: Any) -> None:
        group = item.get_group()
        number = group.get_group_id(0)
        part = part_of(a, number, span)
        own = sweep(group, len(part), challenge, (part[0], np.int32(0)), part)
        best, where = kapi.reduce_over_group(group, own, winner)
        if group.leader:
            index = number * span + where
            values[number], indices[number] = best, index if origins is None else origins[index]

    return search_part


_LEAST, _GREATEST = _searcher(greatest=False), _searcher(greatest=True)
