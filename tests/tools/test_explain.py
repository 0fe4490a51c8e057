"""`explain`: each kind of finding, where it must appear and where it must not."""

import math
import os
import pickle
import subprocess
import sys

import devices
import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi
from syclone.errors import LaunchError, TypingError

N = 1 << 14
GROUPS = sy.NdRange((N,), (256,))
ARRAYS = {
    "a": np.ones(N, np.float32),
    "out": np.zeros(N, np.float32),
    "doubles": np.ones(N),
    "rows": np.ones((N, 100), np.float32),
    "columns": np.ones((100, N), np.float32),
    "keys": np.zeros(N, np.int64),
    "bins": np.zeros(16, np.int64),
    "many": np.zeros(1 << 20, np.int64),
}


def explained(body, space=N, device=None, **options):
    """The body starts on line 3, and may use `i` and the arrays above."""
    lines = "\n".join("    " + line for line in body.splitlines())
    first, tile = "item.get_id(0)", None
    if space is GROUPS:
        first, tile = "item.get_global_id(0)", kapi.LocalAccessor((256, 32), np.float32)
    text = f"def k(item, {', '.join(ARRAYS)}, tile):\n    i = {first}\n{lines}"
    kernel = sy.kernel.from_source(text, {"np": np, "math": math, "kapi": kapi}, **options)
    return kernel.explain(space, *ARRAYS.values(), tile, device=device)


def found(explanation, kind):
    return [(finding.line, finding.code) for finding in explanation.findings if finding.kind == kind]


SUM = "total = np.float32(0)\nfor j in range({}):\n    total += {}\nout[i] = total"
PRIVATE = "p = kapi.PrivateArray(4, np.float32)\nfor j in range(4):\n    p[j] = a[i] * j\nout[i] = p[{}]"
BARRIER = "if {}:\n    kapi.group_barrier(item.get_group())\nout[i] = 1"

# The kind, a slow body, the line and the code that must be reported, and bodies that are free of it.
EVERYWHERE = [
    (
        "check in a loop",
        SUM.format(100, "a[keys[j]]"),
        (5, "a[keys[j]]"),
        [SUM.format(100, "a[j]"), "out[i] = a[keys[i]]", SUM.format(100, "a[keys[j] % len(a)]")],
    ),
    (
        "check in a loop",
        SUM.format(100, "int(a[j])"),
        (5, "int(a[j])"),
        ["for j in range(100):\n    if a[j] < 0:\n        raise ValueError"],
    ),
    (
        "float64",
        "total = 0.0\nfor j in range(100):\n    total += columns[j, i]\nout[i] = total",
        (5, "total += columns[j, i]"),
        [SUM.format(100, "0.1 * columns[j, i]"), "doubles[i] = 2 * doubles[i] + 1", "doubles[i] = a[i]"],
    ),
    (
        "divergent loop",
        "x = a[i]\nwhile x < 100:\n    x *= 1.5\nout[i] = x",
        (4, "while x < 100:"),
        [SUM.format("keys[0]", "a[i]"), SUM.format("i, len(many), len(a)", "many[j]")],
    ),
    (
        "divergent loop",
        "for j in range(100):\n    if columns[j, i] > 1:\n        break\nout[i] = j",
        (3, "for j in range(100):"),
        [SUM.format("i * keys[0], min((i + 1) * keys[0], len(a))", "1")],
    ),
    (
        "contended atomic",
        "keys[i] = kapi.AtomicRef(bins, 0).fetch_add(1)",
        (3, "kapi.AtomicRef(bins, 0).fetch_add(1)"),
        [
            "kapi.AtomicRef(bins, 0).fetch_add(1)",
            "if i == 0:\n    keys[0] = kapi.AtomicRef(bins, 0).fetch_add(1)",
        ],
    ),
    (
        "contended atomic",
        "kapi.AtomicRef(many, keys[i]).fetch_add(1)",
        (3, "kapi.AtomicRef(many, keys[i]).fetch_add(1)"),
        ["kapi.AtomicRef(bins, keys[i]).fetch_add(1)", "kapi.AtomicRef(many, i).fetch_add(1)"],
    ),
    ("private array", PRIVATE.format("keys[i]"), (6, "p[keys[i]]"), [PRIVATE.format(2)]),
    (
        "64-bit division",
        "keys[i] = many[i] % bins[0]",
        (3, "many[i] % bins[0]"),
        [
            "keys[i] = many[i] % 7",
            "keys[i] = np.uint32(many[i]) % np.uint32(bins[0])",
            "keys[i] = many[0] % bins[0]",
        ],
    ),
]
ON_THE_CPU = [
    ("gather", "out[i] = a[keys[i]]", (3, "a[keys[i]]"), ["out[i] = a[min(i + 1, len(a) - 1)] + a[keys[0]]"]),
    ("gather", SUM.format(100, "rows[i, j]"), (5, "rows[i, j]"), [SUM.format(100, "columns[j, i]")]),
    ("scatter", "out[keys[i]] += a[i]", (3, "out[keys[i]]"), ["out[-1 - i] = a[keys[i]]"]),
    (
        "atomic",
        "kapi.AtomicRef(many, i).fetch_add(1)",
        (3, "kapi.AtomicRef(many, i).fetch_add(1)"),
        ["keys[i] = kapi.AtomicRef(many, i).load()"],
    ),
    (
        "scalar call",
        "out[i] = math.lgamma(a[i])",
        (3, "math.lgamma(a[i])"),
        ["out[i] = math.sqrt(math.exp(a[i]))"],
    ),
]
ON_A_GPU = [
    ("uncoalesced", SUM.format(100, "rows[i, j]"), (5, "rows[i, j]"), [SUM.format(100, "columns[j, i]")]),
    (
        "uncoalesced",
        "out[keys[i]] = a[i]",
        (3, "out[keys[i]]"),
        ["out[i] = a[i // 2] + a[(i + 1) % len(a)] + a[keys[0]]"],
    ),
]
IN_GROUPS = [
    (
        "barrier vote",
        BARRIER.format("a[i] > 0"),
        (4, "kapi.group_barrier(item.get_group())"),
        [BARRIER.format("a[0] > 0")],
    ),
]
IN_A_GPUS_GROUPS = [
    (
        "bank conflict",
        "tile[item.get_local_id(0), 0] = a[i]",
        (3, "tile[item.get_local_id(0), 0]"),
        ["tile[0, item.get_local_id(0) % 32] = a[i]", "out[i] = tile[1, 0]"],
    ),
]


def check(case, space=N, device=None):
    kind, slow, place, fast = case
    assert found(explained(slow, space, device), kind) == [place]
    for body in fast:
        assert found(explained(body, space, device), kind) == [], body


@pytest.fixture
def vectors(monkeypatch):
    """The cost model's choice depends on the processor."""
    monkeypatch.setenv("SYCLONE_VECTOR_WIDTH", "4")


@pytest.mark.parametrize("case", EVERYWHERE + ON_THE_CPU, ids=lambda case: case[0])
def test_findings_on_the_cpu(case, vectors):
    check(case)


def test_findings_in_groups(vectors):
    check(*IN_GROUPS, GROUPS)


def test_findings_for_a_gpu():
    """`SYCLONE_AS_GPU` is read once in a process, which here runs the end of this file."""
    devices.require("opencl:cpu")
    variables = {"SYCLONE_AS_GPU": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, __file__, "opencl:cpu"], env=os.environ | variables, check=True)


@pytest.mark.skipif(not sy.runtime.get_devices(backend="cuda"), reason="there is no NVIDIA GPU")
def test_findings_registers_and_occupancy_on_an_nvidia_gpu():
    check_gpu("cuda:gpu")
    light, heavy = (
        explained(body, GROUPS, "cuda:gpu") for body in ("out[i] = 1", "tile[0, i % 32] = out[i]")
    )
    assert 0 < light.registers < 32
    assert 0 < heavy.occupancy < light.occupancy == 1


def check_gpu(device):
    for case in EVERYWHERE + ON_A_GPU:
        check(case, N, device)
    for case in IN_GROUPS + IN_A_GPUS_GROUPS:
        check(case, GROUPS, device)
    plain = explained("out[i] = a[i]", GROUPS, device)
    assert (plain.block_size, plain.lane_axis, plain.vector_width, plain.findings) == (256, 0, None, [])


def test_a_cpus_driver_chooses_the_vectors():
    devices.require("opencl:cpu")
    explanation = explained(SUM.format(100, "a[keys[j] + i]"), device="opencl:cpu")
    assert explanation.device.startswith("opencl:cpu")
    assert (explanation.vector_width, explanation.lane_axis, explanation.registers) == (None, None, None)
    assert [finding.kind for finding in explanation.findings] == ["check in a loop"]


def test_a_check_that_is_tested_at_the_loops_ends_or_dropped_is_not_reported():
    assert found(explained(SUM.format("keys[0]", "a[j]")), "check in a loop") == []
    assert found(explained(SUM.format(100, "a[keys[j]]"), boundscheck=False), "check in a loop") == []


@sy.device_func
def looked_up(table, key):
    return table[key]


@sy.kernel
def sampled(item, table, keys, out):
    i = item.get_id(0)
    both = looked_up(table, keys[i]) + looked_up(table, keys[i] + 1)
    out[i] = both + math.gcd(keys[i], 12) * (i / 7)


def test_a_device_function_has_its_own_line_and_a_library_routine_its_callers(vectors):
    explanation = sampled.explain(N, ARRAYS["a"], ARRAYS["keys"], ARRAYS["out"])
    own, callee = (function.py_func.__code__.co_firstlineno for function in (sampled, looked_up))
    places = {finding.kind: finding[1:5] for finding in explanation.findings}
    assert places["divergent loop"] == (__file__, own + 4, "sampled", "math.gcd(keys[i], 12)")
    assert places["float64"] == (__file__, own + 4, "sampled", "i / 7")
    assert places["gather"] == (__file__, callee + 2, "looked_up", "table[key]")
    assert explanation.count(f"line {callee + 2}, in `looked_up`: return table[key]\n") == 1
    assert len(found(explanation, "gather")) == 1


def test_the_text(vectors):
    explanation = explained("out[i] = rows[i, 0] * rows[i, 50] + a[keys[i]]")
    assert explanation.splitlines()[1:] == [
        "on native_cpu: vectors of 4 lanes along dimension 0",
        "line 3: out[i] = rows[i, 0] * rows[i, 50] + a[keys[i]]",
        "    gather at `rows[i, 0]`, `rows[i, 50]`: neighbouring items' elements are far apart",
        "        help: let neighbouring items take neighbouring elements, as in a transposed or contiguous copy",
        "    gather at `a[keys[i]]`: each item works out an index of its own",
    ]
    assert repr(explanation) == explanation
    assert pickle.loads(pickle.dumps(explanation)).findings == explanation.findings
    assert explained("out[i] = a[i]").endswith("\nno slow line was found")


@pytest.mark.parametrize(("order", "axis"), [("C", 1), ("F", 0)])
def test_the_lanes_follow_the_layout(order, axis):
    @sy.kernel
    def double(item, a):
        a[item.get_id(0), item.get_id(1)] *= 2

    explanation = double.explain(sy.Range(200, 200), a := np.ones((200, 200), np.float32, order))
    assert (explanation.lane_axis, explanation.notes, explanation.findings) == (axis, [], [])
    assert f"x{explanation.vector_width}" in double.inspect("ir", sy.Range(200, 200), a)
    assert (a == 1).all()
    assert double.cache_info() == (0, 0, 0, 0)


def test_lanes_along_a_loop(vectors, monkeypatch):
    assert "`fastmath=True`" in explained(SUM.format(100, "rows[i, j]")).notes[0]
    # Without AVX-512, the gather would decide against vectors.
    monkeypatch.setenv("SYCLONE_VECTOR_WIDTH", "8")
    explanation = explained(SUM.format(100, "rows[i, j] * a[keys[j] & 7]"), 1, fastmath=True)
    assert "lanes along its loops" in explanation
    assert (explanation.lane_axis, explanation.items_per_thread, explanation.notes) == (None, 1, [])
    assert [(finding.kind, finding.code) for finding in explanation.findings] == [
        ("gather", "a[keys[j] & 7]")
    ]


def test_why_a_kernel_is_not_vectorised():
    assert explained("print(a[i])").notes == ["not vectorised: the kernel prints"]
    sparse = explained(SUM.format("keys[i], keys[i] + bins[0] * keys[i]", "a[many[j]] * out[j]"))
    assert (sparse.vector_width, sparse.lane_axis) == (1, None)
    assert "would make vectors slower" in sparse.notes[0]
    assert found(sparse, "divergent loop")
    assert (5, "a[many[j]]") in found(sparse, "gather")


def test_notes_on_the_launch():
    a = np.ones(100, np.float32)
    overlap, small = sampled.explain(99, a, np.zeros(99, int), a[1:]).notes[-2:]
    assert "overlaps" in overlap
    assert "small" in small


def test_a_launch_that_would_be_refused_is_refused():
    with pytest.raises(TypingError, match="must be an integer"):
        explained("out[a[i]] = 1")
    with pytest.raises(LaunchError, match="read-only"):
        sampled.explain(N, ARRAYS["a"], ARRAYS["keys"], np.broadcast_to(1.0, N))


if __name__ == "__main__":
    check_gpu(sys.argv[1])
