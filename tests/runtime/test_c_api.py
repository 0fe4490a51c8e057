"""Builds and runs c_api.c."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import syclone as sy
from syclone import kernel_api as kapi

ROOT = Path(__file__).parents[2]


@sy.kernel
def scale_reversed(item, a, tile, factor):
    i, k = item.get_global_id(0), item.get_local_id(0)
    tile[k] = a[i]
    kapi.group_barrier(item.get_group())
    a[i] = factor * tile[tile.size - 1 - k]


def test_the_c_interface(tmp_path):
    built = ROOT.glob("target/*/libsyclone.so")
    library = Path(os.environ.get("SYCLONE_C_LIBRARY") or max(built, key=os.path.getmtime))
    program, module = tmp_path / "c_api", tmp_path / "exported.spv"
    compile_ = [
        "cc",
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-pedantic",
        f"-I{ROOT / 'capi' / 'include'}",
    ]
    subprocess.run([*compile_, Path(__file__).with_name("c_api.c"), library, "-o", program], check=True)

    # The sizes here differ from the C program's: only the types are compiled in.
    examples = np.zeros(64, "f4"), kapi.LocalAccessor(16, "f4"), 2.0
    module.write_bytes(scale_reversed.to_spirv(sy.NdRange((64,), (16,)), *examples))
    env = os.environ | {"VIRTUAL_ENV": sys.prefix}
    result = subprocess.run(
        [program, "opencl:cpu", module], env=env, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    assert "syclone native CPU:\n    Name        syclone native CPU\n" in result.stdout
