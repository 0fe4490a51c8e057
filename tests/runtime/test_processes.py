"""Forks, signals, exits, and the pool's use of the machine. Each test has a process of its own."""

import os

import pytest

DEVICES = ["native_cpu", "opencl:cpu", "sycl:cpu"]
KERNELS = """
import signal, threading

@sy.kernel
def work(item, a, rounds):
    x = a[item.get_id(0)]
    for _ in range(rounds):
        x = x * 0.5 + 1.0
    a[item.get_id(0)] = x

@sy.kernel
def store(a, index):
    a[index] = 1

def busy(a):
    work[a.size](a, 2000)
    return bool((sy.asnumpy(a) == 2).all())

def threads():
    return [open(f"/proc/self/task/{task}/comm").read().strip() for task in os.listdir("/proc/self/task")]

def interrupt_soon():
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()

ENDLESS = 2**62
"""


@pytest.fixture
def run(script):
    return lambda source, *args, **options: script(KERNELS + source, *args, **options)


def test_the_pool_works_after_a_fork_with_work_in_flight(run):
    source = """
a, endless = np.zeros(4096), sy.zeros(64, sycl_queue=rt.SyclQueue("native_cpu"))
busy(a)
event, _ = sy.call_kernel_async(work, sy.Range(64), [], endless, ENDLESS)
if os.fork() == 0:
    try:
        event.wait()
    except sy.errors.DeviceError as error:
        print("before a fork" in str(error))
    endless[:] = 0
    print(busy(np.zeros(4096)), busy(endless))
    sy.call_kernel_async(store, sy.Range(1), [], a, 0)[0].wait()
    print(a[0], "syclone-worker" in threads(), flush=True)
    sys.exit()
os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run(source, SYCLONE_NUM_THREADS="2").stdout.split() == ["True", "True", "True", "1.0", "True"]


@pytest.mark.parametrize("device", DEVICES[1:])
def test_another_driver_refuses_to_work_after_a_fork(run, device):
    source = """
a = sy.zeros(8, device=sys.argv[1])
busy(a)
if os.fork() == 0:
    for use in (busy, sy.asnumpy, lambda a: a.sycl_queue.wait(), lambda a: sy.empty(1, device=a.device)):
        try:
            use(a)
        except sy.errors.DeviceError as error:
            print("`spawn`" in str(error))
    del a
    print(busy(np.zeros(8)), flush=True)
    os._exit(0)
print(os.wait()[1] == 0 and busy(a))
"""
    assert run(source, device).stdout.split() == ["True"] * 6


@pytest.mark.parametrize("device", DEVICES)
def test_ctrl_c_stops_a_kernel_and_leaves_the_device_usable(run, device):
    source = """
a = sy.zeros(64, device=sys.argv[1])
busy(a)
interrupt_soon()
try:
    work[a.size](a, ENDLESS)
except KeyboardInterrupt:
    print(busy(a))
"""
    assert run(source, device).stdout == "True\n"


@pytest.mark.parametrize("device", DEVICES)
def test_ctrl_c_interrupts_waits_and_exit_cancels_the_work(run, device):
    source = """
a = sy.zeros(64, device=sys.argv[1])
event, _ = sy.call_kernel_async(work, sy.Range(64), [], a, ENDLESS)
for wait in (event.wait, a.sycl_queue.wait, lambda: sy.asnumpy(a)):
    interrupt_soon()
    try:
        wait()
    except KeyboardInterrupt:
        print(event.execution_status.name != "complete")
"""
    result = run(source, device)
    assert (result.stdout.split(), result.stderr) == (["True"] * 3, "")


def test_a_signal_handler_may_launch_kernels_and_raise_its_own_exception(run):
    source = """
def handler(*_):
    raise TimeoutError(busy(np.zeros(4096)))
busy(np.zeros(4096))
signal.signal(signal.SIGINT, handler)
interrupt_soon()
try:
    work[4096](np.zeros(4096), ENDLESS)
except TimeoutError as error:
    print(error)
"""
    assert run(source).stdout == "True\n"


@pytest.mark.parametrize("device", DEVICES)
def test_a_fault_that_nobody_saw_is_printed(run, device):
    source = """
queue = rt.SyclQueue(sys.argv[1])
event, _ = sy.call_kernel_async(store, sy.Range(1), [], sy.zeros(4, sycl_queue=queue), 77)
while event.execution_status.name != "complete":
    time.sleep(0.001)
del queue, event, _
print("dropped", file=sys.stderr)
sy.call_kernel_async(store, sy.Range(1), [], sy.zeros(4, device=sys.argv[1]), 88)
"""
    before, after = run(source, device).stderr.split("dropped")
    assert "index 77" in before
    assert "index 88" in after


@pytest.mark.parametrize(("count", "workers"), [("1", 0), ("5", 4)])
def test_the_thread_count_can_be_set(run, count, workers):
    source = "busy(np.zeros(1 << 16))\ntime.sleep(0.1)\nprint(threads().count('syclone-worker'))"
    assert int(run(source, SYCLONE_NUM_THREADS=count).stdout) == workers


@pytest.mark.parametrize("count", ["0", "many", "-2"])
def test_a_bad_thread_count_is_an_error(run, count):
    result = run("busy(np.zeros(4))", status=1, SYCLONE_NUM_THREADS=count)
    assert "SYCLONE_NUM_THREADS must be from 1 to" in result.stderr


def test_the_pool_follows_affinity(run):
    source = f"""
os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
print(busy(np.zeros(1 << 16)), threads().count("syclone-worker"), rt.SyclDevice("native_cpu").max_compute_units)
"""
    assert run(source, SYCLONE_NUM_THREADS=None).stdout == "True 0 1\n"


def test_idle_workers_sleep(run):
    source = """
def workers():
    tasks = [f"/proc/self/task/{task}" for task in os.listdir("/proc/self/task")]
    return [open(f"{task}/status").read() for task in tasks if "syclone-worker" in open(f"{task}/comm").read()]
def activity():
    return [line for status in workers() for line in status.splitlines() if "ctxt" in line or "State" in line]
busy(np.zeros(1 << 16))
while len(workers()) < 2 or any("running" in line for line in activity()):
    time.sleep(0.1)
before = activity()
time.sleep(0.2)
print(activity() == before)
"""
    assert run(source, SYCLONE_NUM_THREADS="3").stdout == "True\n"


@pytest.mark.parametrize("device", DEVICES)
def test_memory_stays_flat(run, device):
    source = """
def resident_after(rounds):
    for _ in range(rounds):
        a = sy.empty(64, device=sys.argv[1])
        sy.call_kernel_async(store, sy.Range(1), [], a, 0)
        store[1](a, 1)
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
# The allocator grows in rare steps, but a leak shows in every stretch.
print(np.diff([resident_after(5000) for _ in range(4)]).min())
"""
    assert int(run(source, device).stdout) < 5000 * 16
