"""Decides when each frame of a bag is sent: on the clock, or when the nodes are ready for it."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
from math import inf
from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.images.decode import message_size
from ebll_ros.images.errors import ImageError
from ebll_ros.images.preprocess import clip
from ebll_ros.msg import JobStatus
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.capture import DEPTH
from ebll_ros.simulation.replay.camera import BagCamera
from ebll_ros.simulation.replay.playback import (
    IGNORED,
    BagFrame,
    LessonEnd,
    Playback,
    decoding_error,
)
from ebll_ros.simulation.replay.records import LessonRecord, SentFrame
from ebll_ros.simulation.replay.trace import Trace

_TIMEOUT_SECONDS = 120
_START_TIMEOUT_SECONDS = 900
_POLL_SECONDS = 0.25
# How far a lossless replay may run ahead of the learner. Its queues hold more than this.
_AHEAD_FRAMES = DEPTH - 5
_AHEAD_BYTES = 128 * 2**20
_MOST_REPEATED_LABELS = 16
_LOSSLESS_REPEAT_SECONDS = 0.2
_LOSSLESS_TRAINING_SECONDS = 2.0
"""Seconds between frames while a lossless replay waits for training, which needs the CPU."""
_PROBES = 5


class Player:
    """Not thread-safe. `check` raises if a node has exited."""

    def __init__(
        self,
        ros: Connection,
        playback: Playback,
        compressed: bool,
        labelled: bool,
        check: Callable[[], None],
    ) -> None:
        self._ros = ros
        self._playback = playback
        self._check = check
        self.trace = Trace(ros)
        self._camera = BagCamera(ros, self.trace, compressed, labelled, playback.clock)
        self._lesson: LessonRecord | None = None
        self._last_frames: dict[str, BagFrame] = {}
        self._due = self._sent = 0.0
        self._gap = inf
        self._resumes = False

    def connect(self, image: Any, teaches: bool) -> None:
        """Wait until a model answers, and each node has subscribed to the topics that it needs."""
        trace = self.trace
        camera = self._camera
        self._await(lambda: trace.models, "the manager", _START_TIMEOUT_SECONDS)
        if labels := camera.labels:
            self._await(lambda: self._subscribes("learner", labels.topic_name), "the learner")
            self._await(lambda: self._subscribes("manager", "recognition"), "the manager to listen")
        if teaches:
            what = "the learner to take images. It needs follow_labels"
            self._await(lambda: self._subscribes("learner", camera.images.topic_name), what)
        # Several answers, since the other nodes may connect a moment after the classifier.
        for _ in range(round(_TIMEOUT_SECONDS / _POLL_SECONDS)):
            self._check()
            camera.probe(image)
            time.sleep(_POLL_SECONDS)
            if trace.model_answers >= _PROBES:
                return
            health = trace.health.get("camera")
            if health and not trace.model_answers and int(value_of(health, "failed")) >= _PROBES:
                break
        raise EbllError(f"The classifier does not answer. {self._classifier_faults()}".strip())

    def play(self, recorded: BagFrame | LessonEnd) -> None:
        if isinstance(recorded, LessonEnd):
            self._end_lesson()
            return
        if not self._playback.lossless:
            # The bag may hold a pause for training, which has already been waited for.
            self._pace(min(recorded.gap, self._gap) if self._resumes else recorded.gap)
        self._resumes = False
        self._gap = recorded.gap
        if recorded.annotation.role == "teach":
            self._teach(recorded)
        else:
            self._let_learner_catch_up(0)
            self._await_answer(self._camera.send(recorded, recorded.annotation), recorded)

    def finish(self) -> None:
        """Wait for the jobs, and for the last answer if one is to come."""
        for lesson in self.trace.lessons:
            self._await_job(lesson, lambda: time.sleep(_POLL_SECONDS))
        for _ in range(round(5 / _POLL_SECONDS)):
            if self.trace.pending:
                time.sleep(_POLL_SECONDS)

    def _teach(self, recorded: BagFrame) -> None:
        if not self._lesson:
            self._lesson = LessonRecord(recorded.annotation.lesson, time.monotonic())
            self.trace.lessons.append(self._lesson)
        frame = self._camera.send(recorded, recorded.annotation)
        self._lesson.last_frame = frame.sent
        self._await_answer(frame, recorded)
        if not frame.error and _has_its_region(recorded):
            self._lesson.frames += 1
        label = recorded.annotation.label
        if label in self._last_frames or len(self._last_frames) < _MOST_REPEATED_LABELS:
            self._last_frames[label] = recorded
        frames_that_fit = _AHEAD_BYTES // (len(recorded.image.data) + 1)
        self._let_learner_catch_up(min(_AHEAD_FRAMES, frames_that_fit))

    def _end_lesson(self) -> None:
        """End the task. While its job runs, keep sending the last frame of each of its labels."""
        assert self._lesson
        self._let_learner_catch_up(0)
        lesson = self._lesson
        last_frames = self._last_frames
        self._lesson = None
        self._last_frames = {}
        self._camera.end_task(next(iter(last_frames.values())).annotation.task)
        if not self._playback.wait:
            return
        usable = [x for x in last_frames.values() if not decoding_error(x.image, self._playback)]
        repeated = cycle(usable)
        usual = (lesson.last_frame - lesson.began) / max(lesson.frames - 1, 1)
        gap = _LOSSLESS_REPEAT_SECONDS if self._playback.lossless else min(usual or self._gap, 1)

        def repeat_frame() -> None:
            if self._playback.lossless and self._only_waits_for_training(lesson):
                time.sleep(gap)
                return
            self._pace(gap)
            if recorded := next(repeated, None):
                self._await_answer(self._camera.send(recorded._replace(gap=gap), IGNORED), recorded)

        self._await_job(lesson, repeat_frame)
        # The job ends when the new version goes live, a moment before the classifier switches.
        self._await(self.trace.serves_live, "the classifier to switch", meanwhile=repeat_frame)
        self._resumes = True

    def _only_waits_for_training(self, lesson: LessonRecord) -> bool:
        """Whether the quick version has answered, and the next slow frame is not yet due."""
        job = lesson.job
        last = self.trace.frames[-1]
        return (
            bool(job)
            and job.state == JobStatus.TRAINING
            and (last.version or 0) >= job.quick_version
            and time.monotonic() - last.sent < _LOSSLESS_TRAINING_SECONDS
        )

    def _await_job(self, lesson: LessonRecord, meanwhile: Callable[[], None]) -> None:
        what = f"the learner to begin the task {lesson.task!r}"
        self._await(lambda: lesson.job, what, meanwhile=meanwhile)

        def ended() -> bool:
            if not self._ros.node.count_publishers("job_status"):
                raise EbllError(f"The learner went away during the task {lesson.task!r}.")
            return bool(lesson.ended)

        self._await(ended, "", inf, meanwhile)

    def _pace(self, gap: float) -> None:
        # A player that is delayed must not catch up in a burst, and then blame the classifier.
        if self._sent:
            self._due = max(self._due + gap, self._sent + gap / 2)
        else:
            self._due = time.monotonic()
        left = self._due - time.monotonic()
        while left > 0:
            time.sleep(min(left, _POLL_SECONDS))
            left = self._due - time.monotonic()
        self._check()
        self._sent = time.monotonic()

    def _await_answer(self, frame: SentFrame, recorded: BagFrame) -> None:
        if self._playback.lossless:
            with suppress(EbllError):
                self._ros.until(lambda: frame.answered, _POLL_SECONDS, "")
            if not frame.answered:
                frame.error = decoding_error(recorded.image, self._playback)
                self._await(lambda: not frame.dropped, f"an answer to frame {recorded.number}")

    def _let_learner_catch_up(self, ahead: int) -> None:
        lesson = self._lesson
        if not (self._playback.lossless and lesson):
            return

        def near() -> bool:
            job = lesson.job
            if job and job.state != JobStatus.COLLECTING:
                return True
            return lesson.frames - (job.frames_seen if job else 0) <= ahead

        self._await(near, f"the learner to take the frames of {lesson.task!r}")

    def _await(
        self,
        found: Callable[[], object],
        what: str,
        timeout: float = _TIMEOUT_SECONDS,
        meanwhile: Callable[[], None] | None = None,
    ) -> None:
        waited = 0.0
        while not found():
            self._check()
            if waited > timeout:
                raise EbllError(
                    f"Waited {timeout:g} s for {what}. {self._classifier_faults()}".strip()
                )
            start = time.monotonic()
            if meanwhile:
                meanwhile()
            else:
                with suppress(EbllError):
                    self._ros.until(found, _POLL_SECONDS, what)
            # Time in which the run was suspended is not the nodes' fault.
            waited += min(time.monotonic() - start, 1)

    def _subscribes(self, node: str, topic: str) -> bool:
        found = self._ros.node.get_subscriptions_info_by_topic(topic)
        return any(each.node_name == node for each in found)

    def _classifier_faults(self) -> str:
        faults = [each.message for each in self.trace.health.values() if each.message != "OK"]
        return f"The classifier says: {' '.join(faults)}" if faults else ""


def value_of(health: Any, key: str) -> str:
    """The value of `key` in a `DiagnosticStatus`, or "" if it has none."""
    return next((each.value for each in health.values if each.key == key), "")


def _has_its_region(recorded: BagFrame) -> bool:
    """The learner skips a frame whose region lies outside it."""
    region = recorded.annotation.region
    try:
        return not region or bool(clip(region, *message_size(recorded.image)))
    except ImageError:
        return False
