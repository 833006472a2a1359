"""Records a lesson's frames on the robot, and hands them to the workstation as it asks for them.

The recording does not wait for the link. After a gap, the lesson therefore goes on with the frames
that show what the person held up, and not with whatever is in view by then.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.fleet.releases import CHUNK_BYTES
from ebll_ros.images.errors import Skipped
from ebll_ros.images.frame import Frame
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.capture import Capture, recent_frames
from ebll_ros.nodes.common.label_topic import LabelTopic
from ebll_ros.nodes.common.lesson_frames import lesson_frame_message
from ebll_ros.nodes.common.threaded import Pool, cause_of, printable
from ebll_ros.settings.lessons import LONGEST_LINK_TIMEOUT
from ebll_ros.sources.label_messages import annotation_of
from ebll_ros.srv import GetLessonFrames, GetRecentFrames

_MOST_RECORDINGS = 8
_MOST_HELD_BYTES = 64 * 2**20
_WAIT_SECONDS = 0.5


class _Recording:
    """Compresses `frames` on a thread of its own, and holds each until the caller has it."""

    def __init__(
        self,
        frames: Iterable[Frame | None],
        skipped: Sequence[Skipped] = (),
        release: Callable[[], None] = lambda: None,
    ) -> None:
        self._skipped = skipped
        self.release = release
        self._held: deque[Any] = deque()
        self._dropped = 0
        self._held_bytes = 0
        self._has_ended = False
        self._failure = ""
        self._warning = ""
        self._changed = threading.Condition()
        self.asked_at = time.monotonic()
        threading.Thread(target=self._record, args=(frames,), name="recording", daemon=True).start()

    def respond(self, received: int, length: int, response: Any) -> None:
        self.asked_at = time.monotonic()
        with self._changed:
            while self._held and self._dropped < received:
                self._held_bytes -= len(self._held.popleft().image.data)
                self._dropped += 1
            self._changed.wait_for(lambda: self._held or self._has_ended, _WAIT_SECONDS)
            frames = []
            size = 0
            for frame in self._held:
                if size < max(1, min(length, CHUNK_BYTES)):
                    frames.append(frame)
                    size += len(frame.image.data)
            if self._failure and not frames:
                raise EbllError(self._failure)
            response.frames = frames
            response.message = self._warning
            response.ended = self._has_ended and not (frames or self._failure)
        response.skipped = [printable(text) for each in self._skipped[:20] for text in each]

    def _record(self, frames: Iterable[Frame | None]) -> None:
        try:
            for frame in frames:
                if frame and self._held_bytes < _MOST_HELD_BYTES:
                    message = lesson_frame_message(frame)
                    with self._changed:
                        self._warning = self._warning or frame.warning
                        self._held.append(message)
                        self._held_bytes += len(message.image.data)
                        self._changed.notify_all()
        except Exception as error:
            self._failure = cause_of(error)
        self.release()
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()


class LessonFrameService:
    """The camera is subscribed to only while a recording runs."""

    def __init__(self, node: Base) -> None:
        self._node = node
        self._label_topic = LabelTopic(node)
        self._classifier = node.create_client(GetRecentFrames, "matching_frames")
        self._recordings: dict[str, _Recording] = {}
        self._stopped: deque[str] = deque(maxlen=100)
        self._lock = threading.Lock()
        pool = Pool(2 * _MOST_RECORDINGS, "lesson frames")
        node.serve(GetLessonFrames, "lesson_frames", self._respond, pool)
        node.every(5.0, node.coalesced_task(pool, self._end_abandoned_recordings))

    def _respond(self, request: Any, response: Any) -> None:
        with self._lock:
            if request.stop or request.recording in self._stopped:
                self._stop(request.recording)
                return
            if request.recording not in self._recordings:
                self._recordings[request.recording] = self._start(request)
            recording = self._recordings[request.recording]
        recording.respond(request.received, request.length, response)

    def _start(self, request: Any) -> _Recording:
        if request.started:
            raise EbllError("Its replica node was restarted, and the recording is lost.")
        if len(self._recordings) >= _MOST_RECORDINGS:
            raise EbllError(f"It is recording {_MOST_RECORDINGS} lessons, which is the limit.")
        node = self._node
        annotation = annotation_of(request.label)
        if request.recent:
            camera = "".join(request.image_topics).removesuffix("image").rstrip("/")
            asked = GetRecentFrames.Request(
                camera=camera, frames=request.recent, until=request.until
            )
            return _Recording(recent_frames(node, self._classifier, asked, annotation))
        topics = request.image_topics
        timeout = request.timeout
        capture = node.call_soon(
            lambda: Capture(node, self._label_topic, topics, annotation, timeout)
        ).result()
        return _Recording(capture.frames, capture.frames.skipped, capture.release)

    def _stop(self, name: str) -> None:
        """A repeated request may still be on its way, and must not start the recording again."""
        self._stopped.append(name)
        if recording := self._recordings.pop(name, None):
            recording.release()

    def _end_abandoned_recordings(self) -> None:
        with self._lock:
            for name, recording in list(self._recordings.items()):
                if time.monotonic() - recording.asked_at > LONGEST_LINK_TIMEOUT + 10:
                    self._stop(name)
