"""Threads, forks, signals and exit."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from subprocesses import finish, run, start, write

import syclone as sy
from syclone import kernel_api as kapi

KERNELS = """
    @sy.kernel
    def fill(item, a, value):
        a[item.get_id(0)] = value

    @sy.kernel
    def spin(item, a):
        x = a[item.get_id(0)]
        while x >= 0:
            x = (x * 5 + 1) & 1023
        a[item.get_id(0)] = x

    def filled(value):
        a = np.zeros(1 << 20, type(value))
        fill[len(a)](a, value)
        return bool((a == value).all())
"""


def test_a_running_kernel_blocks_neither_python_nor_compiles_nor_launches():
    @sy.kernel
    def wait_for(flags):
        kapi.AtomicRef(flags, 0).store(1)
        while kapi.AtomicRef(flags, 1).load() == 0:
            pass

    @sy.kernel(cache=False)
    def release(flags):
        kapi.AtomicRef(flags, 1).store(1)

    flags = np.zeros(2, np.int32)
    waiter = threading.Thread(target=wait_for[1], args=(flags,), daemon=True)
    waiter.start()
    while waiter.is_alive() and not flags[0]:
        waiter.join(0.001)
    release[1](flags)
    waiter.join(60)
    assert flags.tolist() == [1, 1] and not waiter.is_alive()


def test_a_compile_does_not_block_launches():
    lines = "".join(f"    a[i] = a[i] * 3 + {n} if a[i] & 1 else a[i] >> 1\n" for n in range(200))
    large = sy.kernel.from_source(f"def k(item, a):\n    i = item.get_id(0)\n{lines}", cache=False)
    small, a = sy.kernel.from_source("def k(a):\n    a[0] += 1"), np.zeros(1)
    small[1](a)
    with ThreadPoolExecutor(1) as pool:
        compiling, during = pool.submit(large[4], np.arange(4)), 0
        while not compiling.done():
            before = large.cache_info()
            small[1](a)
            during += before.misses == 1 and large.cache_info().compiles == 0
        compiling.result()
    assert during > 0


def test_threads_launch_while_others_rebind_and_clear():
    namespace = {"N": 1}
    kernel = sy.kernel.from_source("def k(item, a):\n    a[item.get_id(0)] = N", namespace)

    def work(worker):
        a = np.zeros(5000)
        for step in range(200):
            if worker == 0:
                namespace["N"] = 1 + step % 2
            if worker == 1 and step % 20 == 0:
                kernel.cache_clear()
            kernel[len(a)](a)
            assert a.min() == a.max() in (1, 2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.parametrize(
    "launch",
    ["spin[1](a)", "spin[1000](a)", "sy.call_kernel_async(spin, 1000, (), a)[1].wait()"],
    ids=["inline", "pool", "event"],
)
def test_ctrl_c_stops_an_endless_kernel(tmp_path, launch):
    script = f"""{KERNELS}
    import threading
    spin[1000](np.full(1000, -1))
    a = np.zeros(1000, int)
    try:
        threading.Timer(0.1, print, ["running"], {{"flush": True}}).start()
        {launch}
    except KeyboardInterrupt:
        print("stopped", {"wait" in launch} or filled(1))
    """
    process = start(write(tmp_path / "main.py", script))
    assert process.stdout.readline() == "running\n"
    process.send_signal(signal.SIGINT)
    assert finish(process) == "stopped True"


def test_the_exception_of_a_signal_handler_comes_out_of_the_launch(tmp_path):
    script = f"""{KERNELS}
    import signal
    def ring(*_):
        raise TimeoutError("rang")
    signal.signal(signal.SIGALRM, ring)
    spin[4](np.full(4, -1))
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        spin[4](np.zeros(4, int))
    except TimeoutError as error:
        print(error)
    """
    assert run(write(tmp_path / "main.py", script)) == "rang"


def test_a_child_launches_and_compiles_after_forks_in_mid_compile(tmp_path):
    script = f"""{KERNELS}
    import threading, time, warnings
    warnings.simplefilter("ignore")
    assert filled(1)
    shared = sy.kernel.from_source("def k(a, n):\\n    a[0] = (a[0] + 7.5) % n", cache=False)
    busy, latest = True, 2

    def compile_forever():
        global latest
        while busy:
            latest += 1
            shared[1](np.zeros(1), sy.Literal(latest))

    thread = threading.Thread(target=compile_forever)
    thread.start()
    for attempt in range(10):
        if (child := os.fork()) == 0:
            a = np.zeros(1)
            shared[1](a, sy.Literal(latest))
            os._exit(0 if a[0] == 7.5 % latest and filled(1) and filled(2.5) else 1)
        print(os.waitpid(child, 0)[1], end="", flush=True)
        time.sleep(0.001 * attempt)
    busy = False
    thread.join()
    """
    assert run(write(tmp_path / "main.py", script)) == "0" * 10


def test_a_child_finds_nothing_half_made_by_another_threads_first_calls(tmp_path):
    script = f"""{KERNELS}
    import signal, threading, warnings
    warnings.simplefilter("ignore")

    @sy.dpjit
    def doubled(a):
        return 2 * a + 1

    def tour():
        a = sy.asarray(np.arange(8.0))
        a[1:3] = 5
        sy.call_kernel_async(fill, sy.Range(2), (), a, 7)[1].wait()
        try:
            fill[9](a, 0)
        except IndexError:
            return doubled(sy.asnumpy(a)).tolist() == [1] * 8 and filled(2.5)

    # The thread gives up the interpreter wherever it can, and each time this one forks.
    sys.setswitchinterval(1e-6)
    thread = threading.Thread(target=tour)
    thread.start()
    children = []
    while thread.is_alive() and len(children) < 24:
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(0 if tour() else 1)
        children.append(child)
    print({{os.waitpid(child, 0)[1] for child in children}})
    """
    assert run(write(tmp_path / "main.py", script)) == "{0}"


def test_a_fork_does_not_wait_for_another_threads_kernel(tmp_path):
    script = f"""{KERNELS}
    import threading, time, warnings
    warnings.simplefilter("ignore")

    @sy.kernel
    def wait_for(flags):
        sy.kernel_api.AtomicRef(flags, 0).store(1)
        while sy.kernel_api.AtomicRef(flags, 1).load() == 0:
            pass

    flags = np.zeros(2, np.int32)
    threading.Thread(target=wait_for[1], args=(flags,)).start()
    while not flags[0]:
        time.sleep(0.001)
    if (child := os.fork()) == 0:
        os._exit(0 if filled(1) else 1)
    flags[1] = 1
    print(os.waitpid(child, 0)[1])
    """
    assert run(write(tmp_path / "main.py", script)) == "0"


def test_an_opencl_queue_gives_an_error_in_a_child(tmp_path):
    script = f"""{KERNELS}
    import warnings
    warnings.simplefilter("ignore")
    a = sy.zeros(4, device="opencl:cpu")
    fill[4](a, 1)
    if os.fork() == 0:
        try:
            fill[4](a, 2)
        except sy.errors.DeviceError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
    """
    assert "fork" in run(write(tmp_path / "main.py", script))


@pytest.mark.parametrize(
    "work",
    [
        "[sy.call_kernel_async(fill, 1 << 20, (), np.zeros(1 << 20), 1) for _ in range(20)]",
        "[sy.call_kernel_async(fill, 1 << 20, (), sy.zeros(1 << 20, device='opencl:cpu'), 1) for _ in range(5)]",
        "threading.Thread(target=spin[100], args=[np.zeros(100, int)], daemon=True).start(); time.sleep(0.2)",
    ],
    ids=["native_cpu", "opencl", "daemon in a kernel"],
)
def test_exit_is_clean_with_work_in_flight(tmp_path, work):
    script = f"{KERNELS}\n    import threading, time\n    {work}\n    print('done')"
    assert run(write(tmp_path / "main.py", script)) == "done"


@pytest.mark.parametrize("device", ["native_cpu", "opencl:cpu"])
def test_exit_is_clean_while_daemon_threads_compile(tmp_path, device):
    script = """
    import itertools, threading
    k = sy.kernel.from_source("def k(a, n):\\n    a[0] = (a[0] + 7.5) % n", cache=False)
    started = threading.Event()

    def compile_forever(first):
        for n in itertools.count(first, 2):
            k[1](np.zeros(1), sy.Literal(n), device=sys.argv[1])
            started.set()

    for first in (1, 2):
        threading.Thread(target=compile_forever, args=[first], daemon=True).start()
    print(started.wait())
    """
    assert [run(write(tmp_path / "main.py", script), device) for _ in range(5)] == ["True"] * 5


def test_an_exit_handler_can_still_launch(tmp_path):
    script = write(tmp_path / "main.py", KERNELS)
    script.write_text("import atexit\natexit.register(lambda: print(filled(1)))\n" + script.read_text())
    assert run(script) == "True"
