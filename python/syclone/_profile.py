"""`profile`: presents what the native module records, as a table and as a trace."""

import os
from typing import Any, NamedTuple, Self

from syclone._native import Recording
from syclone.errors import InvalidValueError

_HEADINGS = ("kernel", "device", "compile", "launches", "device time", "each", "copied", "copy time")
_NO_KERNEL = "(array copies)"


class Row(NamedTuple):
    """The totals of one kernel on one device. Times are in seconds."""

    kernel: str | None
    """Its name, or `None` for the copies that belong to no launch."""
    location: str | None
    """Where it is defined, as `file:line`."""
    device: str
    compile_time: float
    """Typing, and building code or loading it from disk."""
    launches: int
    device_time: float
    """From handing each launch to the device until it was seen to be over."""
    copied_bytes: int
    copy_time: float


class profile:
    """Records the compiles, launches and copies of every thread: `with sy.profile() as p:`.

    After the block, `print(p)` shows a table, `p.rows` holds its numbers, and `p.save_trace(path)`
    writes a timeline. Inside the block, each asynchronous launch is waited for, so as to time it.
    """

    def __init__(self) -> None:
        self._recording: Recording | None = None
        self._rows: list[Row] = []
        self._spans: list[tuple[int, str, int, int, int, str]] = []
        self._left_out = 0

    def __enter__(self) -> Self:
        self._require_closed()
        self._recording = Recording()
        return self

    def __exit__(self, *exception: object) -> None:
        recording, self._recording = self._recording, None
        if recording is not None:
            rows, self._spans, self._left_out = recording.finish()
            self._rows = list(map(Row._make, rows))

    @property
    def rows(self) -> list[Row]:
        """A row for each kernel and device, the one with the most device and copy time first."""
        self._require_closed()
        return sorted(self._rows, key=lambda row: -(row.device_time + row.copy_time))

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a timeline in Chrome's JSON trace format, which Perfetto opens."""
        import json

        self._require_closed()
        trace = {
            "traceEvents": [self._event(*span) for span in self._spans],
            "otherData": {"spans left out": self._left_out},
        }
        with open(path, "w", encoding="utf-8") as file:
            file.write(json.dumps(trace))

    def __repr__(self) -> str:
        if self._recording is not None:
            return "<profile, still recording>"
        table = [_HEADINGS, *map(_cells, self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        formats = [f"{'<' if column < 2 else '>'}{width}" for column, width in enumerate(widths)]
        return "\n".join("  ".join(map(format, cells, formats)) for cells in table)

    def _event(self, row: int, step: str, thread: int, start: int, length: int, detail: str) -> Any:
        kernel, location, device, *_ = self._rows[row]
        details = {"device": device, "defined at": location, "size": detail}
        return {
            "name": kernel if step == "run" else f"{step} {kernel or 'array'}",
            "cat": step,
            "ph": "X",
            "pid": os.getpid(),
            "tid": thread,
            "ts": start / 1e3,
            "dur": length / 1e3,
            "args": {name: value for name, value in details.items() if value},
        }

    def _require_closed(self) -> None:
        if self._recording is not None:
            raise InvalidValueError("this profile is still recording: use it after its `with` block")


def _cells(row: Row) -> tuple[str, ...]:
    return (
        row.kernel or _NO_KERNEL,
        row.device,
        _time(row.compile_time),
        str(row.launches or "-"),
        _time(row.device_time),
        _time(row.device_time / max(row.launches, 1)),
        _scaled(row.copied_bytes, ("B", "kB", "MB", "GB")),
        _time(row.copy_time),
    )


def _time(seconds: float) -> str:
    return _scaled(seconds * 1e9, ("ns", "us", "ms", "s"))


def _scaled(amount: float, units: tuple[str, ...]) -> str:
    """`amount` of the first unit, in the one that suits it. Each is a thousand of the one before."""
    steps = sum(amount >= 1000**step for step in range(1, len(units)))
    return f"{amount / 1000**steps:.{1 if steps else 0}f} {units[steps]}" if amount else "-"
