"""What the console draws beside the camera's picture: answers, boxes and a lesson's cut-outs."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from ebll_ros import msg
from ebll_ros.images.decode import decode
from ebll_ros.images.frame import Rgb
from ebll_ros.nodes.client.replies import Recognition, recognition_of
from ebll_ros.nodes.common.camera import topic_of

# How long each stays on the page after its last message.
_ANSWER_SECONDS = 5
_BOX_SECONDS = 1
_LESSON_SECONDS = 6


class Overlays:
    """The nodes compute these only while this is open. Make and close it on the node's thread."""

    def __init__(self, node: Node, camera: str) -> None:
        self._node = node
        self._latest: dict[Any, tuple[float, Any]] = {}
        topics = {
            Detection2DArray: topic_of(camera, "objects"),
            msg.Recognition: topic_of(camera, "recognition"),
            Image: "lesson_cutouts",
            String: "lesson_advice",
        }
        self._subscriptions = [
            node.create_subscription(kind, topic, self._keeper(kind), 1)
            for kind, topic in topics.items()
        ]

    def close(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

    def recognition(self) -> Recognition | None:
        message = self._fresh(msg.Recognition, _ANSWER_SECONDS)
        return recognition_of(message) if message else None

    def objects(self) -> list[dict[str, Any]]:
        message = self._fresh(Detection2DArray, _BOX_SECONDS)
        if not message:
            return []
        found = []
        for each in message.detections:
            best = each.results[0].hypothesis
            centre = each.bbox.center.position
            width, height = each.bbox.size_x, each.bbox.size_y
            box = [centre.x - width / 2, centre.y - height / 2, width, height]
            found.append({"id": each.id, "label": best.class_id, "score": best.score, "box": box})
        return found

    def cutouts(self) -> Rgb | None:
        message = self._fresh(Image, _LESSON_SECONDS)
        return decode(message) if message else None

    def advice(self) -> str:
        message = self._fresh(String, _LESSON_SECONDS)
        return str(message.data) if message else ""

    def _keeper(self, kind: Any) -> Callable[[Any], None]:
        return lambda message: self._latest.update({kind: (time.monotonic(), message)})

    def _fresh(self, kind: Any, seconds: float) -> Any:
        received, message = self._latest.get(kind, (0, None))
        return message if time.monotonic() - received < seconds else None
