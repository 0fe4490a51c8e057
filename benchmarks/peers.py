"""The environment that each tool runs in. numba-dpex needs old versions of NumPy and Numba."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
HOME = Path(os.environ.get("SYCLONE_BENCH_PEERS") or ROOT / ".tools/peers").absolute()

_DPEX_NEEDS = "numba==0.59.* numpy==1.26.* dpctl==0.17.* dpnp==0.15.* intel-opencl-rt==2024.2.* setuptools"
# For each tool: its folder in HOME, the module that shows it is installed, and what pip installs.
_PEERS = {
    "numba": ("cpu", "numba", "numba"),
    "dpex": ("dpex", "numba_dpex", f"numba-dpex==0.23.0 {_DPEX_NEEDS}"),
    "numba-cuda": ("cuda", "numba_cuda", "numba-cuda[cu12]"),
    "cupy": ("cuda", "cupy", "cupy-cuda12x[ctk]"),
}


def interpreter(tool: str) -> tuple[str, dict[str, str]]:
    """The Python that has `tool`, which is installed if need be, and the variables that it needs."""
    if tool not in _PEERS:
        return sys.executable, {}
    folder, module, requirements = _PEERS[tool]
    prefix = HOME / folder
    python = str(prefix / "bin/python")
    if not _has(python, module):
        if tool != "dpex" and _has(sys.executable, module):
            return sys.executable, {}
        print(f"installing {tool} into {prefix}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements.split()], check=True)
    return python, _intel_variables(prefix) if tool == "dpex" else {}


def _has(python: str, module: str) -> bool:
    probe = f"import importlib.util as u; raise SystemExit(u.find_spec({module!r}) is None)"
    return Path(python).exists() and subprocess.run([python, "-c", probe], check=False).returncode == 0


def _intel_variables(prefix: Path) -> dict[str, str]:
    has_avx512 = "avx512f" in Path("/proc/cpuinfo").read_text()
    return {
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "LD_LIBRARY_PATH": str(prefix / "lib"),
        "OCL_ICD_FILENAMES": str(prefix / "lib/libintelocl.so"),
        # Left to guess at a CPU newer than itself, this runtime generates wrong code.
        "CL_CONFIG_CPU_TARGET_ARCH": "skx" if has_avx512 else "core-avx2",
    }
