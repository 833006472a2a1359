"""Work that no request waits for: it fills the caches, so that the next version comes sooner."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator, FeatureSource
from ebll_ros.evaluation.found_boxes import BoxFinder
from ebll_ros.images.png import from_png
from ebll_ros.registry.candidates import Candidates
from ebll_ros.registry.quick_objects import Preview, preview
from ebll_ros.registry.shared_writer import SharedWriter
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.store.files import DamagedError
from ebll_ros.store.spool import CaptureBatch, Spool
from ebll_ros.store.version import network_key

_QUIET_SECONDS = 0.2
_LAST_FRAMES = 3
_SHORT_LESSON = 30
"""Until a live lesson has so many frames, its early ones may be about to be chosen."""


class BackgroundWork:
    """`classifier_features` saves embedding the frames that the classifier has just answered."""

    def __init__(
        self,
        shared: SharedWriter,
        evaluator: Evaluator,
        finder: BoxFinder,
        candidates: Candidates,
        served: Callable[[], DecisionSettings],
        classifier_features: FeatureSource | None,
    ) -> None:
        self._shared = shared
        self._store = shared.store
        self._evaluator = evaluator
        self._finder = finder
        self._candidates = candidates
        self._served = served
        self._classifier_features = classifier_features
        self._awaited: list[object] = []
        self._awaited_at = -math.inf

    @contextmanager
    def awaited(self) -> Iterator[None]:
        """Around work for a lesson that someone waits for. `score_holdout` gives way to it."""
        self._awaited.append(None)
        try:
            yield
        finally:
            self._awaited_at = time.monotonic()
            self._awaited.pop()

    def learn_ahead(self, job: str) -> None:
        """While a job collects, learn its object. `check_ahead` may run beside this."""
        with self._for_quick_version():
            model = self._shared.staged().model
            self._candidates.quick_objects.work_ahead(model, Spool(self._store, job))

    def check_ahead(self, job: str) -> None:
        """While a job collects, embed its frames, and see what the staged version makes of them."""
        spool = Spool(self._store, job)
        with self._for_quick_version():
            staged = self._shared.staged()
            lesson = staged.manifest.lessons.get(job)
            learned = {each.image for each in spool.frames(list(lesson.takes if lesson else ()))}
            frames = [each for each in spool.image_digests() if each not in learned]
            self.borrow_features(spool, frames)
            model, evaluator = staged.model, self._evaluator
            settings = DecisionSettings(strictness=self._served().strictness)
            evaluator.decoder(model, settings)
            evaluator.features(model, spool.images, frames)
            # The gate compares the boxes in the lesson's first frame.
            with suppress(DamagedError):  # Only a live lesson has a preview.
                if scene := CaptureBatch.read(spool.preview_file).entries[0].scene:
                    find = self._finder.of(staged.manifest, model, settings.strictness)
                    find(scene, lambda: from_png(spool.scenes.get(scene)))
            if early := spool.early_frames():
                # No others are compared with known labels, or likely to be held out.
                frames = [*(x.image for x in early), *spool.newest_images(_LAST_FRAMES)]
            elif spool.preview_file.exists() and len(frames) < _SHORT_LESSON:
                return
            evaluator.answers(model, settings, spool.images, frames, exact=False)

    @contextmanager
    def _for_quick_version(self) -> Iterator[None]:
        # The job may end at any moment, and take its frames with it.
        with self.awaited(), self._shared.working(), suppress(EbllError, OSError):
            yield

    def borrow_features(self, spool: Spool, frames: list[str]) -> None:
        """Cache the features that the classifier has of these frames."""
        if self._classifier_features:
            model = self._shared.staged().model
            self._evaluator.borrow(model, spool.images, frames, self._classifier_features)

    def preview(self, job: str) -> Preview | None:
        """What a job that is collecting has cut out so far."""
        spool = Spool(self._store, job)
        with self._shared.working(), suppress(EbllError, OSError):
            model = self._shared.staged().model
            return preview(self._evaluator.served_engine(model), model, spool)
        return None

    def score_holdout(self) -> None:
        """Run the holdout frames whose results are not cached. It can take minutes."""
        with self._shared.working():
            staged = self._shared.staged()
            model = staged.model
            settings = DecisionSettings(strictness=self._served().strictness)
            checked = staged.number
            for sample in staged.manifest.holdout:
                while self._awaited or time.monotonic() < self._awaited_at + _QUIET_SECONDS:
                    time.sleep(_QUIET_SECONDS / 4)
                if checked != self._shared.pointer.staged:
                    now = self._shared.staged()
                    if network_key(now.manifest) != network_key(model):
                        return
                    checked = now.number
                # The next candidate finds a frame that cannot be read, and says so.
                with suppress(EbllError):
                    self._evaluator.refresh(model, settings, self._store.blobs, sample.image)
