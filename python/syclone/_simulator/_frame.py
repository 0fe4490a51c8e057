"""What a rewritten function calls for everything but its control flow."""

from __future__ import annotations

import builtins
import enum
from collections.abc import Generator, Hashable, Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from syclone import _library
from syclone._builtins import prefix_of, qualified_name
from syclone._native import Decorated
from syclone._simulator import _functions, _groups, _operators
from syclone._simulator._arrays import Array, element_type
from syclone._simulator._atomics import Atomic, fence
from syclone._simulator._groups import Meeting
from syclone._simulator._loops import Unrolled, items_of
from syclone._simulator._operators import Routine
from syclone._simulator._races import Site
from syclone._simulator._rewrite import WHOLE_FUNCTION, Span, rewrite
from syclone._simulator._scalars import INTEGERS, NUMBERS, Fault, convert, named, parts
from syclone._simulator._values import Values, leaves
from syclone._source import Source, source_of
from syclone._types import dtype_name
from syclone.kernel_api import Group, Item, MemoryOrder, MemoryScope, NdItem, SubGroup

# A running work-item. It yields each meeting that it reaches, or `None` to let others run while it may
# be spinning.
Steps = Generator[Meeting | None, None, Any]
# The compiler's types where paths meet, for one call of one function: `merge_types` has the layout.
Types = Mapping[str, Mapping[Any, Any]]

_NO_TYPES: Types = {"merges": {}, "calls": {}}
# Any of these many atomic operations may have been a turn of a spin loop.
_ATOMICS_PER_TURN = 64
_KERNEL_OBJECTS = (Array, Atomic, Item, NdItem, Group, tuple)
_UNTYPED = INTEGERS | {float, complex, type(None)}
_WEAK = {np.float64: float, np.complex128: complex}


class Program:
    """The functions of one launch."""

    def __init__(self, values: Values) -> None:
        self.values = values
        self.atomics = 0
        # The text of each of the user's rewritten functions.
        self.sources: dict[CodeType, Source] = {}
        self._functions: dict[tuple[Any, int], FunctionType] = {}
        self._names: dict[int, tuple[Any, str | type | None]] = {}

    def function(self, given: Any, types: Types) -> FunctionType:
        """Return a function, decorated or not, rewritten for these types."""
        if (given, id(types)) not in self._functions:
            self._functions[given, id(types)] = self._rewritten(given, types)
        return self._functions[given, id(types)]

    def meaning(self, callee: Any) -> str | type | None:
        """Return a builtin's qualified name, or the type that a cast gives."""
        if id(callee) not in self._names:
            dtype = dtype_name(callee)
            name = callee.name if isinstance(callee, _Builtin) else qualified_name(callee)
            self._names[id(callee)] = (callee, named(dtype) if dtype else name)
        return self._names[id(callee)][1]

    def _rewritten(self, given: Any, types: Types) -> FunctionType:
        decorated = isinstance(given, Decorated)
        original: FunctionType = given.py_func if decorated else given
        source = given._source if decorated else source_of(original)
        merges = frozenset(
            (kind, span, name) for (kind, span, _), names in types["merges"].items() for name in names
        )
        code = rewrite(source, original.__code__, merges)
        if not str(original.__module__).startswith("syclone."):
            self.sources[code] = source
        cells = dict(zip(original.__code__.co_freevars, original.__closure__ or (), strict=True))
        closure = tuple(cells[name] for name in code.co_freevars)
        lift = self.values.lift
        function = FunctionType(code, original.__globals__, None, lift(original.__defaults__), closure)
        function.__kwdefaults__ = {key: lift(value) for key, value in (original.__kwdefaults__ or {}).items()}
        return function


class _Builtin:
    """A function that kernels have although this Python's module lacks it, such as `math.fma`."""

    def __init__(self, name: str) -> None:
        self.name = name


class Frame:
    """One call of one function by one work-item."""

    __slots__ = ("_callers", "_cursor", "_program", "_types", "lift")

    unary = staticmethod(_operators.unary)
    same = staticmethod(_operators.same)
    shown = staticmethod(_functions.shown)
    slice = builtins.slice
    unbound = UnboundLocalError

    def __init__(self, program: Program, types: Types, callers: Hashable = None) -> None:
        self._program = program
        self._types = types
        self._callers = callers
        self._cursor = program.values.cursor
        self.lift = program.values.lift

    def binary(self, name: str, a: Any, b: Any) -> Any:
        result = _operators.binary(name, a, b)
        return self._run(result) if type(result) is Routine else result

    def member(self, x: Any, items: Any) -> bool:
        return _operators.contains(items, x)

    def locate(self, site: Site, value: Any) -> Any:
        """Note the line of the access that is about to be made, and pass `value` on."""
        self._cursor.site = site
        return value

    def iterate(self, site: Site, target: Span, steps: tuple[int, ...], sequence: Any) -> Iterator[Any]:
        """Yield each iteration's number and item."""
        items = items_of(sequence)
        kind = None if items.unrolled else self._merge_type("value", target, steps, "")
        for number in range(items.length):
            self._cursor.site = site
            yield Unrolled(number) if items.unrolled else number, _converted(items.fetch(number), kind)

    def unpack(self, site: Site, count: int, value: Any) -> Any:
        """Check the length of a sequence that is about to be unpacked into `count` targets."""
        self._cursor.site = site
        length = items_of(value).length
        if length != count:
            raise Fault(ValueError, f"cannot unpack {length} values into {count} targets")
        return value

    def merge(self, kind: str, span: Span, steps: tuple[int, ...], name: str, value: Any) -> Any:
        return _converted(value, self._merge_type(kind, span, steps, name))

    def attribute(self, value: Any, name: str) -> Any:
        if type(value) in NUMBERS or isinstance(value, str):
            return _scalar_attribute(value, name)
        if isinstance(value, Group) and name == "fence_scope":
            return self.lift(value.fence_scope)
        if isinstance(value, _KERNEL_OBJECTS):
            return getattr(value, name)
        if isinstance(value, ModuleType) and not hasattr(value, name):
            return _Builtin(f"{prefix_of(value)}.{name}")
        if dtype := dtype_name(value):
            return getattr(np.dtype(dtype), name)
        return self.lift(getattr(value, name))

    def captured(self, value: Any, names: tuple[str, ...]) -> Any:
        """Follow attributes from a captured name. An enum's member stays one until the end."""
        for name in names:
            is_enum = isinstance(value, enum.Enum | enum.EnumType)
            value = getattr(value, name) if is_enum else self.attribute(self.lift(value), name)
        return self.lift(value) if is_enum else value

    def fail(self, exception: Fault | type[BaseException]) -> NoReturn:
        raise exception if isinstance(exception, Fault) else Fault(exception, "")

    def fail_assertion(self, message: Any = "the assertion failed") -> NoReturn:
        raise Fault(AssertionError, str(self.shown(message)))

    def call(
        self, site: Site, span: Span, steps: tuple[int, ...], callee: Any, /, *args: Any, **keywords: Any
    ) -> Steps:
        self._cursor.site = site
        if type(callee) is MethodType:
            return (yield from self._method(callee, args, keywords))
        if isinstance(callee, type) and issubclass(callee, BaseException):
            return Fault(callee, str(Exception(*self.shown(args))))
        meaning = self._program.meaning(callee)
        if isinstance(meaning, type):
            return _functions.cast(meaning, *args)
        if meaning == "kernel_api.group_barrier":
            return (yield from self._barrier((self._callers, span, steps), *args, **keywords))
        if meaning in _groups.EXCHANGES:
            return (yield from _groups.exchange(meaning, (self._callers, span, steps), args, keywords))
        if meaning is not None:
            result = self._builtin(meaning, span, steps, args, keywords)
            if type(result) is not Routine:
                return result
            callers = (self._callers, span, steps)
            return (yield from self._routine(result, self._callee_types(span, steps), callers))
        if isinstance(callee, type):
            # A named tuple.
            return callee(*args, **keywords)
        frame = Frame(self._program, self._callee_types(span, steps), (self._callers, span, steps))
        return (yield from frame.enter(callee, args, keywords))

    def enter(self, function: Any, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> Steps:
        """Run `function` in this frame."""
        result = yield from self._program.function(function, self._types)(self, *args, **keywords)
        return self.merge("return", WHOLE_FUNCTION, (), "", result)

    def _method(self, method: MethodType, args: tuple[Any, ...], keywords: dict[str, Any]) -> Steps:
        if isinstance(method.__self__, Item | NdItem | Group):
            # Kernels take either `idx` or `dim` as the name of a dimension.
            result = method(*map(int, (*args, *keywords.values())))
            return np.int64(result) if type(result) is int else result
        result = method(*args, **keywords)
        if isinstance(method.__self__, Atomic):
            self._program.atomics += 1
            if self._program.atomics % _ATOMICS_PER_TURN == 0:
                yield None
        return result

    def _barrier(self, identity: Hashable, group: Group, fence_scope: int = MemoryScope.WORK_GROUP) -> Steps:
        yield Meeting(identity, isinstance(group, SubGroup), is_barrier=True)
        if fence_scope >= MemoryScope.DEVICE:
            fence(self._cursor.accessor, MemoryOrder.ACQ_REL)

    def _builtin(
        self, name: str, span: Span, steps: tuple[int, ...], args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        if name in _functions.EXTREMES:
            best = _functions.extreme(name, args[0] if len(args) == 1 else args)
            return self.merge("value", span, steps, "", best)
        match name:
            case "builtins.getattr":
                return self.attribute(*args)
            case "kernel_api.AtomicRef":
                return Atomic(*args, **keywords)
            case "kernel_api.PrivateArray":
                return self._private_array(*args, **keywords)
            case "kernel_api.atomic_fence":
                return fence(self._cursor.accessor, args[0] if args else keywords["memory_order"])
        return _functions.call(name, args, keywords)

    def _private_array(self, shape: Any, dtype: Any, fill_zeros: bool = False) -> Array:
        return Array.allocate(shape, dtype, self._cursor, "private", written=bool(fill_zeros))

    def _run(self, routine: Routine) -> Any:
        """Run an operator's routine. It has no barriers or atomics, so it ends at once."""
        steps = self._routine(routine, _NO_TYPES, None)
        try:
            while True:
                next(steps)
        except StopIteration as stop:
            return stop.value

    def _routine(self, routine: Routine, types: Types, callers: Hashable) -> Steps:
        frame = Frame(self._program, types, callers)
        result = yield from frame.enter(_library.routine(routine.name), routine.args, routine.keywords)
        if routine.result is not None:
            return convert(result, routine.result)
        given = leaves((*routine.args, *routine.keywords.values()))
        return _weakened(result) if all(type(x) in _UNTYPED for x in given) else result

    def _merge_type(self, kind: str, span: Span, steps: tuple[int, ...], name: str) -> Any:
        return self._types["merges"].get((kind, span, _path(steps)), {}).get(name)

    def _callee_types(self, span: Span, steps: tuple[int, ...]) -> Types:
        return self._types["calls"].get((span, _path(steps)), _NO_TYPES)  # type: ignore[no-any-return]


def _path(steps: tuple[int, ...]) -> tuple[int, ...]:
    return steps and tuple(step for step in steps if type(step) is Unrolled)


def _converted(value: Any, kind: Any) -> Any:
    if isinstance(kind, tuple):
        return getattr(type(value), "_make", tuple)(map(_converted, value, kind))
    return value if kind is None else convert(value, named(kind))


def _weakened(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_weakened, value))
    return convert(value, _WEAK.get(type(value), type(value)))


def _scalar_attribute(number: Any, name: str) -> Any:
    match name:
        case "real" | "imag":
            return parts(number)[name == "imag"]
        case "value":
            # What is left of an enum's member.
            return number
        case "dtype":
            return np.asarray(number).dtype
        case "view":
            return MethodType(_bit_cast, number)
        case "astype":
            return MethodType(lambda x, dtype: convert(x, named(element_type(dtype).name)), number)
        case "conjugate":
            return MethodType(_functions.conjugate, number)
    return getattr(number, name)


def _bit_cast(number: Any, dtype: Any) -> Any:
    return np.asarray(number).view(element_type(dtype))[()]
