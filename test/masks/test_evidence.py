"""Motion, depth, and the choice among a segmenter's candidates, on scenes with known masks."""

import cv2
import numpy as np
import pytest

from ebll_ros.images.boxes import box_of, iou, relative
from ebll_ros.images.drawn_rooms import HEIGHT, WIDTH, Placement, Room
from ebll_ros.images.scenery import dead_leaves
from ebll_ros.masks import advice
from ebll_ros.masks.depth import nearest_object
from ebll_ros.masks.lesson import MaskedFrames, Scene, spread_out
from ebll_ros.masks.motion import SIDE, stillness
from ebll_ros.masks.rough import object_scores, rough_mask
from ebll_ros.masks.selection import Candidates, Options, choose_masks


def square(low, high):
    mask = np.zeros((SIDE, SIDE), bool)
    mask[low:high, low:high] = True
    return mask


def filmed(turns=True, walks=False):
    """A textured square before scenery, from a camera that shakes."""
    rng, frames = np.random.default_rng(0), []
    scenery = rng.integers(0, 256, (40, 40, 3), np.uint8).repeat(3, 0).repeat(3, 1)
    for index in range(8):
        x, y = rng.integers(6, size=2) * turns
        frame = (dead_leaves(120, rng) if walks else scenery)[y : y + SIDE, x : x + SIDE].copy()
        face = np.random.default_rng(index * turns).integers(0, 256, (12, 12, 3), np.uint8)
        frame[30:66, 30:66] = face.repeat(3, 0).repeat(3, 1)
        frames.append(frame)
    return frames


def test_scenery_is_still_and_a_turned_object_is_not():
    still = stillness(filmed())
    assert still[:, square(36, 60)].mean() < -0.5
    assert still[:, square(8, 88) & ~square(22, 74)].mean() > 0.5


@pytest.mark.parametrize("how", [{"turns": False}, {"walks": True}])
def test_motion_says_nothing_of_a_still_scene_or_a_walk_around(how):
    assert not stillness(filmed(**how)).any()


def cells_with_object(rows, columns):
    cells = np.random.default_rng(0).normal(size=(6, 10, 10, 30)).astype(np.float32)
    cells[:, rows, columns] += 3 * np.resize([1, -1], 30)
    return cells


def test_what_the_middles_share_and_the_borders_lack_is_the_object():
    scores = object_scores(cells_with_object(slice(4, 6), slice(2, 8)), [None] * 6, np.zeros(1))
    assert iou(box_of(rough_mask(scores[0])), np.array([0.2, 0.4, 0.8, 0.6])) > 0.7


def test_a_hint_finds_an_object_in_a_corner():
    hint = np.array([0, 0, 0.4, 0.4], np.float32)
    scores = object_scores(cells_with_object(slice(3), slice(3)), [hint] * 6, np.zeros(1))
    assert iou(box_of(rough_mask(scores[0])), np.array([0, 0, 0.3, 0.3])) > 0.7


def test_a_rough_mask_is_never_empty():
    assert rough_mask(np.full((4, 4), -1, np.float32)).any()


def test_motion_outvotes_a_confident_mask_that_takes_in_scenery():
    frames, right = filmed(), square(30, 66)
    logits = np.where([square(10, 86), right, square(0, 0)], 5, -5).astype(np.float32)
    candidates = [Options.of(Candidates(logits, np.array([0.95, 0.8, 0.1], np.float32)))] * 8
    scores = np.tile(cv2.resize(square(20, 76).astype(np.float32), (10, 10)) - 0.5, (8, 1, 1))
    blind = choose_masks(frames, scores, np.zeros((8, SIDE, SIDE), np.float32), candidates)
    assert all(mask.sum() == 76**2 for mask in blind)
    for mask in choose_masks(frames, scores, stillness(frames), candidates):
        np.testing.assert_array_equal(mask, right)


def test_a_confident_mask_of_the_table_loses_to_that_of_the_object_on_it():
    table, thing = np.ones((SIDE, SIDE), bool), square(40, 56)
    table[:20] = False
    logits = np.where([table & ~thing, thing], 5, -5).astype(np.float32)
    options = [Options.of(Candidates(logits, np.array([0.98, 0.7], np.float32)))] * 8
    scores = np.tile(cv2.resize(square(20, 76).astype(np.float32), (10, 10)) - 0.5, (8, 1, 1))
    for mask in choose_masks(filmed(), scores, np.zeros((8, SIDE, SIDE), np.float32), options):
        np.testing.assert_array_equal(mask, thing)


def test_depth_finds_an_object_on_a_sloping_table_despite_holes():
    rng = np.random.default_rng(0)
    view = Room(0).view([Placement(7, (0.03, 0, 0.6))], rng)
    table = 1 / np.linspace(0.8, 2.2, HEIGHT, dtype=np.float32)[:, None]
    depth = np.where(view.depth < 1, view.depth, table)
    depth[rng.random(depth.shape) < 0.2] = np.nan
    assert iou(nearest_object(depth), relative(view.boxes[0], WIDTH, HEIGHT)) > 0.75


@pytest.mark.parametrize("value", [2.0, np.nan])
def test_a_wall_or_no_depth_gives_no_hint(value):
    assert nearest_object(np.full((48, 64), value, np.float32)) is None


def test_advice_names_what_to_do():
    assert advice.advice(filmed(), [square(30, 66)] * 8) == []
    assert advice.advice(filmed(), [square(42, 54)] * 8) == [advice.COME_CLOSER]
    assert advice.advice(filmed(False), [square(30, 66)] * 8) == [advice.TURN_IT, advice.MOVE_IT]


def test_a_bare_wall_never_stands_out():
    scores = np.ones((8, 10, 10), np.float32)
    assert advice.stands_out(filmed(), scores)
    assert not advice.stands_out(filmed(), scores / 10)
    assert not advice.stands_out([np.full((48, 64, 3), 150, np.uint8)] * 8, scores)


def test_a_tight_region_makes_a_crop_of_a_scene():
    pixels, mask = filmed()[0], square(30, 66)
    assert MaskedFrames(1, [Scene(pixels)], [mask]).in_scenes
    assert not MaskedFrames(1, [Scene(pixels, box_of(square(28, 68)))], [mask]).in_scenes
    assert MaskedFrames(1, [Scene(pixels)], [square(5, 90)]).are_crops


def test_frames_are_taken_from_all_through_a_lesson():
    assert spread_out(range(100), 4) == [0, 33, 66, 99]
    assert spread_out(range(2), 4) == [0, 1]
