"""`debug=True` under a real gdb and in the code for devices, and the names that `perf` reads."""

import ast
import linecache
import os
import re
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pytest

SCRIPT = """\
import math, sys
import numpy as np
import syclone as sy

@sy.device_func
def wave(x):
    return math.sin(x) * x

@sy.kernel(debug=True)
def ripple(item, a):
    i = item.get_id(0)
    a[i] = wave(a[i])

ripple[8](np.ones(8))
ripple.cache_clear()
ripple[8](np.ones(8))
print(ripple.cache_info())
"""
AWKWARD = 'naïve "quoted" back\\slash.py'
CELL = "<ipython-input-3-5f2a>"
PTXAS = shutil.which(
    "ptxas", path=f"{sysconfig.get_path('purelib')}/nvidia/cuda_nvcc/bin:{os.environ['PATH']}"
)

needs_gdb = pytest.mark.skipif(not shutil.which("gdb") and "CI" not in os.environ, reason="needs gdb")


def run(script, *command, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "LC_ALL": "C.UTF-8"} | variables
    command = [*command, sys.executable, script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=True)


def under_gdb(script, *commands):
    steps = [f"-ex={command}" for command in ("set breakpoint pending on", *commands)]
    return run(script, "gdb", "-nx", "-batch", *steps, "--args", DEBUGINFOD_URLS="").stdout


def written(path, text=SCRIPT):
    path.write_text(text)
    return path


@needs_gdb
def test_gdb_stops_at_a_line_of_fresh_and_of_cached_code(tmp_path):
    script = written(tmp_path / "waves.py")
    steps = ["tbreak waves.py:7", "run", "backtrace 2", "maint info jit"]
    steps += ["tbreak __jit_debug_register_code", "continue", "tbreak waves.py:7", "continue"]
    output = under_gdb(script, *steps, "backtrace 2", "maint info jit", "continue")
    assert (
        len(re.findall(r"#0 .*wave \(\) at .*waves.py:7\n#1 .*ripple \(\) at .*waves.py:12\n", output)) == 2
    )
    assert "7\t    return math.sin(x) * x" in output
    # The first kernel was withdrawn when it was unloaded.
    assert len(re.findall(r"^0x\w+ +0x\w+ +\d+ *$", output, re.MULTILINE)) == 2
    assert "disk_hits=1, compiles=0" in output


@needs_gdb
def test_gdb_finds_a_kernel_by_its_name_whatever_its_file_is_called(tmp_path):
    output = under_gdb(written(tmp_path / AWKWARD), "break ripple", "run", "backtrace")
    assert re.search(rf"ripple \(\) at .*{re.escape(AWKWARD)}:1[012]\n", output)


def defined(file, blank_lines=0, **options):
    """The script's kernel, as if it were in `file`. Like a notebook's cell, that is only in `linecache`."""
    text = "\n" * blank_lines + SCRIPT.partition("ripple[8]")[0].replace("debug=True", "**options")
    namespace = {"options": options}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(linecache.cache, file, (len(text), None, text.splitlines(keepends=True), file))
        exec(compile(text, file, "exec"), namespace)  # noqa: S102
    return namespace["ripple"]


@pytest.mark.parametrize("file", [AWKWARD, CELL, "line\nbreak.py", "\udcff.py", "x" * 300_000], ids=range(5))
def test_results_are_the_same_with_any_file_name(device, file):
    a = np.arange(40.0)
    device.launch(defined(file, debug=True), 40, a)
    np.testing.assert_allclose(a, np.sin(np.arange(40.0)) * np.arange(40.0))


def test_lines_are_in_the_disk_caches_key_only_with_debug(tmp_path, monkeypatch):
    def compiles(*args, **options):
        kernel = defined(*args, **options)
        kernel[8](np.ones(8))
        return kernel.cache_info().compiles

    monkeypatch.setenv("SYCLONE_CACHE_DIR", str(tmp_path))
    places = [("<a>", 0), ("<a>", 0), ("<b>", 0), ("<a>", 1)]
    assert [compiles(*place) for place in places] == [1, 0, 0, 0]
    assert [compiles(*place, debug=True) for place in places] == [1, 0, 1, 1]


def test_only_debug_gives_lines_and_they_change_no_instruction():
    def instructions(text):
        return re.findall(r"^\t([a-z]\w*)", text, re.MULTILINE)

    a = np.ones(1 << 16, np.float32)
    plain, debug = (defined(CELL, debug=debug) for debug in (False, True))
    for stage, line in [("asm", r"\.loc\t1 7 "), ("spirv", r"OpLine %\d+ 7 ")]:
        texts = [kernel.inspect(stage, len(a), a) for kernel in (plain, debug)]
        assert [(CELL in text, bool(re.search(line, text))) for text in texts] == [
            (False, False),
            (True, True),
        ]
        assert instructions(texts[0]) == instructions(texts[1])


@pytest.mark.skipif(not PTXAS and "CI" not in os.environ, reason="needs the `cuda` extra")
def test_nvidias_assembler_takes_the_lines(tmp_path):
    ptx = defined(AWKWARD, debug=True).inspect("ptx", 8, np.ones(8))
    assert ".loc\t1 7 " in ptx
    command = [PTXAS, "--gpu-name=sm_90", "--generate-line-info", "-o", tmp_path / "cubin"]
    result = subprocess.run([*command, written(tmp_path / "k.ptx", ptx)], capture_output=True, check=True)
    assert result.stderr == b""
    assert b"na%C3%AFve %22quoted%22 back%5Cslash.py" in (tmp_path / "cubin").read_bytes()


PROFILED = """\
import os, sys
from pathlib import Path
import numpy as np
import syclone as sy

def launch(name):
    sy.kernel.from_source(f"def {name}(item, a): a[item.get_id(0)] += 1")[8](np.ones(8))

def show():
    path = Path(f"/tmp/perf-{os.getpid()}.map")
    print(repr(path.read_text()) if path.exists() else None, flush=True)
    path.unlink(missing_ok=True)
"""


def perf_maps(tmp_path, text, **variables):
    result = run(written(tmp_path / "profiled.py", PROFILED + text), **variables)
    return [ast.literal_eval(line) for line in result.stdout.splitlines()], result.stderr


@pytest.mark.parametrize(
    ("variables", "wanted"),
    [
        ({}, False),
        ({"PERF_BUILDID_DIR": "set by perf"}, True),
        ({"PERF_BUILDID_DIR": "set by perf", "SYCLONE_PERF_MAP": "0"}, False),
    ],
)
def test_only_a_profiled_process_writes_a_map(tmp_path, variables, wanted):
    [text], _ = perf_maps(tmp_path, "launch('first')\nshow()", **variables)
    assert (text is not None) == wanted


def test_a_map_names_each_kernel_at_an_address_of_its_own_and_a_child_has_its_own(tmp_path):
    script = """
import gc
launch("first")
gc.collect()
if not os.fork():
    launch("childs")
    show()
    os._exit(0)
os.wait()
launch("zweiß")
show()
"""
    texts, _ = perf_maps(tmp_path, script, SYCLONE_PERF_MAP="1")
    for text, last in zip(texts, ["childs", "zweiß"], strict=True):
        lines = re.findall(r"^(\w+) ([1-9a-f]\w*) (\w+) \(<kernel source \d>:1\)$", text, re.MULTILINE)
        assert [name for _, _, name in lines] == ["first", last]
        assert lines[0][0] != lines[1][0]


@pytest.mark.parametrize("plant", ["os.symlink(target, path)", "os.mkfifo(path)"])
def test_a_map_is_not_written_through_a_link_or_to_a_pipe(tmp_path, plant):
    target = written(tmp_path / "target", "")
    script = f"""
target, path = {str(target)!r}, f"/tmp/perf-{{os.getpid()}}.map"
{plant}
try:
    launch("first")
finally:
    os.unlink(path)
"""
    _, errors = perf_maps(tmp_path, script, SYCLONE_PERF_MAP="1")
    assert "syclone: cannot write /tmp/perf-" in errors
    assert target.read_text() == ""
