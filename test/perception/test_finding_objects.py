"""From lessons in one drawn room to boxes in others, with the pretrained networks."""

import json
import shutil
from contextlib import closing

import numpy as np
import pytest
from lessons import room_frames
from PIL import Image
from typer.testing import CliRunner

from ebll_ros.cli.app import app
from ebll_ros.engines.autotune.engine import REFERENCE
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.box_metrics import box_f1
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.evaluation.version_reports import stored_report
from ebll_ros.images.drawn import object_name
from ebll_ros.images.drawn_rooms import Room
from ebll_ros.images.frame import ELSEWHERE, Annotation, Frame, Region
from ebll_ros.jobs.job import Request, State
from ebll_ros.jobs.local import teach
from ebll_ros.masks.advice import NO_OBJECT
from ebll_ros.perception.onnx_export import export_onnx
from ebll_ros.perception.perception import Observation, Perception
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.readout.readout import OBJECT, PICTURE
from ebll_ros.registry import candidates, quick_objects
from ebll_ros.registry.quick_objects import QuickObjectLearner
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.archive import export_archive
from ebll_ros.store.label_parts import label_of
from ebll_ros.store.spool import spools
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer

FAST = {"views": 1, "fit_encoder": False, "training_threads": 1, "training_cpu_share": 1}


class Eyes:
    def __init__(self, path):
        self.store = Store(path)
        self.version = self.store.open_live()[0]
        self._model = Recognizer(self.store, self.version, REFERENCE).model(AnswerSettings())
        self.rng = np.random.default_rng(5)

    def look(self, pixels, region=None):
        return Perception().process(Observation(pixels, region=region), self._model)

    def names(self, thing, rooms=range(1, 9)):
        """What `classification` says of the object in each room. None is an empty room."""
        views = (
            Room(each).view([], self.rng) if thing is None else Room(each).holding(thing, self.rng)
            for each in rooms
        )
        answers = [self.look(view.pixels).answer for view in views]
        return [answer.label if answer.known else "" for answer in answers]

    def f1(self, things, rooms=range(1, 5)):
        frames = []
        for room in rooms:
            view = Room(room).side_by_side(things, self.rng)
            found = self.look(view.pixels).objects
            truth = list(zip(map(object_name, things), view.boxes, strict=True))
            frames.append(([(each.answer.label, each.region) for each in found], truth))
        return box_f1(frames)


def taught(path, frames, quick_only=True, **values):
    status = teach(Store(path), Request("more", frames, quick_only=quick_only), FAST | values)
    assert status.state == State.SUCCEEDED, status.message
    return status


@pytest.fixture
def copy(room_store, tmp_path):
    return shutil.copytree(room_store, tmp_path / "store")


@pytest.fixture(scope="module")
def trained(room_store, tmp_path_factory):
    """After objects 3 and 4 have been trained on too, with the segmenter."""
    path = shutil.copytree(room_store, tmp_path_factory.mktemp("trained") / "store")
    status = taught(path, room_frames((3, 4)), quick_only=False)
    assert status.trained_version
    assert not [each for each in status.warnings if "segmenter" in each or "looks like" in each]
    return path


def test_a_quick_version_names_objects_in_other_rooms_and_not_its_own_empty_one(room_store):
    eyes = Eyes(room_store)
    assert sum(eyes.names(thing).count(object_name(thing)) for thing in range(3)) >= 20
    assert eyes.names(None, [0, 0, 0]) == [""] * 3


def test_a_trained_version_finds_its_objects_among_others_and_keeps_the_old(trained):
    eyes = Eyes(trained)
    assert sum(eyes.names(thing).count(object_name(thing)) for thing in range(5)) >= 36
    assert eyes.f1((3, 4)) > 0.85
    assert eyes.names(None, range(9)) == [""] * 9


def test_training_gives_objects_an_adapter_and_whole_scenes_none(trained, room_store):
    before, after = (Eyes(each).version.model for each in (room_store, trained))
    units = after.adapter(OBJECT).units
    assert after.readout(OBJECT).last_stage_width == before.readout(OBJECT).last_stage_width == 960
    assert units == 24 and PICTURE.adapter_part not in after.parts
    assert sorted(after.readout(OBJECT).moments) == [4, 5]


def test_boxes_in_a_region_are_in_the_frames_pixels(trained):
    eyes = Eyes(trained)
    view = Room(3).side_by_side((3,), eyes.rng)
    x, y, width, height = view.boxes[0]
    found = eyes.look(view.pixels, Region(x - 60, y - 40, width + 120, height + 80))
    boxes = [(each.answer.label, each.region) for each in found.objects]
    assert box_f1([(boxes, [(object_name(3), view.boxes[0])])]) == 1


def test_the_report_scores_new_places_and_only_holdout_pictures_are_kept(trained):
    eyes = Eyes(trained)
    pasted = [each for each in eyes.version.manifest.holdout if ELSEWHERE in each.condition]
    assert stored_report(eyes.version).new_places.count == len(pasted) == 4
    assert not list(eyes.store.spool.iterdir())
    pictures = {
        x.name for x in trained.glob("blobs/*") if x.read_bytes()[:2] in (b"\x89P", b"\xff\xd8")
    }
    assert pictures == {each.image for each in eyes.version.manifest.holdout}


def test_after_a_restart_a_hurried_gate_answers_the_holdout_with_no_pass_of_the_network(copy):
    store, settings = Store(copy), AnswerSettings()
    version = store.open_live()[0]
    frames = [each.image for each in version.manifest.holdout]
    before = Evaluator(store)
    answers = before.answers(version.model, settings, store.blobs, frames)
    before.cache(version.model).save(frames)

    after, passes = Evaluator(store), []
    again = after.answers(
        version.model, settings, store.blobs, frames, lambda *x: passes.append(x), exact=False
    )
    assert not passes and any(each.known for each in answers)
    assert [(x.label, x.known) for x in again] == [(x.label, x.known) for x in answers]
    after.answers(version.model, settings, store.blobs, frames, lambda *x: passes.append(x))
    assert len(passes) == len(frames)


def test_forgetting_removes_all_that_was_kept_of_a_label(trained, tmp_path):
    path = shutil.copytree(trained, tmp_path / "store")
    before = Eyes(path).version.manifest
    label = before.catalog.label_id(object_name(3))
    with closing(Writer(Store(path))) as writer:
        ModelRegistry(writer, {}).forget(object_name(3))
    eyes = Eyes(path)
    memory = eyes.version.model.memory
    assert label not in {*memory.cells, *memory.in_scenes, *memory.object_labels}
    assert before.objects.cells[label] not in eyes.version.manifest.blobs()
    assert label not in map(label_of, eyes.version.manifest.parts)
    assert label not in {each.label for each in eyes.version.manifest.holdout}
    assert object_name(3) not in eyes.names(3)
    assert eyes.names(4).count(object_name(4)) >= 7


@pytest.mark.slow
def test_an_import_renumbers_the_objects(trained, taught_store, tmp_path):
    export_archive(Eyes(trained).version, tmp_path / "robot.ebll")
    path = shutil.copytree(taught_store, tmp_path / "store")
    with closing(Writer(Store(path))) as writer:
        registry = ModelRegistry(writer, {})
        registry.rename(object_name(0), "another name")
        registry.import_model(tmp_path / "robot.ebll")
    assert Eyes(path).version.model.catalog.labels != Eyes(trained).version.model.catalog.labels
    assert Eyes(path).f1((3, 4), [1]) == Eyes(trained).f1((3, 4), [1]) > 0
    assert Eyes(path).names(0) == Eyes(trained).names(0)


def test_a_lesson_with_no_object_says_so_and_gets_no_box(copy):
    rng = np.random.default_rng(0)
    walls = [rng.integers(148, 153, (120, 160, 3), np.uint8) for _ in range(10)]
    status = taught(copy, [Frame(each, "wall", Annotation("wall")) for each in walls])
    assert f"'wall': {NO_OBJECT}" in status.warnings
    result = Eyes(copy).look(walls[0])
    assert (result.answer.label, result.answer.known) == ("wall", True)
    assert result.objects == []


@pytest.mark.slow
def test_a_background_lesson_may_come_first_and_the_last_label_may_be_forgotten(copy):
    with closing(Writer(Store(copy))) as writer:
        for thing in range(3):
            ModelRegistry(writer, {}).forget(object_name(thing))
    rng, nothing = np.random.default_rng(0), Annotation(background=True)
    empty = [Frame(Room(0).view([], rng).pixels, "empty", nothing) for _ in range(5)]
    assert taught(copy, empty, False, segmenter="").trained_version
    assert Eyes(copy).version.manifest.locator is None
    taught(copy, room_frames([3]))
    assert Eyes(copy).names(3).count(object_name(3)) >= 6
    assert Eyes(copy).names(None, [0, 0]) == ["", ""]


def test_the_look_alike_warning_follows_the_object_and_not_the_room(copy):
    assert not [x for x in taught(copy, room_frames([6])).warnings if "looks like" in x]
    twin = [Frame(x.pixels, "twin", Annotation("twin")) for x in room_frames([0], room=4)]
    warnings = teach(Store(copy), Request("twin", twin, quick_only=True), {}).warnings
    assert any("'twin' looks like 'red star'" in each for each in warnings)


def test_a_region_teaches_an_object_that_is_not_in_the_middle(copy):
    rng, frames = np.random.default_rng(0), []
    for _ in range(10):
        view = Room(0).side_by_side((6, 9), rng)
        frames.append(Frame(view.pixels, "boxed", Annotation(object_name(6), region=view.boxes[0])))
    taught(copy, frames)
    eyes = Eyes(copy)
    assert eyes.look(view.pixels, view.boxes[0]).answer.label == object_name(6)
    assert eyes.f1((6,)) > 0.5
    assert object_name(6) not in eyes.names(9)


def test_a_live_lesson_gives_the_same_version_whether_or_not_the_manager_worked_ahead(
    copy, tmp_path, monkeypatch
):
    def version(path, ahead):
        def frames():
            for index, frame in enumerate(room_frames([3], 15)):
                if ahead and index == 12:
                    learner.work_ahead(store.open_live()[0].model, *spools(store))
                    monkeypatch.delattr(quick_objects, "learn_objects")
                yield frame

        store = Store(path)
        learner = QuickObjectLearner(Evaluator(store))
        monkeypatch.setattr(candidates, "QuickObjectLearner", lambda evaluator: learner)
        request = Request("live", frames(), quick_only=True, video=True, wanted=15)
        assert teach(store, request, FAST).state == State.SUCCEEDED
        manifest = store.open_live()[0].manifest
        return manifest.locator, [each.objects for each in manifest.lessons.values()]

    other = shutil.copytree(copy, tmp_path / "other")
    assert version(copy, False) == version(other, True)
    assert Eyes(other).names(3).count(object_name(3)) >= 6
    assert Eyes(other).names(0).count(object_name(0)) >= 6


@pytest.fixture(scope="module")
def trained_without_segmenter(room_store, tmp_path_factory):
    """The store's path and the job's status, after objects 5 and 6 have been trained on."""
    path = shutil.copytree(room_store, tmp_path_factory.mktemp("rough") / "store")
    empty = tmp_path_factory.mktemp("segmenter")
    return path, taught(path, room_frames((5, 6)), quick_only=False, segmenter=str(empty))


@pytest.mark.slow
def test_without_its_segmenter_a_lesson_still_trains_and_says_what_to_do(trained_without_segmenter):
    path, status = trained_without_segmenter
    assert status.trained_version
    assert any("Cannot get the segmenter" in x and "Rough masks" in x for x in status.warnings)
    assert Eyes(path).names(5).count(object_name(5)) >= 6


@pytest.mark.slow
def test_the_frozen_method_learns_objects_too(copy):
    status = taught(copy, room_frames([3]), quick_only=False, segmenter="", method="frozen")
    assert status.trained_version
    assert Eyes(copy).names(3).count(object_name(3)) >= 6


@pytest.mark.slow
def test_a_merge_of_two_trained_stores_finds_the_objects_of_both(
    trained, trained_without_segmenter, tmp_path
):
    ours = shutil.copytree(trained, tmp_path / "ours")
    theirs, _ = trained_without_segmenter
    for path in (ours, theirs):
        assert Eyes(path).version.model.adapter(OBJECT).units
    result = CliRunner().invoke(app, ["merge", str(ours), str(theirs)], catch_exceptions=False)
    assert "Merged 2 labels" in result.stdout
    eyes = Eyes(ours)
    # Each scene has one object of each store, and a box counts only with the right name.
    assert eyes.f1((3, 5)) > 0.85
    assert eyes.f1((4, 6)) > 0.85


def ebll(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_detect_and_classify_print_json_and_detect_draws(trained, tmp_path):
    view = Room(2).side_by_side((3, 4), np.random.default_rng(1))
    Image.fromarray(view.pixels).save(photo := tmp_path / "a b.png")
    (line,) = ebll("detect", trained, photo, "--json", "--draw", tmp_path / "drawn")
    assert line["source"] == str(photo)
    found = [(each["label"], Region(*each["box"])) for each in line["objects"]]
    assert box_f1([(found, list(zip(map(object_name, (3, 4)), view.boxes, strict=True)))]) == 1
    assert all(0.5 < each["score"] <= 1 for each in line["objects"])
    drawn = np.asarray(Image.open(tmp_path / "drawn" / "000000_a_b.jpg")).astype(int)
    assert (np.abs(drawn - view.pixels).max(2) > 60).sum() > 1000

    (line,) = ebll("classify", trained, photo, "--json")
    assert line["label"] in dict(found)
    assert line["known"] == (line["familiarity"] >= 0.5)
    scores = [line["score"], *(each["score"] for each in line["runners_up"])]
    assert len(scores) == 5
    assert scores == sorted(scores, reverse=True)


@pytest.mark.slow
def test_the_benchmark_scores_a_data_set_and_goes_on_from_its_stores(trained, tmp_path):
    data, rng, boxes = tmp_path / "rooms", np.random.default_rng(2), {}
    for part, room in (("train", 0), ("elsewhere", 5)):
        for index, frame in enumerate(room_frames((3, 4), 4, room)):
            (folder := data / part / frame.annotation.label).mkdir(parents=True, exist_ok=True)
            Image.fromarray(frame.pixels).save(folder / f"{index}.jpg")
    for part, things in (("empty", ()), ("scenes", (3, 4))):
        (data / part).mkdir()
        view = Room(2).side_by_side(things, rng)
        Image.fromarray(view.pixels).save(data / part / "0.jpg")
    boxes["0.jpg"] = [{"label": object_name(3), "box": view.boxes[0]}]
    (data / "scenes" / "boxes.json").write_text(json.dumps(boxes), encoding="utf-8-sig")
    for name in ("trained", "quick", "live"):
        shutil.copytree(trained, tmp_path / "work" / "rooms" / name)
    options = [
        "--lessons=1",
        "--work",
        tmp_path / "work",
        "--set=segmenter=",
        "--set=method=frozen",
    ]
    (first,) = ebll("bench", "detection", data, *options, "--json")
    figures = first["rooms"]
    assert (figures["elsewhere_right"], figures["empty_named"]) == (1, 0)
    assert figures["scenes_box_f1"] == pytest.approx(2 / 3, abs=1e-3)
    versions = Store(tmp_path / "work" / "rooms" / "trained").numbers()
    assert ebll("bench", "detection", data, *options, "--json") == [first]
    assert Store(tmp_path / "work" / "rooms" / "trained").numbers() == versions


def test_a_store_that_was_taught_among_scenery_is_not_exported_as_onnx(room_store, tmp_path):
    store = Store(room_store)
    with pytest.raises(EbllError, match="would name the place and not the object"):
        export_onnx(store, store.open_live()[0], tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
