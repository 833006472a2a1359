"""`ebll detect`"""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ebll_ros.cli.common import (
    JsonFlag,
    SetOption,
    StoreArgument,
    TopicOption,
    new_folder,
    out,
    warn,
)

if TYPE_CHECKING:
    from ebll_ros.perception.detection import Detection
    from ebll_ros.store.model_state import ModelState


def command(
    store: StoreArgument,
    sources: Annotated[list[Path], typer.Argument(help="Photos, folders, videos or bags.")],
    draw: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also write each frame, with its boxes, as a JPEG."),
    ] = None,
    masks: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Also write each frame's masks as a PNG, which is N on its Nth object.",
        ),
    ] = None,
    unknown: Annotated[
        bool, typer.Option("--unknown", help="Also box the things that were never taught.")
    ] = False,
    topic: TopicOption = "",
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the known objects in each photo or frame. A box is x, y, width and height, in pixels."""
    from PIL import Image

    from ebll_ros.cli.inference import LocalInference
    from ebll_ros.perception.label_image import label_image
    from ebll_ros.perception.overlay import overlaid

    inference = LocalInference(store, sources, topic, settings, needs_labels=not unknown)
    _check_labels(inference.version.model)
    draw = draw and new_folder(draw, "--draw")
    masks = masks and new_folder(masks, "--masks")
    for number, (frame, result, is_video) in enumerate(inference.results("detecting")):
        found = [*result.objects, *(result.unknown_objects if unknown else ())]
        objects = [_described(each, is_video) for each in found]
        words = "; ".join(map(_in_words, objects))
        line = json.dumps({"source": frame.source, "objects": objects})
        out.print(line if as_json else f"{frame.source}: {words or 'no known object'}")
        stem = re.sub(r"\W+", "_", Path(frame.source).stem)[:50]
        name = f"{number:06d}_{stem}"
        if draw:
            boxes = [(each.region, each.answer) for each in found]
            Image.fromarray(overlaid(frame.pixels, boxes)).save(draw / f"{name}.jpg", quality=90)
        if masks:
            height, width = frame.pixels.shape[:2]
            Image.fromarray(label_image(found, width, height)).save(masks / f"{name}.png")


def _described(found: "Detection", is_video: bool) -> dict[str, Any]:
    best = found.answer.guesses[0]
    described = {
        "label": best.label or None,
        "score": round(best.score, 4),
        "box": list(found.region),
    }
    return described | {"track": found.track} if is_video else described


def _in_words(found: dict[str, Any]) -> str:
    track = f" (track {found['track']})" if "track" in found else ""
    return f"{found['label'] or 'unknown'} {found['score']:.2f} at {found['box']}{track}"


def _check_labels(model: "ModelState") -> None:
    from ebll_ros.store.catalog import listed

    located = model.memory.object_labels
    names = [name for key, name in model.catalog.labels.items() if key not in located]
    if names:
        warning = (
            f"No boxes for {listed(names)}: no object was cut out of their lessons. "
            "Teach them again, as docs/teaching.md describes."
        )
        warn([warning])
