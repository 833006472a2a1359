"""The classifier node: names what the camera sees, with whichever version is live."""

import array
import json
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from std_msgs.msg import String
from vision_msgs.msg import LabelInfo, VisionClass, VisionInfo

from ebll_ros.errors import EbllError
from ebll_ros.images.decode import unpacked
from ebll_ros.msg import ModelStatus, RobotStatus
from ebll_ros.nodes.classifier.find_action import FindAction
from ebll_ros.nodes.classifier.requests import RequestContext
from ebll_ros.nodes.classifier.stream import RecentFrame, Stream, recognition_message
from ebll_ros.nodes.classifier.track_service import TrackService
from ebll_ros.nodes.common.base import Base, Health, run
from ebll_ros.nodes.common.camera import camera_names
from ebll_ros.nodes.common.messages import image_message
from ebll_ros.nodes.common.threaded import LATCHED, Pool, cause_of, printable
from ebll_ros.perception.live_model import LiveModel
from ebll_ros.perception.perception import Observation, Perception, Searching
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.perception.view_change import last_change
from ebll_ros.settings.nodes import CameraSettings
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.sources.label_messages import region_of, stamp_of
from ebll_ros.srv import ClassifyImage, GetRecentFeatures, GetRecentFrames, PrepareModel

log = logging.getLogger(__name__)
_SHORT_ANSWER_SECONDS = 0.02
_IDLE_SECONDS = 0.004
_COMMIT_SECONDS = 0.3
_RATE_REPORTS = 5


class Classifier(Base):
    def __init__(self) -> None:
        super().__init__("classifier")
        of = self.settings.of
        self._live = LiveModel(self.store, of(EngineSettings), lambda: of(AnswerSettings))
        self._fault = ""
        self._frame_waits = threading.Event()
        self._engine_in_use = threading.Lock()
        self._answered_at = 0.0
        self._answer_seconds = math.inf
        self._streams = {
            name: Stream(self, name, self._on_frame) for name in camera_names(of(CameraSettings))
        }
        self._requests = RequestContext(
            self._streams, self._recognizer, lambda: of(AnswerSettings), self._engine_in_use
        )
        self._label_info = self.create_publisher(LabelInfo, "label_info", LATCHED)
        self._vision_info = self.create_publisher(VisionInfo, "vision_info", LATCHED)
        self._status = self.create_publisher(RobotStatus, "classifier_status", 1)
        self._answer_counts: deque[tuple[float, int]] = deque(maxlen=_RATE_REPORTS)
        self.every(1.0, self._publish_status)

        self._answer_settings = self.create_publisher(String, "answer_settings", LATCHED)
        self.settings.on_change.append(self._publish_answer_settings)
        self._publish_answer_settings()

        self._loader = Pool(1, "loader")
        follow = self.coalesced_task(self._loader, self._load_model)
        # The store's pointer says what is live. This message only saves waiting for the timer.
        self.create_subscription(ModelStatus, "model_status", lambda _: follow(), LATCHED)
        self.every(1.0, follow)
        self.call_soon(follow)
        self.serve(PrepareModel, "prepare_model", self._prepare, self._loader)
        self.serve(ClassifyImage, "classify_image", self._classify, Pool(1, "classify"))
        self.serve(GetRecentFrames, "recent_frames", self._recent_frames)
        recent = Pool(1, "recent")
        self.serve(GetRecentFrames, "matching_frames", self._matching_frames, recent)
        self.serve(GetRecentFeatures, "recent_features", self._recent_features, recent)
        TrackService(self, self._requests)
        self._find = FindAction(self, self._requests)
        threading.Thread(target=self._serve_frames, name="serving", daemon=True).start()

    def close(self) -> None:
        self._find.close()
        self._live.close()
        self._engine_in_use.acquire(timeout=2)

    def health(self) -> Iterator[Health]:
        current = self._live.current
        fault = self._model_fault()
        if current:
            values = {"version": current.version.number, "engine": current.engine.name}
            # The console and `ebll classify` read this, to decode pictures as the network does.
            values["pixel_range"] = json.dumps(current.pixel_range or [])
            yield Health("model", fault, values, grave=True)
        else:
            yield Health("model", fault or "No model is loaded yet.", {}, grave=bool(fault))
        for stream in self._streams.values():
            yield stream.health()

    def _recognizer(self) -> Recognizer:
        if current := self._live.current:
            return current
        raise EbllError(f"No model is loaded yet. {self._fault}".strip())

    def _model_fault(self) -> str:
        return " ".join([self._fault, *self._live.faults]).strip()

    def _publish_status(self) -> None:
        now = time.monotonic()
        answered = sum(each.answered for each in self._streams.values())
        self._answer_counts.append((now, answered))
        since, before = self._answer_counts[0]
        status = RobotStatus(fault=printable(self._model_fault()))
        status.rate = (answered - before) / max(now - since, 1.0)
        if current := self._live.current:
            status.version = current.version.number
            status.engine = current.engine.name
        self._status.publish(status)

    def _publish_answer_settings(self) -> None:
        """The manager's gate judges a new version with the settings that it will be served with."""
        self._answer_settings.publish(
            String(data=self.settings.of(AnswerSettings).model_dump_json())
        )

    def _on_frame(self, stream: Stream) -> None:
        """Answer here, on the executor's thread, if answers are short and no frames are piling up.

        That saves a handover between threads. Otherwise the serving thread answers, and the
        executor stays free to replace a waiting frame with a newer one.
        """
        is_idle = time.monotonic() - self._answered_at > _IDLE_SECONDS
        is_short = self._answer_seconds < _SHORT_ANSWER_SECONDS
        if is_idle and is_short and self._engine_in_use.acquire(blocking=False):
            try:
                self._answer(stream)
            finally:
                self._engine_in_use.release()
        else:
            self._frame_waits.set()

    def _serve_frames(self) -> None:
        while self._frame_waits.wait():
            self._frame_waits.clear()
            for stream in self._streams.values():
                with self._engine_in_use:
                    start = time.monotonic()
                    self._answer(stream)
                self._requests.give_way(time.monotonic() - start)

    def _answer(self, stream: Stream) -> None:
        start = time.monotonic()
        if stream.answer(self._live.current):
            self._answered_at = time.monotonic()
            self._answer_seconds = self._answered_at - start

    def _load_model(self) -> None:
        try:
            swapped = self._live.follow()
        except Exception as error:
            self._fault = cause_of(error)
            raise
        self._fault = ""
        if swapped and self._live.current:
            self._announce(self._live.current)
            self.call_soon(self._publish_status)

    def _announce(self, current: Recognizer) -> None:
        for fault in self._live.faults:
            log.error("%s", fault)
        manifest = current.version.manifest
        header = self.header()
        labels = manifest.catalog.labels
        log.info("Serving version %d, with %d labels.", manifest.number, len(labels))
        # vision_msgs has 16 bits for an ID. Results name their label, so nothing depends on it.
        classes = [VisionClass(class_id=i, class_name=labels[i]) for i in labels if i < 2**16]
        self._label_info.publish(LabelInfo(header=header, class_map=classes))
        self._vision_info.publish(
            VisionInfo(
                header=header,
                method=printable(f"ebll_ros {manifest.architecture.backbone}"),
                database_location=self._label_info.topic_name,
                database_version=self._live.swaps,
            )
        )

    def _prepare(self, request: Any, response: Any) -> None:
        if not self.store.exists() or request.store_id != self.store.id:
            raise EbllError(f"The classifier reads {self.store.path}, which is another store.")
        self._live.prepare(request.version)
        self._loader.submit(self._await_commit, request.version)

    def _await_commit(self, number: int) -> None:
        """The manager moves the pointer within moments, sooner than it can publish that it has."""
        deadline = time.monotonic() + _COMMIT_SECONDS
        while self.store.pointer().live != number and time.monotonic() < deadline:
            time.sleep(0.003)
        self._load_model()

    def _classify(self, request: Any, response: Any) -> None:
        arrived = time.monotonic()
        current = self._recognizer()
        is_compressed = request.compressed.data and not request.image.data
        image = request.compressed if is_compressed else request.image
        settings = self.settings.of(AnswerSettings).model_copy(update={"task": request.task})
        # Decoded here, so that the cameras' frames do not wait for it.
        decoded = unpacked(image, current.pixel_range)
        response.message = decoded.warning
        observation = Observation(decoded, region=region_of(request.region))
        with self._requests.model(current, settings) as model:
            answer = Perception().process(observation, model, searching=Searching.IF_UNKNOWN).answer
        response.recognition = recognition_message(
            answer, image.header, current, request.task, arrived
        )

    def _recent_frames(self, request: Any, response: Any) -> None:
        response.images = [image_message(x.pixels, x.header) for x in self._recent(request)]

    def _matching_frames(self, request: Any, response: Any) -> None:
        """Only those since the view last changed, which show what the newest one shows."""
        recent = self._recent(request)
        # Features of another network cannot be compared.
        frames = [each for each in recent if each.network == recent[-1].network]
        frames = frames[last_change(np.stack([each.features for each in frames])) :]
        response.images = [
            image_message(x.pixels if x.scene is None else x.scene, x.header) for x in frames
        ]
        response.message = (
            f"{len(frames)} of the last {len(recent)} frames show what the newest one shows, and "
            "only those are used."
        )

    def _recent(self, request: Any) -> list[RecentFrame]:
        frames = list(self._requests.stream(request.camera).recent)
        until = request.until.sec * 10**9 + request.until.nanosec
        if until:
            frames = [each for each in frames if stamp_of(each.header) <= until]
        if not frames:
            raise EbllError("The classifier holds no frame from that time (recent_frames).")
        return frames[-request.frames :]

    def _recent_features(self, request: Any, response: Any) -> None:
        recent = (each for stream in self._streams.values() for each in list(stream.recent))
        held = {each.checksum: each for each in recent if each.network == request.network}
        found = {i: held[key] for i, key in enumerate(request.checksums) if key in held}
        response.found = list(found)
        features = b"".join(each.features.tobytes() for each in found.values())
        response.features = array.array("f", features)
        response.exact = all("fp32" in each.engine for each in found.values())


def main() -> None:
    run(Classifier)
