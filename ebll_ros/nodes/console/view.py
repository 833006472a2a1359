"""The console's live view: the classifier's camera image, together with its result."""

import json
import math
import threading
import time
from contextlib import suppress
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray

from ebll_ros.errors import EbllError
from ebll_ros.images.decode import decode
from ebll_ros.images.frame import Region
from ebll_ros.images.preprocess import crop
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.client.replies import Recognition, RobotEntry
from ebll_ros.nodes.common.camera import ImageSubscription, topic_of
from ebll_ros.nodes.common.robots import PREVIEW
from ebll_ros.nodes.console.overlays import Overlays
from ebll_ros.nodes.console.pictures import data_url
from ebll_ros.settings.base import check_names
from ebll_ros.settings.pixels import PixelRange

_STALE_SECONDS = 5
_UNKNOWN_SECONDS = 3


class View:
    """Holds the latest camera image. It subscribes only while a page is requesting images.

    The topic's name comes from the classifier's diagnostics, so it follows any remapping. With
    a `robot` of a fleet, the image is the preview that its replica node sends.
    """

    def __init__(self, client: Client, camera: str, robot: str = "") -> None:
        self._client = client
        self._camera = camera
        self._node = client.ros.node
        self._robot = robot
        namespace = f"/{robot}" if robot else self._node.get_namespace().rstrip("/")
        self.classifier = f"{namespace}/classifier"
        self._topics: dict[str, str] = {}
        self._subscription: ImageSubscription | None = None
        self._overlays: Overlays | None = None
        self._image: Any = None
        self._pixel_range: PixelRange = None
        self._no_image_reason = ""
        self._last_request = self._last_request_for_unknown = -math.inf
        if robot:
            self._topics = {camera: f"/{robot}/{topic_of(camera, PREVIEW)}"}
        else:
            client.ros.subscribe(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)
        self._node.call_soon(lambda: self._node.every(0.5, self._refresh))

    def look(self, region: Region | None, unknown: bool = False) -> dict[str, Any]:
        """Return the latest image as a JPEG data URL, with a classification.

        With a `region`, that part of this image is classified. Otherwise the result is the latest
        one that the classifier published. `unknown` adds the boxes of things with no label.
        """
        self._last_request = time.monotonic()
        if unknown:
            self._last_request_for_unknown = self._last_request
        topic = self.topic()
        image = self._image
        if not image:
            raise EbllError(self._no_image_reason or "Waiting for the first picture.")
        pixels = decode(image, self._pixel_range)
        overlays = self._overlays
        answer = overlays.recognition() if overlays and not region else None
        # The picture is still of use without a classifier, whose absence the page reports.
        with suppress(EbllError):
            if region and self._robot:
                answer = self._client.classify(image, region=region, robot=self._robot)
            elif region:
                answer = self._client.classify(crop(pixels, region))
        return {
            "picture": data_url(pixels),
            "objects": overlays.objects(unknown) if overlays else [],
            "width": pixels.shape[1],
            "height": pixels.shape[0],
            "topic": topic,
            "answer": _as_dict(answer) if answer else None,
        }

    def await_picture(self) -> None:
        """Raise unless the camera is on, which only a picture that is yet to come can show."""
        before = self._image
        deadline = time.monotonic() + _STALE_SECONDS + 1
        self.topic()
        while not self._image or self._image is before:
            self._last_request = time.monotonic()
            if (self._no_image_reason and not self._image) or self._last_request > deadline:
                raise EbllError(self._no_image_reason or "The camera sends no pictures.")
            time.sleep(0.02)

    def topic(self) -> str:
        """What a request names to mean this camera."""
        if self._robot:
            return f"/{self._robot}/{self._camera}".rstrip("/")
        return self._topics[self._chosen_camera()]

    def camera(self) -> str:
        """What a correction names to mean this camera."""
        return self.topic() if self._robot else self._chosen_camera()

    def _chosen_camera(self) -> str:
        if not self._topics:
            raise EbllError(
                f"Waiting for a classifier in {self._node.get_namespace()}, which names the camera."
            )
        camera = self._camera or next(iter(self._topics))
        check_names([camera], self._topics, "camera")
        return camera

    def _on_diagnostics(self, message: Any) -> None:
        prefix = f"{self.classifier}: "
        for status in (each for each in message.status if each.name.startswith(prefix)):
            for pair in status.values:
                if pair.key == "camera":
                    self._topics = self._topics | {pair.value: status.name.removeprefix(prefix)}
                elif pair.key == "pixel_range":
                    self._pixel_range = tuple(json.loads(pair.value)) or None

    def _on_image(self, image: Any) -> None:
        self._image = image
        self._no_image_reason = ""

    def _refresh(self) -> None:
        """Subscribe or unsubscribe as pages come and go, and drop an image that has gone stale."""
        now = time.monotonic()
        watched = now - self._last_request < _STALE_SECONDS
        camera = self._camera or next(iter(self._topics), "")
        topic = self._topics.get(camera) if watched else None
        prefix = self.topic() if self._robot else camera
        if self._overlays and not topic:
            self._overlays.close()
            self._overlays = None
        if topic and not self._overlays:
            self._overlays = Overlays(self._node, prefix)
        if self._overlays:
            self._overlays.want_unknown(now - self._last_request_for_unknown < _UNKNOWN_SECONDS)
        if self._subscription and self._subscription.topic != topic:
            self._subscription.close()
            self._subscription = None
            self._image = None
            self._no_image_reason = ""
        if topic and not self._subscription:
            self._subscription = ImageSubscription(self._node, topic, "auto", 1, self._on_image)
        if self._subscription:
            self._subscription.refresh()
            if now - self._subscription.heard > _STALE_SECONDS:
                self._image = None
                self._no_image_reason = self._why_silent(self._subscription)

    def _why_silent(self, subscription: ImageSubscription) -> str:
        """In an operator's words. `ebll doctor` has the causes that only an installer can mend."""
        if self._robot:
            return f"No pictures come from {self._robot}. Check its camera and its connection."
        return (
            "The camera sends no pictures. Check that it is plugged in and that its driver runs. "
            f"To find the cause, run: ebll doctor --topic {subscription.topic}"
        )


class Views:
    """Each is made on first use, so that a workstation does not read every robot's topics."""

    def __init__(self, client: Client, camera: str) -> None:
        self._client = client
        self._camera = camera
        self._views: dict[str, View] = {}
        self._lock = threading.Lock()

    def __getitem__(self, source: str) -> View:
        with self._lock:
            if source not in self._views:
                cameras = {"": (self._camera, "")}
                robots = self._client.robots() if source else []
                for entry in robots:
                    for name, camera in sources_of(entry).items():
                        cameras[name] = camera, entry.robot
                check_names([source], cameras, "robot")
                self._views[source] = View(self._client, *cameras[source])
            return self._views[source]


def sources_of(robot: RobotEntry) -> dict[str, str]:
    """A robot's cameras, by the names that the page gives them: ROBOT or ROBOT/CAMERA."""
    return {f"{robot.robot}/{camera}".rstrip("/"): camera for camera in robot.cameras or [""]}


def _as_dict(answer: Recognition) -> dict[str, Any]:
    return answer._asdict() | {"guesses": [each._asdict() for each in answer.guesses]}
