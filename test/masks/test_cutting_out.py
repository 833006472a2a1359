"""A lesson's cut-outs, with the default backbone and its box network."""

import shutil

import cv2
import numpy as np
import pytest
from lessons import room_frames
from PIL import Image
from typer.testing import CliRunner

from ebll_ros.cli.app import app
from ebll_ros.engines.autotune.engine import REFERENCE
from ebll_ros.evaluation.box_metrics import box_f1
from ebll_ros.images.drawn import object_name
from ebll_ros.images.drawn_rooms import WALL_DISTANCE, Placement, Room
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.images.preprocess import crop
from ebll_ros.jobs.job import Request
from ebll_ros.jobs.local import teach
from ebll_ros.masks.cutter import Cutter
from ebll_ros.masks.lesson import Scene
from ebll_ros.perception.perception import Observation, Perception
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.pretrained.shipped import pretrained_for
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.store import Store
from ebll_ros.store.version import pretrained_of


def loaded(path, **settings):
    store = Store(path)
    return Recognizer(store, store.open_live()[0], REFERENCE).model(AnswerSettings(**settings))


def found_in(path, pixels, **settings):
    objects = Perception().process(Observation(pixels), loaded(path, **settings)).objects
    return [(each.answer.label, each.region) for each in objects]


@pytest.fixture(scope="module")
def cutter(room_store):
    model = loaded(room_store)
    return Cutter(model.engine.run, 160, pretrained_of(model.decoder.model))


@pytest.fixture
def copy(room_store, tmp_path):
    return shutil.copytree(room_store, tmp_path / "store")


def test_the_box_network_serves_only_the_weights_that_it_was_fitted_on(room_store):
    model = loaded(room_store).decoder.model

    def with_trained(stage):
        changed = {name: 1.001 * each for name, each in model.parts[stage].items()}
        return pretrained_for(model.architecture, {**model.parts, stage: changed})

    assert with_trained("network.6")
    assert not with_trained("network.2")


def test_the_arm_that_holds_an_object_is_not_cut_out_with_it(cutter):
    rng, scenes, arms, objects = np.random.default_rng(0), [], [], []
    for _ in range(6):
        view = Room(0).holding(2, rng)
        x, y, width, height = view.boxes[0]
        hand, elbow = (x + width // 2, y + height - 20), (int(rng.integers(300, 640)), 560)
        own = view.depth < WALL_DISTANCE
        arm = (cv2.line(np.zeros(own.shape, np.uint8), hand, elbow, 1, 90) > 0) & ~own
        view.pixels[arm] = 205, 150, 120
        scenes.append(Scene(view.pixels))
        arms.append(arm)
        objects.append(own)
    masked, _ = cutter.mask(1, scenes)
    masks = np.stack([cv2.resize(x.astype(np.uint8), (640, 480)) for x in masked.masks])
    assert masks[np.stack(objects)].mean() > 0.8
    assert masks[np.stack(arms)].mean() < 0.15


def test_only_the_photo_of_something_else_is_a_poor_cut_out(cutter):
    scenes = [Scene(each.pixels) for each in room_frames([1], 6)]
    assert cutter.poor_cutouts(cutter.mask(1, scenes).frames) == []
    scenes[2] = Scene(Room(4).view([], np.random.default_rng(0)).pixels)
    assert cutter.poor_cutouts(cutter.mask(1, scenes).frames) == [2]


def test_an_object_that_was_taught_from_tight_crops_is_found_across_a_room(copy):
    rng, frames = np.random.default_rng(0), []
    for index in range(8):
        view = Room(0).holding(4, rng)
        box = view.boxes[0]._replace(height=view.boxes[0].height + 12 * index)
        frames.append(Frame(crop(view.pixels, box), "crop", Annotation(object_name(4))))
    teach(Store(copy), Request("crops", frames, quick_only=True), {})
    assert 4 not in loaded(copy).decoder.model.memory.in_scenes
    view = Room(3).view([Placement(4, (0.4, -0.3, 1.5))], rng)
    assert box_f1([(found_in(copy, view.pixels), [(object_name(4), view.boxes[0])])]) == 1


def test_a_background_lesson_takes_the_box_off_a_small_look_alike_and_spares_the_object(copy):
    rng = np.random.default_rng(0)

    def with_green_ring(*others):
        view = Room(3).view([Placement(1, (0.5, 0.3, 1.6)), *others], rng)
        is_ring = view.depth == np.float32(1.6)
        view.pixels[is_ring] = view.pixels[is_ring][:, [1, 2, 0]]
        return view

    both = with_green_ring(Placement(1, (-0.4, 0, 1.4)))
    assert len(found_in(copy, both.pixels)) == 2
    nothing = Annotation(background=True)
    frames = [Frame(with_green_ring().pixels, "scenery", nothing) for _ in range(4)]
    teach(Store(copy), Request("scenery", frames, quick_only=True), {})
    assert box_f1([(found_in(copy, both.pixels), [(object_name(1), both.boxes[1])])]) == 1


def write_lesson(folder, frames):
    (folder / "a.b c").mkdir(parents=True)
    for index, pixels in enumerate(frames):
        Image.fromarray(pixels).save(folder / "a.b c" / f"{index}.jpg")
    return folder


def test_teach_draws_the_cut_outs_and_overwrites_nothing(copy, tmp_path):
    photos = write_lesson(tmp_path / "photos", [each.pixels for each in room_frames([3], 4)])
    command = ["teach", copy, photos, "--task=t", "--quick-only", "--draw", tmp_path / "out"]
    assert CliRunner().invoke(app, list(map(str, command))).exit_code == 0
    first, *_ = sorted((tmp_path / "out" / "quick").iterdir())
    assert first.name.startswith("a_b_c_0_jpg_")
    drawn = np.asarray(Image.open(first))
    assert drawn[158:178, 214:234].mean() > 2 * drawn[:40].mean()
    assert "needs a new or empty folder" in str(
        CliRunner().invoke(app, list(map(str, command))).exception
    )


@pytest.mark.slow
def test_training_names_the_photo_that_it_leaves_out(copy, tmp_path):
    frames = [each.pixels for each in room_frames([3], 8)]
    frames[2] = Room(4).view([], np.random.default_rng(0)).pixels
    photos = write_lesson(tmp_path / "photos", frames)
    command = ["teach", copy, photos, "--task=t", "--method=frozen", "--draw", tmp_path / "out"]
    result = CliRunner().invoke(app, [*map(str, command), "--json"], catch_exceptions=False)
    assert "unlike those of the other frames: 2.jpg." in result.stdout
    assert len(list((tmp_path / "out" / "trained").iterdir())) == 8
