"""The client's calls that ask where objects are."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ebll_ros.action import Find
from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Region
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.client.fields import on_robot
from ebll_ros.nodes.client.replies import region_from
from ebll_ros.nodes.common.find_codes import FindCode


class FoundObject(NamedTuple):
    """As FoundObject.msg. `label` is empty for a thing that is none of the taught objects.

    `position` and `size` are in metres. `pose` is a PoseStamped, and `points` is a PointCloud2.
    All four are None if the object has no depth.
    """

    label: str
    score: float
    track: int
    box: Region
    frame_id: str
    position: tuple[float, float, float] | None
    size: tuple[float, float, float] | None
    pose: Any
    points: Any


class FindError(EbllError):
    """`objects` are those that were seen all the same."""

    def __init__(self, message: str, code: FindCode, objects: list[FoundObject]) -> None:
        super().__init__(message)
        self.code = code
        self.objects = objects


class FindingCalls:
    ros: Connection

    def find(
        self,
        labels: str | Sequence[str],
        *,
        timeout: float = 5.0,
        target_frame: str = "",
        camera: str = "",
        robot: str = "",
        watch: Callable[[Any], bool | None] = lambda feedback: None,
    ) -> list[FoundObject]:
        """Wait until each label is seen and placed, and return its objects, the surest first.

        It raises a `FindError` otherwise. `watch` is called with each feedback of the action, and
        cancels the search by returning True.
        """
        names = [labels] if isinstance(labels, str) else list(labels)
        if not names:
            raise EbllError("Give a label to find. `objects` lists all that is in view.")
        return self._find(
            robot, timeout, watch, labels=names, target_frame=target_frame, camera=camera
        )

    def objects(
        self,
        *,
        unknown: bool = False,
        timeout: float = 5.0,
        target_frame: str = "",
        camera: str = "",
        robot: str = "",
    ) -> list[FoundObject]:
        """Search the camera's next frame, and return its objects, which may be none.

        With `unknown`, that includes the things that are none of the taught objects.
        """
        return self._find(
            robot,
            timeout,
            lambda _: None,
            unknown=unknown,
            target_frame=target_frame,
            camera=camera,
        )

    def _find(
        self, robot: str, timeout: float, watch: Callable[[Any], bool | None], **fields: Any
    ) -> list[FoundObject]:
        result = self.ros.act(
            Find, on_robot(robot, "find"), watch, timeout=float(timeout), **fields
        )
        objects = list(map(_object_of, result.objects))
        if not result.success:
            raise FindError(result.message, FindCode(result.error_code), objects)
        return objects


def _object_of(message: Any) -> FoundObject:
    frame_id = message.pose.header.frame_id
    seen = message.label, message.score, message.track, region_from(message.box), frame_id
    if not message.has_pose:
        return FoundObject(*seen, None, None, None, None)
    at, size = message.pose.pose.position, message.size
    return FoundObject(
        *seen, (at.x, at.y, at.z), (size.x, size.y, size.z), message.pose, message.points
    )
