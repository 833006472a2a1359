"""What the locator is trained on, and for how long: a lesson's cells, and those that were kept."""

from collections.abc import Collection, Mapping

from ebll_ros.progress import Progress
from ebll_ros.readout.cell_samples import CellSamples, joined, sampled, unpacked
from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.locator_training import fit_locator
from ebll_ros.readout.statistics import BACKGROUND

_STEPS, _STEPS_PER_LABEL, _MOST_STEPS = 800, 20, 8000
_MOST_REHEARSED = 150_000
"""Cells of old labels, in all. From 400 labels on, each gives fewer than it keeps."""
_QUICK_STEPS, _QUICK_STEPS_PER_LABEL = 20, 10
_FIRST_STEPS = 30
"""Added to a quick version's steps when there is no locator to start from."""
_QUICK_RATE = 1e-3
_QUICK_BATCH = 128
_QUICK_CELLS = 1600
"""The most that a quick version reads of the background, and of all old labels together."""
_MOST_QUICK_LABELS = 64


def trained_locator(
    kept_cells: Mapping[int, Arrays], lesson: Mapping[int, CellSamples], progress: Progress
) -> Arrays:
    """Trained from the start, so that nothing of a forgotten label or a rough mask stays in it."""
    samples = dict(lesson)
    for label, arrays in kept_cells.items():
        most = None if label == BACKGROUND else _MOST_REHEARSED // len(kept_cells)
        kept = unpacked(arrays, slice(most))
        if label in lesson:
            # The few cells of earlier lessons are repeated, to count as much as this lesson's.
            repeats = max(1, len(lesson[label].features) // len(kept.features))
            kept = joined([*[kept] * repeats, lesson[label]])
        samples[label] = kept
    steps = min(_STEPS + _STEPS_PER_LABEL * len(samples), _MOST_STEPS)
    return fit_locator(samples, steps, progress=progress)


def adapted_locator(
    locator: Arrays | None, cells: Mapping[int, Arrays], new: Collection[int]
) -> Arrays:
    """A few steps that make it find the labels `new` too. Someone waits for them."""
    new = set(new) - {BACKGROUND}
    old = sorted(cells.keys() - new - {BACKGROUND})
    old = old[:: 1 + len(old) // _MOST_QUICK_LABELS]
    own = cells.keys() & {BACKGROUND, *new}
    samples = {label: sampled(cells[label], _QUICK_CELLS) for label in own}
    if old:
        # As one label, so that the new ones get their share of each batch however many there are.
        samples[old[0]] = joined(sampled(cells[x], _QUICK_CELLS // len(old)) for x in old)
    steps = _QUICK_STEPS + _QUICK_STEPS_PER_LABEL * len(new)
    if locator is None:
        return fit_locator(samples, steps + _FIRST_STEPS)
    return fit_locator(samples, steps, locator, rate=_QUICK_RATE, batch=_QUICK_BATCH)
