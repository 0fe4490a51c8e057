"""Traces mirrored spheres on a chequered floor: tuples as vectors, and a scene fixed at compile time.

python examples/ray_tracer.py    # needs Pillow; writes spheres.png
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

import syclone as sy
from syclone import kernel_api as kapi


class Sphere(NamedTuple):
    centre: tuple
    radius: float
    colour: tuple


# A loop over a tuple is unrolled, so the scene becomes part of the code.
SPHERES = (
    Sphere((0.0, 1.0, 6.0), 1.0, (0.9, 0.1, 0.1)),
    Sphere((-1.9, 0.7, 5.2), 0.7, (0.1, 0.3, 0.9)),
    Sphere((1.6, 0.5, 4.6), 0.5, (0.9, 0.7, 0.1)),
)
SUN = (-0.48, 0.64, -0.6)
SAMPLES, BOUNCES, MIRROR = 8, 4, 0.25


@sy.device_func
def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@sy.device_func
def along(a, t, b):
    """`a + t * b`"""
    return a[0] + t * b[0], a[1] + t * b[1], a[2] + t * b[2]


@sy.device_func
def unit(a):
    return along((0.0, 0.0, 0.0), kapi.rsqrt(dot(a, a)), a)


@sy.device_func
def nearest(origin, ray):
    """The distance, normal and colour of what a ray meets. The sky is infinitely far."""
    distance, normal, colour = math.inf, (0.0, 1.0, 0.0), (0.7 - ray[1] / 2, 0.8 - ray[1] / 3, 1.0)
    if ray[1] < -1e-6:
        distance = -origin[1] / ray[1]
        x, _, z = along(origin, distance, ray)
        colour = (0.8, 0.8, 0.8) if (math.floor(x) + math.floor(z)) % 2 else (0.1, 0.1, 0.1)
    for sphere in SPHERES:
        offset = along(origin, -1.0, sphere.centre)
        half = dot(offset, ray)
        # A miss takes the root of a negative number, which is NaN and fails the test.
        t = -half - math.sqrt(half**2 - dot(offset, offset) + sphere.radius**2)
        if 0 < t < distance:
            distance, normal, colour = t, unit(along(offset, t, ray)), sphere.colour
    return distance, normal, colour


@sy.device_func
def trace(origin, ray):
    light, weight = (0.0, 0.0, 0.0), 1.0
    for _ in range(BOUNCES):
        distance, normal, colour = nearest(origin, ray)
        if distance == math.inf:
            return along(light, weight, colour)
        origin = along(along(origin, distance, ray), 1e-4, normal)
        sunshine = max(dot(normal, SUN), 0.0) if nearest(origin, SUN)[0] == math.inf else 0.0
        light = along(light, weight * (1 - MIRROR) * (0.15 + 0.85 * sunshine), colour)
        ray, weight = along(ray, -2 * dot(ray, normal), normal), weight * MIRROR
    return light


@sy.kernel
def render(item: kapi.Item, image):
    i, j = item.get_id(0), item.get_id(1)
    rows, columns, _ = image.shape
    light = (0.0, 0.0, 0.0)
    for sample in range(SAMPLES):
        across, down = sy.random.uniforms(0, item.get_linear_id(), sample, np.float64)
        ray = unit((j + across - columns / 2, rows / 3 - i - down, 0.8 * columns))
        light = along(light, 1 / SAMPLES, trace((0.0, 1.6, 0.0), ray))
    for channel, value in enumerate(light):
        image[i, j, channel] = 255 * math.sqrt(min(value, 1.0))


def main():
    image = np.empty((400, 640, 3), np.uint8)
    render[sy.Range(400, 640)](image)
    Image.fromarray(image).save("spheres.png")
    print("wrote spheres.png")


if __name__ == "__main__":
    main()
