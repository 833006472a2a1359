"""From the network's features to named answers.

There are two readouts. One reads features that are pooled over the whole picture, and answers for
crops. The other reads those of a `PooledProposal`, and answers for an object among other things.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.images.boxes import area
from ebll_ros.perception.lda_cache import cached_lda
from ebll_ros.perception.proposals import PooledProposal
from ebll_ros.pretrained.shipped import Pretrained
from ebll_ros.readout.cell_samples import distractors_of
from ebll_ros.readout.heads import TASK_GATE
from ebll_ros.readout.locator import Locator
from ebll_ros.readout.readout import OBJECT, PICTURE, ReadoutKind
from ebll_ros.readout.scores import AnsweringTask, Answers, Scorer
from ebll_ros.readout.similarity import Similarity
from ebll_ros.readout.statistics import BACKGROUND, Floats
from ebll_ros.settings.serving import AnswerSettings, DecisionSettings
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import pretrained_of

_SMALL_OBJECT = 0.35
"""The share of a picture below which an object's box shows that the picture is no crop of it."""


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


NOTHING = Answer([], False, 0.0)


class LabelDecoder:
    """Runs one model's readouts with the given settings, and turns label IDs into names.

    `locator` is None if no label has been cut out of its frames.
    """

    def __init__(
        self, model: ModelState, settings: AnswerSettings, store: Store | None = None
    ) -> None:
        """With a `store`, the solved LDAs are shared through its cache."""
        self.settings = settings
        self.image_size = model.architecture.image_size
        self.model = model
        self._store = store
        self._names = model.catalog.labels
        self._tasks = [
            AnsweringTask.among(model.parts, task, model.catalog.tasks[task].labels)
            for task in answering_tasks(model, settings)
        ]
        self.locator: Locator | None = None
        self.adapter = model.adapter(OBJECT)
        self._in_scenes: frozenset[int] = frozenset()
        if model.locator and model.memory.object_labels:
            self.locator = Locator(model.locator)
            self._objects = self._scorer(OBJECT)
            self._in_scenes = model.memory.in_scenes
        crop_labels = self._names.keys() - self._in_scenes
        self._has_crops = bool(self._tasks or not self.locator or crop_labels)
        if self._has_crops:
            _ = self._whole  # It is solved now, so that no frame waits for it.

    @cached_property
    def _whole(self) -> Scorer:
        return self._scorer(PICTURE, self._tasks)

    @cached_property
    def pretrained(self) -> Pretrained | None:
        return pretrained_of(self.model)

    @cached_property
    def similarity(self) -> Similarity:
        """It needs `pretrained` and a locator. Only the search uses it."""
        assert self.pretrained
        memory = self.model.memory
        scenery = memory.cells.get(BACKGROUND)
        distractors = None if scenery is None else distractors_of(scenery)
        return Similarity(memory.statistics[OBJECT], self.pretrained.general_objects, distractors)

    def _scorer(self, kind: ReadoutKind, tasks: Sequence[AnsweringTask] = ()) -> Scorer:
        readout, lda = self.model.readout(kind), None
        if self._store and (readout.statistics.labels != BACKGROUND).any():
            lda = cached_lda(self._store, self.model, readout)
        return Scorer(readout, self.settings.strictness, tasks, lda)

    def name(self, features: Floats) -> list[Answer]:
        """An answer for each row of `features`, which are those of whole pictures."""
        return self._named(self._whole.answer(features, self.settings.top_k))

    def name_object(self, proposal: PooledProposal) -> Answer:
        top = self.settings.top_k
        objectness = np.array([proposal.objectness], np.float32)
        return self._named(self._objects.answer(proposal.features[None], top, objectness))[0]

    def rank_object(self, features: Floats) -> tuple[list[Guess], float]:
        """The best labels as if the object were surely taught, and LDA's own familiarity."""
        (answer,) = self._named(self._objects.ranked(features[None], self.settings.top_k))
        return answer.guesses, answer.familiarity

    def first_answers(self, features: Floats) -> list[Answer]:
        """As `name`, but NOTHING where no label is of the kind that whole pictures can name."""
        return self.name(features) if self._has_crops else [NOTHING] * len(features)

    def is_final(self, first: Answer) -> bool:
        """Whether one of the `first_answers` stands, so that no object need be looked for."""
        return bool(self._tasks or not self.locator or (first.known and self._is_of_crop(first)))

    def final_answer(self, first: Answer, main: PooledProposal, answer: Answer) -> Answer:
        """Chooses between a `first` answer that is not final, and the `main` object's `answer`."""
        if not self._is_of_crop(first):
            return answer
        # The picture may be a crop of a stranger, which the whole-picture readout judges better.
        is_in_a_scene = area(main.box) < _SMALL_OBJECT or not self._is_of_crop(answer)
        return answer if answer.known and is_in_a_scene else first

    def _is_of_crop(self, answer: Answer) -> bool:
        return bool(answer.guesses) and answer.guesses[0].label_id not in self._in_scenes

    def _named(self, found: Answers) -> list[Answer]:
        answers = []
        for ids, scores, known, familiarity in zip(*(x.tolist() for x in found), strict=True):
            guesses = [Guess(i, self._names[i], x) for i, x in zip(ids, scores, strict=True)]
            answers.append(Answer(guesses, known, familiarity))
        return answers


def answering_tasks(model: ModelState, settings: DecisionSettings) -> list[int]:
    """The IDs of the tasks whose own heads answer. If there are none, all labels compete."""
    if settings.task:
        return [model.catalog.task_id(settings.task)]
    if not settings.pick_task:
        return []
    tasks = [key for key in model.catalog.tasks if f"{TASK_GATE}.{key}" in model.parts]
    if model.catalog.labels and not tasks:
        raise EbllError("pick_task needs tasks that were taught with the method ebll-separate.")
    return tasks
