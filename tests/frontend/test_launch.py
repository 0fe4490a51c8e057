"""The ways to launch, the kinds of argument, and what comes back."""

import array
import collections
import enum
import math
import pickle
import sys

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi
from syclone.errors import KernelFault, LaunchError, SycloneError, TypingError

Point = collections.namedtuple("Point", "x y", defaults=[0.5])


class Mode(enum.Enum):
    SLOW = 1
    FAST = 2
    CUSTOM = (1, 2)


class Flag(kapi.FlagEnum):
    ON = 5


class PickyError(Exception):
    def __init__(self, first, second):
        super().__init__(first, second)


@sy.kernel
def store(item, out, value):
    out[item.get_id(0)] = value


@sy.kernel
def apply(out, function, value):
    out[0] = function(value)


def test_the_spellings_of_a_launch():
    a = np.zeros((5, 2), np.int32)
    sy.call_kernel(store, sy.Range(2), a[0], 1)
    sy.call_kernel(store, 2, a[1], 2)
    store[np.int64(2)](a[2], 3)
    store[sy.Range(2)](a[3], 4, device="native_cpu")
    for event in sy.call_kernel_async(store, sy.Range(2), (), a[4], 5):
        event.wait()
    assert a.T.tolist() == [[1, 2, 3, 4, 5]] * 2


def test_an_asynchronous_launch_waits_for_its_events_and_keeps_its_arguments():
    @sy.kernel
    def add(item, out, more):
        out[item.get_id(0)] += more[item.get_id(0)]

    out, events = np.zeros(100_000), ()
    for step in range(10):
        events = sy.call_kernel_async(add, sy.Range(len(out)), events, out, np.full(len(out), float(step)))
    events[1].wait()
    assert (out == 45).all()


@pytest.mark.parametrize("code", "?bhilqBHILQefdFD")
def test_numpy_scalars_keep_their_bits(code):
    dtype = np.dtype(code)
    value = np.array(-3.25 + 1.5j if dtype.kind == "c" else -3.25 if dtype.kind == "f" else -3).astype(dtype)[
        ()
    ]

    @sy.kernel(cache=False)
    def k(out, passed):
        out[0], out[1] = passed, value

    out = np.zeros(2, np.complex128 if dtype.kind == "c" else np.float64)
    k[1](out, value)
    assert out.tolist() == [out.dtype.type(value)] * 2


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(True, "?"), (-(2**63), "q"), (2**64 - 1, "Q"), (math.pi, "d"), (1 - 2j, "D"), (Flag.ON, "q")],
)
def test_python_numbers(value, dtype):
    out = np.zeros(1, dtype)
    store[1](out, value)
    assert out.tolist() == [value]


@pytest.mark.parametrize(
    ("function", "value", "expected"),
    [
        (lambda t: t[0] + t[1][0][1] * t[1][1], (1, (np.arange(5.0), 2.5)), 3.5),
        (lambda p: p.x - p.y, Point(5, 1.5), 3.5),
        (lambda x: Point(x).y + Point(y=x, x=1).y, 3, 3.5),
        (lambda x: 1 if x is None else x[0], None, 1),
        (lambda mode: 1 if mode == Mode.FAST else 2, Mode.FAST, 1),
        (lambda mode: (mode == Mode.CUSTOM) + 2 * (mode == Mode.FAST), Mode.CUSTOM, 1),
        (lambda mode: mode.value + Mode.SLOW.value, Mode.FAST, 3),
        (lambda name: 1 if name == "one" else name[0][0], sy.Literal("one"), 1),
        (lambda name: getattr(math, name)(4.0), sy.Literal("sqrt"), 2),
        (lambda n: len(kapi.PrivateArray(n, np.int8)), sy.Literal(3), 3),
        (lambda cast: cast(2.5), np.int32, 2),
        (lambda f: f(9.0), math.sqrt, 3),
        (lambda buffer: buffer[1], array.array("h", [1, -2]), -2),
        (lambda buffer: buffer[1], b"ab", 98),
    ],
)
def test_kinds_of_argument(function, value, expected):
    out = np.zeros(1)
    apply[1](out, sy.device_func(function), value)
    assert out[0] == expected


def test_a_function_argument_brings_its_captured_arrays():
    table = np.array([1.0, 2.0])
    look_up = sy.device_func(lambda i: table[i])

    @sy.kernel
    def k(out, f, g):
        out[0] = f(0) + g(1) + look_up(1) + table[0]

    out = np.zeros(1)
    k[1](out, look_up, look_up)
    assert out[0] == 6


def test_many_arguments():
    names = [f"a{n}" for n in range(40)]
    kernel = sy.kernel.from_source(f"def k(out, {', '.join(names)}):\n    out[0] = {'[0] + '.join(names)}[0]")
    out = np.zeros(1)
    kernel[1](out, *(np.full(1, n) for n in range(40)))
    assert out[0] == 780


def test_a_warm_launch_runs_no_python_code():
    twice = sy.device_func(lambda x: 2 * math.sqrt(x))
    a, calls = np.zeros(1), []
    for profiler in (
        None,
        lambda frame, event, _: calls.append(frame.f_code.co_name) if event == "call" else None,
    ):
        sys.setprofile(profiler)
        sy.call_kernel(store, sy.Range(1), a, np.float32(1))
        apply[1](a, twice, 4.0)
        sys.setprofile(None)
    assert calls == []


def test_the_environment_chooses_the_device(monkeypatch):
    @sy.kernel
    def k(a):
        a[0] += 1

    a = np.zeros(1)
    for device, misses in [("simulator", 0), ("", 1), ("native_cpu", 1), ("opencl:cpu", 2)]:
        monkeypatch.setenv("SYCLONE_DEVICE", device)
        k[1](a)
        assert k.cache_info().misses == misses
    monkeypatch.setenv("SYCLONE_DEVICE", "abacus")
    with pytest.raises(SycloneError, match="SYCLONE_DEVICE.*abacus"):
        k[1](a)
    k[1](a, device="native_cpu")
    assert a[0] == 5


def test_arrays_on_a_device_outrank_the_environment(monkeypatch):
    a = sy.zeros(1, device="opencl:cpu")
    monkeypatch.setenv("SYCLONE_DEVICE", "native_cpu")
    store[1](a, 3)
    assert sy.asnumpy(a)[0] == 3


@pytest.mark.parametrize(
    ("stage", "text"), [("ir", "store"), ("llvm", "define"), ("spirv", "OpEntryPoint"), ("asm", "ret")]
)
def test_inspect(stage, text):
    assert text in store.inspect(stage, sy.Range(4), np.zeros(4), 1.0)


def test_to_spirv():
    assert store.to_spirv(sy.Range(4), np.zeros(4), 1.0)[:4] == bytes.fromhex("03022307")


def test_print_goes_through_sys_stdout(capsys):
    @sy.kernel
    def k(a):
        print("100%s {}", a[0], f"{a[1]:6.2f}|{a.shape}|{a[0] > 0!s:>5}")

    k[1](np.array([0.1, 2.5], np.float32))
    assert capsys.readouterr().out == "100%s {} 0.1   2.50|(2,)| True\n"


@pytest.mark.parametrize("kind", [ValueError, KeyError, OSError, PickyError])
def test_a_fault_is_also_the_class_raised_and_pickles(kind):
    @sy.kernel
    def k(a):
        raise kind("no good")

    with pytest.raises(kind) as raised:
        k[1](np.zeros(1))
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert isinstance(error, KernelFault) and isinstance(error, kind)
        assert str(error).startswith("no good\n")


def test_an_asynchronous_fault_is_raised_by_wait():
    _, event = sy.call_kernel_async(store, sy.Range(2), (), np.zeros(1), 1)
    with pytest.raises(IndexError):
        event.wait()


A = np.zeros(4)


@pytest.mark.parametrize(
    ("launch", "error", "message"),
    [
        (lambda: store(A, 1), TypeError, "needs a range"),
        (lambda: store[2, 2](A, 1), TypeError, r"NdRange\(\(blocks \* threads,\), \(threads,\)\)"),
        (lambda: store[-1](A, 1), LaunchError, "negative"),
        (lambda: store[2.0](A, 1), TypeError, "not float"),
        (lambda: store[4](A, value=1), TypeError, "keyword argument .value."),
        (lambda: sy.call_kernel(store, A, 1), TypeError, "not ndarray"),
        (lambda: sy.call_kernel(store.py_func, 4, A, 1), TypeError, "@syclone.kernel"),
        (lambda: sy.call_kernel_async(store, 4, A, 1), TypingError, "a tuple of events"),
        (lambda: store[4](A, [1]), TypingError, "`value`.* list"),
        (lambda: store[4](A, "1"), TypingError, "Literal"),
        (lambda: store[4](A, 2**64), TypingError, "64 bits"),
        (lambda: store[4](A, store), TypingError, "is a kernel"),
        (lambda: store[4](A, lambda: 1), TypingError, "device_func"),
        (lambda: store[4](A.astype(object), 1), SycloneError, "`out`.*object"),
        (lambda: store[4](A, kapi.LocalAccessor(4, "f4")), TypeError, "NdRange"),
        (lambda: store.inspect("binary", 4, A, 1), ValueError, "spirv"),
    ],
)
def test_bad_launches(launch, error, message):
    with pytest.raises(error, match=message):
        launch()
