"""What happens while a trained candidate is being scored, which can take minutes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import toy

from ebll_ros.engines.autotune.engine import TunedEngine
from ebll_ros.errors import EbllError
from ebll_ros.jobs import training_step
from ebll_ros.jobs.job import State
from ebll_ros.store.spool import Spool
from ebll_ros.training.update import Update


@contextmanager
def scoring(robot, monkeypatch):
    """Gives a job for "key" whose trained candidate is held at the first frame that it scores."""
    began, go_on, embed = threading.Event(), threading.Event(), TunedEngine.run

    def held(engine, images):
        if not began.is_set():
            began.set()
            assert go_on.wait(60)
        return embed(engine, images)

    robot.scheduler.training_queue.paused.set()
    job = robot.start("hall", {"key": 4}, State.PAUSED)
    monkeypatch.setattr(TunedEngine, "run", held)
    robot.scheduler.training_queue.paused.clear()
    assert began.wait(60)
    try:
        yield job
    finally:
        go_on.set()
        robot.finish()
        toy.wait_until(lambda: all(reply.done() for reply in robot.replies))


def test_a_job_cancelled_while_it_is_scored_never_goes_live(taught, monkeypatch):
    with scoring(taught, monkeypatch) as cancelled:
        cancelled.cancel("Stopped.")
        toy.wait_until(cancelled.done.is_set, 5)
    later = taught.teach("shelf", {"hat": 5})
    assert (cancelled.status.state, later.state) == (State.CANCELLED, State.SUCCEEDED)
    trained = [each.origin.task for each in taught.store.manifests() if each.origin.method]
    assert trained == ["kitchen", "desk", "shelf"]
    assert toy.answers(taught.store, [1, 2, 3, 4, 5]) == ["cup", "bowl", "pen", "key", "hat"]


@pytest.mark.parametrize(
    ("step", "ending"), [("", (State.CANCELLED, 6, 0)), ("ebll", (State.SUCCEEDED, 6, 7))]
)
def test_a_cancel_that_comes_after_the_commit_reports_that_version(taught, step, ending):
    def cancelled_before_the_reply(job, method, check):
        decision = taught.registry.submit(job, method)
        if method == step:
            taught.scheduler.cancel(job, "Stopped.")
            check()
        return decision

    taught.submit = cancelled_before_the_reply
    status = taught.teach("hall", {"key": 4})
    assert (status.state, status.quick_version, status.trained_version) == ending
    assert taught.live().number == max(ending[1:])


@pytest.mark.parametrize("method", ["ebll", "frozen"])
def test_a_training_from_an_outdated_network_is_refused(taught, method):
    first, second = (
        toy.spooled(taught.store, toy.request(label, {label: thing}))
        for label, thing in (("key", 4), ("hat", 5))
    )
    for job in (first, second):
        taught.registry.submit(job, "")
    toy.train(taught.store, first)
    toy.train(taught.store, second, method)
    live = taught.registry.submit(first, "ebll").version
    with pytest.raises(EbllError, match="started from a network that has been replaced"):
        taught.registry.submit(second, method)
    assert taught.live().number == taught.store.numbers()[-1] == live


def test_an_outdated_training_is_run_again(taught, monkeypatch):
    runs = []

    def first_with_no_record(module, arguments, *_):
        """As the first release left a finished training."""
        runs.append(toy.train(taught.store, *arguments[1:3]))
        if len(runs) == 1:
            path = Spool(taught.store, arguments[1]).update_file(arguments[2])
            update = Update.load(path)
            Update(update.parts, update.lesson, update.drifts).save(path)

    monkeypatch.setattr(training_step, "run_child", first_with_no_record)
    assert taught.teach("hall", {"key": 4}).trained_version == 7 and len(runs) == 2
    assert toy.answers(taught.store, [1, 2, 3, 4]) == ["cup", "bowl", "pen", "key"]


def test_teaching_renaming_and_pruning_go_on_during_scoring(taught, monkeypatch):
    with scoring(taught, monkeypatch) as scored:
        later, _ = taught.scheduler.start(toy.request("shelf", {"hat": 5}))
        toy.wait_until(lambda: later.status.quick_version, 5)
        taught.registry.rename("cup", "mug")
        taught.registry.tidy()
        assert toy.answers(taught.store, [1, 4, 5]) == ["mug", "key", "hat"]
    assert (scored.status.trained_version, later.status.trained_version) == (9, 10)
    assert taught.frames() == {"mug": 8, "bowl": 8, "pen": 8, "key": 8, "hat": 8}
    assert toy.answers(taught.store, [1, 4, 5]) == ["mug", "key", "hat"]
    assert all(taught.store.version(each).verify() == [] for each in taught.store.numbers())


def test_a_rollback_during_scoring_is_not_undone_by_the_candidate(taught, monkeypatch):
    with scoring(taught, monkeypatch) as scored:
        assert ThreadPoolExecutor().submit(taught.registry.rollback).result(5).version == 5
    assert scored.status.state == State.CANCELLED
    assert (taught.live().number, taught.store.numbers()[-1]) == (5, 6)


@pytest.fixture
def embedded(monkeypatch):
    """Gains an entry for each frame that goes through a network."""
    frames, embed = [], TunedEngine.run
    monkeypatch.setattr(TunedEngine, "run", lambda *args: frames.append(1) or embed(*args))
    return frames


@pytest.fixture
def crowded(new_robot):
    """Knows 40 objects, which have 200 holdout frames."""
    robot = new_robot(background_scoring=True)
    for task in range(4):
        things = range(100 + 10 * task, 110 + 10 * task)
        robot.teach(f"task {task}", {f"thing {each}": each for each in things}, count=25)
    robot.registry.tidy()
    return robot


def test_a_quick_version_after_a_restart_does_not_score_the_holdout_again(crowded, embedded):
    crowded.close()
    crowded.open()
    job = toy.spooled(crowded.store, toy.request("hall", {"key": 4}))
    assert "200 of 200 frames are right" in crowded.registry.submit(job, "").reason
    assert len(embedded) == 10


def test_with_its_cache_deleted_a_quick_version_checks_the_likeliest_victims(crowded, embedded):
    crowded.close()
    for path in crowded.store.cache.glob("*/holdout/*"):
        path.unlink()
    crowded.open()
    twin = toy.spooled(crowded.store, toy.request("hall", {"twin": 123}, count=30))
    reason = crowded.registry.submit(twin, "").reason
    assert "'thing 123'" in reason and "were not compared" in reason
    assert len(embedded) <= 30 + 32

    crowded.registry.background.score_holdout()
    job = toy.spooled(crowded.store, toy.request("hall", {"key": 4}))
    assert "were not compared" not in crowded.registry.submit(job, "").reason
