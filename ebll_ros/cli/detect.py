"""`ebll detect`"""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.cli.common import JsonFlag, SetOption, StoreArgument, TopicOption, out, warn
from ebll_ros.errors import EbllError

if TYPE_CHECKING:
    from ebll_ros.store.model_state import ModelState


def command(
    store: StoreArgument,
    sources: Annotated[list[Path], typer.Argument(help="Photos, folders, videos or bags.")],
    draw: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also write each frame, with its boxes, as a JPEG."),
    ] = None,
    topic: TopicOption = "",
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the known objects in each photo or frame. A box is x, y, width and height, in pixels."""
    from PIL import Image

    from ebll_ros.cli.inference import LocalInference
    from ebll_ros.perception.overlay import overlaid

    inference = LocalInference(store, sources, topic, settings)
    _check_labels(inference.version.model)
    if draw:
        if draw.exists() and (draw.is_file() or any(draw.iterdir())):
            raise EbllError(f"--draw needs a new or empty folder, which {draw} is not.")
        draw.mkdir(parents=True, exist_ok=True)
    for number, (frame, result) in enumerate(inference.results("detecting")):
        found = [(each.region, each.answer) for each in result.objects]
        objects = [
            {"label": answer.label, "score": round(answer.guesses[0].score, 4), "box": list(region)}
            for region, answer in found
        ]
        words = "; ".join(f"{x['label']} {x['score']:.2f} at {x['box']}" for x in objects)
        line = json.dumps({"source": frame.source, "objects": objects})
        out.print(line if as_json else f"{frame.source}: {words or 'no known object'}")
        if draw:
            name = re.sub(r"\W+", "_", Path(frame.source).stem)[:50]
            picture = Image.fromarray(overlaid(frame.pixels, found))
            picture.save(draw / f"{number:06d}_{name}.jpg", quality=90)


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
