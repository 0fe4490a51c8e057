"""Whole error messages. Set UPDATE_SNAPSHOTS=1 to rewrite the expected ones.

A file in `diagnostics/` is a list of cases: `=== title`, a program, `---`, and what it raises. A program
that does not raise by itself has its kernel `k` launched as `k[4](a)`.
"""

import cmath
import math
import os
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import syclone as sy
from syclone.errors import InternalError, SycloneError

CASE = re.compile(r"^=== (.*)\n((?:.*\n)*?)---\n((?:(?!=== ).*\n)*)", re.MULTILINE)
FILES = sorted(Path(__file__).with_name("diagnostics").glob("*.txt"))
MAX_LINES = 10


def message_of(program, path):
    path.write_text(program)
    modules = {"sy": sy, "kapi": sy.kernel_api, "np": np, "math": math, "cmath": cmath}
    a = np.zeros(4, np.float32)
    with pytest.raises((SycloneError, TypeError)) as raised:
        runpy.run_path(str(path), modules | {"a": a})["k"][4](a)
    assert not isinstance(raised.value, InternalError)
    return f"{type(raised.value).__name__}: {raised.value}".replace(str(path), "example.py")


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_messages(file, tmp_path):
    expected = file.read_text()
    cases = [(title, program) for title, program, _ in CASE.findall(expected)]
    messages = [message_of(program, tmp_path / f"case{n}.py") for n, (_, program) in enumerate(cases)]
    actual = "\n".join(
        f"=== {title}\n{program}---\n{text}\n" for (title, program), text in zip(cases, messages)
    )
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text(expected := actual)
    assert actual == expected
    assert [text for text in messages if len(text.splitlines()) > MAX_LINES] == []
