"""The command line: `python -m syclone COMMAND`."""

import argparse
import sys
import textwrap

from syclone import _native


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m syclone")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("devices", help="list the devices, and say why a driver is missing").set_defaults(
        run=devices
    )
    commands.add_parser("demo", help="run a few kernels on every device").set_defaults(run=demo)
    disk = commands.add_parser("cache", help="show or clear the disk cache of compiled kernels")
    disk.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    disk.set_defaults(run=cache)
    arguments = parser.parse_args()
    status: int = arguments.run(arguments)
    return status


def devices(_: argparse.Namespace) -> int:
    for driver, found, reason in reversed(_native.drivers()):
        print(f"{driver} driver")
        for device in found:
            features = [
                f"{device.max_compute_units} compute units",
                f"{device.global_mem_size / 2**30:.1f} GiB",
            ]
            features += ["fp64" if device.has_aspect_fp64 else "no fp64"]
            features += (
                [] if device.default_selector_score else ["cannot run kernels: it needs SPIR-V and USM"]
            )
            print(
                f"  {device.filter_string:<20}{device.name} ({device.sycl_platform.name}), {', '.join(features)}"
            )
        if reason:
            print(textwrap.fill(f"missing: {reason}", 100, initial_indent="  ", subsequent_indent="  "))
    return 0


def demo(_: argparse.Namespace) -> int:
    from syclone import _demo

    return _demo.main()


def cache(arguments: argparse.Namespace) -> int:
    try:
        folder, limit = _native.disk_cache_settings()
        print(f"folder:  {folder}")
        if arguments.action == "clear":
            _native.disk_cache_clear()
        entries, size = _native.disk_cache_usage()
    except OSError as error:
        problem = "was not cleared" if arguments.action == "clear" else "is not in use"
        print(f"The disk cache {problem}: {error}", file=sys.stderr)
        return 1
    print(f"entries: {entries}\nsize:    {size / 2**20:.1f} of {limit / 2**20:.0f} MiB")
    return 0


if __name__ == "__main__":
    sys.exit(main())
