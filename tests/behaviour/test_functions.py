"""Device functions, the kinds of argument, and captured values."""

import enum
import importlib.util
import math
from collections import namedtuple
from math import erf
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi
from syclone.errors import TypingError

DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"]


class Point(NamedTuple):
    x: float
    y: float


class Mode(enum.Enum):
    DOUBLE = 1
    SQUARE = 2


class Edge(enum.Enum):
    WRAP = "wrap"


class Level(kapi.FlagEnum):
    LOW = 3
    HIGH = 40


def test_defaults_keywords_and_rest_parameters(device):
    @sy.device_func
    def digits(a, b=2, /, c=3, *rest, d=4):
        total = a * 1000 + b * 100 + c * 10 + d
        for extra in rest:
            total += extra * 10_000
        return total

    @sy.kernel
    def calls(out):
        out[0] = digits(1)
        out[1] = digits(1, 5, d=7, c=6)
        out[2] = digits(1, 5, 6, 1, 2)
        out[3] = digits(*(9, 8), 7)

    out = np.zeros(4, np.int64)
    device.launch(calls, 1, out)
    assert out.tolist() == [1234, 1567, 31564, 9874]


def test_one_helper_serves_several_types(device):
    @sy.device_func
    def halve(x):
        return x // 2

    @sy.kernel
    def both(item, ints, floats):
        i = item.get_id(0)
        ints[i], floats[i] = halve(ints[i]), halve(floats[i])

    ints, floats = np.array([2**62 + 3, -3]), np.array([7.5, np.nan])
    device.launch(both, 2, ints, floats)
    assert ints.tolist() == [2**61 + 1, -2]
    np.testing.assert_array_equal(floats, [3.0, np.nan])


def test_helpers_take_items_and_arrays_and_return_tuples_and_views(device):
    @sy.device_func
    def own_row(item, a):
        return a[item.get_id(0)]

    @sy.device_func
    def extremes(row):
        low = high = row[0]
        for x in row[1:]:
            low, high = min(low, x), max(high, x)
        return low, high

    @sy.kernel
    def spread(item, a, out):
        row = own_row(item, out)
        row[0], row[1] = extremes(own_row(item, a))

    a, out = np.random.default_rng(0).random((21, 5)), np.zeros((21, 2))
    device.launch(spread, 21, a, out)
    np.testing.assert_array_equal(out.T, [a.min(axis=1), a.max(axis=1)])


def test_functions_are_values(device):
    def adder(amount):
        return sy.device_func(lambda x: x + amount)

    add_one, add_ten = adder(1), adder(10)

    @sy.device_func
    def twice(function, x):
        return function(function(x))

    @sy.kernel
    def apply(function, out):
        out[0] = twice(function, out[0])
        out[1] = twice(add_one, out[1]) + twice(add_ten, 0)

    out = np.array([16.0, 0.0])
    device.launch(apply, 1, add_ten, out)
    assert out.tolist() == [36, 22]
    device.launch(apply, 1, add_one, out)
    assert out.tolist() == [38, 44]


def test_declared_signatures_convert_arguments(device):
    @sy.device_func(sy.int8(sy.float32))
    def truncate(x):
        return int(x * 3)

    @sy.kernel((kapi.Item, sy.usm_ndarray(1, "C", np.float64), sy.float32))
    def store(item, out, x):
        out[0], out[1] = x, truncate(100)

    out = np.zeros(2)
    device.launch(store, 1, out, 0.1)
    assert out.tolist() == [float(np.float32(0.1)), 44]


def test_scalar_arguments_of_every_type(device):
    @sy.kernel
    def store(values, arrays):
        for value, array in zip(values, arrays, strict=False):
            array[0] = value

    extremes = {"b": lambda _: True, "f": lambda d: np.finfo(d).min, "c": lambda _: 1.5 - 2j}
    values = [d.type(extremes.get(d.kind, lambda d: np.iinfo(d).min or np.iinfo(d).max)(d)) for d in DTYPES]
    values += [True, -(2**63), 2**64 - 1, math.pi, 0.1j]
    arrays = [np.zeros(1, np.asarray(value).dtype) for value in values]
    device.launch(store, 1, tuple(values), tuple(arrays))
    assert [array[0] for array in arrays] == values


def test_tuple_and_named_tuple_arguments(device):
    Job = namedtuple("Job", "data origin")

    @sy.device_func
    def shifted(point, by):
        return Point(y=point.y + by[1], x=0)._replace(x=point.x + by[0])

    @sy.kernel
    def move(item, job, offsets):
        i = item.get_id(0)
        point = shifted(job.origin, offsets[1]) if i else job.origin
        x, _ = point
        job.data[i] = x * point.y * offsets[0]

    data = np.zeros(2)
    device.launch(move, 2, Job(data, Point(1.0, 2.0)), (10, (0.5, 2)))
    assert data.tolist() == [20, 60]


def test_none_literals_and_enums_prune_branches(device):
    @sy.kernel
    def compute(item, a, bias, rank, mode):
        i = item.get_id(0)
        x = a[i] if rank == 1 else a[i, 0]
        if bias is not None:
            x += bias[i]
        if mode is Mode.SQUARE:
            x *= x
        elif mode == Mode.DOUBLE:
            x *= 2
        else:
            x = [no.such.thing for no in "Python"]
        a[i] = x

    a = np.arange(3.0)
    device.launch(compute, 3, a, None, sy.Literal(1), Mode.DOUBLE)
    assert a.tolist() == [0, 2, 4]
    b = np.ones((3, 2))
    device.launch(compute, 3, b, a, sy.Literal(2), Mode.SQUARE)
    assert b.tolist() == [[1, 1], [9, 9], [25, 25]]


def test_flags_act_as_integers(device):
    @sy.kernel
    def store(out, level):
        out[0] = kapi.MemoryOrder.SEQ_CST
        out[1] = kapi.MemoryScope.WORK_GROUP + kapi.AddressSpace.GENERIC
        out[2] = Level.LOW * level + level.value
        out[3] = Edge.WRAP.value == "wrap" and Edge.WRAP.name == "WRAP"

    out = np.zeros(4, np.int64)
    device.launch(store, 1, out, Level.HIGH)
    assert out.tolist() == [5, 6, 160, 1]


def test_captured_values(device):
    table, weights = np.array([1.0, 2.0, 3.0]), (Point(1, 10), Point(100, 1000))
    settings = SimpleNamespace(scale=np.float32(2), dtype=np.int8, name="floor", zero=sy.Literal(0))

    @sy.kernel
    def lookup(item, out):
        i = item.get_id(0)
        rounded = getattr(math, settings.name)(table[i] + 0.5)
        out[i] = rounded * weights[i % 2].y * settings.scale + settings.dtype(256 + i + settings.zero)

    out = np.zeros(3)
    device.launch(lookup, 3, out)
    assert out.tolist() == [20, 4001, 62]
    table[2] = 4
    weights = (Point(1, 1), Point(1, 1))
    device.launch(lookup, 3, out)
    assert out.tolist() == [2, 5, 10]


def test_code_as_people_write_it(device):
    class Kernels:
        @staticmethod
        @sy.kernel
        def smooth(item: int, a, out):
            """A docstring."""
            dtype = a.dtype
            total = dtype.type(0)
            for k in range(2):
                scratch = kapi.PrivateArray(shape=(4 * 4), dtype=dtype)
                scratch[k] = a[k]
                total += scratch[k]
            größe = 1
            größe = größe / 2
            out[0] = erf(total) * größe + later(a.dtype == np.float32)

    @sy.device_func
    def later(flag):
        return 10 if flag else 20

    out = np.zeros(1, np.float32)
    device.launch(Kernels.smooth, 1, np.array([0.25, 0.5], np.float32), out)
    assert out[0] == pytest.approx(erf(0.75) / 2 + 10)


def test_a_file_with_tabs_and_crlf_that_changes_afterwards(device, tmp_path):
    path = tmp_path / "windows.py"
    path.write_bytes("import syclone\r\n@syclone.kernel\r\ndef k(a):\r\n\tπ = 3\r\n\ta[0] = π\r\n".encode())
    spec = importlib.util.spec_from_file_location("windows", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text("\n\ndef k(a):\n    a[0] = 4\n")
    a = np.zeros(1)
    device.launch(module.k, 1, a)
    assert a[0] == 3


def test_a_long_generated_kernel(device):
    lines = [f"x = (x * 31 + {k}) % 1000003" for k in range(2000)]
    kernel = sy.kernel.from_source("\n    ".join(["def long(a):", "x = a[0]", *lines, "a[0] = x"]))
    a, wanted = np.array([7]), np.array([7])
    device.launch(kernel, 1, a)
    kernel.py_func(wanted)
    assert a[0] == wanted[0]


def test_print(device, capsys):
    @sy.kernel
    def report(item, a, n):
        i = item.get_id(0)
        if i == 2:
            print(a[i])
            print("100% {plain}", n, i > 1, np.uint64(2**64 - 1), np.float32(0.1), 1j * n, sep="|")
            print(f"a[{i}] = {a[i]:7.3f}, {n:#x}", end="!\n")
            print()

    device.launch(report, 20, np.full(20, 2.5, np.float32), 255)
    assert capsys.readouterr().out == (
        "2.5\n100% {plain}|255|True|18446744073709551615|0.1|255j\na[2] =   2.500, 0xff!\n\n"
    )


def test_every_item_prints_its_lines_in_order(device, capsys):
    @sy.kernel
    def count(item):
        for k in range(item.get_id(0) % 3):
            print(item.get_id(0), k)

    device.launch(count, 40)
    lines = [tuple(map(int, line.split())) for line in capsys.readouterr().out.splitlines()]
    assert sorted(lines, key=lambda line: line[0]) == [(i, k) for i in range(40) for k in range(i % 3)]


@sy.device_func
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


@pytest.mark.parametrize(
    "body, cause",
    [
        ("a[0] = factorial(5)", "recurs"),
        ("a[0.5] = 1", "integer"),
        ("a[0] = 1j * a[0]", "complex"),
        ("a[0] = 1j * a[0] < 1", "complex"),
        ("a[0] = a[0] & 1", "float"),
        ("a[0] = np.uint64(1) if a[0] else ints[0]", "uint64"),
        ("b = a if a[0] else ints; b[0] = 1", "int32"),
        ("a[0] = ints[0] + 2**64", "18446744073709551616"),
        ("a[0, 0] = 1", "dimension"),
        ("a[0] = [1, 2][0]", "list"),
        ("a[0] = math.gcd(a[0], 2)", "float"),
        ("return 1", "return"),
        ("kapi.PrivateArray(ints[0], np.int32)", "compile"),
        ("kapi.AtomicRef(ints, 0).fetch_add(0.5)", "float"),
        ("kapi.AtomicRef(a, 0).fetch_or(1)", "float"),
        ("kapi.AtomicRef(a, 0, address_space=kapi.AddressSpace.LOCAL).load()", "address_space"),
    ],
)
def test_typing_errors_name_their_cause_and_line(device, body, cause):
    namespace = {"np": np, "math": math, "kapi": kapi, "factorial": factorial}
    kernel = sy.kernel.from_source(f"def wrong(a, ints):\n    {body}", namespace)
    with pytest.raises(TypingError) as caught:
        device.launch(kernel, 1, np.zeros(1), np.zeros(1, np.int32))
    message, *location = str(caught.value).splitlines()
    assert cause in message.lower()
    assert "`wrong`" in "".join(location)
    assert len(location) < 10
