"""What the console draws on the camera's picture: the answer and the boxes."""

import time
from typing import Any

from rclpy.node import Node
from vision_msgs.msg import Detection2DArray

from ebll_ros import msg
from ebll_ros.nodes.client.replies import Recognition, recognition_of
from ebll_ros.nodes.common.camera import topic_of

# How long each stays on the page after its last message.
_ANSWER_SECONDS = 5
_BOX_SECONDS = 2
_UNKNOWN = "unknown_objects"


class Overlays:
    """The classifier searches only while this is open. Open and close it on the node's thread."""

    def __init__(self, node: Node, camera: str) -> None:
        self._node = node
        self._camera = camera
        self._latest: dict[str, tuple[float, Any]] = {}
        self._subscriptions: dict[str, Any] = {}
        self._subscribe(Detection2DArray, "objects")
        self._subscribe(msg.Recognition, "recognition")

    def close(self) -> None:
        for subscription in self._subscriptions.values():
            self._node.destroy_subscription(subscription)

    def want_unknown(self, wanted: bool) -> None:
        """Also for the node's thread."""
        if wanted and _UNKNOWN not in self._subscriptions:
            self._subscribe(Detection2DArray, _UNKNOWN)
        elif not wanted and _UNKNOWN in self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.pop(_UNKNOWN))

    def recognition(self) -> Recognition | None:
        message = self._fresh("recognition", _ANSWER_SECONDS)
        return recognition_of(message) if message else None

    def objects(self, unknown: bool) -> list[dict[str, Any]]:
        """An unknown thing has the label ""."""
        found = [_boxed(each, each.results[0].hypothesis) for each in self._detections("objects")]
        strangers = self._detections(_UNKNOWN) if unknown else []
        # The two topics may be a frame apart, in which a thing has got its name.
        named = {each["track"] for each in found}
        return found + [_boxed(each, None) for each in strangers if int(each.id) not in named]

    def _detections(self, topic: str) -> list[Any]:
        message = self._fresh(topic, _BOX_SECONDS)
        return list(message.detections) if message else []

    def _subscribe(self, kind: Any, topic: str) -> None:
        def keep(message: Any) -> None:
            self._latest[topic] = time.monotonic(), message

        name = topic_of(self._camera, topic)
        self._subscriptions[topic] = self._node.create_subscription(kind, name, keep, 1)

    def _fresh(self, topic: str, seconds: float) -> Any:
        received, message = self._latest.get(topic, (0, None))
        return message if time.monotonic() - received < seconds else None


def _boxed(detection: Any, best: Any) -> dict[str, Any]:
    centre = detection.bbox.center.position
    width, height = detection.bbox.size_x, detection.bbox.size_y
    box = centre.x - width / 2, centre.y - height / 2, width, height
    return {
        "track": int(detection.id),
        "label": best.class_id if best else "",
        "score": best.score if best else 0,
        "box": [max(0, round(each)) for each in box],
    }
