"""`SyclTimer`."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from syclone._native import SyclEvent, SyclQueue, select_queue
from syclone.errors import InvalidValueError


class HostDeviceDuration(NamedTuple):
    """Time spent in a timer's blocks, by the host's clock and by the device's."""

    host_dt: float
    device_dt: float


class _Mark(NamedTuple):
    event: SyclEvent
    host_time: float


class SyclTimer:
    """Times the commands submitted inside `with timer(queue):` blocks, on a queue with profiling.

    `dt` is the total over all blocks, in seconds times `time_scale`. Both of dpctl's values for
    `device_timer` put a barrier on the queue at each end of a block.
    """

    def __init__(
        self,
        host_timer: Callable[[], float] = time.perf_counter,
        device_timer: str | None = None,
        time_scale: float = 1,
    ) -> None:
        if device_timer not in (None, "queue_barrier", "order_manager"):
            raise InvalidValueError(
                f"device_timer is 'queue_barrier' or 'order_manager', not {device_timer!r}"
            )
        self.timer = host_timer
        self.time_scale = time_scale
        self.queue: SyclQueue | None = None
        self._open: list[tuple[SyclQueue, _Mark]] = []
        self._blocks: list[tuple[_Mark, _Mark]] = []

    def __call__(self, queue: Any = None) -> Self:
        if queue is None:
            raise TypeError("a timer needs a SyclQueue")
        chosen = select_queue(queue=queue)
        if not chosen.has_enable_profiling:
            raise InvalidValueError("a timer needs a queue made with property='enable_profiling'")
        self.queue = chosen
        return self

    def __enter__(self) -> Self:
        if self.queue is None:
            raise TypeError("give the timer its queue: `with timer(queue):`")
        self._open.append((self.queue, _Mark(self.queue.submit_barrier(), self.timer())))
        return self

    def __exit__(self, *exception: object) -> None:
        queue, start = self._open.pop()
        self._blocks.append((start, _Mark(queue.submit_barrier(), self.timer())))

    @property
    def dt(self) -> HostDeviceDuration:
        """Waits for the timed commands, and gives the time they took."""
        host = sum(end.host_time - start.host_time for start, end in self._blocks)
        device = sum(
            end.event.profiling_info_start - start.event.profiling_info_end for start, end in self._blocks
        )
        return HostDeviceDuration(float(host * self.time_scale), device * 1e-9 * self.time_scale)
