"""`ebll classify`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebll_ros.cli.common import JsonFlag, SetOption, TopicOption, out
from ebll_ros.cli.target import StoreOrNodes, folder_of, refuse_settings, running
from ebll_ros.errors import EbllError

if TYPE_CHECKING:
    from ebll_ros.nodes.client.replies import Recognition
    from ebll_ros.perception.decoder import Answer


def command(
    store: StoreOrNodes,
    sources: Annotated[list[Path], typer.Argument(help="Photos, folders, videos or bags.")],
    topic: TopicOption = "",
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Name the main object of each photo or frame, one line for each."""
    if not folder_of(store):
        refuse_settings(settings)
        _through_nodes(store, sources, topic, as_json)
        return
    from ebll_ros.cli.inference import LocalInference

    inference = LocalInference(store, sources, topic, settings)
    for frame, result, _ in inference.results("classifying"):
        _print(frame.source, result.answer, inference.version.number, as_json)


def _through_nodes(address: str, paths: list[Path], topic: str, as_json: bool) -> None:
    """The files are read here, and each frame is sent to the classifier."""
    from ebll_ros.cli.inference import InputFiles

    files = InputFiles(paths, topic)
    with running(address).connect() as client:
        # Imported only now, since `connect` explains a missing ROS.
        from ebll_ros.nodes.client.pixel_range import served_pixel_range

        for frame in files.frames(served_pixel_range(client.ros)):
            answer = client.classify(frame.pixels)
            if not answer.guesses:
                raise EbllError("Nothing has been taught to these nodes yet.")
            _print(frame.source, answer, answer.version, as_json)
    files.print_warnings()


def _print(source: str, answer: "Answer | Recognition", version: int, as_json: bool) -> None:
    guesses = [{"label": each.label, "score": round(each.score, 4)} for each in answer.guesses]
    line = {
        "source": source,
        **guesses[0],
        "known": answer.known,
        "version": version,
        "familiarity": round(answer.familiarity, 4),
        "runners_up": guesses[1:],
    }
    words = line["label"] if answer.known else f"unknown (nearest: {line['label']})"
    out.print(json.dumps(line) if as_json else f"{source}: {words} {line['score']:.2f}")
