"""Element types, layouts, indexing, views and overlap."""

import numpy as np
import pytest

import syclone as sy
from syclone.errors import LaunchError, TypingError

DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"]
LAYOUTS = {
    "C": lambda a: a[:7, :37].copy(),
    "Fortran": lambda a: np.asfortranarray(a[:7, :37]),
    "padded": lambda a: a[2:9, 3:40],
    "strided": lambda a: a[:21:3, :74:2],
    "reversed": lambda a: a[6::-1, 36::-1],
    "transposed": lambda a: a[:74:2, :7].T,
}


@sy.kernel
def copy(item, source, target):
    i = item.get_id(0)
    target[i] = source[i]


@sy.kernel
def copy_each(item, sources, targets):
    i = item.get_id(0)
    for source, target in zip(sources, targets, strict=False):
        target[i] = source[i]


@pytest.mark.parametrize("step", [1, -3])
def test_every_element_type(device, step):
    rng = np.random.default_rng(0)
    sources = [
        (rng.integers(0, 256, 200 * d.itemsize, np.uint8) & 0xB7).view(d)[::step][:67] for d in DTYPES[1:]
    ]
    sources.append((rng.random(200) < 0.5)[::step][:67])
    buffers = [np.zeros(220, source.dtype) for source in sources]
    targets = [buffer[::step][1:68] for buffer in buffers]
    device.launch(copy_each, 67, tuple(sources), tuple(targets))
    for source, target, buffer in zip(sources, targets, buffers, strict=True):
        np.testing.assert_array_equal(target, source, strict=True)
        assert np.count_nonzero(buffer) == np.count_nonzero(source)


@pytest.mark.parametrize("source_type", ["bool", "int8", "uint32", "int64", "float16", "float64"])
def test_a_store_converts_to_every_type(device, source_type):
    values = [0, 0.75, 1, 100.5, 127] if "float" in source_type else [0, 1, 100, 200, -1, -70000, 2**40 + 3]
    source = np.array(values).astype(source_type)
    targets = [np.ones(source.size, dtype) for dtype in DTYPES]
    device.launch(copy_each, source.size, (source,) * len(targets), tuple(targets))
    for target in targets:
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(target, source.astype(target.dtype))


@pytest.mark.parametrize("size", [1, 2, 15, 16, 17, 63, 65, 255, 4099])
def test_odd_sizes(device, size):
    source, buffer = np.arange(1, size + 1, dtype=np.float32), np.zeros(size + 130, np.float32)
    device.launch(copy, size, source, buffer[65:-65])
    np.testing.assert_array_equal(buffer, np.pad(source, 65))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(device, layout):
    @sy.kernel
    def combine(item, a, b, out):
        i, j = item.get_id(0), item.get_id(1)
        out[i, j] = a[i, j] * 2 + b[i][j]

    rng = np.random.default_rng(0)
    a, b = LAYOUTS[layout](rng.integers(0, 99, (80, 80), np.int32)), rng.integers(0, 99, (7, 37))
    buffer = np.zeros((80, 80), np.int32)
    out = LAYOUTS[layout](buffer)
    device.launch(combine, (7, 37), a, b, out)
    np.testing.assert_array_equal(out, a * 2 + b)
    out[...] = 0
    assert not buffer.any()


def test_attributes(device):
    @sy.kernel
    def describe(a, out):
        rows, columns = a.shape
        facts = (rows, columns, a.ndim, a.size, len(a), *a.strides, a.T.shape[0], a[1].size, a.shape[-1])
        for k, fact in enumerate(facts):
            out[k] = fact

    a, out = np.zeros((6, 10), np.float32)[::2, ::-2], np.zeros(10, np.int64)
    device.launch(describe, 1, a, out)
    assert out.tolist() == [3, 5, 2, 15, 3, 80, -8, 5, 5, 5]


def test_ways_to_index(device):
    @sy.device_func
    def picks(a, i):
        where = (1, i, 2)
        return (
            a[where],
            a[-1, -i - 1, -5],
            a[1][i][3],
            a[0, i][-1],
            a.T[4, i, 1],
            a[:, i][1, 2],
            a[..., 1][0, i],
            a[1, ::-1, 1:][i, 0],
            a[np.uint8(1), np.uint64(i), np.int8(-2)],
        )

    @sy.kernel
    def gather(item, a, out):
        i = item.get_id(0)
        for k, value in enumerate(picks(a, i)):
            out[i, k] = value

    a, out = np.arange(190).reshape(2, 19, 5), np.zeros((19, 9), np.int64)
    device.launch(gather, 19, a, out)
    assert out.tolist() == [list(picks.py_func(a, i)) for i in range(19)]


def test_slices_are_clamped_as_in_python(device):
    @sy.device_func
    def digest(view):
        result = len(view)
        for x in view:
            result = result * 10 + x
        return result

    @sy.kernel
    def cut(item, a, ends, steps, out):
        i, j, k = item.get_id(0), item.get_id(1), item.get_id(2)
        start, stop, step = ends[i], ends[j], steps[k]
        out[i, j, k, 0] = digest(a[start:stop:step])
        out[i, j, k, 1] = digest(a[start::step])
        out[i, j, k, 2] = digest(a[:stop:step][1:])

    a = np.arange(1, 6)
    ends, steps = np.array([-(2**63), -6, -5, -1, 0, 2, 5, 2**63 - 1]), np.array([1, 2, -1, -3, 2**62])
    out, wanted = np.zeros((2, 8, 8, 5, 3), np.int64)
    device.launch(cut, (8, 8, 5), a, ends, steps, out)
    for index in np.ndindex(8, 8, 5):
        cut.py_func(sy.kernel_api.Item((8, 8, 5), index), a, ends, steps, wanted)
    np.testing.assert_array_equal(out, wanted)


def test_stores_through_views(device):
    @sy.kernel
    def paint(item, a):
        row = a[item.get_id(0)]
        row[:] = 1
        row[1::2] = 2.5
        row[::-1][0] += 10
        first, second = row[:2]
        row[2] = first + second

    a = np.zeros((9, 5), np.int16)
    device.launch(paint, 9, a)
    assert a.tolist() == [[1, 2, 3, 2, 11]] * 9


def test_array_variables_merge(device):
    @sy.kernel
    def ping_pong(item, a, b):
        i = item.get_id(0)
        source, target = a, b
        for _ in range(i % 4):
            target[i] = source[i] + 1
            source, target = target, source
        (a if i % 2 else b)[i] *= 10

    a, b = np.zeros(21, np.int32), np.zeros(42, np.int32)[::2]
    device.launch(ping_pong, 21, a, b)
    assert list(zip(a, b, strict=True)) == [[(0, 0), (0, 1), (2, 10), (20, 3)][i % 4] for i in range(21)]


def test_zero_and_five_dimensions(device):
    @sy.kernel
    def corner(a, out):
        out[()] = a[1, 0, 2, 1, -1] + out.size + out.ndim

    a, out = np.arange(48).reshape(2, 1, 3, 2, 4), np.zeros((), np.int64)
    device.launch(corner, 1, a, out)
    assert out == 48


def test_each_item_sees_its_own_accesses_through_overlapping_arguments(device):
    @sy.kernel
    def interleave(item, a, b, bits):
        i = item.get_id(0)
        for k in range(3):
            a[i] += 1
            b[i] = b[i] * 2 + k
        bits[i] ^= 1
        a[i] += b[i]

    a, b, bits = np.zeros(37, np.int32), np.zeros(37, np.int32), np.zeros(37, np.uint32)
    device.launch(interleave, 37, a, b, bits)
    assert (set(a), set(b), set(bits)) == ({7}, {4}, {1})
    a[:] = 0
    device.launch(interleave, 37, a, a, a.view(np.uint32))
    assert set(a) == {38}


def test_one_item_shifts_an_array_onto_itself(device):
    @sy.kernel
    def smear(source, target):
        for k in range(len(target)):
            target[k] = source[k] + 1

    a = np.zeros(50, np.float32)
    device.launch(smear, 1, a[:-1], a[1:])
    np.testing.assert_array_equal(a, np.arange(50))


def test_interleaved_views_keep_each_others_elements(device):
    a = np.arange(40)
    device.launch(copy, 20, a[::2], a[1::2])
    assert a.tolist() == [k // 2 * 2 for k in range(40)]


def test_a_broadcast_array_can_be_read_but_not_written(device):
    @sy.kernel
    def copy_matrix(item, source, target):
        where = item.get_id(0), item.get_id(1)
        target[where] = source[where]

    rows, out = np.broadcast_to(np.arange(5.0), (3, 5)), np.zeros((3, 5))
    device.launch(copy_matrix, (3, 5), rows, out)
    np.testing.assert_array_equal(out, rows)
    with pytest.raises((TypingError, LaunchError), match="read-only"):
        device.launch(copy_matrix, (3, 5), out + 1, rows)
    assert rows[0].tolist() == [0, 1, 2, 3, 4]


def test_empty_arrays_and_ranges(device):
    @sy.kernel
    def total(a, out):
        out[0] = len(a)
        for x in a:
            out[0] += x

    out = np.full(1, 5.0)
    for empty_range in (sy.Range(0), sy.Range(3, 0), sy.NdRange((0,), (4,))):
        device.launch(total, empty_range, np.zeros(0), out)
    assert out[0] == 5
    device.launch(total, 1, np.zeros(0), out)
    assert out[0] == 0
