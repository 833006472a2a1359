"""What `ebll classify` and `ebll detect` share: the live version, run on files frame by frame."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from ebll_ros.child import usable_cores
from ebll_ros.cli.common import open_version, overrides, progress_bars, warn
from ebll_ros.cli.target import folder_of
from ebll_ros.errors import EbllError
from ebll_ros.images.errors import describe_skipped
from ebll_ros.images.frame import Frame
from ebll_ros.perception.perception import Observation, Perception, Result, Searching
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.settings.pixels import PixelRange, PixelSettings
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.sources.frames import open_source


class Seen(NamedTuple):
    frame: Frame
    result: Result
    is_video: bool
    """The frame is of a video or a bag, so its objects are tracked."""


class InputFiles:
    """Opens every source at once, so that a bad one is refused before any work."""

    def __init__(self, paths: list[Path], topic: str) -> None:
        # Any label will do: it makes a source give all its frames, whatever its layout or labels.
        self.sources = [open_source(path, topic, label="any") for path in paths]
        self.total = sum(source.total for source in self.sources)

    def frames(self, pixel_range: PixelRange) -> Iterator[Frame]:
        for source in self.sources:
            yield from source.frames(pixel_range)

    def print_warnings(self) -> None:
        """Of the frames that have been read."""
        warnings = [each for source in self.sources for each in source.warnings]
        skipped = [each for source in self.sources for each in source.skipped]
        warn([*warnings[:1], *describe_skipped(skipped)])


class LocalInference:
    """The live version of a store, run in this process."""

    def __init__(
        self,
        store: Path | str,
        sources: list[Path],
        topic: str,
        settings: list[str] | None,
        needs_labels: bool = True,
    ) -> None:
        pairs = [f"threads={min(4, usable_cores())}", *(settings or ())]
        values = overrides(pairs, EngineSettings, AnswerSettings, PixelSettings)
        folder = folder_of(str(store))
        if not folder:
            raise EbllError(
                "This command needs a store's folder. Running nodes publish boxes on `objects`."
            )
        self.version = open_version(folder)
        if needs_labels and not self.version.manifest.catalog.labels:
            raise EbllError(f"Nothing has been taught to {store} yet.")
        self._pixel_range = PixelSettings.pick(values).range_or(self.version.manifest.pixel_range)
        self._files = InputFiles(sources, topic)
        recognizer = Recognizer(folder, self.version, EngineSettings.pick(values))
        self._model = recognizer.model(AnswerSettings.pick(values))
        # A frame's matrices are small, and BLAS's threads would only compete with the engine's.
        threadpool_limits(1, "blas")

    def results(self, stage: str) -> Iterator[Seen]:
        """Each photo is taken by itself. `stage` names the progress bar."""
        done = 0
        with progress_bars() as progress:
            for source in self._files.sources:
                camera = Perception()
                for frame in source.frames(self._pixel_range):
                    perception = camera if source.is_video else Perception()
                    observation = Observation(frame.pixels, time=frame.stamp_ns / 1e9)
                    result = perception.process(
                        observation, self._model, searching=Searching.IF_UNKNOWN
                    )
                    yield Seen(frame, result, source.is_video)
                    done += 1
                    progress(stage, done, self._files.total)
        self._files.print_warnings()
