"""What is noted of each frame and lesson. Times are on the monotonic clock."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from ebll_ros.images.frame import Annotation


class Phase(IntEnum):
    """What the nodes were doing. Where several hold, the last counts."""

    IDLE = 0
    COLLECTING = 1
    TRAINING = 2
    SWAP = 3


@dataclass(slots=True)
class Shown:
    """`index` is the frame's place in the bag, and `lessons` counts those begun by then.

    `label` is from the classification topic, where empty is unknown. `guess` and `version` are
    from the recognition topic.
    """

    index: int
    stamp_ns: int
    annotation: Annotation
    lessons: int
    sent: float
    phase: Phase = Phase.IDLE
    latency: float | None = None
    label: str = ""
    guess: str = ""
    version: int | None = None
    fault: str = ""

    @property
    def answered(self) -> bool:
        return self.latency is not None and self.version is not None

    @property
    def dropped(self) -> bool:
        return not (self.answered or self.fault)


@dataclass
class Lesson:
    """From its first frame to its job's end. `job` is the latest `JobStatus`."""

    task: str
    began: float
    last_frame: float = 0.0
    ended: float | None = None
    frames: int = 0
    job: Any = None
