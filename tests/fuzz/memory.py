"""Random arrays, each inside a larger buffer, so that a stray store shows."""

import numpy as np

LAYOUTS = ("C", "C", "C", "F", "strided", "reversed", "padded")

_MARGIN = 8
_SPECIAL_FLOATS = (
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.5,
    np.inf,
    -np.inf,
    np.nan,
    1e-40,
    3e38,
    2.0**31,
    2.0**63,
    1e300,
)


class Memory:
    def __init__(self, seed):
        self.buffers = []
        self._rng = np.random.default_rng(seed)

    def array(self, dtype, shape, layout="C", *, small=False):
        """`small` keeps the values to whole numbers whose sums are exact."""
        outer = {"strided": tuple(2 * n for n in shape), "padded": tuple(n + 3 for n in shape)}.get(
            layout, shape
        )
        size = int(np.prod(outer))
        buffer = self._values(np.dtype(dtype), size + 2 * _MARGIN, small)
        self.buffers.append(buffer)
        whole = buffer[_MARGIN : _MARGIN + size].reshape(outer, order="F" if layout == "F" else "C")
        cuts = {"strided": slice(None, None, 2), "reversed": slice(None, None, -1), "padded": slice(1, -2)}
        return whole[(cuts.get(layout, slice(None)),) * len(shape)]

    def _values(self, dtype, size, small):
        rng = self._rng
        if dtype.kind == "b":
            return rng.random(size) < 0.5
        ordinary = rng.integers(0 if dtype.kind == "u" else -9, 20, size)
        if small:
            return ordinary.astype(dtype)
        if dtype.kind == "c":
            part = np.dtype(dtype.char.lower())
            return self._values(part, 2 * size, small).view(dtype)
        if dtype.kind == "f":
            choices = [ordinary, rng.normal(0, 10, size), rng.choice(_SPECIAL_FLOATS, size)]
        else:
            limits = np.iinfo(dtype)
            edges = np.array([limits.min, limits.max, limits.max // 2, limits.max // 2 + 1], dtype)
            choices = [ordinary, rng.integers(limits.min, limits.max, size, dtype), rng.choice(edges, size)]
        with np.errstate(over="ignore"):
            return np.choose(rng.choice(3, size, p=(0.5, 0.4, 0.1)), [c.astype(dtype) for c in choices])
