"""Teach and ask running nodes from Python."""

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
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from ebll_ros import msg, srv
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.reports.report import Report
from ebll_ros.images.frame import Level, Region, Rgb
from ebll_ros.jobs.job import State, Status
from ebll_ros.nodes.client import replies
from ebll_ros.nodes.client.connection import Connection, ServiceError
from ebll_ros.nodes.client.replies import Change, Recognition, Ticket
from ebll_ros.nodes.common.camera import topic_of
from ebll_ros.nodes.common.messages import (
    image_message,
    level_message,
    region_message,
    time_message,
)
from ebll_ros.nodes.common.threaded import JOB_STATUS, LATCHED, Pool
from ebll_ros.store.catalog import clean_name
from ebll_ros.store.entries import LabelEntry, VersionEntry

__all__ = ["Client", "Ticket"]

P = ParamSpec("P")
T = TypeVar("T")

_JOBS_REMEMBERED = 1000


class Client:
    """Use it as a context manager, or `close` it. Every refusal is an `EbllError`.

    A version of 0 is the live one. Paths lie inside the nodes' `data_folders`.
    `status`, `jobs`, `latest` and `submit` never wait for a node.
    """

    def __init__(
        self,
        namespace: str = "",
        domain_id: int | None = None,
        timeout: float = 10.0,
        ros_args: Sequence[str] = (),
    ) -> None:
        self.ros = Connection(namespace, domain_id, timeout, ros_args)
        self._jobs: dict[str, Status] = {}
        self._model: Any = None
        self._answers: dict[str, tuple[float, Any]] = {}
        self._background = Pool(1, "ebll requests")
        self.ros.subscribe(msg.JobStatus, "job_status", self._on_job, JOB_STATUS)
        self.ros.subscribe(msg.ModelStatus, "model_status", self._on_model, LATCHED)

    def close(self) -> None:
        """Calls that still wait end with an error. Jobs go on."""
        self._background.shutdown(wait=False, cancel_futures=True)
        self.ros.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def submit(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Make any call on another thread, after those submitted before it."""
        return self._background.submit(call, *args, **kwargs)

    def teach(
        self,
        label: str = "",
        *,
        task: str = "",
        background: bool = False,
        method: str = "",
        frames: int = 0,
        image_topics: Sequence[str] = (),
        region: Region | None = None,
        condition: Mapping[str, object] | None = None,
        source: str | Path = "",
        more_labels_follow: bool = False,
    ) -> Ticket:
        """Start a lesson, as `learn_task` does, and return once it is accepted."""
        response = self.ros.call(
            srv.LearnTask,
            "learn_task",
            task=task,
            label=label,
            background=background,
            method=method,
            frames=frames,
            image_topics=list(image_topics),
            region=_region(region),
            condition=_levels(condition),
            source=str(source),
            more_labels_follow=more_labels_follow,
        )
        return Ticket(response.job_id, response.request)

    def correct(
        self,
        label: str = "",
        *,
        background: bool = False,
        task: str = "",
        camera: str = "",
        frames: int = 0,
        until_ns: int = 0,
    ) -> Ticket:
        """Teach the frames just answered, up to the stamp `until_ns`, under the right label."""
        response = self.ros.call(
            srv.Correct,
            "correct",
            label=label,
            background=background,
            task=task,
            camera=camera,
            frames=frames,
            until=time_message(until_ns),
        )
        return Ticket(response.job_id, response.request)

    def status(self, ticket: Ticket) -> Status | None:
        """The latest word of the job, or None before its first."""
        return self._jobs.get(ticket.job_id)

    def jobs(self) -> list[Status]:
        """The latest word of each job that this client has heard of, oldest first."""
        return list(self._jobs.values())

    def wait(
        self,
        ticket: Ticket,
        *,
        trained: bool = True,
        timeout: float = inf,
        watch: Callable[[Status], None] = lambda status: None,
    ) -> Status:
        """Until the job ends or waits for more labels; if not `trained`, until the quick version.

        `watch` is told each change. A job that fails or is cancelled raises a `ServiceError`.
        """
        told, deadline = None, time.monotonic() + timeout
        check = self.ros.watchdog(
            lambda: self.ros.node.count_publishers("job_status") > 0,
            f"The learner has gone. Job {ticket.job_id} goes on if it starts again.",
        )

        def news() -> Status | None:
            check()
            if (status := self.status(ticket)) is not told:
                return status
            if time.monotonic() > deadline:
                raise EbllError(f"Waited {timeout:g} s for job {ticket.job_id}.")
            return None

        while not (told and _has_come(told, ticket.request, trained)):
            watch(told := self.ros.until(news, inf, "the job"))
        if told.error_code:
            raise ServiceError(told.message, told.error_code)
        return told

    def cancel(self, ticket: Ticket | str = "") -> str:
        """The job of that ticket or ID, or all of them. Gives the learner's answer."""
        job_id = ticket.job_id if isinstance(ticket, Ticket) else ticket
        return str(self.ros.call(srv.CancelJob, "cancel_job", job_id=job_id).message)

    def pause(self) -> str:
        """Hold training back. Collection and quick versions go on."""
        return str(self.ros.call(SetBool, "pause_training", data=True).message)

    def resume(self) -> str:
        return str(self.ros.call(SetBool, "pause_training", data=False).message)

    def latest(self, camera: str = "", max_age: float = 1.0) -> Recognition | None:
        """The classifier's newest answer, or None if none came within `max_age` seconds.

        The first call subscribes, so that a client that never asks costs the classifier nothing.
        """
        if camera not in self._answers:
            self._answers[camera] = (-inf, None)
            keep = partial(self._on_answer, camera)
            self.ros.subscribe(msg.Recognition, topic_of(camera, "recognition"), keep, 1)
        heard, message = self._answers[camera]
        fresh = message and time.monotonic() - heard <= max_age
        return replies.recognition_of(message) if fresh else None

    def classify(
        self, image: Rgb | Image | CompressedImage, *, region: Region | None = None, task: str = ""
    ) -> Recognition:
        """The answer to one picture, which is a message or an array of RGB bytes."""
        if isinstance(image, np.ndarray):
            if image.dtype != np.uint8 or image.shape[2:] != (3,):
                raise EbllError(
                    f"Expected height x width x 3 of uint8, not {image.shape} of {image.dtype}."
                )
            image = image_message(image, Header())
        picture = {"compressed" if isinstance(image, CompressedImage) else "image": image}
        response = self.ros.call(
            srv.ClassifyImage, "classify_image", region=_region(region), task=task, **picture
        )
        return replies.recognition_of(response.recognition)

    def model(self) -> Any:
        """The latest `ModelStatus`."""
        return self.ros.until(lambda: self._model, self.ros.timeout, "a manager's model_status")

    def labels(self) -> list[LabelEntry]:
        return list(map(replies.label_of, self.ros.call(srv.ListLabels, "list_labels").labels))

    def versions(self) -> list[VersionEntry]:
        """Oldest first."""
        response = self.ros.call(srv.ListVersions, "list_versions")
        return list(map(replies.version_of, response.versions))

    def rename(self, label: str, new_label: str) -> Change:
        return self._change(srv.RenameLabel, "rename_label", label=label, new_label=new_label)

    def forget(self, label: str) -> Change:
        return self._change(srv.ForgetLabel, "forget_label", label=label)

    def promote(self, version: int = 0) -> Change:
        """Make any version live, even a refused one. Here 0 is the staged one."""
        return self._change(srv.SelectVersion, "promote", version=version)

    def rollback(self, version: int = 0) -> Change:
        """Cancels the jobs in progress. Here 0 is the version that was live before."""
        return self._change(srv.SelectVersion, "rollback", version=version)

    def import_model(self, path: str | Path) -> Change:
        """Put an exported version in place of all that is known."""
        return self._change(srv.ImportModel, "import_model", path=str(path))

    def export_model(
        self,
        path: str | Path,
        *,
        version: int = 0,
        format: Literal["ebll", "onnx"] = "ebll",
        with_holdout: bool = False,
    ) -> Path:
        """Gives the new file's full path on the manager's machine."""
        response = self.ros.call(
            srv.ExportModel,
            "export_model",
            path=str(path),
            version=version,
            format=format,
            with_holdout=with_holdout,
        )
        return Path(response.path)

    def report(
        self, version: int = 0, data: Literal["holdout", "stress", "test"] = "holdout"
    ) -> Report:
        """Accuracy by task and condition."""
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
    ) -> Report:
        """Score a folder, a bag or, with no `source`, the camera. Skipped frames become a note."""
        response = self.ros.call(
            srv.Evaluate,
            "evaluate",
            source=str(source),
            label=label,
            version=version,
            image_topic=image_topic,
            frames=frames,
            region=_region(region),
            condition=_levels(condition),
        )
        report = Report.model_validate_json(response.text)
        skipped = [response.message] if response.message else []
        return report.model_copy(update={"notes": (*skipped, *report.notes)})

    def _change(self, kind: Any, name: str, **fields: Any) -> Change:
        response = self.ros.call(kind, name, **fields)
        return Change(response.version, response.message)

    def _on_model(self, message: Any) -> None:
        self._model = message

    def _on_answer(self, camera: str, message: Any) -> None:
        self._answers[camera] = (time.monotonic(), message)

    def _on_job(self, message: Any) -> None:
        self._jobs[message.job_id] = replies.status_of(message)
        if len(self._jobs) > _JOBS_REMEMBERED:
            del self._jobs[next(iter(self._jobs))]


def _region(region: Region | None) -> Any:
    if region and not all(0 <= value < 2**32 for value in region):
        raise EbllError(f"{tuple(region)} is not a region: it is negative, or too large.")
    # A detector's boxes are often NumPy's integers, which a message refuses.
    return region_message(region and Region(*map(int, region)))


def _levels(condition: Mapping[str, object] | None) -> list[Any]:
    return [
        level_message(Level(clean_name(factor, "factor"), clean_name(str(level), "level")))
        for factor, level in (condition or {}).items()
    ]


def _has_come(status: Status, request: int, trained: bool) -> bool:
    if status.ended or (status.state == State.OPEN and status.request >= request):
        return True
    training = State.QUEUED <= status.state <= State.PAUSED
    return not trained and (training or status.request > request)
