"""What `Kernel.explain` returns."""

from typing import NamedTuple


class Finding(NamedTuple):
    """Something that stayed slow, on one line."""

    kind: str
    """Such as "gather", "divergent loop" or "float64"."""
    file: str
    line: int
    function: str
    """The name of the kernel, or of the device function that the line is in."""
    code: str
    """The expression, or the first line of the statement."""
    reason: str
    hint: str | None


class Explanation(str):
    """A report on one launch, as text, with the same facts in fields. One that does not apply is `None`."""

    device: str
    findings: list[Finding]
    """In the order of their lines, the kernel's own first."""
    notes: list[str]
    """About the launch as a whole, such as why it is not vectorised."""
    vector_width: int | None
    """The lanes of a vector on `native_cpu`: 1 if the kernel is not vectorised."""
    lane_axis: int | None
    """The dimension of the range along which a vector's lanes, or a warp's threads, lie."""
    items_per_thread: int | None
    """The work-items that one thread runs at once."""
    block_size: int | None
    """The threads in a GPU's block."""
    registers: int | None
    """For each thread of an NVIDIA GPU."""
    occupancy: float | None
    """The share of a multiprocessor's warps that this kernel can fill, from 0 to 1, on an NVIDIA GPU."""

    def __repr__(self) -> str:
        return str(self)
