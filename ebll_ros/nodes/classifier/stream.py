"""One camera in the classifier: its newest frame in, its answers out."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import median
from typing import Any

from sensor_msgs.msg import Image
from vision_msgs.msg import (
    Classification,
    Detection2DArray,
    ObjectHypothesis,
    ObjectHypothesisWithPose,
)

from ebll_ros.images.decode import unpacked
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.images.raw import DecodedImage
from ebll_ros.msg import Guess, Recognition
from ebll_ros.nodes.classifier.objects import ObjectTopics
from ebll_ros.nodes.common.base import Base, Health
from ebll_ros.nodes.common.camera import Camera, SyncedFrame, topic_of
from ebll_ros.nodes.common.messages import image_message
from ebll_ros.nodes.common.threaded import cause_of
from ebll_ros.perception.decoder import NOTHING, Answer
from ebll_ros.perception.overlay import overlaid
from ebll_ros.perception.pipeline import Results, recognise
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.perception.search import Detection
from ebll_ros.perception.smoothing import Smoother
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.nodes import CameraSettings, RegionSettings, StreamSettings
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.files import digest_of

MOST_BOXES = 32
_SILENT_SECONDS = 5
# Deeper than one, so that a frame is dropped here, where it is counted, and not inside DDS.
_DEPTH = 5


@dataclass
class RecentFrame:
    """The network's input and output for a frame, and the `network` and `engine` that made it."""

    header: Any
    pixels: Rgb
    features: Floats
    network: str
    engine: str

    @cached_property
    def checksum(self) -> str:
        return digest_of(self.pixels.tobytes())


def recognition_message(
    answer: Answer, header: Any, recognizer: Recognizer | None, task: str, arrived: float
) -> Recognition:
    return Recognition(
        header=header,
        guesses=[Guess(label_id=i, label=name, score=score) for i, name, score in answer.guesses],
        known=answer.known,
        familiarity=answer.familiarity,
        task=task,
        store_id=recognizer.store_id if recognizer else "",
        version=recognizer.version.number if recognizer else 0,
        latency=time.monotonic() - arrived,
    )


def _hypotheses(answer: Answer) -> list[ObjectHypothesis]:
    guesses = answer.guesses if answer.known else []
    return [ObjectHypothesis(class_id=guess.label, score=guess.score) for guess in guesses]


class Stream:
    """Calls `ready` on the executor's thread for each new frame. One thread at a time answers."""

    def __init__(self, node: Base, name: str, ready: Callable[["Stream"], None]) -> None:
        self._node, self._name, self._ready = node, name, ready
        self._newest: deque[SyncedFrame] = deque(maxlen=1)
        self._smoother = Smoother()
        self._counts: Counter[str] = Counter(received=0, answered=0, dropped=0, failed=0)
        self._latencies: deque[float] = deque(maxlen=100)
        self._fault = self._warning = ""
        self.recent: deque[RecentFrame] = deque()
        """Oldest first."""
        cameras = node.settings.of(CameraSettings)

        def publisher(kind: Any, topic: str, depth: int = 10) -> Any:
            return node.create_publisher(kind, topic_of(name, topic), depth)

        self._classification = publisher(Classification, "classification")
        self._recognition = publisher(Recognition, "recognition")
        self._debug = publisher(Image, "debug_image", 1)
        if cameras.use_detections:
            self._labelled = publisher(Detection2DArray, "labelled_detections")
        self._objects = ObjectTopics(node, name, cameras)
        self._camera = Camera(node, name, cameras, _DEPTH, self._offer)

    @property
    def answered(self) -> int:
        return self._counts["answered"]

    def answer(self, recognizer: Recognizer | None) -> bool:
        """Answer the newest frame, if one is waiting. Says whether one was."""
        if not self._newest:
            return False
        synced = self._newest.pop()
        try:
            self._answer(synced, recognizer)
        except Exception as error:
            self._counts["failed"] += 1
            self._fault = cause_of(error)
            self._node.warn_throttled(self._camera.topic, error)
        else:
            self._counts["answered"] += 1
            self._fault = ""
            if self._warning:
                self._node.warn_throttled(f"Frames from {self._camera.topic}", self._warning)
        return True

    def health(self) -> Health:
        fault = self._fault or self._warning or self._objects.fault
        if time.monotonic() - self._camera.passed > _SILENT_SECONDS:
            fault = self._camera.why_silent()
            self._node.warn_throttled(f"No images from {self._camera.topic}", fault)
        latency = f"{1000 * median(list(self._latencies)):.1f}" if self._latencies else ""
        values = {"camera": self._name, **self._counts, "latency_ms": latency}
        return Health(self._camera.topic, fault, values)

    def _offer(self, synced: SyncedFrame) -> None:
        self._counts["received"] += 1
        self._counts["dropped"] += len(self._newest)
        self._newest.append(synced)
        self._ready(self)

    def _answer(self, synced: SyncedFrame, recognizer: Recognizer | None) -> None:
        of, header = self._node.settings.of, synced.image.header
        settings, stream = of(AnswerSettings), of(StreamSettings)
        boxes = dict([*synced.boxes().items()][:MOST_BOXES]) if synced.detections else {}
        fixed = of(RegionSettings).region
        view = Region(*fixed) if fixed else None
        regions = [*boxes.values()] if synced.detections else [view]
        answers, results = [NOTHING] * len(regions), None
        pixel_range = recognizer.version.manifest.pixel_range if recognizer else None
        image = cache(lambda: unpacked(synced.image, pixel_range))
        self._warning = synced.warning
        if recognizer and regions:
            self._warning = image().warning or synced.warning
            results = recognise(image(), recognizer.engine, recognizer.decoder(settings), regions)
            answers = results.answers
        answer = answers[0] if answers else NOTHING
        if stream.smoothing:
            source = (recognizer and recognizer.version.number, settings)
            answer = self._smoother.smoothed(answer, synced.arrived, stream.smoothing, source)
        self._classification.publish(Classification(header=header, results=_hypotheses(answer)))
        recognition = recognition_message(answer, header, recognizer, settings.task, synced.arrived)
        self._recognition.publish(recognition)
        self._latencies.append(recognition.latency)
        if synced.detections:
            self._publish_labelled(synced.detections, dict(zip(boxes, answers, strict=True)))
        if recognizer and results:
            pixels, features = results.inputs[0].copy(), results.features[0]
            engine = recognizer.engine.name
            self.recent.append(RecentFrame(header, pixels, features, recognizer.network, engine))
        while len(self.recent) > stream.recent_frames:
            self.recent.popleft()
        is_watched, found = self._debug.get_subscription_count(), []
        if self._objects.are_wanted() or (is_watched and not synced.detections):
            # With a detector, the results so far are of its crops, and not of the whole view.
            found = self._find(
                synced, image, recognizer, view, None if synced.detections else results
            )
        if is_watched:
            shown = [*zip(regions, [answer, *answers[1:]], strict=False)]
            drawn = overlaid(image().owned_rgb(), [*shown, *(each[:2] for each in found)])
            self._debug.publish(image_message(drawn, header))

    def _find(
        self,
        synced: SyncedFrame,
        image: Callable[[], DecodedImage],
        recognizer: Recognizer | None,
        view: Region | None,
        results: Results | None,
    ) -> list[Detection]:
        if not recognizer:
            return self._objects.publish(synced, [], {})
        decoder = recognizer.decoder(self._node.settings.of(AnswerSettings))
        (search,) = (results or recognise(image(), recognizer.engine, decoder, [view])).searches
        labels = recognizer.version.manifest.catalog.labels
        return self._objects.publish(synced, search.candidates(), labels)

    def _publish_labelled(self, detections: Any, answers: dict[int, Answer]) -> None:
        for index, detection in enumerate(detections.detections):
            # A detector's pose is the object's, whatever it is called.
            pose = (detection.results or [ObjectHypothesisWithPose()])[0].pose
            detection.results = [
                ObjectHypothesisWithPose(hypothesis=hypothesis, pose=pose)
                for hypothesis in _hypotheses(answers.get(index, NOTHING))
            ]
        self._labelled.publish(detections)
