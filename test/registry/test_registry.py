from dataclasses import replace

import numpy as np
import pytest
import toy

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.version_reports import stored_report
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.jobs.job import Request, State
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.store.files import digest_of
from ebll_ros.store.version import network_key


def test_asking_twice_gives_one_version(taught):
    job = toy.spooled(taught.store, toy.request("hall", {"key": 4}))
    assert taught.registry.submit(job, "") == taught.registry.submit(job, "")
    assert taught.store.numbers()[-1] == 6 and taught.frames()["key"] == 8


@pytest.mark.parametrize("job", ["", "..", "0123456789ab"])
def test_a_job_with_no_frames_is_refused(robot, job):
    with pytest.raises(EbllError, match="holds no frames"):
        robot.registry.submit(job, "")


def test_a_harmful_training_is_kept_aside_and_can_be_promoted_by_hand(robot):
    robot.teach("kitchen", {"cup": 1, "bowl": 2, "fork": 5}, count=25)
    job = toy.spooled(robot.store, toy.request("hall", {"key": 4}))
    robot.registry.submit(job, "")
    toy.train(robot.store, job, spoil=lambda update: replace(update, drifts={}))
    decision = robot.registry.submit(job, "ebll")
    assert not decision.accepted and not decision.live and robot.live().number == 4
    assert robot.registry.promote(decision.version).live and robot.live().number == 5


def test_a_training_that_overwrites_the_features_is_refused(new_robot):
    robot = new_robot(gate_resemblance=0.8)
    status = robot.teach("kitchen", {"cup": 1, "bowl": 2, "fork": 5}, count=25)
    assert "overwritten the network" in status.message and not status.trained_version
    assert toy.answers(robot.store, [1, 2, 5]) == ["cup", "bowl", "fork"]


def test_weights_that_are_not_finite_never_become_a_version(new_robot):
    robot = new_robot(gate_tolerance=1)
    job = toy.spooled(robot.store, toy.request("hall", {"key": 4}))
    robot.registry.submit(job, "")
    parts = {"network.1": {"rotation": np.full((48, 48), np.nan, np.float32)}}
    toy.train(robot.store, job, spoil=lambda update: replace(update, parts=parts))
    with pytest.raises(EbllError, match="diverged"):
        robot.registry.submit(job, "ebll")
    assert robot.store.numbers() == [1, 2]


@pytest.mark.parametrize("error", [EbllError, RuntimeError, KeyboardInterrupt])
def test_a_version_that_the_classifier_cannot_load_is_withdrawn(taught, error):
    def prepare(number):
        assert taught.store.version(number).verify() == []
        raise error

    with pytest.raises(error):
        ModelRegistry(taught.writer, {}, prepare).rename("cup", "mug")
    assert taught.store.numbers()[-1] == taught.live().number == 5
    assert taught.registry.rename("cup", "mug").version == 7


def test_manual_promotion_stages_lessons_one_on_another(new_robot):
    robot = new_robot(promotion="manual")
    assert "awaits promotion" in robot.teach("kitchen", {"cup": 1}).message
    robot.teach("desk", {"pen": 3})
    assert not robot.registry.rename("cup", "mug").live and robot.frames() == {}
    robot.registry.promote(3)
    assert robot.frames() == {"cup": 8}
    robot.registry.promote()
    assert toy.answers(robot.store, [1, 3]) == ["mug", "pen"]
    with pytest.raises(EbllError, match="live already"):
        robot.registry.promote()


def test_rollbacks_walk_back_and_count_as_swaps(taught):
    swaps = taught.store.pointer().swaps
    assert [taught.registry.rollback().version for _ in range(4)] == [4, 3, 2, 1]
    assert taught.store.pointer().swaps == swaps + 4
    with pytest.raises(EbllError, match="no earlier version"):
        taught.registry.rollback()
    with pytest.raises(EbllError, match="no version 99"):
        taught.registry.rollback(99)
    taught.teach("hall", {"key": 4})
    assert taught.live().model.catalog.labels == {4: "key"}


def test_forgetting_a_tasks_only_label_removes_all_of_the_task(taught):
    taught.registry.forget("pen")
    live = taught.live()
    assert "head.2" not in live.model.parts and live.model.statistics.labels.tolist() == [1, 2]
    assert stored_report(live).tasks == ("kitchen",) and stored_report(live).count == 4


def test_a_known_object_under_a_new_name_is_pointed_out(taught):
    assert taught.teach("hall", {"key": 4, "cup": 1}).warnings == ()
    (warning,) = taught.teach("shelf", {"mug": 1}).warnings
    assert warning.startswith("'mug' looks like 'cup'")


def test_a_look_alike_is_left_out_of_its_lesson_and_the_other_labels_go_live(robot):
    robot.teach("kitchen", {"cup": 1, "bowl": 2}, count=20)
    lesson = toy.request("shelf", {"key": 4, "pen": 5}, count=20)
    # These are the very views on which the cup is tested.
    views = [toy.picture(1, 16 + view % 4) for view in range(20)]
    twins = [Frame(each, "mug", Annotation("mug")) for each in views]
    job, _ = robot.scheduler.start(replace(lesson, frames=[*lesson.frames, *twins]))
    toy.wait_until(job.done.is_set)
    assert job.status.state == State.SUCCEEDED and job.status.trained_version
    assert job.status.warnings[0].startswith("'mug' is left out of this lesson")
    assert "It no longer recognises 'cup'" in job.status.warnings[0]
    assert robot.frames() == {"cup": 16, "bowl": 16, "key": 16, "pen": 16}
    assert toy.answers(robot.store, [1, 4, 5]) == ["cup", "key", "pen"]


def test_an_objects_own_frames_taught_as_background_count_against_that_lesson(robot):
    robot.teach("kitchen", {"cup": 1, "bowl": 2}, count=20)
    views = [toy.picture(1, 16 + view % 4) for view in range(20)]
    frames = [Frame(each, "empty", Annotation(background=True)) for each in views]
    job, _ = robot.scheduler.start(Request("background", frames))
    toy.wait_until(job.done.is_set)
    assert job.status.state == State.FAILED and "'cup'" in job.status.message
    assert robot.live().number == 3


def test_settings_that_the_store_has_fixed(taught):
    assert ModelRegistry(taught.writer, {"image_size": 32, "epochs": 9}).fixed_settings() == ""
    assert (
        "image_size 32, not 64" in ModelRegistry(taught.writer, {"image_size": 64}).fixed_settings()
    )


def test_frames_embedded_ahead_are_not_embedded_again(robot):
    job, embedded = toy.spooled(robot.store, toy.request("hall", {"key": 4}, count=40)), []
    robot.registry.background.check_ahead("ended")
    robot.registry.background.check_ahead(job)
    robot.registry.submit(job, "", lambda *step: embedded.append(step))
    assert embedded == [] and robot.frames() == {"key": 35}


def test_with_no_holdout_no_image_outlives_its_job(new_robot):
    robot = new_robot(holdout_frames=0)
    assert robot.teach("kitchen", {"cup": 1, "": 9}).state == State.SUCCEEDED
    files = [path for path in robot.store.path.rglob("*") if path.is_file()]
    assert not any(b"\x89PNG" in path.read_bytes() for path in files)
    assert "cannot be measured" in stored_report(robot.live()).notes[0]


def test_the_holdout_is_bounded_and_shared_evenly(new_robot):
    robot = new_robot(holdout_limit=6)
    for thing in (1, 2, 3):
        robot.teach(f"task {thing}", {f"thing {thing}": thing}, count=25)
    assert [sample.label for sample in robot.live().manifest.holdout] == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("is_exact", [True, False])
def test_a_quick_version_takes_the_features_that_the_classifier_has(taught, is_exact):
    model, pictures = taught.live().model, [toy.picture(4, view) for view in range(10)]
    computed = taught.registry.evaluator.engine(model).embed(np.stack(pictures)) + (not is_exact)
    held = {digest_of(x.tobytes()): row for x, row in zip(pictures[1:], computed[1:], strict=True)}

    def classifier(network, checksums):
        assert network == network_key(model)
        return {i: held[key] for i, key in enumerate(checksums) if key in held}, is_exact

    registry, embedded = ModelRegistry(taught.writer, {}, classifier_features=classifier), []
    job = toy.spooled(taught.store, toy.request("hall", {"key": 4}))
    assert registry.submit(job, "", lambda *step: embedded.append(step)).live
    assert len(embedded) == 1 and toy.answers(taught.store, [4]) == ["key"]

    # The gate's baseline for later trainings is always fp32.
    registry.background.score_holdout()
    last = [taught.live().manifest.holdout[-1].image]
    cached = registry.evaluator.features(model, taught.store.blobs, last)
    np.testing.assert_allclose(cached[0], computed[-1] - (not is_exact), atol=1e-3)


def test_a_task_that_is_renamed_with_its_label_keeps_its_history_and_its_open_job(taught):
    job = taught.start("key", {"key": 4}, State.OPEN, more_follow=True)
    taught.registry.rename("key", "latchkey")
    trend = stored_report(taught.live()).trends[-1]
    assert (trend.task, trend.accuracies[-2:]) == ("latchkey", (1, 1))
    taught.teach("key", {"padlock": 5})
    assert job.status.trained_version
    assert taught.live().manifest.catalog.task_names() == ["kitchen", "desk", "latchkey"]
