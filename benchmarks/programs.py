"""The functions that `@dpjit` and Numba's `parallel=True` are timed on. Both get the same text.

Each returns its result. Undecorated, they are also the reference, and what CuPy runs.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import uniform
from benchmarks.ports import Inexpressible

prange = range


class Program(NamedTuple):
    function: Any
    inputs: Callable[[int], list[Any]]
    sizes: dict[str, int]
    reference: Callable[..., Any] | None
    """For a loop, which Python itself would take too long over."""


PROGRAMS: dict[str, Program] = {}
_VECTORS = {"small": 2000, "large": 4_000_000, "gpu": 64_000_000}


def decorated(program: Program, tool: str) -> Any:
    """The program as `tool` runs it."""
    if tool == "cupy":
        import cupy

        if program.reference:
            raise Inexpressible("CuPy has no loops")
        return lambda *args: (program.function(*args), cupy.cuda.Stream.null.synchronize())[0]
    package = __import__(tool)
    function = FunctionType(program.function.__code__, {**globals(), "prange": package.prange})
    return (
        package.njit(function, parallel=True, error_model="numpy")
        if tool == "numba"
        else package.dpjit(function)
    )


def _program(inputs: Any, sizes: dict[str, int], reference: Any = None) -> Any:
    return lambda function: PROGRAMS.update({function.__name__: Program(function, inputs, sizes, reference)})


def _vectors(count: int) -> Callable[[int], list[Any]]:
    return lambda n: [uniform(n, np.float64, seed) + 0.5 for seed in range(count)]


@_program(_vectors(1), _VECTORS, lambda a: a.var() + np.ptp(a))
def moments(a):
    total, squares, low, high = 0.0, 0.0, math.inf, -math.inf
    for i in prange(len(a)):
        total += a[i]
        squares += a[i] * a[i]
        low = min(low, a[i])
        high = max(high, a[i])
    return squares / len(a) - (total / len(a)) ** 2 + high - low


def _potentials(x, y, z, out):
    points = np.stack([x, y, z], 1)
    return np.array([(1 / np.sqrt(((points - point) ** 2).sum(1) + 0.01)).sum() for point in points])


@_program(_vectors(4), {"small": 64, "large": 3000}, _potentials)
def potentials(x, y, z, out):
    for i in prange(len(x)):
        total = 0.0
        for j in range(len(x)):
            total += 1 / math.sqrt((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2 + 0.01)
        out[i] = total
    return out


@_program(
    lambda n: [uniform((n, 3), np.float64), np.zeros((n, n))],
    {"small": 48, "large": 2000},
    lambda points, out: np.sqrt(((points[:, None] - points) ** 2).sum(2)),
)
def distances(points, out):
    for i in prange(len(points)):
        for j in prange(len(points)):
            total = 0.0
            for k in range(points.shape[1]):
                total += (points[i, k] - points[j, k]) ** 2
            out[i, j] = math.sqrt(total)
    return out


@_program(_vectors(3), _VECTORS)
def leapfrog(x, v, force):
    return x + v * 0.01 + force * (0.5 * 0.01 * 0.01)


@_program(_vectors(3), _VECTORS)
def gaussian(x, mean, width):
    return np.exp(-0.5 * ((x - mean) / width) ** 2) / (width * 2.5066282746310002)


@_program(_vectors(2), _VECTORS)
def huber(a, b):
    return np.where(np.abs(a - b) < 0.25, 0.5 * (a - b) ** 2, 0.25 * (np.abs(a - b) - 0.125)).sum()


@_program(
    lambda n: [uniform((n, n), np.float64), np.zeros((n, n))], {"small": 48, "large": 2000, "gpu": 8000}
)
def relax(u, out):
    out[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return out


@_program(lambda n: [uniform((n, n), np.float64), *_vectors(2)(n)], {"small": 48, "large": 2000, "gpu": 8000})
def standardise(table, mean, deviation):
    return np.maximum((table - mean) / deviation, -0.5)
