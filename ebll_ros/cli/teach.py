"""`ebll teach`"""

import fcntl
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.child import usable_cores
from ebll_ros.cli.aiming import Box, Distinct, Point, Track, agreed, aim_of, labels_of
from ebll_ros.cli.common import JsonFlag, SetOption, err, new_folder, overrides, progress_bars
from ebll_ros.cli.following import conclude, follow, watcher
from ebll_ros.cli.target import Nodes, StoreOrNodes, owner, refuse_settings, running
from ebll_ros.errors import EbllError
from ebll_ros.limits import MAX_FRAMES_PER_TASK

if TYPE_CHECKING:
    from ebll_ros.images.frame import Annotation
    from ebll_ros.jobs.job import Request, Status
    from ebll_ros.nodes.client.client import Client
    from ebll_ros.store.store import Store

Task = Annotated[
    str | None,
    typer.Option(help="The task's name. Using it again adds to it. Default: the label or folder."),
]
Background = Annotated[
    bool, typer.Option("--background", help="The frames show no object, and will read as unknown.")
]
Frames = Annotated[
    int,
    typer.Option(
        min=0, max=MAX_FRAMES_PER_TASK, help="0: all of a source, or the nodes' frames parameter."
    ),
]
Robot = Annotated[str, typer.Option(help="In a fleet, the robot whose camera to use.")]
NoWait = Annotated[
    bool, typer.Option("--no-wait", help="Return after the quick version; the nodes train on.")
]


def command(
    store: StoreOrNodes,
    source: Annotated[
        Path | None,
        typer.Argument(
            help="A folder of LABEL/ folders, a YOLO, COCO or Pascal VOC folder, a video or a bag. "
            "Default: the live camera."
        ),
    ] = None,
    task: Task = None,
    method: Annotated[str, typer.Option(help="ebll (default), lwf, ewc, frozen, ...")] = "",
    label: Annotated[str | None, typer.Option(help="One label for every frame.")] = None,
    background: Background = False,
    topic: Annotated[str, typer.Option(help="The image topic, in the bag or live.")] = "",
    robot: Robot = "",
    frames: Frames = 0,
    region: Annotated[
        tuple[int, int, int, int] | None,
        typer.Option(metavar="X Y WIDTH HEIGHT", help="The part of each frame to learn."),
    ] = None,
    point: Point = None,
    box: Box = None,
    track: Track = 0,
    distinct: Distinct = False,
    condition: Annotated[
        list[str] | None, typer.Option(metavar="FACTOR=LEVEL", help="Such as room=kitchen.")
    ] = None,
    more: Annotated[
        bool, typer.Option("--more", help="Keep the task open on the nodes for another label.")
    ] = False,
    no_wait: NoWait = False,
    quick_only: Annotated[
        bool, typer.Option("--quick-only", help="Stop at the quick version, and do not train.")
    ] = False,
    image_size: Annotated[int | None, typer.Option(help="Input size of a new store.")] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also write the cut-outs, as JPEGs.")
    ] = None,
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Learn one task from photos, a video, a bag or the camera. Creates the store if absent."""
    from ebll_ros.images.aim import check_aimed_lesson
    from ebll_ros.sources.annotated.dataset import name_of

    if source and task is None and label is None and not background:
        task = name_of(source) or None
    annotation = annotation_of(task, label, background, region, condition or [])
    aim = aim_of(point, box, track)
    if any(aim):
        check_aimed_lesson(annotation, bool(source), aim)
    if quick_only and more:
        raise EbllError(
            "--quick-only ends the task, so give it with the last label, without --more."
        )
    needs_nodes = not source or more or no_wait or robot
    found = running(store) if needs_nodes else owner(store)
    if isinstance(found, Nodes):
        refuse_settings(settings)
        if draw:
            raise EbllError(
                "--draw is for a store whose nodes are not running. Running nodes publish the "
                "cut-outs on the topic lesson_cutouts."
            )
        with found.connect() as client:
            if image_size is not None:
                _check_image_size(client, image_size)
            annotation, distinct = agreed(annotation, distinct, lambda: labels_of(client))
            start = partial(
                client.teach,
                annotation.label,
                task=annotation.task,
                background=background,
                method=method,
                frames=frames,
                image_topics=[topic] if topic else [],
                region=annotation.region,
                condition={level.factor: level.level for level in annotation.condition},
                source=found.path(source) if source else "",
                more_labels_follow=more,
                robot=robot,
                point=aim.point,
                box=aim.box,
                track=aim.track,
                distinct=distinct,
            )
            status = follow(client, start, trained=not (no_wait or quick_only))
            conclude(_skip_training(client, status) if quick_only else status, as_json)
    elif source:
        from ebll_ros.jobs.requests import from_source

        annotation, distinct = agreed(annotation, distinct, lambda: _labels_in(found))
        request = from_source(
            source,
            topic,
            task=annotation.task,
            label=annotation.label,
            method=method,
            wanted=frames,
            annotation=annotation,
            store=found,
        )
        if any(aim):
            from ebll_ros.jobs.aiming import Aiming

            request = Aiming(found).request(request, aim)
        sized = [] if image_size is None else [f"image_size={image_size}"]
        folder = str(new_folder(draw, "--draw").resolve()) if draw else ""
        status = _teach_here(
            found,
            replace(request, wanted=frames, quick_only=quick_only, draw=folder, distinct=distinct),
            [*(settings or ()), *sized],
        )
        conclude(status, as_json)


def annotation_of(
    task: str | None,
    label: str | None,
    background: bool,
    box: tuple[int, int, int, int] | None,
    condition: list[str],
) -> "Annotation":
    from ebll_ros.images.frame import Annotation, Level, Region
    from ebll_ros.images.preprocess import check_region
    from ebll_ros.store.catalog import clean_name

    if background and label is not None:
        raise EbllError("--background shows no object, so it takes no label.")
    name = "" if label is None else clean_name(label, "label")
    if task is None:
        task = "background" if background else name
        if not task:
            raise EbllError("Give --task, --label or --background.")
    if box and min(box) < 0:
        raise EbllError("--region takes no negative numbers.")
    check_region(Region(*box) if box else None)
    levels = {}
    for pair in condition:
        factor, equals, level = pair.partition("=")
        if not equals:
            raise EbllError(f"--condition takes FACTOR=LEVEL, not {pair!r}.")
        levels[clean_name(factor, "factor")] = clean_name(level, "level")
    return Annotation(
        label=name,
        task=clean_name(task, "task"),
        condition=tuple(Level(factor, level) for factor, level in levels.items()),
        region=Region(*box) if box else None,
        background=background,
    )


def _labels_in(store: "Store") -> list[str]:
    if not store.exists():
        return []
    return list(store.version(store.pointer().staged).manifest.catalog.labels.values())


def _check_image_size(client: "Client", wanted: int) -> None:
    size = client.model().image_size
    if size != wanted:
        raise EbllError(f"The store was made with image_size {size}, which cannot change.")


def _skip_training(client: "Client", status: "Status") -> "Status":
    """Cancel the job on the nodes, which keeps its quick version, and report it as finished."""
    from ebll_ros.jobs.job import State

    if status.ended:
        return status
    client.cancel(status.job_id)
    return replace(status, state=State.SUCCEEDED)


def _is_served(store: "Store") -> bool:
    """A classifier holds a shared lock on the manifest of the version that it serves."""
    try:
        with store.manifest_file(store.pointer().live).open("rb") as manifest:
            fcntl.flock(manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (EbllError, OSError) as error:
        return isinstance(error, BlockingIOError)
    return False


def _teach_here(store: "Store", request: "Request", settings: list[str]) -> "Status":
    from ebll_ros.jobs.local import GROUPS, teach
    from ebll_ros.store.spool import spools

    # With no classifier to leave room for, the person at the terminal is all that matters.
    if not _is_served(store):
        settings = [f"training_threads={usable_cores()}", "training_cpu_share=1", *settings]
    values = overrides(settings, *GROUPS)
    try:
        with progress_bars() as progress:
            return teach(store, request, values, progress, watcher(progress, request.total))
    except KeyboardInterrupt:
        if any(spools(store)):
            err.print(
                "Stopped. The lesson's frames are kept in the store, and its training goes on "
                "with the next `ebll teach`, or when the nodes start."
            )
        raise
