"""`prange` loops."""

import math
import random
import types

import numpy as np
import pytest

import syclone as sy
from syclone import prange
from syclone.errors import PerformanceWarning, TypingError

from .checks import assert_same, check, define, launches, numbers

pytestmark = pytest.mark.filterwarnings("error::syclone.errors.PerformanceWarning")

TABLE = np.arange(10.0)


def test_any_range():
    def f(a, start, stop, step):
        total = 0
        for i in prange(start, stop, step):
            a[i] = i
            total += i
        return total

    for bounds in [
        (0, 50, 1),
        (3, 50, 7),
        (49, -1, -3),
        (5, 5, 1),
        (9, 2, 1),
        (np.int8(-5), np.uint8(0), True),
    ]:
        assert type(check(f, np.zeros(50), *bounds, kernels=int(bool(range(*bounds))))) is int
    with pytest.raises(ValueError, match="must not be zero"):
        sy.dpjit(f)(np.zeros(5), 0, 5, 0)


def test_nested_loops_share_a_range():
    def f(a, out):
        total = 0.0
        for i in prange(a.shape[0]):
            for j in prange(1, a.shape[1]):
                for k in prange(a.shape[2] - 1, -1, -2):
                    for m in prange(2):
                        out[i, j, k] += a[i, j, k] * m
                    total += a[i, j, k]
        return total, i, j, k

    a = numbers((5, 4, 71))
    check(f, a, np.zeros_like(a), kernels=1)
    assert "loop over i, j, k, reducing total by add" in sy.dpjit(f).explain(a, np.zeros_like(a))


def test_inner_loops_that_cannot_join_run_in_sequence():
    def f(a, sums):
        for i in prange(len(a)):
            for j in prange(a.shape[1]):
                sums[i] += a[i, j]
        for i in prange(len(a)):
            for j in prange(i):
                a[i, j] = 0
        for i in prange(len(a)):
            for j in prange(1, a.shape[1]):
                a[i, j] += a[i, j - 1]
            sums[i] += a[i, -1]

    check(f, numbers((9, 9)), np.zeros(9), kernels=3)


@pytest.mark.parametrize("n", [1, 63, 65, 30_001])
def test_reductions(n):
    def f(a, k):
        total, count, product, low, high = 0.5, 7, np.int64(3), math.inf, a[0]
        some, every, odd, seen = 0, -1, 5, False
        for i in prange(len(a)):
            if k[i] == 4:
                continue
            total = total + a[i] - 1
            total -= 0.25
            count += k[i] > 2
            product *= k[i] | 1
            low = min(low, a[i])
            high = max(a[i], high)
            some |= 1 << k[i]
            every &= k[i] | 8
            odd ^= k[i] * i
            seen |= a[i] > 8
        return total, count, product, low, high, some, every, odd, seen

    check(f, numbers(n), numbers(n, np.int64, 1), kernels=1)


def test_reductions_have_the_types_of_the_language():
    @sy.dpjit
    def f(a, total):
        for i in prange(len(a)):
            total += a[i]
        return total

    for dtype, start, kind in [
        ("f4", 0, np.float64),
        ("f4", np.float32(0), np.float32),
        ("u1", 0, int),
        ("u8", np.uint64(0), np.uint64),
        ("c8", np.complex64(0), np.complex64),
        ("c16", 0j, np.complex128),
    ]:
        for n in (100, 20_000):
            total = f(np.ones(n, dtype), start)
            assert (type(total), total) == (kind, n)


def test_a_sum_has_the_same_bits_in_every_run():
    @sy.dpjit
    def f(a):
        total = np.float32(0)
        for i in prange(len(a)):
            total += a[i]
        return total

    a = np.random.default_rng(0).standard_normal(1_000_003, np.float32)
    assert len({f(a).tobytes() for _ in range(20)}) == 1
    assert f(a) == pytest.approx(a.sum(dtype=float), abs=0.01)


def test_on_each_device(device, monkeypatch):
    def f(a, out):
        total, high = 0.0, 0
        for i in prange(a.shape[0]):
            for j in prange(a.shape[1]):
                out[i, j] = a[i, j] * 2
                total += a[i, j]
                high = max(high, i * j)
        for i in prange(len(a)):
            out[i, 0] = total
        return total, high

    a = numbers((3, 70))
    if device.name == "sycl":
        import dpnp

        out, expected = dpnp.zeros(a.shape), np.zeros_like(a)
        assert sy.dpjit(f)(dpnp.asarray(a), out) == f(a, expected)
        assert_same(dpnp.asnumpy(out), expected)
    else:
        monkeypatch.setenv("SYCLONE_DEVICE", device.name)
        check(f, a, np.zeros_like(a), kernels=2)


def test_what_a_body_can_use():
    @sy.device_func
    def twice(x):
        return 2 * x

    offset = 3

    def f(model, out, use_weights):
        import math as m

        if use_weights:
            weights = np.ones(10)
        for i in prange(len(out)):
            out[i] = twice(model.data[i]) * model.scale + TABLE[i] + offset + m.floor(i / 2)
            out[i] *= weights[i]
        return out

    model, decorated = types.SimpleNamespace(data=numbers(10), scale=0.5), sy.dpjit(f)
    assert_same(decorated(model, np.zeros(10), True), f(model, np.zeros(10), True))
    offset = 4
    assert_same(decorated(model, np.zeros(10), True), f(model, np.zeros(10), True))
    assert launches(decorated, model, np.zeros(10), True) == 1
    with pytest.warns(PerformanceWarning, match="does not exist"), pytest.raises(UnboundLocalError):
        decorated(model, np.zeros(10), False)


def test_shared_updates_are_atomic():
    def f(a, counts, columns):
        for i in prange(len(a)):
            counts[a[i, 0]] += 1
            for j in range(a.shape[1]):
                columns[j] -= a[i, j]

    check(f, numbers((200_000, 2), np.int64), np.zeros(10, np.int64), np.zeros(2), kernels=1)


def loop(body, after="pass", bounds="1, n"):
    lines = "".join(f"        {line}\n" for line in body.split("; "))
    return define(f"def f(a, b, n):\n    t = 0\n    for i in prange({bounds}):\n{lines}    {after}\n")


@pytest.mark.parametrize(
    ("body", "after", "message"),
    [
        ("b[i] = t; t = a[i]", "pass", "`t` passes .* assigned at line 5 and read at line 4"),
        ("t += a[i]; b[i] = t", "pass", "`t` passes"),
        ("t += a[i]; t *= 2", "pass", "`t` passes"),
        ("t = a[i] - t", "pass", "`t` passes"),
        ("t += t * a[i]", "pass", "`t` passes"),
        ("if a[i] > t: t = a[i]", "pass", "`t` passes"),
        (
            "t = a[i]",
            "return [t for _ in ()] if 0 else t",
            "assigned in a `prange` loop at line 4 .* at line 5",
        ),
        ("t = a[i]", "with np.errstate(): print(f'{t}')", "read after it at line 5"),
        ("b[0] += a[i]", "pass", "same element of `b`, at line 4"),
        ("b[n] = b[n] + 1", "pass", "same element of `b`"),
        ("b[0] = a[i]", "pass", "same element of `b`"),
        ("a[i] = a[i - 1] + 1", "pass", "line 4 reads an element of `a` that another iteration writes"),
        ("k = i + 1; x = a[k]; a[i] = x", "pass", "line 5 reads .* at line 6"),
        ("a[i] = a[n - i]", "pass", "reads an element of `a`"),
        ("a[i] /= a[1]", "pass", "reads an element of `a`"),
        ("a[i] = a[-12]", "pass", "reads an element of `a`"),
        ("a[i] = 1; a[i + 1] = 2", "pass", "writes an element of `a`"),
    ],
)
def test_dependences_are_errors(body, after, message):
    a = numbers(20)
    with pytest.raises(TypingError, match=message):
        sy.dpjit(loop(body, after))(a, a.copy(), 10)
    assert_same(a, numbers(20))


@pytest.mark.parametrize(
    ("body", "bounds"),
    [
        ("a[i] = a[i - 1] + a[i + 1]", "1, n, 2"),
        ("a[i] = a[i + n]", "n"),
        ("a[i], a[n - 1 - i] = a[n - 1 - i], a[i]", "n // 2"),
        ("a[i] /= a[0]", "1, n"),
        ("a[2 * i] = a[2 * i + 1]", "n"),
        ("if a[i] > 5: b[0] = 1", "n"),
        ("if i == 3: b[0] += a[i]", "n"),
        ("for j in range(2): a[i * (n - 7) + j] *= 2", "n"),
        ("t = a[i]; t *= t; b[i] = t", "n"),
        ("i += 1; b[i] = i", "n"),
    ],
)
def test_independent_iterations(body, bounds):
    check(loop(body, bounds=bounds), numbers(20), numbers(20, seed=1), 9, kernels=1)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("if a[i] > 8: break; b[i] = 0", "a `break`"),
        ("if a[i] > 8: return i", "a `return`"),
        ("b[i] = sum([a[i], 1])", "a list"),
        ("b[i] = np.median(a)", "median"),
        ("if i > 2: a[i] = a[i - 1]", "may write"),
        ("if a[i] > 2: b[0] = i", "may write the same element"),
        ("k = int(a[i]); b[k] = b[k] + 1", "may write the same element"),
        ("if n < 0: np.count += a[i]", "an assignment to an attribute"),
        ("b += a[i]", "`b` is of class ndarray"),
    ],
)
@pytest.mark.filterwarnings("ignore::syclone.errors.PerformanceWarning")
def test_other_loops_stay_in_python(body, reason):
    function, ours, theirs = loop(body), (numbers(20), np.zeros(20), 20), (numbers(20), np.zeros(20), 20)
    with pytest.warns(PerformanceWarning, match=reason) as warned:
        found = sy.dpjit(function)(*ours)
    assert [warning.lineno for warning in warned] == [3]
    assert_same((found, ours), (function(*theirs), theirs))


def test_overlapping_arguments():
    def f(a, b):
        for i in prange(len(b)):
            b[i] = a[i] + 1

    decorated, a = sy.dpjit(f), np.zeros((100, 2))
    decorated(a[:, 0], a[:, 1])
    decorated(a[:, 0], a[:, 0])
    assert_same(a, np.ones((100, 2)))
    with pytest.warns(PerformanceWarning, match="it writes `b`, which overlaps `a`"):
        decorated(a[:-1, 0], a[1:, 0])
    assert_same(a[:, 0], np.arange(1.0, 101))


@pytest.mark.filterwarnings("ignore::syclone.errors.PerformanceWarning")
def test_random_affine_loops_are_refused_or_right():
    """Every loop whose iterations meet would give another result here if it ran as a vector."""
    function = define("""
        def f(a, start, stop, step, p, q):
            for i in prange(start, stop, step):
                a[i + p] = a[q - i] + a[i + q] + 1
    """)
    decorated, rng, outcomes = sy.dpjit(function), random.Random(0), set()
    for _ in range(1000):
        bounds = rng.randint(-20, 20), rng.randint(-20, 20), rng.choice([1, 1, 2, 3, -1, -2])
        args, ours, theirs = (*bounds, rng.randint(-30, 30), rng.randint(-30, 30)), numbers(80), numbers(80)
        function(theirs, *args)
        try:
            outcomes.add(launches(decorated, ours, *args))
        except TypingError:
            outcomes.add("refused")
            written = {(i + args[3]) % 80: i for i in range(*bounds)}
            assert any(
                written.get(k % 80, i) != i for i in range(*bounds) for k in (args[4] - i, args[4] + i)
            )
            continue
        decorated(ours, *args)
        assert_same(ours, theirs)
    assert outcomes == {0, 1, "refused"}
