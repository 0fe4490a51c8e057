"""Times a launch of 32 items on an NVIDIA GPU, on each library's arrays and beside CuPy's `RawKernel`.

usage: python -m benchmarks.launches   (needs CuPy and PyTorch)
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import cupy
import numpy as np
import torch

import syclone as sy
from benchmarks import kernels
from benchmarks.worker import seconds

ITEMS, LAUNCHES, ROUNDS = 32, 2000, 31
SOURCE = """extern "C" __global__ void add(float *a, float *b, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = a[i] + b[i];
}"""

Launch = Callable[[], object]


def main() -> None:
    arrays = {
        "syclone": [sy.ones(ITEMS, np.float32, device="cuda:gpu") for _ in range(3)],
        "PyTorch": [torch.ones(ITEMS, device="cuda") for _ in range(3)],
        "CuPy": [cupy.ones(ITEMS, np.float32) for _ in range(3)],
    }
    rows = {name: _ours(each) for name, each in arrays.items()} | {"RawKernel": _raw(arrays["CuPy"])}
    times: dict[Launch, list[float]] = {launch: [] for row in rows.values() for launch in row}
    # They take turns, so that a drift in the machine's speed meets them all.
    for _ in range(ROUNDS):
        for launch, samples in times.items():
            samples.append(seconds(launch, LAUNCHES))
            cupy.cuda.Device().synchronize()
    print("| µs | With the wait | Without |\n|---|--:|--:|")
    for name, row in rows.items():
        print(f"| {name} |", *(f"{median(times[launch]) * 1e6:.2f} |" for launch in row))


def _ours(arrays: list[Any]) -> tuple[Launch, Launch]:
    launch = sy.kernel(kernels.empty), sy.Range(ITEMS)
    return partial(sy.call_kernel, *launch, *arrays), partial(sy.call_kernel_async, *launch, (), *arrays)


def _raw(arrays: list[Any]) -> tuple[Launch, Launch]:
    launch = partial(cupy.RawKernel(SOURCE, "add"), (1,), (ITEMS,), tuple(arrays))
    wait = cupy.cuda.Stream.null.synchronize
    return lambda: (launch(), wait()), launch


if __name__ == "__main__":
    main()
