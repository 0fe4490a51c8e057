"""`reduce` and `scan`. Both find the total of each part of the input, and then recurse on those totals."""

from __future__ import annotations

import functools
import operator
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from syclone import kernel_api as kapi
from syclone._kernel import device_func, kernel
from syclone._native import Literal, asarray, is_displaced
from syclone.algorithms._place import Place, launch, part_of, parts, require_real, sweep, vector
from syclone.errors import InvalidValueError

_OPERATORS: list[tuple[Any, ...]] = [
    (kapi.plus, np.add, operator.add),
    (kapi.multiplies, np.multiply, operator.mul),
    (kapi.minimum, np.minimum),
    (kapi.maximum, np.maximum),
    (kapi.bit_and, np.bitwise_and, operator.and_),
    (kapi.bit_or, np.bitwise_or, operator.or_),
    (kapi.bit_xor, np.bitwise_xor, operator.xor),
]
_FLAGS = (Literal(False), Literal(True))
_BUILT_IN = {spelling: spellings[:2] for spellings in _OPERATORS for spelling in spellings}


def reduce(a: Any, op: Any = kapi.plus, *, init: Any = None, dtype: Any = None) -> Any:
    """Combine `init`, if it is given, and the elements of `a`. Return a NumPy scalar.

    `op` is one of `kernel_api`'s operators, or an associative device function. The default `dtype` is
    NumPy's for an operator, and that of `a` for a function.
    """
    place = Place(a)
    a, fold = place.input, _fold_for(op, place.input.dtype, dtype)
    init = fold.typed(init)
    if len(a) == 0:
        return fold.result.type(fold.start(init, "reducing an empty array"))
    span = place.plan.lanes * place.plan.depth if fold.commutes else fold.ordered_span(place)
    while len(a) > span:
        a = _totals(place, a, fold, span, None)
    total = _totals(place, a, fold, span, init)[0]
    return total if fold.result is fold.working else fold.result.type(total)


def scan(
    a: Any,
    op: Any = kapi.plus,
    *,
    init: Any = None,
    exclusive: bool = False,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """Return, for each element, what `reduce` gives for those up to it, or before it if `exclusive`.

    `out` receives the result, and may be `a` itself. Its dtype is then the default.
    """
    place = Place(a)
    target = None if out is None else vector(out, "`out`")
    if dtype is None and target is not None:
        dtype = target.dtype
    a, fold = place.input, _fold_for(op, place.input.dtype, dtype)
    if exclusive:
        init = fold.start(init, "an exclusive scan")
    if target is None:
        out = target = place.empty(len(a), fold.result)
    elif not hasattr(out, "dtype") or len(target) != len(a):
        raise InvalidValueError(f"`out` must be an array of {len(a)} elements, as the input is")
    elif is_displaced(a, target):
        a = a.copy() if isinstance(a, np.ndarray) else asarray(a, copy=True)
    if len(a) > 0:
        _scan(place, a, fold, fold.typed(init), bool(exclusive), target)
    return out


class _Fold(NamedTuple):
    """An operator or a function, and the types that it is used with."""

    op: Any
    commutes: bool
    identity: Any
    working: np.dtype[Any]
    result: np.dtype[Any]

    def typed(self, init: Any) -> Any:
        if init is None:
            return None
        if not isinstance(init, Number | np.bool_):
            raise TypeError(f"`init` must be a number, not {type(init).__name__}")
        return self.working.type(init)

    def start(self, init: Any, purpose: str) -> Any:
        if init is None and self.identity is None:
            raise InvalidValueError(f"{purpose} needs `init`, because this operation has no identity")
        return self.identity if init is None else init

    def ordered_span(self, place: Place) -> int:
        return place.plan.team * place.plan.run(self.working.itemsize)

    def tile(self, place: Place) -> Any:
        """Local memory for a part. An item that is alone in its group needs none."""
        return kapi.LocalAccessor(self.ordered_span(place), self.working) if place.plan.team > 1 else None


def _fold_for(op: Any, element: np.dtype[Any], dtype: Any) -> _Fold:
    if not callable(op):
        raise TypeError(f"`op` must be an operator or a device function, not {type(op).__name__}")
    if op in _BUILT_IN:
        return _built_in_fold(op, element, dtype)
    result = element if dtype is None else np.dtype(dtype)
    return _Fold(op, False, None, _widened(result), result)


@functools.cache
def _built_in_fold(spelling: Any, element: np.dtype[Any], dtype: Any) -> _Fold:
    op, ufunc = _BUILT_IN[spelling]
    result = ufunc.reduce(np.zeros(1, element), dtype=dtype).dtype
    if op in (kapi.minimum, kapi.maximum):
        require_real(result, op.__name__)
    identity = (
        None
        if ufunc.identity is None
        else ufunc.reduce(np.zeros(0, _widened(result)), dtype=_widened(result))
    )
    return _Fold(op, True, identity, _widened(result), result)


def _widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def _totals(place: Place, a: Any, fold: _Fold, span: int, init: Any) -> Any:
    """The total of each part, which starts from `init` if that is given."""
    totals = place.empty(parts(len(a), span), fold.working)
    if fold.commutes:
        launch(_total_freely, len(totals), place.plan.lanes, a, span, fold.op, fold.identity, init, totals)
    else:
        launch(
            _total_in_order, len(totals), place.plan.team, a, span, fold.op, fold.tile(place), init, totals
        )
    return totals


def _scan(place: Place, a: Any, fold: _Fold, init: Any, exclusive: bool, out: Any) -> None:
    span, carries = fold.ordered_span(place), None
    if len(a) > span:
        carries = _totals(place, a, fold, span, None)
        _scan(place, carries, fold, init, False, carries)
    options = (fold.op, fold.working, fold.tile(place), init, _FLAGS[exclusive])
    launch(_scan_part, parts(len(a), span), place.plan.team, a, span, *options, carries, out)


@kernel
def _total_freely(item: Any, a: Any, span: Any, op: Any, identity: Any, init: Any, totals: Any) -> None:
    group, kind = item.get_group(), totals.dtype.type
    part = part_of(a, group.get_group_id(0), span)
    # The operators without an identity are those for which an element may be counted twice.
    total = kind(part[0]) if identity is None else identity
    total = kapi.reduce_over_group(group, sweep(group, len(part), _take_in, total, part, op), init, op)
    if group.leader:
        totals[group.get_group_id(0)] = total


@kernel
def _total_in_order(item: Any, a: Any, span: Any, op: Any, tile: Any, init: Any, totals: Any) -> None:
    group, kind = item.get_group(), totals.dtype.type
    number = group.get_group_id(0)
    part = part_of(a, number, span)
    if tile is None:
        total = _run_total(part, 0, len(part), op, kind)
    else:
        _scan_tile(group, a, op, kind(0), False, False, tile)
        total = tile[len(part) - 1]
    if group.leader:
        totals[number] = total if init is None else op(init, total)


@kernel
def _scan_part(
    item: Any,
    a: Any,
    span: Any,
    op: Any,
    dtype: Any,
    tile: Any,
    init: Any,
    exclusive: Any,
    carries: Any,
    out: Any,
) -> None:
    group = item.get_group()
    number = group.get_group_id(0)
    carry, has_carry = dtype.type(0) if init is None else init, init is not None
    if carries is not None and number > 0:
        carry, has_carry = carries[number - 1], True
    if tile is None:
        part = part_of(a, number, span)
        _scan_run(part, 0, len(part), op, carry, has_carry, exclusive, part_of(out, number, span))
        return
    _scan_tile(group, a, op, carry, has_carry, exclusive, tile)
    for row in range(len(tile) // group.get_local_range(0)):
        position, index = _slot(group, row, tile)
        if index < len(out):
            out[index] = tile[position]


@device_func
def _scan_tile(group: Any, a: Any, op: Any, carry: Any, has_carry: Any, exclusive: Any, tile: Any) -> None:
    """Leave the scan of this group's part of `a` in `tile`."""
    kind, run = tile.dtype.type, len(tile) // group.get_local_range(0)
    # Repeating the last element fills the last tile, so every loop here has a fixed length and no checks.
    for row in range(run):
        position, index = _slot(group, row, tile)
        tile[position] = a[min(index, len(a) - 1)]
    kapi.group_barrier(group)
    first = group.get_local_id(0) * run
    total = kind(kapi.inclusive_scan_over_group(group, _run_total(tile, first, run, op, kind), op))
    earlier = kapi.shift_group_right(group, total)
    if not group.leader:
        carry, has_carry = kind(op(carry, earlier)) if has_carry else earlier, True
    _scan_run(tile, first, run, op, carry, has_carry, exclusive, tile)
    kapi.group_barrier(group)


@device_func
def _slot(group: Any, row: Any, tile: Any) -> Any:
    """The position in `tile` that this item copies in a row, and the index of that in the whole array."""
    position = row * group.get_local_range(0) + group.get_local_id(0)
    return position, group.get_group_id(0) * len(tile) + position


@device_func
def _take_in(total: Any, index: Any, a: Any, op: Any) -> Any:
    kind = total.dtype.type
    return kind(op(total, kind(a[index])))


@device_func
def _run_total(a: Any, first: Any, length: Any, op: Any, kind: Any) -> Any:
    total = kind(a[first])
    for offset in range(1, length):
        total = _take_in(total, first + offset, a, op)
    return total


@device_func
def _scan_run(
    a: Any, first: Any, length: Any, op: Any, carry: Any, has_carry: Any, exclusive: Any, out: Any
) -> None:
    total = _take_in(carry, first, a, op) if has_carry else carry.dtype.type(a[first])
    out[first] = carry if exclusive else total
    for offset in range(1, length):
        before, total = total, _take_in(total, first + offset, a, op)
        out[first + offset] = before if exclusive else total
