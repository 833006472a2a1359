"""Starts a job for each task that the `label` topic teaches, so that a bag can drive a run."""

from collections.abc import Callable
from functools import partial

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Annotation
from ebll_ros.jobs.job import Request
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import Camera, SyncedFrame, camera_names
from ebll_ros.nodes.common.capture import DEPTH, LiveFrames, framed
from ebll_ros.nodes.common.label_topic import LabelTopic
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.settings.nodes import CameraSettings
from ebll_ros.sources.label_messages import stamp_of


class LabelTopicTeacher:
    """A lesson ends with END_OF_TASK, a frame of another task, a TEST frame, or silence."""

    def __init__(
        self, node: Base, label_topic: LabelTopic, start: Callable[[Request], object]
    ) -> None:
        self._node = node
        self._label_topic = label_topic
        self._start = start
        self._task = ""
        self._frames: LiveFrames | None = None
        settings = node.settings.of(CameraSettings)
        self._camera = Camera(node, camera_names(settings)[0], settings, DEPTH, self._on_frame)
        label_topic.on_end.append(self._end)

    def _on_frame(self, synced: SyncedFrame) -> None:
        self._label_topic.match(stamp_of(synced.image.header), partial(self._on_label, synced))

    def _on_label(self, synced: SyncedFrame, annotation: Annotation | None) -> None:
        if annotation and annotation.role == "teach":
            task = annotation.lesson
            if task != self._task or not self._frames or self._frames.timed_out:
                self._end()
                self._task = task
                self._frames = self._begin(task)
            self._frames.put(self._camera.topic, synced, framed(self._node, annotation, synced))
        elif annotation and annotation.role == "test":
            self._end()
        elif annotation and annotation.role == "ignore" and self._frames:
            self._frames.keep_alive()

    def _begin(self, task: str) -> LiveFrames:
        """If the job is refused, fails or is cancelled, the rest of its frames go unused."""
        timeout = self._node.settings.of(LessonSettings).frame_timeout
        frames = LiveFrames(timeout, lambda: f"{self._camera.topic} fell silent.", self._node.store)
        try:
            # Nobody is there to be asked whether two spellings are one label.
            self._start(
                Request(
                    task,
                    frames,
                    video=True,
                    skipped=frames.skipped,
                    release=frames.end,
                    distinct=True,
                )
            )
        except EbllError as error:
            self._node.warn_throttled(self._label_topic.topic, error)
            frames.end()
        return frames

    def _end(self, task: str = "") -> None:
        if self._frames and task in ("", self._task):
            self._frames.end()
            self._frames = None
