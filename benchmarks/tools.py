"""How each tool compiles, places and launches a kernel. A tool is imported only in its own environment."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from benchmarks import ports
from benchmarks.algorithms import Algorithm
from benchmarks.cases import Problem, Tile


class Device(Protocol):
    def place(self, array: np.ndarray) -> Any:
        """The array on the device, in the same order."""

    def fetch(self, array: Any) -> np.ndarray:
        """The array on the host."""


class Library(Device, Protocol):
    def call(self, algorithm: Algorithm, *inputs: Any) -> Any:
        """The algorithm's result, once it is complete."""


class Tool(Device, Protocol):
    def define(self, name: str, problem: Problem) -> Callable[[], Any]:
        """A call that decorates the kernel. That call counts as compile time."""

    def launcher(self, kernel: Any, problem: Problem, arguments: list[Any]) -> Callable[[], object]:
        """A call that launches the kernel and waits for it."""


class Syclone:
    def __init__(self, device: str, **options: bool) -> None:
        import syclone
        from benchmarks import kernels

        self.sy, self.kernels, self.options = syclone, kernels, options
        self.place = np.asarray if device == "native_cpu" else partial(syclone.asarray, device=device)
        self.fetch = syclone.asnumpy
        self.launcher = partial(_call_kernel, syclone)

    def define(self, name: str, problem: Problem) -> Callable[[], Any]:
        return partial(self.sy.kernel, getattr(self.kernels, name), **self.options)

    def call(self, algorithm: Algorithm, *inputs: Any) -> Any:
        return algorithm.ours(self.sy.algorithms, *inputs)


class Dpex:
    def __init__(self, device: str) -> None:
        import dpnp
        import numba_dpex

        self.dpex = numba_dpex
        self.place, self.fetch = partial(dpnp.asarray, order="K", device="cpu"), dpnp.asnumpy
        self.launcher = partial(_call_kernel, numba_dpex)

    def define(self, name: str, problem: Problem) -> Callable[[], Any]:
        names = {"device_func": self.dpex.device_func, **vars(self.dpex.kernel_api)}
        return partial(self.dpex.kernel, ports.port(name, names))


class Numba:
    place = fetch = staticmethod(np.asarray)

    def __init__(self, device: str) -> None:
        import numba

        self.numba = numba

    def define(self, name: str, problem: Problem) -> Callable[[], Any]:
        names = {"device_func": self.numba.njit, "prange": self.numba.prange}
        function = ports.port(name, names, partial(ports.to_loops, problem=problem))
        return partial(self.numba.njit, function, parallel=True, error_model="numpy")

    def launcher(self, kernel: Any, problem: Problem, arguments: list[Any]) -> Callable[[], object]:
        return partial(kernel, problem.items, *arguments)


class NumbaCuda:
    def __init__(self, device: str) -> None:
        # numba-cuda refers to this alias, which NumPy 2.5 does not have.
        vars(np).setdefault("row_stack", np.vstack)
        from numba import cuda

        self.cuda, self.place = cuda, cuda.to_device

    def define(self, name: str, problem: Problem) -> Callable[[], Any]:
        names = {"device_func": self.cuda.jit(device=True), "cuda": self.cuda}
        return partial(self.cuda.jit, ports.port(name, names, partial(ports.to_cuda, problem=problem)))

    def fetch(self, array: Any) -> np.ndarray:
        return array.copy_to_host()

    def launcher(self, kernel: Any, problem: Problem, arguments: list[Any]) -> Callable[[], object]:
        block = problem.group or [(256,), (16, 16), (2, 4, 32)][len(problem.items) - 1]
        grid = tuple(-(-n // side) for n, side in zip(problem.items, block, strict=True))
        configured = kernel[grid[::-1], block[::-1]]
        passed = [problem.items, *(a for a in arguments if not isinstance(a, Tile))]
        return lambda: (configured(*passed), self.cuda.synchronize())


class NumPy:
    place = fetch = staticmethod(np.asarray)

    def __init__(self, device: str) -> None:
        pass

    def call(self, algorithm: Algorithm, *inputs: Any) -> Any:
        return algorithm.theirs(np, *inputs)


class CuPy:
    def __init__(self, device: str) -> None:
        import cupy

        self.cupy, self.place, self.fetch = cupy, cupy.asarray, cupy.asnumpy

    def call(self, algorithm: Algorithm, *inputs: Any) -> Any:
        result = algorithm.theirs(self.cupy, *inputs)
        self.cupy.cuda.Stream.null.synchronize()
        return result


LIBRARIES: dict[str, Callable[[str], Library]] = {"syclone": Syclone, "numpy": NumPy, "cupy": CuPy}
TOOLS: dict[str, Callable[[str], Tool]] = {
    "syclone": Syclone,
    "unchecked": partial(Syclone, boundscheck=False),
    "numba": Numba,
    "dpex": Dpex,
    "numba-cuda": NumbaCuda,
}


def _call_kernel(package: Any, kernel: Any, problem: Problem, arguments: list[Any]) -> Callable[[], object]:
    space = package.NdRange(problem.items, problem.group) if problem.group else package.Range(*problem.items)
    local = package.kernel_api.LocalAccessor
    passed = [local(*a) if isinstance(a, Tile) else a for a in arguments]
    return partial(package.call_kernel, kernel, space, *passed)
