"""Runs a case in the simulator and on devices, and says how they differ."""

import inspect
from collections import Counter
from dataclasses import dataclass

import numpy as np

import syclone as sy
from syclone import kernel_api
from syclone.errors import KernelFault, RaceError, SycloneError, TypingError, UnwrittenReadError

PRELUDE = """\
import math
import numpy as np
from fuzz.memory import Memory
from syclone import NdRange, Range, device_func
from syclone import kernel_api as kapi
from syclone.kernel_api import AtomicRef, LocalAccessor, PrivateArray, group_barrier
"""


class Undefined(Exception):
    """The language gives this case no one result, so there is nothing to compare."""


@dataclass(frozen=True)
class Mismatch:
    device: str
    launch: int
    # What the simulator and the device did, without details, so that shrinking keeps the same bug.
    kind: tuple[str, str]
    details: str

    def __str__(self):
        return f"launch {self.launch} on {self.device}: {self.details}"


def compare(case, devices, outcomes=None, simulate=kernel_api.call_kernel):
    """Return the first mismatch, if any. `outcomes` counts how the simulated launches ended."""
    outcomes = Counter() if outcomes is None else outcomes
    namespace = {}
    exec(PRELUDE, namespace)  # noqa: S102
    kernel = sy.kernel.from_source(case.source, namespace, contract=False, cache=False)
    for number, script in enumerate(case.launches):
        expected = _run(simulate, kernel, script, namespace)
        if isinstance(expected.error, TypingError | RaceError | UnwrittenReadError):
            raise Undefined(f"{expected.name}: {expected.error}")
        if expected.error and not isinstance(expected.error, KernelFault):
            return Mismatch("simulator", number, (expected.name, ""), f"{expected.name}: {expected.error}")
        outcomes[expected.name] += 1
        for device in devices:
            actual = _run(device.launch, kernel, script, namespace)
            if details := _difference(expected, actual):
                return Mismatch(device.name, number, (expected.name, actual.name), details)
    return None


@dataclass(frozen=True)
class _Outcome:
    error: SycloneError | None
    arrays: dict[str, np.ndarray]
    # The arrays' buffers, with their own elements cleared.
    buffers: list[np.ndarray]

    @property
    def name(self):
        return type(self.error).__name__ if self.error else "results"


def _run(launch, kernel, script, namespace):
    variables = dict(namespace)
    exec(script, variables)  # noqa: S102
    args = {name: variables[name] for name in list(inspect.signature(kernel.py_func).parameters)[1:]}
    error = None
    try:
        launch(kernel, variables["space"], *args.values())
    except SycloneError as raised:
        error = raised
    arrays = {name: value for name, value in args.items() if isinstance(value, np.ndarray)}
    results = {name: array.copy() for name, array in arrays.items()}
    for array in arrays.values():
        if array.flags.writeable:
            array[...] = 0
    return _Outcome(error, results, variables["memory"].buffers)


def _difference(expected, actual):
    if expected.name != actual.name:
        return "\n".join(
            f"{label} {outcome.name} {outcome.error or ''}"
            for label, outcome in (("expected", expected), ("got", actual))
        )
    for name, wanted in expected.arrays.items():
        # After a fault the results are partial, so only the memory around them is compared.
        wrong = [] if expected.error else np.argwhere(_differs(wanted, actual.arrays[name]))
        if len(wrong):
            index = tuple(map(int, wrong[0]))
            got = actual.arrays[name][index]
            return f"{name}{list(index)} is {got!r}, not {wanted[index]!r} ({len(wrong)} of {wanted.size} differ)"
    if any(_differs(a, b).any() for a, b in zip(expected.buffers, actual.buffers, strict=True)):
        return "memory outside the arguments was changed"
    return None


def _differs(a, b):
    """Compare bit for bit, except that any NaN is as good as another."""
    if a.dtype.kind == "c":
        return _differs(a.real, b.real) | _differs(a.imag, b.imag)
    bits = f"u{a.itemsize}"
    return (a.view(bits) != b.view(bits)) & ~(np.isnan(a) & np.isnan(b))
