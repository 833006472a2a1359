"""Asks a classifier, here or on a robot, for the frame in which it last saw an object."""

from typing import Any, NamedTuple

from ebll_ros.images.aim import checked_aim
from ebll_ros.images.decode import decode
from ebll_ros.images.frame import Aim, Annotation, Frame, Level, Region
from ebll_ros.jobs.job import Code, JobError
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.messages import source_of
from ebll_ros.nodes.common.robot_capture import FACTOR
from ebll_ros.nodes.common.threaded import within
from ebll_ros.sources.label_messages import region_of, stamp_of
from ebll_ros.srv import GetTrack

_SECONDS, _RESEND_SECONDS = 20, 5


class Tracked(NamedTuple):
    """`aim` has the object's box in `frame`, and `described` says which object that is."""

    frame: Frame
    aim: Aim
    described: str


def aim_of(message: Any) -> Aim | None:
    """Of a request with the fields `point`, `box` and `track`."""
    box = message.box
    region = Region(box.x_offset, box.y_offset, box.width, box.height)
    return checked_aim(message.point, region if any(region) else None, message.track)


def camera_of(image_topic: str) -> str:
    """`image_topic` is as the robot's own nodes name it, such as left/image."""
    return image_topic.removesuffix("image").rstrip("/")


def tracked(
    node: Base, robot: str, camera: str, track: int, annotation: Annotation
) -> Tracked | None:
    """With `track` 0 it is the one object that a user can mean, or None if frames are crops."""
    name = f"/{robot}/tracked_object" if robot else "tracked_object"
    client = node.call_soon(lambda: node.create_client(GetTrack, name)).result()
    try:
        response = node.call(
            client,
            GetTrack.Request(camera=camera, track=track),
            within(_SECONDS, "The classifier does not answer. Is it running?"),
            _RESEND_SECONDS,
        )
    finally:
        node.call_soon(lambda: node.destroy_client(client))
    if not response.success:
        raise JobError(Code.BAD_REQUEST, response.message)
    if not response.image.data:
        return None
    header = response.image.header
    annotation = annotation.with_levels((Level(FACTOR, robot),) if robot else ())
    frame = Frame(decode(response.image), source_of(name, header), annotation, stamp_of(header))
    return Tracked(frame, Aim(box=region_of(response.box)), response.message)
