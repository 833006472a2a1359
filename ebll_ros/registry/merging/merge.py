"""The union of this store's labels and another's, as the content of a new version.

This store keeps its network, so its engines and the jobs in progress are not disturbed.
"""

import itertools
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.images.png import from_png
from ebll_ros.limits import MAX_NAME_LENGTH
from ebll_ros.masks.lesson import spread_out
from ebll_ros.progress import Progress
from ebll_ros.readout.adapter import CellMoments
from ebll_ros.readout.readout import OBJECT
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.registry.candidates import Candidates
from ebll_ros.registry.importing import blaming, renumbered, try_out
from ebll_ros.registry.merging.name_conflicts import Choice, choices_for
from ebll_ros.registry.merging.transfer import MOST_FRAMES, on_our_network
from ebll_ros.store.archive import unpack_archive
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.catalog import Catalog, listed
from ebll_ros.store.files import DamagedError
from ebll_ros.store.label_parts import label_of, task_of
from ebll_ros.store.manifest import Manifest, Origin, Sample
from ebll_ros.store.model_state import Arrays, ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.stored_memory import read_memory
from ebll_ros.store.version import holding, model_of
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
_COPY_TOLERANCE = 0.02
"""How far carrying a mean over to another network may move it, as a share of its length."""
_SUMMARIES = {
    "join": "One label now: {}.",
    "ours": "Ours kept, and theirs left out: {}.",
    "theirs": "Ours replaced by theirs: {}.",
}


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
        self._foreign = read(path, store.blobs).without_maps()

    def onto(self, base: Manifest, given: Sequence[str], progress: Progress) -> Merged:
        """`given` are the user's choices for names that both have, as for `choices_for`."""
        foreign, blobs = self._foreign, self._blobs
        self._check_architecture(base)
        progress("checking the other model", 0, 1)
        with blaming(self._path):
            own, their_holdout = renumbered(model_of(foreign, blobs), foreign.holdout, Catalog())
            try_out(foreign, blobs, self._evaluator)
        base = base.model_copy(update={"pixel_range": base.pixel_range or foreign.pixel_range})
        ours = model_of(base, blobs)
        if not (len(ours.statistics.labels) or base.lessons):
            # With nothing to keep, this store takes the other's network too.
            founding = {"founding": foreign.founding, "calibrated": foreign.calibrated}
            own, their_holdout = renumbered(own, their_holdout, base.catalog)
            draft = holding(base, own, blobs).model_copy(update=founding)
            return self._result(draft, ours, own, their_holdout, [])

        frames = spread_out([*base.holdout, *their_holdout], MOST_FRAMES)
        pictures = [from_png(blobs.get(each.image)) for each in frames if blobs.holds(each.image)]
        with blaming(self._path):
            theirs = on_our_network(own, ours, self._evaluator, pictures, progress)
        choices = choices_for(ours, theirs, given)
        choices |= dict.fromkeys(_known_already(ours, theirs, choices), "ours")
        catalog, notes = _as_chosen(theirs.catalog, ours.catalog, choices)
        if not catalog.labels:
            raise EbllError(f"{self._path} holds no label that this store lacks.")
        for name in (name for name, choice in choices.items() if choice == "theirs"):
            base = self._candidates.forgotten(base, name)
        kept = {BACKGROUND, *catalog.labels}
        samples = [
            each for each in their_holdout if each.label in kept and each.task in catalog.tasks
        ]
        own, their_holdout = renumbered(own.keeping(catalog), samples, base.catalog)
        theirs = renumbered(theirs.keeping(catalog), (), base.catalog)[0]
        draft = self._sum(base, theirs, progress)
        return self._result(draft, model_of(base, blobs), own, their_holdout, notes)

    def _check_architecture(self, base: Manifest) -> None:
        here, there = base.architecture.model_dump(), self._foreign.architecture.model_dump()
        for field, setting in _FIXED.items():
            if here[field] != there[field]:
                raise EbllError(
                    f"{self._path} cannot be merged: its {setting} is {there[field]!r}, and this "
                    f"store's is {here[field]!r}. Teach its objects again, or import it in place "
                    "of what this store knows."
                )

    def _sum(self, base: Manifest, theirs: ModelState, progress: Progress) -> Manifest:
        """Quick lessons stay apart, since their jobs may still train."""
        settled = model_of(base, self._blobs, without=base.lessons)
        union = replace(
            settled,
            parts=_joined_parts(settled, theirs, base.catalog.tasks),
            memory=settled.memory + theirs.memory,
            catalog=base.catalog.joined(theirs.catalog),
        )
        draft = holding(base, union, self._blobs)
        draft = draft.model_copy(update={"lessons": base.lessons, "locator": base.locator})
        objects = read_memory(self._blobs, [draft, *draft.lessons.values()], [OBJECT])
        if theirs.memory.cells and objects.object_labels:
            locator = self._blobs.put_arrays(trained_locator(objects.cells, {}, progress))
            draft = draft.model_copy(update={"locator": locator})
        return draft

    def _result(
        self,
        draft: Manifest,
        ours: ModelState,
        theirs: ModelState,
        their_holdout: tuple[Sample, ...],
        notes: list[str],
    ) -> Merged:
        count = len(theirs.catalog.labels)
        if not count:
            raise EbllError(f"{self._path} holds no label.")
        summary = (
            f"Merged {count} {'labels' if count > 1 else 'label'} from {self._path.name}, which "
            f"makes {len(draft.catalog.labels)}."
        )
        origin = Origin(kind="merge", reason=" ".join([summary, *notes]))
        holdout = tuple(dict.fromkeys((*draft.holdout, *their_holdout)))
        draft = draft.model_copy(update={"origin": origin, "holdout": holdout})
        return Merged(draft, ours, theirs, their_holdout)


def _copied(path: Path, blobs: Blobs) -> Manifest:
    """As `unpack_archive`, for a store's folder. A replica holds only some of its holdout."""
    other = Store(path)
    version = other.open_live()[0]
    for digest in version.manifest.essential_blobs():
        blobs.put(other.blobs.get(digest))
    holdout = []
    for sample in version.manifest.holdout:
        with suppress(DamagedError):
            blobs.put(other.blobs.get(sample.image))
            holdout.append(sample)
    return version.manifest.model_copy(update={"holdout": tuple(holdout)})


def _as_chosen(
    theirs: Catalog, ours: Catalog, choices: Mapping[str, Choice]
) -> tuple[Catalog, list[str]]:
    """Their catalog after the choices, and sentences that say what those did."""
    notes = []
    for kind, sentence in _SUMMARIES.items():
        names = [name for name, choice in choices.items() if choice == kind]
        if names:
            notes.append(sentence.format(listed(names)))
    for name, choice in choices.items():
        if choice == "ours":
            theirs = theirs.without(theirs.label_id(name))
        elif choice == "both":
            taken = {*ours.labels.values(), *theirs.labels.values()}
            numbered = (f"{name[: MAX_NAME_LENGTH - 10]} ({n})" for n in itertools.count(2))
            new = next(each for each in numbered if each not in taken)
            theirs = theirs.renamed(name, new)
            notes.append(f"Their {name!r} is now {new!r}.")
    return theirs, notes


def _known_already(
    ours: ModelState, theirs: ModelState, choices: Mapping[str, Choice]
) -> list[str]:
    """The names whose statistics both got from the same frames, as from one earlier export."""

    def is_copy(name: str) -> bool:
        here, there = ours.catalog.label_id(name), theirs.catalog.label_id(name)
        if ours.statistics.frames(here) != theirs.statistics.frames(there):
            return False
        own, other = ours.statistics.mean(here), theirs.statistics.mean(there)
        return bool(np.linalg.norm(own - other) < _COPY_TOLERANCE * np.linalg.norm(own))

    return [name for name, choice in choices.items() if choice == "join" and is_copy(name)]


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
