"""The manager node: judges each candidate, and alone decides which version is live."""

import json
import logging
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
from std_msgs.msg import String

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.version_reports import stored_report
from ebll_ros.limits import LOW_DISK_MB
from ebll_ros.msg import JobStatus, ModelStatus, TaskAccuracy
from ebll_ros.nodes.common.base import Base, Health, run
from ebll_ros.nodes.common.classifier_client import ClassifierClient
from ebll_ros.nodes.common.fast_dds import see_every_topic
from ebll_ros.nodes.common.messages import accuracy_message, label_entries, version_message
from ebll_ros.nodes.common.threaded import LATCHED, Pool, printable, within
from ebll_ros.nodes.manager.cameras import Cameras
from ebll_ros.nodes.manager.fleet import FleetServer
from ebll_ros.nodes.manager.lesson_preview import LessonPreview
from ebll_ros.nodes.manager.mistake_services import MistakeServices
from ebll_ros.nodes.manager.report_services import ReportServices
from ebll_ros.nodes.manager.submission_service import SubmissionService
from ebll_ros.nodes.manager.version_services import VersionServices
from ebll_ros.priority import lower_thread_priority
from ebll_ros.readout.statistics import Floats
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.lessons import RegistrySettings
from ebll_ros.settings.nodes import FleetSettings
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.srv import GetRecentFeatures
from ebll_ros.store.files import DamagedError, UnreadableError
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
            {"promotion": self.settings.of(RegistrySettings).promotion, **self.settings.given},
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
        serves_fleet = self.settings.of(FleetSettings).serve_fleet
        self._fleet = FleetServer(self, self._registry, self._using_store) if serves_fleet else None

        self._scoring = Pool(1, "scoring", lower_thread_priority)
        background = Pool(1, "housekeeping")
        self._tidy = self.coalesced_task(background, self._score_and_prune)
        ahead = self._registry.background
        self._work_ahead = [
            self.coalesced_task(Pool(1, "ahead"), partial(self._prepare_quick_version, work))
            for work in (ahead.learn_ahead, ahead.check_ahead)
        ]
        self.call_soon(lambda: background.submit(self._open))
        self.every(_RETRY_SECONDS, self.coalesced_task(background, self._retry_unreadable))
        self.create_subscription(JobStatus, "job_status", self._on_job, 1)
        self.create_subscription(String, "answer_settings", self._on_answer_settings, LATCHED)
        self._preview = LessonPreview(self, self._registry.background)
        SubmissionService(self, self._registry, self._using_store, self._tidy)
        VersionServices(self, self._registry, self._using_store)
        cameras = Cameras(self)
        MistakeServices(self, self._registry, cameras, self._using_store)
        ReportServices(self, cameras, self._registry.finder, self._served_settings)

    def health(self) -> Iterator[Health]:
        values: dict[str, object] = {"version": self._writer.pointer.live}
        faults = list(self._writer.faults)
        if pruning_error := self._registry.housekeeper.error:
            faults.append(pruning_error)
        try:
            free = shutil.disk_usage(self.store.path).free // 10**6
            values["free_mb"] = free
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
            for failure, record in (
                ("promotion is not recorded in the store", self._registry.remember_promotion),
                ("pixel_range is not set", self._registry.adopt_pixel_range),
            ):
                try:
                    record()
                except EbllError as error:
                    self._warnings.append(f"{failure}. {error}")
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

    def _on_answer_settings(self, message: Any) -> None:
        self._classifier_settings = DecisionSettings.pick(json.loads(message.data))

    def _served_settings(self) -> DecisionSettings:
        """The classifier's latest. Until one has been heard, this node's own parameters."""
        return self._classifier_settings or self.settings.of(DecisionSettings)

    def _score_and_prune(self) -> None:
        if self._fleet:
            self._fleet.await_deliveries()
        self._scoring.submit(self._registry.background.score_holdout).result()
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
            for start in self._work_ahead:
                start()
            if self._opened.is_set():
                self._preview.update(status.job_id)

    def _prepare_quick_version(self, work: Callable[[str], None]) -> None:
        if self._opened.is_set():
            work(self._collecting)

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
        pointer = self._writer.pointer
        faults = self._writer.faults
        if (pointer, faults) == self._published:
            return
        for fault in faults:
            log.error("%s", fault)
        header = self.header()
        live = self._registry.shared.version(pointer.live)
        newest = self._registry.shared.newest()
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
    see_every_topic()
    run(Manager, crosses_links=True)
