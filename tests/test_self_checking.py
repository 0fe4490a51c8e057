"""The k-means example and the benchmarks, which check their own results."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(*arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_kmeans_agrees_with_scikit_learn():
    assert "the same centres and labels" in run("examples/kmeans.py", "--points", "20000")


def test_benchmarks_agree_with_numpy(tmp_path):
    tables = run("-m", "benchmarks", "--sizes", "small", "--tools", "syclone,numpy", "--output", tmp_path)
    assert all(f"| {row} " in tables for row in ("collatz", "empty launch,", "compact", "argsort"))
    assert (tmp_path / "algorithms-native_cpu.svg").read_text().startswith("<svg")
