"""`Range`, `NdRange`, `LocalAccessor`, `WorkGroupMemory` and `Literal`, as values."""

import itertools
import pickle

import numpy as np
import pytest

import syclone as sy
from syclone.errors import LaunchError
from syclone.kernel_api import LocalAccessor, WorkGroupMemory


def test_a_range_reads_as_a_tuple():
    r = sy.Range(2, np.int32(3))
    assert r == (2, 3) and (2, 3) == r and r != (2, 3, 1) and r != sy.Range(2, 3, 1)
    assert hash(r) == hash((2, 3))
    assert (len(r), list(r), r[-1], r[:1], r.get(0)) == (2, [2, 3], 3, (2,), 2)
    assert (r.ndim, r.size(), r.dim0, r.dim1, r.dim2) == (2, 6, 2, 3, -1)
    assert np.zeros(r).shape == (2, 3)


def test_a_zero_extent_keeps_its_dimension():
    assert sy.Range(4, 0, 2) == (4, 0, 2)
    assert sy.NdRange((0, 8), (0, 4)).global_range.size() == 0


def test_an_nd_range_takes_any_iterables():
    r = sy.NdRange(np.array([8, 6]), sy.Range(4, 3))
    assert r == sy.NdRange(global_size=[8, 6], local_size=(4, 3))
    assert (r.global_range, r.local_range) == (r.get_global_range(), r.get_local_range()) == ((8, 6), (4, 3))


@pytest.mark.parametrize(
    "accessor",
    [
        lambda: LocalAccessor((2, 3), np.float32),
        lambda: LocalAccessor("f4", [2, 3]),
        lambda: LocalAccessor(np.float32, (2, 3)),
        lambda: LocalAccessor(sy.Range(2, 3), dtype=sy.float32),
        lambda: LocalAccessor(dtype=np.dtype("f4"), shape=np.array([2, 3])),
    ],
)
def test_the_spellings_of_a_local_accessor(accessor):
    assert (accessor().shape, accessor().dtype, accessor().nbytes) == ((2, 3), np.float32, 24)


def test_the_forms_of_work_group_memory():
    assert (WorkGroupMemory(12).shape, WorkGroupMemory(12).dtype) == ((12,), np.uint8)
    assert (WorkGroupMemory("i4", 3).shape, WorkGroupMemory("i4", 3).nbytes) == ((3,), 12)


def test_literals_are_equal_by_type_and_bits():
    values = [2, 2.0, True, 1, 0.0, -0.0, np.float32(2), "2", (2,), None, np.float32]
    for x, y in itertools.product(values, values):
        assert (sy.Literal(x) == sy.Literal(y)) == (x is y)


@pytest.mark.parametrize(
    "value",
    [
        sy.Range(1, 2),
        sy.NdRange((8,), (2,)),
        LocalAccessor(4, "i2"),
        WorkGroupMemory(7),
        sy.Literal((1, "a")),
    ],
    ids=repr,
)
def test_values_pickle_and_hash(value):
    assert {pickle.loads(pickle.dumps(value))} == {value}


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: sy.Range(-1), LaunchError, "cannot be negative, but it is -1"),
        (lambda: sy.Range(2**63), LaunchError, "from 0 to 2"),
        (lambda: sy.Range(2**32, 2**32), LaunchError, "more than 2"),
        (lambda: sy.Range(0, 2**40, 2**40), LaunchError, "more than 2"),
        (lambda: sy.Range(2.0), TypeError, "must be an integer, not float"),
        (lambda: sy.Range((2, 3)), TypeError, "must be an integer, not tuple"),
        (lambda: sy.Range(1, None, 2), TypeError, "needs dim1"),
        (lambda: sy.NdRange((10,), (4,)), LaunchError, r"\(4\) does not divide the global range \(10\)"),
        (lambda: sy.NdRange((8,), (0,)), LaunchError, "does not divide"),
        (lambda: sy.NdRange((8, 8), (4,)), LaunchError, "number of dimensions"),
        (lambda: sy.NdRange(8, 4), TypeError, "a tuple such as"),
        (lambda: sy.NdRange((), ()), TypeError, "1 to 3 dimensions, not 0"),
        (lambda: sy.NdRange(itertools.count(), (1,)), TypeError, "1 to 3 dimensions"),
        (lambda: LocalAccessor((1, 1, 1, 1), np.int8), TypeError, "1 to 3 dimensions, not 4"),
        (lambda: LocalAccessor("i1", (1, 1, 1, 1)), ValueError, "1 to 3 dimensions, not 4"),
        (lambda: LocalAccessor(-1, np.int8), TypeError, "cannot be negative"),
        (lambda: LocalAccessor("i1", (-1,)), ValueError, "cannot be negative"),
        (lambda: LocalAccessor(2.5, np.int8), TypeError, "must be an integer, not float"),
        (lambda: LocalAccessor(4, object), TypeError, "not an element type"),
        (lambda: LocalAccessor(4, None), TypeError, "not an element type"),
        (lambda: LocalAccessor(">f4", (4,)), ValueError, "not an element type"),
        (lambda: LocalAccessor(2**62, np.float32), LaunchError, "more than 2"),
        (lambda: LocalAccessor(4), TypeError, "a shape and a dtype"),
        (lambda: LocalAccessor(4, "f4")[0], NotImplementedError, "only inside a kernel"),
        (lambda: WorkGroupMemory(), TypeError, "nbytes"),
        (lambda: WorkGroupMemory(4, "f4"), TypeError, "not an element type"),
        (lambda: WorkGroupMemory(-4), ValueError, "cannot be negative"),
        (lambda: sy.Literal([1]), TypeError, "not list"),
        (lambda: sy.Literal(np.ones(2)), TypeError, "not ndarray"),
        (lambda: sy.Literal(2**200), TypeError, "128 bits"),
    ],
)
def test_bad_values(make, error, message):
    with pytest.raises(error, match=message):
        make()
