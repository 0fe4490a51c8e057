"""Rebinding anything that a kernel captures takes effect at its next launch."""

import builtins
import math
import re
import types
import warnings

import numpy as np
import pytest

import syclone as sy
from syclone.errors import PerformanceWarning, TypingError


def evaluating(expression, namespace):
    return sy.kernel.from_source(f"def k(out):\n    out[0] = {expression}", namespace, cache=False)


def result_of(kernel):
    out = np.zeros(1)
    kernel[1](out)
    return out[0]


def check_rebinding(kernel, rebind):
    """Each value is seen at once, and going back to an equal one is a hit."""
    for value in (1000, 2000, int("1000")):
        rebind(value)
        assert result_of(kernel) == value
    assert kernel.cache_info() == (1, 2, 0, 2)


def test_a_global():
    namespace = {}
    check_rebinding(evaluating("N", namespace), lambda value: namespace.update(N=value))


def test_a_closure_cell():
    n = 0

    @sy.kernel(cache=False)
    def k(out):
        out[0] = n

    def rebind(value):
        nonlocal n
        n = value

    check_rebinding(k, rebind)


@pytest.mark.parametrize(
    "holder", [types.ModuleType("m"), types.SimpleNamespace(), type("C", (), {})], ids=repr
)
@pytest.mark.parametrize("expression", ["outer.inner.n", "read(outer.inner)", "getattr(outer.inner, 'n')"])
def test_an_attribute(holder, expression):
    namespace = {
        "outer": types.SimpleNamespace(inner=holder),
        "read": sy.device_func(lambda config: config.n),
    }
    check_rebinding(evaluating(expression, namespace), lambda value: setattr(holder, "n", value))


def test_a_property():
    class Config:
        half = property(lambda self: self.whole / 2)

    config = Config()
    check_rebinding(evaluating("config.half", {"config": config}), lambda n: setattr(config, "whole", 2 * n))


def test_an_item_of_a_tuple():
    namespace = {}
    check_rebinding(evaluating("T[1][0]", namespace), lambda value: namespace.update(T=(0, (value,))))


def test_a_global_of_a_callee_of_a_callee():
    far = {}
    inner = sy.device_func.from_source("def f():\n    return N", far)
    outer = sy.device_func(lambda: inner())
    check_rebinding(evaluating("f()", {"f": outer}), lambda value: far.update(N=value))


def test_a_global_of_a_function_argument():
    far = {}
    function = sy.device_func.from_source("def f():\n    return N", far)
    kernel, out = sy.kernel.from_source("def k(out, f):\n    out[0] = f()"), np.zeros(1)
    for far["N"] in (1, 2, 1):
        kernel[1](out, function)
        assert out[0] == far["N"]
    assert kernel.cache_info()[:2] == (1, 2)


def test_a_device_function():
    namespace, functions = {}, {1000: sy.device_func(lambda: 1000), 2000: sy.device_func(lambda: 2000)}
    check_rebinding(evaluating("f()", namespace), lambda value: namespace.update(f=functions[value]))


def test_defaults():
    f = sy.device_func(lambda x=0, *, y=0: x + y)
    check_rebinding(evaluating("f()", {"f": f}), lambda value: setattr(f.py_func, "__defaults__", (value,)))
    f.py_func.__defaults__ = (0,)
    check_rebinding(evaluating("f()", {"f": f}), lambda value: f.py_func.__kwdefaults__.update(y=value))


def test_a_global_that_comes_to_shadow_a_builtin(monkeypatch):
    namespace = {}
    kernel = evaluating("max(2, 3)", namespace)
    assert result_of(kernel) == 3
    namespace["max"] = min
    assert result_of(kernel) == 2
    del namespace["max"]
    assert result_of(kernel) == 3
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "max", pow)
        result = result_of(kernel)
    assert result == 8


def test_a_patched_function_of_math(monkeypatch):
    kernel = evaluating("math.sin(0.0)", {"math": math})
    assert result_of(kernel) == 0
    monkeypatch.setattr(math, "sin", math.cos)
    assert result_of(kernel) == 1


def test_a_name_that_is_defined_after_an_error_and_deleted_again():
    namespace = {}
    kernel = evaluating("N", namespace)
    for _ in range(2):
        with pytest.raises(TypingError, match="`N` is not defined"):
            result_of(kernel)
        namespace["N"] = 4
        assert result_of(kernel) == 4
        del namespace["N"]


def test_equal_numbers_of_other_types_or_signs_are_other_values():
    namespace = {"math": math}
    kernel = evaluating("math.copysign(1.0, N)", namespace)
    for misses, namespace["N"] in enumerate([1, 1.0, True, np.float32(1), 0.0, -0.0], start=1):
        assert result_of(kernel) == math.copysign(1.0, namespace["N"])
        assert kernel.cache_info()[:2] == (0, misses)


@pytest.mark.parametrize("expression", ["table[-1] + table.size", "f()"])
def test_a_captured_array_is_read_at_each_launch(expression):
    namespace = {"table": np.array([1.0, 2.0])}
    namespace["f"] = sy.device_func.from_source("def f():\n    return table[-1] + table.size", namespace)
    kernel = evaluating(expression, namespace)
    assert result_of(kernel) == 4
    namespace["table"][1] = 5
    assert result_of(kernel) == 7
    namespace["table"] = np.arange(10.0)
    assert result_of(kernel) == 19
    assert kernel.cache_info()[:2] == (2, 1)
    namespace["table"] = np.arange(3, dtype=np.int8)
    assert result_of(kernel) == 5
    assert kernel.cache_info()[:2] == (2, 2)


def test_an_unusable_value_in_a_pruned_branch_does_no_harm():
    assert result_of(evaluating("log[missing] if DEBUG else 1", {"DEBUG": False, "log": []})) == 1


def test_a_value_that_keeps_changing_earns_one_warning():
    config = types.SimpleNamespace()
    kernel = evaluating("f()", {"f": sy.device_func(lambda: config.step)})
    with warnings.catch_warnings(record=True, action="always") as caught:
        for config.step in range(25):
            assert result_of(kernel) == config.step
    (warning,) = caught
    assert (warning.category, warning.filename) == (PerformanceWarning, __file__)
    assert re.match("`config.step` keeps changing.*pass it as an argument", str(warning.message))


def test_switching_among_a_few_values_earns_no_warning():
    namespace = {}
    kernel = evaluating("N", namespace)
    with warnings.catch_warnings(action="error"):
        for namespace["N"] in [1, 2, 3] * 20:
            assert result_of(kernel) == namespace["N"]
    assert kernel.cache_info()[:2] == (57, 3)
