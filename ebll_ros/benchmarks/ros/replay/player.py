"""Decides when each frame of a bag is sent: on time, or as soon as nothing can be lost."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
from math import inf
from typing import Any

from ebll_ros.benchmarks.ros.replay.camera import BagCamera
from ebll_ros.benchmarks.ros.replay.cues import IGNORED, Cue, End, Playback, fault_of
from ebll_ros.benchmarks.ros.replay.records import Lesson, Shown
from ebll_ros.benchmarks.ros.replay.trace import Trace
from ebll_ros.errors import EbllError
from ebll_ros.images.decode import message_size
from ebll_ros.images.errors import ImageError
from ebll_ros.images.preprocess import clip
from ebll_ros.msg import JobStatus
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.capture import DEPTH

_PATIENCE = 120
_START_PATIENCE = 900
_SLICE = 0.25
_AHEAD_FRAMES, _AHEAD_BYTES = DEPTH - 5, 128 * 2**20
"""How far a lossless lesson runs ahead of the learner: less than its queues hold."""
_HELD_LABELS = 16
_LOSSLESS_HOLD_GAP = 0.2
_PROBES = 5


class Player:
    """For one thread. `check` raises if the nodes are known to be gone."""

    def __init__(
        self,
        ros: Connection,
        playback: Playback,
        compressed: bool,
        labelled: bool,
        check: Callable[[], None],
    ) -> None:
        self._ros, self._playback, self._check = ros, playback, check
        self.trace = Trace(ros)
        self._camera = BagCamera(ros, self.trace, compressed, labelled, playback.clock)
        self._lesson: Lesson | None = None
        self._views: dict[str, Cue] = {}
        self._due = self._sent = 0.0
        self._gap = inf
        self._resumes = False

    def connect(self, image: Any, teaches: bool) -> None:
        """Wait until a model answers, and each node hears all that it has to."""
        trace, camera = self.trace, self._camera
        self._await(lambda: trace.models, "the manager", _START_PATIENCE)
        if labels := camera.labels:
            self._await(lambda: self._hears("learner", labels.topic_name), "the learner")
            self._await(lambda: self._hears("manager", "recognition"), "the manager to listen")
        if teaches:
            what = "the learner to take images. It needs follow_labels"
            self._await(lambda: self._hears("learner", camera.images.topic_name), what)
        # Several answers, since the other nodes may connect a moment after the classifier.
        for _ in range(round(_PATIENCE / _SLICE)):
            self._check()
            camera.probe(image)
            time.sleep(_SLICE)
            if trace.heard >= _PROBES:
                return
            health = trace.health.get("camera")
            if health and not trace.heard and int(value_of(health, "failed")) >= _PROBES:
                break
        raise EbllError(f"The classifier does not answer. {self._complaint()}".strip())

    def play(self, cue: Cue | End) -> None:
        if isinstance(cue, End):
            self._end_lesson()
            return
        if not self._playback.lossless:
            # A pause that was recorded as time to learn has been waited out already.
            self._pace(min(cue.gap, self._gap) if self._resumes else cue.gap)
        self._resumes, self._gap = False, cue.gap
        if cue.annotation.role == "teach":
            self._teach(cue)
        else:
            self._let_learner_catch_up(0)
            self._answered(self._camera.show(cue, cue.annotation), cue)

    def finish(self) -> None:
        """Wait for the jobs, and for the last answer if one is to come."""
        for lesson in self.trace.lessons:
            self._await_job(lesson, lambda: time.sleep(_SLICE))
        for _ in range(round(5 / _SLICE)):
            if self.trace.pending:
                time.sleep(_SLICE)

    def _teach(self, cue: Cue) -> None:
        if not self._lesson:
            self._lesson = Lesson(cue.annotation.lesson, time.monotonic())
            self.trace.lessons.append(self._lesson)
        frame = self._camera.show(cue, cue.annotation)
        self._lesson.last_frame = frame.sent
        self._answered(frame, cue)
        if not frame.fault and _has_its_region(cue):
            self._lesson.frames += 1
        if cue.annotation.label in self._views or len(self._views) < _HELD_LABELS:
            self._views[cue.annotation.label] = cue
        self._let_learner_catch_up(min(_AHEAD_FRAMES, _AHEAD_BYTES // (len(cue.image.data) + 1)))

    def _end_lesson(self) -> None:
        """While the job runs, the camera goes on showing each label's last frame."""
        assert self._lesson
        self._let_learner_catch_up(0)
        lesson, views, self._lesson, self._views = self._lesson, self._views, None, {}
        self._camera.end(next(iter(views.values())).annotation.task)
        if not self._playback.wait:
            return
        held = cycle([cue for cue in views.values() if not fault_of(cue.image)])
        usual = (lesson.last_frame - lesson.began) / max(lesson.frames - 1, 1)
        gap = _LOSSLESS_HOLD_GAP if self._playback.lossless else min(usual or self._gap, 1)

        def hold() -> None:
            self._pace(gap)
            if cue := next(held, None):
                self._answered(self._camera.show(cue._replace(gap=gap), IGNORED), cue)

        self._await_job(lesson, hold)
        # The job ends as the manager moves the pointer, a moment before the classifier switches.
        self._await(self.trace.serves_live, "the classifier to switch", meanwhile=hold)
        self._resumes = True

    def _await_job(self, lesson: Lesson, meanwhile: Callable[[], None]) -> None:
        what = f"the learner to begin the task {lesson.task!r}"
        self._await(lambda: lesson.job, what, meanwhile=meanwhile)

        def ended() -> bool:
            if not self._ros.node.count_publishers("job_status"):
                raise EbllError(f"The learner went away during the task {lesson.task!r}.")
            return bool(lesson.ended)

        self._await(ended, "", inf, meanwhile)

    def _pace(self, gap: float) -> None:
        # A player that is held up must not catch up in a burst, and then blame the classifier.
        self._due = max(self._due + gap, self._sent + gap / 2) if self._sent else time.monotonic()
        while (left := self._due - time.monotonic()) > 0:
            time.sleep(min(left, _SLICE))
        self._check()
        self._sent = time.monotonic()

    def _answered(self, frame: Shown, cue: Cue) -> None:
        if self._playback.lossless:
            with suppress(EbllError):
                self._ros.until(lambda: frame.answered, _SLICE, "")
            if not frame.answered:
                frame.fault = fault_of(cue.image)
                self._await(lambda: not frame.dropped, f"an answer to frame {cue.number}")

    def _let_learner_catch_up(self, ahead: int) -> None:
        if self._playback.lossless and (lesson := self._lesson):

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
        patience: float = _PATIENCE,
        meanwhile: Callable[[], None] | None = None,
    ) -> None:
        waited = 0.0
        while not found():
            self._check()
            if waited > patience:
                raise EbllError(f"Waited {patience:g} s for {what}. {self._complaint()}".strip())
            start = time.monotonic()
            if meanwhile:
                meanwhile()
            else:
                with suppress(EbllError):
                    self._ros.until(found, _SLICE, what)
            # Time in which the run was suspended is not the nodes' fault.
            waited += min(time.monotonic() - start, 1)

    def _hears(self, node: str, topic: str) -> bool:
        found = self._ros.node.get_subscriptions_info_by_topic(topic)
        return any(each.node_name == node for each in found)

    def _complaint(self) -> str:
        faults = [each.message for each in self.trace.health.values() if each.message != "OK"]
        return f"The classifier says: {' '.join(faults)}" if faults else ""


def value_of(health: Any, key: str) -> str:
    """From a `DiagnosticStatus`."""
    return next((each.value for each in health.values if each.key == key), "")


def _has_its_region(cue: Cue) -> bool:
    """The learner skips a frame whose region lies outside it."""
    try:
        return not cue.annotation.region or bool(
            clip(cue.annotation.region, *message_size(cue.image))
        )
    except ImageError:
        return False
