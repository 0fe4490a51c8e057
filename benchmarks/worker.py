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
from functools import partial
from typing import Any

import numpy as np

from benchmarks.algorithms import ALGORITHMS, SIZES, SORTS
from benchmarks.cases import CASES, Problem
from benchmarks.ports import Inexpressible
from benchmarks.programs import PROGRAMS, decorated
from benchmarks.tools import LIBRARIES, TOOLS, Library, Tool

SAMPLES = 9
SHORTEST_SAMPLE = 2e-3
LONGEST_SAMPLE = 0.5


def main(tool_name: str, device: str, sizes: str, *names: str) -> None:
    warnings.simplefilter("ignore")
    tool: Any = {**TOOLS, **LIBRARIES}[tool_name](device)
    for name in names:
        known = getattr({**CASES, **PROGRAMS}.get(name), "sizes", SIZES)
        if device.startswith("cuda") and "gpu" in known:
            known = {**known, "large": known["gpu"]}
        wanted = {size: known[size] for size in sizes.split(",") if size in known}
        try:
            if name in PROGRAMS:
                result = _measure_program(tool, tool_name, name, wanted)
            else:
                result = (_measure_kernel if name in CASES else _measure_algorithm)(
                    tool, name, wanted or known
                )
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
    """The median time of a call. Short calls are timed in batches, and very long ones only twice."""
    trial = min(seconds(call), seconds(call))
    if trial > LONGEST_SAMPLE:
        return trial
    return statistics.median(seconds(call, max(1, int(SHORTEST_SAMPLE / trial))) for _ in range(SAMPLES))


def agrees(found: np.ndarray, expected: np.ndarray) -> bool:
    if expected.dtype.kind in "biu":
        return np.array_equal(found, expected)
    tolerance = 1e-4 if expected.dtype == np.float32 else 1e-9
    return found.shape == expected.shape and np.allclose(found, expected, tolerance, tolerance / 100)


def _measure_program(tool: Any, tool_name: str, name: str, sizes: dict[str, int]) -> dict[str, Any]:
    program, result = PROGRAMS[name], {}
    for size, n in sorted(sizes.items(), key=lambda entry: -entry[1]):
        function = decorated(program, tool_name)
        expected = np.asarray((program.reference or program.function)(*program.inputs(n)))
        call = partial(function, *map(tool.place, program.inputs(n)))
        first = seconds(call)
        result[size] = steady_seconds(call)
        result.setdefault("first", first - result[size])
        if not agrees(tool.fetch(call()), expected):
            raise AssertionError(f"the result for a size of {n} differs from NumPy's")
    return result


def _measure_algorithm(library: Library, name: str, sizes: dict[str, int]) -> dict[str, Any]:
    algorithm, result = {**ALGORITHMS, **SORTS}[name], {}
    for size, n in sizes.items():
        inputs = algorithm.inputs(n)
        call = partial(library.call, algorithm, *map(library.place, inputs))
        found = library.fetch(call())
        if not (
            _is_sorted(name, inputs[0], found)
            if name in SORTS
            else agrees(found, algorithm.theirs(np, *inputs))
        ):
            raise AssertionError(f"the result for {n} elements is wrong")
        result[size] = steady_seconds(call)
    return result


def _is_sorted(name: str, a: np.ndarray, found: np.ndarray) -> bool:
    """Checks the order itself, because NumPy's stable sort takes a minute at the largest size."""
    if name == "sort":
        return np.array_equal(found, np.sort(a))
    steps = np.diff(a[found])
    return found.shape == a.shape and bool(((steps > 0) | ((steps == 0) & (np.diff(found) > 0))).all())


def _measure_kernel(tool: Tool, name: str, sizes: dict[str, int]) -> dict[str, Any]:
    """The seconds at each size, and those that the first call spent compiling."""
    result = {}
    # The largest size is first, because a large launch may cost more to compile.
    for size, n in sorted(sizes.items(), key=lambda entry: -entry[1]):
        problem = CASES[name].make(n)
        # Each size has a kernel of its own, so that none gains from code that was tuned for another.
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
