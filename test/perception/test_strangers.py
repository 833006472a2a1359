"""Strangers get no name, and a wrong name can be taken away, with the default backbone."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from lessons import room_frames
from PIL import Image
from typer.testing import CliRunner

from ebll_ros.cli.app import app
from ebll_ros.engines.autotune.engine import REFERENCE
from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import object_name
from ebll_ros.images.drawn_rooms import Placement, Room
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.jobs.job import Code, Request, State
from ebll_ros.jobs.local import teach
from ebll_ros.perception.perception import Observation, Perception, Searching
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer

STAR, RING = Placement(0, (-0.14, 0.03, 0.5)), Placement(1, (0.17, -0.02, 0.55))


@pytest.fixture
def store(room_store, tmp_path):
    return Store(shutil.copytree(room_store, tmp_path / "store"))


def model_of(store, **settings):
    return Recognizer(store, store.open_live()[0], REFERENCE).model(AnswerSettings(**settings))


def view_of(*placements, seed=0):
    return Room(2).view(list(placements), np.random.default_rng(seed))


def with_look_alike(seed=0):
    """The red star, and to its right an orange one that is taken for it."""
    view = view_of(STAR, STAR._replace(centre=(0.26, -0.02, 0.65)), seed=seed)
    x, y, width, height = view.boxes[1]
    part = view.pixels[y : y + height, x : x + width]
    is_red = part[..., 0] > part[..., 1].astype(int) + 80
    part[..., 1][is_red] += 70
    return view


def names(model, pixels):
    """From left to right."""
    objects = Perception().process(Observation(pixels), model).objects
    return [each.answer.label for each in sorted(objects, key=lambda each: each.region.x)]


def learn(store, frames):
    return teach(store, Request("more", frames, quick_only=True), {})


def ebll(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_the_answer_is_always_one_of_the_objects_and_strangers_get_no_name(store):
    model = model_of(store)
    far = RING._replace(centre=(0.9, 0.5, 2.2))
    for placements, expected in (
        ([far], {"blue ring"}),
        ([STAR, RING], {"red star", "blue ring"}),
        ([STAR._replace(number=3), RING._replace(number=4)], set()),
    ):
        observation = Observation(view_of(*placements).pixels)
        result = Perception().process(observation, model, searching=Searching.IF_UNKNOWN)
        assert {each.answer.label for each in result.objects} == expected
        assert result.answer.label in expected if expected else not result.answer.known


def test_a_followed_object_is_held_to_the_strictness_and_is_gone_once_it_is_forgotten(store):
    camera, pixels = Perception(), view_of(STAR).pixels

    def see(time, model):
        result = camera.process(Observation(pixels, time), model, searching=Searching.ALWAYS)
        return result.answer.known, len(result.objects)

    assert see(0, model_of(store)) == (True, 1)
    assert see(0.1, model_of(store, strictness=1)) == (False, 0)
    with closing(Writer(store)) as writer:
        ModelRegistry(writer, {}).forget("red star")
    assert see(0.2, model_of(store)) == (False, 0)


def test_a_rejected_look_alike_loses_the_name_and_can_still_be_taught(store, tmp_path):
    view, later = with_look_alike(), with_look_alike(seed=1).pixels
    assert names(model_of(store), later) == ["red star", "red star"]
    Image.fromarray(view.pixels).save(photo := tmp_path / "wrong.png")
    said = ebll("reject", store.path, photo, "--label", "red star", "--region", *view.boxes[1])
    assert said.startswith("This is not 'red star'. No clear harm.")
    assert names(model_of(store), later) == ["red star"]

    lesson = (with_look_alike(seed) for seed in range(2, 8))
    frames = [Frame(x.pixels, "", Annotation("orange star", region=x.boxes[1])) for x in lesson]
    assert learn(store, frames).state == State.SUCCEEDED
    assert names(model_of(store), later) == ["red star", "orange star"]


def test_rejecting_what_has_no_name_changes_nothing(store):
    with closing(Writer(store)) as writer:
        registry, live = ModelRegistry(writer, {}), writer.pointer.live
        with pytest.raises(EbllError, match="Nothing there is taken for a taught object"):
            registry.reject([Frame(view_of().pixels, "empty")])
        assert writer.pointer.live == live


def test_the_gate_and_the_report_use_the_kept_scenes(store, tmp_path):
    view = view_of(STAR, RING)
    Image.fromarray(view.pixels).save(tmp_path / "hall.png")
    boxes = [{"label": object_name(i), "box": box} for i, box in enumerate(view.boxes)]
    (tmp_path / "boxes.json").write_text(json.dumps({"hall.png": boxes}))
    assert "cannot know" in ebll("report", store.path)
    assert ebll("scenes", store.path, "--add", tmp_path) == "hall.png\n"
    assert "In 1 kept scene, 2 of 2 objects are found" in ebll("report", store.path)
    scores = json.loads(ebll("report", store.path, "--data", tmp_path / "boxes.json", "--json"))[
        "boxes"
    ]
    assert [scores[name] for name in ("precision", "recall", "f1", "ap50")] == [1, 1, 1, 1]

    with closing(Writer(store)) as writer:
        wrong = Frame(view.pixels, "hall", Annotation(region=view.boxes[1]))
        decision = ModelRegistry(writer, {}).reject([wrong])
    assert not decision.accepted and "It no longer finds 'blue ring'." in decision.reason


@pytest.mark.slow
def test_a_background_lesson_costs_no_object_that_is_in_it_or_is_taught_later(store):
    nothing = Annotation(background=True)
    for thing, code in ((0, Code.REFUSED), (3, Code.NONE)):
        status = learn(store, [replace(x, annotation=nothing) for x in room_frames([thing])])
        assert status.error_code == code
    assert learn(store, room_frames([3])).state == State.SUCCEEDED
    both = view_of(STAR, RING._replace(number=3)).pixels
    assert names(model_of(store), both) == ["red star", object_name(3)]
