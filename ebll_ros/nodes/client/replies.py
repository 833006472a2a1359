"""Converts the nodes' messages to the plain typed records that the client returns."""

from dataclasses import fields
from typing import Any, NamedTuple

from ebll_ros.images.frame import Region
from ebll_ros.jobs.job import Code, State, Status
from ebll_ros.nodes.common.messages import seconds_of
from ebll_ros.perception.decoder import Guess
from ebll_ros.sources.label_messages import stamp_of


class Ticket(NamedTuple):
    """Identifies an accepted teaching request by its job, and its number within that job."""

    job_id: str
    request: int


class Change(NamedTuple):
    """The version that a change created or selected, and the manager's message about it."""

    version: int
    message: str


class Recognition(NamedTuple):
    """The classifier's result for one image.

    `label` is empty when the object is unknown. `guesses` are given even then, best first.
    """

    label: str
    known: bool
    guesses: list[Guess]
    familiarity: float
    version: int
    stamp_ns: int


class RobotEntry(NamedTuple):
    """One robot of a fleet, as in RobotStatus.msg. `last_contact` is Unix time."""

    robot: str
    version: int
    target_version: int
    canary: bool
    engine: str
    rate: float
    connected: bool
    last_contact: float
    cameras: list[str]
    bytes_received: int
    fault: str


def robot_of(message: Any) -> RobotEntry:
    entry = RobotEntry(*(getattr(message, name) for name in RobotEntry._fields))
    return entry._replace(
        rate=round(message.rate, 1),
        last_contact=seconds_of(message.last_contact),
        cameras=list(message.cameras),
    )


def recognition_of(message: Any) -> Recognition:
    guesses = [Guess(each.label_id, each.label, each.score) for each in message.guesses]
    return Recognition(
        label=guesses[0].label if message.known else "",
        known=message.known,
        guesses=guesses,
        familiarity=message.familiarity,
        version=message.version,
        stamp_ns=stamp_of(message.header),
    )


def status_of(message: Any) -> Status:
    values = {field.name: getattr(message, field.name) for field in fields(Status)}
    values |= {
        "state": State(message.state),
        "error_code": Code(message.error_code),
        "warnings": tuple(message.warnings),
    }
    return Status(**values)


def region_from(roi: Any) -> Region:
    return Region(roi.x_offset, roi.y_offset, roi.width, roi.height)
