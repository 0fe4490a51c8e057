import os
import subprocess
import sys
import textwrap

import pytest

from syclone import runtime as rt


@pytest.fixture(params=["native_cpu", "opencl:cpu", "sycl:cpu"])
def queue(request):
    """A fresh out-of-order queue on each driver."""
    return rt.SyclQueue(request.param)


@pytest.fixture(params=["opencl:cpu", "sycl:cpu"])
def cl_queue(request):
    """The same, on each driver that runs programs."""
    return rt.SyclQueue(request.param)


@pytest.fixture
def script(tmp_path):
    """Runs Python source in a new process, with `np`, `sy` and `rt` imported, and gives the result.

    Keywords set environment variables, or remove them if they are None.
    """

    def run(source, *args, status=0, **variables):
        path = tmp_path / "script.py"
        prelude = "import os, sys, time\nimport numpy as np\nimport syclone as sy\nfrom syclone import runtime as rt\n"
        path.write_text(prelude + textwrap.dedent(source))
        env = {name: value for name, value in (os.environ | variables).items() if value is not None}
        command = [sys.executable, path, *args]
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, check=False)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run
