"""One goal of `find`: search a camera's frames until each label is seen, placed and transformed."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from ebll_ros.errors import EbllError
from ebll_ros.images.decode import message_size
from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import normalize_name
from ebll_ros.nodes.classifier.object_messages import found_object
from ebll_ros.nodes.classifier.requests import RequestContext
from ebll_ros.nodes.common.camera import SyncedFrame
from ebll_ros.nodes.common.find_codes import FindCode
from ebll_ros.nodes.common.transforms import Pose, TransformError, Transforms, frame_of
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.perception.detection import Detection
from ebll_ros.perception.positions import AlignedDepth, points_of, with_positions
from ebll_ros.sources.label_messages import stamp_of
from ebll_ros.store.catalog import listed, similar_label

T = TypeVar("T")

_DEFAULT_SECONDS, _MOST_SECONDS = 5, 600
_POLL_SECONDS = 0.005
_CONNECT_FRAMES = 3
_LAG_SECONDS = 0.4
"""A frame's depth and transforms may come so long after it."""
_CONNECT_SECONDS = 2.5
"""A new subscription may take so long to deliver. Until then, depth is waited for."""
_DEPTH_SECONDS = 30
"""Depth stays subscribed to for so long, so that the next goal need not wait for it."""
_NEARNESS = [FindCode.NO_CAMERA, FindCode.NOT_SEEN, FindCode.NO_DEPTH, FindCode.NO_TRANSFORM]
"""From the furthest from success to the nearest."""


class Outcome(NamedTuple):
    """`objects` are FoundObject messages."""

    code: FindCode
    message: str
    objects: list[Any]


class _CancelledError(Exception):
    pass


class ObjectQuery:
    """`goal` is a Find.Goal. Other threads may read the fields for feedback while it runs."""

    def __init__(
        self,
        context: RequestContext,
        goal: Any,
        transforms: Transforms | None,
        is_cancelled: Callable[[], bool],
    ) -> None:
        if not 0 <= goal.timeout <= _MOST_SECONDS:
            raise EbllError(f"The timeout must lie between 0 and {_MOST_SECONDS} s.")
        self._context = context
        self._stream = context.stream(goal.camera)
        self._labels = list(dict.fromkeys(map(normalize_name, goal.labels)))
        self._unknown = goal.unknown
        self._target = goal.target_frame.removeprefix("/")
        self._transforms = transforms if self._target else None
        self._is_cancelled = is_cancelled
        self._began = time.monotonic()
        self._deadline = self._began + (goal.timeout or _DEFAULT_SECONDS)
        self._best = Outcome(FindCode.NO_CAMERA, "", [])
        self.frames_searched = 0
        self.seen: list[str] = []
        self.waiting_for = "An image."

    def run(self) -> Outcome:
        try:
            return self._search()
        except _CancelledError:
            return Outcome(FindCode.CANCELLED, "The search was cancelled.", self._best.objects)

    def _search(self) -> Outcome:
        self._await(self._loaded_decoder, self._deadline)
        decoder = self._context.recognizer().decoder(self._context.settings())
        if fault := " ".join(filter(None, (_why_never(x, decoder) for x in self._labels))):
            return Outcome(FindCode.NEVER_TAUGHT, fault, [])
        # Only frames from now on, since the robot may just have moved.
        searched_until, fault = self._began, ""
        while synced := self._frame_after(searched_until):
            searched_until = synced.arrived
            try:
                outcome = self._outcome_of(synced)
            except ImageError as error:
                fault = str(error)
                continue
            if self._is_final(outcome):
                return outcome
            if _rank(outcome) >= _rank(self._best):
                self._best = outcome
        if self._best.code == FindCode.NO_CAMERA:
            cause = fault or self._stream.why_silent()
            return Outcome(FindCode.NO_CAMERA, f"No usable image came. {cause}", [])
        if self._best.code == FindCode.NO_DEPTH and not self._labels:
            return self._best._replace(code=FindCode.NONE)
        return self._best

    def _loaded_decoder(self) -> LabelDecoder | None:
        with suppress(EbllError):
            return self._context.recognizer().decoder(self._context.settings())
        return None

    def _frame_after(self, then: float) -> SyncedFrame | None:
        """None once the time is up."""
        if depth := self._stream.depth:
            depth.want(_DEPTH_SECONDS)

        def newer() -> SyncedFrame | None:
            latest = self._stream.latest
            return latest if latest and latest.arrived > then else None

        return self._await(newer, self._deadline) if time.monotonic() < self._deadline else None

    def _outcome_of(self, synced: SyncedFrame) -> Outcome:
        header, size = synced.image.header, message_size(synced.image)
        depth, depth_fault = self._depth_of(header, size)
        objects = self._context.search(self._stream, synced, self._unknown)
        self.frames_searched += 1
        self.seen = sorted({each.answer.label for each in objects if each.answer.known})
        if self._labels:
            objects = [x for x in objects if x.answer.label in self._labels or not x.answer.known]
        objects.sort(key=lambda each: (not each.answer.known, -each.answer.guesses[0].score))
        if depth:
            try:
                objects = with_positions(objects, size, depth)
            except EbllError as error:
                depth, depth_fault = None, str(error)
        is_placed = any(each.position for each in objects)
        pose, pose_fault = self._pose_of(header) if is_placed else (None, "")
        messages = [
            found_object(
                header,
                each,
                points_of(each, size, depth) if depth and each.position else None,
                (self._target, pose) if pose else None,
            )
            for each in objects
        ]
        code, self.waiting_for = self._shortfall(objects, depth_fault, pose_fault)
        count = len(messages)
        found = f"Found {count} {'object' if count == 1 else 'objects'}. {depth_fault}"
        return Outcome(code, self.waiting_for or found.strip(), messages)

    def _shortfall(
        self, objects: list[Detection], depth_fault: str, pose_fault: str
    ) -> tuple[FindCode, str]:
        if missing := [each for each in self._labels if each not in self.seen]:
            return FindCode.NOT_SEEN, f"Not seen: {listed(missing)}."
        placed = {each.answer.label for each in objects if each.position}
        if missing := [each for each in self._labels if each not in placed]:
            cause = depth_fault or "The depth image has no values there, as with clear glass."
            return FindCode.NO_DEPTH, f"Seen, but with no depth: {listed(missing)}. {cause}"
        if depth_fault and objects and self._may_be_connecting():
            return FindCode.NO_DEPTH, depth_fault
        if pose_fault:
            return FindCode.NO_TRANSFORM, pose_fault
        return FindCode.NONE, ""

    def _is_final(self, outcome: Outcome) -> bool:
        """Without a depth camera, there is no use in waiting for depth."""
        is_hopeless = outcome.code == FindCode.NO_DEPTH and not self._stream.depth
        return outcome.code == FindCode.NONE or is_hopeless

    def _may_be_connecting(self) -> bool:
        """On a busy machine, the search of the first frame alone can outlast those seconds."""
        is_early = time.monotonic() < self._began + _CONNECT_SECONDS
        return bool(self._stream.depth) and (is_early or self.frames_searched < _CONNECT_FRAMES)

    def _depth_of(self, header: Any, size: tuple[int, int]) -> tuple[AlignedDepth | None, str]:
        """Or else the reason why there is none."""
        depth = self._stream.depth
        if not depth:
            return None, "The classifier has no depth. Launch it with depth:= and camera_info:=."
        image = self._await(lambda: depth.image_for(header), time.monotonic() + _LAG_SECONDS)
        if not image:
            return None, depth.why_none(header)
        try:
            return depth.aligned(image, header, size), ""
        except EbllError as error:
            return None, str(error)

    def _pose_of(self, header: Any) -> tuple[Pose | None, str]:
        """That of the image's frame in the target frame, or else the reason why there is none."""
        transforms, faults = self._transforms, [""]
        if not transforms:
            return None, ""

        def look_up() -> Pose | None:
            try:
                return transforms.between(frame_of(header), self._target, stamp_of(header))
            except TransformError as error:
                faults.append(str(error))
                return None

        pose = self._await(look_up, time.monotonic() + _LAG_SECONDS)
        return pose, "" if pose else faults[-1]

    def _await(self, found: Callable[[], T | None], deadline: float) -> T | None:
        while not self._is_cancelled():
            value = found()
            if value or time.monotonic() > deadline:
                return value
            time.sleep(_POLL_SECONDS)
        raise _CancelledError


def _rank(outcome: Outcome) -> tuple[int, int]:
    return _NEARNESS.index(outcome.code), len({each.label for each in outcome.objects})


def _why_never(label: str, decoder: LabelDecoder) -> str:
    """Why no search can find the label, or nothing."""
    ids = {name: key for key, name in decoder.model.catalog.labels.items()}
    if label not in ids:
        similar = similar_label(label, ids)
        return f"{label!r} was never taught." + (f" There is {similar!r}." if similar else "")
    if ids[label] not in decoder.model.memory.object_labels:
        return f"{label!r} was taught as whole pictures, and gets no box. Teach it by a click."
    if not decoder.may_name(ids[label]):
        return f"{label!r} is outside the task that the classifier is set to."
    return ""
