"""A workstation and its robots as child processes. No two of them share a folder."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from ebll_ros.nodes.client.replies import RobotEntry
from ebll_ros.simulation.network import Host, is_private
from ebll_ros.simulation.processes import NodeProcesses
from ebll_ros.simulation.stack import Stack
from ebll_ros.store.store import Store

ROBOT_NODES = ("classifier", "replica")
_START_SECONDS = 600


class SimulatedRobot(NodeProcesses):
    """Its nodes cannot import torch. With no `host`, it is on the workstation's loopback."""

    def __init__(self, name: str, folder: Path, workstation: Stack, host: Host | None) -> None:
        modules = folder / "modules"
        modules.mkdir(parents=True)
        (modules / "torch.py").write_text("raise ModuleNotFoundError('This robot has no torch.')")
        parameters = workstation.parameters | {"fleet": workstation.namespace}
        prefix = host.prefix if host else ()
        super().__init__(folder / "store", parameters, f"/{name}", prefix, modules)
        self.name = name
        self.host = host
        self.domain_id = workstation.domain_id
        self._folder = folder

    def set_link(self, up: bool) -> None:
        """On loopback no link can be cut, so the replica node is frozen instead."""
        if self.host:
            self.host.set_link(up)
        elif replica := self.processes.get("replica"):
            replica.send_signal(signal.SIGCONT if up else signal.SIGSTOP)

    def close(self) -> None:
        self.set_link(True)
        self.stop()
        if self.host:
            self.host.close()


class Fleet:
    """Entering starts the workstation. In a private network, each robot gets a namespace."""

    def __init__(
        self, folder: Path, parameters: Mapping[str, Any], store: Path | None = None
    ) -> None:
        self._folder = folder
        values = {**parameters, "serve_fleet": True}
        self.workstation = Stack(store or folder / "store", values, ("learner", "manager"))
        self.robots: dict[str, SimulatedRobot] = {}

    def __enter__(self) -> Fleet:
        with ExitStack() as undo:
            self.client = undo.enter_context(self.workstation).client
            topics = ("job_status", "model_status")
            count = self.client.ros.node.count_publishers
            self.until(lambda: all(map(count, topics)), "the workstation to start")
            self.until(Store(self.workstation.store).exists, "the manager to create the store")
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    def add_robot(
        self, name: str, nodes: Iterable[str] = ROBOT_NODES, host: Host | None = None
    ) -> SimulatedRobot:
        """It starts with an empty folder."""
        host = host or (Host() if is_private() else None)
        robot = SimulatedRobot(name, self._folder / name, self.workstation, host)
        self.robots[name] = self._undo.enter_context(closing(robot))
        robot.spawn(*nodes)
        return robot

    def entries(self) -> dict[str, RobotEntry]:
        """What the manager reports of the robots that are in contact."""
        return {each.robot: each for each in self.client.robots() if each.connected}

    def agreeing(self) -> list[str]:
        """The robots that answer with the live version."""
        live = self.client.model().version
        return [name for name, each in self.entries().items() if each.version == live]

    def check(self) -> None:
        """Raise if a node has exited."""
        for machine in (self.workstation, *self.robots.values()):
            machine.check()

    def until(self, found: Callable[[], Any], what: str, seconds: float = _START_SECONDS) -> Any:
        """As `Connection.until`, but it raises as soon as a node has exited."""

        def checked() -> Any:
            self.check()
            return found()

        return self.client.ros.until(checked, seconds, what)
