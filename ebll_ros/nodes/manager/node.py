"""The manager node: judges each candidate, and alone decides which version is live."""

import json
import logging
import os
import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from std_msgs.msg import String

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.version_reports import stored_report
from ebll_ros.limits import LOW_DISK_MB, MAX_QUEUED_JOBS
from ebll_ros.msg import JobStatus, ModelStatus, TaskAccuracy
from ebll_ros.nodes.common.base import Base, Health, run
from ebll_ros.nodes.common.classifier_client import ClassifierClient
from ebll_ros.nodes.common.failures import failure_word
from ebll_ros.nodes.common.messages import accuracy_message, label_entries, version_message
from ebll_ros.nodes.common.threaded import LATCHED, Pool, printable, within
from ebll_ros.nodes.manager.fleet import FleetServer
from ebll_ros.nodes.manager.lesson_preview import LessonPreview
from ebll_ros.nodes.manager.report_services import ReportServices
from ebll_ros.nodes.manager.version_services import VersionServices
from ebll_ros.readout.statistics import Floats
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.nodes import FleetSettings
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.srv import GetRecentFeatures, SubmitCandidate
from ebll_ros.store.files import DamagedError, StoreError, UnreadableError
from ebll_ros.store.spool import Spool
from ebll_ros.store.writer import Writer

log = logging.getLogger(__name__)

_FEATURE_SECONDS = 0.3
_RETRY_SECONDS = 10


class Manager(Base):
    def __init__(self) -> None:
        super().__init__("manager")
        domain = int(os.environ.get("ROS_DOMAIN_ID") or 0)
        self._writer = Writer(self.store, self.get_namespace(), domain)
        self._registry = ModelRegistry(
            self._writer,
            self.settings.given,
            ClassifierClient(self).prepare,
            self._served_settings,
            background_scoring=True,
            classifier_features=self._recent_features,
        )
        self._features = self.create_client(GetRecentFeatures, "recent_features")
        self._status = self.create_publisher(ModelStatus, "model_status", LATCHED)
        self._accuracy = self.create_publisher(TaskAccuracy, "task_accuracy", LATCHED)
        self._published: object = None
        self._publishing = threading.Lock()
        self._opened = threading.Event()
        self._warnings: list[str] = []
        self._collecting = ""
        self._classifier_settings: DecisionSettings | None = None
        self._submissions: dict[tuple[str, str, int], Future[tuple[Any, list[str]]]] = {}
        self._decided: dict[tuple[str, str], tuple[Any, list[str]]] = {}
        serves_fleet = self.settings.of(FleetSettings).serve_fleet
        self._fleet = FleetServer(self, self._registry) if serves_fleet else None

        # Each job's candidate gets a thread of its own, so that none waits for another's scoring.
        self._submission_pool = Pool(2 * MAX_QUEUED_JOBS, "submission")
        background = Pool(1, "housekeeping")
        self._tidy = self.coalesced_task(background, self._score_and_prune)
        self._work_ahead = self.coalesced_task(Pool(1, "embedding"), self._prepare_quick_version)
        self.call_soon(lambda: background.submit(self._open))
        self.every(_RETRY_SECONDS, self.coalesced_task(background, self._retry_unreadable))
        self.serve_async(SubmitCandidate, "submit_candidate", self._on_submission)
        self.create_subscription(JobStatus, "job_status", self._on_job, 1)
        self.create_subscription(String, "answer_settings", self._on_answer_settings, LATCHED)
        self._preview = LessonPreview(self, self._registry)
        VersionServices(self, self._registry, self._using_store)
        ReportServices(self, self._served_settings)

    def health(self) -> Iterator[Health]:
        values: dict[str, object] = {"version": self._writer.pointer.live}
        faults = [*self._writer.faults, *filter(None, [self._registry.pruning_error])]
        try:
            values["free_mb"] = free = shutil.disk_usage(self.store.path).free // 10**6
            if free < LOW_DISK_MB:
                faults.append(f"Only {free} MB of the disk are free.")
        except OSError as error:
            faults.append(f"The store cannot be reached: {error.strerror}.")
        yield Health("store", " ".join(faults), values, grave=bool(self._writer.faults))

    def _open(self) -> None:
        try:
            if not self.store.exists():
                log.info("Creating the store %s.", self.store.path)
            self._registry.create()
            # If the live version cannot be read, the owner still needs this node to roll back.
            with suppress(UnreadableError):
                if ignored := self._registry.fixed_settings():
                    self._warnings.append(ignored)
                    log.warning("%s", ignored)
            try:
                self._registry.adopt_pixel_range()
            except EbllError as error:
                self._warnings.append(f"pixel_range is not set. {error}")
                log.warning("%s", self._warnings[-1])
            self._opened.set()
            self._publish()
        except Exception as error:
            self.fail(error)

    @contextmanager
    def _using_store(self) -> Iterator[None]:
        """Around each request: waits until the store exists, and publishes what has changed."""
        self._opened.wait()
        try:
            yield
        except (DamagedError, UnreadableError):
            # It may be the live version that has gone bad since it was opened.
            with suppress(EbllError):
                self._registry.recover()
            raise
        finally:
            self._publish()

    async def _on_submission(self, request: Any, response: Any) -> None:
        """The learner repeats its request while it waits. A repeat shares the first one's work."""
        try:
            response.version, response.warnings = await self._shared_submission(request)
        except StoreError as error:
            response.warnings = [failure_word(error)]
            raise
        finally:
            self._tidy()

    async def _shared_submission(self, request: Any) -> Any:
        # Each batch of an open task gets a quick version of its own.
        batches = Spool(self.store, request.job_id).batches() if request.job_id.isalnum() else []
        if not batches and (request.job_id, request.method) in self._decided:
            # The job had its response and ended while this repeat was on its way.
            return self._decided[request.job_id, request.method]
        key = request.job_id, request.method, max(batches, default=0)
        if key not in self._submissions or self._submissions[key].done():
            self._submissions[key] = self._submission_pool.submit(self._submit, request)
        work = self._submissions[key]
        try:
            decided = (key[:2], await self.result_of(work))
            self._decided = dict([*self._decided.items(), decided][-MAX_QUEUED_JOBS:])
            return decided[1]
        finally:
            if self._submissions.get(key) is work:
                del self._submissions[key]

    def _submit(self, request: Any) -> tuple[Any, list[str]]:
        with self._using_store():
            if request.store_id != self.store.id:
                raise EbllError(f"The manager keeps {self.store.path}, which is another store.")
            decision = self._registry.submit(request.job_id, request.method)
            entry = version_message(self.store.version(decision.version).manifest, 0)
            entry.live = decision.live
            return entry, list(decision.warnings)

    def _on_answer_settings(self, message: Any) -> None:
        self._classifier_settings = DecisionSettings.pick(json.loads(message.data))

    def _served_settings(self) -> DecisionSettings:
        """The classifier's latest. Until one has been heard, this node's own parameters."""
        return self._classifier_settings or self.settings.of(DecisionSettings)

    def _score_and_prune(self) -> None:
        if self._fleet:
            self._fleet.await_deliveries()
        self._registry.score_holdout()
        self._registry.tidy()

    def _recent_features(
        self, network: str, checksums: list[str]
    ) -> tuple[dict[int, Floats], bool]:
        """Whatever the classifier cannot give at once, the manager computes itself."""
        if self._features.service_is_ready():
            request = GetRecentFeatures.Request(network=network, checksums=checksums)
            with suppress(EbllError):
                reply = self.call(self._features, request, within(_FEATURE_SECONDS, "No reply."))
                if reply.found:
                    rows = np.array(reply.features, np.float32).reshape(len(reply.found), -1)
                    return dict(zip(reply.found, rows, strict=True)), reply.exact
        return {}, True

    def _on_job(self, status: Any) -> None:
        if status.state == JobStatus.COLLECTING and status.job_id.isalnum():
            self._collecting = status.job_id
            self._work_ahead()
            if self._opened.is_set():
                self._preview.update(status.job_id)

    def _prepare_quick_version(self) -> None:
        if self._opened.is_set():
            self._registry.work_ahead(self._collecting)

    def _publish(self) -> None:
        if self._fleet:
            self._fleet.release()
        with self._publishing:
            try:
                self._publish_if_changed()
            except UnreadableError as error:
                self.warn_throttled("model_status", error)

    def _retry_unreadable(self) -> None:
        """Catch up on the repairs and the messages that a read error has held back."""
        if self._opened.is_set():
            if self._writer.unreadable:
                self._registry.recover()
            self._publish()

    def _publish_if_changed(self) -> None:
        pointer, faults = self._writer.pointer, self._writer.faults
        if (pointer, faults) == self._published:
            return
        for fault in faults:
            log.error("%s", fault)
        live, header = self.store.version(pointer.live), self.header()
        newest = self._registry.newest()
        architecture = live.manifest.architecture
        self._status.publish(
            ModelStatus(
                header=header,
                store_id=self.store.id,
                store_path=printable(str(self.store.path)),
                version=pointer.live,
                staged_version=pointer.staged,
                swaps=pointer.swaps,
                rollbacks=pointer.rollbacks,
                backbone=architecture.backbone,
                image_size=architecture.image_size,
                labels=label_entries(live.model),
                tasks=live.manifest.catalog.task_names(),
                newest=version_message(newest, pointer.live),
                warnings=[printable(each) for each in (*faults, *self._warnings)],
            )
        )
        self._accuracy.publish(accuracy_message(stored_report(live), self.store.id, header))
        self._published = (pointer, faults)
        self._tidy()


def main() -> None:
    run(Manager)
