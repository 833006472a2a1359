"""Small, turned and touching objects, and the live search, with the default backbone."""

import json
import time
from itertools import count, pairwise
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from ebll_ros.cli.app import app
from ebll_ros.engines.autotune.engine import REFERENCE, TunedEngine
from ebll_ros.engines.plans import Engine
from ebll_ros.evaluation.box_metrics import box_f1
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.evaluation.found_boxes import BoxFinder
from ebll_ros.images.drawn import object_name, paint_object
from ebll_ros.images.drawn_rooms import Room
from ebll_ros.images.frame import Region
from ebll_ros.images.windows import Pyramid
from ebll_ros.perception import decoder, evidence
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.perception.label_image import label_image
from ebll_ros.perception.main_object import classify_regions
from ebll_ros.perception.perception import Observation, Perception, Searching
from ebll_ros.perception.rechecks import Rechecks
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.perception.template_matching import Template
from ebll_ros.pretrained.box_network import BoxNetwork
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.store import Store

STAR, RING, TRIANGLE = range(3)
PASS_SECONDS, FRAME_SECONDS = 0.006, 1 / 30


@pytest.fixture(scope="module")
def model(room_store):
    store = Store(room_store)
    return Recognizer(store, store.open_live()[0], REFERENCE).model(AnswerSettings())


def scene(*objects, size=(640, 480), turn=0.0):
    """Each object is a number, a centre and a radius in pixels. Gives frame, truth and masks."""
    pixels = cv2.resize(Room(2).view([], np.random.default_rng(0)).pixels, size)
    masks = [paint_object(pixels, i, np.array(at), radius, turn, 1) for i, at, radius in objects]
    boxes = [Region(*cv2.boundingRect(mask.astype(np.uint8))) for mask in masks]
    return pixels, [(object_name(x[0]), box) for x, box in zip(objects, boxes, strict=True)], masks


def named(objects):
    return [(each.answer.label, each.region) for each in objects]


def detect(model, pixels):
    return Perception().process(Observation(pixels), model).objects


@pytest.mark.parametrize(
    ("size", "centre", "radius"),
    [
        ((320, 240), (250, 60), 13),
        ((3840, 2160), (900, 1700), 78),
        ((1920, 480), (1700, 300), 40),
        ((360, 800), (90, 700), 30),
    ],
)
def test_a_small_object_is_found_in_a_frame_of_any_shape(model, size, centre, radius):
    pixels, truth, _ = scene((RING, centre, radius), size=size)
    assert box_f1([(named(detect(model, pixels)), truth)]) == 1


def test_twins_that_touch_an_upturned_object_and_their_masks_in_the_dark(model):
    twins = [(RING, (150, 150), 50), (RING, (250, 150), 50)]
    pixels, truth, masks = scene(*twins, (TRIANGLE, (480, 330), 70), turn=np.pi)
    found = sorted(detect(model, pixels // 4), key=lambda each: each.region.x)
    assert box_f1([(named(found), truth)]) == 1
    triangle = label_image(found, 640, 480) == 3
    assert (triangle & masks[2]).sum() / (triangle | masks[2]).sum() > 0.65


@pytest.mark.parametrize("shape", [(1, 1), (2, 4000), (4000, 3)])
def test_a_degenerate_frame_has_no_objects(model, shape):
    assert detect(model, np.zeros((*shape, 3), np.uint8)) == []


def test_without_the_box_network_the_locator_searches(room_store, monkeypatch):
    for module in (decoder, evidence):
        monkeypatch.setattr(module, "pretrained_of", lambda model: None)
    store = Store(room_store)
    model = Recognizer(store, store.open_live()[0], REFERENCE).model(AnswerSettings())
    pixels, truth, _ = scene((STAR, (500, 120), 45))
    assert box_f1([(named(detect(model, pixels)), truth)]) == 1


class Camera(Engine):
    """Frames at 30 Hz, on a clock on which only the network's passes take time."""

    name = "counted"

    def __init__(self, model, monkeypatch, share=0.5):
        self._engine, self._model, self._share = model.engine, model._replace(engine=self), share
        self._perception, self._outputs = Perception(), {}
        self.frames = self.passes = 0
        monkeypatch.setattr(time, "perf_counter", lambda: self.passes * PASS_SECONDS)

    def run(self, images):
        self.passes += 1
        key = images.tobytes()
        if key not in self._outputs:
            self._outputs[key] = self._engine.run(images)
        return self._outputs[key]

    def show(self, pixels):
        """The objects, and how many passes they took beyond those for `classification`."""
        self.frames += 1
        observation = Observation(pixels, self.frames * FRAME_SECONDS)
        result = self._perception.process(observation, self._model, search_share=self._share)
        before = self.passes
        return result.objects, self.passes - before


def test_a_new_object_is_found_within_a_second_and_a_still_scene_then_costs_nothing(
    model, monkeypatch
):
    camera = Camera(model, monkeypatch)
    assert camera.show(scene()[0])[0] == []
    pixels, truth, _ = scene((RING, (570, 420), 20), (STAR, (100, 100), 60))
    for _ in range(30):
        found, passes = camera.show(pixels)
    assert passes == 0
    assert box_f1([(named(found), truth)]) == 1
    whole = dict(named(detect(model, pixels)))
    assert dict(named(found)) == {
        name: pytest.approx(box, abs=0.06 * box.width) for name, box in whole.items()
    }
    assert camera.show(scene()[0])[0] == []


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_the_search_of_a_changing_picture_keeps_to_its_share(model, monkeypatch, share):
    camera, empty = Camera(model, monkeypatch, share), scene()[0]
    camera.show(empty)
    passes = sum(camera.show(empty // (1 + frame % 2))[1] for frame in range(1, 61))
    assert passes * PASS_SECONDS == pytest.approx(share * 60 * FRAME_SECONDS, rel=0.15)


def test_an_engine_on_a_gpu_searches_every_frame_to_its_end(model, monkeypatch):
    camera = Camera(model, monkeypatch, 0.01)
    camera.name = "torch fp16 on the GPU"
    camera.show(scene()[0])
    pixels, truth, _ = scene((RING, (570, 420), 20))
    assert box_f1([(named(camera.show(pixels)[0]), truth)]) == 1


@pytest.mark.parametrize(("radius", "step"), [(60, 140), (25, 60)])
def test_an_object_that_moves_by_more_than_its_width_keeps_its_id(model, monkeypatch, radius, step):
    camera = Camera(model, monkeypatch)
    for frame in range(4):
        pixels, truth, _ = scene((RING, (90 + frame * step, 240), radius))
        found, _ = camera.show(pixels)
        assert box_f1([(named(found), truth)]) == 1
        assert found[0].track == 1


def test_detect_tracks_in_a_video_and_writes_masks(room_store, tmp_path):
    views = [scene((RING, (80 + 30 * x, 120), 40), size=(320, 240)) for x in range(2)]
    with av.open(tmp_path / "clip.mp4", "w") as video:
        stream = video.add_stream("mpeg4", rate=10, width=320, height=240, bit_rate=10**7)
        for pixels, _, _ in views:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        video.mux(stream.encode())
    Image.fromarray(views[0][0]).save(tmp_path / "photo.png")
    sources = [tmp_path / "clip.mp4", tmp_path / "photo.png"]
    arguments = ["detect", room_store, *sources, "--json", "--masks", tmp_path / "masks"]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    objects = [json.loads(line)["objects"] for line in result.stdout.splitlines()]
    assert [each.get("track") for (each,) in objects] == [1, 1, None]
    found, true = np.asarray(Image.open(tmp_path / "masks" / "000002_photo.png")), views[0][2][0]
    assert set(np.unique(found)) == {0, 1}
    assert (found & true).sum() / (found | true).sum() > 0.6


def test_objects_that_only_move_are_followed_without_the_network_and_others_are_not(model):
    def after(*objects, gap=FRAME_SECONDS, served=model):
        perception = Perception()
        first = perception.process(Observation(start), model, searching=Searching.ALWAYS)
        pixels, truth, _ = scene(*objects)
        no_network = served._replace(engine=SimpleNamespace(on_gpu=False))
        return first, perception.follow(Observation(pixels, gap), no_network), truth

    star, moved = (STAR, (150, 150), 40), (RING, (409, 294), 30)
    start = scene(star, (RING, (400, 300), 30))[0]
    first, (answer, objects), truth = after(star, moved)
    assert answer == first.answer and box_f1([(named(objects), truth)]) == 1
    shifts = {
        new.answer.label: (new.region.x - old.region.x, new.region.y - old.region.y)
        for old, new in zip(first.objects, objects, strict=True)
        if old.track == new.track
    }
    assert shifts[object_name(STAR)] == pytest.approx((0, 0), abs=1)
    assert shifts[object_name(RING)] == pytest.approx((9, -6), abs=1)
    assert after(star)[1] is None
    assert after(star, (TRIANGLE, *moved[1:]))[1] is None
    assert after(star, moved, gap=1)[1] is None
    stricter = LabelDecoder(model.decoder.model, AnswerSettings(strictness=0.9))
    assert after(star, moved, served=model._replace(decoder=stricter))[1] is None


@pytest.mark.parametrize("rate", [10, 30])
def test_followed_objects_are_rechecked_in_turns_that_leave_frames_to_the_search(rate):
    rechecks, named_at, done = Rechecks(), [0.0] * 3, []
    for now in np.arange(1, 4 * rate) / rate:
        templates = [Template(thing, None, at) for thing, at in enumerate(named_at)]
        done.append(rechecks.next(templates, now))
        if done[-1].renamed:
            named_at[done[-1].renamed.finding] = now
        assert now - min(named_at) < 1.5
    assert not any(one.is_due and other.is_due for one, other in pairwise(done))
    assert 6 <= sum(each.seeks_main for each in done) <= 10


def test_a_followed_frame_keeps_to_its_time_and_a_new_object_is_still_found(model, monkeypatch):
    camera, perception, passes = Camera(model, monkeypatch), Perception(), []
    served = model._replace(engine=camera)
    for frame in range(45):
        things = [(RING, (400 + frame, 300), 30), (STAR, (150, 150 + frame), 40)]
        pixels, truth, _ = scene(*things, *[(TRIANGLE, (560, 80), 25)] * (frame >= 10))
        observation, before = Observation(pixels, frame * FRAME_SECONDS), camera.passes
        assert bool(perception.follow(observation, served)) == (frame > 0)
        found = perception.process(observation, served, 0, 0.5, Searching.ALWAYS).objects
        passes.append(camera.passes - before)
    assert box_f1([(named(found), truth)]) == 1
    assert np.mean(passes[1:]) * PASS_SECONDS < 0.8 * FRAME_SECONDS


def test_a_clear_case_is_answered_without_an_outline_as_it_would_be_with_one(model, monkeypatch):
    def answers(pixels, decoder=model.decoder):
        outlined.clear()
        (region,) = classify_regions(Pyramid(pixels), [None], model.engine, decoder)
        early, is_early = region.early_answer(), not outlined
        exact = region.answer()
        assert early.known == exact.known and (not early.known or early.label == exact.label)
        return early.known, is_early

    outlined, outline_in = [], BoxNetwork.segment
    monkeypatch.setattr(BoxNetwork, "segment", lambda *x: outlined.append(1) or outline_in(*x))
    large, small = (scene((RING, (320, 240), radius))[0] for radius in (170, 50))
    assert answers(large) == (True, True)
    assert answers(scene()[0]) == (False, True)
    assert answers(small) == (True, False)
    lenient = LabelDecoder(model.decoder.model, AnswerSettings(strictness=0))
    assert answers(scene()[0], lenient) == (True, False)


def test_the_gates_second_search_of_a_picture_reuses_the_passes_of_its_first(
    room_store, monkeypatch
):
    store, passes, run = Store(room_store), [], TunedEngine.run
    monkeypatch.setattr(TunedEngine, "run", lambda self, x: passes.append(len(x)) or run(self, x))
    version, finder = store.open_live()[0], BoxFinder(Evaluator(store))
    pixels, truth, _ = scene((RING, (570, 420), 20))
    counts = []
    for strictness, name in ((0.5, "one"), (0.51, "one"), (0.5, "other")):
        passes.clear()
        found = finder.of(version.manifest, version.model, strictness)(name, pixels.copy)
        assert box_f1([([each[:2] for each in found], truth)]) == 1
        counts.append(sum(passes))
    assert counts[0] == counts[2] > 28 and counts[1] == 0


def test_an_empty_view_is_answered_at_once_until_something_large_comes_into_it(model, monkeypatch):
    def show(pixels):
        observation = Observation(pixels, next(frames) * FRAME_SECONDS)
        early = perception.follow(observation, served)
        result = perception.process(observation, served, 0, 0.5, Searching.ALWAYS)
        answer, objects = early or (result.answer, result.objects)
        assert answer.known == bool(objects)
        return bool(early), named(objects)

    served = model._replace(engine=Camera(model, monkeypatch))
    frames, perception, empty = count(), Perception(), scene()[0]
    assert [show(np.roll(empty, 2 * x, 1)) for x in range(3)] == [(False, []), *[(True, [])] * 2]
    large, truth, _ = scene((STAR, (320, 240), 150))
    is_early, found = show(large)
    assert not is_early and box_f1([(found, truth)]) == 1
    assert show(empty) == (False, [])
    small, truth, _ = scene((RING, (570, 420), 20))
    shown = [show(small) for _ in range(45)]
    assert all(is_early for is_early, _ in shown) and box_f1([(shown[-1][1], truth)]) == 1
