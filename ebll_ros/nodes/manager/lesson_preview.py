"""Shows what a lesson is cutting out while it records, to whoever subscribes."""

from sensor_msgs.msg import Image
from std_msgs.msg import String

from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.messages import image_message
from ebll_ros.nodes.common.threaded import Pool
from ebll_ros.registry.background import BackgroundWork


class LessonPreview:
    def __init__(self, node: Base, background: BackgroundWork) -> None:
        self._node = node
        self._background = background
        self._job = ""
        self._cutouts = node.create_publisher(Image, "lesson_cutouts", 1)
        self._advice = node.create_publisher(String, "lesson_advice", 1)
        self._publish_soon = node.coalesced_task(Pool(1, "preview"), self._publish_preview)

    def update(self, job: str) -> None:
        """Call this whenever a job has collected more frames."""
        if self._cutouts.get_subscription_count() or self._advice.get_subscription_count():
            self._job = job
            self._publish_soon()

    def _publish_preview(self) -> None:
        if preview := self._background.preview(self._job):
            self._cutouts.publish(image_message(preview.strip, self._node.header()))
            self._advice.publish(String(data="\n".join(preview.advice)))
