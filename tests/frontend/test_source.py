"""A kernel's source is found wherever it is defined, and is the source that Python ran."""

import ast
import importlib.util
import linecache
import math
import pickle

import numpy as np
import pytest

import syclone as sy
from syclone._source import Source
from syclone.errors import InternalError, TypingError


def result_of(kernel):
    out = np.zeros(1)
    kernel[1](out)
    return out[0]


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        path = tmp_path / "kernels.py"
        path.write_bytes(text.encode(encoding))
        spec = importlib.util.spec_from_file_location("kernels", path)
        module = importlib.util.module_from_spec(spec)
        module.sy = sy
        spec.loader.exec_module(module)
        return module

    return load


LAYOUTS = {
    "class": "class A:\n    class B:\n        @sy.kernel\n        def k(out):\n            out[0] = 7\nk = A.B().k",
    "staticmethod": "class A:\n    @staticmethod\n    @sy.kernel\n    def k(out):\n        out[0] = 7\nk = A.k",
    "private names": (
        "class A:\n    __n = 3\n    def make(self, __m):\n        @sy.kernel\n        def k(__out):\n"
        "            __out[0] = self.__n + __m\n        return k\nk = A().make(4)"
    ),
    "closure": "def make(n):\n    @sy.kernel\n    def k(out):\n        out[0] = n\n    return k\nk = make(7)",
    "nonlocal": "def f(n):\n    def k(out):\n        nonlocal n\n        out[0] = n\n    return k\nk = sy.kernel(f(7))",
    "tabs": "if True:\n\t@sy.kernel\n\tdef k(out):\n\t\tif True:\n\t\t\tout[0] = 7\n\tother = 1\n",
    "non-ascii": "größe = 3\n@sy.kernel\ndef k(结果):\n    µ = 4  # é\n    结果[0] = größe + μ\n",
    "crlf": "@sy.kernel\r\ndef k(out):\r\n    out[0] = 3 + \\\r\n4\r\n",
    "form feed": "\f\n@sy.kernel\ndef k(out):\n    '''a\fb\u2028c'''\n    out[0] = 7\n",
    "byte order mark": "\ufeff@sy.kernel\ndef k(out):\n    out[0] = 7",
    "string at column 0": 'if 1:\n    @sy.kernel\n    def k(out):\n        """a\ndef k(out):\n"""\n        out[0] = 7\n',
    "brackets at column 0": "if 1:\n    @sy.kernel\n    def k(out):\n        x = (\n3,\n4)\n        out[0] = x[0] + x[1]\n",
    "comment at column 0": "if 1:\n    @sy.kernel\n    def k(out):\n        x = 3\n# note\n\n        out[0] = x + 4\n",
    "long header": "@sy.kernel(\n    cache=False,\n)\ndef k(\n    out: 'anything',\n) -> None:\n    out[0] = 7\nx = 1\n",
    "one line": "@sy.kernel\ndef k(out): x = 3; out[0] = x + 4\n",
    "redefined": "def k(out):\n    out[0] = 7\nf = k\ndef k(out):\n    out[0] = 1\nk = sy.kernel(f)\n",
    "lambdas on one line": (
        "f, g = sy.device_func(lambda x: x + 1), sy.device_func(lambda *x: x[0] * 2)\n"
        "@sy.kernel\ndef k(out):\n    out[0] = f(g(3))\n"
    ),
    "lambda in a lambda": (
        "f = sy.device_func((lambda n: lambda x: x +\n n)(4))\n@sy.kernel\ndef k(out):\n    out[0] = f(3)\n"
    ),
    "helper defined later": "@sy.kernel\ndef k(out):\n    out[0] = f()\n@sy.device_func\ndef f():\n    return 7\n",
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(load, text):
    kernel = load(text).k
    assert result_of(kernel) == 7
    assert result_of(pickle.loads(pickle.dumps(kernel))) == 7


def test_a_declared_encoding(load):
    assert result_of(load("# coding: latin-1\n@sy.kernel\ndef k(é):\n    é[0] = 7\n", "latin-1").k) == 7


def test_a_notebook_cell(monkeypatch):
    """IPython keeps a cell in `linecache`, under the name of a file that does not exist."""
    name, cell = "/nowhere/ipykernel_1/2.py", "await something()\n@sy.kernel\ndef k(out):\n    out[0] = 7\n"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(keepends=True), name))
    namespace = {"sy": sy}
    exec(compile(cell.replace("await something()", ""), name, "exec"), namespace)  # noqa: S102
    assert result_of(namespace["k"]) == 7


def test_editing_the_file_after_decoration_changes_nothing(load):
    text = "def make():\n    @sy.kernel\n    def k(out):\n        out[0] = 7\n    return k\nk = make()\n"
    first = load(text)
    second = load("\n\n" + text.replace("7", "80"))
    assert [result_of(k) for k in (first.k, first.make(), second.k)] == [7, 7, 80]


def test_editing_the_file_before_decoration_is_refused(load):
    module = load("def k(out):\n    out[0] = 7\n")
    load("def k(out):\n    out[0] = 80\n")
    with pytest.raises(TypingError, match="has changed since `k` was loaded"):
        sy.kernel(module.k)


def test_without_source_the_error_points_to_from_source():
    namespace = {}
    exec("def k(out): pass", namespace)  # noqa: S102
    with pytest.raises(TypingError, match=r"(?s)keeps no source for `k`.*kernel\.from_source"):
        sy.kernel(namespace["k"])


def test_from_source_reads_its_namespace_at_each_launch():
    namespace = {"math": math, "N": 49, "k": "mine"}
    kernel = sy.kernel.from_source("\n    def k(out):\n        out[0] = math.sqrt(N)\n    ", namespace)
    assert result_of(kernel) == 7
    namespace["N"] = 4
    assert result_of(kernel) == 2
    assert namespace["k"] == "mine"


def test_from_source_runs_imports_and_helpers():
    text = "import syclone as sy\n@sy.device_func\ndef f():\n    return 7\n@sy.kernel\ndef k(out):\n    out[0] = f()"
    assert result_of(sy.kernel.from_source(text)) == 7


def test_from_source_needs_a_function():
    with pytest.raises(ValueError, match="must define a function"):
        sy.kernel.from_source("x = 1")
    with pytest.raises(SyntaxError):
        sy.kernel.from_source("def k(:")


def test_a_panic_in_the_compiler_is_an_ordinary_exception(monkeypatch):
    """No Python parses to this operator, so the compiler takes it to be impossible."""

    def negated(out):
        out[0] = -1

    def parse(source):
        tree = original(source)
        tree.body[0].value.op = ast.MatMult()
        return tree

    kernel, original = sy.kernel(negated), Source.parse
    with monkeypatch.context() as patch, pytest.raises(InternalError, match="(?s)MatMult.*a bug in syclone"):
        patch.setattr(Source, "parse", parse)
        result_of(kernel)
    assert result_of(kernel) == -1
