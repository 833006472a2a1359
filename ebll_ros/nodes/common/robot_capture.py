"""Fetches one request's frames from a robot of the fleet."""

import queue
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from builtin_interfaces.msg import Time
from std_msgs.msg import Header

from ebll_ros.errors import EbllError
from ebll_ros.fleet.pacing import Pacing
from ebll_ros.images.errors import ImageError, Skipped
from ebll_ros.images.frame import Annotation, Frame, Level
from ebll_ros.jobs.job import Code, JobError
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.lesson_frames import frame_of
from ebll_ros.nodes.common.messages import label_message
from ebll_ros.nodes.common.robots import RobotCameras
from ebll_ros.nodes.common.threaded import within
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.srv import GetLessonFrames

FACTOR = "robot"
"""Each frame gets its robot's name as a level of this factor, by which reports are then split."""
_MOST_WAITING = 300
_POLL_SECONDS = 0.05
_RESEND_SECONDS = 2.0


class _ReleasedError(Exception):
    pass


class RobotCapture:
    """As `Capture`, but any thread may make it, and it is its own `frames`.

    With `recent`, it gives that many of the classifier's recent frames, up to the stamp `until`.
    """

    def __init__(
        self,
        node: Base,
        cameras: RobotCameras,
        annotation: Annotation,
        settings: LessonSettings,
        recent: int = 0,
        until: Time | None = None,
    ) -> None:
        self._node = node
        self._robot = cameras.robot
        self._link_timeout = settings.link_timeout
        self.frames = self
        self.closed = False
        self.topics = cameras.full_topics()
        self.skipped: list[Skipped] = []
        self._queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._warning = ""
        self._received = 0
        self._fields = {
            "recording": uuid.uuid4().hex,
            "image_topics": cameras.topics,
            "label": label_message(annotation, Header()),
            "timeout": settings.frame_timeout,
            "recent": recent,
            "until": until or Time(),
        }
        threading.Thread(target=self._run, name="robot capture", daemon=True).start()

    def recorded(self) -> tuple[int, bool]:
        return self._received, self.closed

    def release(self) -> None:
        self.closed = True

    def __iter__(self) -> Iterator[Frame | None]:
        """Yields None while it waits."""
        level = Level(FACTOR, self._robot)
        while True:
            try:
                item = self._queue.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                yield None
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            try:
                frame = frame_of(item)
            except ImageError as error:
                self.skipped.append(Skipped(f"A frame of {self._robot}", str(error)))
            else:
                annotation = frame.annotation.with_levels((level,))
                yield replace(frame, annotation=annotation, warning=self._warning)

    def _run(self) -> None:
        node = self._node
        name = f"/{self._robot}/lesson_frames"
        # DDS sends each response to every client of a service, so none is kept between requests.
        client = node.call_soon(lambda: node.create_client(GetLessonFrames, name)).result()
        try:
            with suppress(_ReleasedError):
                self._fetch(client)
            self._queue.put(None)
        except Exception as error:
            self._queue.put(error)
        self.closed = True
        # If this is lost, the robot ends the recording by itself, later.
        with suppress(EbllError):
            stop = GetLessonFrames.Request(recording=self._fields["recording"], stop=True)
            node.call(client, stop, within(self._link_timeout, ""), _RESEND_SECONDS)
        node.call_soon(lambda: node.destroy_client(client))

    def _fetch(self, client: Any) -> None:
        pacing = Pacing()
        skips = 0
        started = False
        heard = time.monotonic()

        def check() -> None:
            if self.closed:
                raise _ReleasedError
            if time.monotonic() - heard > self._link_timeout:
                raise JobError(
                    Code.NO_IMAGES,
                    f"The link to robot {self._robot} was lost after {self._received} frames, for "
                    f"more than {self._link_timeout:g} s (link_timeout). Teach it again in range.",
                )

        while True:
            while self._queue.qsize() > _MOST_WAITING and not self.closed:
                time.sleep(_POLL_SECONDS)
                heard = time.monotonic()
            request = GetLessonFrames.Request(
                received=self._received, started=started, length=pacing.length, **self._fields
            )
            asked = time.monotonic()
            response = self._node.call(client, request, check, pacing.patience)
            pacing.record(sum(len(x.image.data) for x in response.frames), time.monotonic() - asked)
            if not response.success:
                raise JobError(Code.NO_IMAGES, f"Robot {self._robot}: {response.message}")
            self._received += len(response.frames)
            started = True
            heard = time.monotonic()
            texts = response.skipped[skips:]
            skips = len(response.skipped)
            self.skipped += map(Skipped, texts[::2], texts[1::2])
            self._warning = response.message
            for frame in response.frames:
                self._queue.put(frame)
            if response.ended:
                return
