"""Tells which of its jobs the learner has taken with it when it died."""

from typing import Any

from diagnostic_msgs.msg import DiagnosticArray

from ebll_ros.jobs.job import Status
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.console.presence import Presence


class LearnerWatch:
    def __init__(self, client: Client, presence: Presence) -> None:
        self._client = client
        self._presence = presence
        self._name = f"{client.ros.node.get_namespace().rstrip('/')}/learner: jobs"
        self._unclaimed: set[Status] = set()
        self._lost: set[Status] = set()
        client.ros.subscribe(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)

    def has_gone(self) -> bool:
        return not self._client.ros.node.count_publishers("job_status")

    def runs(self) -> bool:
        """A learner that hangs, or has just been killed, does not run and has not `gone` either."""
        return self._presence.runs("learner")

    def has_lost(self, job: Status) -> bool:
        """Whether a learner has started anew, and knows nothing of this unfinished job."""
        return job in self._lost

    def _on_diagnostics(self, message: Any) -> None:
        for status in message.status:
            if status.name == self._name:
                is_idle = any((x.key, x.value) == ("jobs", "0") for x in status.values)
                unclaimed = {job for job in self._client.jobs() if is_idle and not job.ended}
                # Twice in a row, since a job's last status and the count are on separate topics.
                self._lost |= unclaimed & self._unclaimed
                self._unclaimed = unclaimed
