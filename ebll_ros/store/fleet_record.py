"""What a workstation's store remembers of its fleet, across restarts of the manager."""

from ebll_ros.store.files import Record


class RobotContact(Record):
    """A robot as it was last heard. `time` is Unix time."""

    time: float
    version: int
    engine: str


class FleetRecord(Record):
    """`canaries` are the robots that get each trained version before the others."""

    canaries: tuple[str, ...] = ()
    robots: dict[str, RobotContact] = {}  # noqa: RUF012 (pydantic copies it)
