import json
import os
import threading

import numpy as np
import pytest

import syclone as sy
from syclone.errors import InvalidValueError


@pytest.fixture
def increment():
    @sy.kernel
    def increment(item, a, out):
        i = item.get_id(0)
        out[i] = a[i] + 1

    return increment


@pytest.fixture
def real(device):
    if device.name == "simulator":
        pytest.skip("the simulator is not profiled")
    return device


def events_of(profile, folder):
    profile.save_trace(folder / "trace.json")
    return json.loads((folder / "trace.json").read_text())["traceEvents"]


def test_a_row_counts_only_what_happens_in_the_block(real, increment):
    a, out = np.zeros(100), np.zeros(100)
    with sy.profile() as first:
        for _ in range(3):
            real.launch(increment, 100, a, out)
    real.launch(increment, 100, a, out)
    with sy.profile() as second:
        real.launch(increment, 100, a, out)
    (cold,), (warm,) = first.rows, second.rows
    assert (cold.kernel, cold.launches, warm.launches) == ("increment", 3, 1)
    assert cold.location.startswith(__file__)
    assert cold.compile_time > 0 and warm.compile_time == 0 and warm.device_time > 0
    assert warm.copied_bytes == (0 if real.name in ("native_cpu", "sycl") else 2 * a.nbytes + out.nbytes)
    assert (out == 1).all()


def test_the_trace_has_each_step_in_order(real, increment, tmp_path):
    with sy.profile() as p:
        real.launch(increment, 8, np.zeros(8), np.zeros(8))
    events = events_of(p, tmp_path)
    middle = ["run"] if real.name in ("native_cpu", "sycl") else ["upload", "run", "download"]
    assert [event["cat"] for event in events] == ["type", "build", *middle]
    assert {(event["ph"], event["pid"]) for event in events} == {("X", os.getpid())}
    ends = [round(time, 3) for event in events for time in (event["ts"], event["ts"] + event["dur"])]
    assert ends == sorted(ends)
    (run,) = (event for event in events if event["name"] == "increment")
    assert run["args"]["size"] == "[8]"


def test_array_copies_have_a_row_of_their_own(tmp_path):
    with sy.profile() as p:
        a = sy.asarray(np.zeros(1000), device="native_cpu")
        b = sy.asarray(a, copy=True)
        sy.asnumpy(b[::2])
    assert [(row.kernel, row.launches, row.copied_bytes) for row in p.rows] == [(None, 0, 20_000)]
    assert [event["cat"] for event in events_of(p, tmp_path)] == ["upload", "copy", "download"]
    heading, line = str(p).splitlines()
    assert heading.split()[:4] == ["kernel", "device", "compile", "launches"]
    assert line.startswith("(array copies)  native_cpu") and "20.0 kB" in line


def test_an_asynchronous_launch_is_counted_and_keeps_its_fault(real, increment):
    a = sy.zeros(4, device="sycl:cpu" if real.name == "sycl" else real.name)
    with sy.profile() as p:
        _, good = sy.call_kernel_async(increment, 4, (), a, a)
        _, bad = sy.call_kernel_async(increment, 5, (good,), a, a)
    assert p.rows[0].launches == 2
    with pytest.raises(IndexError):
        bad.wait()


def test_profiles_nest_and_see_every_thread(increment, tmp_path):
    def work():
        for _ in range(50):
            increment[1](np.zeros(1), np.zeros(1))

    threads = [threading.Thread(target=work) for _ in range(3)]
    with sy.profile() as outer:
        work()
        with sy.profile() as inner:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
    assert (outer.rows[0].launches, inner.rows[0].launches) == (200, 150)
    assert len({event["tid"] for event in events_of(outer, tmp_path)}) == 4


def test_totals_go_on_when_the_trace_is_full(increment, tmp_path):
    launch, a = increment[1], np.zeros(1)
    launch(a, a)
    with sy.profile() as p:
        for _ in range(250_010):
            launch(a, a)
    assert p.rows[0].launches == 250_010
    assert (len(p._spans), p._left_out) == (250_000, 10)


def test_an_exception_ends_the_recording(increment):
    with pytest.raises(IndexError), sy.profile() as p:
        increment[2](np.zeros(1), np.zeros(1))
    increment[1](np.zeros(1), np.zeros(1))
    assert p.rows[0].launches == 1


def test_results_wait_for_the_end_of_the_block(tmp_path):
    with sy.profile() as p:
        assert "still recording" in str(p)
        for early in (lambda: p.rows, lambda: p.save_trace(tmp_path / "trace.json"), p.__enter__):
            with pytest.raises(InvalidValueError, match="still recording"):
                early()
    assert p.rows == []


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_starts_afresh(increment):
    a = np.zeros(1)
    with sy.profile():
        increment[1](a, a)
        if (child := os.fork()) == 0:
            try:
                with sy.profile() as own:
                    increment[1](a, a)
                os._exit(0 if own.rows[0].launches == 1 else 1)
            finally:
                os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
