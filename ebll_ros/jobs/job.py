"""A teaching job: what was asked, and where it stands."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import Skipped
from ebll_ros.images.frame import Frame
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.catalog import SimilarLabelError
from ebll_ros.store.files import StoreError
from ebll_ros.store.spool import Spool

_REPORT_SECONDS = 0.1


class State(IntEnum):
    """The state constants of JobStatus.msg."""

    COLLECTING = 0
    CHECKING = 1
    OPEN = 2
    QUEUED = 3
    TRAINING = 4
    PAUSED = 5
    SUCCEEDED = 6
    FAILED = 7
    CANCELLED = 8


class Code(IntEnum):
    """The ERROR_ constants of JobStatus.msg."""

    NONE = 0
    BAD_REQUEST = 1
    BUSY = 2
    NO_IMAGES = 3
    TOO_FEW_FRAMES = 4
    REFUSED = 5
    TRAINING = 6
    STORE = 7
    CANCELLED = 8
    INTERRUPTED = 9
    SIMILAR_LABEL = 10


class JobError(EbllError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


def code_of(error: Exception, otherwise: Code = Code.BAD_REQUEST) -> Code:
    if isinstance(error, JobError):
        return error.code
    if isinstance(error, SimilarLabelError):
        return Code.SIMILAR_LABEL
    return Code.STORE if isinstance(error, StoreError) else otherwise


@dataclass(frozen=True)
class Request:
    """Frames to learn from, already annotated.

    A live source yields None while it waits, so that the job can be cancelled. `wanted` 0 takes
    all. `video` allows near-duplicate and shaken frames to be dropped. With no `frames`, the
    request only closes an open task. `release` is called once the frames are no longer read.
    `total` is how many frames a folder or bag holds. With `quick_only` the job does not train.
    """

    task: str
    frames: Iterable[Frame | None] | None
    label: str = ""
    method: str = ""
    wanted: int = 0
    video: bool = False
    more_follow: bool = False
    skipped: Sequence[Skipped] = ()
    release: Callable[[], None] = lambda: None
    total: int = 0
    quick_only: bool = False
    draw: str = ""
    """A folder in which to write the cut-outs."""
    recorded: Callable[[], tuple[int, bool]] | None = None
    """For a camera: how many frames have been recorded, and whether that has ended."""
    distinct: bool = False
    """A new label may differ from a known one in nothing but case or spacing."""


@dataclass(frozen=True)
class Status:
    """The content of a JobStatus message."""

    job_id: str
    task: str
    method: str
    label: str = ""
    state: State = State.COLLECTING
    request: int = 0
    frames_wanted: int = 0
    frames_seen: int = 0
    frames_kept: int = 0
    stage: str = ""
    progress: float = 0.0
    quick_version: int = 0
    trained_version: int = 0
    warnings: tuple[str, ...] = ()
    error_code: Code = Code.NONE
    message: str = ""

    @property
    def ended(self) -> bool:
        return self.state >= State.SUCCEEDED


@dataclass(eq=False)
class Job:
    """What the job's thread shares with others, which may `accept` requests or `cancel` it."""

    spool: Spool
    lesson: LessonSettings
    training: TrainingSettings
    status: Status
    listener: Callable[[Status], None]
    requests: "queue.SimpleQueue[Request]" = field(default_factory=queue.SimpleQueue)
    accepting: bool = True
    quick_only: bool = False
    draw: str = ""
    cancel_reason: str = ""
    is_collected: bool = False
    """Its task is closed, and all of its frames are in a quick version."""
    suspended: bool = False
    """Set at shutdown: the job stops, but keeps its frames for the next start."""
    done: threading.Event = field(default_factory=threading.Event)
    first_request: Request | None = None
    _accepted: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _reported: Status | None = None
    _reported_at: float = 0.0

    def accept(self, request: Request) -> int:
        """Queue a request and give its number, or 0 if the task has closed."""
        with self._lock:
            if not self.accepting:
                return 0
            # In this order, because the job's thread ends once it finds a closed, empty queue.
            self.quick_only = request.quick_only
            self.draw = request.draw
            self.first_request = self.first_request or request
            self.requests.put(request)
            self.accepting = request.more_follow
            self._accepted += 1
            return self._accepted

    def stop_accepting(self) -> None:
        with self._lock:
            self.accepting = False

    def reopen(self) -> None:
        """Let a failed request be repeated, unless a later one has been given meanwhile."""
        with self._lock:
            if self.requests.empty():
                self.accepting = True

    def cancel(self, reason: str) -> None:
        self.cancel_reason = self.cancel_reason or reason

    def report(self, **changes: Any) -> None:
        self.status = replace(self.status, **changes)
        self._reported = self.status
        self._reported_at = time.monotonic()
        self.listener(self.status)

    def count(self, **changes: Any) -> None:
        """A throttled `report`, for what changes with every frame or training step."""
        self.status = replace(self.status, **changes)
        if self.status != self._reported and time.monotonic() - self._reported_at > _REPORT_SECONDS:
            self.report()

    def warn(self, warnings: Iterable[str]) -> None:
        self.count(warnings=tuple(dict.fromkeys((*self.status.warnings, *warnings))))
