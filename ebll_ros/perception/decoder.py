"""From the network's features to named answers.

There are two readouts. One reads features that are pooled over the whole picture, and answers for
crops. The other reads those of a `PooledProposal`, and answers for an object among other things.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.perception.evidence import Judged, ObjectJudge, PooledProposal
from ebll_ros.perception.lda_cache import cached_lda
from ebll_ros.pretrained.shipped import Pretrained
from ebll_ros.readout.calibration import probability
from ebll_ros.readout.heads import TASK_GATE
from ebll_ros.readout.locator import Locator
from ebll_ros.readout.readout import OBJECT, PICTURE, ReadoutKind
from ebll_ros.readout.scores import AnsweringTask, Answers, Scorer
from ebll_ros.readout.statistics import BACKGROUND, Floats
from ebll_ros.readout.streaming_lda import StreamingLDA
from ebll_ros.settings.serving import AnswerSettings, DecisionSettings
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import pretrained_of

_SMALL_OBJECT = 0.35
"""The share of a picture below which an object's box shows that the picture is no crop of it."""
_CHECKED_GUESSES = 5
_FILLED, _ONE_OBJECT = 0.5, 0.12
"""A picture is a crop if one object covers this share of it, with this objectness."""
_LEAST_PART = 0.04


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


class Named(NamedTuple):
    """`log_odds` are those of the answer's familiarity. They still differ when that is near 1."""

    answer: Answer
    log_odds: float = 0.0
    appearance: Floats | None = None
    """A unit vector, for an answer that is about an outlined object."""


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
        self.picture_adapter = model.adapter(PICTURE)
        has_objects = bool(model.locator and model.memory.object_labels)
        self._in_scenes = model.memory.in_scenes if has_objects else frozenset[int]()
        crop_labels = self._names.keys() - self._in_scenes
        self.has_crops = bool(self._tasks or not has_objects or crop_labels)
        # All is solved now, so that no frame waits for it, and side by side, since a lesson does.
        with ThreadPoolExecutor(2) as pool:
            whole = pool.submit(lambda: self.has_crops and self._whole)
            if model.locator and has_objects:
                self.locator = Locator(model.locator)
                self.judge = ObjectJudge(model, pool.submit(self._solved, OBJECT).result)
            whole.result()
        # Without the shipped bank, a crop's object adds nothing but its negative examples.
        cut_out = (
            model.memory.object_labels
            if self.locator and self.pretrained
            else model.memory.negatives
        )
        self._checked = set(cut_out if self.locator else ()) - self._in_scenes

    @cached_property
    def _whole(self) -> Scorer:
        readout = self.model.readout(PICTURE)
        lda = self._solved(PICTURE) if (readout.statistics.labels != BACKGROUND).any() else None
        return Scorer(readout, self.settings.strictness, self._tasks, lda)

    @cached_property
    def pretrained(self) -> Pretrained | None:
        return pretrained_of(self.model)

    @property
    def checks_crops(self) -> bool:
        """Whether `first_answers` needs the object that fills each picture."""
        return bool(self._checked)

    def _solved(self, kind: ReadoutKind) -> StreamingLDA:
        readout = self.model.readout(kind)
        return cached_lda(self._store, self.model, readout) if self._store else readout.solve()

    def name(self, features: Floats) -> list[Answer]:
        """An answer for each row of `features`, which are those of whole pictures."""
        return self._named(self._whole.answer(features, self.settings.top_k))

    def name_objects(self, proposals: Sequence[PooledProposal], handicap: float = 0) -> list[Named]:
        if not proposals:
            return []
        return self._judged(self.judge.in_scenes(proposals, self.settings.top_k, handicap))

    def first_answers(self, features: Floats, crops: Sequence[PooledProposal]) -> list[Named]:
        """As `name`, but NOTHING where no label is of the kind that whole pictures can name.

        If it `checks_crops`, `crops` has the object that fills each picture, if anything does.
        """
        if not self.has_crops:
            return [Named(NOTHING)] * len(features)
        if not self._checked:
            return [Named(each) for each in self.name(features)]
        ranked = self._whole.ranked(features, max(self.settings.top_k, _CHECKED_GUESSES))
        is_checked = np.isin(ranked.labels[:, 0], list(self._checked))
        rows, others = np.flatnonzero(is_checked).tolist(), np.flatnonzero(~is_checked).tolist()
        answers: dict[int, Named] = {}
        if rows:
            own = Answers(*(each[rows] for each in ranked))
            judged = self.judge.as_crops([crops[row] for row in rows], own)
            answers.update(zip(rows, self._judged(judged), strict=True))
        if others:
            answers.update(zip(others, map(Named, self.name(features[others])), strict=True))
        return [answers[row] for row in range(len(features))]

    def may_name(self, label: int) -> bool:
        """False for a label outside the tasks that `task` or `pick_task` leave to answer."""
        return not self._tasks or any(label in task.labels for task in self._tasks)

    def is_final(self, first: Answer, crop: PooledProposal | None) -> bool:
        """Whether one of the `first_answers` stands, so that no object need be looked for."""
        if self._tasks or not self.locator or (_is_crop(crop) and not self._in_scenes):
            return True
        return first.known and self._is_of_crop(first)

    def prefers_object(
        self, first: Answer, crop: PooledProposal | None, main: PooledProposal, answer: Answer
    ) -> bool:
        """Whether the `main` object's `answer` replaces a `first` answer that is not final."""
        if self.is_part(crop, main.area, answer):
            return False
        if not self._is_of_crop(first):
            return True
        # The picture may be a crop of a stranger, which is judged better as a whole.
        return answer.known and (main.area < _SMALL_OBJECT or not self._is_of_crop(answer))

    def is_part(self, crop: PooledProposal | None, area: float, answer: Answer) -> bool:
        """Whether a box of this `area` is a part of a `crop`'s object, such as a stranger's lid.

        It holds only for labels that were taught from crops, for which the whole has been judged.
        """
        return _is_crop(crop) and area > _LEAST_PART and answer.guesses[0].label_id in self._checked

    def _is_of_crop(self, answer: Answer) -> bool:
        return bool(answer.guesses) and answer.guesses[0].label_id not in self._in_scenes

    def _judged(self, judged: Judged) -> list[Named]:
        familiarity, top = probability(judged.log_odds), self.settings.top_k
        known = familiarity >= self.settings.strictness
        found = Answers(judged.labels[:, :top], judged.scores[:, :top], known, familiarity)
        rows = zip(self._named(found), judged.log_odds.tolist(), judged.directions, strict=True)
        return [Named(*row) for row in rows]

    def _named(self, found: Answers) -> list[Answer]:
        answers = []
        for ids, scores, known, familiarity in zip(*(x.tolist() for x in found), strict=True):
            guesses = [Guess(i, self._names[i], x) for i, x in zip(ids, scores, strict=True)]
            answers.append(Answer(guesses, known, familiarity))
        return answers


def _is_crop(filling: PooledProposal | None) -> bool:
    return filling is not None and filling.area > _FILLED and filling.objectness > _ONE_OBJECT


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
