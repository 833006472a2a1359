"""Subscribes to cameras for one request, and gives their frames its label."""

import queue
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.images.decode import decode, unpacked
from ebll_ros.images.errors import ImageError, Skipped
from ebll_ros.images.frame import Annotation, Depth, Frame, Region
from ebll_ros.images.preprocess import clip
from ebll_ros.jobs.job import Code, JobError
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import Camera, SyncedFrame, camera_names, resolved, topic_of
from ebll_ros.nodes.common.depth import DepthFeed
from ebll_ros.nodes.common.label_topic import LabelTopic
from ebll_ros.nodes.common.messages import source_of
from ebll_ros.nodes.common.threaded import within
from ebll_ros.settings.nodes import CameraSettings, RegionSettings
from ebll_ros.settings.pixels import PixelRange
from ebll_ros.sources.label_messages import stamp_of
from ebll_ros.store.store import Store

_MOST_BYTES = 256 * 2**20
_MOST_SKIPS_NAMED = 1000
_POLL_SECONDS = 0.05
_DEPTH_SECONDS = 0.1
"""A hint need not be exact, so the depth of the frame before will do."""


class LiveFrames:
    """Yields decoded frames, and None while it waits.

    It ends after `end`, or after `timeout` seconds without a usable frame. If it had none at all,
    it raises with the cause.
    """

    def __init__(self, timeout: float, why_silent: Callable[[], str], store: Store) -> None:
        self._timeout = timeout
        self._why_silent = why_silent
        self._store = store
        self._queue: queue.SimpleQueue[tuple[str, SyncedFrame, Annotation] | None] = (
            queue.SimpleQueue()
        )
        self._alive = 0.0
        self._recorded = 0
        self.skipped: list[Skipped] = []
        self.closed = self.timed_out = self._is_read = False
        self.has_one_label = False
        """Whether the request names the label, which the view may then cease to show."""
        self.depth: dict[str, DepthFeed] = {}
        """By image topic."""

    def put(self, topic: str, synced: SyncedFrame, annotation: Annotation) -> None:
        if self.closed:
            return
        # When full it keeps the oldest, which show what the person held up when they asked.
        if self._queue.qsize() * max(len(synced.image.data), 2**14) < _MOST_BYTES:
            self._queue.put((topic, synced, annotation))
            self._recorded += 1
        elif self.has_one_label and not self._is_read:
            # Nobody reads yet. By the time that someone does, the view may be another.
            self.end()
        else:
            self._skip(topic, synced, "Frames came faster than they could be stored.")

    def recorded(self) -> tuple[int, bool]:
        """How many frames have been recorded, and whether the recording has ended."""
        return self._recorded, self.closed

    def keep_alive(self) -> None:
        self._alive = time.monotonic()

    def end(self) -> None:
        self.closed = True
        self._queue.put(None)

    def __iter__(self) -> Iterator[Frame | None]:
        self.keep_alive()
        self._is_read = True
        usable = False
        while time.monotonic() - self._alive < self._timeout:
            try:
                item = self._queue.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                yield None
                continue
            if item is None:
                return
            frame = self._decoded(*item)
            yield frame
            if frame:
                usable = True
                self.keep_alive()
        self.closed = self.timed_out = True
        if not usable:
            cause = ": ".join(self.skipped[-1]) if self.skipped else self._why_silent()
            raise JobError(Code.NO_IMAGES, f"No usable image came in {self._timeout:g} s. {cause}")

    @cached_property
    def _pixel_range(self) -> PixelRange:
        """Read with the first frame, since the store may not exist when the recording begins."""
        return self._store.pixel_range()

    def _decoded(self, topic: str, synced: SyncedFrame, annotation: Annotation) -> Frame | None:
        try:
            if synced.detections and not annotation.region:
                boxes = synced.boxes()
                if not boxes:
                    raise ImageError(f"The detector found no box. {synced.warning}".strip())
                annotation = replace(annotation, region=next(iter(boxes.values())))
            image = unpacked(synced.image, self._pixel_range)
            pixels = image.owned_rgb()
            clip(annotation.region, pixels.shape[1], pixels.shape[0])
        except ImageError as error:
            self._skip(topic, synced, str(error))
            return None
        header = synced.image.header
        depth = self._depth_of(topic, header)
        warning = image.warning or synced.warning
        return Frame(pixels, source_of(topic, header), annotation, stamp_of(header), depth, warning)

    def _depth_of(self, topic: str, header: Any) -> Depth | None:
        """Depth only helps, so a lesson does without. The classifier reports what is wrong."""
        if feed := self.depth.get(topic):
            image, offset = feed.nearest(header)
            if offset <= _DEPTH_SECONDS and feed.is_aligned(image, header):
                with suppress(ImageError):
                    return feed.metres(image)
        return None

    def _skip(self, topic: str, synced: SyncedFrame, reason: str) -> None:
        if len(self.skipped) < _MOST_SKIPS_NAMED:
            self.skipped.append(Skipped(source_of(topic, synced.image.header), reason))


def recent_frames(node: Base, client: Any, request: Any, annotation: Annotation) -> list[Frame]:
    """What the classifier's service `matching_frames` gives. Each one's warning says how many."""
    recent = node.call(client, request, within(5, "The classifier does not answer. Is it running?"))
    if not recent.success:
        raise JobError(Code.NO_IMAGES, recent.message)
    return [
        Frame(decode(image), "a recent frame", annotation, warning=recent.message)
        for image in recent.images
    ]


DEPTH = 30


def sources_of(node: Base, topics: Sequence[str]) -> dict[str, tuple[str, str]]:
    """By full topic name, the `name` and `topic` for a `Camera`. No topics: the first camera."""
    names = camera_names(node.settings.of(CameraSettings))
    own = {resolved(node, topic_of(name, "image")): (name, "") for name in names}
    full = [resolved(node, topic) for topic in topics] or [next(iter(own))]
    return {topic: own.get(topic, ("", topic)) for topic in full}


def framed(node: Base, annotation: Annotation, synced: SyncedFrame) -> Annotation:
    """With the `region` parameter, unless a label, a request or a detector gives one."""
    box = node.settings.of(RegionSettings).region
    if box and not (annotation.region or synced.detections):
        return replace(annotation, region=Region(*box))
    return annotation


class Capture:
    """Subscribes to the cameras for one request, and gives their frames its annotation.

    It must be made on the executor's thread. Any thread may then read `frames`, and `release` it.
    If `annotation` has no label, the `label` topic labels the frames: those with the same role
    and task are taken, until that task ends.
    """

    def __init__(
        self,
        node: Base,
        label_topic: LabelTopic,
        topics: Sequence[str],
        annotation: Annotation,
        timeout: float,
    ) -> None:
        self._node = node
        self._label_topic = label_topic
        self._annotation = annotation
        self._follows = not (annotation.label or annotation.background)
        if self._follows and not label_topic.has_publisher():
            raise EbllError(f"The label is empty, and nothing publishes on {label_topic.topic}.")
        self.frames = LiveFrames(
            timeout, lambda: node.call_soon(self._why_silent).result(), node.store
        )
        self.frames.has_one_label = not self._follows
        self._unmarked = False
        settings = node.settings.of(CameraSettings)
        sources = sources_of(node, topics)
        for full, (name, topic) in sources.items():
            if settings.use_depth and not topic:
                self.frames.depth[full] = DepthFeed(node, name, settings)
        self._cameras = [
            Camera(node, name, settings, DEPTH, partial(self._on_frame, full), topic)
            for full, (name, topic) in sources.items()
        ]
        self.topics = {camera.topic for camera in self._cameras}
        label_topic.on_end.append(self._on_end)

    def release(self) -> None:
        self.frames.end()
        self._node.call_soon(self._close)

    def _close(self) -> None:
        if self._cameras:
            self._label_topic.on_end.remove(self._on_end)
        while self._cameras:
            self._cameras.pop().close()
        while self.frames.depth:
            self.frames.depth.popitem()[1].close()

    def _on_frame(self, topic: str, synced: SyncedFrame) -> None:
        if self._follows:
            self._label_topic.match(
                stamp_of(synced.image.header), partial(self._on_label, topic, synced)
            )
        else:
            self.frames.put(topic, synced, framed(self._node, self._annotation, synced))

    def _on_label(self, topic: str, synced: SyncedFrame, annotation: Annotation | None) -> None:
        self._unmarked = True
        if (
            annotation
            and annotation.role == self._annotation.role
            and self._is_ours(annotation.task)
        ):
            self.frames.put(
                topic,
                synced,
                framed(self._node, annotation.with_defaults(self._annotation), synced),
            )
        elif annotation and annotation.role == "ignore":
            self.frames.keep_alive()

    def _on_end(self, task: str) -> None:
        if self._follows and self._annotation.role == "teach" and self._is_ours(task):
            self.frames.end()

    def _is_ours(self, task: str) -> bool:
        return not (task and self._annotation.task) or task == self._annotation.task

    def _why_silent(self) -> str:
        if self._unmarked:
            task = f" for the task {self._annotation.task!r}" if self._annotation.task else ""
            role = self._annotation.role.upper()
            return f"Images came, but {self._label_topic.topic} marks none as {role}{task}."
        return " ".join(camera.why_silent() for camera in self._cameras)
