"""Runs the examples as a user would. Those for clusters are in tests/caching/test_clusters.py."""

import base64
import io
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"
TIMEOUT = 300


@pytest.fixture
def run(tmp_path):
    def run(name):
        command = [sys.executable, EXAMPLES / name]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT, check=False
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


def pixels(file):
    with Image.open(file) as image:
        return np.asarray(image).astype(int)


def test_mandelbrot(run, tmp_path):
    run("mandelbrot.py")
    black = (pixels(tmp_path / "mandelbrot.png")[::10, ::10] == 0).all(axis=2)
    i, j = np.mgrid[:600:10, :900:10]
    z = c = -0.7453 + 0.1127j + (j - 450 + 1j * (300 - i)) * 0.02 / 900
    with np.errstate(all="ignore"):
        for _ in range(599):
            z = z * z + c
        # On the edge of the set, rounding decides.
        assert black.any() and (black == (abs(z) <= 16)).mean() > 0.99


def test_ray_tracer(run, tmp_path):
    run("ray_tracer.py")
    image = pixels(tmp_path / "spheres.png")
    red, blue, sky = image[180, 310], image[220, 130], image[0, 0]
    assert red[0] > red[2] + 30 and blue[2] > blue[0] + 30 and sky[2] == 255


def test_nbody(run):
    _, slowest, other, summary = run("nbody.py").splitlines()
    assert {slowest.split()[0], other.split()[0]} == {"accelerate", "move"}
    assert summary.startswith("100 steps")


def test_option_price(run):
    assert "7.13 by Black-Scholes" in run("option_price.py")


def test_the_notebook_in_a_jupyter_kernel(tmp_path, monkeypatch):
    for variable in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    notebook = nbformat.read(EXAMPLES / "reaction_diffusion.ipynb", as_version=4)
    manager = AsyncKernelManager(kernel_name="python3", ip="127.0.0.1")
    NotebookClient(notebook, km=manager, timeout=TIMEOUT, startup_timeout=TIMEOUT).execute(cleanup_kc=True)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    *pictures, profile, counts = (output["data"] for output in outputs)
    stripes, spots = (pixels(io.BytesIO(base64.b64decode(picture["image/png"]))) for picture in pictures)
    assert (stripes > 128).mean() > (spots > 128).mean() > 0.1
    assert "4000" in profile["text/plain"] and "hits=7998, misses=2" in counts["text/plain"]
