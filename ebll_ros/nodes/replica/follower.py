"""Brings the robot's replica to the version that the manager has released for it."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile

from ebll_ros.errors import EbllError
from ebll_ros.fleet.pacing import Pacing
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
        self._superseded: Collection[int] = ()
        self._fetching = ReleasedVersion(0, "", "")
        self._pacing = Pacing()
        self._wake = threading.Event()
        self._verified_at = 0.0
        self._verify = threading.Event()
        self._verify.set()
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
        if time.monotonic() - self._verified_at > _SOONEST_VERIFY_SECONDS:
            self._verify.set()
            if not self._failure:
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
        self._superseded = set(chosen.earlier)
        self._wanted = ReleasedVersion(*(getattr(chosen, x) for x in ReleasedVersion._fields))
        self._wake.set()
        self._report()

    def _run(self) -> None:
        pause = _VERIFY_SECONDS
        while True:
            if not self._wake.wait(pause):
                self._verify.set()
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
            # Taken before the work, so that a request which comes during it stands.
            verifies = self._verify.is_set()
            if verifies:
                self._verify.clear()
            try:
                self.replica.update(wanted, self._prepare, verifies)
            except Exception:
                self._verify.set()
                raise
            if verifies:
                self._verified_at = time.monotonic()
            if self.replica.pointer != before:
                log.info("The replica is at version %d.", wanted.version)

    def _check_released(self) -> None:
        """A superseded version is finished first, or a slow robot might never finish any."""
        fetching, wanted = self._fetching, self._wanted
        is_wanted = wanted and wanted._replace(calibration=fetching.calibration) == fetching
        if not (is_wanted or fetching.version in self._superseded):
            raise SupersededError

    def _prepare(self, number: int) -> None:
        self._classifier.prepare(number)
        self._check_released()

    def _fetch(self, digest: str, offset: int) -> Chunk:
        """While the link is down it waits, however long that takes."""
        pacing = self._pacing
        request = GetBlob.Request(
            version=self._fetching.version, checksum=digest, offset=offset, length=pacing.length
        )
        start = time.monotonic()
        response = self._node.call(self._blobs, request, self._check_released, pacing.patience)
        if not response.success:
            if self._wanted != self._fetching:
                raise SupersededError
            raise EbllError(f"The manager cannot send a blob. {response.message}")
        pacing.record(len(response.data), time.monotonic() - start)
        self.received += len(response.data)
        return Chunk(response.size, bytes(response.data))
