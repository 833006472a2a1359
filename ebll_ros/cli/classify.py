"""`ebll classify`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from ebll_ros.child import usable_cores
from ebll_ros.cli.common import (
    JsonFlag,
    SetOption,
    StoreArgument,
    TopicOption,
    open_version,
    out,
    overrides,
    progress_bars,
    warn,
)
from ebll_ros.errors import EbllError


def command(
    store: StoreArgument,
    sources: Annotated[list[Path], typer.Argument(help="Photos, folders or bags.")],
    topic: TopicOption = "",
    settings: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Name what each photo or bag frame shows, one line for each."""
    from ebll_ros.images.errors import describe_skipped
    from ebll_ros.recognition.pipeline import recognise
    from ebll_ros.recognition.recognizer import Recognizer
    from ebll_ros.settings.serving import AnswerSettings, EngineSettings
    from ebll_ros.sources.frames import open_source
    from ebll_ros.store.store import Store

    pairs = [f"threads={min(4, usable_cores())}", *(settings or ())]
    values = overrides(pairs, EngineSettings, AnswerSettings)
    folder = Store(store)
    version = open_version(folder)
    if not version.manifest.catalog.labels:
        raise EbllError(f"Nothing has been taught to {store} yet.")
    # Any label will do: it makes a source give all its frames, whatever its layout or labels.
    opened = [open_source(path, topic, label="any") for path in sources]
    recognizer = Recognizer(folder, version, EngineSettings.pick(values))
    decoder = recognizer.decoder(AnswerSettings.pick(values))
    total = sum(source.total for source in opened)
    with progress_bars() as progress:
        for done, frame in enumerate((frame for source in opened for frame in source), 1):
            answer = recognise(frame.pixels, recognizer.engine, decoder).answers[0]
            line = {
                "source": frame.source,
                "label": answer.label,
                "score": round(answer.guesses[0].score, 4),
                "known": answer.known,
                "version": version.number,
            }
            words = answer.label if answer.known else f"unknown (nearest: {answer.label})"
            out.print(
                json.dumps(line) if as_json else f"{frame.source}: {words} {line['score']:.2f}"
            )
            progress("classifying", done, total)
    warn(describe_skipped([each for source in opened for each in source.skipped]))
