"""One version, loaded and ready to answer."""

from collections.abc import Iterable

from ebll_ros.engines.autotune.engine import TunedEngine, open_engine
from ebll_ros.images.decode import AnyImage, unpacked
from ebll_ros.images.raw import DecodedImage
from ebll_ros.perception.decoder import Answer, LabelDecoder
from ebll_ros.perception.pipeline import recognise
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version, network_key

_CACHED_DECODERS = 4


class Recognizer:
    """Holds the engine and the decoder that `pipeline.recognise` needs for one version.

    If `previous` runs the same network, its engine is shared. With `wait` off, no engine is
    compiled here: a plain one serves until `engine.improve` has been called.
    """

    def __init__(
        self,
        store: Store,
        version: Version,
        settings: EngineSettings,
        previous: "Recognizer | None" = None,
        wait: bool = True,
    ) -> None:
        self._store = store
        self.store_id = store.id
        self.version = version
        self.size = version.manifest.architecture.image_size
        self.network = network_key(version.model)
        self._decoders: dict[AnswerSettings, LabelDecoder] = {}
        self.engine: TunedEngine
        if previous and previous.network == self.network:
            self.engine = previous.engine
        else:
            self.engine = (open_engine if wait else TunedEngine)(store, version.model, settings)

    def decoder(self, settings: AnswerSettings) -> LabelDecoder:
        """Building one may solve a linear system, so the latest few are kept."""
        decoder = self._decoders.get(settings)
        if decoder is None:
            decoder = LabelDecoder(self.version.model, settings, self._store)
            latest = [*self._decoders.items(), (settings, decoder)]
            self._decoders = dict(latest[-_CACHED_DECODERS:])
        return decoder

    def unpacked(self, image: AnyImage) -> DecodedImage:
        """The image as this version's lessons were read."""
        return unpacked(image, self.version.manifest.pixel_range)

    def recognise(self, images: Iterable[AnyImage], settings: AnswerSettings) -> list[Answer]:
        """An answer for the whole of each image."""
        decoder = self.decoder(settings)
        return [recognise(self.unpacked(x), self.engine, decoder).answers[0] for x in images]
