"""The three nodes as child processes, for demos, benchmarks and tests. Needs no `ros2 launch`."""

from __future__ import annotations

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import psutil
import yaml
from ament_index_python import get_package_prefix, get_package_share_path
from filelock import FileLock, Timeout
from vision_msgs.msg import VisionInfo

from ebll_ros.errors import EbllError
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.common.threaded import LATCHED
from ebll_ros.settings.nodes import NODE_SETTINGS

_DOMAINS = range(50, 100)
_START_SECONDS = 600


def stay_on_loopback() -> None:
    """Keeps this process and its children off a robot's network. Call it before joining ROS."""
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)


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


class Stack:
    """Runs on a ROS domain and in a namespace of its own, with the shipped parameter file.

    Entering starts the nodes in `names`; `client` is connected to them. With `large_buffers`, it
    publishes as a camera does that uses `config/large_images.xml`. With `checkout`, the nodes run
    the code and the parameter file of that copy of the repository, such as an earlier release.
    """

    def __init__(
        self,
        store: Path,
        parameters: Mapping[str, Any] | None = None,
        names: Iterable[str] = NODE_SETTINGS,
        large_buffers: bool = False,
        checkout: Path | None = None,
    ) -> None:
        self.store = store
        self.parameters = dict(parameters or {})
        self.namespace = f"/ebll_{uuid.uuid4().hex[:8]}"
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._names = list(names)
        self._checkout = checkout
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
        """Start these nodes, and return at once."""
        file = self._folder / "parameters.yaml"
        values = {"store": str(self.store), **self.parameters}
        # Text is quoted, or ROS would read a value such as 1 or "on" as a number or a bool.
        entries = "".join(f"    {name}: {_yaml(value)}\n" for name, value in values.items())
        file.write_text("".join(f"/**/{n}:\n  ros__parameters:\n{entries}" for n in NODE_SETTINGS))
        shipped = (self._checkout or get_package_share_path("ebll_ros")) / "config" / "ebll.yaml"
        arguments = ["--ros-args", "-r", f"__ns:={self.namespace}"]
        arguments += ["--params-file", str(shipped), "--params-file", str(file)]
        environment = {"ROS_DOMAIN_ID": str(self.domain_id), "ROS_LOG_DIR": str(self._folder)}
        if self._checkout:
            folders = [str(self._checkout), os.environ.get("PYTHONPATH", "")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        for name in names:
            if name == "classifier":
                self._serving = None
            executable = Path(get_package_prefix("ebll_ros"), "lib", "ebll_ros", name)
            with (self._folder / f"{name}.txt").open("ab") as log:
                self.processes[name] = subprocess.Popen(
                    [sys.executable, str(executable), *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=os.environ | environment,
                )

    def stop(self, *names: str, how: signal.Signals = signal.SIGTERM) -> dict[str, int]:
        """Stop these nodes, or all, and return their exit statuses."""
        stopping = {name: self.processes.pop(name) for name in names or list(self.processes)}
        for process in stopping.values():
            process.send_signal(how)
        for process in stopping.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(15)
            process.kill()
        return {name: process.wait() for name, process in stopping.items()}

    def await_engine_trials(self) -> None:
        """Wait until the classifier stops trying engines, which it does in child processes."""
        classifier, quiet_checks = psutil.Process(self.processes["classifier"].pid), 0
        while quiet_checks < 3:
            time.sleep(0.2)
            self.check()
            quiet_checks = 0 if classifier.children() else quiet_checks + 1

    def log(self, name: str) -> str:
        """All that this node has printed so far."""
        return (self._folder / f"{name}.txt").read_text(errors="replace")

    def check(self) -> None:
        """Raise if a node has exited, with the end of its log."""
        for name, process in self.processes.items():
            if process.poll() is not None:
                last = "\n".join(self.log(name).splitlines()[-5:])
                raise EbllError(f"The {name} ended with status {process.returncode}.\n{last}")

    def _is_ready(self) -> bool:
        self.check()
        node = self.client.ros.node
        topics = ("job_status", "model_status")
        return bool(self._serving) and all(node.count_publishers(topic) for topic in topics)

    def _on_info(self, message: Any) -> None:
        self._serving = message


def _yaml(value: Any) -> str:
    style = '"' if isinstance(value, str) else None
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_yaml, value))}]"
    return yaml.safe_dump(value, default_style=style, width=2**30).splitlines()[0]


def _free_domain(undo: ExitStack) -> int:
    """Reserve a ROS domain that neither the user's shell nor another stack uses."""
    for domain in random.SystemRandom().sample(_DOMAINS, len(_DOMAINS)):
        lock = FileLock(Path(tempfile.gettempdir(), f"ebll-domain-{domain}.lock"), timeout=0)
        if str(domain) != os.environ.get("ROS_DOMAIN_ID"):
            with suppress(Timeout, PermissionError):
                undo.enter_context(lock)
                return domain
    raise EbllError(f"ROS domains {_DOMAINS[0]} to {_DOMAINS[-1]} are all in use.")
