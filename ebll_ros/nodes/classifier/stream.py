"""One camera in the classifier: its newest frame in, its answers out."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from statistics import median
from typing import Any

from sensor_msgs.msg import Image
from vision_msgs.msg import (
    Classification,
    Detection2DArray,
    ObjectHypothesis,
    ObjectHypothesisWithPose,
)

from ebll_ros.errors import EbllError
from ebll_ros.images.decode import decode
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.images.png import SCENE_SIDE, scene_sized
from ebll_ros.msg import Guess, Recognition
from ebll_ros.nodes.classifier.camera_depth import CameraDepth
from ebll_ros.nodes.classifier.last_seen import LastSeen, Seen
from ebll_ros.nodes.classifier.objects import ObjectTopics
from ebll_ros.nodes.common.base import Base, Health
from ebll_ros.nodes.common.camera import Camera, SyncedFrame, topic_of
from ebll_ros.nodes.common.messages import image_message
from ebll_ros.nodes.common.threaded import cause_of
from ebll_ros.perception.decoder import NOTHING, Answer
from ebll_ros.perception.detection import Detection
from ebll_ros.perception.main_object import FirstPass
from ebll_ros.perception.overlay import overlaid
from ebll_ros.perception.perception import LoadedModel, Observation, Perception, Result, Searching
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.nodes import CameraSettings, RegionSettings, StreamSettings
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.files import digest_of

MOST_BOXES = 32
_SCENE_EVERY = 8
"""While objects are searched for, one in so many recent frames keeps its `scene`."""
_LATE_SECONDS, _SHARE_WHEN_LATE = 0.005, 0.4
"""If a frame has waited so long, the search gives up time, so that the next is not dropped."""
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
    scene: Rgb | None = None
    """The same view with more pixels, in which a correction can find a small thing again."""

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


def _debug_picture(observation: Observation, result: Result, objects: list[Detection]) -> Rgb:
    # The first region shows the smoothed answer, as it was published.
    answers = [result.answer, *result.answers[1:]]
    shown = list(zip(observation.regions, answers, strict=False))
    shown += [(each.region, each.answer) for each in objects]
    return overlaid(decode(observation.image, observation.pixel_range), shown)


class Stream:
    """Calls `ready` on the executor's thread for each new frame. One thread at a time answers."""

    def __init__(self, node: Base, name: str, ready: Callable[["Stream"], None]) -> None:
        self._node = node
        self._name = name
        self._ready = ready
        self._newest: deque[SyncedFrame] = deque(maxlen=1)
        self._perception = Perception()
        self._counts: Counter[str] = Counter(received=0, answered=0, dropped=0, failed=0)
        self._latencies: deque[float] = deque(maxlen=100)
        self._fault = self._warning = ""
        self.recent: deque[RecentFrame] = deque()
        """Oldest first."""
        self.latest: SyncedFrame | None = None
        # What a program was told in answer to a request must outlast the many tracks of the topics.
        self._on_topics, self._on_request = LastSeen(), LastSeen()
        cameras = node.settings.of(CameraSettings)
        self.depth = CameraDepth(node, name, cameras) if cameras.use_depth else None
        self._camera_count = max(len(cameras.cameras), 1)

        def publisher(kind: Any, topic: str, depth: int = 10) -> Any:
            return node.create_publisher(kind, topic_of(name, topic), depth)

        self._classification = publisher(Classification, "classification")
        self._recognition = publisher(Recognition, "recognition")
        self._debug = publisher(Image, "debug_image", 1)
        if cameras.use_detections:
            self._labelled = publisher(Detection2DArray, "labelled_detections")
        self._objects = ObjectTopics(node, name, self.depth)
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

    def why_silent(self) -> str:
        return self._camera.why_silent()

    def observation(self, synced: SyncedFrame, recognizer: Recognizer | None) -> Observation:
        """Without any detector's boxes."""
        region = self._node.settings.of(RegionSettings).region
        return Observation(
            synced.image,
            time=synced.arrived,
            region=Region(*region) if region else None,
            pixel_range=recognizer.pixel_range if recognizer else None,
        )

    def identify(
        self, synced: SyncedFrame, objects: list[Detection], model: LoadedModel
    ) -> list[Detection]:
        """Give the topics' IDs to the objects of another search. No frame may be in `answer`."""
        objects = self._perception.identify(objects, synced.arrived, model)
        self._on_request.add(synced.image, objects)
        return objects

    def last_seen(self, track: int) -> Seen | None:
        seen = (each.get(track) for each in (self._on_topics, self._on_request))
        return max(filter(None, seen), key=lambda each: each.time, default=None)

    def _offer(self, synced: SyncedFrame) -> None:
        if self.depth:
            self.depth.follow_time(synced.image.header)
        self.latest = synced
        self._counts["received"] += 1
        self._counts["dropped"] += len(self._newest)
        self._newest.append(synced)
        self._ready(self)

    def _answer(self, synced: SyncedFrame, recognizer: Recognizer | None) -> None:
        of = self._node.settings.of
        settings = of(AnswerSettings)
        header = synced.image.header
        boxes = dict(islice(synced.boxes().items(), MOST_BOXES)) if synced.detections else {}
        observation = self.observation(synced, recognizer)
        if synced.detections:
            observation.boxes = list(boxes.values())
        model = recognizer.model(settings) if recognizer else None
        stream = of(StreamSettings)
        search_share = stream.search_cpu_share / self._camera_count
        finds_unknown = self._objects.are_unknown_wanted()
        if finds_unknown:
            search_share /= 2
        waited = time.monotonic() - synced.arrived
        if waited > _LATE_SECONDS:
            search_share *= _SHARE_WHEN_LATE
        is_watched = self._debug.get_subscription_count() > 0
        # With a detector, the picture shows its boxes, and is no reason to search for others.
        finds_objects = self._objects.are_wanted() or (is_watched and not synced.detections)
        searching = Searching.ALWAYS if finds_objects else Searching.NEVER

        def publish(answer: Answer) -> None:
            self._classification.publish(Classification(header=header, results=_hypotheses(answer)))
            recognition = recognition_message(
                answer, header, recognizer, settings.task, synced.arrived
            )
            self._recognition.publish(recognition)
            self._latencies.append(recognition.latency)

        # Objects that have only moved are published before the network runs.
        followed = None
        if finds_objects and model:
            followed = self._perception.follow(observation, model, waited)
        if followed:
            self._objects.publish(synced.image, followed[1])
            publish(followed[0])
        result = self._perception.process(
            observation, model, stream.smoothing, search_share, searching
        )
        if not followed:
            publish(result.answer)
        if synced.detections:
            self._publish_labelled(synced.detections, dict(zip(boxes, result.answers, strict=True)))
        self._warning = synced.warning
        if recognizer and result.classified:
            self._warning = observation.pyramid.warning or synced.warning
            self._remember(header, result.classified[0].first_pass, recognizer)
        while len(self.recent) > stream.recent_frames:
            self.recent.popleft()

        objects = followed[1] if followed else result.objects if finds_objects else []
        if finds_objects:
            if not followed:
                self._objects.publish(synced.image, objects)
            self._keep_scene(header, result)
            self._on_topics.add(synced.image, objects)
        if finds_unknown:
            self._publish_unknown(synced.image, result)
        if is_watched:
            self._debug.publish(image_message(_debug_picture(observation, result, objects), header))

    def _publish_unknown(self, image: Any, result: Result) -> None:
        try:
            unknown = result.unknown_objects
        except EbllError as error:
            self._warning = str(error)
            return
        self._on_topics.add(image, unknown)
        self._objects.publish_unknown(image.header, unknown)

    def _remember(self, header: Any, first_pass: FirstPass, recognizer: Recognizer) -> None:
        # A copy, so that the rest of the batch can be freed.
        pixels = first_pass.pixels.copy()
        network, engine = recognizer.network, recognizer.engine.name
        self.recent.append(RecentFrame(header, pixels, first_pass.features, network, engine))

    def _keep_scene(self, header: Any, result: Result) -> None:
        is_due = not self.answered % _SCENE_EVERY
        if is_due and self.recent and self.recent[-1].header is header:
            main = result.classified[0]
            self.recent[-1].scene = scene_sized(main.pyramid.shrunk(SCENE_SIDE))

    def _publish_labelled(self, detections: Any, answers: dict[int, Answer]) -> None:
        for index, detection in enumerate(detections.detections):
            # A detector's pose is the object's, whatever it is called.
            first = detection.results[0] if detection.results else ObjectHypothesisWithPose()
            detection.results = [
                ObjectHypothesisWithPose(hypothesis=hypothesis, pose=first.pose)
                for hypothesis in _hypotheses(answers.get(index, NOTHING))
            ]
        self._labelled.publish(detections)
