"""Measures one tool, in that tool's environment, and prints a line of JSON for each case.

usage: python -m benchmarks.worker TOOL DEVICE SIZE,... CASE ...
"""

from __future__ import annotations

import json
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.cases import CASES, Problem
from benchmarks.ports import Inexpressible
from benchmarks.tools import TOOLS, Tool

SAMPLES = 9
SHORTEST_SAMPLE = 2e-3


def main(tool_name: str, device: str, sizes: str, *names: str) -> None:
    warnings.simplefilter("ignore")
    tool = TOOLS[tool_name](device)
    for name in names:
        known = CASES[name].sizes
        if device.startswith("cuda") and "gpu" in known:
            known = {**known, "large": known["gpu"]}
        wanted = {size: known[size] for size in sizes.split(",") if size in known}
        try:
            result = _measure(tool, name, wanted or known)
        except Inexpressible as reason:
            result = {"absent": str(reason)}
        except Exception as error:  # noqa: BLE001 - one failure must not cost the other rows.
            result = {"failed": f"{type(error).__name__}: {error}"}
        print(json.dumps(result), flush=True)


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def steady_seconds(call: Callable[[], object]) -> float:
    """The median time of a call. Short calls are timed in batches."""
    repeats = max(1, int(SHORTEST_SAMPLE / min(seconds(call), seconds(call))))
    return statistics.median(seconds(call, repeats) for _ in range(SAMPLES))


def agrees(found: np.ndarray, expected: np.ndarray) -> bool:
    if expected.dtype.kind in "biu":
        return np.array_equal(found, expected)
    tolerance = 1e-4 if expected.dtype == np.float32 else 1e-9
    return found.shape == expected.shape and np.allclose(found, expected, tolerance, tolerance / 100)


def _measure(tool: Tool, name: str, sizes: dict[str, int]) -> dict[str, Any]:
    """The seconds at each size, and those that the first call spent compiling."""
    result, kernel = {}, None
    # The largest size is first, because a large launch may cost more to compile.
    for size, n in sorted(sizes.items(), key=lambda entry: -entry[1]):
        problem = CASES[name].make(n)
        decorating = 0.0
        if kernel is None:
            decorate = tool.define(name, problem)
            start = time.perf_counter()
            kernel = decorate()
            decorating = time.perf_counter() - start
        launch, first = _checked_launch(tool, kernel, problem)
        result[size] = steady_seconds(launch)
        result.setdefault("first", decorating + first - result[size])
        _checked_launch(tool, kernel, problem)
    return result


def _checked_launch(tool: Tool, kernel: Any, problem: Problem) -> tuple[Callable[[], object], float]:
    arguments = [tool.place(a) if isinstance(a, np.ndarray) else a for a in problem.arguments()]
    launch = tool.launcher(kernel, problem, arguments)
    taken = seconds(launch)
    if not agrees(tool.fetch(arguments[-1]), problem.expected):
        raise AssertionError(f"the result over {problem.items} differs from NumPy's")
    return launch, taken


if __name__ == "__main__":
    main(*sys.argv[1:])
