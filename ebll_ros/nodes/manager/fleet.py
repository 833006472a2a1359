"""The manager's side of a fleet: releases versions, sends their blobs, and lists the robots."""

import array
import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

from rclpy.exceptions import InvalidNamespaceException
from rclpy.validate_namespace import validate_namespace

from ebll_ros import msg
from ebll_ros.errors import EbllError
from ebll_ros.fleet.releases import Releases
from ebll_ros.limits import MAX_ROBOTS
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.messages import seconds_of, time_message
from ebll_ros.nodes.common.robots import CONTACT_SECONDS, HEARTBEAT
from ebll_ros.nodes.common.threaded import LATCHED, Pool
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.base import check_names
from ebll_ros.srv import GetBlob, SetCanaries
from ebll_ros.store.fleet_record import FleetRecord, RobotContact, read_fleet_record

log = logging.getLogger(__name__)

_FORGET_SECONDS = 30 * 86400
_QUIET_SECONDS = 1.5
_MOST_SUPERSEDED = 100
_LONGEST_WAIT_SECONDS = 20


class FleetServer:
    """No commit waits for a robot: each fetches the latest release whenever it can.

    Call `release` whenever the pointer may have moved. `using_store` is entered around a request.
    """

    def __init__(
        self,
        node: Base,
        registry: ModelRegistry,
        using_store: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._node = node
        self._registry = registry
        self._store = node.store
        self._using_store = using_store
        record = read_fleet_record(self._store)
        self._robots = {name: _status_of(name, each) for name, each in record.robots.items()}
        self._heard: dict[str, float] = {}
        self._services: dict[str, Any] = {}
        self._releases = Releases(node.store)
        self._released: Any = None
        self._trial: object = None
        self._sent_at = 0.0
        self._release = node.create_publisher(msg.Release, "release", LATCHED)
        self._status = node.create_publisher(msg.FleetStatus, "fleet_status", LATCHED)
        self._senders = Pool(2, "blobs")
        pool = Pool(1, "fleet")
        self.release: Callable[[], None] = node.coalesced_task(pool, self._publish_release)
        self._save_soon = node.coalesced_task(pool, self._save_fleet_record)
        node.create_subscription(msg.RobotStatus, "robot_status", self._on_robot, HEARTBEAT)
        node.serve(SetCanaries, "set_canaries", self._set_canaries, pool)
        node.every(1.0, self._publish_status)
        node.every(5.0, node.coalesced_task(pool, self._calibrate_and_release))
        node.every(600.0, self._save_soon)

    def await_deliveries(self) -> None:
        """For work that can wait, and would slow the robots' downloads of a new version."""
        start = time.monotonic()
        while time.monotonic() < start + _LONGEST_WAIT_SECONDS:
            if time.monotonic() >= max(start, self._sent_at) + _QUIET_SECONDS:
                return
            time.sleep(0.1)

    def _save_fleet_record(self) -> None:
        robots = {
            name: RobotContact(time=seconds_of(x.last_contact), version=x.version, engine=x.engine)
            for name, x in self._robots.copy().items()
        }
        canaries = self._registry.writer.committed.canaries
        FleetRecord(canaries=canaries, robots=robots).write(self._store.fleet_file)

    def _publish_release(self) -> None:
        if not self._store.exists():
            return
        rollout = self._registry.writer.committed
        was_live = list(rollout.earlier[-_MOST_SUPERSEDED:])
        before = self._released
        # A rollback or another choice of canaries withdraws what the canaries were given.
        trial = rollout.rollbacks, rollout.canaries
        goes_on = before and trial == self._trial
        on_trial = [*before.staged.earlier, before.staged.version] if goes_on else []
        self._trial = trial
        for_canaries = sorted({*was_live, *on_trial} - {rollout.for_canaries})[-_MOST_SUPERSEDED:]
        current = {rollout.live, rollout.for_canaries}
        offered = self._releases.offer(current, {*was_live, *for_canaries})
        release = msg.Release(
            store_id=self._store.id,
            live=msg.ReleasedVersion(**offered[rollout.live]._asdict(), earlier=was_live),
            staged=msg.ReleasedVersion(
                **offered[rollout.for_canaries]._asdict(), earlier=for_canaries
            ),
            canaries=list(rollout.canaries),
        )
        if release != self._released:
            self._release.publish(release)
            self._released = release

    def _calibrate_and_release(self) -> None:
        self._releases.calibrate()
        self._publish_release()

    def _set_canaries(self, request: Any, response: Any) -> None:
        names = tuple(dict.fromkeys(name.strip("/") for name in request.robots))
        check_names(names, self._robots.copy(), "robot")
        with self._using_store():
            rollout = self._registry.set_canaries(names)
        self._save_soon()
        self._publish_release()
        response.message = (
            f"Trained versions go to {', '.join(names)} first, and to all once they are promoted."
            if names
            else "Trained versions go to all robots at once."
        )
        if rollout.staged != rollout.live:
            response.message += f" Version {rollout.staged} awaits promotion."

    def _on_robot(self, status: Any) -> None:
        name = status.robot
        before = self._robots.get(name)
        if not before:
            self._admit(name)
        status.last_contact = time_message(time.time_ns())
        status.connected = True
        self._robots[name] = status
        self._heard[name] = time.monotonic()
        follows_us = self._released and status.store_id == self._released.store_id
        if follows_us and name not in self._services:
            # DDS sends each response to every client of a service, so each robot gets its own.
            service = self._node.serve_async(GetBlob, f"/{name}/get_blob", self._send_chunk)
            self._services[name] = service
        if not (before and before.connected):
            log.info("Robot %s is in contact.", name)
            self._save_soon()
            self._publish_status()

    def _admit(self, name: str) -> None:
        if len(self._robots) >= MAX_ROBOTS:
            raise EbllError(f"Robot {name!r} is refused: the limit is {MAX_ROBOTS} robots.")
        with suppress(InvalidNamespaceException):
            if name and validate_namespace(f"/{name}"):
                return
        raise EbllError(f"A robot is refused: {name!r} is not a namespace.")

    async def _send_chunk(self, request: Any, response: Any) -> None:
        """Only a first chunk is worth a thread, since its whole blob is checked."""
        self._sent_at = time.monotonic()
        read = partial(
            self._releases.chunk, request.version, request.checksum, request.offset, request.length
        )
        chunk = read() if request.offset else await self._node.offload(self._senders, read)
        response.size = chunk.size
        response.data = array.array("B", chunk.data)

    def _publish_status(self) -> None:
        release = self._released or msg.Release()
        for name, status in list(self._robots.items()):
            status.canary = name in release.canaries
            status.target_version = (release.staged if status.canary else release.live).version
            if status.connected and time.monotonic() - self._heard[name] > CONTACT_SECONDS:
                log.warning("Robot %s is out of contact.", name)
                status.connected = False
                status.rate = 0.0
                self._save_soon()
            elif time.time() - seconds_of(status.last_contact) > _FORGET_SECONDS:
                del self._robots[name]
                if service := self._services.pop(name, None):
                    self._node.destroy_service(service)
        robots = [self._robots[name] for name in sorted(self._robots)]
        self._status.publish(msg.FleetStatus(header=self._node.header(), robots=robots))


def _status_of(name: str, contact: RobotContact) -> Any:
    heard = time_message(round(contact.time * 1e9))
    return msg.RobotStatus(
        robot=name, version=contact.version, engine=contact.engine, last_contact=heard
    )
