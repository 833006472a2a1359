"""Frames as they travel from a robot to the workstation."""

import array
from typing import Any

import cv2
import numpy as np
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header

from ebll_ros.images.decode import decode
from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import Depth, Frame, Rgb
from ebll_ros.images.png import to_jpeg
from ebll_ros.msg import LessonFrame
from ebll_ros.nodes.common.messages import label_message, source_of, time_message
from ebll_ros.sources.label_messages import annotation_of, stamp_of

_QUALITY = 92
_DEPTH_SIDE = 128
_MOST_DEPTH_BYTES = 4 * _DEPTH_SIDE**2


def jpeg_message(pixels: Rgb, header: Header, quality: int = _QUALITY) -> CompressedImage:
    data = array.array("B", to_jpeg(pixels, quality))
    return CompressedImage(header=header, format="jpeg", data=data)


def lesson_frame_message(frame: Frame) -> LessonFrame:
    topic = frame.source.rpartition("@")[0]
    header = Header(stamp=time_message(frame.stamp_ns), frame_id=topic)
    message = LessonFrame(
        image=jpeg_message(frame.pixels, header), label=label_message(frame.annotation, header)
    )
    if frame.depth is not None:
        small = cv2.resize(frame.depth, (_DEPTH_SIDE,) * 2, interpolation=cv2.INTER_NEAREST)
        millimetres = np.nan_to_num(1000 * small).clip(0, 2**16 - 1).round().astype(np.uint16)
        data = array.array("B", cv2.imencode(".png", millimetres)[1].tobytes())
        message.depth = CompressedImage(format="png", data=data)
    return message


def frame_of(message: Any) -> Frame:
    header = message.image.header
    source = source_of(header.frame_id, header)
    annotation = annotation_of(message.label)
    depth = _depth_of(message.depth.data)
    return Frame(decode(message.image), source, annotation, stamp_of(header), depth)


def _depth_of(data: Any) -> Depth | None:
    if not data:
        return None
    millimetres = None
    if len(data) <= _MOST_DEPTH_BYTES:
        millimetres = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH)
    if millimetres is None:
        raise ImageError("Its depth is not a small PNG.")
    return np.where(millimetres, millimetres / 1000, np.nan).astype(np.float32)
