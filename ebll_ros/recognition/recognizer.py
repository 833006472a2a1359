"""One version, ready to name what it sees."""

from typing import NamedTuple

from ebll_ros.engines.autotune.engine import TunedEngine, open_engine
from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Rgb
from ebll_ros.readout.scores import Readout
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.serving import AnswerSettings, EngineSettings
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version, network_key


class Guess(NamedTuple):
    label_id: int
    label: str
    score: float


class Answer(NamedTuple):
    """`guesses` are best first, and empty only while nothing is taught."""

    guesses: list[Guess]
    known: bool
    familiarity: float

    @property
    def label(self) -> str:
        return self.guesses[0].label if self.guesses else ""


class LabelDecoder:
    """From features to names."""

    def __init__(self, model: ModelState, settings: AnswerSettings) -> None:
        self.settings = settings
        self._names = model.catalog.labels
        tasks = {key: model.catalog.tasks[key].labels for key in _answering(model, settings)}
        self._readout = Readout(model.statistics, model.parts, settings.strictness, tasks)

    def name(self, features: Floats) -> list[Answer]:
        found = self._readout.answer(features, self.settings.top_k)
        columns = (found.labels, found.scores, found.known, found.familiarity)
        return [
            Answer(
                [Guess(i, self._names[i], score) for i, score in zip(ids, scores, strict=True)],
                known,
                familiarity,
            )
            for ids, scores, known, familiarity in zip(*(c.tolist() for c in columns), strict=True)
        ]


def _answering(model: ModelState, settings: AnswerSettings) -> list[int]:
    """The tasks whose heads answer. With none, all labels compete."""
    if settings.task:
        return [model.catalog.task_id(settings.task)]
    if not settings.pick_task:
        return []
    tasks = [key for key in model.catalog.tasks if f"picker.{key}" in model.parts]
    if model.catalog.labels and not tasks:
        raise EbllError("pick_task needs tasks that were taught with the method ebll-separate.")
    return tasks


class Recognizer:
    """A version with a warm engine, which it takes over from `beside` if the network is alike.

    Unless it may `wait`, an engine that has yet to be compiled is left to `engine.improve`.
    """

    def __init__(
        self,
        store: Store,
        version: Version,
        settings: EngineSettings,
        beside: "Recognizer | None" = None,
        wait: bool = True,
    ) -> None:
        self.store_id = store.id
        self.version = version
        self.size = version.manifest.architecture.image_size
        self.network = network_key(version.model)
        self._decoders: dict[AnswerSettings, LabelDecoder] = {}
        self.engine: TunedEngine
        if beside and beside.network == self.network:
            self.engine = beside.engine
        else:
            self.engine = (open_engine if wait else TunedEngine)(store, version.model, settings)

    def decoder(self, settings: AnswerSettings) -> LabelDecoder:
        decoder = self._decoders.get(settings)
        if decoder is None:
            decoder = LabelDecoder(self.version.model, settings)
            self._decoders = dict([*self._decoders.items(), (settings, decoder)][-4:])
        return decoder

    def recognise(self, images: Rgb, settings: AnswerSettings) -> list[Answer]:
        """For N x S x S x 3 pictures that are already fitted to `size`."""
        return self.decoder(settings).name(self.engine.embed(images))
