"""Algorithms over whole one-dimensional arrays, written in the kernel language.

Each runs where its input is, and waits for its result. An array that it returns is a NumPy array if the
input is one, and otherwise a syclone array on the input's queue.
"""

from syclone.algorithms._compact import compact
from syclone.algorithms._extremes import argmax, argmin
from syclone.algorithms._histogram import histogram
from syclone.algorithms._reductions import reduce, scan
from syclone.algorithms._sort import argsort, sort

__all__ = ["argmax", "argmin", "argsort", "compact", "histogram", "reduce", "scan", "sort"]
