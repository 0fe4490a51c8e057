"""Builds and runs c_api.c."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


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

    env = os.environ | {"VIRTUAL_ENV": sys.prefix}
    result = subprocess.run(
        [program, "opencl:cpu", module], env=env, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    assert "syclone native CPU:\n    Name        syclone native CPU\n" in result.stdout
