"""`@dpjit`: a function stays Python, and its parallel loops and array expressions become kernels.

The `outline` crate decides what those are. This package rewrites the function's `ast` to match, so that
each of them is a call of a *site*, which launches a kernel or else runs the original code.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, SupportsIndex, TypeVar, cast, overload

from syclone._kernel import _check_options

if TYPE_CHECKING:
    from syclone._dpjit._rewrite import Rewritten

_P = ParamSpec("_P")
_R_co = TypeVar("_R_co", covariant=True)
_NUMBA_OPTIONS = ("nopython", "parallel", "nogil")


class Outlined(Protocol[_P, _R_co]):
    """A function that `@dpjit` has decorated."""

    @property
    def py_func(self) -> Callable[_P, _R_co]: ...

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R_co: ...

    def explain(self, *args: _P.args, **kwargs: _P.kwargs) -> str: ...


def prange(*args: SupportsIndex) -> range:
    """`range`, for a loop whose iterations are independent. In a `@dpjit` function, it becomes a kernel."""
    return range(*args)


@overload
def dpjit(function: Callable[_P, _R_co], /, **options: object) -> Outlined[_P, _R_co]: ...


@overload
def dpjit(**options: object) -> Callable[[Callable[_P, _R_co]], Outlined[_P, _R_co]]: ...


def dpjit(function: object = None, /, **options: object) -> object:
    """Runs a function's `prange` loops and elementwise array expressions as kernels, and the rest in Python.

    The options are those of `kernel`, and apply to the loops. `f.explain(*args)` says what became a kernel.
    """
    checked = _check_options({name: value for name, value in options.items() if name not in _NUMBA_OPTIONS})
    if function is None:
        return functools.partial(dpjit, **checked)
    if not isinstance(function, FunctionType):
        raise TypeError(f"@dpjit takes a Python function and no signature, not {type(function).__name__}")
    state = _State(function, checked)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return state.run(*args, **kwargs)

    vars(wrapper).update(py_func=state.function, explain=state.explain)
    return cast("Outlined[..., Any]", wrapper)


class _State:
    """Rewrites the function at its first call, when the names that it uses exist."""

    def __init__(self, function: FunctionType, options: dict[str, bool]) -> None:
        from syclone._dpjit._rewrite import capture

        self.function, self._options, self._source = function, options, capture(function)
        self._rewritten: Rewritten | None = None
        self.run: Callable[..., Any] = self._first_run

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """Runs the function on copies of the array arguments. Says which lines were kernels, and why not."""
        from syclone._dpjit._explain import explain

        return explain(self._rewrite(), args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _State, (self.function, self._options)

    def _rewrite(self) -> Rewritten:
        from syclone._dpjit._rewrite import rewrite

        # Python 3.11's `cached_property` holds a lock meanwhile, which a forked child would wait on for ever.
        self._rewritten = self._rewritten or rewrite(self.function, self._source, self._options)
        return self._rewritten

    def _first_run(self, /, *args: Any, **kwargs: Any) -> Any:
        self.run = self._rewrite().function
        return self.run(*args, **kwargs)
