"""Compares a decorated function with the same function undecorated."""

import copy
import re

import numpy as np

import syclone as sy


def launches(function, *args):
    """How many kernels a call launches."""
    found = re.findall(r"(?m)^    kernel: .*?(?:launched (\d+) times)?$", function.explain(*args))
    return sum(int(times or 1) for times in found)


def check(function, *args, kernels, rtol=0):
    """Checks the result, what happens to the arguments, and the number of launches."""
    decorated = sy.dpjit(function)
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    found = decorated(*ours)
    with np.errstate(all="ignore"):
        expected = function(*theirs)
        assert_same((found, ours), (expected, theirs), rtol)
        assert launches(decorated, *args) == kernels, decorated.explain(*args)
    return found


def assert_same(found, expected, rtol=0):
    if isinstance(expected, tuple | list):
        for own, other in zip(found, expected, strict=True):
            assert_same(own, other, rtol)
    elif isinstance(expected, np.ndarray | np.generic | float) and rtol:
        assert np.shape(found) == np.shape(expected)
        assert not isinstance(expected, np.ndarray) or found.dtype == expected.dtype
        np.testing.assert_allclose(found, expected, rtol, rtol)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
    else:
        np.testing.assert_equal(found, expected)


def define(text, **names):
    """The function in `text`, with its source kept."""
    return sy.device_func.from_source(text, {"np": np, "prange": sy.prange, **names}).py_func


def numbers(shape, dtype=np.float64, seed=0):
    """Small whole numbers, whose sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(1, 10, shape).astype(dtype)
