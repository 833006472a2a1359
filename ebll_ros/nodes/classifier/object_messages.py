"""Detected objects as ROS messages. Each message has the header of its colour image."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from geometry_msgs.msg import Point, Pose, Transform, TransformStamped, Vector3
from rclpy.duration import Duration
from std_msgs.msg import ColorRGBA
from tf2_msgs.msg import TFMessage
from vision_msgs import msg as vision
from visualization_msgs.msg import Marker, MarkerArray

from ebll_ros.perception.detection import Detection, Position

_MARKER_SECONDS = 2
_TEXT_METRES = 0.04


class Placed(NamedTuple):
    """An object with its position, and the name of its TF frame."""

    detection: Detection
    position: Position
    frame: str


def frame_stem(label: str) -> str:
    """A label as the start of a TF frame's name. Marks stay, since many scripts write vowels so."""
    kept = (
        each if unicodedata.category(each)[0] in "LMN" or each == "_" else " " for each in label
    )
    return re.sub(" +", "_", "".join(kept))


def detections_2d(header: Any, detections: Sequence[Detection]) -> Any:
    message = vision.Detection2DArray(header=header)
    for detection in detections:
        x, y, width, height = map(float, detection.region)
        box = vision.BoundingBox2D(size_x=width, size_y=height)
        box.center.position = vision.Point2D(x=x + width / 2, y=y + height / 2)
        results = _results(detection, Pose())
        message.detections.append(
            vision.Detection2D(header=header, results=results, bbox=box, id=str(detection.track))
        )
    return message


def detections_3d(header: Any, objects: Sequence[Placed]) -> Any:
    detections = [
        vision.Detection3D(
            header=header,
            results=_results(detection, _pose(position.centre)),
            bbox=vision.BoundingBox3D(center=_pose(position.centre), size=_vector(position.size)),
            id=str(detection.track),
        )
        for detection, position, _ in objects
    ]
    return vision.Detection3DArray(header=header, detections=detections)


def transforms(header: Any, objects: Sequence[Placed]) -> Any:
    return TFMessage(
        transforms=[
            TransformStamped(
                header=header,
                child_frame_id=frame,
                transform=Transform(translation=_vector(position.centre)),
            )
            for _, position, frame in objects
        ]
    )


def markers(header: Any, objects: Sequence[Placed]) -> Any:
    """A box and a name for each object, in place of all earlier markers."""
    found = [Marker(header=header, action=Marker.DELETEALL)]
    lifetime = Duration(seconds=_MARKER_SECONDS).to_msg()
    for detection, position, _ in objects:
        shared = {"header": header, "id": detection.track % 2**31, "lifetime": lifetime}
        box = Marker(ns="boxes", type=Marker.CUBE, pose=_pose(position.centre), **shared)
        box.scale = _vector(position.size)
        box.color = ColorRGBA(r=0.1, g=0.8, b=0.4, a=0.5)
        x, y, z = position.centre
        above = _pose((x, y - position.size[1] / 2 - _TEXT_METRES, z))
        name = Marker(ns="names", type=Marker.TEXT_VIEW_FACING, pose=above, **shared)
        name.scale.z = _TEXT_METRES
        name.color = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
        name.text = detection.answer.label
        found += [box, name]
    return MarkerArray(markers=found)


def _results(detection: Detection, pose: Any) -> list[Any]:
    results = []
    for guess in detection.answer.guesses:
        hypothesis = vision.ObjectHypothesis(class_id=guess.label, score=guess.score)
        results.append(vision.ObjectHypothesisWithPose(hypothesis=hypothesis))
        results[-1].pose.pose = pose
    return results


def _pose(point: Sequence[float]) -> Any:
    return Pose(position=Point(x=point[0], y=point[1], z=point[2]))


def _vector(values: Sequence[float]) -> Any:
    return Vector3(x=values[0], y=values[1], z=values[2])
