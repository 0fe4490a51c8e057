"""A short run of the random kernels, and checks that the comparison can fail."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import devices
import pytest

from syclone import kernel_api

from .compare import compare
from .generate import Case, generate
from .shrink import reproducer, shrink


@pytest.mark.parametrize("device", [name for name in devices.chosen() if name != "simulator"], indirect=True)
@pytest.mark.parametrize("first, eager", [(0, False), (1000, True)])
def test_random_kernels_agree_with_the_simulator(device, first, eager):
    count = 100 if device.name == "native_cpu" else 30
    environment = os.environ | ({"SYCLONE_EAGER": "1"} if eager else {})
    paths = [str(Path(__file__).parents[1]), *map(os.path.abspath, sys.path)]
    result = subprocess.run(
        [sys.executable, "-m", "fuzz", str(first), str(count), "--devices", device.name, "--shrink", "0"],
        env=environment | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert f"{{'agreed': {count}}}" in result.stdout, result.stdout + result.stderr


def test_a_seed_always_gives_the_same_case():
    assert generate(7) == generate(7) != generate(8)


def test_a_wrong_result_is_found_and_shrunk():
    def launch(kernel, space, *args):
        kernel_api.call_kernel(kernel, space, *args)
        for array in args:
            array[array == 42] = 43

    source = "def kernel(item, a, unused):\n    for k in range(3):\n        a[k] = k + 1\n        a[3] = 42\n"
    case = Case(
        source,
        ("memory = Memory(0); space = Range(1); a = memory.array('int8', (4,), small=True); unused = a[:0]",),
    )
    faulty = SimpleNamespace(name="faulty", launch=launch)
    small, mismatch = shrink(case, compare(case, [faulty]), faulty, seconds=60)
    assert small.source == "def kernel(item, a):\n    a[3] = 42\n"
    assert "a[3] is np.int8(43), not np.int8(42)" in reproducer(small, mismatch)
