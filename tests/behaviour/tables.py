"""Packs a table of small cases into one kernel, since each OpenCL build is slow.

A case is some lines of code. The last is `expression => expected`, where `expected` is a value, whose
type counts too, or an exception class. `~>` allows rounding error. In the code and in `expected`,
`u8(200)` or `f32(0.5)` is a typed value. In the code, `I(5)`, `F(0.5)` and `C(1j)` are Python numbers
that are not known at compile time.
"""

import ast
import cmath
import math
import operator
import re
import textwrap
from collections import defaultdict

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi
from syclone.errors import KernelFault

TYPED = {
    "b8": np.bool_,
    **{f"i{bits}": getattr(np, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": getattr(np, f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": getattr(np, f"float{bits}") for bits in (16, 32, 64)},
    **{f"c{bits}": getattr(np, f"complex{bits}") for bits in (64, 128)},
}
WEAK = {"I": int, "F": float, "C": complex}
TYPES = (bool, *list(TYPED.values())[1:], *WEAK.values())
NAMES = {"np": np, "sy": sy, "kapi": kapi, "math": math, "cmath": cmath, "operator": operator}
NAMES |= {"inf": math.inf, "nan": math.nan, "MIN": -(2**63), "MAX": 2**63 - 1}

# Enough for a full vector and a partial one.
ITEMS = 19


@sy.device_func
def type_code(x):
    if isinstance(x, np.bool_):
        return 0
    for code, kind in enumerate(TYPES):
        if isinstance(x, kind):
            return code
    return -1


def check(device, table, **names):
    """Check every case twice: with typed values loaded from arrays, and with them as constants."""
    namespace = NAMES | names
    cases = [
        _Case(text, namespace, constant)
        for text in re.findall(r"\S.*?[=~]>[^\n]*", textwrap.dedent(table), re.DOTALL)
        for constant in (False, True)
    ]
    assert cases
    faulting = [case for case in cases if isinstance(case.expected, type)]
    cases = [case for case in cases if case not in faulting]
    complaints = [text for batch in _batches(cases) for text in _check_values(device, batch, namespace)]
    complaints += [text for batch in _batches(faulting) for text in _check_faults(device, batch, namespace)]
    if complaints:
        pytest.fail("\n".join(complaints), pytrace=False)


def elementwise(device, expressions, dtype, **operands):
    """Evaluate each expression over one row of each operand, and return a row of results for each."""
    shape = np.broadcast_shapes((len(expressions), 1), *(operand.shape for operand in operands.values()))
    lines = [f"def kernel(item, out, {', '.join(f'{name}s' for name in operands)}):", "i = item.get_id(0)"]
    for k, expression in enumerate(expressions):
        lines += [*(f"{name} = {name}s[{k}, i]" for name in operands), f"out[{k}, i] = {expression}"]
    out = np.zeros(shape, dtype)
    rows = [np.broadcast_to(operand, shape).copy() for operand in operands.values()]
    device.launch(sy.kernel.from_source("\n    ".join(lines), dict(NAMES)), shape[1], out, *rows)
    return out


def identical(a, b):
    """Whether two numbers are equal, with the same signs of zero. Any NaN is like any other."""
    return all(
        (np.isnan(x) and np.isnan(y)) or (x == y and np.signbit(x) == np.signbit(y))
        for x, y in ((a.real, b.real), (a.imag, b.imag))
    )


class _Case(ast.NodeTransformer):
    def __init__(self, text, namespace, constant):
        code, arrow, expected = re.split(r"([=~]>)", text)
        self.label = " ".join(text.split()) + (" (with constants)" if constant else "")
        self.approximate = arrow == "~>"
        self.operands = []
        self._names, self._constant = namespace | TYPED | WEAK, constant
        self.expected = eval(expected, self._names)
        *self._statements, last = self.visit(ast.parse(code)).body
        self._statements.append(ast.Return(last.value))

    def visit_Call(self, node):
        marker = getattr(node.func, "id", None)
        if marker in TYPED and self._constant:
            return ast.Call(ast.parse(f"np.{TYPED[marker].__name__}").body[0].value, node.args, [])
        if marker not in TYPED | WEAK:
            return self.generic_visit(node)
        self.operands.append(eval(ast.unparse(node), self._names))
        return ast.Name(f"operand{len(self.operands)}")

    def definition(self, name):
        parameters = ", ".join(f"operand{k + 1}" for k in range(len(self.operands)))
        body = textwrap.indent("\n".join(map(ast.unparse, self._statements)), "    ")
        return f"@sy.device_func\ndef {name}({parameters}):\n{body}\n"


class _Kernel:
    """Collects cases, and the arguments that carry their operands and results."""

    def __init__(self):
        self.lines = []
        self._definitions = []
        self._operands = defaultdict(list)

    def call(self, case):
        name = f"case{len(self._definitions)}"
        self._definitions.append(case.definition(name))
        return f"{name}({', '.join(map(self.place, case.operands))})"

    def place(self, value):
        name = f"{type(value).__name__}s" if isinstance(value, np.generic) else "weak"
        self._operands[name].append(value)
        position = len(self._operands[name]) - 1
        return f"weak[{position}]" if name == "weak" else f"{name}[{position}, i]"

    def build(self, namespace, extra):
        args = {
            name: tuple(values) if name == "weak" else np.repeat(np.array(values)[:, None], ITEMS, axis=1)
            for name, values in self._operands.items()
        }
        header = f"def table(item, {', '.join([extra, *args])}):"
        source = "\n".join([*self._definitions, "\n    ".join([header, "i = item.get_id(0)", *self.lines])])
        return sy.kernel.from_source(source, namespace | {"type_code": type_code}), args


def _batches(cases):
    """PoCL's build time grows exponentially with the loops in a kernel, so each gets only a few."""
    batch = []
    for case in cases:
        if sum(" in range(" in other.label for other in batch) == 4:
            yield batch
            batch = []
        batch.append(case)
    if batch:
        yield batch


def _check_values(device, cases, namespace):
    builder, wanted = _Kernel(), []
    for case in cases:
        values = case.expected if isinstance(case.expected, tuple) else (case.expected,)
        builder.lines.append(f"result = {builder.call(case)}")
        for k, value in enumerate(values):
            result = f"result[{k}]" if isinstance(case.expected, tuple) else "result"
            place = builder.place(np.asarray(value).dtype.type(not value))
            builder.lines += [f"codes[{len(wanted)}] = type_code({result})", f"{place} = {result}"]
            wanted.append((case, value, place))
    kernel, args = builder.build(namespace, "codes")
    codes = np.full(len(wanted), -1)
    device.launch(kernel, ITEMS, codes, *args.values())
    complaints = []
    for (case, value, place), code in zip(wanted, codes, strict=True):
        row = eval(place, args | {"i": slice(None)})
        if case.approximate:
            right = np.allclose(row, value, rtol=16 * np.finfo(row.dtype).eps, atol=0)
        else:
            right = all(identical(x, row.dtype.type(value)) for x in row)
        if not right or TYPES[code] is not (bool if isinstance(value, np.bool_) else type(value)):
            complaints.append(f"{case.label}: got {TYPES[code].__name__} {np.unique(row)} for {value!r}")
    return complaints


def _check_faults(device, cases, namespace):
    builder = _Kernel()
    for k, case in enumerate(cases):
        builder.lines += [f"if which[0] == {k}:", f"    {builder.call(case)}"]
    kernel, args = builder.build(namespace, "which")
    complaints = []
    for k, case in enumerate(cases):
        try:
            device.launch(kernel, ITEMS, np.array([k]), *args.values())
        except KernelFault as fault:
            if not isinstance(fault, case.expected):
                complaints.append(f"{case.label}: got {fault!r}")
        else:
            complaints.append(f"{case.label}: nothing was raised")
    return complaints
