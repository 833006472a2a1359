"""One camera's images, each with a detector's boxes if those are in use."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image

from ebll_ros.errors import EbllError
from ebll_ros.images.compressed import VIDEO_ADVICE, VIDEO_TYPES
from ebll_ros.images.decode import message_size
from ebll_ros.images.detector_boxes import DetectorBoxes
from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import Region
from ebll_ros.images.preprocess import clip
from ebll_ros.nodes.common.detections import DetectionFeed
from ebll_ros.nodes.common.threaded import ThreadedNode
from ebll_ros.settings.nodes import CameraSettings

IMAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}


class ImageSubscription:
    """Subscribes again whenever `refresh` finds the publishers changed. For the executor's thread.

    With no publisher on `topic`, it takes `topic`/`transport`.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        reliability: str,
        depth: int,
        callback: Callable[[Any], None],
        transport: str = "compressed",
    ) -> None:
        self._node = node
        self._name = topic
        self._transport = transport
        self._reliability = reliability
        self._depth = depth
        self._callback = callback
        self.topic: str = node.resolve_topic_name(topic)
        self._choice: tuple[str, Any, bool] | None = None
        self._subscription: Any = None
        self._probe: Any = None
        self.heard = time.monotonic()
        self.refresh()

    def refresh(self) -> None:
        choice = self._choose()
        if choice and choice != self._choice:
            self.close()
            self._choice = choice
            name, kind, reliable = choice
            policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
            qos = QoSProfile(depth=self._depth, reliability=policy)
            self._subscription = self._node.create_subscription(kind, name, self._receive, qos)
        if self.publishers()[1]:
            self._close_probe()
        elif not self._probe and self._subscription:
            self._probe_other_topic()

    def _probe_other_topic(self) -> None:
        """A discovery server tells a node only of publishers of topics that it subscribes to."""
        kind, name = CompressedImage, f"{self.topic}/{self._transport}"
        if self._subscription.topic_name == name:
            kind, name = Image, self._name

        def receive(message: Any) -> None:
            self.refresh()
            if self._choice and self._choice[0] == name:
                self._receive(message)

        self._probe = self._node.create_subscription(kind, name, receive, qos_profile_sensor_data)

    def _close_probe(self) -> None:
        if self._probe:
            self._node.destroy_subscription(self._probe)
        self._probe = None

    def close(self) -> None:
        self._close_probe()
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._subscription = None

    def why_silent(self) -> str:
        """The likely cause, if no image comes."""
        _, publishers = self.publishers()
        if not publishers:
            if others := self._node.get_publishers_info_by_topic(self._name):
                kind = others[0].topic_type
                advice = f" {VIDEO_ADVICE}" if kind in VIDEO_TYPES else ""
                return f"{self.topic} carries {kind}, which is not an image.{advice}"
            cameras = [
                name
                for name, types in self._node.get_topic_names_and_types()
                if IMAGE_TYPES.keys() & types
                and self._node.count_publishers(name)
                and not name.endswith("/debug_image")
            ]
            hint = f"Images are on: {', '.join(cameras[:10])}." if cameras else "Is a camera on?"
            return f"Nothing publishes on {self.topic}. {hint}"
        if _all_reliable(publishers):
            return (
                f"{self.topic} has a publisher, but it sends no images. If a subscriber was just "
                "killed, restart the camera with config/large_images.xml: see docs/robot.md."
            )
        if self._reliability == "reliable":
            return (
                f"{self.topic} is published best-effort, which a reliable subscriber cannot hear. "
                "Set reliability to auto."
            )
        return (
            f"{self.topic} has a best-effort publisher, but no image arrives. DDS may be losing "
            "large frames: make the camera reliable, or use its compressed topic."
        )

    def _receive(self, message: Any) -> None:
        self.heard = time.monotonic()
        self._callback(message)

    def publishers(self) -> tuple[str, list[Any]]:
        for name in (self._name, f"{self.topic}/{self._transport}"):
            found = self._node.get_publishers_info_by_topic(name)
            images = [each for each in found if each.topic_type in IMAGE_TYPES]
            if images:
                return name, images
        return self._name, []

    def _choose(self) -> tuple[str, Any, bool] | None:
        name, publishers = self.publishers()
        if not publishers and self._choice:
            return None
        guess = CompressedImage if self.topic.endswith(f"/{self._transport}") else Image
        kind = IMAGE_TYPES[publishers[0].topic_type] if publishers else guess
        if self._reliability == "auto":
            # Reliable where possible, since best-effort loses large frames.
            return name, kind, _all_reliable(publishers)
        return name, kind, self._reliability == "reliable"


def _all_reliable(publishers: list[Any]) -> bool:
    return all(each.qos_profile.reliability == ReliabilityPolicy.RELIABLE for each in publishers)


_REFRESH_SECONDS = 0.5


class SyncedFrame(NamedTuple):
    """An image message, and when it was complete, on the monotonic clock."""

    image: Any
    detections: Any
    arrived: float
    detector: DetectorBoxes

    @property
    def warning(self) -> str:
        """Why `boxes` may be in the wrong place."""
        return self.detector.warning

    def boxes(self) -> dict[int, Region]:
        """The boxes that overlap the picture, largest first, by their index in `detections`."""
        size = message_size(self.image)
        boxes = {}
        for index, detection in enumerate(self.detections.detections):
            if region := self.detector.region(detection.bbox, *size):
                with suppress(ImageError):
                    boxes[index] = clip(region, *size)
        return dict(sorted(boxes.items(), key=lambda item: -item[1].width * item[1].height))


def camera_names(settings: CameraSettings) -> list[str]:
    return list(dict.fromkeys(settings.cameras)) or [""]


def topic_of(camera: str, name: str) -> str:
    return f"{camera}/{name}" if camera else name


class Camera:
    """Calls back on the executor's thread, where it must also be made and closed."""

    def __init__(
        self,
        node: ThreadedNode,
        name: str,
        settings: CameraSettings,
        depth: int,
        callback: Callable[[SyncedFrame], None],
        topic: str = "",
    ) -> None:
        """`topic` takes the place of the camera's own, and then has no detections."""
        self._node = node
        self._callback = callback
        self._detector = DetectorBoxes(settings)
        self.passed = time.monotonic()
        self._detections: DetectionFeed | None = None
        self._feed = ImageSubscription(
            node, topic or topic_of(name, "image"), settings.reliability, depth, self._on_image
        )
        self.topic = self._feed.topic
        if settings.use_detections and not topic:
            self._detections = DetectionFeed(
                node, topic_of(name, "detections"), settings.detection_tolerance, self._pass
            )
        self._timer = node.every(_REFRESH_SECONDS, self._refresh)

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        self._feed.close()
        if self._detections:
            self._detections.close()

    def why_silent(self) -> str:
        if self._detections and self._feed.heard > self.passed + 1:
            return self._detections.why_unpaired()
        return self._feed.why_silent()

    def _refresh(self) -> None:
        # While images come, the subscription is right.
        if time.monotonic() - self._feed.heard > _REFRESH_SECONDS / 2:
            self._feed.refresh()

    def _on_image(self, image: Any) -> None:
        if self._detections:
            self._detections.add_image(image)
        else:
            self._pass(image, None)

    def _pass(self, image: Any, detections: Any) -> None:
        self.passed = time.monotonic()
        self._callback(SyncedFrame(image, detections, self.passed, self._detector))


def resolved(node: ThreadedNode, topic: str) -> str:
    """The full name of a topic that a request names."""
    try:
        return str(node.resolve_topic_name(topic))
    except Exception:
        raise EbllError(f"{topic!r} is not a valid topic name.") from None
