"""The manager's services for reports."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from ebll_ros.evaluation import version_reports
from ebll_ros.evaluation.found_boxes import BoxFinder
from ebll_ros.evaluation.reports.report import Report
from ebll_ros.images.errors import describe_skipped
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.data_folders import confined
from ebll_ros.nodes.common.messages import accuracy_message
from ebll_ros.nodes.common.threaded import Pool, printable
from ebll_ros.nodes.manager.cameras import Cameras
from ebll_ros.nodes.manager.online_accuracy import OnlineAccuracy
from ebll_ros.settings.base import check_names
from ebll_ros.settings.nodes import FolderSettings
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.sources.annotated.scenes import scenes_in
from ebll_ros.sources.label_messages import condition_of, region_of
from ebll_ros.srv import Evaluate, GetReport
from ebll_ros.store.catalog import clean_name
from ebll_ros.store.version import Version

_LIVE_FRAMES = 30


class ReportServices:
    """They run on threads of their own, so that a long evaluation holds up no lesson.

    `served` gives the classifier's present settings, of which reports use the strictness.
    """

    def __init__(
        self,
        node: Base,
        cameras: Cameras,
        finder: BoxFinder,
        served: Callable[[], DecisionSettings],
    ) -> None:
        self._node = node
        self._store = node.store
        self._served = served
        self._cameras = cameras
        self._finder = finder
        self._online_accuracy = OnlineAccuracy(node, cameras.label_topic)
        node.serve(GetReport, "get_report", self._get_report, Pool(2, "report"))
        node.serve(Evaluate, "evaluate", self._evaluate, Pool(1, "evaluate"))

    def _get_report(self, request: Any, response: Any) -> None:
        data = request.data or "holdout"
        check_names([data], ["holdout", "stress", "test"], "data")
        version = self._version(request)
        if data == "test":
            report = self._online_accuracy.report(version.number)
        elif data == "stress":
            report = version_reports.stress_report(self._store, version, self._served().strictness)
        else:
            report = version_reports.holdout_report(
                self._store, version, self._served().strictness, self._finder
            )
        self._fill(request, response, report)

    def _evaluate(self, request: Any, response: Any) -> None:
        version = self._version(request)
        report, marked = None, None
        path = (
            confined(request.source, self._node.settings.of(FolderSettings))
            if request.source
            else None
        )
        if path and not request.label:
            marked = scenes_in(path)
        if not (path and marked and marked.is_all_of(path)):
            report, response.message = self._score_frames(request, version, path)
        if marked:
            scenes = islice(marked.scenes(version.manifest.pixel_range), request.frames or None)
            strictness = self._served().strictness
            report = version_reports.with_boxes(
                report, self._store, version, scenes, request.source, strictness, marked.notes
            )
        assert report
        self._fill(request, response, report)

    def _score_frames(
        self, request: Any, version: Version, path: Path | None
    ) -> tuple[Report, str]:
        """It also says which frames were skipped. With no `path`, they come from a camera."""
        annotation = Annotation(
            label=clean_name(request.label, "label") if request.label else "",
            condition=condition_of(request.condition),
            region=region_of(request.region),
            role="test",
        )
        topic = request.image_topic
        frames: Iterable[Frame]
        warnings: list[str] = []
        with ExitStack() as stack:
            if path:
                # Imported on first use, since the bag library would slow the node's start.
                from ebll_ros.sources.frames import open_source, open_test_source

                source = (
                    open_source(path, topic, annotation.label)
                    if annotation.label
                    else open_test_source(path, topic)
                )
                frames = (
                    replace(each, annotation=each.annotation.with_defaults(annotation))
                    for each in source.frames(version.manifest.pixel_range)
                )
                data = request.source
                skipped = source.skipped
                count = request.frames or None
                warnings = source.warnings
            else:
                capture = stack.enter_context(self._cameras.capture(topic, annotation))
                frames = filter(None, capture.frames)
                skipped = capture.frames.skipped
                data = min(capture.topics)
                count = request.frames or _LIVE_FRAMES
            frames = islice(frames, count)
            report = version_reports.evaluate(
                self._store, version, frames, data, self._served().strictness
            )
        return report, printable(" ".join([*warnings, *describe_skipped(skipped)]))

    def _version(self, request: Any) -> Version:
        """Also checks the format, before any long work."""
        check_names([request.format or "json"], version_reports.FORMS, "format")
        _ = self._store.id
        return self._store.version(request.version or self._store.pointer().live)

    def _fill(self, request: Any, response: Any, report: Report) -> None:
        response.accuracy = accuracy_message(report, self._store.id, self._node.header())
        response.text = version_reports.FORMS[request.format or "json"](report)
