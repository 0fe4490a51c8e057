"""The disk cache across processes: when it hits, and that it heals."""

import random
import shutil
import time

import pytest
from subprocesses import finish, run, start, write

HELPERS = """
    SCALE = 2

    @sy.device_func
    def shift(x):
        return x + 1
"""
MAIN = """
    from helpers import SCALE, shift

    @sy.kernel(fastmath=False)
    def k(item, a):
        i = item.get_id(0)
        a[i] = shift(a[i]) * SCALE

    a = np.ones(4)
    for _ in range(3):
        k[4](a, device=sys.argv[1])
    print(int(a[0]), *k.cache_info())
"""
COMPILED, LOADED = "2 1 0 1", "2 1 1 0"

# Launches kernels FIRST to LAST, checks each, and prints the totals of disk hits and compiles.
MANY = """
    totals = np.zeros(4, int)
    for n in range(int(sys.argv[1]), int(sys.argv[2])):
        k = sy.kernel.from_source("def k(item, a):\\n    a[item.get_id(0)] *= N", {"N": n + 2})
        a = np.arange(40)
        k[40](a, device=os.environ.get("DEVICE"))
        assert (a == np.arange(40) * (n + 2)).all()
        totals += k.cache_info()
        if n == 0 and "ANNOUNCE" in os.environ:
            print(flush=True)
    print(*totals[2:])
"""


@pytest.fixture
def main(tmp_path):
    write(tmp_path / "helpers.py", HELPERS)
    return write(tmp_path / "main.py", MAIN)


@pytest.fixture
def many(tmp_path):
    return write(tmp_path / "many.py", MANY)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def entries(script):
    return sorted(
        path for path in (script.parent / "cache").rglob("*") if path.is_file() and path.stat().st_size
    )


@pytest.mark.parametrize("device", ["native_cpu", "opencl:cpu"])
def test_unchanged_code_is_loaded_under_any_hash_seed(main, device):
    assert run(main, device, PYTHONHASHSEED="1") == f"22 {COMPILED}"
    assert run(main, device, PYTHONHASHSEED="2") == f"22 {LOADED}"


@pytest.mark.parametrize(
    ("file", "old", "new", "result"),
    [
        ("helpers.py", "x + 1", "x + 2", 36),
        ("helpers.py", "= 2", "= 3", 66),
        ("main.py", "=False", "=True", 22),
    ],
    ids=["callee", "constant", "option"],
)
def test_a_change_is_compiled_and_undoing_it_is_loaded(main, file, old, new, result):
    assert run(main, "native_cpu") == f"22 {COMPILED}"
    edit(main.parent / file, old, new)
    assert run(main, "native_cpu") == f"{result} {COMPILED}"
    edit(main.parent / file, new, old)
    assert run(main, "native_cpu") == f"22 {LOADED}"


def test_moved_and_renamed_code_is_loaded_and_reports_its_new_place(main, tmp_path):
    assert run(main, "native_cpu") == f"22 {COMPILED}"
    fault = "    try:\n        k[5](a)\n    except IndexError as error:\n        print(error)\n"
    moved = write(tmp_path / "elsewhere" / "moved.py", "\n\n" + MAIN.replace("item", "index") + fault)
    shutil.move(tmp_path / "helpers.py", moved.parent)
    for _ in range(2):
        counts, error = run(moved, "native_cpu", cache=tmp_path / "cache").split("\n", 1)
        assert counts == f"22 {LOADED}"
        assert "moved.py:12" in error
    edit(moved, "from helpers", "\nfrom helpers")
    assert "moved.py:13" in run(moved, "native_cpu", cache=tmp_path / "cache")


def test_cache_false_leaves_the_disk_alone(main):
    edit(main, "fastmath=False", "cache=False")
    assert run(main, "native_cpu") == f"22 {COMPILED}"
    assert entries(main) == []


def test_eight_processes_fill_one_empty_cache(many):
    for process in [start(many, 0, 6) for _ in range(8)]:
        assert sum(map(int, finish(process).split())) == 6
    assert run(many, 0, 6) == "6 0"


def test_writers_killed_at_random_moments(many):
    moments = random.Random(0)
    for _ in range(5):
        writer = start(many, 0, 1000, ANNOUNCE="1")
        writer.stdout.readline()
        time.sleep(moments.uniform(0, 0.05))
        writer.kill()
        writer.communicate()
    assert sum(map(int, run(many, 0, 40).split())) == 40
    assert run(many, 0, 40) == "40 0"


@pytest.mark.parametrize("device", ["native_cpu", "opencl:cpu"])
def test_damaged_entries_are_replaced(many, device):
    assert run(many, 0, 8, DEVICE=device) == "0 8"
    chance, files = random.Random(0), entries(many)
    contents = [bytearray(path.read_bytes()) for path in files]
    for index, (path, data) in enumerate(zip(files, contents)):
        if index % 4 == 0:
            path.write_bytes(data[: chance.randrange(len(data))])
        elif index % 4 == 1:
            path.write_bytes(b"")
        elif index % 4 == 2:
            # Whole and valid, but for another key.
            path.write_bytes(contents[index - 1])
        else:
            data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
            path.write_bytes(data)
    assert run(many, 0, 8, DEVICE=device) == "0 8"
    assert run(many, 0, 8, DEVICE=device) == "8 0"


def test_a_folder_that_others_can_write_to_is_not_trusted(many):
    assert run(many, 0, 1) == "0 1"
    cache = many.parent / "cache"
    assert cache.stat().st_mode & 0o077 == 0
    cache.chmod(0o777)
    assert run(many, 0, 1) == "0 1"


def test_a_folder_that_cannot_be_made_costs_only_speed(many):
    assert run(many, 0, 1, cache=many / "below-a-file") == "0 1"


def test_a_full_disk_costs_only_speed(tmp_path):
    full = "    import resource\n    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    script = write(tmp_path / "full.py", full + MANY)
    assert [run(script, 0, 2), run(script, 0, 2)] == ["0 2", "0 2"]
