"""Reads and writes a `LabelMemory`. A version's is the sum of its own and its quick lessons'."""

import logging
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from ebll_ros.readout.cell_samples import merged_cells
from ebll_ros.readout.contributions import (
    Contributions,
    contributions_from_arrays,
    contributions_to_arrays,
    worth_keeping,
)
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.negatives import merged_negatives
from ebll_ros.readout.readout import OBJECT, PICTURE, READOUT_KINDS, ReadoutKind
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.store.blobs import Blobs, StoredArrays
from ebll_ros.store.files import DamagedError, is_present
from ebll_ros.store.manifest import Manifest, QuickLesson, StoredObjects, statistics_digests
from ebll_ros.store.model_state import Arrays

log = logging.getLogger(__name__)

_latest: deque[tuple[Blobs, tuple[str, ...], ClassStatistics]]
_latest = deque(maxlen=2 * len(READOUT_KINDS))
"""The sums for each readout, of the two latest versions."""


def put_memory(blobs: Blobs, memory: LabelMemory) -> dict[str, Any]:
    """Write the blobs, and give the fields that name them in a `Manifest` or a `QuickLesson`."""
    digests = {
        kind: blobs.put_arrays(statistics.to_compact_arrays())
        for kind, statistics in memory.statistics.items()
    }
    objects = None
    if OBJECT in digests:
        objects = StoredObjects(
            statistics=digests[OBJECT],
            cells={label: blobs.put_arrays(arrays) for label, arrays in memory.cells.items()},
            in_scenes=tuple(sorted(memory.in_scenes)),
            negatives={label: blobs.put_arrays(x) for label, x in memory.negatives.items()},
        )
    return {"statistics": digests[PICTURE], "objects": objects}


def put_contributions(blobs: Blobs, memory: LabelMemory) -> str | None:
    """The value of `Manifest.contributions`."""
    keys = worth_keeping(memory.contributions.get(PICTURE, ()))
    arrays: dict[str, Any] = {}
    for kind, own in memory.contributions.items():
        kept = tuple(each for each in own if each.key in keys)
        arrays.update(contributions_to_arrays(kept, kind.name))
    return blobs.put_arrays(arrays) if arrays else None


def read_contributions(blobs: Blobs, manifest: Manifest) -> dict[ReadoutKind, Contributions]:
    """A version can do without them, as a robot's replica does."""
    if not (manifest.contributions and is_present(blobs.folder / manifest.contributions)):
        return {}
    arrays = StoredArrays(blobs, manifest.contributions)
    try:
        return {kind: contributions_from_arrays(arrays, kind.name) for kind in READOUT_KINDS}
    except DamagedError as error:
        log.warning("STORE DAMAGED: some lessons can no longer be undone. %s", error)
        return {}


def attributed_memory(blobs: Blobs, manifest: Manifest, without: Collection[str]) -> LabelMemory:
    """A version's memory with its contributions, and `without` the quick lessons of these jobs."""
    memory = read_memory(blobs, [manifest])
    memory = replace(memory, contributions=read_contributions(blobs, manifest))
    for job, lesson in manifest.lessons.items():
        if job not in without:
            memory += read_memory(blobs, [lesson]).attributed_to(job)
    return memory


def read_memory(
    blobs: Blobs,
    records: Sequence[Manifest | QuickLesson],
    kinds: Collection[ReadoutKind] = READOUT_KINDS,
) -> LabelMemory:
    """The sum of `records`, which are oldest first. Only the statistics of `kinds` are read."""
    stored = [statistics_digests(each) for each in records]
    statistics = {}
    for kind in kinds:
        digests = [each[kind] for each in stored if kind in each]
        if digests:
            statistics[kind] = summed_statistics(blobs, digests)
    objects = [each.objects for each in records if each.objects]
    cells: dict[int, Arrays] = {}
    negatives: dict[int, Arrays] = {}
    for each in objects:
        more = {label: StoredArrays(blobs, digest) for label, digest in each.cells.items()}
        cells = merged_cells(cells, more)
        more = {label: StoredArrays(blobs, digest) for label, digest in each.negatives.items()}
        negatives = merged_negatives(negatives, more)
    in_scenes = frozenset(label for each in objects for label in each.in_scenes)
    return LabelMemory(statistics, cells, in_scenes, negatives)


def summed_statistics(blobs: Blobs, digests: Sequence[str]) -> ClassStatistics:
    """It goes on from a recent sum if it can, so that no version has to read all its lessons.

    They are always added in this order, so that every process gets the same rounding.
    """
    wanted = tuple(digests)
    starts = [
        (summed, total)
        for source, summed, total in _latest.copy()
        if source is blobs and summed == wanted[: len(summed)]
    ]
    if starts:
        summed, total = max(starts, key=lambda start: len(start[0]))
    else:
        summed, total = wanted[:1], _read_statistics(blobs, wanted[0])
    for digest in wanted[len(summed) :]:
        total += _read_statistics(blobs, digest)
    if not starts or summed != wanted:
        _latest.append((blobs, wanted, total))
    return total


def _read_statistics(blobs: Blobs, digest: str) -> ClassStatistics:
    return ClassStatistics.from_arrays(StoredArrays(blobs, digest))
