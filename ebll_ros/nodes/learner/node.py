"""The learner node: turns requests into jobs, and publishes how they go."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from std_msgs.msg import Bool
from std_srvs.srv import SetBool

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Annotation
from ebll_ros.jobs.job import Code, Job, JobError, Request, State, Status, code_of
from ebll_ros.jobs.scheduler import JobScheduler, check_request
from ebll_ros.msg import JobStatus
from ebll_ros.nodes.common.base import Base, Health, run
from ebll_ros.nodes.common.capture import Capture, recent_frames, sources_of
from ebll_ros.nodes.common.data_folders import confined
from ebll_ros.nodes.common.failures import failure_of
from ebll_ros.nodes.common.label_topic import LabelTopic
from ebll_ros.nodes.common.messages import job_message
from ebll_ros.nodes.common.robot_capture import RobotCapture
from ebll_ros.nodes.common.robots import Robots
from ebll_ros.nodes.common.threaded import JOB_STATUS, LATCHED, Pool
from ebll_ros.nodes.learner.label_topic_teacher import LabelTopicTeacher
from ebll_ros.nodes.learner.teach_action import TeachAction
from ebll_ros.registry.decision import Decision
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.settings.nodes import FolderSettings, FollowSettings
from ebll_ros.sources.annotated.dataset import name_of
from ebll_ros.sources.label_messages import condition_of, region_of
from ebll_ros.srv import CancelJob, Correct, GetRecentFrames, LearnTask, SubmitCandidate
from ebll_ros.store.catalog import clean_name

log = logging.getLogger(__name__)
_GOAL_SECONDS = 1
"""How long a shutdown waits for the results of aborted goals to be sent."""


class Learner(Base):
    def __init__(self) -> None:
        super().__init__("learner")
        self._scheduler = JobScheduler(
            self.store, lambda: self.settings.given, self._submit, self._on_job
        )
        self._status = self.create_publisher(JobStatus, "job_status", JOB_STATUS)
        self._paused = self.create_publisher(Bool, "training_paused", LATCHED)
        self._paused.publish(Bool(data=self._scheduler.restore_pause()))
        self._manager = self.create_client(SubmitCandidate, "submit_candidate")
        self._classifier = self.create_client(GetRecentFrames, "matching_frames")
        self._label_topic = LabelTopic(self)
        self._robots = Robots(self)
        self._captures: list[Capture | RobotCapture] = []
        self._failure = ""
        self._logged: dict[str, set[str]] = {}
        if self.settings.of(FollowSettings).follow_labels:
            LabelTopicTeacher(self, self._label_topic, self._scheduler.start)

        # One thread, so that requests join their task in the order in which they came.
        pool = Pool(1, "requests")
        self.serve(LearnTask, "learn_task", self._service_for(self._begin), pool)
        self.serve(Correct, "correct", self._service_for(self._correct), pool)
        self.serve(CancelJob, "cancel_job", self._cancel)
        self.serve(SetBool, "pause_training", self._pause)
        self._action = TeachAction(self, pool, self._learn)
        self._scheduler.resume()

    def close(self) -> None:
        self._scheduler.close()
        self.call_soon(self._action.close).result()
        deadline = time.monotonic() + _GOAL_SECONDS
        while self._action.has_goals() and time.monotonic() < deadline:
            time.sleep(0.02)

    def health(self) -> Iterator[Health]:
        values = {
            "jobs": len(self._scheduler.jobs()),
            "paused": self._scheduler.training_queue.paused.is_set(),
        }
        yield Health("jobs", self._failure, values)

    def refuse(self, name: str, error: Exception, response: Any) -> None:
        super().refuse(name, error, response)
        if hasattr(response, "error_code"):
            response.error_code = int(code_of(error))

    def _service_for(
        self, start: Callable[[Any], tuple[Job, int, str]]
    ) -> Callable[[Any, Any], None]:
        """`start` also gives a remark for the response."""

        def handler(request: Any, response: Any) -> None:
            job, response.request, remark = start(request)
            response.job_id = job.status.job_id
            response.message = f"Job {response.job_id} has begun. {remark}Follow it on job_status."

        return handler

    def _begin(self, message: Any) -> tuple[Job, int, str]:
        remark = "" if self.store.exists() else "It waits for the manager to create the store. "
        if remark and not message.source:
            remark += "The camera is recorded from now on, so hold the object in view. "
        job, number = self._learn(message)
        return job, number, remark

    def _learn(self, message: Any) -> tuple[Job, int]:
        """Start or join a job, for a LearnTask request or a Teach goal."""
        if message.source and not (message.task or message.label or message.background):
            message.task = name_of(confined(message.source, self.settings.of(FolderSettings)))
        annotation = replace(
            _annotation(message),
            region=region_of(message.region),
            condition=condition_of(message.condition),
        )
        request = Request(annotation.task, None, annotation.label, message.method, message.frames)
        check_request(request, self.settings.given)
        named = annotation.label or annotation.background
        if message.source:
            # Imported on first use, since the bag library would slow the node's start.
            from ebll_ros.jobs.requests import from_source

            if len(message.image_topics) > 1:
                raise EbllError("A bag is read from one image topic at a time.")
            path = confined(message.source, self.settings.of(FolderSettings))
            topic = "".join(message.image_topics)
            request = from_source(
                path,
                topic,
                task=annotation.task,
                label=annotation.label,
                annotation=annotation,
                store=self.store,
            )
            request = replace(request, method=message.method, wanted=message.frames)
        elif (
            named
            or self._label_topic.has_publisher()
            or not self._scheduler.open_job(annotation.task)
        ):
            capture = self.call_soon(
                lambda: self._capture(message.image_topics, annotation)
            ).result()
            request = replace(
                request,
                frames=capture.frames,
                wanted=message.frames or (self.settings.of(LessonSettings).frames if named else 0),
                video=True,
                skipped=capture.frames.skipped,
                release=capture.release,
                recorded=capture.frames.recorded,
            )
        try:
            return self._scheduler.start(replace(request, more_follow=message.more_labels_follow))
        except Exception:
            request.release()
            raise

    def _capture(self, topics: list[str], annotation: Annotation) -> Capture | RobotCapture:
        self._captures = [each for each in self._captures if not each.frames.closed]
        cameras = self._robots.cameras_for(topics)
        for topic in cameras.full_topics() if cameras else sources_of(self, topics):
            if any(topic in each.topics for each in self._captures):
                raise JobError(
                    Code.BUSY, f"A lesson is still collecting from {topic}. Wait, or cancel it."
                )
        settings = self.settings.of(LessonSettings)
        self._captures.append(
            RobotCapture(self, cameras, annotation, settings)
            if cameras
            else Capture(self, self._label_topic, topics, annotation, settings.frame_timeout)
        )
        return self._captures[-1]

    def _correct(self, message: Any) -> tuple[Job, int, str]:
        if not message.background:
            clean_name(message.label, "label")
        annotation = _annotation(message)
        settings = self.settings.of(LessonSettings)
        count = message.frames or settings.frames
        until = message.until
        if cameras := self._robots.cameras_for([message.camera] if message.camera else []):
            capture = RobotCapture(self, cameras, annotation, settings, count, until)
            frames = list(filter(None, capture))
        else:
            request = GetRecentFrames.Request(camera=message.camera, frames=count, until=until)
            frames = recent_frames(self, self._classifier, request, annotation)
        used = frames[0].warning
        if len(frames) < settings.min_frames <= count:
            raise JobError(
                Code.TOO_FEW_FRAMES,
                f"{used} A label needs {settings.min_frames} (min_frames): hold the object in "
                "view for longer.",
            )
        if len(frames) == count:
            frames = [replace(frame, warning="") for frame in frames]
        lesson = Request(annotation.task, frames, annotation.label, wanted=len(frames))
        job, number = self._scheduler.start(lesson)
        return job, number, f"{used} "

    def _cancel(self, request: Any, response: Any) -> None:
        count = self._scheduler.cancel(request.job_id, "Cancelled on request.")
        response.message = f"Cancelling {count} {'job' if count == 1 else 'jobs'}."

    def _pause(self, request: Any, response: Any) -> None:
        self._scheduler.pause(request.data)
        self._paused.publish(Bool(data=request.data))
        response.message = "Training is paused." if request.data else "Training goes on."

    def _submit(self, job: str, method: str, check: Callable[[], None]) -> Decision:
        def waiting() -> None:
            check()
            if not self._manager.service_is_ready():
                self.warn_throttled("Waiting for the manager", f"it has to score job {job}.")

        request = SubmitCandidate.Request(store_id=self.store.id, job_id=job, method=method)
        response = self.call(self._manager, request, waiting, again=5)
        if not response.success:
            raise failure_of(response.warnings, response.message)
        entry = response.version
        warnings = tuple(response.warnings)
        return Decision(entry.version, entry.accepted, entry.live, entry.reason, warnings)

    def _on_job(self, status: Status) -> None:
        self.call_soon(lambda: self._publish(status))

    def _publish(self, status: Status) -> None:
        self._status.publish(job_message(status, self.header()))
        self._action.publish(status)
        logged = self._logged.setdefault(status.job_id, {""})
        # During training, the message changes only in its time left.
        message = "" if status.state == State.TRAINING else status.message
        for text in (*status.warnings, message):
            if text not in logged:
                logged.add(text)
                good = text == status.message and not status.error_code
                level = logging.INFO if good else logging.WARNING
                log.log(level, "Task %r, job %s: %s", status.task, status.job_id, text)
        if status.ended:
            del self._logged[status.job_id]
            failed = status.error_code not in (Code.NONE, Code.CANCELLED)
            self._failure = f"The last job failed. {status.message}" if failed else ""


def _annotation(message: Any) -> Annotation:
    """The checked label and task of a request."""
    # A label of spaces is a mistake, and not a wish to follow the label topic.
    label = clean_name(message.label, "label") if message.label and not message.background else ""
    task = message.task or label or ("background" if message.background else "")
    if not task:
        raise EbllError("The label is empty, and so is the task: give at least one a name.")
    return Annotation(label, clean_name(task, "task"), background=message.background)


def main() -> None:
    run(Learner)
