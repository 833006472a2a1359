"""Print the pip requirements of ebll_ros, so written that this Python keeps its own builds.

Usage: python3 scripts/requirements.py [EXTRA...] > requirements.txt

A robot's torch, torchvision, OpenCV and ONNX Runtime are built for its GPU, and against its NumPy.
"""

import re
import sys
from collections.abc import Callable
from configparser import ConfigParser
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

# Other requirements depend on these, so only a pin keeps pip from replacing them.
PINNED = ("numpy", "torch", "torchvision")
# Builds of these go by other names or, like JetPack's OpenCV, by none: look for the module.
LEFT_OUT = {"opencv-python-headless": "cv2", "onnxruntime": "onnxruntime"}

# torch brings setuptools 77 or newer, and colcon's build then fails beside Ubuntu's packaging.
FOR_COLCON = ["packaging>=24.2"]


def declared(extras: list[str]) -> list[str]:
    """The requirements in setup.cfg for a full install with these extras."""
    config = ConfigParser()
    config.read(Path(__file__).resolve().parents[1] / "setup.cfg", encoding="utf-8")
    groups = config["options.extras_require"]
    for extra in extras:
        if extra not in groups:
            sys.exit(f"Unknown extra {extra!r}. Known: {', '.join(groups)}.")
    lists = [config["options"]["install_requires"], *(groups[name] for name in ["full", *extras])]
    return " ".join(lists).split()


def installed_version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        sys.exit(
            f"This Python has a {name} that pip cannot see and would install over. "
            "Install that build with pip, then try again."
        )


def numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)]


def pin(requirement: str, version: str) -> str:
    """The requirement that only the installed build meets, unless that is a NumPy too old."""
    name, _, oldest = requirement.partition(">=")
    if name == "numpy" and numbers(version) < numbers(oldest):
        # As on Ubuntu 22.04. What was built against one NumPy 1 runs on every later one.
        return f"{requirement},<2"
    return f"{name}=={version}"


def recipe(
    extras: list[str],
    has_module: Callable[[str], object] = find_spec,
    version_of: Callable[[str], str] = installed_version,
) -> list[str]:
    """The requirements for this Python, or for the one that the two functions describe."""
    lines = []
    for requirement in declared(extras):
        name = re.split(r"[<>=~]", requirement)[0]
        if name in PINNED and has_module(name):
            lines.append(pin(requirement, version_of(name)))
        elif name == "transformers" and has_module("torch"):
            # It switches off a torch that is too old for it. Only this extra tells pip which.
            lines.append(requirement.replace(name, "transformers[torch]"))
        elif not (name in LEFT_OUT and has_module(LEFT_OUT[name])):
            lines.append(requirement)
    return lines + FOR_COLCON


if __name__ == "__main__":
    print("\n".join(recipe(sys.argv[1:])))
