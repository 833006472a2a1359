"""From the network's features to named answers."""

from functools import partial
from typing import NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.readout.scores import Readout
from ebll_ros.readout.statistics import Floats
from ebll_ros.recognition.lda_cache import cached_lda
from ebll_ros.settings.serving import AnswerSettings, DecisionSettings
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store


class Guess(NamedTuple):
    label_id: int
    label: str
    score: float


class Answer(NamedTuple):
    """`guesses` are best first, and are given even if the object is not `known`.

    They are empty only while nothing has been taught.
    """

    guesses: list[Guess]
    known: bool
    familiarity: float

    @property
    def label(self) -> str:
        """The best guess."""
        return self.guesses[0].label if self.guesses else ""


class LabelDecoder:
    """Runs one model's readout with the given settings, and turns label IDs into names."""

    def __init__(
        self, model: ModelState, settings: AnswerSettings, store: Store | None = None
    ) -> None:
        """With a `store`, the solved LDA is shared through its cache."""
        self.settings = settings
        self.image_size = model.architecture.image_size
        self._names = model.catalog.labels
        tasks = {key: model.catalog.tasks[key].labels for key in answering_tasks(model, settings)}
        solve = partial(cached_lda, store, model) if store else None
        self._readout = Readout(model.statistics, model.parts, settings.strictness, tasks, solve)

    def name(self, features: Floats) -> list[Answer]:
        """An answer for each row of `features`."""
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


def answering_tasks(model: ModelState, settings: DecisionSettings) -> list[int]:
    """The IDs of the tasks whose own heads answer. If there are none, all labels compete."""
    if settings.task:
        return [model.catalog.task_id(settings.task)]
    if not settings.pick_task:
        return []
    tasks = [key for key in model.catalog.tasks if f"picker.{key}" in model.parts]
    if model.catalog.labels and not tasks:
        raise EbllError("pick_task needs tasks that were taught with the method ebll-separate.")
    return tasks
