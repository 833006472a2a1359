import itertools
import threading
from dataclasses import replace

import pytest
import toy

from ebll_ros.errors import EbllError
from ebll_ros.jobs import training_step
from ebll_ros.jobs.job import Code, Request, State
from ebll_ros.jobs.scheduler import JobScheduler
from ebll_ros.registry.decision import Decision
from ebll_ros.store.files import UnreadableError
from ebll_ros.store.locks import StoreBusyError
from ebll_ros.store.spool import Spool


def test_a_job_makes_a_quick_and_a_trained_version_and_deletes_its_frames(robot):
    status = robot.teach("kitchen", {"cup": 1, "bowl": 2})
    assert (status.state, status.quick_version, status.trained_version) == (State.SUCCEEDED, 2, 3)
    assert robot.frames() == {"cup": 8, "bowl": 8}
    assert not list(robot.store.spool.iterdir())


def test_teaching_renaming_and_forgetting_go_on_while_a_job_waits(robot):
    robot.scheduler.training_queue.paused.set()
    first = robot.start("kitchen", {"cup": 1, "bowl": 2}, State.PAUSED)
    second = robot.start("desk", {"pen": 3}, State.QUEUED)
    assert toy.answers(robot.store, [1, 2, 3]) == ["cup", "bowl", "pen"]
    robot.registry.rename("cup", "mug")
    robot.registry.forget("bowl")
    robot.finish()
    assert (first.status.trained_version, second.status.trained_version) == (6, 7)
    assert robot.frames() == {"mug": 8, "pen": 8}
    assert toy.answers(robot.store, [1, 3]) == ["mug", "pen"]


def test_a_cancelled_job_keeps_its_quick_version_through_later_training(robot):
    robot.scheduler.training_queue.paused.set()
    job = robot.start("kitchen", {"cup": 1, "bowl": 2}, State.PAUSED)
    robot.scheduler.cancel(job.status.job_id, "Stopped.")
    job.done.wait()
    assert job.status.message == "Stopped. The quick version 2 stays."
    robot.finish()
    robot.teach("desk", {"pen": 3})
    assert toy.answers(robot.store, [1, 2, 3]) == ["cup", "bowl", "pen"]


def test_a_job_can_stop_at_its_quick_version(robot):
    status = robot.teach("kitchen", {"cup": 1}, quick_only=True)
    assert (status.state, status.quick_version, status.trained_version) == (State.SUCCEEDED, 2, 0)
    assert robot.store.numbers() == [1, 2] and not list(robot.store.spool.iterdir())


def test_a_silent_camera_can_be_cancelled_and_is_released(robot):
    released = []
    job, _ = robot.scheduler.start(
        Request("a", itertools.repeat(None), release=lambda: released.append(1))
    )
    robot.scheduler.cancel("", "Stopped.")
    job.done.wait()
    assert (job.status.state, released, robot.live().number) == (State.CANCELLED, [1], 1)


def test_a_rollback_cancels_the_job(taught):
    taught.scheduler.training_queue.paused.set()
    job = taught.start("hall", {"key": 4}, State.PAUSED)
    taught.registry.rollback()
    job.done.wait()
    assert (job.status.state, job.status.message) == (State.CANCELLED, "The model was rolled back.")
    assert taught.live().number == 5


def test_the_next_label_of_a_task_starts_without_the_last_ones_preview(robot):
    job = robot.start("kitchen", {"cup": 1}, State.OPEN, more_follow=True)
    job.spool.newest_batch().write(job.spool.preview_file)
    robot.scheduler.training_queue.paused.set()
    robot.start("kitchen", {"bowl": 2}, State.PAUSED)
    assert len(job.spool.batches()) == 2 and not job.spool.preview_file.exists()


def test_an_open_task_survives_a_spoiled_label_and_trains_once(robot):
    job = robot.start("kitchen", {"cup": 1}, State.OPEN, more_follow=True)
    robot.start("kitchen", {"fork": 5}, State.OPEN, count=2, more_follow=True)
    assert job.status.error_code == Code.TOO_FEW_FRAMES and "fork has 2" in job.status.message
    with pytest.raises(EbllError, match="open with the method ebll"):
        robot.teach("kitchen", {"bowl": 2}, method="ewc")
    assert robot.teach("kitchen", {"bowl": 2}).job_id == job.status.job_id
    assert (job.status.trained_version, robot.frames()) == (4, {"cup": 8, "bowl": 8})


def test_a_label_forgotten_and_shown_again_in_one_task_loses_its_first_frames(robot):
    robot.start("kitchen", {"cup": 7, "bowl": 2}, State.OPEN, more_follow=True)
    robot.registry.forget("cup")
    robot.teach("kitchen", {"cup": 1}, count=5)
    assert robot.frames() == {"cup": 4, "bowl": 8}


def test_an_open_task_that_nobody_closes_trains_in_the_end(new_robot):
    status = new_robot(open_task_timeout=0.01).teach("kitchen", {"cup": 1}, more_follow=True)
    assert status.trained_version == 3


def test_after_a_refusal_the_task_is_fitted_on_the_network_that_stays(robot, monkeypatch):
    robot.teach("kitchen", {"cup": 1, "bowl": 2, "fork": 5}, count=25)
    network = robot.live().manifest.parts["network.1"]

    def harmful(module, arguments, *_):
        toy.train(robot.store, *arguments[1:3], spoil=lambda update: replace(update, drifts={}))

    monkeypatch.setattr(training_step, "run_child", harmful)
    status = robot.teach("desk", {"pen": 3})
    assert "Version 5 is refused" in status.message and "Version 6 knows" in status.message
    parts = robot.live().manifest.parts
    assert parts["network.1"] == network and "head.2" in parts


@pytest.mark.parametrize(
    ("task", "options", "cause"),
    [
        (" ", {}, "task is empty"),
        ("a", {"method": "eblll"}, "Did you mean 'ebll'"),
        ("a", {"wanted": 2}, "Too few frames"),
    ],
)
def test_a_bad_request_starts_no_job(robot, task, options, cause):
    with pytest.raises(EbllError, match=cause):
        robot.teach(task, {"cup": 1}, **options)
    assert robot.scheduler.jobs() == []


def test_jobs_resume_from_wherever_a_kill_left_them(robot):
    store = robot.store
    committed = toy.spooled(store, toy.request("a", {"cup": 1}))
    robot.registry.submit(committed, "")
    toy.train(store, committed)
    robot.registry.submit(committed, "ebll")
    collected, quick, trained, unfinished = (
        toy.spooled(store, toy.request(label, {label: thing}))
        for thing, label in enumerate(["bowl", "pen", "key", "hat"], 2)
    )
    robot.registry.submit(quick, "")
    robot.registry.submit(trained, "")
    toy.train(store, trained)
    Spool(store, unfinished).batch_file(1).unlink()
    (store.spool / "0123456789ab.deleted/images").mkdir(parents=True)

    robot.scheduler.close()
    ended = {}
    robot.scheduler = JobScheduler(
        store, dict, robot.submit, lambda now: ended.update({now.job_id: now})
    )
    robot.scheduler.resume()
    robot.finish()
    assert {ended[job].state for job in (committed, collected, quick, trained)} == {State.SUCCEEDED}
    assert ended[unfinished].error_code == Code.INTERRUPTED
    assert robot.frames() == {"cup": 8, "bowl": 8, "pen": 8, "key": 8}
    assert toy.answers(store, [1, 2, 3, 4]) == ["cup", "bowl", "pen", "key"]
    assert not list(store.spool.iterdir())


def test_a_job_that_brings_the_robot_down_is_not_resumed_for_ever(robot):
    spool = Spool(robot.store, toy.spooled(robot.store, toy.request("a", {"cup": 1})))
    spool.spec().model_copy(update={"restarts": 3}).write(spool.spec_file)
    robot.scheduler.resume()
    robot.finish()
    assert not spool.exists() and robot.frames() == {}


def test_an_orderly_stop_keeps_waiting_lessons_however_often_it_comes(robot):
    robot.scheduler.training_queue.paused.set()
    robot.start("kitchen", {"cup": 1}, State.PAUSED)
    robot.start("desk", {"pen": 3}, State.OPEN, more_follow=True)
    collecting, _ = robot.scheduler.start(Request("hall", itertools.repeat(None)))
    for _ in range(5):
        robot.close()
        robot.open()
        robot.scheduler.training_queue.paused.set()
        robot.scheduler.resume()
        jobs = robot.scheduler.jobs()
        assert [job.status.task for job in jobs] == ["kitchen", "desk"]
        toy.wait_until(lambda: all(job.status.quick_version for job in robot.scheduler.jobs()))
    robot.finish()
    assert collecting.status.state == State.CANCELLED
    assert [job.status.trained_version for job in jobs] == [4, 5]
    assert robot.frames() == {"cup": 8, "pen": 8} and not list(robot.store.spool.iterdir())


def test_one_scheduler_to_a_store(robot):
    with pytest.raises(StoreBusyError, match="its learner"):
        JobScheduler(robot.store, dict, robot.submit, print)


def test_a_spoiled_first_label_does_not_cost_those_queued_behind_it(robot):
    spoiled, go = toy.request("kitchen", {"fork": 5}, count=2), threading.Event()
    frames = (frame for frame in spoiled.frames if go.wait())
    job, _ = robot.scheduler.start(Request("kitchen", frames, "fork", more_follow=True))
    robot.scheduler.start(toy.request("kitchen", {"cup": 1}))
    go.set()
    assert job.done.wait(60), "The closed task was opened again."
    assert (job.status.state, robot.frames()) == (State.SUCCEEDED, {"cup": 8})
    assert any("Request 1 ('fork') of this task was not learned" in x for x in job.status.warnings)


@pytest.mark.parametrize("more_follow", [True, False])
def test_a_spoiled_label_says_that_the_task_stays_open_only_if_it_does(robot, more_follow):
    spoiled, go, messages = toy.request("kitchen", {"fork": 5}, count=2), threading.Event(), []
    frames = (frame for frame in spoiled.frames if go.wait())
    job, _ = robot.scheduler.start(Request("kitchen", frames, more_follow=True))
    job.listener = lambda status: messages.append(status.message)
    robot.scheduler.start(toy.request("kitchen", {"cup": 1}, more_follow=more_follow))
    go.set()
    toy.wait_until(lambda: job.status.quick_version)
    refusal = next(each for each in messages if "fork has 2" in each)
    assert refusal.endswith("The task stays open.") == more_follow


def test_a_task_that_is_closed_with_only_a_spoiled_label_fails(robot):
    spoiled, go = toy.request("kitchen", {"fork": 5}, count=2), threading.Event()
    frames = (frame for frame in spoiled.frames if go.wait())
    job, _ = robot.scheduler.start(Request("kitchen", frames, more_follow=True))
    robot.scheduler.start(Request("kitchen", None))
    go.set()
    assert job.done.wait(60)
    assert (job.status.state, job.status.error_code) == (State.FAILED, Code.TOO_FEW_FRAMES)


def test_a_label_that_is_refused_after_a_restart_does_not_cost_the_rest_of_its_task(robot):
    spool = Spool(robot.store, toy.spooled(robot.store, toy.request("a", {"cup": 1}, count=25)))
    robot.registry.submit(spool.job, "")
    submit = robot.submit

    def refusing_the_second(job, method, check):
        if 2 in spool.batches():
            return Decision(3, False, False, "It is no good.")
        return submit(job, method, check)

    spool.batch_file(2).write_bytes(spool.batch_file(1).read_bytes())
    robot.submit = refusing_the_second
    robot.scheduler.resume()
    (job,) = robot.scheduler.jobs()
    robot.finish()
    assert (job.status.state, job.status.trained_version) == (State.SUCCEEDED, 3)
    assert any("Request 2 of this task was not learned" in x for x in job.status.warnings)


def test_a_passing_read_error_in_the_manager_does_not_cost_the_lesson(robot):
    submit, failures = robot.submit, [UnreadableError("Input/output error.")] * 3

    def flaky(*arguments):
        if failures:
            raise failures.pop()
        return submit(*arguments)

    robot.submit = flaky
    assert robot.teach("kitchen", {"cup": 1}).trained_version == 3


def test_a_job_whose_quick_version_was_damaged_is_cancelled(taught):
    taught.scheduler.training_queue.paused.set()
    job = taught.start("hall", {"key": 4}, State.PAUSED)
    (lesson,) = taught.live().manifest.lessons.values()
    (taught.store.blobs.folder / lesson.statistics).write_bytes(b"damaged")
    taught.registry.recover()
    assert job.done.wait(60)
    assert (job.status.state, taught.live().number) == (State.CANCELLED, 5)


def test_a_job_outlives_a_damaged_pointer(taught):
    taught.registry.rollback()
    taught.scheduler.training_queue.paused.set()
    job = taught.start("hall", {"key": 4}, State.PAUSED)
    taught.store.pointer_file.write_bytes(b"damaged")
    taught.registry.recover()
    taught.finish()
    assert (job.status.state, job.status.trained_version) == (State.SUCCEEDED, 7)


def test_going_back_says_what_is_lost(taught):
    taught.scheduler.training_queue.paused.set()
    job = taught.start("hall", {"key": 4}, State.PAUSED).status.job_id
    desk = taught.live().manifest.history[1].id
    assert taught.registry.promote(3).reason == (
        "Version 3 is live. It lacks 'pen', 'key', from version 6. "
        f"These lessons are dropped: '{desk}', '{job}'. These jobs are cancelled: '{job}'."
    )
