"""The client's arguments, checked and turned into the fields of requests."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Level, Region
from ebll_ros.nodes.common.messages import (
    level_message,
    region_message,
)
from ebll_ros.store.catalog import clean_name


def on_robot(robot: str, name: str) -> str:
    """The full name of a robot's camera, topic or service. With no `robot`, `name` as it is."""
    if not robot or name.startswith("/"):
        return name
    return f"/{robot.strip('/')}/{name}".rstrip("/")


def region_field(region: Region | None) -> Any:
    if region and not all(0 <= value < 2**32 for value in region):
        raise EbllError(f"{tuple(region)} is not a region: it is negative, or too large.")
    # A detector's boxes often hold NumPy integers, which ROS messages do not accept.
    return region_message(region and Region(*map(int, region)))


def levels_field(condition: Mapping[str, object] | None) -> list[Any]:
    return [
        level_message(Level(clean_name(factor, "factor"), clean_name(str(level), "level")))
        for factor, level in (condition or {}).items()
    ]


def aim_fields(point: tuple[int, int] | None, box: Region | None, track: int) -> dict[str, Any]:
    return {"point": [*map(int, point or ())], "box": region_field(box), "track": int(track)}
