"""The model registry: all that can be asked of a store's one writer, and which part does it."""

import logging
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator, FeatureSource
from ebll_ros.evaluation.found_boxes import BoxFinder
from ebll_ros.images.frame import Frame
from ebll_ros.progress import Progress, silent
from ebll_ros.registry import changes
from ebll_ros.registry.assessment import Assessor
from ebll_ros.registry.background import BackgroundWork
from ebll_ros.registry.candidates import Candidates, with_unused_ids
from ebll_ros.registry.commits import Committer
from ebll_ros.registry.decision import Decision
from ebll_ros.registry.housekeeping import Housekeeper
from ebll_ros.registry.merging.name_conflicts import parse_choices
from ebll_ros.registry.promotion import Promoter
from ebll_ros.registry.rejection import Reject
from ebll_ros.registry.shared_writer import SharedWriter
from ebll_ros.registry.submissions import Submissions
from ebll_ros.registry.undoing import Undo
from ebll_ros.settings.lessons import RegistrySettings
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.pixels import PixelSettings
from ebll_ros.settings.serving import DecisionSettings
from ebll_ros.sources.scenes import MarkedScene
from ebll_ros.store.rollout import Rollout
from ebll_ros.store.scenes import KeptScenes
from ebll_ros.store.writer import Writer

log = logging.getLogger(__name__)


class ModelRegistry:
    """Any number of threads may call it.

    `values` are the settings by name. `prepare` loads a version in the classifier before it goes
    live, and raises if it cannot. `served` gives the classifier's present settings. With
    `background_scoring`, the caller runs `background.score_holdout` after each change.
    `classifier_features` saves embedding the frames that the classifier has just answered.
    """

    def __init__(
        self,
        writer: Writer,
        values: dict[str, Any],
        prepare: Callable[[int], None] | None = None,
        served: Callable[[], DecisionSettings] | None = None,
        background_scoring: bool = False,
        classifier_features: FeatureSource | None = None,
    ) -> None:
        served = served or (lambda: DecisionSettings.pick(values))
        settings = RegistrySettings.pick(values)
        self._values = values
        self.writer = writer
        self.store = writer.store
        self.shared = SharedWriter(writer, prepare or (lambda number: None))
        self.evaluator = Evaluator(self.store)
        self.finder = BoxFinder(self.evaluator)
        self.scenes = KeptScenes(self.store)
        self._served = served
        self._candidates = Candidates(self.store, self.evaluator)
        self._assessor = Assessor(
            self.store, self.evaluator, self.finder, values, served, background_scoring
        )
        self._manual = settings.promotion == "manual" if "promotion" in values else None
        self._committer = Committer(self.shared, self._assessor, self._manual)
        self._promoter = Promoter(self.shared)
        self.housekeeper = Housekeeper(self.shared, self.evaluator, settings)
        self.background = BackgroundWork(
            self.shared, self.evaluator, self.finder, self._candidates, served, classifier_features
        )
        self._submissions = Submissions(
            self.shared, self._committer, self._candidates, self.evaluator, self.background, served
        )

    # New versions

    def create(self, progress: Progress = silent, check: Callable[[], None] = lambda: None) -> None:
        """Give a new store its first version, which knows no label."""
        with self.shared.lock:
            if not self.writer.pointer.staged:
                first = changes.FirstVersion(self.store, self._values, check)
                self._committer.commit(first, progress)

    def submit(self, job: str, method: str, progress: Progress = silent) -> Decision:
        """Make a job's quick version or, given a `method`, its trained version."""
        return self._submissions.submit(job, method, progress)

    def rename(self, old: str, new: str, distinct: bool = False) -> Decision:
        with self.shared.lock:
            self.scenes.note_ids(self.shared.staged().manifest.catalog)
        return self._committer.commit(changes.Rename(old, new, distinct))

    def forget(self, label: str) -> Decision:
        return self._committer.commit(changes.Forget(self._candidates, self.shared, label))

    def undo(self, lesson: str, progress: Progress = silent) -> Decision:
        """Take the lesson with this ID out. If its job is in progress, that is cancelled."""
        return self._committer.commit(Undo(self._candidates, lesson), progress)

    def reject(self, frames: Sequence[Frame], label: str = "") -> Decision:
        """Learn that what lies in each frame's region is not `label`, or with none, no object."""
        settings = DecisionSettings(strictness=self._served().strictness)
        change = Reject(self._candidates, self.evaluator, frames, label, settings)
        return self._committer.commit(change)

    def adopt_pixel_range(self) -> None:
        """Make a version with the `pixel_range` of the settings, if the store has another."""
        stored = self.shared.staged().manifest.pixel_range
        wanted = PixelSettings.pick(self._values).range_or(stored)
        if wanted != stored:
            log.info("%s", self._committer.commit(changes.SetPixelRange(wanted)).outcome())

    def import_model(self, path: Path) -> Decision:
        """Make an exported version the next one, in place of all that is known."""
        return self._commit_or_tidy(changes.Import(self.store, self.evaluator, path), silent)

    def merge(
        self, path: Path, choices: Sequence[str] = (), progress: Progress = silent
    ) -> Decision:
        """Add the labels of another store, or of an export. See `parse_choices` for `choices`."""
        parse_choices(choices)
        merge = changes.MergeIn(self.store, self.evaluator, self._candidates, path, choices)
        return self._commit_or_tidy(merge, progress)

    def _commit_or_tidy(self, change: changes.Change, progress: Progress) -> Decision:
        """For a change that copies another model's blobs, which a failure must not leave behind."""
        try:
            return self._committer.commit(change, progress)
        except EbllError:
            self.tidy()
            raise

    # Rollout

    def promote(self, number: int = 0) -> Decision:
        """Make any version live, even one that the gate refused. 0 is the staged one."""
        return self._promoter.promote(number)

    def rollback(self, number: int = 0) -> Decision:
        """The same as `promote`, except that 0 is the version that was live before."""
        return self._promoter.rollback(number)

    def set_canaries(self, robots: tuple[str, ...]) -> Rollout:
        return self._promoter.set_canaries(robots)

    def remember_promotion(self) -> None:
        """So that the setting also holds for commands that change the store while no node runs."""
        self._promoter.set_manual(bool(self._manual))

    # Upkeep

    def keep_scenes(self, added: Sequence[MarkedScene], removed: Collection[str]) -> None:
        with self.shared.lock:
            self.scenes.change(
                added, removed, with_unused_ids(self.shared.staged(), self.writer.pointer).catalog
            )

    def tidy(self) -> None:
        self.housekeeper.tidy()

    def recover(self) -> None:
        self.shared.recover()

    def fixed_settings(self) -> str:
        """A message, if the settings ask for another network than the store was made with."""
        given = ModelSettings.pick(self._values).model_dump(mode="json", exclude_unset=True)
        founding = self.shared.staged().manifest.founding
        differences = [
            f"{name} {founding[name]!r}, not {value!r}"
            for name, value in given.items()
            if founding.get(name, value) != value
        ]
        if not differences:
            return ""
        return (
            f"The store {self.store.path} was made with {', '.join(differences)}. "
            "That cannot change: leave the setting out, or use a new store."
        )
