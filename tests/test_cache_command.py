"""`python -m syclone cache`."""

import os
import subprocess
import sys


def cache(folder, *arguments, **settings):
    environment = {**os.environ, "SYCLONE_CACHE_DIR": str(folder), **settings}
    command = [sys.executable, "-m", "syclone", "cache", *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    return result.returncode, result.stdout + result.stderr


def test_show_and_clear(tmp_path):
    (tmp_path / f"{'0' * 64}.kernel").write_bytes(bytes(1 << 20))
    (tmp_path / "notes.txt").touch()
    assert cache(tmp_path) == (0, f"folder:  {tmp_path}\nentries: 1\nsize:    1.0 of 512 MiB\n")
    assert "entries: 0\nsize:    0.0 of 8 MiB" in cache(tmp_path, "clear", SYCLONE_CACHE_SIZE="8")[1]
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_showing_makes_no_folder(tmp_path):
    assert "entries: 0" in cache(tmp_path / "absent")[1]
    assert not (tmp_path / "absent").exists()


def test_an_unusable_cache_is_explained(tmp_path):
    assert "whole number of MiB" in cache(tmp_path, SYCLONE_CACHE_SIZE="big")[1]
    tmp_path.chmod(0o777)
    status, output = cache(tmp_path)
    assert status == 1
    assert "another user owns it or can write to it" in output
