"""Fused array expressions."""

import random

import numpy as np
import pytest

import syclone as sy
from syclone._dpjit._ufuncs import ARITY

from .checks import assert_same, check, define, launches, numbers

EXACT = """
    add subtract multiply divide floor_divide remainder left_shift right_shift bitwise_and bitwise_or bitwise_xor
    positive negative invert equal not_equal less less_equal greater greater_equal logical_and logical_or
    logical_xor logical_not absolute square reciprocal sign conjugate minimum maximum sqrt copysign fabs floor
    ceil trunc rint fmod isnan isinf isfinite signbit
"""
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def edges(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        return np.array([0, -0.0, 1, -1, 0.3, 2.5, -7.75, 1000, np.inf, -np.inf, np.nan], dtype)
    info = np.iinfo(dtype)
    return np.array([x for x in (0, 1, -1, 2, 7, -7, 31, 64, info.min, info.max) if x >= info.min], dtype)


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_each_ufunc_at_its_edges(dtype):
    a, b = edges(dtype)[:, None], edges(dtype)
    for name in ARITY.keys() - {"where", "sum", "min", "max"}:
        is_exact = name in EXACT.split()
        if not is_exact and (name, dtype) != ("power", "i8") and dtype not in ("f4", "f8"):
            continue
        function = define(f"def f(a, b): return np.{name}({'a, b' if ARITY[name] == 2 else 'a'})")
        second = abs(b[:-2]) if name == "power" and dtype == "i8" else b
        try:
            with np.errstate(all="ignore"):
                expected = function(a, second)
        except TypeError:
            continue
        decorated = sy.dpjit(function)
        with np.errstate(all="ignore"):
            assert_same(decorated(a, second), expected, 0 if is_exact else 1e-6)
            assert dtype not in ("f4", "f8") or launches(decorated, a, second) == 1, name


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", "c", "a", "b", "c", "s", "2", "0.5", "True", "a[::-1]", "(s + 1)"])
    x, y, z = (random_expression(rng, rng.randrange(depth)) for _ in range(3))
    operator = rng.choice(["+", "-", "*", "/", "//", "%", "<", "==", "&", "^", ">>", "+", "*"])
    forms = [f"({x} {operator} {y})"] * 5
    return rng.choice([*forms, f"(-{x})", f"abs({x})", f"np.where({x}, {y}, {z})", f"np.maximum({x}, {y})"])


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions(seed):
    rng, fused = random.Random(seed), 0
    for _ in range(40):
        value = random_expression(rng, 3)
        statement = rng.choice(["return {}", "return {}", "a[...] = {}", "a += {}", "return ({}).max()"])
        function = define(f"def f(a, b, c, s): {statement.format(value)}")
        shapes = [(3, 37), rng.choice([(3, 37), (37,), (3, 1)]), rng.choice([(3, 37), (2, 1, 1), ()])]
        arrays = [np.random.default_rng(seed).choice(edges(rng.choice(DTYPES)), shape) for shape in shapes]
        scalar = rng.choice([3, -1, 300, 1.5, np.float32(2), np.int16(5)])
        ours, theirs = ([np.array(a, order=order) for a in arrays] for order in [rng.choice("CF")] * 2)
        decorated = sy.dpjit(function)
        with np.errstate(all="ignore"):
            try:
                expected = function(*theirs, scalar)
            except (TypeError, ValueError, ArithmeticError, AttributeError, IndexError) as error:
                with pytest.raises(type(error)):
                    decorated(*ours, scalar)
                continue
            fused += launches(decorated, *ours, scalar) > 0
            found = decorated(*ours, scalar)
        assert type(found) is type(expected), value
        assert_same((found, ours), (expected, theirs))
    assert fused > 12


def test_a_multiply_and_an_add_are_rounded_apart():
    a, b, c = np.random.default_rng(0).random((3, 5000), np.float32)
    check(lambda a, b, c, dt: a * b + c * 0.1 - (1 - dt) * a**2, a, b, c, 0.3, kernels=1)


def test_targets_that_overlap_their_operands():
    def f(a, m):
        a[1:] = a[:-1] + 1
        a[:-1] += a[1:] * 2
        a[::-1] = -a
        a *= a + a[:1]
        m += m.T
        m[1:-1, 1:-1] = m[:-2, 1:-1] + m[2:, 1:-1]
        m[0, :] = m[1] + m[0]

    check(f, numbers(5000), numbers((70, 70)), kernels=7)


@pytest.mark.parametrize("shape", [(1,), (20_001,), (301, 3), (40, 500), (3, 4, 5, 6, 7)])
def test_closing_reductions(shape):
    def f(a, b):
        inner = a[..., ::2]
        return (
            (a * b).sum(),
            np.sum(a > b),
            (inner - 1).min(),
            np.max(-inner),
            (a.T + 1).sum(),
            a + b[..., :1],
        )

    found = check(f, numbers(shape, np.float32), numbers(shape[-1], np.int8, 1), kernels=6)
    assert [each.dtype for each in found[:3]] == [np.float32, np.int64, np.float32]


def test_many_dimensions():
    a = numbers((4,) * 6)[::2, 1:, ::-1, :3, ::3, 1:]
    check(lambda a, b: (a + b, (a * b).sum()), a, numbers((3, 1, 3, 1, 3)), kernels=2)


def test_results_keep_fortran_order_and_may_be_empty():
    f = sy.dpjit(lambda a: a * 2 + 1)
    assert f(numbers((5, 7)).T).flags.f_contiguous
    assert f(np.zeros((0, 3))).shape == (0, 3)
    with pytest.raises(ValueError, match="zero-size"):
        sy.dpjit(lambda a: (a + 1).max())(np.zeros(0))


def test_complex_numbers():
    a = numbers(50) + 1j * numbers(50, seed=1)
    check(
        lambda a, b: (abs(a * b - 2j) ** 2, (a / b).sum(), a**2),
        a,
        a[::-1].astype("c8"),
        kernels=3,
        rtol=1e-12,
    )


def test_an_operand_that_changes_an_array_is_seen_in_order():
    def clear(a):
        a[:] = 0
        return 1

    check(lambda a: a * 2 + clear(a) + a, numbers(9), kernels=2)


def test_other_operands_keep_their_meaning():
    def f(a, b):
        a += b + b
        return a * 2

    for a, b in [([1], [2]), ("a", "b"), (2**70, 1), (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([3, 4]))]:
        assert str(sy.dpjit(f)(a * 1, b)) == str(f(a * 1, b))
    check(f, np.array(["a"], object), np.array(["b"], object), kernels=0)
    check(f, np.ones(3, ">f8"), np.ones(3, ">f8"), kernels=0)


def test_a_scalar_part_may_change_its_type_or_fail():
    f, a = sy.dpjit(lambda a, n, d: a * 2**n + 1 // d), numbers(9, np.int8)
    for n in (1, -1):
        assert_same(f(a, n, 1), f.py_func(a, n, 1))
    with pytest.raises(OverflowError):
        f(a, 10, 1)
    with pytest.raises(ZeroDivisionError):
        f(a, 1, 0)


def test_a_rebound_function_is_followed():
    f, a = sy.dpjit(lambda a: activation(a - 5) + 1), numbers(9)
    for activation in (np.abs, np.sign, np.cumsum):
        assert_same(f(a), activation(a - 5) + 1)


def test_targets_are_evaluated_once_and_may_be_fancy():
    def f(a, rows, calls):
        a[calls.append(1) or rows] += a[:2] * 2
        a[rows, :] = a[1:] - 1

    check(f, numbers((3, 4)), np.array([2, 0]), [], kernels=2)


@pytest.mark.parametrize("usm_type", ["device", "shared"])
def test_results_are_of_the_operands_kind(device, usm_type):
    if device.name == "simulator":
        pytest.skip("the simulator has no arrays of its own")
    library = pytest.importorskip("dpnp") if device.name == "sycl" else sy
    place = {} if device.name == "sycl" else {"device": device.name}

    @sy.dpjit
    def f(a, b):
        a[1:] = a[:-1] * 2 + 1
        a -= b
        return np.where(a > b, a, 0.5) / a.max(), (a * b).sum()

    a, b = numbers((300, 40), np.float32), numbers(40, np.float32, 1)
    x, y = library.asarray(a, usm_type=usm_type, **place), library.asarray(b, usm_type="host", **place)
    assert launches(f, x, y) == 5
    (found, total), expected = f(x, y), f.py_func(a, b)
    assert (type(found), found.usm_type, found.sycl_queue) == (type(x), usm_type, x.sycl_queue)
    assert_same((sy.asnumpy(found), float(total), sy.asnumpy(x)), (*expected, a), 1e-6)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    f, a = sy.dpjit(lambda a: (torch.sqrt(a) * 2 + a.T, (a / 2).sum())), torch.arange(9.0).reshape(3, 3)
    for tensor, kernels in [(a, 2), (a.int(), 0), (a.clone().requires_grad_(), 0)]:
        torch.testing.assert_close(f(tensor), f.py_func(tensor))
        assert launches(f, tensor) == kernels
