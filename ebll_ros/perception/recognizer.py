"""One version, loaded and ready to answer."""

from collections.abc import Iterable

from ebll_ros.engines.autotune.engine import TunedEngine, open_engine
from ebll_ros.images.decode import AnyImage
from ebll_ros.perception.decoder import Answer, LabelDecoder
from ebll_ros.perception.perception import LoadedModel, Observation, Perception
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version, graph_key, network_key

_CACHED_DECODERS = 4


class Recognizer:
    """Holds the engine and the decoder that `Perception` needs for one version.

    If `previous` runs the same backbone, its engine is shared. With `wait` off, no engine is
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
        self.pixel_range = version.manifest.pixel_range
        self.network = network_key(version.model)
        self._decoders: dict[AnswerSettings, LabelDecoder] = {}
        self.engine: TunedEngine
        if previous and graph_key(previous.version.manifest) == graph_key(version.manifest):
            self.engine = previous.engine
        elif wait:
            self.engine = open_engine(store, version.model, settings)
        else:
            self.engine = TunedEngine(store, version.model, settings)

    def decoder(self, settings: AnswerSettings) -> LabelDecoder:
        """Building one may solve a linear system, so the latest few are kept."""
        decoder = self._decoders.get(settings)
        if decoder is None:
            decoder = LabelDecoder(self.version.model, settings, self._store)
            latest = [*self._decoders.items(), (settings, decoder)]
            self._decoders = dict(latest[-_CACHED_DECODERS:])
        return decoder

    def model(self, settings: AnswerSettings) -> LoadedModel:
        return LoadedModel(self.engine, self.decoder(settings), self.version.number)

    def recognise(self, images: Iterable[AnyImage], settings: AnswerSettings) -> list[Answer]:
        """An answer for the whole of each image, by itself."""
        model = self.model(settings)
        observations = (Observation(image, pixel_range=self.pixel_range) for image in images)
        return [Perception().process(each, model).answer for each in observations]
