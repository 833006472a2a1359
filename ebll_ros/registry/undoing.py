"""The change that takes one lesson out, and keeps the later ones."""

from dataclasses import dataclass

from ebll_ros.errors import EbllError
from ebll_ros.progress import Progress
from ebll_ros.readout.negatives import without_origin
from ebll_ros.readout.origins import origin_of
from ebll_ros.readout.readout import OBJECT
from ebll_ros.registry.candidates import Candidates
from ebll_ros.registry.changes import Change, Draft, with_origin
from ebll_ros.store.catalog import listed
from ebll_ros.store.contents import Contents
from ebll_ros.store.entries import describe_lesson, lesson_named, lessons_of
from ebll_ros.store.history import catalog_of, keys_of, with_history
from ebll_ros.store.manifest import Origin, Pointer
from ebll_ros.store.stored_memory import read_memory
from ebll_ros.store.version import Version
from ebll_ros.training.objects.locator_schedule import trained_locator

_MOST_UNDONE = 1000


@dataclass
class Undo(Change):
    """The network keeps what the lesson's training changed, which names nothing by itself."""

    candidates: Candidates
    lesson: str

    def onto(self, base: Version, pointer: Pointer, progress: Progress) -> Draft:
        blobs = base.blobs
        manifest = with_history(base.manifest, blobs)
        entry = lesson_named(self.lesson, lessons_of(manifest, blobs))
        if not entry.can_undo:
            raise EbllError(
                f"Lesson {entry.id} is no longer kept apart from the other lessons of "
                f"{listed(entry.labels) or 'the background'}. Forget the label, and teach it again."
            )
        progress("taking the lesson out", 0, 1)
        removed = keys_of(each for each in manifest.history if each.id == entry.id)
        contents = Contents.of(manifest, blobs, without=manifest.lessons).without_lessons(removed)
        contents = contents._replace(left_out=contents.left_out - {entry.id})
        draft = self.candidates.with_negatives(
            contents.stored_as(manifest, blobs),
            lambda negatives: without_origin(negatives, origin_of(entry.id)),
        )
        draft = self.candidates.keeping(draft, catalog_of(draft.history, draft.catalog))
        changes: dict[str, object] = {"undone": (*draft.undone, entry.id)[-_MOST_UNDONE:]}
        if draft.locator and entry.kind != "reject":
            cells = read_memory(blobs, [draft, *draft.lessons.values()], [OBJECT]).cells
            changes["locator"] = blobs.put_arrays(trained_locator(cells, {}, progress))
        reason = f"Undid {describe_lesson(entry)}."
        if entry.only_lesson_of:
            reason += f" That removed {listed(entry.only_lesson_of)}."
        origin = Origin(kind="undo", reason=reason)
        return Draft(with_origin(draft.model_copy(update=changes), origin))
