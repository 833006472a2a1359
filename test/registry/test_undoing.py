import numpy as np
import pytest
import toy

from ebll_ros.errors import EbllError
from ebll_ros.jobs.job import State
from ebll_ros.readout import contributions
from ebll_ros.store.entries import lessons_of

NO_GATE = {"gate_tolerance": 1}


def lessons(robot):
    return lessons_of(robot.live().manifest, robot.store.blobs)


def on_the_first_network(robot):
    """The toy's trainings only turn its features, so they can be turned back."""
    model = robot.live().model
    back = model.parts["network.1"]["rotation"].T
    return model.statistics.means @ back, back.T @ model.statistics.scatter @ back


@pytest.mark.parametrize("quick_only", [False, True])
def test_a_wrong_object_under_a_known_name_goes_and_later_lessons_stay(new_robot, quick_only):
    robot, control = new_robot(keep_versions=1, **NO_GATE), new_robot("control")
    for each in (robot, control):
        each.teach("kitchen", {"cup": 1, "bowl": 2})
        if each is robot:
            bad = robot.teach("cup", {"cup": 7}, count=30, quick_only=quick_only).job_id
        each.teach("desk", {"pen": 3, "hat": 4})
        each.registry.forget("hat")
        each.teach("kitchen", {"cup": 1}, count=5)
        each.registry.tidy()
    assert toy.answers(robot.store, [7], False) == ["cup"]
    reason = robot.registry.undo(bad).reason
    assert reason == f"Undid lesson {bad}, 25 frames of 'cup'."
    assert robot.frames() == control.frames() == {"cup": 12, "bowl": 8, "pen": 8}
    (means, scatter), (true_means, true_scatter) = map(on_the_first_network, (robot, control))
    np.testing.assert_allclose(means, true_means, atol=0.01)
    assert np.trace(scatter) < 1.5 * np.trace(true_scatter)
    assert toy.answers(robot.store, [1, 2, 3, 7], False) == ["cup", "bowl", "pen", ""]
    ours, theirs = (each.live().manifest for each in (robot, control))
    assert [x.image for x in ours.holdout] == [x.image for x in theirs.holdout]
    assert ours.catalog.task_names() == ["kitchen", "desk"]
    assert [(x.labels, x.frames) for x in lessons(robot)] == [
        (["cup", "bowl"], 16),
        (["pen"], 8),
        (["cup"], 4),
    ]


def test_a_lesson_that_showed_two_objects_leaves_no_room_for_the_wrong_one(new_robot):
    robot = new_robot(**NO_GATE)
    robot.teach("kitchen", {"cup": 1, "bowl": 2})
    clean = robot.live().model.statistics.spread
    mixed = toy.request("cup", {"cup": 1})
    mixed.frames.extend(toy.request("cup", {"cup": 7}).frames)
    job, _ = robot.scheduler.start(mixed)
    job.done.wait()
    robot.teach("desk", {"pen": 3})
    assert robot.live().model.statistics.spread > 5 * clean
    robot.registry.undo(job.status.job_id)
    assert robot.live().model.statistics.spread < 1.2 * clean


def test_a_labels_only_lesson_takes_it_along_and_a_rollback_brings_both_back(taught):
    kitchen, desk = lessons(taught)
    assert kitchen.only_lesson_of == ["cup", "bowl"]
    assert "That removed 'cup', 'bowl'" in taught.registry.undo(kitchen.id).reason
    assert toy.answers(taught.store, [1, 3], False) == ["", "pen"]
    assert "head.1" not in taught.live().manifest.parts and lessons(taught) == [desk]
    with pytest.raises(EbllError, match="There is no lesson"):
        taught.registry.undo(kitchen.id)
    taught.registry.rollback()
    assert lessons(taught) == [kitchen, desk] and taught.frames()["cup"] == 8


def test_a_background_lesson_can_be_undone(new_robot):
    robot = new_robot(**NO_GATE)
    robot.teach("kitchen", {"cup": 1, "bowl": 2})
    lesson = robot.teach("background", {"": 1}, count=40).job_id
    assert "frames of the background" in robot.registry.undo(lesson).reason
    assert robot.live().model.statistics.labels.tolist() == [1, 2]
    assert robot.live().manifest.catalog.task_names() == ["kitchen"]


def test_undoing_a_lesson_that_waits_to_train_cancels_only_its_job(taught):
    taught.scheduler.training_queue.paused.set()
    undone = taught.start("hall", {"key": 4}, State.PAUSED)
    later = taught.start("hall", {"hat": 5}, State.QUEUED)
    taught.registry.undo(undone.status.job_id)
    taught.finish()
    assert (undone.status.state, undone.status.message) == (
        State.CANCELLED,
        "The lesson was undone.",
    )
    assert later.status.trained_version and not list(taught.store.spool.iterdir())
    assert toy.answers(taught.store, [4, 5], False) == ["", "hat"]


def test_lessons_that_are_no_longer_kept_apart_say_so(robot, monkeypatch):
    monkeypatch.setattr(contributions, "MOST_CONTRIBUTIONS", 1)
    ids = [robot.teach("cup", {"cup": 1}, count=count).job_id for count in (5, 10, 15)]
    assert [each.can_undo for each in lessons(robot)] == [False, False, True]
    with pytest.raises(EbllError, match="no longer kept apart"):
        robot.registry.undo(ids[0])
    robot.registry.undo(ids[2])
    assert robot.frames() == {"cup": 12}


def test_a_damaged_record_of_contributions_costs_no_later_lesson(taught):
    (taught.store.blobs.folder / taught.live().manifest.contributions).write_bytes(b"spoiled")
    first = lessons(taught)[0].id
    taught.teach("kitchen", {"cup": 1}, count=5)
    taught.registry.undo(first)
    assert taught.frames() == {"cup": 4, "pen": 8}


def test_a_rename_onto_another_spelling_of_a_label_asks(taught):
    with pytest.raises(EbllError, match="Is 'C up' the same as 'cup'"):
        taught.registry.rename("pen", "C up")
    with pytest.raises(EbllError, match="answer for a stranger"):
        taught.registry.rename("pen", "Unknown", distinct=True)
    taught.registry.rename("cup", "Cup")
    taught.registry.rename("pen", "cup", distinct=True)
    assert list(taught.frames()) == ["Cup", "bowl", "cup"]
