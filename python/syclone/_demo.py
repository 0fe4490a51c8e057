"""`python -m syclone demo`: runs a few kernels on every device, and checks them against NumPy."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import syclone as sy
from syclone import kernel_api as kapi
from syclone._kernel import Kernel
from syclone.runtime import SyclDevice, get_devices

_REPEATS = 10
_TILE = 16
_GROUP = 256


@sy.kernel
def saxpy(item: kapi.Item, scale: float, x: Any, y: Any, out: Any) -> None:
    i = item.get_id(0)
    out[i] = scale * x[i] + y[i]


@sy.device_func
def logistic(x: float) -> float:
    return 1 / (1 + math.exp(-x))


@sy.kernel
def silu(item: kapi.Item, x: Any, out: Any) -> None:
    i = item.get_id(0)
    out[i] = x[i] * logistic(x[i])


@sy.kernel
def block_sums(item: kapi.NdItem, x: Any, partial: Any, out: Any) -> None:
    group, me = item.get_group(), item.get_local_id(0)
    partial[me] = x[item.get_global_id(0)]
    width = _GROUP // 2
    while width > 0:
        kapi.group_barrier(group)
        if me < width:
            partial[me] += partial[me + width]
        width //= 2
    if me == 0:
        out[group.get_group_id(0)] = partial[0]


@sy.kernel
def tiled_matmul(item: kapi.NdItem, a: Any, b: Any, a_tile: Any, b_tile: Any, out: Any) -> None:
    row, column = item.get_global_id(0), item.get_global_id(1)
    i, j = item.get_local_id(0), item.get_local_id(1)
    total = out.dtype.type(0)
    for start in range(0, a.shape[1], _TILE):
        a_tile[i, j] = a[row, start + j]
        b_tile[i, j] = b[start + i, column]
        kapi.group_barrier(item.get_group())
        for k in range(_TILE):
            total += a_tile[i, k] * b_tile[k, j]
        kapi.group_barrier(item.get_group())
    out[row, column] = total


@sy.kernel
def histogram(item: kapi.Item, x: Any, counts: Any) -> None:
    kapi.AtomicRef(counts, int(x[item.get_id(0)] * len(counts))).fetch_add(1)


class _Case(NamedTuple):
    kernel: Kernel
    index_space: sy.Range | sy.NdRange
    inputs: tuple[object, ...]
    expected: np.ndarray[Any, Any]


def main() -> int:
    """Prints a table for each device. Returns 0 if every result is right, and otherwise 1."""
    cases = list(_cases())
    results = []
    for device in get_devices():
        print(f"\n{device.filter_string}: {device.name}")
        print(
            f"  {'kernel':<14}{'first call':>12}{'warm call':>12}{'hits':>6}{'compiles':>10}{'from disk':>11}  result"
        )
        results += [_run(case, device) for case in cases]
    return 0 if all(results) else 1


def _cases() -> Iterator[_Case]:
    random = np.random.default_rng(0)
    n, side = 1 << 20, 256
    x, y = random.random((2, n), dtype=np.float32)
    a, b = random.random((2, side, side), dtype=np.float32)
    tile = kapi.LocalAccessor((_TILE, _TILE), np.float32)
    partial = kapi.LocalAccessor(_GROUP, np.float32)
    yield _Case(saxpy, sy.Range(n), (2.5, x, y), 2.5 * x + y)
    yield _Case(silu, sy.Range(n), (x,), x / (1 + np.exp(-x)))
    yield _Case(block_sums, sy.NdRange((n,), (_GROUP,)), (x, partial), x.reshape(-1, _GROUP).sum(axis=1))
    yield _Case(tiled_matmul, sy.NdRange(a.shape, (_TILE, _TILE)), (a, b, tile, tile), a @ b)
    yield _Case(histogram, sy.Range(n), (x,), np.bincount((x * 64).astype(np.int32)).astype(np.int32))


def _run(case: _Case, device: SyclDevice) -> bool:
    kernel, index_space, inputs, expected = case
    out = sy.zeros(expected.shape, expected.dtype, device=device)
    args = [sy.asarray(each, device=device) if isinstance(each, np.ndarray) else each for each in inputs]

    def launch() -> float:
        start = time.perf_counter()
        sy.call_kernel(kernel, index_space, *args, out)
        return 1e3 * (time.perf_counter() - start)

    kernel.cache_clear()
    first = launch()
    right = np.allclose(sy.asnumpy(out), expected, rtol=1e-4, atol=0)
    warm = min(launch() for _ in range(_REPEATS))
    hits, _, disk_hits, compiles = kernel.cache_info()
    verdict = "matches NumPy" if right else "WRONG"
    print(
        f"  {kernel.__name__:<14}{first:>9.2f} ms{warm:>9.3f} ms{hits:>6}{compiles:>10}{disk_hits:>11}  {verdict}"
    )
    return right
