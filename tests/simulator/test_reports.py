"""Races and reads of unwritten memory are reported, and sound programs are not."""

import numpy as np
import pytest

import syclone as sy
from syclone import kernel_api as kapi
from syclone.errors import RaceError, UnwrittenReadError

NAMES = {"np": np, **{name: getattr(kapi, name) for name in kapi.__all__}, **kapi.MemoryOrder.__members__}
NAMES["DEVICE"] = kapi.MemoryScope.DEVICE


def simulate(lines):
    """Run `lines`, from line 3 on, as two groups of two items."""
    header = "def k(item, a, alias, flag, tile):\n i, lid, g = item.get_global_id(0), item.get_local_id(0), item.get_group()"
    kernel = sy.kernel.from_source("\n ".join([header, *lines]), dict(NAMES))
    a, tile = np.zeros(8, np.int32), kapi.LocalAccessor(2, np.int32)
    kapi.call_kernel(kernel, sy.NdRange((4,), (2,)), a, a.view(np.uint8), np.zeros(1, np.int32), tile)


def message_passing(send, receive):
    return [
        "if i == 3:",
        f" a[0] = 5; {send}",
        "if i == 0:",
        f" while not {receive[0]}: pass",
        f" {receive[1]}; a[1] = a[0]",
    ]


RACES = {
    "two writes": ["a[0] = i"],
    "a read after a write": ["a[i + 1] = 1", "a[i + 4] = a[i] if i == 1 else 0"],
    "a write after a read": ["a[i] = a[i + 1] + 1"],
    "an update": ["a[0] += 1"],
    "a write after several reads": ["x = a[0]", "if i == 3: a[0] = 1"],
    "a plain read of an atomic": ["AtomicRef(a, 0).fetch_add(1)", "if i == 3: a[1] = a[0]"],
    "a barrier does not order groups": ["a[i] = 1", "group_barrier(g)", "a[4 + i] = a[3 - i]"],
    "a missing barrier": ["tile[lid] = 1", "if lid: a[i] = tile[0]"],
    "a missing second barrier": ["tile[lid] = 1", "group_barrier(g)", "tile[lid] = tile[1 - lid] + 1"],
    "arguments of different types overlap": ["if i == 0: a[1] = -1", "if i == 1: alias[6] = 1"],
    "views": ["a[::-1][7 - i // 2] = i"],
    "relaxed atomics do not order": message_passing(
        "AtomicRef(flag, 0).store(1)", ("AtomicRef(flag, 0).load()", "0")
    ),
    "a release without an acquire": message_passing(
        "AtomicRef(flag, 0, RELEASE).store(1)", ("AtomicRef(flag, 0).load()", "0")
    ),
    "a write after the release": message_passing(
        "AtomicRef(flag, 0, RELEASE).store(1); a[0] = 6", ("AtomicRef(flag, 0, ACQUIRE).load()", "0")
    ),
}
SOUND = {
    "stores of one value": ["a[0] = 7", "a[i + 1] = a[0]"],
    "shared reads": ["a[i + 1] = a[0]"],
    "atomics": ["AtomicRef(a, 0).fetch_add(i)", "AtomicRef(a, 0).load()"],
    "barriers": [
        "tile[lid] = i",
        "group_barrier(g)",
        "x = tile[1 - lid]",
        "group_barrier(g)",
        "tile[lid] = x",
    ],
    "neighbouring bytes": ["alias[i] = i"],
    "release and acquire": message_passing(
        "AtomicRef(flag, 0, RELEASE).store(1)", ("AtomicRef(flag, 0, ACQUIRE).load()", "0")
    ),
    "fences": message_passing(
        "atomic_fence(RELEASE, DEVICE); AtomicRef(flag, 0).store(1)",
        ("AtomicRef(flag, 0).load()", "atomic_fence(ACQUIRE, DEVICE)"),
    ),
    "the last group adds up": [
        "a[i] = i + 1",
        "group_barrier(g)",
        "if lid == 0: tile[0] = AtomicRef(flag, 0, ACQ_REL).fetch_add(1)",
        "group_barrier(g)",
        "if tile[0] == 1: a[4 + lid] = a[lid] + a[2 + lid]",
    ],
    "a spin that writes": [
        "if i == 0:",
        " while AtomicRef(a, 0).fetch_add(1) >= 0: pass",
        "if i == 3: AtomicRef(a, 0).store(-9)",
    ],
    "zero-filled private memory": ["a[i] = PrivateArray(2, np.int32, fill_zeros=True)[1]"],
}
UNWRITTEN = {
    "local": ["tile[0] = 1", "group_barrier(g)", "a[i] = tile[1]"],
    "local, written by another group": ["if i < 2: tile[lid] = 1", "a[i] = tile[lid]"],
    "local, by an atomic": ["AtomicRef(tile, 0).fetch_add(1)"],
    "private": ["p = PrivateArray(2, np.int32); p[0] = 1", "for x in p: a[i] += x"],
    "private, made again": [
        "for k in range(2):",
        " p = PrivateArray(1, np.int32)",
        " p[0] = p[0] if k else 1",
    ],
}


@pytest.mark.parametrize("case", RACES)
def test_races(case):
    with pytest.raises(RaceError):
        simulate(RACES[case])


@pytest.mark.parametrize("case", SOUND)
def test_sound_programs(case, capsys):
    simulate([*SOUND[case], "print(i)"])
    assert sorted(capsys.readouterr().out.split()) == ["0", "1", "2", "3"]


@pytest.mark.parametrize("case", UNWRITTEN)
def test_unwritten_reads(case):
    with pytest.raises(UnwrittenReadError, match=case.split(",")[0]):
        simulate(UNWRITTEN[case])


def test_a_race_names_both_lines_and_both_items():
    with pytest.raises(RaceError) as caught:
        simulate(["if i == 1: a[0] = 1", "if i == 2: a[1] = a[0]"])
    caught.match(r"reads an element of global memory that work-item 1 wrote at .*:3,")
    caught.match(r"4 \|  if i == 2: a\[1\] = a\[0\]\n.* in work-item 2")
