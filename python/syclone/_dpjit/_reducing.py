"""The part of a kernel that every reduction shares. The native `Partials` lays out its launch and its buffer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from syclone import kernel_api as kapi
from syclone._kernel import device_func

DTYPES = tuple(map(np.dtype, "?bhilBHILefdFD"))
"""A reduction's type is reported as its position here."""
PARAMETERS = ("$across", "$height", "$width", "$partials")

_SLOT = 16
_OPERATORS = {
    "add": kapi.plus,
    "multiply": kapi.multiplies,
    "bitwise_and": kapi.bit_and,
    "bitwise_or": kapi.bit_or,
    "bitwise_xor": kapi.bit_xor,
    "minimum": kapi.minimum,
    "maximum": kapi.maximum,
}


def sweep(rank: int, body: Sequence[str], totals: Sequence[tuple[str, str]]) -> str:
    """Code that runs `body` for this item's share of the extents `$n0`..., with its indices in `$i0`....

    It then publishes each variable in `totals`, which also gives the name of its ufunc.
    """
    last = rank - 1
    lines = [
        "$group = $item.get_group()",
        f"$first = $group.get_group_id(0){' % $across' if last else ''} * $width",
        f"$end = $min($first + $width, $n{last})",
    ]
    columns = [
        "for $base in $range($first, $end, $item.get_local_range(0)):",
        f"    $i{last} = $base + $item.get_local_id(0)",
        f"    if $i{last} < $end:",
        *(f"        {line}" for line in body),
    ]
    if last:
        rows = " * ".join(f"$n{axis}" for axis in range(last))
        lines += [
            "$top = $group.get_group_id(0) // $across * $height",
            f"for $row in $range($top, $min($top + $height, {rows})):",
        ]
        columns = [f"    {line}" for line in (*unravel("$row", last), *columns)]
    published = [f"$publish($group, $partials[{n}], {total}, ${op})" for n, (total, op) in enumerate(totals)]
    return "\n".join([*lines, *columns, *published])


def unravel(linear: str, rank: int) -> list[str]:
    """Lines that take an index over the first `rank` extents apart."""
    steps = [f"$i0, $i{axis} = $i0 // $n{axis}, $i0 % $n{axis}" for axis in range(rank - 1, 0, -1)]
    return [f"$i0 = {linear}", *steps]


def combine(ufunc: str, row: np.ndarray[Any, Any], dtype: np.dtype[Any]) -> Any:
    """Combines the groups' results."""
    with np.errstate(all="ignore"):
        return getattr(np, ufunc).reduce(row[2:].view(dtype)[:: _SLOT // dtype.itemsize], dtype=dtype)


@device_func
def _bits(x: Any) -> Any:
    if x.dtype.kind != "f":
        return np.uint64(x)
    return np.uint64(
        x.view(np.uint64 if x.dtype.itemsize == 8 else np.uint32 if x.dtype.itemsize == 4 else np.uint16)
    )


@device_func
def _publish(group: Any, row: Any, value: Any, operator: Any) -> None:
    if isinstance(value, float):
        value = float(value)
    elif isinstance(value, complex):
        value = np.complex128(value)
    elif isinstance(value, int) and not isinstance(value, (np.integer, np.bool_)):
        value = np.int64(value)
    total = kapi.reduce_over_group(group, value, operator)
    if group.leader:
        slot = 2 + 2 * group.get_group_id(0)
        if isinstance(value, np.complex128):
            row[slot], row[slot + 1] = _bits(total.real), _bits(total.imag)
        elif isinstance(value, np.complex64):
            row[slot] = _bits(total.real) | _bits(total.imag) << 32
        else:
            row[slot] = _bits(value.dtype.type(total))
        if group.get_group_id(0) == 0:
            for code, dtype in enumerate(DTYPES):
                if value.dtype == dtype:
                    row[0] = code


HELPERS = {"range": range, "min": min, "publish": _publish, **_OPERATORS}
"""What the code from `sweep` calls."""
