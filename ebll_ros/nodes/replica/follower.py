"""Brings the robot's replica to the version that the manager has released for it."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile

from ebll_ros.errors import EbllError
from ebll_ros.fleet.releases import ReleasedVersion
from ebll_ros.fleet.replica import Replica, SupersededError
from ebll_ros.msg import Release
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.classifier_client import ClassifierClient
from ebll_ros.nodes.common.threaded import cause_of
from ebll_ros.settings.nodes import ReplicaSettings
from ebll_ros.srv import GetBlob
from ebll_ros.store.downloads import Chunk

log = logging.getLogger(__name__)

# Deeper than one, so that another fleet's release cannot displace ours.
_RELEASES = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_RESEND_SECONDS = 1.0
_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 300.0
_VERIFY_SECONDS = 600.0
_SOONEST_VERIFY_SECONDS = 5.0


class ReleaseFollower:
    """Works on a thread of its own. `report` is called when it has joined a store.

    `received` counts the bytes of all chunks.
    """

    def __init__(self, node: Base, topic: str, report: Callable[[], None]) -> None:
        self._node = node
        self._topic = topic
        self._report = report
        self.replica = Replica(node.store, self._fetch, node.settings.of(ReplicaSettings).store_id)
        self.received = 0
        self._failure = ""
        self._other_store_error = ""
        self._wanted: ReleasedVersion | None = None
        self._fetching: ReleasedVersion | None = None
        self._wake = threading.Event()
        self._verified_at = 0.0
        self._verifies = True
        self._classifier = ClassifierClient(node)
        self._blobs = node.create_client(GetBlob, "get_blob")
        node.create_subscription(Release, topic, self._on_release, _RELEASES)
        threading.Thread(target=self._run, name="follower", daemon=True).start()

    @property
    def fault(self) -> str:
        if self._failure:
            return self._failure
        # Another fleet's release is no fault while our own manager is in reach.
        return "" if self._blobs.service_is_ready() else self._other_store_error

    def hears_manager(self) -> bool:
        return bool(self._node.count_publishers(self._topic))

    def verify_soon(self) -> None:
        """Check the replica's blobs, since the classifier has trouble with them."""
        if not self._failure and time.monotonic() - self._verified_at > _SOONEST_VERIFY_SECONDS:
            self._verifies = True
            self._wake.set()

    def _on_release(self, release: Any) -> None:
        try:
            self.replica.join(release.store_id)
        except EbllError as error:
            self._other_store_error = str(error)
            self._node.warn_throttled(self._topic, error)
            return
        self._other_store_error = ""
        is_canary = self._node.get_namespace()[1:] in release.canaries
        chosen = release.staged if is_canary else release.live
        self._wanted = ReleasedVersion(chosen.version, chosen.manifest, chosen.graph)
        self._wake.set()
        self._report()

    def _run(self) -> None:
        pause = _VERIFY_SECONDS
        while True:
            was_woken = self._wake.wait(pause)
            if not was_woken:
                self._verifies = True
            self._wake.clear()
            try:
                self._update()
            except SupersededError:
                continue
            except Exception as error:
                pause = min(2 * pause, _LONGEST_RETRY_SECONDS) if self._failure else _RETRY_SECONDS
                self._failure = cause_of(error)
                self._node.warn_throttled("The replica stays as it is", error)
            else:
                self._failure = ""
                pause = _VERIFY_SECONDS

    def _update(self) -> None:
        if wanted := self._wanted:
            self._fetching = wanted
            before = self.replica.pointer
            self.replica.update(wanted, self._classifier.prepare, self._verifies)
            if self._verifies:
                self._verified_at = time.monotonic()
                self._verifies = False
            if self.replica.pointer != before:
                log.info("The replica is at version %d.", wanted.version)

    def _fetch(self, digest: str, offset: int) -> Chunk:
        """While the link is down it waits, however long that takes."""

        def check() -> None:
            if self._wanted != self._fetching:
                raise SupersededError

        request = GetBlob.Request(checksum=digest, offset=offset)
        response = self._node.call(self._blobs, request, check, _RESEND_SECONDS)
        if not response.success:
            check()
            raise EbllError(f"The manager cannot send a blob. {response.message}")
        self.received += len(response.data)
        return Chunk(response.size, bytes(response.data))
