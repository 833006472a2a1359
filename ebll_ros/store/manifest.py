"""The JSON records of a store. Their field names are the stored format, and must not change."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, StringConstraints

from ebll_ros.images.frame import Condition
from ebll_ros.readout.readout import OBJECT, PICTURE, ReadoutKind
from ebll_ros.settings.model import Architecture
from ebll_ros.settings.pixels import PixelRange
from ebll_ros.store.blobs import Digest
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.files import Record
from ebll_ros.store.kinds import Kind
from ebll_ros.store.label_parts import REHEARSAL, kind_of
from ebll_ros.store.rollout import Rollout


class Sample(Record):
    """A holdout frame, kept for scoring and never trained on. `image` is a PNG at input size.

    One with the condition `ELSEWHERE` shows such a frame's object, pasted over other scenery.
    """

    image: Digest
    task: int
    label: int
    condition: Condition = ()
    lesson: str = ""


class Taught(Record):
    """One label of a lesson, or the background. `first_id` was its ID when it was taught.

    That stays through imports and merges, so two stores can tell which labels they share.
    """

    label: int
    first_id: int
    frames: int
    in_scenes: bool = False


class LessonRecord(Record):
    """A lesson has the same `id` in every version and store. It is its job's, if it had one.

    One of the kind "earlier" is all that an earlier release taught of one label.
    """

    id: Annotated[str, StringConstraints(pattern=r"^[0-9A-Za-z]{1,64}$")]
    kind: Literal["teach", "reject", "earlier"] = "teach"
    created: float = 0.0
    task: int = 0
    taught: tuple[Taught, ...]


class StoredObjects(Record):
    """The objects' part of a `LabelMemory`. Each label's cells are a blob that versions share."""

    statistics: Digest
    cells: dict[int, Digest]
    in_scenes: tuple[int, ...] = ()
    negatives: dict[int, Digest] = Field(default_factory=dict)


class QuickLesson(Record):
    """A lesson that has been added to the class statistics, and not trained on.

    Its statistics are stored separately, so that the result of training can replace them.
    `takes` has an entry for each batch of frames that the job captured, by batch number. It maps
    each label name to the ID it had then, which stays right if the label is renamed later.
    """

    task: int
    takes: dict[int, dict[str, int]]
    statistics: Digest
    objects: StoredObjects | None = None


class Patch(Record):
    """`blob` makes another blob out of `base`, or with no `base`, out of nothing."""

    base: Digest | None
    blob: Digest


class Origin(Record):
    """How a version was made, and whether the gate accepted it.

    `submission` identifies the step of the job that made it, so that a job which is resumed after
    a crash does not commit the same step twice.
    """

    kind: Kind
    task: str = ""
    method: str = ""
    submission: str = ""
    settings: dict[str, Any] = Field(default_factory=dict)
    accepted: bool = True
    reason: str = ""


class Manifest(Record):
    """The description of one version. Each `Digest` in it names a blob.

    `parts` are the weights (see `ModelState`), `lessons` are keyed by job ID, and `report` is the
    accuracy report as JSON. `founding` holds the model settings that the store was created with.
    `pixel_range` is how every reader of the store turns 16-bit images into pictures.
    `history` has all its lessons, `contributions` is each one's part in the statistics, and
    `undone` are the IDs of those that were taken out, which a merge must not bring back.
    `patches` are by the blob that each makes. They only shorten a robot's download.
    A candidate has the default `number` and `report` until it is committed.
    """

    # From format 2 on, the statistics hold only one triangle of the symmetric scatter matrix.
    # Format 3 adds `objects`, `locator`, `calibrated`, and statistics that are stored as a factor.
    # Format 4 adds the `negatives` of `objects`, `history`, `contributions`, `undone` and
    # `patches`.
    format: ClassVar[int] = 4

    number: int = 0
    parent: int = 0
    created: float = 0.0
    origin: Origin
    founding: dict[str, Any] = Field(default_factory=dict)
    architecture: Architecture
    pixel_range: PixelRange = None
    catalog: Catalog
    parts: dict[str, Digest]
    statistics: Digest
    objects: StoredObjects | None = None
    locator: Digest | None = None
    calibrated: bool = False
    lessons: dict[str, QuickLesson] = Field(default_factory=dict)
    history: tuple[LessonRecord, ...] = ()
    contributions: Digest | None = None
    undone: tuple[str, ...] = ()
    patches: dict[Digest, Patch] = Field(default_factory=dict)
    holdout: tuple[Sample, ...] = ()
    report: Digest = "0" * 64
    accuracy: float | None = None

    def essential_blobs(self) -> set[str]:
        """Those without which the version is unusable: not pictures, patches or contributions."""
        digests = {
            *self.without_rehearsal().parts.values(),
            self.report,
            *filter(None, [self.locator]),
        }
        learned: list[Manifest | QuickLesson] = [self, *self.lessons.values()]
        for each in learned:
            digests.update(statistics_digests(each).values())
            if each.objects:
                digests.update(each.objects.cells.values(), each.objects.negatives.values())
        return digests

    def blobs(self) -> set[str]:
        optional = {*(x.image for x in self.holdout), *filter(None, [self.contributions])}
        patches = (each.blob for each in self.patches.values())
        return {*self.essential_blobs(), *self.parts.values(), *optional, *patches}

    def without_lost(self, is_held: Callable[[str], bool]) -> "Manifest":
        """A copy that names none of the blobs which it can do without, unless they are held."""
        changes = {
            "holdout": tuple(each for each in self.holdout if is_held(each.image)),
            "contributions": next(filter(is_held, filter(None, [self.contributions])), None),
            "patches": {x: patch for x, patch in self.patches.items() if is_held(patch.blob)},
        }
        return self.without_rehearsal(is_held).model_copy(update=changes)

    def without_rehearsal(self, spared: Callable[[str], bool] = lambda digest: False) -> "Manifest":
        """A copy with no cut-outs or feature maps, other than the `spared` ones."""
        parts = {
            name: x for name, x in self.parts.items() if kind_of(name) not in REHEARSAL or spared(x)
        }
        return self.model_copy(update={"parts": parts})


def statistics_digests(record: Manifest | QuickLesson) -> dict[ReadoutKind, str]:
    """The blob of each readout's statistics. `stored_memory.put_memory` fills these fields."""
    digests = {PICTURE: record.statistics}
    if record.objects:
        digests[OBJECT] = record.objects.statistics
    return digests


class Identity(Record):
    """The store's UUID. It is written last when a store is created, and marks it as ready."""

    store_id: str


class Pointer(Rollout):
    """The rollout, and the store's counters. Replacing this record is what commits a change.

    - `newest` is the highest number committed. A manifest above it is left from a failed commit.
    - `next_label` and `next_task` are the next free IDs. They are kept here so that a rollback
      does not cause an ID to be reused.
    """

    newest: int = 0
    next_label: int = 1
    next_task: int = 1

    def with_ids_of(self, catalog: Catalog) -> "Pointer":
        """A copy that gives out none of the IDs that `catalog` has used."""
        changes = {
            "next_label": max(self.next_label, catalog.next_label),
            "next_task": max(self.next_task, catalog.next_task),
        }
        return self.model_copy(update=changes)
