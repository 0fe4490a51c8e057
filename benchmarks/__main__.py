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
from typing import Any

from benchmarks import peers, report
from benchmarks.cases import CASES
from benchmarks.tools import TOOLS

Cases = dict[str, dict[str, Any]]


def main() -> int:
    options = _options()
    names = options.cases or list(CASES)
    default = ["syclone", "numba-cuda"] if options.device.startswith("cuda") else ["syclone", "numba", "dpex"]
    tools = options.tools or default
    stem = options.output / options.device.replace(":", "-")
    saved = Path(f"{stem}.json")
    kept: report.Results = json.loads(saved.read_text()) if saved.exists() else {}

    def is_reused(tool: str, name: str) -> bool:
        known = kept.get(tool, {}).get(name)
        if not options.reuse or tool in report.OURS or known is None:
            return False
        return "first" not in known or known.keys() >= CASES[name].sizes.keys() & options.sizes

    wanted = {tool: [name for name in names if not is_reused(tool, name)] for tool in tools}
    # The tools take turns, so that a drift in the machine's speed meets them all.
    runs = [{tool: _run(tool, wanted[tool], options) for tool in tools} for _ in range(options.runs)]
    for tool in tools:
        kept.setdefault(tool, {}).update({n: _median([run[tool][n] for run in runs]) for n in wanted[tool]})
    options.output.mkdir(parents=True, exist_ok=True)
    saved.write_text(json.dumps(kept, indent=1))

    results = {tool: {name: kept[tool][name] for name in names} for tool in tools}
    print(report.tables(results, names))
    if chart := report.chart(results, names, f"syclone on {options.device}"):
        Path(f"{stem}.svg").write_text(chart)
        print(f"\nThe chart is {stem}.svg")
    return any("failed" in case for tool in report.OURS for case in results.get(tool, {}).values())


def _options() -> argparse.Namespace:
    def among(known: Any) -> Any:
        def parse(text: str) -> list[str]:
            if unknown := [word for word in text.split(",") if word not in known]:
                raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
            return text.split(",")

        return parse

    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", type=among(CASES), help=f"all of these by default: {', '.join(CASES)}")
    add("--tools", type=among(TOOLS), help=f"{','.join(TOOLS)}; unchecked is syclone with boundscheck=False")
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


def _median(runs: list[dict[str, Any]]) -> dict[str, Any]:
    untimed = next((run for run in runs if "first" not in run), None)
    return untimed or {key: median(run[key] for run in runs) for key in runs[0]}


if __name__ == "__main__":
    sys.exit(main())
