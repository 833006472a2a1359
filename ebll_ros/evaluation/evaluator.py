"""Scores models on stored frames, embedding each frame once per network."""

import logging
from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from ebll_ros.engines.autotune.engine import REFERENCE, Engine, open_engine
from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.images.png import from_png
from ebll_ros.progress import Progress, silent
from ebll_ros.readout.statistics import Floats
from ebll_ros.recognition.recognizer import Answer, LabelDecoder
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.files import DamagedError
from ebll_ros.store.manifest import Sample
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import network_key

log = logging.getLogger(__name__)

_REMEMBERED_FRAMES = 10_000
_AT_A_TIME = 32


class Evaluator:
    """Works in fp32, the space in which statistics are stored. For one thread."""

    def __init__(self, store: Store, strictness: float) -> None:
        self.progress: Progress = silent
        self._store = store
        self._settings = AnswerSettings(strictness=strictness, top_k=1)
        self._engine: tuple[str, Engine] | None = None
        self._features: OrderedDict[tuple[str, str], Floats] = OrderedDict()

    def engine(self, model: ModelState) -> Engine:
        network = network_key(model)
        if not self._engine or self._engine[0] != network:
            # A candidate is scored against the live network, and older ones are not asked for.
            wanted = (network, self._engine and self._engine[0])
            for key in [key for key in self._features if key[0] not in wanted]:
                del self._features[key]
            self._engine = None
            self._engine = (network, open_engine(self._store, model, REFERENCE))
        return self._engine[1]

    def features(
        self, model: ModelState, blobs: Blobs, digests: Sequence[str], done: int = 0, total: int = 0
    ) -> Floats:
        """Of PNG blobs. `done` and `total` place them in a longer run, for `progress`."""
        network = network_key(model)
        rows = np.empty((len(digests), model.statistics.dimension), np.float32)
        for count, (row, digest) in enumerate(zip(rows, digests, strict=True), done):
            key = (network, digest)
            if key not in self._features:
                self.progress("scoring frames", count, total or len(digests))
                self._features[key] = self.engine(model).embed(from_png(blobs.get(digest))[None])[0]
            self._features.move_to_end(key)
            row[:] = self._features[key]
            if len(self._features) > _REMEMBERED_FRAMES:
                self._features.popitem(last=False)
        return rows

    def anticipate(self, model: ModelState, blobs: Blobs, digests: Sequence[str]) -> None:
        """Embed a few of those that are not remembered yet."""
        network = network_key(model)
        unseen = [digest for digest in digests if (network, digest) not in self._features]
        self.features(model, blobs, unseen[:_AT_A_TIME])

    def answers(self, model: ModelState, features: Floats) -> list[Answer]:
        return LabelDecoder(model, self._settings).name(features)

    def intact(self, samples: Sequence[Sample]) -> tuple[Sample, ...]:
        """A damaged holdout frame costs that frame, not the version."""
        kept = []
        for sample in samples:
            try:
                self._store.blobs.get(sample.image)
                kept.append(sample)
            except DamagedError as error:
                log.warning("A holdout frame is dropped: %s", error)
        return tuple(kept)

    def outcomes(
        self, model: ModelState, samples: Sequence[Sample], names: ModelState
    ) -> list[Outcome]:
        """What `model` answers, in the words of `names`, which knows the samples' labels."""
        if not samples:
            return []
        features = self.features(model, self._store.blobs, [sample.image for sample in samples])
        answers = self.answers(model, features)
        labels, tasks = names.catalog.labels, names.catalog.tasks
        return [
            Outcome(
                tasks[sample.task].name,
                labels.get(sample.label, ""),
                answer.label,
                answer.known,
                sample.condition,
            )
            for sample, answer in zip(samples, answers, strict=True)
        ]
