"""The kernels, written as a user would write them. `cases` has their inputs; `ports` gives them to peers.

Each leaves its result in its last argument.
"""

import math

import numpy as np

from syclone import device_func
from syclone.kernel_api import AtomicRef, PrivateArray, group_barrier

NEIGHBOURS = 5
LETTERS = 16


@device_func
def clamp(x, low, high):
    return min(max(x, low), high)


def empty(item, a, b, out):
    # With no body at all, Numba would launch nothing.
    i = item.get_id(0)
    out[i] = a[i] + b[i]


def blur(item, image, out):
    y = item.get_id(0)
    x = item.get_id(1)
    height, width = image.shape
    total = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            total += image[clamp(y + dy, 0, height - 1), clamp(x + dx, 0, width - 1)]
    out[y, x] = total // 9


def grey(item, rgb, out):
    y = item.get_id(0)
    x = item.get_id(1)
    out[y, x] = (77 * rgb[y, x, 0] + 150 * rgb[y, x, 1] + 29 * rgb[y, x, 2]) >> 8


def resize(item, image, scale, out):
    y = item.get_id(0)
    x = item.get_id(1)
    v, u = y * scale, x * scale
    top, left = int(v), int(u)
    bottom, right = min(top + 1, image.shape[0] - 1), min(left + 1, image.shape[1] - 1)
    upper = image[top, left] + (u - left) * (image[top, right] - image[top, left])
    lower = image[bottom, left] + (u - left) * (image[bottom, right] - image[bottom, left])
    out[y, x] = upper + (v - top) * (lower - upper)


def life(item, board, out):
    y = item.get_id(0)
    x = item.get_id(1)
    height, width = board.shape
    alive = -board[y, x]
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            alive += board[(y + dy) % height, (x + dx) % width]
    out[y, x] = 1 if alive == 3 or (alive == 2 and board[y, x] == 1) else 0


def knn(item, queries, points, out):
    i = item.get_id(0)
    best = PrivateArray(NEIGHBOURS, np.float32)
    for k in range(NEIGHBOURS):
        best[k] = np.inf
    for j in range(points.shape[0]):
        distance = np.float32(0)
        for d in range(points.shape[1]):
            difference = queries[i, d] - points[j, d]
            distance += difference * difference
        if distance < best[NEIGHBOURS - 1]:
            k = NEIGHBOURS - 1
            while k > 0 and best[k - 1] > distance:
                best[k] = best[k - 1]
                k -= 1
            best[k] = distance
    for k in range(NEIGHBOURS):
        out[i, k] = math.sqrt(best[k])


def heat3d(item, u, alpha, out):
    z = item.get_id(0)
    y = item.get_id(1)
    x = item.get_id(2)
    if 0 < z < u.shape[0] - 1 and 0 < y < u.shape[1] - 1 and 0 < x < u.shape[2] - 1:
        around = u[z - 1, y, x] + u[z + 1, y, x] + u[z, y - 1, x] + u[z, y + 1, x]
        around += u[z, y, x - 1] + u[z, y, x + 1]
        out[z, y, x] = u[z, y, x] + alpha * (around - 6 * u[z, y, x])
    else:
        out[z, y, x] = u[z, y, x]


def boltzmann(item, f, cx, cy, weights, omega, out):
    y = item.get_id(0)
    x = item.get_id(1)
    density, ux, uy = 0.0, 0.0, 0.0
    for q in range(9):
        density += f[q, y, x]
        ux += cx[q] * f[q, y, x]
        uy += cy[q] * f[q, y, x]
    ux /= density
    uy /= density
    for q in range(9):
        along = 3 * (cx[q] * ux + cy[q] * uy)
        settled = weights[q] * density * (1 + along + 0.5 * along * along - 1.5 * (ux * ux + uy * uy))
        row, column = (y + cy[q]) % f.shape[1], (x + cx[q]) % f.shape[2]
        out[q, row, column] = f[q, y, x] + omega * (settled - f[q, y, x])


def bitonic(item, keys, tile, out):
    i = item.get_global_id(0)
    lid = item.get_local_id(0)
    tile[lid] = keys[i]
    group_barrier(item.get_group())
    run = 2
    while run <= item.get_local_range(0):
        gap = run // 2
        while gap > 0:
            partner = lid ^ gap
            if partner > lid:
                mine, theirs = tile[lid], tile[partner]
                if (mine > theirs) == ((lid & run) == 0):
                    tile[lid] = theirs
                    tile[partner] = mine
            group_barrier(item.get_group())
            gap //= 2
        run *= 2
    out[i] = tile[lid]


def deposit(item, xs, ys, charges, grid):
    i = item.get_id(0)
    column, row = int(xs[i]), int(ys[i])
    across, down = xs[i] - column, ys[i] - row
    AtomicRef(grid, (row, column)).fetch_add(charges[i] * (1 - down) * (1 - across))
    AtomicRef(grid, (row, column + 1)).fetch_add(charges[i] * (1 - down) * across)
    AtomicRef(grid, (row + 1, column)).fetch_add(charges[i] * down * (1 - across))
    AtomicRef(grid, (row + 1, column + 1)).fetch_add(charges[i] * down * across)


def dot(item, a, b, total):
    i = item.get_id(0)
    AtomicRef(total, 0).fetch_add(a[i] * b[i])


def particles(item, position, velocity, dt, out):
    i = item.get_id(0)
    for d in range(3):
        moved = position[i, d] + dt * velocity[i, d]
        if moved < 0:
            moved = -moved
        elif moved > 1:
            moved = np.float32(2) - moved
        out[i, d] = moved


def special(item, x, out):
    i = item.get_id(0)
    out[i] = math.erf(x[i]) * math.exp(-x[i]) + math.lgamma(x[i]) + math.atan2(math.sin(x[i]), x[i])


def polynomial(item, coefficients, z, out):
    i = item.get_id(0)
    value = 0j
    for k in range(coefficients.shape[0]):
        value = value * z[i] + coefficients[k]
    out[i] = value


def transpose(item, a, out):
    i = item.get_id(0)
    j = item.get_id(1)
    out[j, i] = a[i, j]


def fortran(item, a, means, scales, out):
    i = item.get_id(0)
    j = item.get_id(1)
    out[i, j] = (a[i, j] - means[j]) * scales[j]


def matmul(item, a, b, out):
    i = item.get_id(0)
    j = item.get_id(1)
    total = np.float32(0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total


def matvec(item, a, x, out):
    i = item.get_id(0)
    total = 0.0
    for j in range(a.shape[1]):
        total += a[i, j] * x[j]
    out[i] = total


def convolve(item, signal, taps, out):
    i = item.get_id(0)
    total = np.float32(0)
    for k in range(taps.shape[0]):
        j = i + k - taps.shape[0] // 2
        if 0 <= j < signal.shape[0]:
            total += signal[j] * taps[k]
    out[i] = total


def search(item, table, keys, out):
    i = item.get_id(0)
    low, high = 0, table.shape[0]
    while low < high:
        middle = (low + high) // 2
        if table[middle] < keys[i]:
            low = middle + 1
        else:
            high = middle
    out[i] = low


def softmax(item, logits, out):
    i = item.get_id(0)
    largest = logits[i, 0]
    for j in range(1, logits.shape[1]):
        largest = max(largest, logits[i, j])
    total = np.float32(0)
    for j in range(logits.shape[1]):
        out[i, j] = math.exp(logits[i, j] - largest)
        total += out[i, j]
    for j in range(logits.shape[1]):
        out[i, j] /= total


def hashing(item, keys, buckets, out):
    i = item.get_id(0)
    h = keys[i]
    h = (h ^ (h >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    h = (h ^ (h >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    out[i] = (h ^ (h >> np.uint64(31))) % buckets


def collatz(item, starts, out):
    i = item.get_id(0)
    n, steps = starts[i], 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    out[i] = steps


def raycast(item, spheres, out):
    y = item.get_id(0)
    x = item.get_id(1)
    u, v = x / out.shape[1] - 0.5, y / out.shape[0] - 0.5
    length = math.sqrt(u * u + v * v + 1)
    nearest, shade = 1e9, 0.0
    for s in range(spheres.shape[0]):
        cx, cy, cz, radius = spheres[s, 0], spheres[s, 1], spheres[s, 2], spheres[s, 3]
        along = (u * cx + v * cy + cz) / length
        inside = radius * radius - (cx * cx + cy * cy + cz * cz - along * along)
        if inside > 0:
            half = math.sqrt(inside)
            if along - half < nearest:
                nearest, shade = along - half, half / radius
    out[y, x] = shade


def levenshtein(item, words, query, out):
    i = item.get_id(0)
    row = PrivateArray(LETTERS, np.int32)
    for k in range(LETTERS):
        row[k] = k + 1
    for j in range(words.shape[1]):
        diagonal, left = j, j + 1
        for k in range(LETTERS):
            changed = diagonal if words[i, j] == query[k] else diagonal + 1
            diagonal = row[k]
            left = min(changed, min(left, diagonal) + 1)
            row[k] = left
    out[i] = row[LETTERS - 1]


def widest(item, sources, targets, capacities, widths, out):
    edge = item.get_id(0)
    width = min(widths[sources[edge]], capacities[edge])
    if width > widths[targets[edge]]:
        AtomicRef(out, targets[edge]).fetch_max(width)


def fft(item, signal, reversal, twiddles, real, imag, out):
    i = item.get_global_id(0)
    lid = item.get_local_id(0)
    size = item.get_local_range(0)
    real[reversal[lid]], imag[reversal[lid]] = signal[i].real, signal[i].imag
    half = 1
    while half < size:
        group_barrier(item.get_group())
        if lid < size // 2:
            k = lid & (half - 1)
            low = 2 * lid - k
            high = low + half
            even, odd = complex(real[low], imag[low]), complex(real[high], imag[high]) * twiddles[half + k]
            real[low], imag[low] = even.real + odd.real, even.imag + odd.imag
            real[high], imag[high] = even.real - odd.real, even.imag - odd.imag
        half *= 2
    group_barrier(item.get_group())
    out[i] = complex(real[lid], imag[lid])


@device_func
def van_der_pol(x, v, mu):
    return v, mu * (1 - x * x) * v - x


def oscillator(item, damping, dt, steps, out):
    i = item.get_id(0)
    x, v, mu = 1.0, 0.0, damping[i]
    for _ in range(steps):
        x1, v1 = van_der_pol(x, v, mu)
        x2, v2 = van_der_pol(x + dt / 2 * x1, v + dt / 2 * v1, mu)
        x3, v3 = van_der_pol(x + dt / 2 * x2, v + dt / 2 * v2, mu)
        x4, v4 = van_der_pol(x + dt * x3, v + dt * v3, mu)
        x += dt / 6 * (x1 + 2 * x2 + 2 * x3 + x4)
        v += dt / 6 * (v1 + 2 * v2 + 2 * v3 + v4)
    out[i] = x


def crc(item, packets, lengths, table, out):
    i = item.get_id(0)
    state = 0xFFFFFFFF
    for k in range(lengths[i]):
        state = np.int64(table[(state ^ packets[i, k]) & 255]) ^ (state >> 8)
    out[i] = state ^ 0xFFFFFFFF
