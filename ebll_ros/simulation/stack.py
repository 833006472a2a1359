"""The three nodes as child processes, for demos, benchmarks and tests. Needs no `ros2 launch`."""

from __future__ import annotations

import os
import random
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from ament_index_python import get_package_share_path
from filelock import FileLock, Timeout
from rclpy.utilities import get_rmw_implementation_identifier
from vision_msgs.msg import VisionInfo

from ebll_ros.errors import EbllError
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.common.threaded import LATCHED
from ebll_ros.settings.nodes import NODE_SETTINGS
from ebll_ros.simulation.network import forget_peers, is_private
from ebll_ros.simulation.processes import NodeProcesses

_DOMAINS = range(50, 100)
_START_SECONDS = 600


def stay_on_loopback() -> None:
    """Keeps this process and its children off a robot's network. Call it before joining ROS.

    In a private network namespace there is no such network, and all of its interfaces are used.
    """
    if "zenoh" in get_rmw_implementation_identifier():
        raise EbllError(
            "Simulated nodes cannot use rmw_zenoh, which would wait for a router or join the "
            "robot's. Set RMW_IMPLEMENTATION=rmw_fastrtps_cpp."
        )
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "0" if is_private() else "1"
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SUBNET" if is_private() else "LOCALHOST"
    if not is_private():
        forget_peers()


@contextmanager
def large_images() -> Iterator[None]:
    """Use `config/large_images.xml`, unless the user has chosen a Fast DDS profile.

    Fast DDS reads its profile once, so this must surround the process's first ROS node.
    """
    names = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
    unset = [] if os.environ.keys() & names else names
    profile = get_package_share_path("ebll_ros") / "config" / "large_images.xml"
    os.environ.update(dict.fromkeys(unset, str(profile)))
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]


class Stack(NodeProcesses):
    """Runs on a ROS domain and in a namespace of its own, with the shipped parameter file.

    Entering starts the nodes in `names`; `client` is connected to them. With `large_buffers`, it
    publishes as a camera does that uses `config/large_images.xml`.
    """

    def __init__(
        self,
        store: Path,
        parameters: Mapping[str, Any] | None = None,
        names: Iterable[str] = NODE_SETTINGS,
        large_buffers: bool = False,
    ) -> None:
        super().__init__(store, parameters or {}, f"/ebll_{uuid.uuid4().hex[:8]}")
        self._names = list(names)
        self.large_buffers = large_buffers
        self._serving: Any = None

    def __enter__(self) -> Stack:
        stay_on_loopback()
        with ExitStack() as undo:
            self._folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="ebll-")))
            self.domain_id = _free_domain(undo)
            with large_images() if self.large_buffers else nullcontext():
                self.client = Client(self.namespace, self.domain_id, 30)
            undo.callback(self.client.close)
            self.client.ros.subscribe(VisionInfo, "vision_info", self._on_info, LATCHED)
            undo.callback(self.stop)
            self.start(*self._names)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    def start(self, *names: str) -> None:
        """Start these nodes. Once all three run, wait until they can teach and answer."""
        self.spawn(*names)
        if self.processes.keys() >= NODE_SETTINGS.keys():
            self.client.ros.until(self._is_ready, _START_SECONDS, "the nodes to start")

    def spawn(self, *names: str) -> None:
        if "classifier" in names:
            self._serving = None
        super().spawn(*names)

    def _is_ready(self) -> bool:
        self.check()
        node = self.client.ros.node
        topics = ("job_status", "model_status")
        return bool(self._serving) and all(node.count_publishers(topic) for topic in topics)

    def _on_info(self, message: Any) -> None:
        self._serving = message


def _free_domain(undo: ExitStack) -> int:
    """Reserve a ROS domain that neither the user's shell nor another stack uses."""
    for domain in random.SystemRandom().sample(_DOMAINS, len(_DOMAINS)):
        lock = FileLock(Path(tempfile.gettempdir(), f"ebll-domain-{domain}.lock"), timeout=0)
        if str(domain) != os.environ.get("ROS_DOMAIN_ID"):
            with suppress(Timeout, PermissionError):
                undo.enter_context(lock)
                return domain
    raise EbllError(f"ROS domains {_DOMAINS[0]} to {_DOMAINS[-1]} are all in use.")
