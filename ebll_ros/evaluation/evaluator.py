"""Runs models on frames that lie in the store: the holdout, and the frames of lessons."""

import logging
from collections.abc import Callable, Collection, Sequence

from ebll_ros.engines.autotune.choice import serving_choice
from ebll_ros.engines.autotune.engine import REFERENCE, Engine, TunedEngine, open_engine
from ebll_ros.evaluation.embedding_cache import EmbeddingCache
from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.images.png import from_png
from ebll_ros.images.windows import Pyramid
from ebll_ros.perception.decoder import Answer, LabelDecoder
from ebll_ros.perception.main_object import ClassifiedRegion, classify_regions
from ebll_ros.perception.perception import LoadedModel
from ebll_ros.progress import Progress, silent
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.serving import AnswerSettings, DecisionSettings
from ebll_ros.store.blobs import Blobs, arrays_digest
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.files import DamagedError, UnreadableError, digest_of
from ebll_ros.store.manifest import Sample
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import graph_key, network_key

log = logging.getLogger(__name__)

FeatureSource = Callable[[str, list[str]], tuple[dict[int, Floats], bool]]
"""Looks up features that another process has computed.

It takes a `network_key` and a list of the checksums of some pictures. It returns the features that
it found, by their index in that list, and whether they were computed in fp32.
"""

_MOST_BORROWED = 64


class Evaluator:
    """Embeds frames in fp32, and caches their features by the frames' checksums.

    `borrow` fills the cache with the classifier's features, which may be from int8. A quick version
    uses those as they are, and `refresh` replaces them later for the holdout.

    Several threads may use it at once, but not during `keep_only`. `progress` is called before
    each frame that has to go through the network, and may raise to stop the work.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._engines: dict[str, Engine] = {}
        self._served: dict[str, Engine] = {}
        self._caches: dict[str, EmbeddingCache] = {}
        self._decoders: list[tuple[ModelState, DecisionSettings, LabelDecoder]] = []

    def engine(self, model: ModelState) -> Engine:
        network = graph_key(model)
        if engine := self._engines.get(network):
            return engine
        # If two threads open one at once, both use the first.
        return self._engines.setdefault(network, open_engine(self._store, model, REFERENCE))

    def served_engine(self, model: ModelState) -> Engine:
        """The one that a classifier on this machine has chosen, such as int8. Until then, fp32.

        A GPU's is not opened a second time, since that would take its memory from the classifier.
        """
        key = graph_key(model)
        if key not in self._served:
            choice = serving_choice(self._store, model)
            if (
                not (choice and choice.winner)
                or choice.winner.plan.gpu
                or choice.winner.plan.engine == "torch"
            ):
                return self.engine(model)
            self._served[key] = TunedEngine(self._store, model, choice.settings)
        return self._served[key]

    def cache(self, model: ModelState) -> EmbeddingCache:
        network = network_key(model)
        if cache := self._caches.get(network):
            return cache
        return self._caches.setdefault(network, EmbeddingCache(self._store, network))

    def decoder(self, model: ModelState, settings: DecisionSettings) -> LabelDecoder:
        """Building one may solve a linear system, so those of the latest three models are kept."""
        for known, known_settings, decoder in self._decoders:
            if known is model and known_settings == settings:
                return decoder
        best_only = AnswerSettings.pick(settings.model_dump() | {"top_k": 1})
        decoder = LabelDecoder(model, best_only, self._store)
        self._decoders = [*self._decoders[-2:], (model, settings, decoder)]
        return decoder

    def loaded(self, model: ModelState, settings: DecisionSettings) -> LoadedModel:
        return LoadedModel(self.served_engine(model), self.decoder(model, settings))

    def features(
        self, model: ModelState, blobs: Blobs, frames: Sequence[str], progress: Progress = silent
    ) -> Floats:
        cache = self.cache(model)
        for done, digest in enumerate(frames):
            if digest not in cache.features:
                progress("scoring frames", done, len(frames))
                outputs = self.engine(model).run(from_png(blobs.get(digest))[None])
                cache.features[digest] = outputs.embedding_with(model.adapter(PICTURE))[0]
        return cache.stack(frames, model.statistics.dimension)

    def borrow(
        self, model: ModelState, blobs: Blobs, frames: Sequence[str], source: FeatureSource
    ) -> None:
        """Cache the features that `source` has already computed for any of these frames."""
        cache = self.cache(model)
        missing = [digest for digest in frames if digest not in cache.features][-_MOST_BORROWED:]
        if not missing:
            return
        checksums = [digest_of(from_png(blobs.get(digest)).tobytes()) for digest in missing]
        found, is_exact = source(network_key(model), checksums)
        for index, features in found.items():
            cache.features[missing[index]] = features
            if not is_exact:
                cache.approximate.add(missing[index])

    def answers(
        self,
        model: ModelState,
        settings: DecisionSettings,
        blobs: Blobs,
        frames: Sequence[str],
        progress: Progress = silent,
        exact: bool = True,
    ) -> list[Answer]:
        """What the classifier would answer. A frame that is cached needs only the decoder.

        Unless `exact`, an object may be named where an earlier locator found it.
        """
        if not frames:
            return []
        cache = self.cache(model)
        decoder = self.decoder(model, settings)
        locator = arrays_digest(model.locator) if model.locator else ""
        crops = cache.main_proposals.crops
        for done, digest in enumerate(frames):
            if digest not in cache.features or (decoder.checks_crops and digest not in crops):
                progress("scoring frames", done, len(frames))
                self._perceive(model, decoder, blobs, digest)
        features = cache.stack(frames, model.statistics.dimension)
        filling = [crops[digest] for digest in frames] if decoder.checks_crops else []
        answers = [each.answer for each in decoder.first_answers(features, filling)]
        mains = {}
        for index, (digest, first) in enumerate(zip(frames, answers, strict=True)):
            if decoder.is_final(first, crops.get(digest) if filling else None):
                continue
            main = cache.main_proposals.get(digest, locator, exact)
            if main is None:
                progress("scoring frames", index, len(frames))
                main = self._perceive(model, decoder, blobs, digest).main[0]
            mains[index] = main
        for index, named in zip(mains, decoder.name_objects([*mains.values()]), strict=True):
            crop = filling[index] if filling else None
            if decoder.prefers_object(answers[index], crop, mains[index], named.answer):
                answers[index] = named.answer
        return answers

    def is_cached(self, model: ModelState, frame: str) -> bool:
        """Whether `answers` that need not be exact can do without the network for this frame."""
        cache = self.cache(model)
        has_proposal = not model.locator or cache.main_proposals.latest(frame)
        return bool(frame in cache.features and has_proposal)

    def refresh(
        self, model: ModelState, settings: DecisionSettings, blobs: Blobs, frame: str
    ) -> None:
        """Cache a frame's features in fp32 and this locator's main proposal, unless they are."""
        cache = self.cache(model)
        decoder = self.decoder(model, settings)
        locator = arrays_digest(model.locator) if decoder.locator and model.locator else ""
        is_exact = frame in cache.features and frame not in cache.approximate
        has_proposal = not locator or cache.main_proposals.get(frame, locator, exact=True)
        if not (is_exact and has_proposal):
            self._perceive(model, decoder, blobs, frame)

    def _perceive(
        self, model: ModelState, decoder: LabelDecoder, blobs: Blobs, frame: str
    ) -> ClassifiedRegion:
        """Run a frame as the classifier would, and cache all that the decoder reads of it."""
        picture = Pyramid(from_png(blobs.get(frame)))
        (classified,) = classify_regions(picture, [None], self.engine(model), decoder)
        cache = self.cache(model)
        cache.features[frame] = classified.first_pass.features
        cache.approximate.discard(frame)
        if decoder.locator and model.locator:
            cache.main_proposals.put(frame, arrays_digest(model.locator), classified.main[0])
            cache.main_proposals.crops[frame] = classified.as_crop.pooled
        return classified

    def outcomes(
        self,
        model: ModelState,
        settings: DecisionSettings,
        samples: Sequence[Sample],
        catalog: Catalog,
        progress: Progress = silent,
        exact: bool = True,
    ) -> list[Outcome]:
        """`model`'s answers beside the truth. `catalog` names the samples' labels and tasks."""
        frames = [sample.image for sample in samples]
        answers = self.answers(model, settings, self._store.blobs, frames, progress, exact)
        return [
            Outcome(
                catalog.tasks[sample.task].name,
                catalog.labels.get(sample.label, ""),
                answer.label,
                answer.known,
                sample.condition,
            )
            for sample, answer in zip(samples, answers, strict=True)
        ]

    def keep_only(self, model: ModelState, frames: Collection[str]) -> None:
        """Free the memory of other networks and other frames."""
        network = network_key(model)
        self._engines = {
            key: each for key, each in self._engines.items() if key == graph_key(model)
        }
        self._served = {key: each for key, each in self._served.items() if key == graph_key(model)}
        self._caches = {network: self.cache(model)}
        self._caches[network].retain(frames)
        self._decoders = [each for each in self._decoders if each[0] is model]


def check_frames(blobs: Blobs, samples: Sequence[Sample]) -> tuple[set[str], set[str]]:
    """The checksums of the damaged frames, and of those that cannot be read at the moment."""
    damaged, unreadable = set(), set()
    for sample in samples:
        try:
            blobs.get(sample.image)
        except DamagedError as error:
            log.warning("A holdout frame is dropped: %s", error)
            damaged.add(sample.image)
        except UnreadableError as error:
            log.warning("A holdout frame is kept, but not scored: %s", error)
            unreadable.add(sample.image)
    return damaged, unreadable
