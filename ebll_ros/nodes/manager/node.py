"""The manager node: judges each candidate, and alone decides which version is live."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.survey import stored_report
from ebll_ros.limits import LOW_DISK_MB
from ebll_ros.msg import JobStatus, ModelStatus, TaskAccuracy
from ebll_ros.nodes.common.base import Base, Health, run
from ebll_ros.nodes.common.messages import accuracy_message, label_entries, version_message
from ebll_ros.nodes.common.threaded import LATCHED, Pool, printable, within
from ebll_ros.nodes.manager.report_services import ReportServices
from ebll_ros.nodes.manager.version_services import VersionServices
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.srv import PrepareModel, SubmitCandidate
from ebll_ros.store.files import DamagedError
from ebll_ros.store.writer import Writer

log = logging.getLogger(__name__)

_PREPARE_SECONDS = 900


class _AbsentError(Exception):
    pass


class Manager(Base):
    def __init__(self) -> None:
        super().__init__("manager")
        domain = int(os.environ.get("ROS_DOMAIN_ID") or 0)
        self._writer = Writer(self.store, self.get_namespace(), domain)
        self._registry = ModelRegistry(self._writer, self.settings.given, self._prepare)
        self._classifier = self.create_client(PrepareModel, "prepare_model")
        self._status = self.create_publisher(ModelStatus, "model_status", LATCHED)
        self._accuracy = self.create_publisher(TaskAccuracy, "task_accuracy", LATCHED)
        self._published: object = None
        self._warnings: list[str] = []
        self._collecting = ""

        # Everything that changes the store runs on this one thread, in order.
        self._pool = Pool(1, "keeper")
        self._tidy = self.coalesced_task(self._pool, self._registry.tidy)
        self._anticipate = self.coalesced_task(self._pool, self._embed_ahead)
        self.call_soon(lambda: self._pool.submit(self._open))
        self._offer(SubmitCandidate, "submit_candidate", self._submit)
        self.create_subscription(JobStatus, "job_status", self._on_job, 1)
        VersionServices(self, self._registry, self._offer)
        ReportServices(self)

    def health(self) -> Iterator[Health]:
        values: dict[str, object] = {"version": self._writer.pointer.live}
        faults = list(self._writer.faults)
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
            if ignored := self._registry.fixed_settings():
                self._warnings.append(ignored)
                log.warning("%s", ignored)
            self._publish()
            self._registry.tidy()
        except Exception as error:
            self.fail(error)

    def _offer(self, kind: Any, name: str, handler: Callable[[Any, Any], None]) -> None:
        """Serve on the keeper's thread, and publish whatever that changed."""

        def serve(request: Any, response: Any) -> None:
            try:
                handler(request, response)
            except DamagedError:
                # It may be the live version that has been damaged since it was opened.
                with suppress(EbllError):
                    self._writer.recover()
                raise
            finally:
                self._publish()

        self.serve(kind, name, serve, self._pool)

    def _submit(self, request: Any, response: Any) -> None:
        if request.store_id != self.store.id:
            raise EbllError(f"The manager keeps {self.store.path}, which is another store.")
        decision = self._registry.submit(request.job_id, request.method)
        manifest = self.store.version(decision.version).manifest
        response.version = version_message(manifest, self._writer.pointer.live)
        response.warnings = list(decision.warnings)

    def _prepare(self, number: int) -> None:
        """With no classifier the version goes live anyway: one that starts reads the pointer."""
        in_time = within(_PREPARE_SECONDS, "The classifier did not load the version in time.")

        def check() -> None:
            in_time()
            if not self._classifier.service_is_ready():
                raise _AbsentError

        request = PrepareModel.Request(store_id=self.store.id, version=number)
        with suppress(_AbsentError):
            response = self.call(self._classifier, request, check, again=5)
            if not response.success:
                raise EbllError(f"The classifier cannot load version {number}. {response.message}")

    def _on_job(self, status: Any) -> None:
        if status.state == JobStatus.COLLECTING and status.job_id.isalnum():
            self._collecting = status.job_id
            self._anticipate()

    def _embed_ahead(self) -> None:
        self._registry.anticipate(self._collecting)

    def _publish(self) -> None:
        pointer, faults = self._writer.pointer, self._writer.faults
        if (pointer, faults) == self._published:
            return
        for fault in faults:
            log.error("%s", fault)
        live, header = self.store.version(pointer.live), self.header()
        *_, newest = self.store.manifests()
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
