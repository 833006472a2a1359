"""Stores a trained version with patches, so that a fleet's robots need only fetch what is new."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ebll_ros.readout.increments import Increment, with_block
from ebll_ros.readout.readout import READOUT_KINDS, Readout, ReadoutKind
from ebll_ros.readout.statistics import ClassStatistics, Ids, lower_triangle
from ebll_ros.store.blobs import Blobs, StoredArrays
from ebll_ros.store.contents import Contents
from ebll_ros.store.manifest import Manifest, Patch, statistics_digests
from ebll_ros.store.patches import patch_of
from ebll_ros.store.version import graph_key


def stored_with_patches(contents: Contents, base: Manifest, blobs: Blobs) -> Manifest:
    """As `Contents.stored_as`. What each scatter has gained is first rounded to an `Increment`."""
    if graph_key(contents.model) != graph_key(base):
        return contents.stored_as(base, blobs)
    model, before = contents.model, statistics_digests(base)
    increments = {}
    for kind in contents.model.memory.statistics:
        if rounded := _rounded(model.readout(kind), base, blobs):
            increments[kind] = rounded[0]
            model = model.with_statistics(kind, rounded[1])
    manifest = contents._replace(model=model).stored_as(base, blobs)
    after = statistics_digests(manifest)
    changes: list[tuple[str, str | None, Increment | None]]
    changes = [(after[kind], before.get(kind), each) for kind, each in increments.items()]
    changes += [(new, old, None) for new, old in _grown_blobs(manifest, base)]
    patches = {}
    for new, old, increment in changes:
        patch = patch_of(blobs.get(new), blobs.get(old) if old else b"", increment)
        patches[new] = Patch(base=old, blob=blobs.put(patch))
    return manifest.model_copy(update={"patches": patches})


def _grown_blobs(manifest: Manifest, base: Manifest) -> Iterator[tuple[str, str]]:
    """The adapters and the locator's cells, which keep much of their content: new, and old."""
    pairs = [
        (manifest.parts.get(kind.adapter_part), base.parts.get(kind.adapter_part))
        for kind in READOUT_KINDS
    ]
    if manifest.objects and base.objects:
        pairs += [(x, base.objects.cells.get(label)) for label, x in manifest.objects.cells.items()]
    return ((new, old) for new, old in pairs if new and old and new != old)


def _rounded(
    readout: Readout, base: Manifest, blobs: Blobs
) -> tuple[Increment, ClassStatistics] | None:
    """What the scatter has gained since `base`, and the statistics with exactly that added."""
    digest = statistics_digests(base).get(readout.kind)
    statistics, scatter = readout.statistics, readout.statistics.scatter
    old_columns, new_columns, size = _shared_columns(readout, _biases(readout.kind, base, blobs))
    before = ClassStatistics.empty(size)
    if digest:
        arrays = StoredArrays(blobs, digest)
        # Statistics that are stored in another form may be read with another rounding.
        if "scatter" not in arrays or arrays["scatter"].shape != before.triangle.shape:
            return None
        before = ClassStatistics.from_arrays(arrays)
    old, new = np.ix_(old_columns, old_columns), np.ix_(new_columns, new_columns)
    gained = np.zeros((size, size), np.float32)
    gained[old] = scatter[new] - before.scatter[old]
    totals = before.scatter.diagonal()
    increment = Increment.of(gained, totals) if gained.any() else None
    if not increment:
        return None
    triangle = increment.added_to(before.triangle if digest else None)
    scatter = with_block(scatter, new_columns, replace(before, triangle=triangle).scatter[old])
    return increment, replace(statistics, triangle=lower_triangle(scatter), factor=None)


def _biases(kind: ReadoutKind, base: Manifest, blobs: Blobs) -> list[float]:
    """A unit of an adapter never changes, so its bias tells which one it is."""
    digest = base.parts.get(kind.adapter_part)
    return StoredArrays(blobs, digest)["bias"].tolist() if digest else []


def _shared_columns(readout: Readout, old_biases: list[float]) -> tuple[Ids, Ids, int]:
    """The features that both have, as old columns and as new ones, and the old number of all."""
    _, old_units, new_units = np.intersect1d(old_biases, readout.adapter.bias, return_indices=True)
    early, last = readout.early, readout.last_stage_width

    def columns(units: Ids, size: int) -> Ids:
        joined: Ids = np.r_[:early, early + units, size - last : size]
        return joined

    size = early + len(old_biases) + last
    return columns(old_units, size), columns(new_units, readout.statistics.dimension), size
