"""What a replay records about each frame and lesson. Times are on the monotonic clock."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from ebll_ros.images.frame import Annotation


class Phase(IntEnum):
    """What the nodes were doing. If several apply, the highest counts."""

    IDLE = 0
    COLLECTING = 1
    TRAINING = 2
    SWAP = 3


@dataclass(slots=True)
class SentFrame:
    """A frame that was published, and its answer.

    `index` is its position in the bag, and `lessons` is how many lessons had begun by then.
    `label` is from the classification topic, where empty means unknown. `guess` and `version` are
    from the recognition topic. `error` says why the frame cannot be decoded.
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
    error: str = ""

    @property
    def answered(self) -> bool:
        return self.latency is not None and self.version is not None

    @property
    def dropped(self) -> bool:
        return not (self.answered or self.error)


@dataclass
class LessonRecord:
    """A lesson, from its first frame to the end of its job. `job` is the latest `JobStatus`."""

    task: str
    began: float
    last_frame: float = 0.0
    ended: float | None = None
    frames: int = 0
    job: Any = None
