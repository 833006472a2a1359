"""The client's calls that start a lesson."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ebll_ros import srv
from ebll_ros.errors import EbllError
from ebll_ros.images.decode import decode
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.client.fields import aim_fields, levels_field, on_robot, region_field
from ebll_ros.nodes.client.replies import Ticket, region_from
from ebll_ros.nodes.common.messages import (
    time_message,
)


class Cutout(NamedTuple):
    """What a correction would learn. `box` is in the frame's pixels."""

    id: str
    pixels: Rgb
    box: Region


class TeachingCalls:
    ros: Connection

    def teach(
        self,
        label: str = "",
        *,
        task: str = "",
        background: bool = False,
        method: str = "",
        frames: int = 0,
        image_topics: Sequence[str] = (),
        region: Region | None = None,
        condition: Mapping[str, object] | None = None,
        source: str | Path = "",
        more_labels_follow: bool = False,
        robot: str = "",
        point: tuple[int, int] | None = None,
        box: Region | None = None,
        track: int = 0,
        distinct: bool = False,
    ) -> Ticket:
        """Start a lesson, as `learn_task` does, and return once it is accepted.

        The object is followed from a `point` on it, a `box` around it or its `track`, if given.
        In a fleet, `robot` is whose camera to use. `image_topics` then names its cameras.
        """
        if robot and source:
            raise EbllError("A lesson comes from a robot's camera or from a source, not from both.")
        if robot and not image_topics:
            image_topics = [""]
        response = self.ros.call(
            srv.LearnTask,
            "learn_task",
            # The learner lists a source's frames before it responds.
            at_once=not source,
            task=task,
            label=label,
            background=background,
            method=method,
            frames=frames,
            image_topics=[on_robot(robot, x) for x in image_topics],
            region=region_field(region),
            condition=levels_field(condition),
            source=str(source),
            more_labels_follow=more_labels_follow,
            distinct=distinct,
            **aim_fields(point, box, track),
        )
        return Ticket(response.job_id, response.request)

    def correct(
        self,
        label: str = "",
        *,
        background: bool = False,
        task: str = "",
        camera: str = "",
        frames: int = 0,
        until_ns: int = 0,
        cutout_id: str = "",
        robot: str = "",
        point: tuple[int, int] | None = None,
        box: Region | None = None,
        track: int = 0,
        distinct: bool = False,
    ) -> Ticket:
        """Teach one object under its right label, as the service `correct` does.

        Aim at it as in `teach`, or give the ID from `cut_out` to teach just what that has shown.
        `until_ns` is the stamp of the last frame to use. 0 means the newest frame.
        """
        response = self.ros.call(
            srv.Correct,
            "correct",
            label=label,
            background=background,
            task=task,
            camera=on_robot(robot, camera),
            frames=frames,
            until=time_message(until_ns),
            cutout_id=cutout_id,
            distinct=distinct,
            **aim_fields(point, box, track),
        )
        return Ticket(response.job_id, response.request)

    def cut_out(
        self,
        *,
        point: tuple[int, int] | None = None,
        box: Region | None = None,
        track: int = 0,
        camera: str = "",
        robot: str = "",
    ) -> Cutout:
        """Show what `correct` would learn of the object that is aimed at. It teaches nothing."""
        response = self.ros.call(
            srv.CutOut, "cut_out", camera=on_robot(robot, camera), **aim_fields(point, box, track)
        )
        return Cutout(response.cutout_id, decode(response.image), region_from(response.box))
