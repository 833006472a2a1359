"""Detected objects as ROS messages. Each message has the header of its colour image."""

import array
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Transform, TransformStamped, Vector3
from rclpy.duration import Duration
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from tf2_msgs.msg import TFMessage
from vision_msgs import msg as vision
from visualization_msgs.msg import Marker, MarkerArray

from ebll_ros.msg import FoundObject
from ebll_ros.nodes.common.messages import region_message
from ebll_ros.nodes.common.transforms import Pose as FramePose
from ebll_ros.perception.detection import Detection, Position
from ebll_ros.readout.statistics import Floats

_MARKER_SECONDS = 2
_TEXT_METRES = 0.04
_POINT = np.dtype([("xyz", "<f4", 3), ("label", "<u4")])
"""As PCL's PointXYZL."""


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
        # RViz takes the width of a space from x, and makes it a metre if that is 0.
        name.scale.x = _TEXT_METRES / 2
        name.color = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
        name.text = detection.answer.label
        found += [box, name]
    return MarkerArray(markers=found)


def found_object(
    header: Any,
    detection: Detection,
    points: Floats | None,
    target: tuple[str, FramePose] | None,
) -> Any:
    """`target` is the frame for the pose and the points, and the pose of the image's in that."""
    frame, pose = target or (header.frame_id, FramePose())
    header = Header(stamp=header.stamp, frame_id=frame)
    best = detection.answer.guesses[0]
    message = FoundObject(
        label=best.label,
        score=best.score,
        track=detection.track,
        box=region_message(detection.region),
    )
    message.pose.header = header
    if detection.position and points is not None:
        message.has_pose = True
        message.pose.pose = _pose(pose.applied_to(np.array(detection.position.centre)).tolist())
        x, y, z, w = pose.rotation.tolist()
        message.pose.pose.orientation = Quaternion(x=x, y=y, z=z, w=w)
        message.size = _vector(detection.position.size)
        moved = pose.applied_to(points).astype(np.float32)
        message.points = point_cloud(header, {detection.track: moved})
    return message


def point_cloud(header: Any, points: Mapping[int, Floats]) -> Any:
    """`points` are rows of x, y and z, by their object's ID, which becomes the field `label`."""
    cloud = np.zeros(sum(map(len, points.values())), _POINT)
    if points:
        cloud["xyz"] = np.concatenate(list(points.values()))
        cloud["label"] = np.repeat(list(points), [len(each) for each in points.values()])
    kinds = dict.fromkeys("xyz", PointField.FLOAT32) | {"label": PointField.UINT32}
    return PointCloud2(
        header=header,
        height=1,
        width=len(cloud),
        fields=[
            PointField(name=name, offset=4 * index, datatype=kind, count=1)
            for index, (name, kind) in enumerate(kinds.items())
        ],
        point_step=cloud.itemsize,
        row_step=cloud.nbytes,
        data=array.array("B", cloud.tobytes()),
        is_dense=True,
    )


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
