"""Fixtures for every test: the devices, a private disk cache, and validation of all SPIR-V.

`SYCLONE_TEST_DEVICES` is a comma-separated list of the devices to use. Where `CI` is set, a missing
device or tool fails the run; elsewhere its tests are skipped.
"""

import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import devices
import pytest

# dpctl finds the OpenCL runtime that pip installed only through this, which it reads when it loads.
INTEL_OPENCL = Path(sys.prefix, "lib", "libintelocl.so")
if INTEL_OPENCL.exists() and "OCL_ICD_VENDORS" not in os.environ:
    os.environ.setdefault("OCL_ICD_FILENAMES", str(INTEL_OPENCL))


@pytest.fixture(scope="session", params=devices.chosen())
def device(request):
    return devices.require(request.param)


@pytest.fixture(scope="session", autouse=True)
def dump_dir(tmp_path_factory):
    """Keeps the user's settings and disk cache out of the tests, and collects SPIR-V modules."""
    folder = tmp_path_factory.mktemp("spirv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SYCLONE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("SYCLONE_DUMP_DIR", str(folder))
        patch.delenv("SYCLONE_DEVICE", raising=False)
        yield folder


@pytest.fixture(autouse=True)
def valid_spirv(dump_dir):
    """Fails a test that built an invalid SPIR-V module."""
    validator = shutil.which("spirv-val")
    yield
    complaints = []
    for module in sorted(dump_dir.glob("*.spv")):
        if validator is None:
            (pytest.fail if os.environ.get("CI") else warnings.warn)("spirv-val is not installed")
            return
        result = subprocess.run([validator, module], capture_output=True, text=True, check=False)
        if result.returncode == 0:
            module.unlink()
        else:
            complaints.append(f"{module.rename(module.with_suffix('.invalid'))}: {result.stderr}")
    assert not complaints, "\n".join(complaints)
