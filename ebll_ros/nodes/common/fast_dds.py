"""Settings of Fast DDS that rclpy cannot reach."""

import ctypes
import os
import re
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
_LIBRARY = re.compile(r"/libfast(rtps|dds)\.so")
_GET_FACTORY = "_ZN8eprosima7fastdds3dds24DomainParticipantFactory12get_instanceEv"
_LOOKUP_PARTICIPANT = "_ZNK8eprosima7fastdds3dds24DomainParticipantFactory18lookup_participantEj"
_GET_QOS = "_ZNK8eprosima7fastdds3dds17DomainParticipant7get_qosEv"
_SET_QOS = "_ZNK8eprosima7fastdds3dds17DomainParticipant7set_qosERKNS1_20DomainParticipantQosE"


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
    """Fast DDS uses the addresses that the machine had at the start, until it is told to look."""

    def __init__(self) -> None:
        self._addresses = _addresses()

    def check(self, domain_id: int) -> None:
        addresses = _addresses()
        if addresses - self._addresses:
            _rescan_interfaces(domain_id)
        self._addresses = addresses


def _rescan_interfaces(domain_id: int) -> None:
    """Fast DDS's way to ask for that is to set a participant's QoS again, which ROS never does.

    These C++ methods take and give only pointers and numbers. With another DDS it does nothing.
    """
    loaded = (each.path for each in psutil.Process().memory_maps())
    path = next((each for each in loaded if _LIBRARY.search(each)), None)
    if not path:
        return
    library = ctypes.CDLL(path)

    def call(symbol: str, *arguments: int) -> int:
        method = library[symbol]
        method.restype = ctypes.c_void_p
        return int(method(*map(ctypes.c_void_p, arguments)) or 0)

    if participant := call(_LOOKUP_PARTICIPANT, call(_GET_FACTORY), domain_id):
        call(_SET_QOS, participant, call(_GET_QOS, participant))


def _addresses() -> set[str]:
    running = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    return {
        each.address
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if name in running and each.family == socket.AF_INET
    }
