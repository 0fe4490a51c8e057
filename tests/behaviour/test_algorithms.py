"""`syclone.algorithms` against NumPy, on random data whose sizes straddle the parts of each plan."""

import numpy as np
import pytest

import syclone as sy
from syclone import algorithms
from syclone import kernel_api as kapi
from syclone.algorithms import _place
from syclone.errors import InvalidValueError, TypingError

# Any plan is right on any device. These test the one for GPUs where there is none, and reach every level
# of the recursions with inputs that the simulator can finish.
PLANS = {
    "opencl:cpu": _place.GPU,
    "simulator": _place.Plan(lanes=2, depth=4, team=3, run_bytes=12, digit_bits=4, sort_run=5),
}
SIZES = [0, 1, 2, 33, 1000, 3841, 16385, 65537, 1_100_003]


class Workshop:
    """Puts arrays on a device, and draws them."""

    def __init__(self, name, sizes):
        self.name, self.sizes, self.rng = name, sizes, np.random.default_rng(0)

    def put(self, a):
        if self.name == "sycl":
            import dpnp

            return dpnp.asarray(a)
        return a if self.name in ("native_cpu", "simulator") else sy.asarray(a, device=self.name)

    def samples(self, dtype):
        """Arrays of every size. They have repeats and extreme values, and every other float one has NaNs."""
        dtype = np.dtype(dtype)
        for number, n in enumerate(self.sizes):
            a = np.frombuffer(self.rng.bytes(n * dtype.itemsize), np.uint8 if dtype.kind == "b" else dtype)
            a = a > 127 if dtype.kind == "b" else a[self.rng.integers(0, max(n, 1), n)]
            if dtype.kind == "f":
                a[np.isnan(a)] = -0.0
                special = [0.0, -0.0, np.inf, -np.inf, *[np.nan, -np.nan][: number % 2 * 2]]
                a[self.rng.integers(0, max(n, 1), min(n, 12))] = self.rng.choice(special, min(n, 12))
            yield a


@pytest.fixture
def workshop(device, monkeypatch):
    if device.name == "simulator":
        monkeypatch.setenv("SYCLONE_DEVICE", "simulator")
    if device.name in PLANS:
        monkeypatch.setattr(_place, "plan_for", lambda _: PLANS[device.name])
    return Workshop(device.name, [0, 1, 13, 85] if device.name == "simulator" else SIZES)


def assert_same(found, expected):
    np.testing.assert_array_equal(sy.asnumpy(found), expected, strict=True)


@pytest.mark.parametrize(
    ("op", "ufunc", "dtype"),
    [(kapi.plus, np.add, "i1"), (np.bitwise_and, np.bitwise_and, "u8"), (kapi.maximum, np.maximum, "f4")],
    ids=["plus", "bit_and", "maximum"],
)
def test_reduce_and_scan(workshop, op, ufunc, dtype):
    for a in workshop.samples(dtype):
        assert_same(algorithms.scan(workshop.put(a), op), ufunc.accumulate(a))
        if len(a) > 0 or ufunc.identity is not None:
            assert_same(algorithms.reduce(workshop.put(a), op), ufunc.reduce(a))


@sy.device_func
def compose(f, g):
    """Joins maps `x * high + low` on 16 bits. Their order matters."""
    return (f >> 16) * (g >> 16) << 16 | ((f & 0xFFFF) * (g >> 16) + g) & 0xFFFF


def test_a_device_function_sees_the_elements_in_order(workshop):
    for a in workshop.samples("u4"):
        a, start = a | np.uint32(1 << 16), np.uint32(3 << 16 | 5)
        expected, step = np.concatenate([[start], a]), 1
        while step < len(expected):
            expected[step:], step = compose(expected[:-step], expected[step:]), 2 * step
        assert algorithms.reduce(workshop.put(a), compose, init=start) == expected[-1]
        placed = workshop.put(a)
        assert algorithms.scan(placed, compose, init=start, exclusive=True, out=placed) is placed
        assert_same(placed, expected[:-1])


def test_float_sums_are_accurate_and_repeatable(workshop):
    a = workshop.rng.random(workshop.sizes[-1], np.float32)
    placed = workshop.put(a)
    sums, scans = zip(*[(algorithms.reduce(placed), sy.asnumpy(algorithms.scan(placed))) for _ in range(3)])
    assert len({x.tobytes() for x in sums}) == len({x.tobytes() for x in scans}) == 1
    np.testing.assert_allclose(sums[0], a.sum(dtype=float), rtol=1e-6)
    np.testing.assert_allclose(scans[0], a.cumsum(dtype=float), rtol=2e-5)


@pytest.mark.parametrize(("name", "dtype"), [("argmin", "f4"), ("argmax", "i2")])
def test_argmin_and_argmax(workshop, name, dtype):
    for a in filter(len, workshop.samples(dtype)):
        assert getattr(algorithms, name)(workshop.put(a)) == getattr(np, name)(a)


@pytest.mark.parametrize(
    ("dtype", "bins", "limits"),
    [("f4", 30, (-1, 2)), ("i4", 7, None), ("f8", [-1, 0, 0, 0.1, 2], None)],
    ids=str,
)
def test_histogram(workshop, dtype, bins, limits):
    for n in workshop.sizes:
        # Tenths lie on or next to the edges.
        a = (workshop.rng.integers(-15, 25, n) / 10).astype(dtype)
        if dtype != "i4":
            a[::7] = workshop.rng.choice([np.nan, np.inf, -np.inf])
        for found, expected in zip(
            algorithms.histogram(workshop.put(a), bins, limits), np.histogram(a, bins, limits)
        ):
            assert_same(found, expected)


@sy.device_func
def is_odd(x):
    return x & 1


def test_compact(workshop):
    for a, share in zip(workshop.samples("i2"), [1, 1, 0, 0.5, 0.9, 1, 0, 0.01, 0.5], strict=False):
        keep = workshop.rng.random(len(a)) < share
        assert_same(algorithms.compact(workshop.put(a), keep), a[keep])
        assert_same(algorithms.compact(workshop.put(a), is_odd), a[a & 1 == 1])


@pytest.mark.parametrize(("name", "dtype"), [("sort", "i2"), ("argsort", "f4")])
def test_sorts_are_stable(workshop, name, dtype):
    for a in workshop.samples(dtype):
        assert_same(getattr(algorithms, name)(workshop.put(a)), getattr(np, name)(a, kind="stable"))


@pytest.mark.parametrize("dtype", "?bBHiIlLed")
def test_every_real_dtype_is_ordered_as_in_numpy(dtype):
    for a in Workshop("native_cpu", [600, 600]).samples(dtype):
        a = a[::-2]
        assert algorithms.sort(a).tobytes() == np.sort(a, kind="stable").tobytes()
        assert algorithms.argmax(a) == np.argmax(a)


@pytest.mark.parametrize("dtype", "?BieF")
@pytest.mark.parametrize("ufunc", [np.add, np.multiply])
def test_result_types_are_numpys(ufunc, dtype):
    a = np.array([1, 3, 2, 5]).astype(dtype)
    assert_same(algorithms.reduce(a, ufunc), ufunc.reduce(a))
    assert_same(algorithms.reduce(a[:0], ufunc), ufunc.reduce(a[:0]))
    assert_same(algorithms.scan(a, ufunc, exclusive=True)[1:], ufunc.accumulate(a)[:-1])


def test_options():
    assert algorithms.reduce([1, 2, 3], init=10) == 16
    assert algorithms.reduce(np.zeros(0), kapi.minimum, init=4) == 4
    assert algorithms.reduce(np.float32([2**24, 1]), dtype=np.float64) == 2**24 + 1
    assert algorithms.scan([2, 3], kapi.multiplies, exclusive=True).tolist() == [1, 2]


@pytest.mark.parametrize("out", [slice(1, None), slice(-2, None, -1)], ids=["shifted", "reversed"])
def test_scan_into_an_overlapping_array(out):
    a = np.arange(101)
    expected = a[:-1].cumsum()
    assert_same(algorithms.scan(a[:-1], out=a[out]), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: algorithms.reduce(np.zeros((2, 2))), InvalidValueError, "one dimension"),
        (lambda: algorithms.reduce(["a"]), TypeError, "must hold numbers"),
        (lambda: algorithms.reduce([1], "sum"), TypeError, "an operator or a device function"),
        (lambda: algorithms.reduce([1], lambda x, y: x), TypingError, "device_func"),
        (lambda: algorithms.reduce([], kapi.minimum), ValueError, "no identity"),
        (lambda: algorithms.scan([1], compose, exclusive=True), ValueError, "needs `init`"),
        (lambda: algorithms.scan([1], out=np.zeros(2)), ValueError, "an array of 1 elements"),
        (lambda: algorithms.argmin([]), ValueError, "an empty array has no argmin"),
        (lambda: algorithms.scan([1j], kapi.minimum), TypeError, "cannot order complex numbers"),
        (lambda: algorithms.reduce([1], init=[1, 2]), TypeError, "`init` must be a number"),
        (lambda: algorithms.sort([1j]), TypeError, "cannot order complex numbers"),
        (lambda: algorithms.compact([1, 2], [1, 0]), ValueError, "must hold 2 bools"),
        (lambda: algorithms.histogram([1, np.nan]), ValueError, "not finite"),
        (lambda: algorithms.histogram([1], [2, 1]), ValueError, "monotonically"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()
