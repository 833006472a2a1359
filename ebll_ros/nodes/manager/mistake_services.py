"""The manager's services by which a user says what is wrong, and what is right."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from itertools import islice
from typing import Any

from ebll_ros import srv
from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Annotation, Frame, Region
from ebll_ros.nodes.common.base import Base
from ebll_ros.nodes.common.data_folders import confined
from ebll_ros.nodes.common.threaded import Pool, printable
from ebll_ros.nodes.manager.cameras import Cameras
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.nodes import FolderSettings
from ebll_ros.sources.label_messages import region_of
from ebll_ros.sources.scenes import MarkedScene, TrueBox, inside
from ebll_ros.store.catalog import clean_name

_REJECTED_FRAMES, _STEP = 3, 3
"""So many of a camera's frames are searched, so many apart."""


class MistakeServices:
    """`using_store` is entered around each request."""

    def __init__(
        self,
        node: Base,
        registry: ModelRegistry,
        cameras: Cameras,
        using_store: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._registry = registry
        self._cameras = cameras
        self._using_store = using_store
        self._folders = node.settings.of(FolderSettings)
        pool = Pool(1, "mistakes")
        node.serve(srv.Reject, "reject", self._reject, pool)
        node.serve(srv.KeepScenes, "keep_scenes", self._keep_scenes, pool)

    def _reject(self, request: Any, response: Any) -> None:
        region, topic = region_of(request.region), request.image_topic
        with self._using_store():
            if request.source:
                # Imported on first use, since the bag library would slow the node's start.
                from ebll_ros.sources.rejected import rejected_frames

                path = confined(request.source, self._folders)
                frames = rejected_frames(path, topic, region, self._registry.store.pixel_range())
            else:
                frames = self._from_camera(topic, region, _REJECTED_FRAMES)
            decision = self._registry.reject(frames, request.label)
        response.version = decision.version
        response.message = printable(decision.outcome())

    def _keep_scenes(self, request: Any, response: Any) -> None:
        with self._using_store():
            added = [self._camera_scene(request)] if request.from_camera else []
            if request.source:
                added += self._registry.scenes.marked_in(
                    confined(request.source, self._folders), request.remove
                )
            if added or request.remove:
                self._registry.keep_scenes(added, request.remove)
            scenes, warnings = self._registry.scenes.read()
        response.scenes = [each.name for each in scenes]
        response.message = printable(" ".join(warnings))

    def _camera_scene(self, request: Any) -> MarkedScene:
        regions = [region for each in request.boxes if (region := region_of(each))]
        if not len(regions) == len(request.boxes) == len(request.labels):
            raise EbllError("Give one label for each box, and each box a width and a height.")
        (frame,) = self._from_camera(request.image_topic, None, 1)
        boxes = (
            inside(TrueBox(label=clean_name(label, "label"), box=region), frame.pixels)
            for label, region in zip(request.labels, regions, strict=True)
        )
        name = datetime.now().astimezone().isoformat(" ", "milliseconds")
        return MarkedScene(name, frame.pixels, tuple(boxes))

    def _from_camera(self, topic: str, region: Region | None, count: int) -> list[Frame]:
        annotation = Annotation(region=region, role="test", background=True)
        with self._cameras.capture(topic, annotation) as capture:
            return list(islice(filter(None, capture.frames), 0, (count - 1) * _STEP + 1, _STEP))
