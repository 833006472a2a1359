"""Chooses the frames of a correction, and marks in them the one object that it is about."""

import math
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

from std_msgs.msg import Header

from ebll_ros.errors import EbllError
from ebll_ros.images.aim import check_aimed_lesson
from ebll_ros.images.boxes import in_pixels, relative
from ebll_ros.images.frame import Aim, Annotation, Frame, Region
from ebll_ros.jobs.aiming import Aiming
from ebll_ros.jobs.job import Code, JobError
from ebll_ros.masks.pointing import is_held_up
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.camera import camera_names, topic_of
from ebll_ros.nodes.common.capture import Capture, recent_frames
from ebll_ros.nodes.common.label_topic import LabelTopic
from ebll_ros.nodes.common.messages import image_message, region_message
from ebll_ros.nodes.common.robot_capture import RobotCapture
from ebll_ros.nodes.common.robots import RobotCameras, Robots
from ebll_ros.nodes.learner.tracks import Tracked, aim_of, camera_of, tracked
from ebll_ros.settings.base import check_names
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.settings.nodes import CameraSettings, RegionSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.srv import GetRecentFrames

_AIMED_FRAMES = 8
"""They are much alike, so more would only outweigh the label's other views."""
_AIMED_SECONDS = 4
"""Frames are waited for no longer than this, after the first."""
_KEPT_CUTOUTS, _KEPT_SECONDS = 8, 300


class Correction(NamedTuple):
    """`remark` says which frames these are."""

    frames: list[Frame]
    remark: str


class _Camera(NamedTuple):
    name: str
    on_robot: RobotCameras | None


class Corrections:
    """Make it on the executor's thread, and then use it from one other."""

    def __init__(self, node: Base, label_topic: LabelTopic, robots: Robots) -> None:
        self._node = node
        self._label_topic = label_topic
        self._robots = robots
        self._classifier = node.create_client(GetRecentFrames, "matching_frames")
        self._shown: dict[str, tuple[float, Correction]] = {}
        node.every(10, self._drop_old_cutouts)

    def of(self, message: Any, annotation: Annotation) -> Correction:
        """For a request of `correct`."""
        aim = aim_of(message)
        has_until = bool(message.until.sec or message.until.nanosec)
        if (aim or message.cutout_id) and has_until:
            raise EbllError("An aim is at what the camera shows now, so it takes no `until`.")
        if aim and message.cutout_id:
            raise EbllError("Give an aim or a cutout_id, and not both.")
        if aim or message.cutout_id:
            check_aimed_lesson(annotation, False, aim or Aim())
        if message.cutout_id:
            return self._as_shown(message.cutout_id, annotation, message.frames)
        aiming, camera = Aiming(self._node.store), self._camera(message.camera)
        if aim:
            return self._aimed(aiming, camera, aim, annotation, message.frames)
        until = message.until if has_until else None
        return self._unaimed(aiming, camera, annotation, message.frames, until)

    def cut_out(self, request: Any, response: Any) -> None:
        aiming, camera = Aiming(self._node.store), self._camera(request.camera)
        unnamed = Annotation("unnamed")
        if aim := aim_of(request):
            correction = self._aimed(aiming, camera, aim, unnamed, 0)
        else:
            correction = self._unaimed(aiming, camera, unnamed, 0, None)
        first = correction.frames[0]
        response.cutout_id = uuid.uuid4().hex[:12]
        response.message = correction.remark
        response.image = image_message(aiming.cutout(first), Header())
        response.box = region_message(first.marked.box if first.marked else None)
        latest = [*self._shown.items(), (response.cutout_id, (time.monotonic(), correction))]
        self._shown = dict(latest[-_KEPT_CUTOUTS:])

    def _as_shown(self, cutout_id: str, annotation: Annotation, count: int) -> Correction:
        if not (shown := self._shown.get(cutout_id)):
            raise EbllError(
                f"There is no cut-out {cutout_id!r}. The latest {_KEPT_CUTOUTS} are kept, for "
                f"{_KEPT_SECONDS // 60} minutes. Aim again."
            )
        frames = [
            replace(each, annotation=annotation.with_levels(each.annotation.condition))
            for each in shown[1].frames[: count or None]
        ]
        return Correction(frames, shown[1].remark)

    def _drop_old_cutouts(self) -> None:
        for key, (then, _) in list(self._shown.items()):
            if time.monotonic() - then > _KEPT_SECONDS:
                self._shown.pop(key, None)

    def _camera(self, name: str) -> _Camera:
        own = camera_names(self._node.settings.of(CameraSettings))
        if name and name in own:
            return _Camera(name, None)
        if on_robot := self._robots.cameras_for([name] if name else []):
            return _Camera(camera_of(on_robot.topics[0]), on_robot)
        check_names([name or own[0]], own, "camera")
        return _Camera(own[0], None)

    def _aimed(
        self, aiming: Aiming, camera: _Camera, aim: Aim, annotation: Annotation, count: int
    ) -> Correction:
        found = self._tracked(camera, aim.track, annotation) if aim.track else None
        return self._from_now_on(aiming, camera, found or aim, annotation, count)

    def _unaimed(
        self, aiming: Aiming, camera: _Camera, annotation: Annotation, count: int, until: Any
    ) -> Correction:
        """`until` is the stamp of the last frame, or None for the newest."""
        recent = self._recent(camera, annotation, count, until)
        if not self._is_about_an_object(annotation) or not aiming.outlining:
            return recent
        newest = recent.frames[-1].pixels
        if until:
            box = aiming.held_up(newest)
            if not box:
                raise EbllError("No object was held up at that time. Show it again, or aim at it.")
            return _marked_backwards(aiming, recent, box)
        found = self._tracked(camera, 0, annotation)
        if not (found and found.aim.box):
            return recent
        share = relative(found.aim.box, *found.frame.pixels.shape[1::-1])
        if is_held_up(share):
            return _marked_backwards(aiming, recent, in_pixels(share, *newest.shape[1::-1]))
        # The classifier keeps its recent frames too small to show a far object.
        return self._from_now_on(aiming, camera, found, annotation, count)

    def _is_about_an_object(self, annotation: Annotation) -> bool:
        """And not about whole pictures, such as those of places, or a detector's crops."""
        of, store = self._node.settings.of, self._node.store
        are_crops = of(CameraSettings).use_detections or of(RegionSettings).region
        if annotation.background or are_crops or not of(TrainingSettings).find_objects:
            return False
        model = store.version(store.pointer().staged).model
        ids = [key for key, name in model.catalog.labels.items() if name == annotation.label]
        return not ids or ids[0] in model.memory.object_labels

    def _recent(
        self, camera: _Camera, annotation: Annotation, count: int, until: Any
    ) -> Correction:
        settings = self._node.settings.of(LessonSettings)
        count = count or settings.frames
        if camera.on_robot:
            capture = RobotCapture(self._node, camera.on_robot, annotation, settings, count, until)
            frames = list(filter(None, capture))
        else:
            request = GetRecentFrames.Request(camera=camera.name, frames=count)
            request.until = until or request.until
            frames = recent_frames(self._node, self._classifier, request, annotation)
        used = frames[0].warning
        if len(frames) < settings.min_frames <= count:
            raise JobError(
                Code.TOO_FEW_FRAMES,
                f"{used} A label needs {settings.min_frames} (min_frames): hold the object in "
                "view for longer.",
            )
        if len(frames) == count:
            frames = [replace(frame, warning="") for frame in frames]
        return Correction(frames, used)

    def _from_now_on(
        self, aiming: Aiming, camera: _Camera, at: Tracked | Aim, annotation: Annotation, count: int
    ) -> Correction:
        settings = self._node.settings.of(LessonSettings)
        count = count or max(_AIMED_FRAMES, settings.min_frames)
        capture = self._capture(camera, annotation, settings)
        frames: Iterable[Frame | None] = capture.frames
        if isinstance(at, Tracked):
            frames = chain([at.frame], frames)
        aim = at.aim if isinstance(at, Tracked) else at
        try:
            # A search of the whole frame might take the look-alike that is to be told apart.
            followed = _briefly(aiming.followed(frames, aim, searches=False))
            marked = list(islice((each for each in followed if each.marked), count))
        finally:
            capture.release()
        assert marked[0].marked
        which = at.described if isinstance(at, Tracked) else f"at {list(marked[0].marked.box)}"
        return Correction(marked, f"The object is {which}.")

    def _capture(
        self, camera: _Camera, annotation: Annotation, settings: LessonSettings
    ) -> Capture | RobotCapture:
        node, topics = self._node, [topic_of(camera.name, "image")]
        if camera.on_robot:
            return RobotCapture(node, camera.on_robot, annotation, settings)
        return node.call_soon(
            lambda: Capture(node, self._label_topic, topics, annotation, settings.frame_timeout)
        ).result()

    def _tracked(self, camera: _Camera, track: int, annotation: Annotation) -> Tracked | None:
        robot = camera.on_robot.robot if camera.on_robot else ""
        return tracked(self._node, robot, camera.name, track, annotation)


def _marked_backwards(aiming: Aiming, recent: Correction, box: Region) -> Correction:
    """`box` is in the newest of the frames."""
    followed = aiming.followed(reversed(recent.frames), Aim(box=box), searches=False)
    marked = [each for each in followed if each and each.marked]
    return Correction(marked, f"The object is the one that is held up. {recent.remark}")


def _briefly(frames: Iterable[Frame | None]) -> Iterator[Frame]:
    deadline = math.inf
    for frame in frames:
        if frame:
            deadline = min(deadline, time.monotonic() + _AIMED_SECONDS)
            yield frame
        if time.monotonic() > deadline:
            return
