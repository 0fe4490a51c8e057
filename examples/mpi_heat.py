"""Diffuses heat on a plate that is split by rows among MPI ranks, with a halo exchange at each step.

mpiexec -n 4 python examples/mpi_heat.py
"""

import numpy as np
from mpi4py import MPI

import syclone as sy

SIZE = 240
STEPS = 50
RATE = 0.2


@sy.kernel
def diffuse(item, old, new):
    i, j = item.get_id(0) + 1, item.get_id(1) + 1
    around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
    new[i, j] = old[i, j] + RATE * (around - 4 * old[i, j])


def exchange_halos(world, strip):
    """Fills the first and last rows from the neighbouring ranks. The plate's own edges stay cold."""
    above = world.rank - 1 if world.rank > 0 else MPI.PROC_NULL
    below = world.rank + 1 if world.rank < world.size - 1 else MPI.PROC_NULL
    world.Sendrecv(strip[1], dest=above, recvbuf=strip[-1], source=below)
    world.Sendrecv(strip[-2], dest=below, recvbuf=strip[0], source=above)


def with_numpy(plate):
    for _ in range(STEPS):
        edged = np.pad(plate, 1)
        around = edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:]
        plate = plate + RATE * (around - 4 * plate)
    return plate


def main():
    world = MPI.COMM_WORLD
    plate = np.random.default_rng(0).random((SIZE, SIZE))
    mine = np.array_split(plate, world.size)[world.rank]
    old, new = np.pad(mine, 1), np.pad(mine, 1)
    for _ in range(STEPS):
        exchange_halos(world, old)
        sy.call_kernel(diffuse, sy.Range(*mine.shape), old, new)
        old, new = new, old

    strips = world.gather(old[1:-1, 1:-1])
    if world.rank == 0:
        np.testing.assert_allclose(np.concatenate(strips), with_numpy(plate), rtol=1e-10)
        print(f"{STEPS} steps on {world.size} ranks match NumPy")


if __name__ == "__main__":
    main()
