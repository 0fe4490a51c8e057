"""Turns measurements into Markdown tables and an SVG chart."""

from __future__ import annotations

import math
from statistics import geometric_mean, median
from typing import Any

Results = dict[str, dict[str, dict[str, Any]]]
"""By tool and then by case: the seconds for "small", "large" and "first", or "absent" or "failed"."""

OURS = ("syclone", "unchecked")
_UNITS = {"large": ("ms", 1e3), "small": ("µs", 1e6), "first": ("ms", 1e3)}


def tables(results: Results, names: list[str]) -> str:
    """A table for each size, one for the overheads, and a note for each failure."""
    kernels = [name for name in names if name != "empty"]
    parts = []
    for size in ("large", "small"):
        rows = {name: _times(results, name, size) for name in kernels}
        if rows := {name: times for name, times in rows.items() if times}:
            scaled = {name: _scaled(times, size) for name, times in rows.items()}
            parts.append(_table(f"{size}, {_UNITS[size][0]}", list(results), scaled, summarise=True))
    firsts = {tool: [c["first"] for c in cases.values() if "first" in c] for tool, cases in results.items()}
    overheads = {
        "empty launch, µs": _scaled(_times(results, "empty", "small"), "small"),
        "median first call, ms": _scaled({tool: median(t) for tool, t in firsts.items() if t}, "first"),
    }
    if overheads := {name: times for name, times in overheads.items() if times}:
        parts.append(_table("", list(results), overheads, summarise=False))
    for tool, cases in results.items():
        failures = {name: case["failed"] for name, case in cases.items() if "failed" in case}
        parts += [f"{tool} failed on {name}: {why.splitlines()[0]}" for name, why in failures.items()]
    return "\n\n".join(parts)


def chart(results: Results, names: list[str], title: str) -> str | None:
    """Bars of syclone's speed over the fastest peer's, on a log scale. `None` if nothing compares."""
    ratios = {n: {size: _ratio(_times(results, n, size)) for size in ("large", "small")} for n in names}
    drawn = [ratio for row in ratios.values() for ratio in row.values() if ratio]
    if not drawn:
        return None
    low, high = min(-1, math.floor(math.log2(min(drawn)))), max(1, math.ceil(math.log2(max(drawn))))
    bottom = 56 + 24 * len(names)
    colours = {"large": "#1f5fa8", "small": "#9cc0e7"}

    def x(ratio: float) -> float:
        return round(110 + 560 * (math.log2(ratio) - low) / (high - low), 1)

    shapes = [f'<text x="10" y="20" font-weight="bold">{title}: speed over the fastest peer</text>']
    for column, (size, colour) in enumerate(colours.items()):
        shapes.append(f'<text x="{110 + 90 * column}" y="42"><tspan fill="{colour}">■</tspan> {size}</text>')
    for tick in (2.0**power for power in range(low, high + 1)):
        shapes.append(f'<path d="M{x(tick)} 50V{bottom}" stroke="{"#000" if tick == 1 else "#ddd"}"/>')
        shapes.append(f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick:.3g}x</text>')
    for row, name in enumerate(sorted(names, key=lambda name: -(ratios[name]["large"] or 0))):
        top = 56 + 24 * row
        shapes.append(f'<text x="100" y="{top + 13}" text-anchor="end">{name}</text>')
        for y, (size, ratio) in zip((top + 4, top + 13), ratios[name].items(), strict=True):
            if ratio:
                shapes.append(f'<path d="M{x(1)} {y}H{x(ratio)}" stroke="{colours[size]}" stroke-width="8"/>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 {bottom + 26}" font-size="12"'
    paper = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([f'{head} font-family="sans-serif">', paper, *shapes, "</svg>\n"])


def _times(results: Results, name: str, size: str) -> dict[str, float]:
    return {tool: cases[name][size] for tool, cases in results.items() if size in cases.get(name, {})}


def _scaled(times: dict[str, float], size: str) -> dict[str, float]:
    return {tool: seconds * _UNITS[size][1] for tool, seconds in times.items()}


def _ratio(times: dict[str, float]) -> float | None:
    peers = [time for tool, time in times.items() if tool not in OURS]
    return min(peers) / times["syclone"] if peers and "syclone" in times else None


def _checks(times: dict[str, float]) -> float | None:
    return times["syclone"] / times["unchecked"] if times.keys() >= set(OURS) else None


def _table(corner: str, tools: list[str], rows: dict[str, dict[str, float]], *, summarise: bool) -> str:
    lines = [[corner, *tools]]
    for name, times in rows.items():
        lines.append([name, *(_figure(times[tool]) if tool in times else "-" for tool in tools)])
    if summarise:
        lines.append(["geometric mean", *[""] * len(tools)])
    for heading, measure, show in (
        ("over the fastest peer", _ratio, "{:.2f}x".format),
        ("cost of checks", _checks, lambda ratio: f"{ratio - 1:+.0%}"),
    ):
        values = [measure(times) for times in rows.values()]
        if known := [value for value in values if value]:
            cells = [heading, *(show(v) if v else "-" for v in values), show(geometric_mean(known))]
            for line, cell in zip(lines, cells, strict=False):
                line.append(cell)
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    padded = [[line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def _figure(value: float) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
