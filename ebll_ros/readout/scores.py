"""From a readout's features to the best labels, and whether the frame shows any of them."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebll_ros.readout.calibration import chance_of_being_taught
from ebll_ros.readout.heads import TASK_GATE, Arrays, head_logits, reconstruction_errors
from ebll_ros.readout.readout import Readout
from ebll_ros.readout.statistics import BACKGROUND, Floats, Ids
from ebll_ros.readout.streaming_lda import StreamingLDA


class Answers(NamedTuple):
    """A row per frame. `labels` and `scores` have a column per guess, best first."""

    labels: Ids
    scores: Floats
    known: NDArray[np.bool_]
    familiarity: Floats


class AnsweringTask(NamedTuple):
    """A task whose labels alone compete. It may lack its stored `head` and its task `gate`."""

    labels: Collection[int]
    head: Arrays | None
    gate: Arrays | None

    @classmethod
    def among(
        cls, parts: Mapping[str, Arrays], task: int, labels: Collection[int]
    ) -> "AnsweringTask":
        return cls(labels, parts.get(f"head.{task}"), parts.get(f"{TASK_GATE}.{task}"))


class _Contest(NamedTuple):
    """The LDA's columns that compete. If a `head` ranks them, `outputs` are its own for those."""

    columns: Ids
    head: Arrays | None = None
    outputs: Ids | None = None


class Scorer:
    """Answers with one readout. By default all labels compete, and streaming LDA ranks them.

    With `tasks`, each task answers with its own head, or with LDA until the head has been trained
    on all of the task's labels. If there are several, the task whose gate rebuilds a frame best
    answers for that frame. `lda` saves solving the readout, for a caller that has done so.
    """

    def __init__(
        self,
        readout: Readout,
        strictness: float,
        tasks: Sequence[AnsweringTask] = (),
        lda: StreamingLDA | None = None,
    ) -> None:
        self._calibrated = readout.calibrated
        self._temperature = readout.kind.temperature
        self._strictness = strictness
        self._labels = readout.statistics.labels
        all_labels = _Contest(np.flatnonzero(self._labels != BACKGROUND))
        self._contests = [self._contest(task) for task in tasks] or [all_labels]
        self._task_gates = [dict(task.gate or {}) for task in tasks] if len(tasks) > 1 else []
        self._lda = (lda or readout.solve()) if len(all_labels.columns) else None

    def answer(self, features: Floats, top: int) -> Answers:
        labels, scores, known, familiarity = self.ranked(features, top)
        familiarity = familiarity.clip(0)
        if self._calibrated:
            scores *= chance_of_being_taught(familiarity)[:, None]
        return Answers(labels, scores, known, familiarity)

    def ranked(self, features: Floats, top: int) -> Answers:
        """As `answer`, but the scores are the labels' shares, however unfamiliar the frame is.

        The familiarity is -1 where the background fits best.
        """
        count, lda = len(features), self._lda
        top = min(top, *(len(each.columns) for each in self._contests))
        if not (lda and top):
            no_guess = np.zeros((count, 0), np.float32)
            zeros = np.zeros(count, np.float32)
            return Answers(no_guess.astype(np.int64), no_guess, zeros.astype(bool), zeros)
        projections = lda.project(features)
        logits = lda.logits(projections)
        if self._calibrated:
            logits /= self._temperature
        best, scores = self._best(features, logits, top)
        familiarity = lda.familiarity(features, projections, best[:, 0])
        familiarity[self._labels[logits.argmax(1)] == BACKGROUND] = -1
        known = familiarity >= self._strictness
        return Answers(self._labels[best], scores, known, familiarity)

    def _best(self, features: Floats, logits: Floats, top: int) -> tuple[Ids, Floats]:
        """The LDA's columns of each frame's `top` labels, and their softmax shares."""
        count = len(features)
        errors = [reconstruction_errors(gate, features) for gate in self._task_gates]
        picked = np.argmin(errors, 0) if errors else np.zeros(count, np.int64)
        best = np.empty((count, top), np.int64)
        scores = np.empty((count, top), np.float32)
        for index, (columns, head, outputs) in enumerate(self._contests):
            rows = picked == index
            if head:
                shares = softmax(head_logits(head, features[rows]))[:, outputs]
                ranking = shares
            else:
                shares = softmax(logits[rows])[:, columns]
                # Very small softmax shares are all rounded alike.
                ranking = logits[rows][:, columns]
            order = np.argsort(-ranking, 1)[:, :top]
            best[rows] = columns[order]
            scores[rows] = np.take_along_axis(shares, order, 1)
        return best, scores

    def _contest(self, task: AnsweringTask) -> _Contest:
        columns = np.flatnonzero(np.isin(self._labels, list(task.labels)))
        wanted = self._labels[columns].tolist()
        trained = task.head["labels"].tolist() if task.head else []
        if not (task.head and set(trained) >= set(wanted)):
            return _Contest(columns)
        output_of = {label: index for index, label in enumerate(trained)}
        return _Contest(columns, dict(task.head), np.array([output_of[x] for x in wanted]))


def softmax(logits: Floats) -> Floats:
    # The floor avoids denormal numbers, which are slow.
    shares = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -60))
    normalised: Floats = shares / shares.sum(1, keepdims=True)
    return normalised
