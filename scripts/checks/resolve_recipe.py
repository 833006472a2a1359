"""Resolve the output of requirements.py for each robot's Python. The argument is the path of uv."""

import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

from requirements import numbers, recipe

Versions = dict[str, str]


class Ubuntu(NamedTuple):
    """`apt` is what Ubuntu supplies. `own` stands in for a robot's own torch."""

    name: str
    python: str
    glibc: str
    apt: str
    own: str


UBUNTUS = (
    Ubuntu(
        "22.04",
        "3.10",
        "2_35",
        "jinja2==3.0.3 matplotlib==3.5.1 numpy==1.21.5 packaging==21.3 pillow==9.0.1 "
        "psutil==5.9.0 pyyaml==5.4.1 setuptools==59.6.0",
        "torch==2.2.0 torchvision==0.17.0",
    ),
    Ubuntu(
        "24.04",
        "3.12",
        "2_39",
        "jinja2==3.1.2 matplotlib==3.6.3 numpy==1.26.4 packaging==24.0 pillow==10.2.0 "
        "psutil==5.9.8 pyyaml==6.0.1 setuptools==68.1.2",
        "torch==2.9.1 torchvision==0.24.1",
    ),
)


def versions_in(text: str) -> Versions:
    return dict(pin.split("==") for pin in text.split())


def resolve(ubuntu: Ubuntu, machine: str, installed: Versions, has_opencv: bool) -> Versions:
    """As pip would, it keeps each installed version that the requirements allow."""
    modules = {*installed, *["cv2"] * has_opencv}
    lines = recipe([] if has_opencv else ["openvino"], modules.__contains__, installed.__getitem__)
    with tempfile.NamedTemporaryFile("w+", suffix=".txt") as pins:
        print(*map("==".join, installed.items()), sep="\n", file=pins, flush=True)
        command = [sys.argv[1], "pip", "compile", "-", "--quiet", "--no-header", "--no-annotate"]
        command += ["--only-binary=:all:", f"--python={sys.executable}"]
        command += [f"--python-version={ubuntu.python}", f"--output-file={pins.name}"]
        command += [f"--python-platform={machine}-manylinux_{ubuntu.glibc}"]
        subprocess.run(command, input="\n".join(lines), text=True, check=True)
        return versions_in(Path(pins.name).read_text())


def faults(installed: Versions, resolved: Versions, has_opencv: bool) -> list[str]:
    after = installed | resolved
    own = installed.keys() & {"torch", "torchvision"}
    found = [f"It replaces {name}." for name in own if after[name] != installed[name]]
    if has_opencv and any(name.startswith("opencv") for name in resolved):
        found.append("It replaces OpenCV.")
    if numbers(after["numpy"])[0] != numbers(installed["numpy"])[0]:
        found.append("ROS was built against another major version of NumPy.")
    if numbers(after["setuptools"]) >= [77] and numbers(after["packaging"]) < [24, 2]:
        found.append("This setuptools fails beside this packaging.")
    return found


def main() -> None:
    failed = False
    for ubuntu, machine, has_own in product(UBUNTUS, ("x86_64", "aarch64"), (False, True)):
        installed = versions_in(f"{ubuntu.apt} {ubuntu.own if has_own else ''}")
        print(f"Ubuntu {ubuntu.name}, {machine}{', own torch and OpenCV' * has_own}:", flush=True)
        try:
            resolved = resolve(ubuntu, machine, installed, has_own)
        except subprocess.CalledProcessError:
            failed = True
            continue
        shown = ("numpy", "torch", "onnxruntime", "transformers", "packaging")
        found = faults(installed, resolved, has_own)
        print(" ", ", ".join(f"{name} {resolved.get(name)}" for name in shown), *found, flush=True)
        failed |= bool(found)
    sys.exit(failed)


if __name__ == "__main__":
    main()
