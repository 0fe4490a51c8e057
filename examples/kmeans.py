"""Clusters points with k-means++ seeding and Lloyd's iterations, and compares that with scikit-learn.

python examples/kmeans.py [--points N] [--device opencl:cpu]
"""

import argparse
import math
import time

import numpy as np
from sklearn.cluster import KMeans

import syclone as sy
from syclone import algorithms, random
from syclone import kernel_api as kapi

FEATURES = 8
CLUSTERS = 32
MAX_STEPS = 30


@sy.kernel
def make_blobs(item, seed, points):
    i, d = item.get_id(0), item.get_id(1)
    blob = random.integers(seed, i, FEATURES, 0, CLUSTERS)
    points[i, d] = 10 * random.uniform(seed + 1, blob, d) + random.normal(seed, i, d)


@sy.device_func
def squared_distance(p, q):
    total = p.dtype.type(0)
    for d in range(len(p)):
        total += (p[d] - q[d]) ** 2
    return total


@sy.kernel
def race(item, seed, points, chosen, distances, times):
    """Runs an exponential clock for each point. Its chance to ring first is in proportion to its rate."""
    i = item.get_id(0)
    rate = 1
    if len(chosen) > 0:
        rate = distances[i] = min(distances[i], squared_distance(points[i], chosen[-1]))
    times[i] = -math.log(1 - random.uniform(seed, i, len(chosen))) / rate if rate > 0 else math.inf


def seed_centres(points, k, seed):
    """k-means++: each centre is a point, drawn by its squared distance from the centres before it."""
    n, device = len(points), points.sycl_queue
    centres = sy.empty((k, points.shape[1]), points.dtype, device=device)
    distances, times = (sy.full(n, np.inf, points.dtype, device=device) for _ in range(2))
    for count in range(k):
        race[n](seed, points, centres[:count], distances, times)
        centres[count] = points[algorithms.argmin(times)]
    return centres


@sy.kernel
def assign(item, points, centres, labels, moved, distances):
    i = item.get_id(0)
    label, least = 0, points.dtype.type(math.inf)
    for c, centre in enumerate(centres):
        distance = squared_distance(points[i], centre)
        if distance < least:
            label, least = c, distance
    labels[i], moved[i], distances[i] = label, label != labels[i], least


@sy.kernel
def accumulate(item, points, labels, sums):
    i = item.get_id(0)
    for d in range(points.shape[1]):
        kapi.AtomicRef(sums, (labels[i], d)).fetch_add(points[i, d])


@sy.kernel
def recentre(item, sums, sizes, centres):
    c, d = item.get_id(0), item.get_id(1)
    if sizes[c] > 0:
        centres[c, d] = sums[c, d] / sizes[c]
    sums[c, d] = 0


def lloyd(points, start):
    """Returns the centres, the labels, the sum of squared distances, and the number of updates."""
    n, k, device = len(points), len(start), points.sycl_queue
    centres, sums = sy.asarray(start, copy=True), sy.zeros(start.shape, np.float64, device=device)
    labels, moved = sy.full(n, -1, np.int32, device=device), sy.empty(n, bool, device=device)
    distances = sy.empty(n, points.dtype, device=device)
    for step in range(MAX_STEPS + 1):
        assign[n](points, centres, labels, moved, distances)
        if step == MAX_STEPS or not algorithms.reduce(moved, kapi.bit_or):
            break
        sizes, _ = algorithms.histogram(labels, k, (0, k))
        accumulate[n](points, labels, sums)
        recentre[sy.Range(*centres.shape)](sums, sizes, centres)
    return centres, labels, algorithms.reduce(distances), step


def timed(call):
    """The result of a call and its seconds, once it has been compiled."""
    call()
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--device")
    options = parser.parse_args()

    points = sy.empty((options.points, FEATURES), np.float64, device=options.device)
    make_blobs[sy.Range(*points.shape)](1, points)
    start, seeding = timed(lambda: seed_centres(points, CLUSTERS, seed=3))
    (centres, labels, inertia, steps), ours = timed(lambda: lloyd(points, start))

    on_host = sy.asnumpy(points)
    model = KMeans(CLUSTERS, init=sy.asnumpy(start), n_init=1, max_iter=MAX_STEPS, tol=0)
    _, theirs = timed(lambda: model.fit(on_host))
    np.testing.assert_array_equal(sy.asnumpy(labels), model.labels_)
    np.testing.assert_allclose(sy.asnumpy(centres), model.cluster_centers_, atol=1e-9)
    np.testing.assert_allclose(inertia, model.inertia_)
    print(f"seeding: {seeding:.3f} s")
    print(f"{steps} steps: {ours:.3f} s; scikit-learn: {theirs:.3f} s, with the same centres and labels")


if __name__ == "__main__":
    main()
