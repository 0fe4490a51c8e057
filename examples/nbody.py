"""Moves stars under their own gravity: local memory, barriers, a tuned group size and a profile.

python examples/nbody.py
"""

import numpy as np

import syclone as sy
from syclone import kernel_api as kapi

STARS, STEPS, STEP, SOFTENING = 1024, 100, 0.005, 0.01


@sy.kernel
def accelerate(item: kapi.NdItem, position, velocity, dt, tile):
    """Each group reads the stars into local memory a tile at a time, and all its items use them."""
    i, me, size = item.get_global_id(0), item.get_local_id(0), item.get_local_range(0)
    x, y, z = position[0, i], position[1, i], position[2, i]
    ax = ay = az = np.float32(0)  # A plain 0.0 would add up in float64.
    for start in range(0, STARS, size):
        for axis in range(3):
            tile[axis, me] = position[axis, start + me]
        kapi.group_barrier(item.get_group())
        for j in range(size):
            dx, dy, dz = tile[0, j] - x, tile[1, j] - y, tile[2, j] - z
            pull = kapi.rsqrt(dx * dx + dy * dy + dz * dz + SOFTENING) ** 3
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        kapi.group_barrier(item.get_group())
    for axis, total in enumerate((ax, ay, az)):
        velocity[axis, i] += dt * total / STARS


@sy.kernel
def move(item: kapi.Item, position, velocity, dt):
    axis, i = item.get_id(0), item.get_id(1)
    position[axis, i] += dt * velocity[axis, i]


def energy(position, velocity):
    position, velocity = sy.asnumpy(position).astype(float), sy.asnumpy(velocity).astype(float)
    squares = sum(np.subtract.outer(axis, axis) ** 2 for axis in position)
    return (velocity**2).sum() / (2 * STARS) - np.triu((squares + SOFTENING) ** -0.5, 1).sum() / STARS**2


def main():
    stars = np.random.default_rng(0).normal(0, 0.5, (2, 3, STARS)).astype(np.float32)
    position, velocity = sy.asarray(stars[0]), sy.asarray(stars[1] / 2)
    before = energy(position, velocity)

    tile = kapi.LocalAccessor((3, 256), np.float32)
    local = accelerate.best_local_range(STARS, position, velocity, STEP, tile, candidates=[64, 128, 256])
    with sy.profile() as profile:
        for _ in range(STEPS):
            move[sy.Range(3, STARS)](position, velocity, STEP / 2)
            accelerate[sy.NdRange((STARS,), local)](position, velocity, STEP, tile)
            move[sy.Range(3, STARS)](position, velocity, STEP / 2)

    print(profile)
    drift = abs(energy(position, velocity) / before - 1)
    assert drift < 1e-4, drift
    print(f"{STEPS} steps in groups of {local[0]} changed the energy by {drift:.1e} of itself")


if __name__ == "__main__":
    main()
