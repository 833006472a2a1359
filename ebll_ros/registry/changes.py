"""A `Change` says what a new version holds. `Committer.commit` does all else, for every kind.

The changes that a job asks for are in `submissions.py`.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ebll_ros.child import run_child
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.progress import Progress
from ebll_ros.registry.candidates import Candidates, with_unused_ids
from ebll_ros.registry.importing import imported
from ebll_ros.registry.merging.merge import Merge, Merged
from ebll_ros.registry.shared_writer import SharedWriter
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.pixels import PixelRange, PixelSettings
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.erasing import erase_pictures
from ebll_ros.store.manifest import Manifest, Origin, Pointer
from ebll_ros.store.spool import Spool, SpooledFrame
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version

_SILENCE_LIMIT_SECONDS = 3600


class LessonFrames(NamedTuple):
    """A lesson's frames, also those that are held out, and the label ID of each."""

    spool: Spool
    frames: Sequence[SpooledFrame]
    labels: Sequence[int]


class Draft(NamedTuple):
    """A version before it is scored. The kind in its manifest's origin selects its `Rules`.

    For the gate, `lesson` is what a job has added, and `merged` has the two sides of a merge.
    """

    manifest: Manifest
    warnings: tuple[str, ...] = ()
    lesson: LessonFrames | None = None
    merged: Merged | None = None


class Change:
    """Override `onto`, `from_nothing`, or both. Each calls `progress` before any slow work."""

    spool: Spool | None = None
    """That of the job which asks for the change. Once the job has ended, nothing is committed."""

    def load(self) -> None:
        """Called once, before the first draft. What it writes to the store is safe from pruning."""

    def onto(self, base: Version, pointer: Pointer, progress: Progress) -> Draft:
        """The version after `base`. It is called again if another one is committed meanwhile."""
        raise EbllError("The store has its first version already.")

    def leave_out(self, labels: Collection[str], reason: str) -> bool:
        """The gate blames `labels`. Says whether the next draft will do without some of them."""
        return False

    def from_nothing(self, progress: Progress) -> Draft:
        """The first version of a new store."""
        raise EbllError("The store has no version yet. `ebll teach` creates one.")


def with_origin(manifest: Manifest, origin: Origin) -> Manifest:
    return manifest.model_copy(update={"origin": origin})


@dataclass
class FirstVersion(Change):
    """The pretrained network, which knows no label. `check` raises to give up."""

    store: Store
    values: dict[str, Any]
    check: Callable[[], None]

    def from_nothing(self, progress: Progress) -> Draft:
        given = ModelSettings.pick(self.values).model_dump_json(exclude_unset=True)
        arguments = [str(self.store.path), given]
        module = "ebll_ros.registry.init_store"
        run_child(module, arguments, progress, self.check, _SILENCE_LIMIT_SECONDS)
        manifest = Manifest.read(self.store.initial_manifest_file)
        self.store.initial_manifest_file.unlink()
        pixel_range = PixelSettings.pick(self.values).range_or(manifest.pixel_range)
        return Draft(manifest.model_copy(update={"pixel_range": pixel_range}))


@dataclass
class SetPixelRange(Change):
    pixel_range: PixelRange

    def onto(self, base: Version, pointer: Pointer, progress: Progress) -> Draft:
        reason = f"Set pixel_range to {list(self.pixel_range or ())}."
        manifest = base.manifest.model_copy(update={"pixel_range": self.pixel_range})
        return Draft(with_origin(manifest, Origin(kind="setting", reason=reason)))


@dataclass
class Rename(Change):
    old: str
    new: str
    distinct: bool

    def onto(self, base: Version, pointer: Pointer, progress: Progress) -> Draft:
        origin = Origin(kind="rename", reason=f"Renamed {self.old!r} to {self.new!r}.")
        catalog = base.manifest.catalog.renamed(self.old, self.new, self.distinct)
        return Draft(base.manifest.model_copy(update={"catalog": catalog, "origin": origin}))


@dataclass
class Forget(Change):
    candidates: Candidates
    shared: SharedWriter
    label: str

    def onto(self, base: Version, pointer: Pointer, progress: Progress) -> Draft:
        label = base.manifest.catalog.label_id(self.label)
        manifest = self.candidates.forgotten(base.manifest, self.label)
        # Before the commit, so that no crash leaves the label forgotten and its pictures on disk.
        with self.shared.lock:
            erased = erase_pictures(self.shared.store, base.manifest, label)
            self.shared.close_staged()
        origin = Origin(kind="forget", reason=f"Forgot {self.label!r}.")
        return Draft(with_origin(manifest.without_lost(lambda x: x not in erased), origin))


@dataclass
class Import(Change):
    """An exported version, in place of all that is known."""

    store: Store
    evaluator: Evaluator
    path: Path

    def onto(self, base: Version, pointer: Pointer, progress: Progress) -> Draft:
        return self._replacing(with_unused_ids(base, pointer).catalog, progress)

    def from_nothing(self, progress: Progress) -> Draft:
        return self._replacing(Catalog(), progress)

    def _replacing(self, known: Catalog, progress: Progress) -> Draft:
        progress("unpacking", 0, 1)
        return Draft(imported(self.path, self.store, known, self.evaluator))


@dataclass
class MergeIn(Change):
    """The labels of another store, or of an export. `choices` are as for `parse_choices`."""

    store: Store
    evaluator: Evaluator
    candidates: Candidates
    path: Path
    choices: Sequence[str]

    def load(self) -> None:
        self._merge = Merge(self.path, self.store, self.evaluator, self.candidates)

    def onto(self, base: Version, pointer: Pointer, progress: Progress) -> Draft:
        merged = self._merge.onto(with_unused_ids(base, pointer), self.choices, progress)
        return Draft(merged.draft, merged=merged)
