"""One camera's picture for a console on the workstation: compressed, and only for a subscriber."""

import time

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage

from ebll_ros.images.decode import decode
from ebll_ros.images.errors import ImageError
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import Camera, SyncedFrame, topic_of
from ebll_ros.nodes.common.lesson_frames import jpeg_message
from ebll_ros.nodes.common.robots import PREVIEW
from ebll_ros.settings.nodes import CameraSettings

_PERIOD_SECONDS = 0.2
_QUALITY = 70


class Preview:
    def __init__(self, node: Base, camera: str) -> None:
        self._node = node
        self._name = camera
        self._camera: Camera | None = None
        self._due = 0.0
        topic = topic_of(camera, PREVIEW)
        self._publisher = node.create_publisher(CompressedImage, topic, qos_profile_sensor_data)
        node.every(0.5, self._follow_subscribers)

    def _follow_subscribers(self) -> None:
        is_watched = self._publisher.get_subscription_count()
        if is_watched and not self._camera:
            settings = self._node.settings.of(CameraSettings)
            settings = settings.model_copy(update={"use_detections": False})
            self._camera = Camera(self._node, self._name, settings, 1, self._publish)
        elif self._camera and not is_watched:
            self._camera.close()
            self._camera = None

    def _publish(self, synced: SyncedFrame) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _PERIOD_SECONDS
            image = synced.image
            try:
                pixels = decode(image, self._node.store.pixel_range())
                self._publisher.publish(jpeg_message(pixels, image.header, _QUALITY))
            except ImageError as error:
                self._node.warn_throttled("preview", error)
