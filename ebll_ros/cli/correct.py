"""`ebll correct`"""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.cli.aiming import Box, Distinct, Point, Track, agreed, aim_of, labels_of
from ebll_ros.cli.common import JsonFlag, err
from ebll_ros.cli.following import conclude, follow
from ebll_ros.cli.target import StoreOrNodes, running
from ebll_ros.cli.teach import Background, Frames, NoWait, Robot, Task, annotation_of
from ebll_ros.errors import EbllError

if TYPE_CHECKING:
    from rich.text import Text

    from ebll_ros.images.frame import Rgb

_COLUMNS, _LINES = 64, 24


def command(
    store: StoreOrNodes,
    label: Annotated[str | None, typer.Argument(help="What the object really is.")] = None,
    point: Point = None,
    box: Box = None,
    track: Track = 0,
    background: Background = False,
    task: Task = None,
    distinct: Distinct = False,
    camera: Annotated[str, typer.Option(help="One of several cameras. Default: the first.")] = "",
    robot: Robot = "",
    frames: Frames = 0,
    draw: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the cut-out, as a PNG.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    no_wait: NoWait = False,
    as_json: JsonFlag = False,
) -> None:
    """Teach one object in view under its right label. A terminal shows its cut-out, and asks."""
    from ebll_ros.images.aim import check_aimed_lesson
    from ebll_ros.images.png import to_png

    if label is None and not background:
        raise EbllError("Give the right label, or --background.")
    annotation = annotation_of(task, label, background, None, [])
    aim = aim_of(point, box, track)
    if any(aim) or draw:
        check_aimed_lesson(annotation, False, aim)
    asks = sys.stdin.isatty() and not (yes or background)
    with running(store).connect() as client:
        annotation, distinct = agreed(annotation, distinct, lambda: labels_of(client))
        which = {**aim._asdict(), "camera": camera, "robot": robot}
        if asks or draw:
            cutout = client.cut_out(**which)
            which = {"cutout_id": cutout.id}
            if draw:
                draw.write_bytes(to_png(cutout.pixels))
            if asks:
                err.print(_in_blocks(cutout.pixels))
                typer.confirm(f"Teach this as {annotation.label!r}?", True, abort=True, err=True)
        start = partial(
            client.correct,
            annotation.label,
            background=background,
            task=annotation.task,
            frames=frames,
            distinct=distinct,
            **which,
        )
        conclude(follow(client, start, trained=not no_wait), as_json)


def _in_blocks(pixels: "Rgb") -> "Text":
    """A picture for a terminal, with two pixels in each character."""
    import cv2
    from rich.text import Text

    height, width = pixels.shape[:2]
    scale = min(min(_COLUMNS, err.width) / width, 2 * _LINES / height)
    size = max(1, int(scale * width)), 2 * max(1, int(scale * height / 2))
    rows = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).tolist()
    picture = Text()
    for upper, lower in zip(rows[::2], rows[1::2], strict=True):
        for top, bottom in zip(upper, lower, strict=True):
            picture.append("▀", f"#{bytes(top).hex()} on #{bytes(bottom).hex()}")
        picture.append("\n")
    return picture
