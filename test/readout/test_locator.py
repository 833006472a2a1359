"""The locator and its memory, on made-up cells that show their label and their offsets."""

from dataclasses import replace

import numpy as np

from ebll_ros.images.boxes import box_of, iou
from ebll_ros.progress import silent
from ebll_ros.readout.cell_samples import (
    CellSamples,
    joined,
    labelled_cells,
    unpacked,
)
from ebll_ros.readout.locator import Locator
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import OBJECT, PICTURE
from ebll_ros.readout.statistics import ClassStatistics, Drift
from ebll_ros.training.objects.locator_schedule import adapted_locator, trained_locator
from ebll_ros.training.update import Update

CHANNELS = 12


def scene(rng, *objects):
    """Each object is a label and the first row and column of its 3 x 3 cells."""
    masks = [(label, np.zeros((10, 10), bool)) for label, *_ in objects]
    for (_, mask), (_, row, column) in zip(masks, objects, strict=True):
        mask[row : row + 3, column : column + 3] = True
    cells = rng.normal(0, 0.1, (10, 10, CHANNELS)).astype(np.float32)
    samples, labels = labelled_cells(cells, masks)
    samples.features[np.arange(100), labels] += 1
    samples.features[:, -3] += samples.targets[:, 0]
    samples.features[:, -2:] += samples.targets[:, 1:3]
    return cells, masks


def lesson(label):
    rng = np.random.default_rng(label)
    found = [labelled_cells(*scene(rng, (label, *rng.integers(8, size=2)))) for _ in range(60)]
    cells, labels = joined(x for x, _ in found), np.concatenate([y for _, y in found])
    samples = {key: CellSamples(*(each[labels == key] for each in cells)) for key in (0, label)}
    statistics = ClassStatistics.of(samples[label].features[:5], np.full(5, label))
    packed = {key: each.packed(key) for key, each in samples.items()}
    return LabelMemory({OBJECT: statistics}, packed, frozenset({label})), samples


def finds(weights, *objects):
    cells, masks = scene(np.random.default_rng(99), *objects)
    boxes = [each.box for each in Locator(weights).propose(cells, 5) if each.objectness > 0.6]
    assert len(boxes) <= len(masks)
    return [any(iou(box, box_of(mask)) > 0.6 for box in boxes) for _, mask in masks]


def test_kept_cells_keep_an_old_label_found_and_touching_objects_get_a_box_each():
    (first, _), (_, samples) = lesson(1), lesson(2)
    assert finds(trained_locator(first.cells, samples, silent), (1, 2, 1), (2, 2, 4)) == [
        True,
        True,
    ]
    assert finds(trained_locator(first.cells, samples, silent)) == []


def test_a_quick_adaptation_grows_surer_of_the_new_label_and_still_finds_the_old():
    (first, samples), (second, _) = lesson(1), lesson(2)
    start = trained_locator({}, samples, silent)
    weights = adapted_locator(start, (first + second).cells, [2])
    cells, _ = scene(np.random.default_rng(0), (2, 4, 4))
    before, after = (Locator(x).propose(cells, 1)[0].objectness for x in (start, weights))
    assert after > before
    assert finds(weights, (1, 0, 0)) == [True]


def test_every_lesson_has_its_share_of_the_kept_background_and_the_size_is_bounded():
    def background(value):
        features = np.full((5000, 1), value, np.float32)
        cells = {0: CellSamples(features, np.zeros((5000, 5), np.float32)).packed(0)}
        return LabelMemory(cells=cells)

    memory = sum(map(background, (1, 2, 3)), background(0))
    kept = unpacked(memory.cells[0]).features.round().astype(int).ravel()
    assert len(kept) == 4096
    np.testing.assert_allclose(np.bincount(kept) / 4096, 0.25, atol=0.03)


def test_forgetting_leaves_nothing_of_a_label():
    memory = (lesson(1)[0] + lesson(2)[0]).keeping({2})
    assert (memory.object_labels, set(memory.cells)) == ([2], {0, 2})
    assert memory.in_scenes == {2}


def test_cells_follow_a_network_that_has_trained():
    memory, identity = lesson(1)[0], np.eye(CHANNELS, dtype=np.float32)
    moved = memory.moved({}, Drift(2 * identity, np.ones(CHANNELS, np.float32), 0 * identity))
    before, after = (unpacked(each.cells[1]).features.mean(0) for each in (memory, moved))
    np.testing.assert_allclose(after, 2 * before + 1, atol=0.01)


def test_an_update_keeps_its_objects_through_its_file(tmp_path):
    memory, picture = lesson(1)[0], np.full((4, 4, 3), 9, np.uint8)
    drift = Drift(*np.ones((3, 2, 2), np.float32))
    later = Drift(*np.full((3, 2, 2), 2, np.float32))
    update = Update({}, memory, locator={"mean": np.ones(3)}, located=frozenset({0, 1}))
    update = update.with_drift(OBJECT, drift).with_drift(OBJECT, later)
    replace(update, elsewhere=[(1, picture)]).save(tmp_path / "update")
    read = Update.load(tmp_path / "update")
    assert (read.parts, read.drifts[PICTURE], read.cell_drift) == ({}, [], None)
    assert (read.located, read.lesson.in_scenes, read.lesson.object_labels) == ({0, 1}, {1}, [1])
    assert [each.matrix[0, 0] for each in read.drifts[OBJECT]] == [1, 2]
    assert read.locator["mean"].tolist() == [1, 1, 1]
    np.testing.assert_array_equal(read.lesson.cells[1]["steps"], memory.cells[1]["steps"])
    assert [(label, pixels.tolist()) for label, pixels in read.elsewhere] == [(1, picture.tolist())]


def test_a_later_lesson_of_crops_does_not_clear_a_label_of_its_scenery():
    scenes = lesson(1)[0]
    assert (scenes + replace(scenes, in_scenes=frozenset())).in_scenes == {1}
