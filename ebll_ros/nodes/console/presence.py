"""Which nodes run, told by their heartbeats, since DDS lists a killed node for 20 seconds more."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus

from ebll_ros.errors import EbllError
from ebll_ros.msg import FleetStatus, ModelStatus
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.client.replies import RobotEntry, robot_of
from ebll_ros.nodes.common.robots import CONTACT_SECONDS
from ebll_ros.nodes.common.threaded import LATCHED
from ebll_ros.nodes.console.view import sources_of

# A topic that only this node publishes.
_TOPICS = {"classifier": "classifier_status", "learner": "job_status", "manager": "model_status"}


class Presence:
    """Nothing here waits for a node. `model` is None until a manager has been heard."""

    def __init__(self, ros: Connection) -> None:
        self._node = ros.node
        self._prefix = f"{ros.node.get_namespace().rstrip('/')}/"
        self._started = time.monotonic()
        self._heard: dict[str, float] = {}
        self._model_fault = ""
        self._robots: list[RobotEntry] | None = None
        self.model: Any = None
        ros.subscribe(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)
        ros.subscribe(ModelStatus, "model_status", self._on_model, LATCHED)
        ros.subscribe(FleetStatus, "fleet_status", self._on_fleet, LATCHED)

    def runs(self, name: str) -> bool:
        """Just after the console has started, a node that is yet to be heard is taken to run."""
        if name in self._heard and not self._node.count_publishers(_TOPICS[name]):
            return False
        return time.monotonic() - self._heard.get(name, self._started) < CONTACT_SECONDS

    def robots(self) -> list[RobotEntry] | None:
        """As the manager last listed them. None outside a fleet."""
        if self._robots is None and self._node.count_publishers("fleet_status"):
            return []
        return self._robots

    def classifier_faults(self) -> dict[str, str]:
        """For each source of pictures, what is wrong with its classifier, if anything."""
        robots = self.robots()
        if robots is None:
            return {"": self.absence("classifier") or self._model_fault}
        return {source: _absence(each) for each in robots for source in sources_of(each)}

    def absence(self, name: str, source: str = "") -> str:
        """What to say of a missing node, or else "". A classifier may be that of a `source`."""
        if name == "classifier" and source:
            return self.classifier_faults().get(source, "")
        return "" if self.runs(name) else f"The {name} is not running."

    def processes(self, topic: str) -> set[str]:
        """An ID for each publisher of `topic`. A node that is restarted gets a new one."""
        publishers = self._node.get_publishers_info_by_topic(topic)
        return {bytes(each.endpoint_gid).hex() for each in publishers}

    def watch(self, names: Sequence[str], source: str = "") -> Callable[[], None]:
        """A check that raises once one of these nodes is missing, or has been restarted.

        A request that a node took with it is never answered, however soon the node is back.
        """
        before = {name: self.processes(_TOPICS[name]) for name in names}

        def check() -> None:
            for name in names:
                if absence := self.absence(name, source):
                    raise EbllError(absence)
                if before[name] and self.processes(_TOPICS[name]) - before[name]:
                    raise EbllError(f"The {name} was restarted before it answered.")

        return check

    def _on_diagnostics(self, message: Any) -> None:
        for status in message.status:
            node, _, part = status.name.partition(": ")
            name = node.removeprefix(self._prefix)
            if name in _TOPICS:
                self._heard[name] = time.monotonic()
            if (name, part) == ("classifier", "model"):
                is_well = status.level == DiagnosticStatus.OK
                self._model_fault = "" if is_well else f"The classifier says: {status.message}"

    def _on_model(self, message: Any) -> None:
        self.model = message

    def _on_fleet(self, message: Any) -> None:
        self._robots = list(map(robot_of, message.robots))


def _absence(robot: RobotEntry) -> str:
    if not robot.connected:
        return f"Robot {robot.robot} is out of contact."
    return "" if robot.version else f"{robot.robot}: {robot.fault or 'No model is loaded yet.'}"
