"""Runs another project's own tests against syclone, through a module alias.

    upstream_tests.py dpctl [PYTEST_ARGUMENT ...]
    upstream_tests.py numba-dpex [PYTEST_ARGUMENT ...]
    upstream_tests.py dpjit [PYTEST_ARGUMENT ...]

All need the `test` extra. The last two also unpack numba-dpex's wheel, without its dependencies, under
target/. A skipped test does not count as passed.
"""

import importlib.util
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

import syclone
from syclone import errors, kernel_api, runtime

NUMBA_DPEX = "numba-dpex==0.23.0"
UNPACKED = Path(__file__).resolve().parent.parent / "target" / "numba-dpex"

# These import numba-dpex's or Numba's internals; the last expects NumPy arrays to be refused.
NOT_PUBLIC = [
    "test_async_kernel",
    "test_exec_queue_inference",
    "test_inline_threshold_config",
    "test_kernel_has_return_value_error",
    "test_kernel_specialization",
    "test_target_specific_overload",
    "test_dump_kernel_llvm",
    "test_invalid_kernel_args",
]
DPJIT = [
    "test_prange.py",
    "dpjit_tests/parfors/prange/test_pairwise_distance.py",
    "dpjit_tests/parfors/test_builtin_ops.py",
    "dpjit_tests/test_dpjit_complex_arg_types.py",
    "dpjit_tests/test_dpjit_reduction.py",
    "dpjit_tests/test_slicing.py",
]


class Tally:
    """A pytest plugin that counts outcomes. A file that cannot be collected counts as one failure."""

    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self.outcomes[report.outcome] += 1

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.outcomes["failed"] += report.failed


def alias(name: str, like: ModuleType | None = None, path: Path | None = None, **extra: Any) -> None:
    """Makes `import name` give the public names of `like`, and `extra`. Submodules load from `path`."""
    module = ModuleType(name)
    vars(module).update({key: getattr(like, key) for key in getattr(like, "__all__", ())}, **extra)
    module.__path__ = [str(path)] if path else []
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


def run(root: Path, files: list[Path], arguments: list[str]) -> Counter[str]:
    tally = Tally()
    options = ["-q", "-c", os.devnull, f"--rootdir={root}", "-p", "no:cacheprovider"]
    pytest.main([*options, "--continue-on-collection-errors", *map(str, files), *arguments], plugins=[tally])
    return tally.outcomes


def dpctl(arguments: list[str]) -> bool:
    spec = importlib.util.find_spec("dpctl")
    if spec is None or spec.origin is None:
        sys.exit("dpctl is not installed")
    root = Path(spec.origin).parent
    alias("dpctl", runtime, root)
    alias("dpctl._sycl_queue", runtime)
    alias("dpctl.memory", runtime.memory)
    alias("dpctl.program", runtime.program)
    files = [root / "tests" / name for name in ("test_sycl_platform.py", "test_sycl_kernel_submit.py")]
    outcomes = run(root, files, arguments)
    print(f"{outcomes['passed']} passed; 99 must, and none may fail")
    return outcomes["passed"] >= 99 and not outcomes["failed"]


def numba_dpex(arguments: list[str]) -> bool:
    root = alias_numba_dpex()
    found = [
        path
        for folder in ("kernel_tests", "kernel_api")
        for path in (root / "tests" / folder).glob("test_*.py")
    ]
    return nearly_all(run(root, sorted(path for path in found if path.stem not in NOT_PUBLIC), arguments))


def dpjit(arguments: list[str]) -> bool:
    root = alias_numba_dpex()
    return nearly_all(run(root, [root / "tests" / name for name in DPJIT], arguments))


def alias_numba_dpex() -> Path:
    """Returns the folder of numba-dpex's package."""
    root = UNPACKED / "numba_dpex"
    if not root.exists():
        # Only its Python files are used, so the wheel for any interpreter will do.
        wheel = ["--no-deps", "--only-binary=:all:", "--python-version=3.11", f"--target={UNPACKED}"]
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *wheel, NUMBA_DPEX], check=True)
    # dpctl finds a pip-installed OpenCL runtime only through this.
    os.environ.setdefault("OCL_ICD_FILENAMES", str(Path(sys.prefix, "lib", "libintelocl.so")))
    importlib.import_module("dpctl")
    alias("dpctl.tensor", **vars(importlib.import_module("dpnp.tensor")))

    alias("numba_dpex", syclone, root)
    alias("numba_dpex.kernel_api", kernel_api)
    alias("numba_dpex.core")
    alias("numba_dpex.core.config", TESTING_SKIP_NO_DEBUGGING=True)
    alias("numba_dpex.config", TESTING_SKIP_NO_DEBUGGING=True)
    # `test_prange.py` imports `njit`, and never uses it.
    alias("numba", syclone, njit=None)
    alias("numba.core")
    alias("numba.core.errors", TypingError=errors.TypingError)
    return root


def nearly_all(outcomes: Counter[str]) -> bool:
    ran = outcomes["passed"] + outcomes["failed"]
    share = outcomes["passed"] / max(ran, 1)
    print(f"{outcomes['passed']} of the {ran} that ran passed, {share:.1%}; 97% must")
    print(f"{outcomes['skipped']} skipped themselves")
    return share >= 0.97


if __name__ == "__main__":
    suites = {"dpctl": dpctl, "numba-dpex": numba_dpex, "dpjit": dpjit}
    if len(sys.argv) < 2 or sys.argv[1] not in suites:
        sys.exit(__doc__)
    sys.exit(0 if suites[sys.argv[1]](sys.argv[2:]) else 1)
