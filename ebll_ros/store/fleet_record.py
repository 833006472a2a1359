"""What a workstation's store remembers of its fleet, across restarts of the manager."""

import logging

from pydantic import Field

from ebll_ros.store.files import DamagedError, Record, is_present
from ebll_ros.store.store import Store

log = logging.getLogger(__name__)


class RobotContact(Record):
    """A robot as it was last heard. `time` is Unix time."""

    time: float
    version: int
    engine: str


class FleetRecord(Record):
    """`canaries` is a copy of `Rollout.canaries`, for when the pointer does not name them."""

    canaries: tuple[str, ...] = ()
    robots: dict[str, RobotContact] = Field(default_factory=dict)


def read_fleet_record(store: Store) -> FleetRecord:
    """An empty record, if the store has none or it is damaged."""
    try:
        if is_present(store.fleet_file):
            return FleetRecord.read(store.fleet_file)
    except DamagedError as error:
        log.error("STORE DAMAGED: %s `ebll fleet` shows whether the canaries are right.", error)
    return FleetRecord()
