"""Turns photos and their annotations into stamped messages in an open bag."""

from pathlib import Path
from typing import Any

import numpy as np

from ebll_ros.images.frame import Annotation, Region
from ebll_ros.images.pictures import is_upright, open_picture, upright
from ebll_ros.images.png import to_png
from ebll_ros.sources.bags.message_types import COMPRESSED_IMAGE, IMAGE, LABEL, LEVEL, typestore
from ebll_ros.sources.bags.options import BagFormat, Recording
from ebll_ros.sources.folders.photos import Photo
from ebll_ros.sources.label_messages import ROLES, SOURCES

# Fixed, so that the same photos always give the same messages.
START_NS = 1_000_000_000 * 10**9


class Recorder:
    """Writes photos to a bag with the timing of a camera that runs at a fixed rate.

    A `Label` is written whenever the annotation changes, half a frame period before the first image
    that it applies to.
    """

    def __init__(self, writer: Any, recording: Recording) -> None:
        self._writer = writer
        self._recording = recording
        self._ros1 = recording.format is BagFormat.ROS1
        self._store = typestore(self._ros1)
        image_type = IMAGE if recording.raw else COMPRESSED_IMAGE
        self._images = writer.add_connection(recording.topic, image_type, typestore=self._store)
        self._labels = writer.add_connection("/label", LABEL, typestore=self._store)
        self._period = round(1e9 / recording.rate)
        self._last_annotation: Annotation | None = None
        self.now = START_NS
        self.frames = 0

    def photo(self, photo: Photo) -> None:
        """Write one photo as the next frame. Raises `ImageError` if it is unusable."""
        fields = _raw_fields(photo.path) if self._recording.raw else _compressed_fields(photo.path)
        if photo.annotation != self._last_annotation:
            self._write_label(photo.annotation)
        self._write(self._images, self.now + self._period // 2, fields)
        self.now += self._period
        self.frames += 1

    def end(self, task: str) -> None:
        """Write the END_OF_TASK label of `task`, and advance the clock by the pause."""
        self._write_label(Annotation(task=task, role="end_of_task"))
        self.now += self._period + round(self._recording.pause * 1e9)

    def _write_label(self, annotation: Annotation) -> None:
        types = self._store.types
        x, y, width, height = annotation.region or Region(0, 0, 0, 0)
        fields = {
            "task": annotation.task,
            "label": annotation.label,
            "background": annotation.background,
            "condition": [
                types[LEVEL](factor, level, SOURCES.index(source))
                for factor, level, source in annotation.condition
            ],
            "region": types["sensor_msgs/msg/RegionOfInterest"](x, y, height, width, False),
            "role": ROLES.index(annotation.role),
        }
        self._write(self._labels, self.now, fields)
        self._last_annotation = annotation

    def _write(self, connection: Any, time_ns: int, fields: dict[str, Any]) -> None:
        types = self._store.types
        stamp = types["builtin_interfaces/msg/Time"](*divmod(time_ns, 10**9))
        sequence = {"seq": self.frames} if self._ros1 else {}
        header = types["std_msgs/msg/Header"](**sequence, stamp=stamp, frame_id="camera")
        message = types[connection.msgtype](header=header, **fields)
        serialize = self._store.serialize_ros1 if self._ros1 else self._store.serialize_cdr
        self._writer.write(connection, time_ns, serialize(message, connection.msgtype))


def _raw_fields(path: Path) -> dict[str, Any]:
    with open_picture(path) as picture:
        pixels = upright(picture)
    height, width, _ = pixels.shape
    size = pixels.itemsize
    shape = {"height": height, "width": width, "step": 3 * width * size, "is_bigendian": 0}
    return {**shape, "encoding": f"rgb{8 * size}", "data": pixels.ravel().view(np.uint8)}


def _compressed_fields(path: Path) -> dict[str, Any]:
    """Return the fields of a `CompressedImage` that has exactly the photo's pixels.

    An upright RGB or grey JPEG is copied byte for byte. Anything else is encoded as PNG.
    """
    with open_picture(path) as picture:
        pixels = upright(picture)
        if picture.format == "JPEG" and picture.mode in ("RGB", "L") and is_upright(picture):
            return {"format": "jpeg", "data": np.fromfile(path, np.uint8)}
    return {"format": "png", "data": np.frombuffer(to_png(pixels), np.uint8)}
