"""Runs the Python code of each page of the manual, and checks its links.

A page's blocks run in order as one script. Reference pages may take `np`, `sy` and `kapi` for granted.
A comment on the line before a block changes how it runs: `<!-- not run -->`, or `<!-- raises IndexError -->`.
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import devices
import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
STANDALONE = ("README.md", "tutorial.md")
IMPORTS = "import numpy as np, syclone as sy, syclone.kernel_api as kapi"
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Code that mentions one of these needs that device.
NEEDS = {"opencl:cpu": "opencl:cpu", "import dpnp": "sycl"}


def script_of(page):
    parts = [] if page.name in STANDALONE else [IMPORTS]
    for note, code in BLOCK.findall(page.read_text()):
        if note.startswith("raises "):
            body = textwrap.indent(code, "    ")
            parts.append(
                f"try:\n{body}except {note.split()[1]}:\n    pass\nelse:\n    raise SystemExit({note!r})"
            )
        elif note != "not run":
            parts.append(code)
    return "\n".join(parts)


def prose_of(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda p: p.name
)
def test_the_code_runs(page, tmp_path):
    script = script_of(page)
    for mention, device in NEEDS.items():
        if mention in script:
            devices.require(device)
    (tmp_path / "page.py").write_text(script)
    command = [sys.executable, "-W", "error::UserWarning", "page.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    text = re.sub(r"`[^`]*`", "", prose_of(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
