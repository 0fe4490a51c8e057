"""Draws a corner of the Mandelbrot set: complex numbers, a loop that ends early, and a helper.

    python examples/mandelbrot.py    # needs Pillow; writes mandelbrot.png

`SYCLONE_DEVICE=cuda` runs it, like any of these examples, on a GPU.
"""

import math

import numpy as np
from PIL import Image

import syclone as sy
from syclone import kernel_api as kapi

# Globals are compile-time values.
STEPS = 600
PHASES = (3.0, 3.6, 4.2)


@sy.device_func
def escape_time(c):
    """How long the orbit of `c` stays near, as a smooth number, or -1 if it never leaves."""
    z = 0j
    for step in range(STEPS):
        z = z * z + c
        size = z.real**2 + z.imag**2
        if size > 256:
            return step + 4 - math.log2(math.log2(size))
    return -1.0


@sy.kernel
def draw(item: kapi.Item, centre, width, image):
    i, j = item.get_id(0), item.get_id(1)
    rows, columns, _ = image.shape
    time = escape_time(centre + complex(j - columns / 2, rows / 2 - i) * (width / columns))
    for channel, phase in enumerate(PHASES):
        image[i, j, channel] = 0 if time < 0 else 127.5 * (1 + math.cos(2.5 * math.log(time) + phase))


def main():
    image = np.empty((600, 900, 3), np.uint8)
    draw[sy.Range(600, 900)](-0.7453 + 0.1127j, 0.02, image)
    Image.fromarray(image).save("mandelbrot.png")
    print(f"wrote mandelbrot.png; {(image == 0).all(axis=2).mean():.0%} of it is in the set")


if __name__ == "__main__":
    main()
