"""The examples for Dask and MPI, on real processes that talk over loopback."""

import subprocess
import sys
from pathlib import Path

from subprocesses import TIMEOUT, environment

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(command, cache, **variables):
    result = subprocess.run(
        command,
        env=environment(cache, **variables),
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_dask(tmp_path):
    command = [sys.executable, EXAMPLES / "dask_stencil.py"]
    output = output_of(command, tmp_path / "cache", DASK_TEMPORARY_DIRECTORY=str(tmp_path))
    assert output == "4 chunks on 2 workers match NumPy"


def test_mpi(tmp_path):
    mpiexec = [Path(sys.executable).with_name("mpiexec"), "-launcher", "fork", "-n", "3"]
    loopback = ["-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
    command = [*mpiexec, *loopback, sys.executable, EXAMPLES / "mpi_heat.py"]
    transports = {"UCX_TLS": "self,sm", "UCX_NET_DEVICES": "lo", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
    assert output_of(command, tmp_path / "cache", **transports) == "50 steps on 3 ranks match NumPy"
