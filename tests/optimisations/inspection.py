"""Reads the IR that a launch runs."""

import os
from pathlib import Path

import numpy as np

import syclone as sy

N = 8192


def run(function, size, *args):
    """Launches the function, and returns the IR of its variant."""
    kernel = sy.kernel(function)
    text = kernel.inspect("ir", size, *args)
    kernel[size](*args)
    return text.split("; for this launch")[1]


def usual(ir):
    """The IR without the blocks that rarely run."""
    kept, skipping = [], None
    for line in ir.splitlines():
        depth = len(line) - len(line.lstrip())
        if skipping is None or depth <= skipping:
            skipping = depth if "if rarely" in line else None
            kept.append(line)
    return "\n".join(kept)


def floats(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


def has_avx512():
    return "SYCLONE_CPU" not in os.environ and "avx512vl" in Path("/proc/cpuinfo").read_text()
