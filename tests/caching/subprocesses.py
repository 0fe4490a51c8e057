"""Runs Python scripts in processes of their own, with a disk cache of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import syclone

PRELUDE = "import os, sys\nimport numpy as np\nimport syclone as sy\n"
TIMEOUT = 120


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(PRELUDE + textwrap.dedent(text))
    return path


def environment(cache, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SYCLONE_")}
    return inherited | {
        "PYTHONPATH": str(Path(syclone.__file__).parents[1]),
        "SYCLONE_CACHE_DIR": str(cache),
        **variables,
    }


def start(script, *args, cache=None, **variables):
    return subprocess.Popen(
        [sys.executable, "-B", script, *map(str, args)],
        env=environment(cache or script.parent / "cache", **variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """Returns what the process printed. It must succeed, and print no error."""
    try:
        output, errors = process.communicate(timeout=TIMEOUT)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, "")
    return output.strip()


def run(script, *args, **options):
    return finish(start(script, *args, **options))
