"""Settings of Fast DDS that rclpy cannot reach. They are made before a process joins ROS."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import psutil
from ament_index_python import get_package_share_path

from ebll_ros.errors import EbllError

_PROFILES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
_ENVIRONMENT_FILE = "FASTDDS_ENVIRONMENT_FILE"


def see_every_topic() -> None:
    """A discovery server otherwise tells a process only of the topics that it uses already."""
    os.environ.setdefault("ROS_SUPER_CLIENT", "TRUE")


@contextmanager
def lossy_link_profiles() -> Iterator[None]:
    """Around the making of a node: adds `config/lossy_link.xml` to the user's profiles."""
    before = {name: os.environ.pop(name, "") for name in _PROFILES}
    profiles = _read(get_package_share_path("ebll_ros") / "config" / "lossy_link.xml")
    document = profiles
    if own := next(filter(None, before.values()), ""):
        document = _read(Path(own))
        theirs = next(document.iter("profiles"), None)
        theirs = ElementTree.SubElement(document, "profiles") if theirs is None else theirs
        names = {each.get("profile_name") for each in theirs}
        theirs.extend(each for each in profiles if each.get("profile_name") not in names)
    with tempfile.NamedTemporaryFile(suffix=".xml") as file:
        ElementTree.ElementTree(document).write(file.name)
        os.environ.update(dict.fromkeys(_PROFILES, file.name))
        try:
            yield
        finally:
            for name in _PROFILES:
                del os.environ[name]
            os.environ.update({name: value for name, value in before.items() if value})


def _read(path: Path) -> ElementTree.Element:
    """Without XML namespaces, since Fast DDS does not read their prefixes."""
    try:
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise EbllError(f"The Fast DDS profile {path} cannot be read: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


class InterfaceWatch:
    """Fast DDS uses the addresses that the machine had at the start, until it looks again.

    It looks whenever its environment file changes.
    """

    def __init__(self) -> None:
        self._addresses = _addresses()
        self._own_folder = None
        if not os.environ.get(_ENVIRONMENT_FILE):
            self._own_folder = tempfile.TemporaryDirectory(prefix="ebll-dds-")
            path = Path(self._own_folder.name, "environment.json")
            path.write_text("{}")
            os.environ[_ENVIRONMENT_FILE] = str(path)
        self._file = Path(os.environ[_ENVIRONMENT_FILE])

    def check(self) -> None:
        addresses = _addresses()
        if addresses - self._addresses:
            with self._file.open("a") as file:
                file.write("\n")
        self._addresses = addresses

    def close(self) -> None:
        if self._own_folder:
            self._own_folder.cleanup()


def _addresses() -> set[str]:
    running = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    return {
        each.address
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if name in running and each.family == socket.AF_INET
    }
