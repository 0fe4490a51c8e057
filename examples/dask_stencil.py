"""Smooths a large image on a Dask cluster, with a stencil kernel on each chunk.

    python examples/dask_stencil.py

The kernel is pickled with its source and its captured values, so the workers need only syclone.
"""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import syclone as sy

WEIGHT = 0.2


@sy.device_func
def clamp(index, extent):
    return min(max(index, 0), extent - 1)


@sy.kernel
def smooth(item, image, out):
    i, j = item.get_id(0), item.get_id(1)
    rows, columns = image.shape
    vertical = image[clamp(i - 1, rows), j] + image[clamp(i + 1, rows), j]
    horizontal = image[i, clamp(j - 1, columns)] + image[i, clamp(j + 1, columns)]
    out[i, j] = WEIGHT * (image[i, j] + vertical + horizontal)


def smooth_chunk(chunk):
    out = np.empty_like(chunk)
    sy.call_kernel(smooth, sy.Range(*chunk.shape), chunk, out)
    return out


def main():
    image = np.random.default_rng(0).random((1024, 1024), dtype=np.float32)
    # On a real cluster, give `Client` the scheduler's address instead.
    cluster = LocalCluster(
        host="127.0.0.1",
        n_workers=2,
        threads_per_worker=1,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster):
        chunks = da.from_array(image, chunks=512)
        result = chunks.map_overlap(smooth_chunk, depth=1, boundary="nearest", dtype=image.dtype).compute()

    edged = np.pad(image, 1, mode="edge")
    expected = WEIGHT * (image + edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:])
    np.testing.assert_allclose(result, expected, rtol=1e-5)
    print(f"{chunks.npartitions} chunks on 2 workers match NumPy")


if __name__ == "__main__":
    main()
