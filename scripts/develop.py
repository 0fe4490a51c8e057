"""Makes the running virtual environment import syclone from this checkout, with the named extras.

`pip install -e` would do the same, but would compile the workspace once more.
"""

import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def requirements(extras: Iterable[str]) -> Iterator[str]:
    for extra in extras:
        for requirement in PROJECT["optional-dependencies"][extra]:
            if requirement.startswith("syclone["):
                yield from requirements(requirement.removeprefix("syclone[").removesuffix("]").split(","))
            else:
                yield requirement


def main() -> None:
    packages = [*PROJECT["dependencies"], *requirements(sys.argv[1:])]
    print("Installing", ", ".join(package.partition(";")[0] for package in packages), flush=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, *packages], check=True)
    Path(sysconfig.get_path("purelib"), "syclone.pth").write_text(f"{ROOT / 'python'}\n")


if __name__ == "__main__":
    main()
