"""Arithmetic on whole rows in a `prange` loop."""

import numpy as np
import pytest

import syclone as sy
from syclone.errors import PerformanceWarning

from .checks import assert_same, check, define, numbers

pytestmark = pytest.mark.filterwarnings("error::syclone.errors.PerformanceWarning")


def loop(body):
    lines = "".join(f"        {line}\n" for line in body.split("; "))
    return define(
        f"def f(a, b, w, k):\n    total = 0.0\n    for i in prange(len(a)):\n{lines}    return total"
    )


def arguments(*shape):
    return numbers(shape), numbers(shape, seed=1), numbers(shape[-1], seed=2), numbers(shape[0], np.int64) % 3


@pytest.mark.parametrize(
    "body",
    [
        "b[i] = a[i]",
        "b[i] = a[i] * 2 + i",
        "b[i, 1:] = np.where(a[i, :-1] > 4, -a[i, 1:], abs(a[i, :1] - 7))",
        "b[i] *= 2",
        "b[i] -= a[i] * w; b[i] = b[i] + np.max(b[i]) * b[i].min()",
        "row = a[i]; out = b[i]; out[:] = row * row",
        "if i % 2: b[i, ..., 0] = np.sum(a[i] * w) + (a[i] > 4).sum()",
        "for j in range(len(a)): total += ((a[i] - a[j]) ** 2).sum()",
        "b[k[i]] += a[i]",
        "b[i] = -a[i]; continue; x = x[0]; b[i] = x",
    ],
)
@pytest.mark.parametrize("shape", [(9, 5), (4, 3, 2, 5)], ids=str)
def test_rows_are_numpys(body, shape):
    check(loop(body), *arguments(*shape), kernels=1)


def test_columns_and_then_numbers():
    def f(a, b):
        for j in sy.prange(a.shape[-1]):
            b[..., j] = a[..., j] + j

    decorated = sy.dpjit(f)
    for a in (numbers((3, 70)), numbers(70), numbers((0, 70))):
        decorated(a, b := np.zeros_like(a))
        assert_same(b, a + np.arange(70))


def test_on_each_device(device, monkeypatch):
    monkeypatch.setenv("SYCLONE_DEVICE", "sycl:cpu" if device.name == "sycl" else device.name)
    check(loop("b[k[i]] += a[i] * w; total += np.sum(a[i] + w) + a[i].max()"), *arguments(9, 2, 3), kernels=1)


@pytest.mark.parametrize(
    "body",
    [
        "b[i, 1:] = b[i, :-1] + 1",
        "row = b[i]; b[i] = row[::-1] * 2",
        "b[i] = a[i] + np.sum(b[:i])",
        "b[i] = a[i] + np.sum(b * w)",
        "b[i : i + 2] += w",
        "d = a[i] - w; b[i] = d * d",
    ],
)
def test_rows_that_need_a_temporary_or_an_order_stay_in_python(body):
    ours, theirs = arguments(9, 5), arguments(9, 5)
    with pytest.warns(PerformanceWarning, match="runs in Python"):
        sy.dpjit(loop(body))(*ours)
    loop(body)(*theirs)
    assert_same(ours, theirs)


def test_an_operand_that_overlaps_the_target_stays_in_python():
    a, b, _, k = arguments(9, 5)
    expected = b.copy()
    function = loop("b[i] -= w")
    function(a, expected, expected[0], k)
    with pytest.warns(PerformanceWarning):
        sy.dpjit(function)(a, b, b[0], k)
    assert_same(b, expected)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("b[i] = a[i, 1:] + 1", r"shape \(4,\) could not be broadcast to \(5,\)"),
        ("total += a[i, :0].max()", "empty"),
    ],
)
def test_bad_shapes(body, message):
    with pytest.raises(ValueError, match=message):
        sy.dpjit(loop(body))(*arguments(9, 5))
