"""The manager's way to a camera's frames, on this machine or on a robot of the fleet."""

from collections.abc import Iterator
from contextlib import contextmanager

from ebll_ros.images.frame import Annotation
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.capture import Capture
from ebll_ros.nodes.common.label_topic import LabelTopic
from ebll_ros.nodes.common.robot_capture import RobotCapture
from ebll_ros.nodes.common.robots import Robots
from ebll_ros.settings.lessons import LessonSettings


class Cameras:
    def __init__(self, node: Base) -> None:
        self._node = node
        self.label_topic = LabelTopic(node)
        self._robots = Robots(node)

    @contextmanager
    def capture(self, topic: str, annotation: Annotation) -> Iterator[Capture | RobotCapture]:
        """Not on the executor's thread. An empty `topic` is the first camera."""
        capture = self._node.call_soon(lambda: self._open(topic, annotation)).result()
        try:
            yield capture
        finally:
            capture.release()

    def _open(self, topic: str, annotation: Annotation) -> Capture | RobotCapture:
        topics = [topic] if topic else []
        settings = LessonSettings()
        if cameras := self._robots.cameras_for(topics):
            return RobotCapture(self._node, cameras, annotation, settings)
        return Capture(self._node, self.label_topic, topics, annotation, settings.frame_timeout)
