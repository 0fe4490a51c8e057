"""The calls of `syclone.algorithms` that are timed, each with its equivalent in NumPy and CuPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import integers, uniform

SIZES = {"small": 1000, "large": 16_000_000, "gpu": 256_000_000}


class Algorithm(NamedTuple):
    inputs: Callable[[int], list[np.ndarray]]
    # These two take the module and then the inputs.
    ours: Callable[..., Any]
    theirs: Callable[..., Any]


def _steps(n: int) -> list[np.ndarray]:
    """Small whole floats, whose sums are exact in any order."""
    return [(integers(n, 17, np.int8) - 8).astype(np.float32)]


def _fractions(n: int) -> list[np.ndarray]:
    return [uniform(n)]


ALGORITHMS = {
    "reduce": Algorithm(_steps, lambda sy, a: sy.reduce(a), lambda xp, a: a.sum()),
    "scan": Algorithm(_steps, lambda sy, a: sy.scan(a), lambda xp, a: a.cumsum()),
    "argmin": Algorithm(_fractions, lambda sy, a: sy.argmin(a), lambda xp, a: a.argmin()),
    "histogram": Algorithm(
        _fractions,
        lambda sy, a: sy.histogram(a, 256, (0, 1))[0],
        lambda xp, a: xp.histogram(a, 256, (0, 1))[0],
    ),
    "compact": Algorithm(
        lambda n: [uniform(n), integers(n, 2, np.bool_, seed=1)],
        lambda sy, a, keep: sy.compact(a, keep),
        lambda xp, a, keep: a[keep],
    ),
}
SORTS = {
    "sort": Algorithm(_fractions, lambda sy, a: sy.sort(a), lambda xp, a: xp.sort(a)),
    "argsort": Algorithm(_fractions, lambda sy, a: sy.argsort(a), lambda xp, a: xp.argsort(a, kind="stable")),
}
