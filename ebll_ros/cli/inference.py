"""What `ebll classify` and `ebll detect` share: the live version, run on files frame by frame."""

from collections.abc import Iterator
from pathlib import Path

from ebll_ros.child import usable_cores
from ebll_ros.cli.common import open_version, overrides, progress_bars, warn
from ebll_ros.cli.target import folder_of
from ebll_ros.errors import EbllError
from ebll_ros.images.errors import describe_skipped
from ebll_ros.images.frame import Frame
from ebll_ros.perception.pipeline import Results, recognise
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.settings.pixels import PixelSettings
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.sources.frames import open_source


class LocalInference:
    """Opens the store and every source at once, so that a bad one is refused before any work."""

    def __init__(
        self, store: Path | str, sources: list[Path], topic: str, settings: list[str] | None
    ) -> None:
        pairs = [f"threads={min(4, usable_cores())}", *(settings or ())]
        values = overrides(pairs, EngineSettings, AnswerSettings, PixelSettings)
        if not (folder := folder_of(str(store))):
            raise EbllError(
                "This command needs a store's folder. Running nodes publish boxes on `objects`."
            )
        self.version = open_version(folder)
        if not self.version.manifest.catalog.labels:
            raise EbllError(f"Nothing has been taught to {store} yet.")
        self._pixel_range = PixelSettings.pick(values).range_or(self.version.manifest.pixel_range)
        # Any label will do: it makes a source give all its frames, whatever its layout or labels.
        self._sources = [open_source(path, topic, label="any") for path in sources]
        self._recognizer = Recognizer(folder, self.version, EngineSettings.pick(values))
        self.decoder = self._recognizer.decoder(AnswerSettings.pick(values))

    def results(self, stage: str) -> Iterator[tuple[Frame, Results]]:
        """`stage` names the progress bar."""
        total = sum(source.total for source in self._sources)
        frames = (frame for source in self._sources for frame in source.frames(self._pixel_range))
        with progress_bars() as progress:
            for done, frame in enumerate(frames, 1):
                yield frame, recognise(frame.pixels, self._recognizer.engine, self.decoder)
                progress(stage, done, total)
        warn([each for source in self._sources for each in source.warnings][:1])
        warn(describe_skipped([each for source in self._sources for each in source.skipped]))
