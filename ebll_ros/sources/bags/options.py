"""Options for writing a bag."""

from dataclasses import dataclass
from enum import Enum

from ebll_ros.errors import EbllError


class BagFormat(str, Enum):
    MCAP = "mcap"
    SQLITE3 = "sqlite3"
    ROS1 = "ros1"


@dataclass(frozen=True)
class Recording:
    """How a bag is written.

    `raw` writes `Image` in place of `CompressedImage` messages, `rate` is in frames per second, and
    `pause` is the number of seconds without messages after each task.
    """

    # Humble's rosbag2 comes with no other storage plugin.
    format: BagFormat = BagFormat.SQLITE3
    raw: bool = False
    rate: float = 30.0
    pause: float = 0.0

    def __post_init__(self) -> None:
        if not 0.01 <= self.rate <= 10_000:
            raise EbllError(f"The rate is {self.rate:g} Hz; it must be from 0.01 to 10000.")
        if not 0 <= self.pause <= 86_400:
            raise EbllError(f"The pause is {self.pause:g} seconds; it must be from 0 to 86400.")

    @property
    def topic(self) -> str:
        return "/image" if self.raw else "/image/compressed"
