"""`syclone.random`, against Philox's published vectors and a model in Python's own integers."""

import math

import numpy as np
import pytest

import syclone as sy
from syclone import random
from syclone.errors import TypingError

# The counter, the key and the result, from the known-answer tests of Random123.
VECTORS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]
WORDS = np.array([[int(word, 16) for word in line.split()] for line in VECTORS], np.uint32)


def test_known_answers(device):
    @sy.kernel
    def encrypt(item, words, joined, out):
        i = item.get_id(0)
        for k, word in enumerate(
            (*random.philox(words[i, :4], words[i, 4:6]), *random.bits(*_unpack(joined[i])))
        ):
            out[i, k] = word

    out = np.zeros((3, 8), np.uint32)
    device.launch(encrypt, 3, WORDS, WORDS[:, :6].copy().view(np.uint64), out)
    np.testing.assert_array_equal(out, np.tile(WORDS[:, 6:], 2))


@sy.device_func
def _unpack(row):
    draw, stream, seed = row
    return seed, stream, draw


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-5, 7), (-(2**63), 2**63 - 1), (3, 2**62 + 2**61)])
def test_draws_follow_from_the_bits(device, low, high):
    @sy.kernel
    def draw(item, seed, low, high, words, whole, floats):
        i = item.get_id(0)
        for k, word in enumerate(random.bits(seed, i, 9)):
            words[i, k] = word
        whole[i] = random.integers(seed, i, 9, low, high)
        singles, doubles = random.uniforms(seed, i, 9), random.uniforms(seed, i, 9, np.float64)
        for k, x in enumerate((*singles, *doubles, random.uniform(seed, i, 9, floats.dtype))):
            floats[i, k] = x

    words, whole, floats = np.zeros((19, 4), np.uint32), np.zeros(19, np.int64), np.zeros((19, 7))
    device.launch(draw, 19, -3, low, high, words, whole, floats)
    for row, integer, fractions in zip(words.tolist(), whole.tolist(), floats.tolist(), strict=True):
        number = sum(word << 32 * k for k, word in enumerate(reversed(row)))
        assert integer == low + (number * (high - low) >> 128)
        doubles = [(number >> shift) % 2**53 / 2**53 for shift in (75, 11, 75)]
        assert fractions == [*((word >> 8) / 2**24 for word in row), *doubles]
    assert words[5].tolist() == list(random.bits(2**64 - 3, 5, 9))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", [-5, 2**64 - 5, np.int8(-5), np.uint32(5), np.uint64(2**64 - 5)], ids=repr)
def test_plain_python_draws_what_a_kernel_does(seed):
    @sy.device_func
    def draws(seed):
        whole = random.integers(seed, seed, seed, -(2**63), 2**63 - 1)
        return whole, random.uniform(seed, 1), random.normal(seed, 2)

    @sy.kernel
    def store(seed, whole, floats):
        whole[0], floats[0], floats[1] = draws(seed)

    whole, floats = np.zeros(1, np.int64), np.zeros(2, np.float32)
    store[1](seed, whole, floats)
    assert draws(seed) == (whole[0], floats[0], pytest.approx(floats[1], rel=1e-5))
    assert [each.dtype for each in draws(seed)] == [np.int64, np.float32, np.float32]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normals_are_normal_and_independent(device, dtype):
    @sy.kernel
    def draw(item, out):
        i = item.get_id(0)
        for k, x in enumerate((*random.normals(1, i, 0, dtype), random.normal(1, i, 1, dtype))):
            out[k, i] = x

    n = 60 if device.name == "simulator" else 50_000
    out = np.zeros((16 // np.dtype(dtype).itemsize + 1, n), dtype)
    device.launch(draw, n, out)
    cumulative = np.vectorize(math.erf)(np.sort(out.ravel()) / math.sqrt(2)) / 2 + 0.5
    # Kolmogorov's statistic passes 2 once in 1,500 samples of the right distribution.
    assert abs(cumulative - np.linspace(0, 1, out.size)).max() * math.sqrt(out.size) < 2
    np.testing.assert_allclose(np.corrcoef(out), np.eye(len(out)), atol=4 / math.sqrt(n))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("integers(1, 2, 3, n, n)", ValueError, "there is no integer from 4 up to 4"),
        ("integers(1, 2, 3, 0, n / 3)", TypingError, "float"),
        ("uniform(0.5, n)", TypingError, "float"),
        ("uniform(1, 2, 3, sy.int32)", TypeError, "a random float is a float32 or a float64"),
    ],
)
def test_mistakes(device, call, error, message):
    mistaken = sy.kernel.from_source(f"def mistaken(n, out):\n    out[0] = sy.random.{call}", {"sy": sy})
    with pytest.raises(error, match=message):
        device.launch(mistaken, 1, 4, np.zeros(1))
