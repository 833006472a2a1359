"""Marks the object that a user has aimed at, in each frame of a lesson."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from ebll_ros.engines.autotune.engine import REFERENCE, TunedEngine
from ebll_ros.errors import EbllError
from ebll_ros.images.boxes import Box, in_pixels, relative
from ebll_ros.images.close_up import close_up
from ebll_ros.images.errors import Skipped
from ebll_ros.images.frame import Aim, Frame, MarkedObject, Region, Rgb
from ebll_ros.images.preprocess import check_region, clip
from ebll_ros.images.windows import Pyramid, to_window
from ebll_ros.jobs.job import Request
from ebll_ros.masks.advice import cutout_strip
from ebll_ros.masks.appearance import Appearance
from ebll_ros.masks.following import ObjectFollower, Outlining
from ebll_ros.masks.lesson import Scene
from ebll_ros.masks.marked import marked_mask
from ebll_ros.masks.outline import Outliner
from ebll_ros.masks.pointing import is_held_up, object_at
from ebll_ros.perception.unknown_objects import NO_BOX_NETWORK
from ebll_ros.store.store import Store
from ebll_ros.store.version import pretrained_of


class Aiming:
    """For one request. It loads the store's network on first use, when the store must exist."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def outlining(self) -> Outlining | None:
        """None if the store cannot use the box network."""
        model = self._store.version(self._store.pointer().staged).model
        pretrained = pretrained_of(model)
        if not pretrained:
            return None
        run = TunedEngine(self._store, model, REFERENCE).run
        outliner = Outliner(pretrained.box_network, run, model.architecture.image_size)
        return Outlining(outliner, Appearance(pretrained.general_objects))

    def request(
        self, request: Request, aim: Aim, start: Frame | None = None, patience: float = math.inf
    ) -> Request:
        """The `request`, of only the frames in which the object is seen, and with that marked.

        The aim is at the frame `start`, or else at the request's first.
        """
        assert request.frames is not None
        frames = chain([start], request.frames) if start else request.frames
        skipped = list(request.skipped)

        def marked() -> Iterator[Frame | None]:
            seen = lost = 0
            for frame in self.followed(frames, aim, patience):
                seen += bool(frame and frame.marked)
                lost += bool(frame and not frame.marked)
                skipped[:] = [*request.skipped, *_described(lost, seen + lost)]
                yield frame if frame and frame.marked else None

        return replace(request, frames=marked(), skipped=skipped)

    def followed(
        self,
        frames: Iterable[Frame | None],
        aim: Aim,
        patience: float = math.inf,
        searches: bool = True,
    ) -> Iterator[Frame | None]:
        """The frames, in which the object is `marked` if it is seen. The aim is at the first.

        It ends once the object has been lost for `patience` seconds.
        """
        follower, seen_at = None, 0.0
        for frame in frames:
            if frame is None:
                yield None
                continue
            if frame.marked:
                raise EbllError("The source marks its objects itself, so give no point or box.")
            pyramid = Pyramid(frame.pixels)
            box: Box | None
            if follower:
                box = follower.follow(pyramid)
            else:
                box = self._aimed_box(pyramid, aim)
                follower = ObjectFollower(pyramid, box, self.outlining, searches)
            if box is not None:
                seen_at = time.monotonic()
                region = in_pixels(to_window(box, pyramid.box), pyramid.width, pyramid.height)
                frame = replace(frame, marked=MarkedObject(region))
            elif time.monotonic() - seen_at > patience:
                return
            yield frame

    def held_up(self, pixels: Rgb) -> Region | None:
        """The box of the object that is shown to the camera, if there is one."""
        assert self.outlining
        frame = Pyramid(pixels)
        box = object_at(self.outlining.outliner, frame, (frame.width // 2, frame.height // 2))
        if box is None or not is_held_up(share := to_window(box, frame.box)):
            return None
        return in_pixels(share, frame.width, frame.height)

    def cutout(self, frame: Frame) -> Rgb:
        """What is learned of a frame: a close-up of its marked object, with all else dimmed."""
        if not frame.marked:
            return frame.pixels
        near = close_up(frame)
        assert near.marked
        scene = Scene(near.pixels, hint=relative(near.marked.box, *near.pixels.shape[1::-1]))
        mask = marked_mask(scene, self.outlining.outliner if self.outlining else None, None)
        return cutout_strip([near.pixels], [mask])

    def _aimed_box(self, frame: Pyramid, aim: Aim) -> Box:
        if aim.box:
            x, y, width, height = region = clip(aim.box, frame.width, frame.height)
            check_region(region, "box")
            return np.array((x, y, x + width, y + height), np.float32)
        assert aim.point
        if not (aim.point[0] < frame.width and aim.point[1] < frame.height):
            raise EbllError(
                f"The point {aim.point} lies outside the picture, which has {frame.width} x "
                f"{frame.height} pixels."
            )
        if not self.outlining:
            raise EbllError(f"To aim by a point {NO_BOX_NETWORK} Give a box.")
        box = object_at(self.outlining.outliner, frame, aim.point)
        if box is None:
            raise EbllError(f"Nothing at {aim.point} looks like an object. Give a box around it.")
        return box


def _described(lost: int, total: int) -> list[Skipped]:
    reason = "The object that was aimed at was not seen in them."
    return [Skipped(f"{lost} of {total} frames", reason)] if lost else []
