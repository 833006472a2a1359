import json
import shutil
from concurrent.futures import wait
from contextlib import closing

import lessons
import numpy as np
import pytest
import toy
from lessons import features, pictures, room_frames, untaught
from PIL import Image
from typer.testing import CliRunner

from ebll_ros.cli.app import app
from ebll_ros.engines.autotune.engine import REFERENCE
from ebll_ros.engines.export import export_graph
from ebll_ros.engines.graph import save_graph
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.box_metrics import box_f1
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.evaluation.version_reports import stored_report
from ebll_ros.images.drawn import object_name
from ebll_ros.images.drawn_rooms import Room
from ebll_ros.images.frame import Region
from ebll_ros.jobs.job import Request, State
from ebll_ros.jobs.local import teach
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.progress import silent
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.scores import Scorer
from ebll_ros.registry.merging import transfer
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.archive import export_archive
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer


@pytest.fixture
def merge(monkeypatch):
    """Toy trainings turn every feature, and the real exporter cannot rebuild the toy network."""
    monkeypatch.setattr(transfer, "_LEAST_RESEMBLANCE", 0)

    def merged(ours, theirs, *choices, path=None):
        toy.cache_graph(ours.store, theirs.live().model)
        return ours.registry.merge(path or theirs.store.path, choices)

    return merged


@pytest.fixture
def ours(robot):
    robot.teach("kitchen", {"cup": 1, "bowl": 2})
    robot.teach("desk", {"pen": 3})
    return robot


def other(new_robot, things, task="hall"):
    robot = new_robot("other")
    robot.teach(task, things)
    return robot


@pytest.mark.parametrize("as_export", [False, True])
def test_stores_that_trained_apart_give_their_union(ours, new_robot, merge, tmp_path, as_export):
    theirs, path = other(new_robot, {"key": 4, "pen": 3}), tmp_path / "other.ebll"
    export_archive(theirs.live(), path)
    before = ours.live().manifest
    decision = merge(ours, theirs, "pen=join", path=path if as_export else None)
    assert decision.live and "One label now: 'pen'" in decision.reason
    assert toy.answers(ours.store, [1, 2, 3, 4]) == ["cup", "bowl", "pen", "key"]
    assert ours.frames() == {"cup": 8, "bowl": 8, "pen": 16, "key": 8}
    after = ours.live().manifest
    assert (after.origin.kind, after.parts["network.1"]) == ("merge", before.parts["network.1"])
    assert after.catalog.tasks[3].labels == (3, 4)
    assert ours.live().model.parts["head.3"]["labels"].tolist() == [4, 3]
    assert stored_report(ours.live()).count == (6 if as_export else 10)
    ours.registry.rollback()
    assert "key" not in ours.frames()


def test_on_one_network_the_statistics_add_exactly_and_only_once(new_robot, merge):
    ours, theirs, both = (new_robot(name) for name in ("ours", "theirs", "both"))
    for robot in (ours, both):
        robot.teach("kitchen", {"cup": 1}, quick_only=True)
    for robot in (theirs, both):
        robot.teach("hall", {"key": 4, "": 9}, quick_only=True)
    merge(ours, theirs)
    merged, taught_both = (each.live().model.statistics for each in (ours, both))
    np.testing.assert_allclose(merged.means, taught_both.means, rtol=1e-5)
    np.testing.assert_allclose(merged.scatter, taught_both.scatter, atol=0.05)
    with pytest.raises(EbllError, match="no label that this store lacks"):
        merge(ours, theirs)


def test_a_lesson_counts_once_however_it_arrives(ours, new_robot, merge, tmp_path):
    export_archive(ours.live(), tmp_path / "ancestor.ebll", with_holdout=True)
    theirs = new_robot("theirs")
    toy.cache_graph(theirs.store, ours.live().model)
    theirs.registry.import_model(tmp_path / "ancestor.ebll")
    theirs.registry.rename("cup", "mug")
    ours.teach("kitchen", {"cup": 1}, count=5)
    theirs.teach("kitchen", {"mug": 1}, count=15)
    assert merge(ours, theirs).accepted
    assert ours.frames() == {"cup": 8 + 4 + 12, "bowl": 8, "pen": 8}
    with pytest.raises(EbllError, match="no new lesson"):
        merge(ours, theirs)


def test_a_merge_ends_though_versions_keep_being_committed(ours, new_robot, merge):
    theirs, renames = other(new_robot, {"key": 4}), []
    toy.cache_graph(ours.store, theirs.live().model)

    def overtake(stage, done, total):
        if done:
            return
        name = ours.live().manifest.catalog.labels[1]
        assert len(renames) < 50
        renames.append(ours.manager.submit(ours.registry.rename, name, f"{name}s"))
        wait(renames[-1:], 0.1)

    assert ours.registry.merge(theirs.store.path, (), overtake).accepted
    wait(renames)
    assert toy.answers(ours.store, [4]) == ["key"]


def test_another_pixel_range_is_the_users_choice(ours, new_robot, merge):
    theirs = new_robot("theirs", pixel_range=[0, 4095])
    theirs.teach("hall", {"key": 4})
    with pytest.raises(EbllError, match=r"pixel_range is \[0, 4095\]"):
        merge(ours, theirs)
    merge(ours, theirs, "pixel_range=theirs")
    assert ours.store.pixel_range() == (0, 4095)


def test_one_object_under_one_name_becomes_one_label_unasked(new_robot, merge):
    ours, theirs = new_robot("ours"), new_robot("theirs")
    ours.teach("kitchen", {"cup": 1, "bowl": 2}, quick_only=True)
    theirs.teach("hall", {"cup": 1}, count=20, quick_only=True)
    assert merge(ours, theirs).live and ours.frames() == {"cup": 24, "bowl": 8}


@pytest.mark.parametrize(
    ("choice", "answers"),
    [("ours", {3: "pen"}), ("pen=theirs", {7: "pen"}), ("both", {3: "pen", 7: "pen (2)"})],
)
def test_a_name_for_two_objects_is_the_users_choice(ours, new_robot, merge, choice, answers):
    theirs = other(new_robot, {"key": 4, "pen": 7})
    with pytest.raises(EbllError, match=r"Nothing was merged.*'pen' \(theirs looks"):
        merge(ours, theirs)
    assert ours.store.pointer().newest == 5
    assert merge(ours, theirs, choice).live
    assert toy.answers(ours.store, [4, *answers]) == ["key", *answers.values()]
    assert ours.frames()["pen"] == 8


@pytest.mark.slow
def test_the_gate_refuses_a_merge_that_loses_an_object(new_robot, merge):
    ours, theirs = new_robot("ours"), new_robot("theirs")
    ours.teach("kitchen", {"cup": 1, "bowl": 2}, count=25)
    theirs.teach("kitchen", {"cup": 2, "bowl": 1}, count=200)
    with pytest.raises(EbllError, match="theirs looks more like our 'bowl'"):
        merge(ours, theirs)
    decision = merge(ours, theirs, "join")
    assert not decision.accepted and toy.answers(ours.store, [1]) == ["cup"]
    with pytest.raises(EbllError, match=r"Version 4 is refused.*no longer recognises"):
        decision.outcome()


def test_a_job_in_progress_goes_on_after_a_merge(ours, new_robot, merge):
    ours.scheduler.training_queue.paused.set()
    job = ours.start("shelf", {"book": 5}, State.PAUSED)
    merge(ours, other(new_robot, {"key": 4}))
    ours.finish()
    assert job.status.trained_version
    assert toy.answers(ours.store, [1, 4, 5]) == ["cup", "key", "book"]


def test_an_empty_store_takes_the_others_network(new_robot, ours, merge):
    empty = new_robot("empty")
    assert merge(empty, ours).live
    assert empty.live().manifest.parts == ours.live().manifest.parts


def test_what_cannot_merge_is_refused_with_the_reason(ours, new_robot, tmp_path):
    theirs = other(new_robot, {"key": 4})
    toy.cache_graph(ours.store, theirs.live().model)
    version = theirs.live()
    larger = version.manifest.architecture.model_copy(update={"image_size": 64})
    version.manifest = version.manifest.model_copy(update={"architecture": larger})
    export_archive(version, tmp_path / "larger.ebll")
    ours.registry.tidy()
    blobs = set(ours.store.blobs.folder.iterdir())
    for path, choices, cause in (
        (tmp_path / "larger.ebll", [], "its image_size is 64, and this store's is 32"),
        (theirs.store.path, [], "started from different weights"),
        (ours.store.path, [], "this store itself"),
        (new_robot("empty").store.path, [], "no label|different weights"),
        (tmp_path, [], "There is no store"),
        (tmp_path / "absent", [], "There is no file"),
        (theirs.store.path, ["mine"], "Unknown choice 'mine'"),
    ):
        with pytest.raises(EbllError, match=cause):
            ours.registry.merge(path, choices)
    assert set(ours.store.blobs.folder.iterdir()) == blobs


@pytest.mark.slow
def test_their_labels_get_their_true_means_in_our_adapters_units(tmp_path):
    store = Store(tmp_path / "store")
    ours, theirs = (
        lessons.taught(untaught(), "task", things, tmp_path) for things in ([0, 1], [2, 3])
    )
    for model in (ours, theirs):
        save_graph(store, model, export_graph(model))
    moved = transfer.on_our_network(theirs, ours, Evaluator(store), [], silent)
    seen = features(ours, pictures(2) + pictures(3)).embedding.numpy()
    units = ours.readout(PICTURE).unit_columns
    assert units.stop > units.start
    true = seen.reshape(2, 12, -1).mean(1)[:, units]
    assert np.linalg.norm(moved.statistics.means[:, units] - true) < 0.25 * np.linalg.norm(true)
    union = ours.statistics + moved.statistics.relabelled({1: 3, 2: 4})
    guesses = (
        Scorer(ours.with_statistics(PICTURE, union).readout(PICTURE), 0.5)
        .answer(seen, 1)
        .labels[:, 0]
    )
    assert (guesses == np.repeat([3, 4], 12)).mean() >= 0.9


@pytest.mark.slow
def test_merged_objects_are_found_in_another_room(room_store, tmp_path):
    ours, theirs = (shutil.copytree(room_store, tmp_path / name) for name in ("ours", "theirs"))
    for path, things in ((ours, [2]), (theirs, [0, 1])):
        with closing(Writer(Store(path))) as writer:
            for thing in things:
                ModelRegistry(writer, {}).forget(object_name(thing))
    result = CliRunner().invoke(app, ["merge", str(ours), str(theirs)])
    assert "Merged 1 label from theirs, which makes 3" in result.stdout
    store = Store(ours)
    frames = room_frames((0, 1, 2), 5, room=1)
    answers = Recognizer(store, store.open_live()[0], REFERENCE).recognise(
        [each.pixels for each in frames], AnswerSettings()
    )
    assert sum(x.label == y.annotation.label for x, y in zip(answers, frames, strict=True)) >= 13


@pytest.mark.slow
def test_stores_that_trained_apart_with_all_defaults_find_each_others_objects(tmp_path):
    """test/perception/test_finding_objects.py has a quicker form of this."""

    def ebll(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0
        return result.stdout

    for name, things, room in (("ours", (0, 1), 0), ("theirs", (2, 3), 9)):
        status = teach(Store(tmp_path / name), Request(name, room_frames(things, 20, room)), {})
        assert status.trained_version
        assert not [each for each in status.warnings if "segmenter" in each]
    assert "Merged 2 labels" in ebll("merge", tmp_path / "ours", tmp_path / "theirs")

    rng = np.random.default_rng(5)
    scenes = tmp_path / "scenes"
    scenes.mkdir()
    truths = []
    for room, things in enumerate([(0, 2), (1, 3), (0, 3), (1, 2)] * 2, 1):
        view = Room(room).side_by_side(things, rng)
        Image.fromarray(view.pixels).save(scenes / f"{room}.png")
        truths.append(list(zip(map(object_name, things), view.boxes, strict=True)))
    found = []
    for line in ebll("detect", tmp_path / "ours", scenes, "--json").splitlines():
        found.append([(x["label"], Region(*x["box"])) for x in json.loads(line)["objects"]])
    assert box_f1(list(zip(found, truths, strict=True))) > 0.85


def test_an_import_says_what_it_replaced(ours, new_robot, tmp_path):
    theirs = other(new_robot, {"key": 4, "pen": 3})
    toy.cache_graph(ours.store, theirs.live().model)
    export_archive(theirs.live(), tmp_path / "other.ebll")
    reason = ours.registry.import_model(tmp_path / "other.ebll").reason
    assert "replace the 3 that were known, of which 'cup', 'bowl' are gone" in reason
