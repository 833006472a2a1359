"""The learner node: turns requests into jobs, and publishes how they go."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from std_msgs.msg import Bool
from std_srvs.srv import SetBool

from ebll_ros.errors import EbllError
from ebll_ros.images.aim import check_aimed_lesson
from ebll_ros.images.frame import Aim, Annotation
from ebll_ros.images.preprocess import check_region
from ebll_ros.jobs.aiming import Aiming
from ebll_ros.jobs.job import Code, Job, JobError, Request, State, Status, code_of
from ebll_ros.jobs.scheduler import JobScheduler, check_request
from ebll_ros.msg import JobStatus
from ebll_ros.nodes.common.base import Base, Health, run
from ebll_ros.nodes.common.capture import Capture, sources_of
from ebll_ros.nodes.common.data_folders import confined
from ebll_ros.nodes.common.failures import failure_of
from ebll_ros.nodes.common.fast_dds import see_every_topic
from ebll_ros.nodes.common.label_topic import LabelTopic
from ebll_ros.nodes.common.messages import job_message
from ebll_ros.nodes.common.robot_capture import RobotCapture
from ebll_ros.nodes.common.robots import Robots
from ebll_ros.nodes.common.threaded import JOB_STATUS, LATCHED, Pool
from ebll_ros.nodes.learner.corrections import Corrections
from ebll_ros.nodes.learner.label_topic_teacher import LabelTopicTeacher
from ebll_ros.nodes.learner.teach_action import TeachAction
from ebll_ros.nodes.learner.tracks import Tracked, aim_of, camera_of, tracked
from ebll_ros.registry.decision import Decision
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.settings.nodes import FolderSettings, FollowSettings
from ebll_ros.sources.annotated.dataset import name_of
from ebll_ros.sources.label_messages import condition_of, region_of
from ebll_ros.srv import CancelJob, Correct, CutOut, LearnTask, SubmitCandidate
from ebll_ros.store.catalog import Catalog, check_distinct, clean_name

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
        self._label_topic = LabelTopic(self)
        self._robots = Robots(self)
        self._corrections = Corrections(self, self._label_topic, self._robots)
        self._captures: list[Capture | RobotCapture] = []
        self._failure = ""
        self._logged: dict[str, set[str]] = {}
        if self.settings.of(FollowSettings).follow_labels:
            LabelTopicTeacher(self, self._label_topic, self._scheduler.start)

        # One thread, so that requests join their task in the order in which they came.
        pool = Pool(1, "requests")
        self.serve(LearnTask, "learn_task", self._service_for(self._begin), pool)
        self.serve(Correct, "correct", self._service_for(self._correct), pool)
        self.serve(CutOut, "cut_out", self._corrections.cut_out, pool)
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
        check_region(annotation.region)
        self._check_label(annotation.label, message.distinct)
        aim, start = aim_of(message), None
        if aim:
            check_aimed_lesson(annotation, bool(message.source), aim)
            if len(message.image_topics) > 1:
                raise EbllError("An object is aimed at in one camera, so give one image topic.")
            if aim.track:
                start = self._tracked(message.image_topics, aim.track, annotation)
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
                wanted=message.frames,
                annotation=annotation,
                store=self.store,
            )
            request = replace(request, method=message.method)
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
        if aim:
            request = self._aimed(request, aim, start, is_live=not message.source)
        request = replace(
            request, more_follow=message.more_labels_follow, distinct=message.distinct
        )
        try:
            return self._scheduler.start(request)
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
        self._check_label(annotation.label, message.distinct)
        frames, remark = self._corrections.of(message, annotation)
        lesson = Request(
            annotation.task, frames, annotation.label, wanted=len(frames), distinct=message.distinct
        )
        job, number = self._scheduler.start(lesson)
        return job, number, f"{remark} "

    def _check_label(self, label: str, distinct: bool) -> None:
        """Before any frame is collected, since someone is holding the object."""
        if label:
            exists = self.store.exists()
            staged = self.store.version(self.store.pointer().staged) if exists else None
            known = staged.manifest.catalog if staged else Catalog()
            known.taught(label, [label])
            if not distinct:
                check_distinct([label], known.labels.values())

    def _aimed(self, request: Request, aim: Aim, start: Tracked | None, is_live: bool) -> Request:
        patience = self.settings.of(LessonSettings).frame_timeout if is_live else math.inf
        if start:
            return Aiming(self.store).request(request, start.aim, start.frame, patience)
        return Aiming(self.store).request(request, aim, None, patience)

    def _tracked(self, topics: list[str], track: int, annotation: Annotation) -> Tracked | None:
        if cameras := self._robots.cameras_for(topics):
            return tracked(self, cameras.robot, camera_of(cameras.topics[0]), track, annotation)
        ((camera, other_topic),) = sources_of(self, topics).values()
        if other_topic:
            raise EbllError(f"{other_topic} is none of the classifier's cameras, so has no tracks.")
        return tracked(self, "", camera, track, annotation)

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
    see_every_topic()
    run(Learner, crosses_links=True)
