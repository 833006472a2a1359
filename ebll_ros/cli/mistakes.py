"""`ebll reject` and `ebll scenes`"""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.cli.common import JsonFlag, SetOption, out, warn
from ebll_ros.cli.target import Nodes, StoreOrNodes, change, owner
from ebll_ros.cli.teach import Robot
from ebll_ros.errors import EbllError

if TYPE_CHECKING:
    from ebll_ros.nodes.client.client import Client
    from ebll_ros.nodes.client.replies import Change
    from ebll_ros.registry.decision import Decision
    from ebll_ros.registry.registry import ModelRegistry
    from ebll_ros.store.store import Store


def reject(
    store: StoreOrNodes,
    source: Annotated[
        Path | None, typer.Argument(help="A photo, folder, video or bag. Default: the camera.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(help="What it is not. Default: none of the taught objects.")
    ] = None,
    region: Annotated[
        tuple[int, int, int, int] | None,
        typer.Option(metavar="X Y W H", help="The wrong box. Default: the whole frame."),
    ] = None,
    topic: Annotated[str, typer.Option(help="The camera's or the bag's image topic.")] = "",
    robot: Robot = "",
    settings: SetOption = None,
) -> None:
    """Teach that something which gets a name is not that object, or none of the taught ones."""
    from ebll_ros.images.frame import Region
    from ebll_ros.store.catalog import clean_name

    if region and (min(region) < 0 or min(region[2:]) < 1):
        raise EbllError("--region needs a width and a height, and takes no negative numbers.")
    if robot and source:
        raise EbllError("Give a robot or a source, and not both.")
    box = Region(*region) if region else None
    name = "" if label is None else clean_name(label, "label")
    found = owner(store)

    def through_nodes(client: "Client") -> "Change":
        assert isinstance(found, Nodes)
        path = found.path(source) if source else ""
        return client.reject(name, region=box, source=path, image_topic=topic, robot=robot)

    def on_registry(registry: "ModelRegistry") -> "Decision":
        from ebll_ros.sources.rejected import rejected_frames

        if not source:
            raise EbllError("No nodes run on this store, so give a photo that shows the mistake.")
        return registry.reject(
            rejected_frames(source, topic, box, registry.store.pixel_range()), name
        )

    change(found, settings, through_nodes, on_registry)


def scenes(
    store: StoreOrNodes,
    add: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Photos, with a boxes.json.")
    ] = None,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A scene to delete. Repeatable.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List, add or remove the marked scenes on which the gate checks every version."""
    found = owner(store)
    if isinstance(found, Nodes):
        with found.connect() as client:
            names = client.keep_scenes(found.path(add) if add else "", remove or ())
    else:
        names = _scenes_here(found, add, remove or [])
    out.print(json.dumps(names) if as_json else "\n".join(names) or "No scenes are kept.")


def _scenes_here(store: "Store", add: Path | None, remove: list[str]) -> list[str]:
    from ebll_ros.registry.registry import ModelRegistry
    from ebll_ros.store.scenes import KeptScenes
    from ebll_ros.store.writer import Writer

    _ = store.id  # Raises if there is no store, before `Writer` can create one.
    kept = KeptScenes(store)
    if add or remove:
        added = kept.marked_in(add, remove) if add else []
        with closing(Writer(store)) as writer:
            ModelRegistry(writer, {}).keep_scenes(added, remove)
    scenes, warnings = kept.read()
    warn(warnings)
    return [each.name for each in scenes]
