"""The decorators `kernel` and `device_func`, and the objects that they make."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any, Generic, NamedTuple, ParamSpec, Self, SupportsIndex, TypeVar, overload

from syclone import _native
from syclone._explanation import Explanation, Finding
from syclone._source import Source, define, source_of
from syclone._types import Signature, to_signatures

_OPTIONS = {"boundscheck": True, "contract": True, "fastmath": False, "cache": True, "debug": False}
_WITHOUT_EFFECT = frozenset(
    {"release_gil", "no_compile", "no_cpython_wrapper", "no_cfunc_wrapper", "inline_threshold"}
)

P = ParamSpec("P")
R = TypeVar("R")
Signatures = Signature | tuple[object, ...] | list[Any] | None


class CacheInfo(NamedTuple):
    """A function's cache counts, since it was decorated or its cache was cleared."""

    hits: int
    """Launches, or call sites, whose signature was known."""
    misses: int
    """Launches, or call sites, whose signature was new."""
    disk_hits: int
    """Variants loaded from the disk cache."""
    compiles: int
    """Variants built."""


class _Wrapper(_native.Decorated):
    """What kernels and device functions share."""

    __name__: str
    __qualname__: str

    def __init__(
        self, function: FunctionType, source: Source, options: dict[str, bool], signatures: list[Signature]
    ) -> None:
        functools.update_wrapper(self, function)  # type: ignore[arg-type]
        self._options = options
        self._declared = signatures

    def cache_info(self) -> CacheInfo:
        """Returns `(hits, misses, disk_hits, compiles)`."""
        return CacheInfo(*self._counts())

    @property
    def cache_hits(self) -> int:
        """The same as `cache_info().hits`."""
        return self.cache_info().hits

    @property
    def overloads(self) -> list[str]:
        """Numba's name for `signatures`."""
        return self.signatures

    def __reduce__(self) -> tuple[Any, ...]:
        from syclone._pickling import reduce

        return reduce(self)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        function = self.py_func
        values, function.__defaults__, function.__kwdefaults__ = state
        function.__globals__.update(values)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Kernel(_Wrapper, _native.Kernel):
    """A function that runs once for each work-item of a range. `@kernel` makes one."""

    def __call__(self, *args: object, **kwargs: object) -> None:
        name = self.__name__
        raise TypeError(
            f"a kernel needs a range: write `call_kernel({name}, range, ...)` or `{name}[range](...)`"
        )

    def explain(
        self,
        index_space: SupportsIndex | _native.Range | _native.NdRange,
        *kernel_args: object,
        device: object = None,
        queue: object = None,
    ) -> Explanation:
        """Says what would be slow in this launch and why, line by line. It runs nothing.

        The result is text, and has the same facts in fields such as `findings` and `vector_width`.
        """
        text, fields, findings = _native.explain(self, index_space, kernel_args, device, queue)
        explanation = Explanation(text)
        vars(explanation).update(fields, findings=list(map(Finding._make, findings)))
        return explanation

    def __repr__(self) -> str:
        return f"<kernel {self.__qualname__}>"


class DeviceFunction(_Wrapper, Generic[P, R]):
    """A function that kernels can call. Plain Python can too. `@device_func` makes one."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.py_func(*args, **kwargs)
        return result

    def __repr__(self) -> str:
        return f"<device function {self.__qualname__}>"


Made = TypeVar("Made", bound=_Wrapper)


class _Decorator(Generic[Made]):
    def __init__(self, name: str, kind: type[Made]) -> None:
        self._kind = kind
        self.__name__ = name

    def _apply(self, function_or_signature: object, options: dict[str, object]) -> object:
        checked = _check_options(options)
        if isinstance(function_or_signature, FunctionType | _Wrapper):
            return self._decorate(function_or_signature, checked, [])
        signatures = to_signatures(function_or_signature)
        return functools.partial(self._decorate, options=checked, signatures=signatures)

    def from_source(
        self, text: str, namespace: dict[str, Any] | None = None, signatures: object = None, **options: object
    ) -> Made:
        """Decorates the last function that `text` defines. This works where Python keeps no source.

        The text runs with `namespace` as its globals, so it may import modules and define helpers.
        """
        if not isinstance(text, str) or not isinstance(namespace, dict | None):
            raise TypeError("from_source takes the text as a str, and the namespace as a dict")
        function = define(text, {} if namespace is None else namespace)
        if isinstance(function, self._kind) and signatures is None and not options:
            return function
        return self._decorate(function, _check_options(options), to_signatures(signatures))

    def _decorate(self, function: object, options: dict[str, bool], signatures: list[Signature]) -> Made:
        if isinstance(function, _Wrapper):
            source, function = function._source, function.py_func
        elif isinstance(function, FunctionType):
            source = source_of(function)
        else:
            raise ValueError(f"@{self.__name__} takes a Python function, not {type(function).__name__}")  # noqa: TRY004
        made = self._kind(function, source, options, signatures)
        if signatures:
            made._declare()
        return made

    def __repr__(self) -> str:
        return f"<decorator syclone.{self.__name__}>"


class _KernelDecorator(_Decorator[Kernel]):
    """Makes a function a kernel, to be launched with `call_kernel(k, range, *args)` or `k[range](*args)`.

    Use it bare, with options, or with a signature or a list of them, which are then the only ones accepted.

    Options:
        boundscheck=True: an index out of range raises `IndexError`.
        contract=True: a multiply and an add may fuse.
        fastmath=False: float arithmetic may be reassociated and approximated.
        cache=True: compiled code is kept on disk.
        debug=False: the code has line information, for gdb and NVIDIA's tools.
    """

    @overload
    def __call__(self, function_or_signature: Callable[..., Any], **options: object) -> Kernel: ...

    @overload
    def __call__(
        self,
        function_or_signature: Signatures = None,
        *,
        boundscheck: bool = True,
        contract: bool = True,
        fastmath: bool = False,
        cache: bool = True,
        debug: bool = False,
        **numba_options: object,
    ) -> Callable[[Callable[..., Any]], Kernel]: ...

    def __call__(self, function_or_signature: object = None, **options: object) -> object:
        return self._apply(function_or_signature, options)


class _DeviceFunctionDecorator(_Decorator[DeviceFunction[..., Any]]):
    """Makes a function callable from kernels. It is specialised for each set of argument types.

    It takes the same signatures and options as `kernel`.
    """

    @overload
    def __call__(self, function_or_signature: Callable[P, R], **options: object) -> DeviceFunction[P, R]: ...

    @overload
    def __call__(
        self,
        function_or_signature: Signatures = None,
        *,
        boundscheck: bool = True,
        contract: bool = True,
        fastmath: bool = False,
        cache: bool = True,
        debug: bool = False,
        **numba_options: object,
    ) -> Callable[[Callable[P, R]], DeviceFunction[P, R]]: ...

    def __call__(self, function_or_signature: object = None, **options: object) -> object:
        return self._apply(function_or_signature, options)


kernel = _KernelDecorator("kernel", Kernel)
device_func = _DeviceFunctionDecorator("device_func", DeviceFunction)
merge_types = _native.merge_types


def _check_options(given: dict[str, object]) -> dict[str, bool]:
    options = dict(_OPTIONS)
    for name, value in given.items():
        if name in options:
            if value not in (True, False):
                raise TypeError(f"the option `{name}` is True or False, not {value!r}")
            options[name] = bool(value)
        elif name == "_compilation_mode":
            warnings.warn("numba-dpex's internal option `_compilation_mode` is ignored", stacklevel=4)
        elif name not in _WITHOUT_EFFECT:
            raise TypeError(f"`{name}` is not an option; the options are {', '.join(_OPTIONS)}")
    return options
