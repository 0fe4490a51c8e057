"""The decorators' options and signatures, and the objects that they make."""

import inspect

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi
from syclone.errors import TypingError

VECTOR = sy.usm_ndarray(1, "C", sy.float32)


def scale(item, a, factor):
    """Multiplies in place."""
    a[item.get_id(0)] *= factor


def numbas(class_name, **attributes):
    """An object with the class, module and attributes of one of Numba's types."""
    return type(class_name, (), {"__module__": "numba.core.types", **attributes})()


def test_a_kernel_looks_like_its_function():
    kernel = sy.kernel(scale)
    assert (kernel.__name__, kernel.__doc__, kernel.py_func) == ("scale", "Multiplies in place.", scale)
    assert list(inspect.signature(kernel).parameters) == ["item", "a", "factor"]


def test_plain_python_can_call_a_device_function():
    assert sy.device_func(lambda x, y=2: x * y)(3, y=4) == 12


def test_numbas_plumbing_options_are_accepted():
    options = dict.fromkeys(["release_gil", "no_compile", "no_cpython_wrapper", "no_cfunc_wrapper"], True)
    a = np.ones(2)
    sy.kernel(inline_threshold=2, debug=False, **options)(scale)[2](a, 3)
    assert a.tolist() == [3, 3]


@pytest.mark.parametrize(
    "signature",
    [
        (sy.ItemType(1), VECTOR, sy.float32),
        sy.void(kapi.Item, sy.DpnpNdArray(ndim=1, dtype=np.float32, layout="A"), np.float32),
        [(kapi.Item, sy.int64[:], sy.int64), (kapi.Item, sy.float32[::1], sy.float32)],
        numbas(
            "Signature",
            return_type=numbas("NoneType", name="none"),
            args=(
                numbas("ItemType", ndim=1),
                numbas("Array", ndim=1, layout="C", dtype=numbas("Float", name="float32")),
                numbas("Float", name="float32"),
            ),
        ),
    ],
    ids=["tuple", "void", "list", "numba"],
)
def test_signatures_are_specialised_at_once_and_others_refused(signature):
    kernel = sy.kernel(signature)(scale)
    assert len(kernel.signatures) == (len(signature) if isinstance(signature, list) else 1)
    a = np.ones(2, np.float32)
    kernel[2](a, 3)
    kernel[2](a, 0.5)
    assert a.tolist() == [1.5, 1.5]
    with pytest.raises(TypingError, match="float64"):
        kernel[2](np.ones(2), 3)


def test_a_float_never_converts_to_a_declared_integer():
    kernel = sy.kernel((kapi.Item, VECTOR, sy.int32))(scale)
    with pytest.raises(TypingError, match="int32"):
        kernel[2](np.ones(2, np.float32), 2.0)


def test_a_declared_device_function_converts_its_argument_and_result():
    halve = sy.device_func(sy.int8(sy.int32))(lambda x: x // 2)

    @sy.kernel
    def k(a):
        a[0] = halve(a[0])

    a = np.array([2**32 + 400])
    k[1](a)
    assert a[0] == -56


def test_declared_functions_may_capture_arrays():
    table = np.arange(2.0)
    look_up = sy.device_func(sy.float64(sy.int64))(lambda i: table[i])

    @sy.kernel((kapi.Item, VECTOR))
    def k(item, a):
        a[item.get_id(0)] = look_up(item.get_id(0)) * table[1]

    a = np.ones(2, np.float32)
    k[2](a)
    assert a.tolist() == [0, 1]


@pytest.mark.parametrize("decorate", [sy.kernel((VECTOR,)), sy.device_func(sy.void(VECTOR))])
def test_a_declared_function_is_checked_at_decoration(decorate):
    def wrong(a):
        a[0.5] = 1

    with pytest.raises(TypingError, match="index"):
        decorate(wrong)


def test_scalar_types_cast_and_act_as_dtypes():
    assert type(sy.float32(1.5)) is np.float32
    assert np.zeros(1, sy.uint16).dtype == np.uint16
    assert [t.layout for t in (sy.f4[:, ::1], sy.f4[::1, :], sy.f4[:, :])] == ["C", "F", "A"]


async def coroutine():
    pass


@pytest.mark.parametrize(
    ("decorate", "error", "message"),
    [
        (lambda: sy.kernel(boundcheck=False), TypeError, "`boundcheck` is not an option"),
        (lambda: sy.kernel(cache="no"), TypeError, "True or False"),
        (lambda: sy.kernel(print), ValueError, "a Python function or a signature"),
        (lambda: sy.kernel()(int), ValueError, "takes a Python function"),
        (lambda: sy.kernel(coroutine), TypingError, "async def"),
        (lambda: sy.kernel(VECTOR), ValueError, "a tuple of types"),
        (lambda: sy.kernel("void(int32)"), NotImplementedError, "not of a string"),
        (lambda: sy.kernel((VECTOR, 3)), TypeError, "3 is not a type"),
        (lambda: sy.usm_ndarray(1, "X", sy.int32), ValueError, "layout"),
        (lambda: sy.usm_ndarray(1, "C", object), TypeError, "not an element type"),
    ],
)
def test_bad_decorations(decorate, error, message):
    with pytest.raises(error, match=message):
        decorate()


def test_every_public_name_exists():
    assert [name for name in sy.__all__ if not hasattr(sy, name)] == []
