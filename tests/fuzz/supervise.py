"""Runs seeds in a child process, so that a crash or a hang is one more finding."""

import faulthandler
import multiprocessing
import time
from collections import Counter

from devices import Device

from .compare import Mismatch, Undefined, compare
from .generate import generate
from .shrink import reproducer, shrink

# A case that takes this many seconds, shrinking aside, has hung.
_PATIENCE = 120


def supervise(options):
    """Yield each seed, its verdict, how its launches ended, and a report unless all agreed."""
    context = multiprocessing.get_context("spawn")
    deadline = time.monotonic() + 60 * options.minutes
    seed, end = options.first, options.first + options.count
    while seed < end and time.monotonic() < deadline:
        ours, theirs = context.Pipe()
        child = context.Process(target=_serve, args=(theirs, options), daemon=True)
        child.start()
        theirs.close()
        ours.recv()
        try:
            while seed < end and time.monotonic() < deadline:
                ours.send(seed)
                if not ours.poll(_PATIENCE + options.shrink):
                    raise EOFError
                yield seed, *ours.recv()
                seed += 1
        except EOFError:
            child.join(1)
            mismatch = Mismatch(options.devices, 0, ("", ""), f"a crash or hang (exit code {child.exitcode})")
            yield seed, "crashed", Counter(), reproducer(generate(seed), mismatch)
            seed += 1
        finally:
            child.kill()
            child.join()


def _serve(connection, options):
    faulthandler.enable()
    devices = {name: Device(name) for name in options.devices.split(",")}
    connection.send("ready")
    while True:
        case, outcomes = generate(connection.recv()), Counter()
        try:
            mismatch = compare(case, devices.values(), outcomes)
        except Undefined as reason:
            connection.send(("undefined", outcomes, str(reason)))
            continue
        if mismatch is None:
            connection.send(("agreed", outcomes, None))
            continue
        if options.shrink:
            case, mismatch = shrink(case, mismatch, devices.get(mismatch.device), options.shrink)
        connection.send(("differed", outcomes, reproducer(case, mismatch)))
