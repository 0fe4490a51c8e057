"""The inputs of each kernel, and the result that NumPy gives."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Tile(NamedTuple):
    """An argument in a group's local memory."""

    length: int
    dtype: type


@dataclass
class Problem:
    """One launch. The kernel's last argument, which follows `inputs`, starts as zeros like `expected`."""

    items: tuple[int, ...]
    inputs: tuple[Any, ...]
    expected: np.ndarray
    group: tuple[int, ...] | None = None

    def arguments(self) -> list[Any]:
        return [*self.inputs, np.full_like(self.expected, 0)]


class Case(NamedTuple):
    make: Callable[[int], Problem]
    sizes: dict[str, int]


CASES: dict[str, Case] = {}


def case(**sizes: int) -> Callable[[Callable[[int], Problem]], None]:
    """Registers the inputs of the kernel that has the function's name. `gpu` stands for `large` there."""
    return lambda make: CASES.update({make.__name__: Case(make, sizes)})


def uniform(shape: int | tuple[int, ...], dtype: type = np.float32, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).random(shape, dtype)


def integers(shape: int | tuple[int, ...], end: int, dtype: type, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, end, shape, dtype)


def _box_sums(a: np.ndarray, edges: Any) -> np.ndarray:
    padded, (height, width) = np.pad(a, 1, edges).astype(np.int16), a.shape
    return sum(padded[y : y + height, x : x + width] for y, x in product(range(3), repeat=2))


@case(small=1)
def empty(n: int) -> Problem:
    a, b = uniform((2, n))
    return Problem((n,), (a, b), a + b)


@case(small=60, large=1500, gpu=6000)
def blur(n: int) -> Problem:
    image = integers((n, n * 4 // 3), 256, np.uint8)
    return Problem(image.shape, (image,), (_box_sums(image, "edge") // 9).astype(np.uint8))


@case(small=60, large=3000, gpu=6000)
def grey(n: int) -> Problem:
    rgb = integers((n, n * 4 // 3, 3), 256, np.uint8)
    weighted = sum(rgb[..., c].astype(np.uint16) * weight for c, weight in enumerate((77, 150, 29)))
    return Problem(rgb.shape[:2], (rgb,), (weighted >> 8).astype(np.uint8))


@case(small=64, large=2000, gpu=6000)
def resize(n: int) -> Problem:
    scale = 0.6
    image = uniform((math.ceil(n * scale),) * 2)
    at = np.arange(n) * scale
    near = at.astype(int)
    far, part = np.minimum(near + 1, len(image) - 1), (at - near).astype(np.float32)
    rows = image[near] + part[:, None] * (image[far] - image[near])
    expected = rows[:, near] + part * (rows[:, far] - rows[:, near])
    return Problem((n, n), (image, scale), np.ascontiguousarray(expected))


@case(small=50, large=1000, gpu=6000)
def life(n: int) -> Problem:
    board = integers((n, n), 2, np.int8)
    alive = _box_sums(board, "wrap") - board
    return Problem((n, n), (board,), ((alive == 3) | ((alive == 2) & (board == 1))).astype(np.int8))


@case(small=64, large=8000, gpu=200_000)
def knn(n: int) -> Problem:
    queries, points = uniform((n, 3)), uniform((1000, 3), seed=1)
    distances = sum((queries[:, None, d] - points[:, d]) ** 2 for d in range(3))
    return Problem((n,), (queries, points), np.sqrt(np.sort(np.partition(distances, 5)[:, :5])))


@case(small=20, large=200, gpu=360)
def heat3d(n: int) -> Problem:
    u, inside = uniform((n, n, n), np.float64), (slice(1, -1),) * 3
    around = sum(np.roll(u, step, axis)[inside] for step, axis in product((1, -1), range(3)))
    expected = u.copy()
    expected[inside] += 0.1 * (around - 6 * u[inside])
    return Problem(u.shape, (u, 0.1), expected)


@case(small=30, large=700, gpu=2000)
def boltzmann(n: int) -> Problem:
    cx, cy = np.array([(0, 1, 0, -1, 0, 1, -1, -1, 1), (0, 0, 1, 0, -1, 1, 1, -1, -1)])
    f, weights, omega = 1 + uniform((9, n, n), np.float64), 4 / 9 / 4 ** (cx**2 + cy**2), 1.2
    density = f.sum(0)
    ux, uy = np.tensordot(cx, f, 1) / density, np.tensordot(cy, f, 1) / density
    expected = np.empty_like(f)
    for q in range(9):
        along = 3 * (cx[q] * ux + cy[q] * uy)
        settled = weights[q] * density * (1 + along + along**2 / 2 - 1.5 * (ux**2 + uy**2))
        expected[q] = np.roll(f[q] + omega * (settled - f[q]), (cy[q], cx[q]), (0, 1))
    return Problem((n, n), (f, cx, cy, weights, omega), expected)


@case(small=1 << 10, large=1 << 19, gpu=1 << 24)
def bitonic(n: int) -> Problem:
    keys = uniform(n)
    return Problem((n,), (keys, Tile(256, np.float32)), np.sort(keys.reshape(-1, 256)).ravel(), (256,))


@case(small=1000, large=500_000, gpu=10_000_000)
def deposit(n: int) -> Problem:
    xs, ys, charges = uniform((3, n), np.float64) * [[127], [127], [1]]
    (across, column), (down, row) = np.modf(xs), np.modf(ys)
    grid = np.zeros(128 * 128)
    for (dy, high), (dx, wide) in product(enumerate((1 - down, down)), enumerate((1 - across, across))):
        grid += np.bincount(((row + dy) * 128 + column + dx).astype(int), charges * high * wide, grid.size)
    return Problem((n,), (xs, ys, charges), grid.reshape(128, 128))


@case(small=1000, large=6_000_000, gpu=20_000_000)
def dot(n: int) -> Problem:
    a, b = uniform((2, n), np.float64)
    return Problem((n,), (a, b), np.array([(a * b).sum()]))


@case(small=1000, large=3_000_000, gpu=20_000_000)
def particles(n: int) -> Problem:
    position, velocity, dt = uniform((n, 3)), uniform((n, 3), seed=1) - 0.5, np.float32(0.05)
    return Problem((n,), (position, velocity, dt), 1 - abs(1 - abs(position + dt * velocity)))


@case(small=1000, large=400_000, gpu=4_000_000)
def special(n: int) -> Problem:
    x = 0.1 + 5 * uniform(n, np.float64)
    erf, lgamma = (np.fromiter(map(f, x.tolist()), float) for f in (math.erf, math.lgamma))
    return Problem((n,), (x,), erf * np.exp(-x) + lgamma + np.arctan2(np.sin(x), x))


@case(small=1000, large=600_000, gpu=8_000_000)
def polynomial(n: int) -> Problem:
    coefficients = uniform(48, np.float64).view(np.complex128)
    z = (uniform(2 * n, np.float64, seed=1) - 0.5).view(np.complex128)
    return Problem((n,), (coefficients, z), np.polyval(coefficients, z))


@case(small=60, large=2500, gpu=7000)
def transpose(n: int) -> Problem:
    a = uniform((n, n * 6 // 5))
    return Problem(a.shape, (a,), a.T.copy())


@case(small=100, large=60_000, gpu=500_000)
def fortran(n: int) -> Problem:
    a, (means, scales) = uniform((100, n), np.float64).T, uniform((2, 100), np.float64, seed=1)
    return Problem(a.shape, (a, means, scales), np.asfortranarray((a - means) * scales))


@case(small=30, large=400, gpu=2000)
def matmul(n: int) -> Problem:
    a, b = uniform((2, n, n))
    return Problem((n, n), (a, b), a @ b)


@case(small=100, large=3500, gpu=8000)
def matvec(n: int) -> Problem:
    a, x = uniform((n, n), np.float64), uniform(n, np.float64, seed=1)
    return Problem((n,), (a, x), a @ x)


@case(small=1000, large=1_000_000, gpu=20_000_000)
def convolve(n: int) -> Problem:
    signal, taps = uniform(n), uniform(31, seed=1)
    return Problem((n,), (signal, taps), sliding_window_view(np.pad(signal, 15), 31) @ taps)


@case(small=500, large=300_000, gpu=8_000_000)
def search(n: int) -> Problem:
    table, keys = np.sort(uniform(100_000, np.float64)), uniform(n, np.float64, seed=1)
    return Problem((n,), (table, keys), np.searchsorted(table, keys))


@case(small=32, large=30_000, gpu=300_000)
def softmax(n: int) -> Problem:
    logits = 10 * uniform((n, 100))
    raised = np.exp(logits - logits.max(1, keepdims=True))
    return Problem((n,), (logits,), raised / raised.sum(1, keepdims=True))


@case(small=1000, large=5_000_000, gpu=30_000_000)
def hashing(n: int) -> Problem:
    keys, buckets = integers(n, 1 << 64, np.uint64), np.uint64(1_000_003)
    h = keys
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        h = (h ^ (h >> np.uint64(shift))) * np.uint64(factor)
    return Problem((n,), (keys, buckets), (h % buckets).astype(np.uint32))


@case(small=200, large=100_000, gpu=1_000_000)
def collatz(n: int) -> Problem:
    starts, steps = np.arange(1, n + 1), np.zeros(n, np.int32)
    left, values = np.arange(1, n), starts[1:]
    while left.size:
        steps[left] += 1
        values = np.where(values & 1, 3 * values + 1, values >> 1)
        left, values = left[values != 1], values[values != 1]
    return Problem((n,), (starts,), steps)


@case(small=40, large=700, gpu=2500)
def raycast(n: int) -> Problem:
    spheres = uniform((24, 4), np.float64) * [6, 6, 4, 0.6] + [-3, -3, 6, 0.3]
    u, v = np.meshgrid(*[np.arange(n) / n - 0.5] * 2)
    length, nearest, shade = np.sqrt(u * u + v * v + 1), np.full((n, n), np.inf), np.zeros((n, n), np.float32)
    for cx, cy, cz, radius in spheres:
        along = (u * cx + v * cy + cz) / length
        half = np.sqrt(np.maximum(radius**2 - (cx**2 + cy**2 + cz**2 - along**2), 0))
        hit = (half > 0) & (along - half < nearest)
        nearest[hit], shade[hit] = (along - half)[hit], half[hit] / radius
    return Problem((n, n), (spheres,), shade)


@case(small=100, large=50_000, gpu=2_000_000)
def levenshtein(n: int) -> Problem:
    words, query = integers((n, 20), 4, np.uint8), integers(16, 4, np.uint8, seed=1)
    row = [np.full(n, k, np.int8) for k in range(len(query) + 1)]
    for letters in words.T.copy():
        above, row = row, [row[0] + 1]
        for k, letter in enumerate(query):
            row.append(np.minimum(above[k] + (letters != letter), np.minimum(row[k], above[k + 1]) + 1))
    return Problem((n,), (words, query), row[-1].astype(np.int32))


@case(small=1000, large=2_000_000, gpu=30_000_000)
def widest(n: int) -> Problem:
    sources, targets = integers((2, n), n // 10, np.int32)
    sources.sort()
    capacities, widths = integers(n, 1000, np.int32, seed=1), integers(n // 10, 1000, np.int32, seed=2)
    offered, wider = np.minimum(widths[sources], capacities), np.zeros_like(widths)
    np.maximum.at(wider, targets, np.where(offered > widths[targets], offered, 0))
    return Problem((n,), (sources, targets, capacities, widths), wider)


@case(small=1 << 10, large=1 << 19, gpu=1 << 24)
def fft(n: int) -> Problem:
    signal = uniform(2 * n, np.float64).view(np.complex128)
    reversal = np.array([int(f"{k:08b}"[::-1], 2) for k in range(256)], np.int32)
    halves = 1 << np.arange(8)
    twiddles = np.concatenate([[0], *(np.exp(-1j * np.pi * np.arange(half) / half) for half in halves)])
    inputs = (signal, reversal, twiddles, Tile(256, np.float64), Tile(256, np.float64))
    return Problem((n,), inputs, np.fft.fft(signal.reshape(-1, 256)).ravel(), (256,))


@case(small=100, large=50_000, gpu=1_000_000)
def oscillator(n: int) -> Problem:
    dt, steps, distinct = 0.02, 100, 2 * uniform(min(n, 10_000), np.float64)
    state = np.array([np.ones_like(distinct), np.zeros_like(distinct)])

    def slope(x: np.ndarray, v: np.ndarray) -> np.ndarray:
        return np.array([v, distinct * (1 - x * x) * v - x])

    for _ in range(steps):
        slopes = [slope(*state)]
        for part in (0.5, 0.5, 1):
            slopes.append(slope(*(state + part * dt * slopes[-1])))
        state += dt / 6 * np.tensordot([1, 2, 2, 1], slopes, 1)
    return Problem((n,), (np.resize(distinct, n), dt, steps), np.resize(state[0], n))


@case(small=100, large=60_000, gpu=1_000_000)
def crc(n: int) -> Problem:
    packets, lengths = integers((n, 128), 256, np.uint8), 32 + integers(n, 97, np.int32, seed=1)
    table = np.array([zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)], np.uint32)
    sums = [zlib.crc32(packet[:length]) for packet, length in zip(packets, lengths, strict=True)]
    return Problem((n,), (packets, lengths, table), np.array(sums, np.uint32))
