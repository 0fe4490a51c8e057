import sys
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any, Self, SupportsIndex, TypeAlias, final, overload

import numpy as np
from typing_extensions import disjoint_base

from syclone._source import Source
from syclone._types import Signature
from syclone.runtime import enum_types as _enums

__version__: str

# Kernels and their launches

@disjoint_base
class Decorated:
    """The base of kernels and device functions."""
    def __new__(
        cls, function: FunctionType, source: Source, options: dict[str, bool], signatures: list[Signature]
    ) -> Self: ...
    @property
    def py_func(self) -> Any:
        """The function that was decorated."""
    @property
    def signatures(self) -> list[str]:
        """The signatures that have been specialised, as text."""
    @property
    def _source(self) -> Source: ...
    def cache_clear(self) -> None:
        """Forgets every specialisation, and sets the counts to zero."""
    def _counts(self) -> tuple[int, int, int, int]: ...
    def _declare(self) -> None: ...
    def _captures(self) -> tuple[dict[str, object], list[tuple[object, str, object]]]: ...

@disjoint_base
class Kernel(Decorated):
    """The base of `syclone`'s kernels. It owns their compiled code."""
    def __getitem__(self, index_space: SupportsIndex | Range | NdRange, /) -> Launcher:
        """Gives the kernel a range: `k[n](*args)` launches it and waits."""
    def inspect(
        self,
        stage: typing.Literal["ir", "llvm", "spirv", "ptx", "asm"],
        index_space: SupportsIndex | Range | NdRange,
        *kernel_args: object,
        device: object = None,
        queue: object = None,
    ) -> str:
        """Returns the text of one stage of compiling this launch: "ir", "llvm", "spirv", "ptx" or "asm"."""
    def best_local_range(
        self,
        global_range: SupportsIndex | Sequence[SupportsIndex] | Range,
        *kernel_args: object,
        candidates: Iterable[SupportsIndex | Sequence[SupportsIndex] | Range] | None = None,
        device: object = None,
        queue: object = None,
    ) -> Range:
        """Returns the fastest local range for this launch, and remembers it.

        It times `candidates`, or else a spread of sizes, on copies of the arrays. One that is refused or
        that faults is passed over.
        """
    def to_spirv(self, index_space: SupportsIndex | Range | NdRange, *kernel_args: object) -> bytes:
        """Returns a SPIR-V module for this launch's signature. It needs no device."""

@final
class Launcher:
    """A kernel with its range, as `k[range]` gives. Calling it launches the kernel and waits."""
    def __call__(self, *kernel_args: object, device: object = None, queue: object = None) -> None:
        """Launches the kernel and waits, as `call_kernel` does."""

def call_kernel(
    kernel_fn: Kernel,
    index_space: SupportsIndex | Range | NdRange,
    *kernel_args: object,
    device: object = None,
    queue: object = None,
) -> None:
    """Runs a kernel once for each work-item of `index_space`, and waits for it.

    It runs where its arrays are. Host arrays are copied to `device` or `queue`, if one is given, and
    the written ones are copied back.
    """

def call_kernel_async(
    kernel_fn: Kernel,
    index_space: SupportsIndex | Range | NdRange,
    dependent_events: tuple[object, ...] | list[Any],
    *kernel_args: object,
    device: object = None,
    queue: object = None,
) -> tuple[SyclEvent, SyclEvent]:
    """Starts a kernel after `dependent_events`, and returns two events that both complete when it has run.

    The queue keeps the arguments alive until then.
    """

def explain(
    kernel: Kernel,
    index_space: SupportsIndex | Range | NdRange,
    args: tuple[object, ...],
    device: object,
    queue: object,
) -> tuple[str, dict[str, Any], list[tuple[str, str, int, str, str, str, str | None]]]:
    """Returns the text of a launch's explanation, its other fields by name, and the fields of each finding."""

def merge_types(
    function: object, index_space: SupportsIndex | Range | NdRange, args: Sequence[object]
) -> dict[str, Any]:
    """Types a launch without running it, and returns `{"merges": {(kind, span, path): {name: type}},
    "calls": {(span, path): <the same for the callee>}}`.

    The kernel and its helpers need no decorators. Raises what a launch would raise before it runs.
    """

@final
class Literal:
    """An argument whose value is known at compile time. A kernel is specialised for each value, and a
    branch on it is pruned before it is typed.
    """
    def __new__(cls, value: object) -> Self: ...
    @property
    def value(self) -> Any: ...

@final
class Range:
    """The extents of an index space of 1 to 3 dimensions. It reads and compares as a tuple."""
    def __new__(
        cls, dim0: SupportsIndex, dim1: SupportsIndex | None = None, dim2: SupportsIndex | None = None
    ) -> Self: ...
    def get(self, index: SupportsIndex) -> int:
        """The extent of one dimension."""
    def size(self) -> int:
        """The number of work-items."""
    @property
    def ndim(self) -> int: ...
    @property
    def dim0(self) -> int: ...
    @property
    def dim1(self) -> int:
        """The second extent, or -1 if there is none."""
    @property
    def dim2(self) -> int:
        """The third extent, or -1 if there is none."""
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> int: ...
    @overload
    def __getitem__(self, index: slice, /) -> tuple[int, ...]: ...
    def __iter__(self) -> Iterator[int]: ...

@final
class NdRange:
    """An index space split into work-groups: the global range, and the range of one group."""
    def __new__(cls, global_size: Iterable[SupportsIndex], local_size: Iterable[SupportsIndex]) -> Self: ...
    @property
    def global_range(self) -> Range:
        """The extents in work-items, not in groups."""
    @property
    def local_range(self) -> Range:
        """The extents of one work-group."""
    def get_global_range(self) -> Range: ...
    def get_local_range(self) -> Range: ...

@final
class LocalAccessor:
    """An array in local memory, of 1 to 3 dimensions: `LocalAccessor(shape, dtype)` or
    `LocalAccessor(dtype, shape)`. Each work-group gets its own, uninitialised.
    """
    def __new__(cls, *args: Any, shape: Any = None, dtype: Any = None) -> Self: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def nbytes(self) -> int: ...
    def __getitem__(self, index: Any, /) -> Any: ...
    def __setitem__(self, index: Any, value: Any, /) -> None: ...

@final
class WorkGroupMemory:
    """Local memory that a kernel sees as a 1-D array: `WorkGroupMemory(dtype, count)`, or
    `WorkGroupMemory(nbytes)` for `uint8`.
    """
    def __new__(cls, *args: Any) -> Self: ...
    @staticmethod
    def is_available() -> bool:
        """Always true: every device has it."""
    @property
    def shape(self) -> tuple[int]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def nbytes(self) -> int: ...

# Profiles

@final
class Recording:
    """Records every thread's compiles, launches and copies, from when it is made."""
    def __new__(cls) -> Self: ...
    def finish(self) -> tuple[list[tuple[Any, ...]], list[tuple[int, str, int, int, int, str]], int]:
        """Ends the recording, and gives its rows, its spans, and the number of spans left out."""

# The disk cache

def disk_cache_settings() -> tuple[Path, int]:
    """The cache's folder, and its limit in bytes."""

def disk_cache_usage() -> tuple[int, int]:
    """The number of entries, and their size in bytes."""

def disk_cache_clear() -> None:
    """Removes every entry."""

# The runtime

@final
class SyclPlatform:
    """The devices of one driver: `SyclPlatform()` for the default device's, or `SyclPlatform(filter)`."""
    def __new__(cls, arg: Any = None) -> Self: ...
    @property
    def name(self) -> str: ...
    @property
    def vendor(self) -> str: ...
    @property
    def version(self) -> str: ...
    @property
    def backend(self) -> _enums.backend_type: ...
    @property
    def default_context(self) -> SyclContext: ...
    def get_devices(self, device_type: str | _enums.device_type | None = None) -> list[SyclDevice]:
        """The devices of one type, given as a `device_type` or by its name."""
    def get_composite_devices(self) -> list[SyclDevice]:
        """Always empty: no driver here groups devices."""
    def print_platform_info(self, verbosity: int = 0) -> None:
        """Prints one line at verbosity 0, the platform's properties at 1, and its devices too at 2."""

@final
class SyclDevice:
    """A device: `SyclDevice()` for the default one, or `SyclDevice(filter)`, as in `"opencl:cpu:0"`."""

    is_cpu: bool
    is_gpu: bool
    is_accelerator: bool
    has_aspect_cpu: bool
    has_aspect_gpu: bool
    has_aspect_accelerator: bool
    has_aspect_custom: bool
    has_aspect_fp16: bool
    has_aspect_fp64: bool
    has_aspect_atomic64: bool
    has_aspect_image: bool
    has_aspect_online_compiler: bool
    has_aspect_online_linker: bool
    has_aspect_queue_profiling: bool
    has_aspect_host_debuggable: bool
    has_aspect_emulated: bool
    has_aspect_usm_device_allocations: bool
    has_aspect_usm_host_allocations: bool
    has_aspect_usm_shared_allocations: bool
    has_aspect_usm_system_allocations: bool
    has_aspect_usm_atomic_host_allocations: bool
    has_aspect_usm_atomic_shared_allocations: bool
    has_aspect_is_component: bool
    has_aspect_is_composite: bool
    max_compute_units: int
    max_clock_frequency: int
    max_work_item_dims: int
    max_work_group_size: int
    max_num_sub_groups: int
    local_mem_size: int
    private_mem_size: int
    global_mem_size: int
    max_mem_alloc_size: int
    global_mem_cache_size: int
    global_mem_cache_line_size: int
    profiling_timer_resolution: int
    partition_max_sub_devices: int
    max_read_image_args: int
    max_write_image_args: int
    image_2d_max_width: int
    image_2d_max_height: int
    image_3d_max_width: int
    image_3d_max_height: int
    image_3d_max_depth: int
    preferred_vector_width_char: int
    preferred_vector_width_short: int
    preferred_vector_width_int: int
    preferred_vector_width_long: int
    preferred_vector_width_float: int
    preferred_vector_width_double: int
    preferred_vector_width_half: int
    native_vector_width_char: int
    native_vector_width_short: int
    native_vector_width_int: int
    native_vector_width_long: int
    native_vector_width_float: int
    native_vector_width_double: int
    native_vector_width_half: int
    def __new__(cls, arg: Any = None) -> Self: ...
    @property
    def name(self) -> str: ...
    @property
    def vendor(self) -> str: ...
    @property
    def driver_version(self) -> str: ...
    @property
    def backend(self) -> _enums.backend_type: ...
    @property
    def device_type(self) -> _enums.device_type: ...
    @property
    def sycl_platform(self) -> SyclPlatform: ...
    @property
    def filter_string(self) -> str:
        """The string that selects this device, such as `"opencl:cpu:0"`."""
    @property
    def default_selector_score(self) -> int:
        """The device with the highest score is the default."""
    @property
    def max_work_item_sizes1d(self) -> tuple[int]: ...
    @property
    def max_work_item_sizes2d(self) -> tuple[int, int]: ...
    @property
    def max_work_item_sizes3d(self) -> tuple[int, int, int]: ...
    @property
    def sub_group_sizes(self) -> list[int]: ...
    @property
    def parent_device(self) -> SyclDevice | None:
        """Always `None`: no driver here partitions devices."""
    def create_sub_devices(self, *, partition: Any) -> list[SyclDevice]:
        """Always fails: no driver here partitions devices, though dpctl's sub-devices can be used."""
    def get_device_id(self) -> int | None:
        """Its position in `get_devices()`."""
    def get_filter_string(self, include_backend: bool = True, include_device_type: bool = True) -> str:
        """A filter string that selects this device, without its backend or its type if so asked."""
    def print_device_info(self) -> None: ...
    def __getattribute__(self, name: str, /) -> int: ...

@final
class SyclContext:
    """Devices that share allocations and programs: `SyclContext(device)`, with a `SyclDevice` or a filter
    string, is its platform's default context; `SyclContext([devices])` is a new one.
    """
    def __new__(cls, arg: Any = None) -> Self: ...
    def get_devices(self) -> list[SyclDevice]: ...
    @property
    def device_count(self) -> int: ...

@final
class SyclQueue:
    """A queue: `SyclQueue()`, `SyclQueue(device)` with a `SyclDevice` or a filter string, or
    `SyclQueue(context, device)`. `property` is `"in_order"`, `"enable_profiling"`, or a list of those.
    """
    def __new__(cls, *args: Any, property: str | int | Iterable[str | int] | None = None) -> Self: ...
    @property
    def sycl_device(self) -> SyclDevice: ...
    @property
    def sycl_context(self) -> SyclContext: ...
    @property
    def backend(self) -> _enums.backend_type: ...
    @property
    def name(self) -> str: ...
    @property
    def driver_version(self) -> str: ...
    @property
    def is_in_order(self) -> bool: ...
    @property
    def has_enable_profiling(self) -> bool: ...
    def get_sycl_device(self) -> SyclDevice: ...
    def get_sycl_context(self) -> SyclContext: ...
    def print_device_info(self) -> None: ...
    def wait(self) -> None:
        """Waits for everything submitted so far, and raises a fault that nothing has raised yet."""
    def submit(
        self,
        kernel: SyclKernel,
        args: Iterable[Any],
        gS: Iterable[int] | int,
        lS: Iterable[int] | int | None = None,
        dEvents: Iterable[Any] | None = None,
    ) -> SyclEvent:
        """Runs a kernel over the global range `gS`, in work-groups of `lS`, and waits for it."""
    def submit_async(
        self,
        kernel: SyclKernel,
        args: Iterable[Any],
        gS: Iterable[int] | int,
        lS: Iterable[int] | int | None = None,
        dEvents: Iterable[Any] | None = None,
    ) -> SyclEvent:
        """As `submit`, without waiting. The queue keeps the arguments alive."""
    def memcpy(self, dest: Any, src: Any, count: int) -> None:
        """Copies `count` bytes between USM, contiguous arrays and buffers, and waits."""
    def memcpy_async(
        self, dest: Any, src: Any, count: int, dEvents: Iterable[Any] | None = None
    ) -> SyclEvent:
        """As `memcpy`, without waiting. The queue keeps both sides alive."""
    def submit_barrier(self, dependent_events: Iterable[Any] | None = None) -> SyclEvent:
        """Holds up later commands until these events are complete or, without any, until all earlier
        commands are.
        """
    def _submit_keep_args_alive(self, args: object, dEvents: Iterable[Any]) -> SyclEvent: ...
    def prefetch(self, mem: Any, count: int = 0) -> None:
        """A hint that the device will soon read this memory. No driver here acts on it."""
    def mem_advise(self, mem: Any, count: int, advice: int) -> None:
        """A hint on how this memory will be used. No driver here acts on it."""
    def to_dpctl(self) -> Any:
        """The same queue as a `dpctl.SyclQueue`, for a queue of the `sycl` driver."""

@final
class SyclEvent:
    """The state of a submitted command. `SyclEvent()` is already complete."""
    def __new__(cls, arg: Any = None) -> Self: ...
    def wait(self) -> None:
        """Waits for the command, and raises its fault if it had one."""
    @staticmethod
    def wait_for(event: Any) -> None:
        """Waits for an event, or for each of a sequence of them."""
    @property
    def execution_status(self) -> _enums.event_status_type:
        """Whether the command is submitted, running or complete."""
    @property
    def backend(self) -> _enums.backend_type | None:
        """`None` for an event that no syclone queue made."""
    @property
    def profiling_info_submit(self) -> int:
        """When it was submitted, in nanoseconds on the device's clock."""
    @property
    def profiling_info_start(self) -> int:
        """When it began, in nanoseconds on the device's clock."""
    @property
    def profiling_info_end(self) -> int:
        """When it ended, in nanoseconds on the device's clock."""
    def to_dpctl(self) -> Any:
        """The same event as a `dpctl.SyclEvent`, for an event of the `sycl` driver."""

@disjoint_base
class _Memory:
    def __new__(cls, source: Any, usm_type: str, alignment: int, queue: Any) -> Self: ...
    @property
    def _array(self) -> Array: ...
    if sys.version_info >= (3, 12):
        def __buffer__(self, flags: int, /) -> memoryview: ...

@final
class SyclProgram:
    """A program, built for one device in one context."""
    def get_sycl_kernel(self, kernel_name: str) -> SyclKernel:
        """The entry point with this name."""
    def has_sycl_kernel(self, kernel_name: str) -> bool: ...

@final
class SyclKernel:
    """A kernel of a `SyclProgram`, for `SyclQueue.submit`."""
    def get_function_name(self) -> str: ...
    def get_num_args(self) -> int | None: ...
    @property
    def num_args(self) -> int | None: ...
    @property
    def work_group_size(self) -> int:
        """The most work-items that a group of this kernel may have."""
    @property
    def preferred_work_group_size_multiple(self) -> int: ...
    @property
    def private_mem_size(self) -> int: ...

@final
class RawKernelArg:
    """A value that a kernel takes as bytes, such as a structure: `RawKernelArg(buffer)`. They are copied."""
    def __new__(cls, buffer: Any) -> Self: ...
    @staticmethod
    def is_available() -> bool:
        """Always true: every driver that runs programs has it."""

def get_platforms() -> list[SyclPlatform]:
    """Every platform that has a device."""

def drivers() -> list[tuple[str, list[SyclDevice], str | None]]:
    """Each driver's name, its devices, and the reason if it has none."""

def select_queue(device: Any = None, queue: Any = None) -> SyclQueue:
    """The queue for a new array: the one asked for, or else `SYCLONE_DEVICE`'s, or else `native_cpu`'s."""

def check_spirv(device: SyclDevice, module: bytes) -> None:
    """Refuses a SPIR-V module whose structure is damaged, or that the device does not take."""

def build_spirv(queue: SyclQueue, module: bytes, options: str) -> SyclProgram: ...
def create_program_from_source(q: Any, src: str, copts: str = "") -> SyclProgram:
    """Compiles OpenCL C for the queue's device."""

# Arrays

@final
class Array:
    """An array on a device, made by `asarray`, `empty`, `zeros`, `ones` or `full`.

    It is a container: it has views and assignment, and leaves arithmetic to kernels.
    """
    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each dimension."""
    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, as in NumPy."""
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def ndim(self) -> int:
        """The number of dimensions."""
    @property
    def size(self) -> int:
        """The number of elements."""
    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
    @property
    def nbytes(self) -> int: ...
    @property
    def T(self) -> Array:
        """A view with the dimensions reversed."""
    @property
    def _address(self) -> int: ...
    @property
    def usm_type(self) -> str:
        """`"device"`, `"shared"` or `"host"`."""
    @property
    def device(self) -> SyclDevice:
        """Where the array is, and so where its kernels run."""
    @property
    def sycl_device(self) -> SyclDevice:
        """The same as `device`."""
    @property
    def sycl_queue(self) -> Any:
        """A `dpctl.SyclQueue` if the array is on one of those, which is what dpnp needs to find here."""
    @property
    def sycl_context(self) -> SyclContext: ...
    @property
    def __sycl_usm_array_interface__(self) -> dict[str, Any]: ...
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...
    def __len__(self) -> int: ...
    def __bool__(self) -> bool: ...
    def __getitem__(self, key: Any, /) -> Any: ...
    def __setitem__(self, key: Any, value: Any, /) -> None: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...

_Shape: TypeAlias = SupportsIndex | Iterable[SupportsIndex]

def empty(
    shape: _Shape,
    dtype: Any = None,
    *,
    order: str = "C",
    device: Any = None,
    usm_type: str | None = None,
    sycl_queue: Any = None,
) -> Array:
    """An uninitialised array. The default dtype is float64, or float32 on a device without fp64.

    `device` is a filter string, a device or a queue, ours or dpctl's. With neither `device` nor
    `sycl_queue`, the array goes to the device of `SYCLONE_DEVICE`, or else to `native_cpu`.
    """

def full(
    shape: _Shape,
    fill_value: Any,
    dtype: Any = None,
    *,
    order: str = "C",
    device: Any = None,
    usm_type: str | None = None,
    sycl_queue: Any = None,
) -> Array:
    """An array filled with `fill_value`, whose type is the default dtype."""

def zeros(
    shape: _Shape,
    dtype: Any = None,
    *,
    order: str = "C",
    device: Any = None,
    usm_type: str | None = None,
    sycl_queue: Any = None,
) -> Array:
    """An array of zeros, with the default dtype of `empty`."""

def ones(
    shape: _Shape,
    dtype: Any = None,
    *,
    order: str = "C",
    device: Any = None,
    usm_type: str | None = None,
    sycl_queue: Any = None,
) -> Array:
    """An array of ones, with the default dtype of `empty`."""

def asarray(
    a: Any,
    dtype: Any = None,
    *,
    order: str = "K",
    copy: bool | None = None,
    device: Any = None,
    usm_type: str | None = None,
    sycl_queue: Any = None,
) -> Array:
    """`a` as a syclone array.

    Host data is copied. An array on a device, ours or another library's, stays on its queue and
    shares its memory, unless the other arguments ask for something else. `order="K"` keeps Fortran
    order, and makes any other layout that it copies C-ordered.
    """

def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    """A syclone array that shares the memory of `x`. Host memory is on `native_cpu`."""

def is_displaced(source: Any, target: Any) -> bool:
    """Whether writing an element of `target` may change an element of `source` that has another index."""

def share(object: Any) -> Array | None:
    """A syclone array over the memory of any other array, or `None` if `object` is not one."""

def asnumpy(a: Any) -> np.ndarray[Any, Any]:
    """A NumPy array with the elements of any array, once its queue's work is over.

    A NumPy array is returned as it is.
    """

# dpjit

_Place: TypeAlias = tuple[int, int, int, int]

@final
class LoopPlan:
    """How a `prange` loop becomes a kernel."""

    @property
    def axes(self) -> list[tuple[str, bool]]:
        """The variables of the loops in the range, and whether each is read afterwards."""

    @property
    def reductions(self) -> list[tuple[str, str]]:
        """Each reduction's variable, and the name of its ufunc."""

    @property
    def inputs(self) -> list[_Place]:
        """The expressions that the host evaluates before the loop."""

    @property
    def parameters(self) -> int:
        """How many of the first inputs the kernel takes."""

    @property
    def rowwise(self) -> list[tuple[_Place, list[tuple[_Place, bool]], str | None]]:
        """Each place that may compute on whole rows; its operands, and whether each may be a row; and the name
        of its ufunc if it is a reduction.
        """

    @property
    def atomic(self) -> list[_Place]:
        """The updates that must be atomic."""

@final
class LoopSite:
    """Stands for a `prange` loop in a rewritten function."""

    def __new__(
        cls, plan: LoopPlan, kernel: Kernel, by_rows: Callable[[], Kernel], warn: Callable[[str], object]
    ) -> Self: ...
    def run(self, inputs: tuple[Any, ...] | None, ranges: tuple[range, ...]) -> tuple[Any, ...] | None:
        """Gives the reductions' results, or `None` if Python must run the loop. `inputs` is `None` if one of
        them could not be evaluated.
        """

    def tally(self) -> tuple[int, int, str]:
        """How often it ran as a kernel, how often in Python, and why it last did that."""

@final
class ExpressionSite:
    """Stands for an array expression in a rewritten function."""

    def __new__(
        cls, form: str, functions: Sequence[bool], python: Callable[..., Any], specialise: Callable[..., Any]
    ) -> Self: ...
    def __call__(self, *operands: Any) -> Any: ...
    def tally(self) -> tuple[int, int, str]:
        """How often it ran as a kernel, how often Python was given arrays instead, and why it last was."""

def plan_loop(
    fragment: object,
    function: object,
    callees: dict[_Place, str],
    locals: Sequence[str],
    shared: Sequence[str],
) -> LoopPlan | str:
    """Plans the only statement of `fragment`. Gives a reason instead if it must stay in Python, and raises
    `TypingError` if its iterations depend on each other.
    """

def plan_expression(fragment: object, callees: dict[_Place, str]) -> tuple[list[_Place], str | None]:
    """For the expression that `fragment` returns: its operands, and the name of any closing reduction's ufunc."""
