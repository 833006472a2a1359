"""What the manager shows of a lesson while it records: its cut-outs, and what to do better."""

import math
import time
from typing import Any

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import String

from ebll_ros.images.decode import decode
from ebll_ros.jobs.job import State, Status
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.console.pictures import data_url

_WATCHED_SECONDS = 5
_SHOWN_SECONDS = 60
"""The last cut-outs stay so long, unless their job ends first."""


class Recording:
    """It subscribes only while a page is open, since the manager works only for a subscriber."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._node = client.ros.node
        self._asked = -math.inf
        self._subscriptions: list[Any] = []
        self._received = -math.inf
        self._strip: tuple[Status | None, Any] = None, None
        self._advice: tuple[Status | None, str] = None, ""
        self._node.call_soon(lambda: self._node.every(0.5, self._refresh))

    def edition(self) -> dict[str, Any] | None:
        """Whose cut-outs there are, and a number that changes with them."""
        self._asked = time.monotonic()
        owner = self._strip[0] if self._asked - self._received < _SHOWN_SECONDS else None
        for job in self._client.jobs():
            if _is_same_lesson(job, owner) and not job.ended:
                return {"job_id": job.job_id, "request": job.request, "number": self._received}
        return None

    def cutouts(self) -> list[str]:
        message = self._strip[1]
        if not message:
            return []
        return list(map(data_url, np.hsplit(decode(message), message.width // message.height)))

    def advice(self, job: Status) -> list[str]:
        """Once a lesson has its frames, its own warnings say what is left of this."""
        owner, text = self._advice
        is_current = _is_same_lesson(job, owner) and job.state <= State.CHECKING and not job.stage
        return text.splitlines() if is_current else []

    def _refresh(self) -> None:
        is_watched = time.monotonic() - self._asked < _WATCHED_SECONDS
        if is_watched and not self._subscriptions:
            self._subscriptions = [
                self._node.create_subscription(Image, "lesson_cutouts", self._on_strip, 1),
                self._node.create_subscription(String, "lesson_advice", self._on_advice, 1),
            ]
        while self._subscriptions and not is_watched:
            self._node.destroy_subscription(self._subscriptions.pop())
            self._strip = None, None

    def _on_strip(self, message: Any) -> None:
        self._strip = self._owner(), message
        self._received = time.monotonic()

    def _on_advice(self, message: Any) -> None:
        self._advice = self._owner(), message.data

    def _owner(self) -> Status | None:
        """The messages name no job. The last of them may come just after its last frame."""
        jobs = self._client.jobs()
        collecting = [job for job in jobs if job.state == State.COLLECTING]
        return next(reversed(collecting or jobs), None)


def _is_same_lesson(job: Status, other: Status | None) -> bool:
    return other is not None and (job.job_id, job.request) == (other.job_id, other.request)
