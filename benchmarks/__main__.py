"""Times syclone beside its peers, checks every result against NumPy, and prints tables."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks import peers, report
from benchmarks.algorithms import ALGORITHMS, SORTS
from benchmarks.cases import CASES
from benchmarks.programs import PROGRAMS
from benchmarks.tools import LIBRARIES, TOOLS

Cases = dict[str, dict[str, Any]]


class Suite(NamedTuple):
    cases: list[str]
    tools: list[str]
    cpu_peers: list[str]
    cuda_peers: list[str]


SUITES = {
    "kernels": Suite([*CASES], [*TOOLS], ["numba", "dpex"], ["numba-cuda"]),
    "dpjit": Suite([*PROGRAMS], ["syclone", "numba", "cupy"], ["numba"], ["cupy"]),
    "algorithms": Suite([*ALGORITHMS], [*LIBRARIES], ["numpy"], ["cupy"]),
    "sorts": Suite([*SORTS], [*LIBRARIES], ["numpy"], ["cupy"]),
}


def main() -> int:
    options, failed = _options(), False
    for title, suite in SUITES.items():
        names = [name for name in suite.cases if not options.cases or {name, title} & {*options.cases}]
        usual = ["syclone", *(suite.cuda_peers if options.device.startswith("cuda") else suite.cpu_peers)]
        tools = [tool for tool in options.tools or usual if tool in suite.tools]
        if not (names and tools):
            continue
        stem = options.output / f"{title}-{options.device.replace(':', '-')}"
        results = _measure(names, tools, options, Path(f"{stem}.json"))
        print(f"## {title}\n\n{report.tables(results, names)}\n")
        if chart := report.chart(results, names, f"syclone's {title} on {options.device}"):
            Path(f"{stem}.svg").write_text(chart)
            print(f"The chart is {stem}.svg\n", flush=True)
        failed |= any("failed" in case for tool in report.OURS for case in results.get(tool, {}).values())
    return failed


def _measure(names: list[str], tools: list[str], options: argparse.Namespace, saved: Path) -> report.Results:
    """Times what is not reused, and adds that to the file of saved times."""
    kept: report.Results = json.loads(saved.read_text()) if saved.exists() else {}

    def is_reused(tool: str, name: str) -> bool:
        known = kept.get(tool, {}).get(name)
        if not options.reuse or tool in report.OURS or known is None:
            return False
        return name == "empty" or _is_untimed(known) or known.keys() >= {*options.sizes}

    wanted = {tool: [name for name in names if not is_reused(tool, name)] for tool in tools}
    # The tools take turns, so that a drift in the machine's speed meets them all.
    runs = [{tool: _run(tool, wanted[tool], options) for tool in tools} for _ in range(options.runs)]
    for tool in tools:
        kept.setdefault(tool, {}).update({n: _median([run[tool][n] for run in runs]) for n in wanted[tool]})
    options.output.mkdir(parents=True, exist_ok=True)
    saved.write_text(json.dumps(kept, indent=1))
    return {tool: {name: kept[tool][name] for name in names} for tool in tools}


def _options() -> argparse.Namespace:
    def among(known: Any) -> Any:
        def parse(text: str) -> list[str]:
            if unknown := [word for word in text.split(",") if word not in known]:
                raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
            return text.split(",")

        return parse

    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    cases, tools = [*SUITES, *CASES, *PROGRAMS, *ALGORITHMS, *SORTS], {**TOOLS, **LIBRARIES}
    add("cases", nargs="*", type=among(cases), help=f"all by default: {', '.join(cases)}")
    add("--tools", type=among(tools), help=f"{','.join(tools)}; unchecked is syclone with boundscheck=False")
    add("--device", default="native_cpu", help="syclone's device, such as opencl:cpu or cuda:gpu")
    add("--sizes", type=among(["small", "large"]), default=["small", "large"], help="small,large")
    add("--runs", type=int, default=1, choices=range(1, 100), metavar="N", help="take medians of N runs")
    add("--reuse", action="store_true", help="take the peers' times from earlier runs where there are any")
    add("--output", type=Path, default=peers.ROOT / "benchmarks/results", help="for the times and the chart")
    options = parser.parse_args()
    options.cases = [name for names in options.cases for name in names]
    return options


def _run(tool: str, names: list[str], options: argparse.Namespace) -> Cases:
    """Measures in a process with cold caches. A case that kills it fails, and another process goes on."""
    found: Cases = {}
    while left := [name for name in names if name not in found]:
        python, variables = peers.interpreter(tool)
        print(f"measuring {tool}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as cold:
            caches = dict.fromkeys(["SYCLONE_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"], cold)
            worker = subprocess.run(
                [python, "-m", "benchmarks.worker", tool, options.device, ",".join(options.sizes), *left],
                # Idle BLAS threads spin for a while after a reference result, and would take the cores.
                env={**os.environ, **variables, **caches, "OPENBLAS_NUM_THREADS": "1"},
                cwd=peers.ROOT,
                stdout=subprocess.PIPE,
                text=True,
                check=False,
            )
        reports = [json.loads(line) for line in worker.stdout.splitlines() if line.startswith("{")]
        death = {"failed": f"the process ended with status {worker.returncode}"}
        found.update(zip(left, [*reports, death], strict=False))
    return found


def _is_untimed(case: dict[str, Any]) -> bool:
    return "absent" in case or "failed" in case


def _median(runs: list[dict[str, Any]]) -> dict[str, Any]:
    untimed = next(filter(_is_untimed, runs), None)
    return untimed or {key: median(run[key] for run in runs) for key in runs[0]}


if __name__ == "__main__":
    sys.exit(main())
