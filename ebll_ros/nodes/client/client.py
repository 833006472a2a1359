"""The Python client: teach objects, classify images and manage versions on running nodes."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

import numpy as np
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Bool, Header
from std_srvs.srv import SetBool

from ebll_ros import msg, srv
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.reports.report import Report
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.jobs.job import State, Status
from ebll_ros.nodes.client import replies
from ebll_ros.nodes.client.connection import Connection, ServiceError
from ebll_ros.nodes.client.fields import levels_field, on_robot, region_field
from ebll_ros.nodes.client.finding import FindingCalls
from ebll_ros.nodes.client.replies import Change, Recognition, RobotEntry, Ticket
from ebll_ros.nodes.client.teaching import TeachingCalls
from ebll_ros.nodes.client.versions import VersionCalls
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.nodes.common.messages import (
    image_message,
)
from ebll_ros.nodes.common.threaded import JOB_STATUS, LATCHED, Pool

__all__ = ["Client", "Ticket"]

P = ParamSpec("P")
T = TypeVar("T")

_MAX_JOBS = 1000


class Client(TeachingCalls, FindingCalls, VersionCalls):
    """A connection to the nodes in one namespace. Use it as a context manager, or `close` it.

    A call that fails or is refused raises `EbllError`. Version 0 means the live version, unless a
    method says otherwise. Paths must lie inside the nodes' `data_folders`. `status`, `jobs`,
    `latest` and `submit` never wait for a node. Other calls raise after `timeout` seconds without
    a response, or after `work_timeout` if they go to the manager or name a source.
    """

    def __init__(
        self,
        namespace: str = "",
        domain_id: int | None = None,
        timeout: float = 10.0,
        ros_args: Sequence[str] = (),
        work_timeout: float = 3600.0,
    ) -> None:
        self.ros = Connection(namespace, domain_id, timeout, ros_args, work_timeout)
        self._jobs: dict[str, Status] = {}
        self._model: Any = None
        self._fleet: Any = None
        self._paused = False
        self._answers: dict[str, tuple[float, Any]] = {}
        self._background = Pool(1, "ebll requests")
        self.ros.subscribe(msg.JobStatus, "job_status", self._on_job, JOB_STATUS)
        self.ros.subscribe(msg.ModelStatus, "model_status", self._on_model, LATCHED)
        self.ros.subscribe(msg.FleetStatus, "fleet_status", self._on_fleet, LATCHED)
        self.ros.subscribe(Bool, "training_paused", self._on_pause, LATCHED)

    def close(self) -> None:
        """Disconnect. Calls that are still waiting raise an error; jobs on the nodes continue."""
        self._background.shutdown(wait=False, cancel_futures=True)
        self.ros.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def submit(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Run `call` on a background thread, in order of submission, and return its future."""
        return self._background.submit(call, *args, **kwargs)

    def status(self, ticket: Ticket) -> Status | None:
        """Return the job's latest status, or None if none has arrived yet."""
        return self._jobs.get(ticket.job_id)

    def jobs(self) -> list[Status]:
        """Return the latest status of each job that this client has seen, oldest first."""
        return list(self._jobs.values())

    def wait(
        self,
        ticket: Ticket,
        *,
        trained: bool = True,
        timeout: float = inf,
        watch: Callable[[Status], None] = lambda status: None,
    ) -> Status:
        """Block until the job ends or waits for more labels, and return its status.

        With `trained=False`, return as soon as the quick version is made. `watch` is called with
        each new status. A job that fails or is cancelled raises a `ServiceError`.
        """
        reported = None
        deadline = time.monotonic() + timeout
        check = self.ros.watchdog(
            lambda: self.ros.node.count_publishers("job_status") > 0,
            f"The learner has gone. Job {ticket.job_id} goes on if it starts again.",
        )

        def changed_status() -> Status | None:
            check()
            status = self.status(ticket)
            if status is not reported:
                return status
            if time.monotonic() > deadline:
                raise EbllError(f"Waited {timeout:g} s for job {ticket.job_id}.")
            return None

        while not (reported and _wait_is_over(reported, ticket.request, trained)):
            reported = self.ros.until(changed_status, inf, "the job")
            watch(reported)
        if reported.error_code:
            raise ServiceError(reported.message, reported.error_code)
        return reported

    def cancel(self, ticket: Ticket | str = "") -> str:
        """Cancel the job with this ticket or ID, or all jobs, and return the learner's message."""
        job_id = ticket.job_id if isinstance(ticket, Ticket) else ticket
        return str(self.ros.call(srv.CancelJob, "cancel_job", at_once=True, job_id=job_id).message)

    def pause(self) -> str:
        """Pause training. Frames are still collected, and quick versions are still made."""
        return str(self.ros.call(SetBool, "pause_training", at_once=True, data=True).message)

    def resume(self) -> str:
        """Resume paused training."""
        return str(self.ros.call(SetBool, "pause_training", at_once=True, data=False).message)

    def paused(self) -> bool:
        """Return whether training is paused, as the learner last said. It never waits."""
        return self._paused

    def latest(self, camera: str = "", max_age: float = 1.0, robot: str = "") -> Recognition | None:
        """Return the classifier's newest result, or None if none came within `max_age` seconds.

        The subscription is made on the first call, so a client that never calls this adds no load
        to the classifier.
        """
        camera = on_robot(robot, camera)
        if camera not in self._answers:
            self._answers[camera] = (-inf, None)
            on_answer = partial(self._on_answer, camera)
            self.ros.subscribe(msg.Recognition, topic_of(camera, "recognition"), on_answer, 1)
        received_at, message = self._answers[camera]
        fresh = message and time.monotonic() - received_at <= max_age
        return replies.recognition_of(message) if fresh else None

    def classify(
        self,
        image: Rgb | Image | CompressedImage,
        *,
        region: Region | None = None,
        task: str = "",
        robot: str = "",
    ) -> Recognition:
        """Classify one image, given as a message or as a height x width x 3 uint8 RGB array."""
        if isinstance(image, np.ndarray):
            if image.dtype != np.uint8 or image.shape[2:] != (3,):
                raise EbllError(
                    f"Expected height x width x 3 of uint8, not {image.shape} of {image.dtype}."
                )
            image = image_message(image, Header())
        image_field = {"compressed" if isinstance(image, CompressedImage) else "image": image}
        service = on_robot(robot, "classify_image")
        response = self.ros.call(
            srv.ClassifyImage,
            service,
            at_once=True,
            region=region_field(region),
            task=task,
            **image_field,
        )
        return replies.recognition_of(response.recognition)

    def model(self) -> Any:
        """Return the latest `ModelStatus` message, waiting for the first if necessary."""
        return self.ros.until(lambda: self._model, self.ros.timeout, "a manager's model_status")

    def reject(
        self,
        label: str = "",
        *,
        region: Region | None = None,
        source: str | Path = "",
        image_topic: str = "",
        robot: str = "",
    ) -> Change:
        """Teach that what lies in `region`, or in the whole frame, is not `label`.

        With no label, it is none of the taught objects. With no `source`, the camera shows it.
        """
        fields = {"source": str(source), "image_topic": on_robot(robot, image_topic)}
        return self._change(
            srv.Reject, "reject", label=label, region=region_field(region), **fields
        )

    def keep_scenes(self, source: str | Path = "", remove: Sequence[str] = ()) -> list[str]:
        """Add the marked scenes in a folder to those that the gate checks, or remove some.

        Returns the names of all that are kept.
        """
        response = self.ros.call(
            srv.KeepScenes, "keep_scenes", source=str(source), remove=list(remove)
        )
        return list(response.scenes)

    def keep_view(
        self, boxes: Sequence[tuple[str, Region]], *, image_topic: str = "", robot: str = ""
    ) -> list[str]:
        """As `keep_scenes`, for the camera's next frame. `boxes` are all of its taught objects."""
        response = self.ros.call(
            srv.KeepScenes,
            "keep_scenes",
            from_camera=True,
            labels=[label for label, _ in boxes],
            boxes=[region_field(box) for _, box in boxes],
            image_topic=on_robot(robot, image_topic),
        )
        return list(response.scenes)

    def robots(self) -> list[RobotEntry]:
        """List the robots of the fleet, waiting for the manager's first list if necessary."""
        what = "fleet_status, which a manager publishes if workstation.launch.py started it"
        status = self.ros.until(lambda: self._fleet, self.ros.timeout, what)
        return list(map(replies.robot_of, status.robots))

    def set_canaries(self, robots: Sequence[str]) -> str:
        """Choose the robots that get each trained version before `promote` gives it to all."""
        return str(self.ros.call(srv.SetCanaries, "set_canaries", robots=list(robots)).message)

    def report(
        self, version: int = 0, data: Literal["holdout", "stress", "test"] = "holdout"
    ) -> Report:
        """Return a version's accuracy by task and condition."""
        response = self.ros.call(srv.GetReport, "get_report", version=version, data=data)
        return Report.model_validate_json(response.text)

    def evaluate(
        self,
        source: str | Path = "",
        *,
        label: str = "",
        version: int = 0,
        image_topic: str = "",
        frames: int = 0,
        region: Region | None = None,
        condition: Mapping[str, object] | None = None,
        robot: str = "",
    ) -> Report:
        """Score a version on a folder, a bag or (with no `source`) the camera, without learning.

        Frames that had to be skipped are listed in the report's notes.
        """
        response = self.ros.call(
            srv.Evaluate,
            "evaluate",
            source=str(source),
            label=label,
            version=version,
            image_topic=on_robot(robot, image_topic),
            frames=frames,
            region=region_field(region),
            condition=levels_field(condition),
        )
        report = Report.model_validate_json(response.text)
        skipped = [response.message] if response.message else []
        return report.model_copy(update={"notes": (*skipped, *report.notes)})

    def _on_model(self, message: Any) -> None:
        self._model = message

    def _on_pause(self, message: Any) -> None:
        self._paused = message.data

    def _on_fleet(self, message: Any) -> None:
        self._fleet = message

    def _on_answer(self, camera: str, message: Any) -> None:
        self._answers[camera] = (time.monotonic(), message)

    def _on_job(self, message: Any) -> None:
        self._jobs[message.job_id] = replies.status_of(message)
        if len(self._jobs) > _MAX_JOBS:
            del self._jobs[next(iter(self._jobs))]


def _wait_is_over(status: Status, request: int, trained: bool) -> bool:
    """Return whether the job has got as far as `Client.wait` is waiting for."""
    if status.ended or (status.state == State.OPEN and status.request >= request):
        return True
    training = State.QUEUED <= status.state <= State.PAUSED
    return not trained and (training or status.request > request)
