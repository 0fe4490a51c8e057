"""What an editor shows. It reads the stub, where `help()` reads the native module."""

import ast
from pathlib import Path

import pytest

import syclone as sy
from syclone import _native

STUB = ast.parse(Path(sy.__file__).with_name("_native.pyi").read_text())


def definitions(nodes, owner):
    for node in nodes:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.name.startswith("_"):
            native = getattr(owner, node.name)
            yield node, native
            yield from definitions(node.body, native)


def test_the_stub_has_the_native_docstrings():
    stale = [
        node.name
        for node, native in definitions(STUB.body, _native)
        if native.__doc__ and native.__doc__.split() != (ast.get_docstring(node) or "").split()
    ]
    assert not stale


def test_a_device_has_each_attribute_that_the_stub_declares():
    (declared,) = (node for node in STUB.body if getattr(node, "name", None) == "SyclDevice")
    types = {node.target.id: node.annotation.id for node in declared.body if isinstance(node, ast.AnnAssign)}
    device = sy.runtime.SyclDevice("native_cpu")
    assert {name: type(getattr(device, name)).__name__ for name in types} == types


@pytest.mark.parametrize("module", [sy, sy.algorithms, sy.kernel_api, sy.random, sy.runtime])
def test_every_public_function_and_class_has_a_docstring(module):
    public = {name: getattr(module, name) for name in module.__all__}
    assert not [name for name, value in public.items() if callable(value) and not value.__doc__]


def test_completion_offers_the_modules_that_load_lazily():
    assert {"algorithms", "kernel", "random", "runtime"} <= set(dir(sy))
