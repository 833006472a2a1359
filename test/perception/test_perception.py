"""Answers, tracks and positions from drawn rooms of known geometry, with no ROS."""

from types import SimpleNamespace

import numpy as np
import pytest

from ebll_ros.engines.autotune.engine import REFERENCE
from ebll_ros.errors import EbllError
from ebll_ros.images.drawn_rooms import FOCAL_LENGTH, HEIGHT, WIDTH, Placement, Room
from ebll_ros.perception.camera_model import Intrinsics
from ebll_ros.perception.decoder import NOTHING
from ebll_ros.perception.perception import Observation, Perception
from ebll_ros.perception.positions import AlignedDepth, with_positions
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.store import Store

CAMERA = Intrinsics(FOCAL_LENGTH / WIDTH, FOCAL_LENGTH / HEIGHT, 0.5, 0.5)
STAR, RING = Placement(0, (-0.14, 0.03, 0.5)), Placement(1, (0.17, -0.02, 0.55))


@pytest.fixture(scope="module")
def model(room_store):
    store = Store(room_store)
    return Recognizer(store, store.open_live()[0], REFERENCE).model(AnswerSettings())


def view_of(*placements):
    return Room(2).view(list(placements), np.random.default_rng(0))


def tracks(result):
    return {each.answer.label: each.track for each in result.objects}


def test_moving_objects_keep_their_tracks_and_one_that_was_long_gone_gets_a_new_one(model):
    perception = Perception()

    def see(time, *placements):
        return tracks(perception.process(Observation(view_of(*placements).pixels, time), model))

    assert see(0, RING) == {"blue ring": 1}
    for step in range(1, 4):
        moved = STAR._replace(centre=(-0.14, 0.03 - step / 100, 0.5))
        assert see(step / 10, moved, RING) == {"blue ring": 1, "red star": 2}
    assert see(60, RING) == {"blue ring": 3}


def test_depth_gives_the_same_positions_whether_it_comes_with_the_frame_or_later(model):
    view = view_of(STAR, RING)
    depth = AlignedDepth(view.depth, CAMERA)
    placed = Perception().process(Observation(view.pixels, depth=depth), model).objects
    assert {each.answer.label: each.position.centre for each in placed} == {
        "red star": pytest.approx(STAR.centre, abs=0.03),
        "blue ring": pytest.approx(RING.centre, abs=0.03),
    }
    flat = Perception().process(Observation(view.pixels), model).objects
    assert [each.position for each in flat] == [None, None]
    later = with_positions(flat, (WIDTH, HEIGHT), depth)
    assert [each.position for each in later] == [each.position for each in placed]


def test_depth_of_another_shape_is_refused():
    depth = AlignedDepth(np.ones((480, 848), np.float32), CAMERA)
    with pytest.raises(EbllError, match="has 848 x 480 pixels, and the colour image 640 x 480"):
        with_positions([], (640, 480), depth)


def counting(model):
    """The model, and a list that gets the input of each of its passes."""
    passes = []

    def run(pixels):
        passes.append(pixels)
        return model.engine.run(pixels)

    return model._replace(engine=SimpleNamespace(run=run, on_gpu=False)), passes


def test_a_lost_object_is_sought_again_only_when_the_picture_changes_there(model):
    counted, passes = counting(model)
    perception, full, empty = Perception(), view_of(STAR, RING).pixels, view_of().pixels
    before = tracks(perception.process(Observation(full, 0), counted))
    assert not perception.process(Observation(empty, 0.1), counted).objects
    for time in (0.2, 0.3):
        result = perception.process(Observation(empty, time), counted)
        passes.clear()
        assert not result.objects and not passes
    assert tracks(perception.process(Observation(full, 0.4), counted)) == before


def test_objects_cost_no_pass_of_the_network_until_they_are_read(model):
    counted, passes = counting(model)
    result = Perception().process(Observation(view_of(STAR, RING).pixels), counted)
    for_the_answer = len(passes)
    assert for_the_answer <= 2
    assert len(result.objects) == 2
    for_the_objects = len(passes)
    assert for_the_objects > for_the_answer
    assert len(result.objects) == 2
    assert len(passes) == for_the_objects


def test_a_detectors_boxes_are_named_and_objects_are_still_sought_in_the_whole_frame(model):
    view = view_of(STAR, RING)
    result = Perception().process(Observation(view.pixels, boxes=view.boxes[::-1]), model)
    assert [each.label for each in result.answers] == ["blue ring", "red star"]
    assert result.answer == result.answers[0]

    without_boxes = Perception().process(Observation(view.pixels, boxes=[]), model)
    assert (without_boxes.answer, without_boxes.answers) == (NOTHING, [])
    assert tracks(without_boxes).keys() == tracks(result).keys() == {"red star", "blue ring"}


def test_smoothing_outvotes_one_frame_until_the_version_changes(model):
    perception = Perception()
    star, ring = view_of(STAR).pixels, view_of(RING).pixels
    for time in (0, 0.1, 0.2):
        perception.process(Observation(star, time), model, smoothing=1)
    result = perception.process(Observation(ring, 0.3), model, smoothing=1)
    assert (result.answer.label, result.answers[0].label) == ("red star", "blue ring")
    newer = model._replace(version=model.version + 1)
    assert perception.process(Observation(ring, 0.4), newer, 1).answer.label == "blue ring"


def test_without_a_model_nothing_is_seen():
    result = Perception().process(Observation(view_of(STAR).pixels), None)
    assert (result.answer, result.answers, result.objects) == (NOTHING, [NOTHING], [])
