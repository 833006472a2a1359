"""The union of this store's labels and another's, as the content of a new version.

This store keeps its network, so its engines and the jobs in progress are not disturbed.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.images.pixel_range import FULL_RANGE
from ebll_ros.images.png import from_png
from ebll_ros.masks.lesson import spread_out
from ebll_ros.progress import Progress
from ebll_ros.readout.adapter import CellMoments
from ebll_ros.readout.contributions import Key
from ebll_ros.readout.readout import OBJECT
from ebll_ros.registry.candidates import Candidates
from ebll_ros.registry.importing import blaming, renumbered, try_out
from ebll_ros.registry.merging.name_conflicts import PIXEL_RANGE, Choice, Naming, parse_choices
from ebll_ros.registry.merging.shared_lessons import joined_histories, repeated_lessons
from ebll_ros.registry.merging.transfer import MOST_FRAMES, on_our_network
from ebll_ros.store.archive import unpack_archive
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.contents import Contents
from ebll_ros.store.files import DamagedError
from ebll_ros.store.history import catalog_of, keys_of, with_history
from ebll_ros.store.label_parts import label_of, task_of
from ebll_ros.store.manifest import Manifest, Origin, Sample
from ebll_ros.store.model_state import Arrays, ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.stored_memory import read_memory
from ebll_ros.store.version import model_of, network_key
from ebll_ros.training.objects.locator_schedule import trained_locator

_FIXED = {
    "backbone": "backbone",
    "image_size": "image_size",
    "split": "split",
    "embedded_stages": "embedding",
    "mean": "preprocessing",
    "std": "preprocessing",
}
"""Each field of `Architecture`, and what a user knows it as."""


class Merged(NamedTuple):
    """`ours` and `theirs` are the two models as they were, less what the user chose to drop.

    They have the draft's IDs, so that the gate can compare it with each.
    """

    draft: Manifest
    ours: ModelState
    theirs: ModelState
    their_holdout: tuple[Sample, ...]


class Merge:
    """Reads and checks the live version of the store at `path`, or the export there."""

    def __init__(
        self, path: Path, store: Store, evaluator: Evaluator, candidates: Candidates
    ) -> None:
        self._path, self._blobs = path, store.blobs
        self._evaluator, self._candidates = evaluator, candidates
        if path.resolve() == store.path.resolve():
            raise EbllError(f"{path} is this store itself.")
        read = _copied if path.is_dir() else unpack_archive
        self._foreign = read(path, store.blobs).without_rehearsal()
        self._checked: Contents | None = None
        self._carried: dict[str, ModelState] = {}
        """Their model on each of our networks, so that a second draft is quick."""

    def onto(self, base: Manifest, given: Sequence[str], progress: Progress) -> Merged:
        """`given` are the user's choices for names that both have, as for `parse_choices`."""
        blobs = self._blobs
        self._check_architecture(base)
        own = self._read(progress)
        base = with_history(base, blobs)
        ours = model_of(base, blobs)
        chosen = parse_choices(given)
        range_choice = chosen.pop(PIXEL_RANGE, None)
        if not (len(ours.statistics.labels) or base.lessons):
            return self._taking_over(base, ours, own, range_choice)
        base = self._with_pixel_range(base, range_choice)

        theirs = own._replace(model=self._on_network_of(ours, own, base.holdout, progress))
        naming = Naming(ours, base.history, theirs, chosen)
        for name in naming.replaced:
            base = self._candidates.forgotten(base, name)
        own, theirs = (renumbered(x.keeping(naming.catalog), base.catalog) for x in (own, theirs))
        repeated, notes = repeated_lessons(theirs, base)
        own, theirs = (_with_news_only(x, repeated, base.catalog) for x in (own, theirs))
        if not theirs.history:
            causes = " ".join([*naming.notes, *notes])
            raise EbllError(
                f"{self._path} holds no label that this store lacks, and no new lesson. {causes}"
            )
        draft = self._sum(base, theirs, progress)
        # For the gate, which asks their model about the labels that it has frames of.
        own = own.keeping(catalog_of(own.history, own.model.catalog))
        return self._result(draft, model_of(base, blobs), own, [*naming.notes, *notes])

    def _read(self, progress: Progress) -> Contents:
        if not self._checked:
            progress("checking the other model", 0, 1)
            with blaming(self._path):
                contents = renumbered(Contents.of(self._foreign, self._blobs), Catalog())
                try_out(self._foreign, self._blobs, self._evaluator)
            if not contents.model.catalog.labels:
                raise EbllError(f"{self._path} holds no label.")
            self._checked = contents
        return self._checked

    def _taking_over(
        self, base: Manifest, ours: ModelState, theirs: Contents, range_choice: Choice | None
    ) -> Merged:
        """With nothing to keep, this store takes the other's network too."""
        foreign = self._foreign
        base = self._with_pixel_range(base, range_choice if base.pixel_range else "theirs")
        naming = Naming(ours, (), theirs, {})
        theirs = renumbered(theirs.keeping(naming.catalog), base.catalog)
        changes = {"founding": foreign.founding, "calibrated": foreign.calibrated}
        draft = theirs.stored_as(base, self._blobs).model_copy(update=changes)
        return self._result(draft, ours, theirs, naming.notes)

    def _with_pixel_range(self, base: Manifest, choice: Choice | None) -> Manifest:
        here, there = (list(each.pixel_range or FULL_RANGE) for each in (base, self._foreign))
        if choice == "theirs":
            return base.model_copy(update={"pixel_range": self._foreign.pixel_range})
        if here != there and choice != "ours":
            raise EbllError(
                f"{self._path} cannot be merged: its pixel_range is {there}, and this store's is "
                f"{here}, so the same 16-bit image looks different in the two. If one of them was "
                "taught from 8-bit images or from another camera, say which range suits the camera "
                f"that will be used: `--choose {PIXEL_RANGE}=ours`, or theirs."
            )
        return base

    def _on_network_of(
        self, ours: ModelState, theirs: Contents, holdout: Sequence[Sample], progress: Progress
    ) -> ModelState:
        network, blobs = network_key(ours), self._blobs
        if network not in self._carried:
            frames = spread_out([*holdout, *theirs.holdout], MOST_FRAMES)
            pictures = [from_png(blobs.get(x.image)) for x in frames if blobs.holds(x.image)]
            with blaming(self._path):
                carried = on_our_network(theirs.model, ours, self._evaluator, pictures, progress)
            self._carried = {network: carried}
        return self._carried[network]

    def _check_architecture(self, base: Manifest) -> None:
        here, there = base.architecture.model_dump(), self._foreign.architecture.model_dump()
        for field, setting in _FIXED.items():
            if here[field] != there[field]:
                raise EbllError(
                    f"{self._path} cannot be merged: its {setting} is {there[field]!r}, and this "
                    f"store's is {here[field]!r}. Teach its objects again, or import it in place "
                    "of what this store knows."
                )

    def _sum(self, base: Manifest, theirs: Contents, progress: Progress) -> Manifest:
        """Quick lessons stay apart, since their jobs may still train."""
        ours = Contents.of(
            base, self._blobs, without=base.lessons.keys() - {x.id for x in theirs.history}
        )
        union = replace(
            ours.model,
            parts=_joined_parts(ours.model, theirs.model, base.catalog.tasks),
            memory=ours.model.memory + theirs.model.memory,
            catalog=base.catalog.joined(theirs.model.catalog),
        )
        holdout = tuple(dict.fromkeys((*ours.holdout, *theirs.holdout)))
        history = joined_histories(ours.history, theirs.history)
        draft = Contents(union, holdout, history, ours.left_out).stored_as(base, self._blobs)
        objects = read_memory(self._blobs, [draft, *draft.lessons.values()], [OBJECT])
        if theirs.model.memory.cells and objects.object_labels:
            locator = self._blobs.put_arrays(trained_locator(objects.cells, {}, progress))
            draft = draft.model_copy(update={"locator": locator})
        return draft

    def _result(
        self, draft: Manifest, ours: ModelState, theirs: Contents, notes: list[str]
    ) -> Merged:
        count = len(theirs.model.catalog.labels)
        summary = (
            f"Merged {count} {'label' if count == 1 else 'labels'} from {self._path.name}, which "
            f"makes {len(draft.catalog.labels)}."
        )
        origin = Origin(kind="merge", reason=" ".join([summary, *notes]))
        return Merged(
            draft.model_copy(update={"origin": origin}), ours, theirs.model, theirs.holdout
        )


def _copied(path: Path, blobs: Blobs) -> Manifest:
    """As `unpack_archive`, for a store's folder. A replica holds only the essential blobs."""
    other = Store(path)
    manifest = other.open_live()[0].manifest.without_rehearsal()
    essential = manifest.essential_blobs()
    for digest in essential:
        blobs.put(other.blobs.get(digest))
    copied = set()
    for digest in manifest.blobs() - essential:
        with suppress(DamagedError):
            copied.add(blobs.put(other.blobs.get(digest)))
    return manifest.without_lost(copied.__contains__)


def _with_news_only(theirs: Contents, repeated: Collection[Key], ours: Catalog) -> Contents:
    """A label of ours stays in their catalog while they add a lesson or a rejection to it."""
    theirs = theirs.without_lessons(repeated)
    catalog = theirs.model.catalog
    taught = catalog_of(theirs.history, catalog)
    mentioned = {label for _, label in keys_of(theirs.history)} & ours.labels.keys()
    labels = {x: name for x, name in catalog.labels.items() if x in taught.labels or x in mentioned}
    return theirs.keeping(taught.model_copy(update={"labels": labels}))


def _joined_parts(
    ours: ModelState, theirs: ModelState, our_tasks: Collection[int]
) -> dict[str, Arrays]:
    """A task that both have keeps our head and encoder. Their Fisher information is left out."""
    parts = dict(ours.parts)
    for name, part in theirs.parts.items():
        task = task_of(name)
        if label_of(name) is not None:
            if name in parts:
                own, other = map(CellMoments.from_arrays, (parts[name], part))
                part = own.merged(other).to_arrays()
            parts[name] = part
        elif task and task not in our_tasks and not name.startswith("fisher."):
            parts[name] = part
    return parts
