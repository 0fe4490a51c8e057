"""Compares random kernels on devices with the simulator, and prints a reproducer for each mismatch."""

import argparse
import sys
from collections import Counter

from .generate import generate
from .supervise import supervise


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1, help="how many kernels (default: 1)")
    parser.add_argument("--devices", default="native_cpu,opencl:cpu", help="default: %(default)s")
    parser.add_argument("--shrink", type=float, default=20, metavar="SECONDS", help="for each mismatch")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no kernel after this")
    parser.add_argument("--show", action="store_true", help="print the first kernel and stop")
    options = parser.parse_args()
    if options.show:
        case = generate(options.first)
        print(case.source, *case.launches, sep="\n\n")
        return 0
    kernels, launches = Counter(), Counter()
    for seed, verdict, outcomes, report in supervise(options):
        kernels[verdict] += 1
        launches += outcomes
        if report:
            print(f"# seed {seed}: {verdict}\n{report}\n", flush=True)
    print(f"{kernels.total()} kernels from seed {options.first} on {options.devices}: {dict(kernels)}")
    print(f"their launches ended in: {dict(launches.most_common())}")
    return 1 if kernels["differed"] or kernels["crashed"] else 0


if __name__ == "__main__":
    sys.exit(main())
