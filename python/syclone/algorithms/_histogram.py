"""`histogram`. The compiler gives each thread, or each block, its own copy of the counts."""

from __future__ import annotations

from typing import Any

import numpy as np

from syclone import kernel_api as kapi
from syclone._kernel import device_func, kernel
from syclone._native import Range, call_kernel
from syclone.algorithms._place import Place, require_real
from syclone.algorithms._reductions import reduce

# With more bins than this, float32 arithmetic may miss the right one by more than one.
_MOST_ESTIMATED = 1 << 20


def histogram(a: Any, bins: Any = 10, range: Any = None) -> tuple[Any, Any]:
    """Return the int64 count of the elements in each bin, and the bins' edges, as `numpy.histogram` does.

    `bins` is a sequence of edges, or the number of equal bins in `range`. That defaults to the least and
    the greatest element. The last bin includes its upper edge.
    """
    place = Place(a)
    a = place.input
    require_real(a.dtype, "histogram")
    if isinstance(bins, str):
        raise TypeError("`bins` is a number or a sequence of edges")
    is_even = np.ndim(bins) == 0
    needs_limits = is_even and range is None and len(a) > 0
    limits = [reduce(a, kapi.minimum), reduce(a, kapi.maximum)] if needs_limits else []
    edges = np.histogram_bin_edges(np.array(limits, a.dtype), bins, range)
    counts = place.bring(np.zeros(len(edges) - 1, np.int64))
    if len(counts) > 0:
        compared = edges.astype(np.result_type(edges, a.dtype))
        scale = _scale(edges) if is_even else None
        call_kernel(_count, Range(len(a)), a, place.bring(compared), scale, counts)
    return counts, place.bring(edges)


def _scale(edges: Any) -> Any:
    """The bins in a unit of length, or `None` where that would not place an element well enough."""
    with np.errstate(all="ignore"):
        scale = edges.dtype.type(len(edges) - 1) / (edges[-1] - edges[0])
    is_precise = edges.itemsize > 2 and len(edges) <= _MOST_ESTIMATED
    return scale if is_precise and np.finfo(edges.dtype).tiny <= scale < np.inf else None


@kernel
def _count(item: Any, a: Any, edges: Any, scale: Any, counts: Any) -> None:
    x = edges.dtype.type(a[item.get_id(0)])
    if edges[0] <= x <= edges[-1]:
        number = _search(x, edges) if scale is None else _estimate(x, edges, scale)
        kapi.AtomicRef(counts, number).fetch_add(1)


@device_func
def _estimate(x: Any, edges: Any, scale: Any) -> Any:
    last = len(edges) - 2
    guess: Any = max(0, min(np.int32((x - edges[0]) * scale), last))
    # Rounding can put an element that is next to an edge on the wrong side of it.
    return max(0, min(guess - (x < edges[guess]) + (x >= edges[guess + 1]), last))


@device_func
def _search(x: Any, edges: Any) -> Any:
    first, count = 0, len(edges) - 1
    while count > 1:
        half = count // 2
        if x >= edges[first + half]:
            first += half
        count -= half
    return first
