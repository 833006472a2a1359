import time

import pytest
import toy

from ebll_ros.child import ChildLostError
from ebll_ros.jobs import training_step
from ebll_ros.jobs.job import State


@pytest.fixture
def kills(new_robot, monkeypatch):
    """Each item in the list costs one training its process."""
    left = []

    def run_child(*arguments):
        if left:
            left.pop()
            raise ChildLostError("The process was killed.")
        toy.run_child(*arguments)

    monkeypatch.setattr(training_step, "run_child", run_child)
    return left


@pytest.mark.parametrize(("count", "state"), [(2, State.SUCCEEDED), (3, State.FAILED)])
def test_a_killed_training_is_repeated_a_few_times(new_robot, kills, count, state):
    robot = new_robot(training_retry_delay=0)
    kills += [True] * count
    status = robot.teach("kitchen", {"cup": 1, "bowl": 2})
    assert (status.state, bool(status.trained_version)) == (state, count == 2)
    assert len(status.warnings) == 2 and not list(robot.store.spool.iterdir())


def test_others_train_meanwhile_and_the_frames_wait_for_a_day_at_most(new_robot, kills):
    robot = new_robot(training_retry_delay=3600)
    kills.append(True)
    lost, _ = robot.scheduler.start(toy.request("kitchen", {"cup": 1, "bowl": 2}))
    toy.wait_until(lambda: lost.status.warnings)
    assert robot.teach("desk", {"pen": 3}).trained_version
    robot.close()
    spec = lost.spool.spec()
    assert len(spec.lost_trainings) == 1
    spec.model_copy(update={"lost_trainings": (time.time() - 90_000,)}).write(lost.spool.spec_file)
    robot.open()
    robot.scheduler.resume()
    robot.finish()
    assert not lost.spool.exists() and lost.spool.job in robot.live().manifest.lessons


def test_a_rollback_of_something_else_costs_no_training(taught):
    taught.scheduler.training_queue.paused.set()
    job = taught.start("hall", {"key": 4}, State.PAUSED)
    taught.registry.rename("cup", "mug")
    assert "cancelled" not in taught.registry.rollback().reason
    taught.finish()
    assert job.status.trained_version == taught.live().number
    assert toy.answers(taught.store, [1, 4]) == ["cup", "key"]
