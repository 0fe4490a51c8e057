"""What a `for` loop can run over."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from syclone._simulator._scalars import Fault, wrap


class Unrolled(int):
    """The number of an iteration over a tuple. Each such iteration has types of its own."""

    __slots__ = ()


class Items:
    """A sequence whose items are fetched one at a time, so that a loop sees its own stores."""

    def __init__(self, length: int, fetch: Callable[[int], Any], unrolled: bool) -> None:
        self.length = length
        self.fetch = fetch
        # Whether the length is known at compile time, as a tuple's is.
        self.unrolled = unrolled

    def __iter__(self) -> Iterator[Any]:
        return map(self.fetch, range(self.length))


def items_of(sequence: Any) -> Items:
    if isinstance(sequence, Items):
        return sequence
    return Items(len(sequence), sequence.__getitem__, isinstance(sequence, tuple))


def _len(sequence: Any) -> Any:
    items = items_of(sequence)
    return items.length if items.unrolled else wrap(items.length, np.int64)


def _range(*bounds: Any) -> Items:
    exact = [min(int(bound), 2**63 - 1) for bound in bounds]
    start, stop, step = (0, *exact, 1) if len(exact) == 1 else (*exact, 1)[:3]
    if step == 0:
        raise Fault(ValueError, "the step of a range must not be zero")
    return Items(max(0, -((start - stop) // step)), lambda n: np.int64(start + n * step), False)


def _enumerate(iterable: Any, start: Any = 0) -> Items:
    items = items_of(iterable)
    return Items(items.length, lambda n: (wrap(int(start) + n, np.int64), items.fetch(n)), items.unrolled)


def _reversed(sequence: Any) -> Items:
    items = items_of(sequence)
    return Items(items.length, lambda n: items.fetch(items.length - 1 - n), items.unrolled)


def _zip(*iterables: Any, strict: bool = False) -> Items:
    sequences = [items_of(iterable) for iterable in iterables]
    lengths = {sequence.length for sequence in sequences}
    if strict and len(lengths) > 1:
        raise Fault(ValueError, "the arguments of `zip` have different lengths")
    return Items(
        min(lengths, default=0),
        lambda n: tuple(sequence.fetch(n) for sequence in sequences),
        all(sequence.unrolled for sequence in sequences),
    )


SEQUENCE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "builtins.enumerate": _enumerate,
    "builtins.len": _len,
    "builtins.range": _range,
    "builtins.reversed": _reversed,
    "builtins.slice": slice,
    "builtins.tuple": tuple,
    "builtins.zip": _zip,
}
