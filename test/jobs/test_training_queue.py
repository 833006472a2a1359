from dataclasses import replace

import pytest

from ebll_ros.jobs import training_queue
from ebll_ros.jobs.job import State, Status
from ebll_ros.jobs.training_queue import TrainingQueue

ENDING = Status("job", "task", "ebll", frames_wanted=30, frames_kept=20)


@pytest.fixture
def queue(monkeypatch):
    monkeypatch.setattr(training_queue, "_LONGEST_WAIT_SECONDS", 3600)
    return TrainingQueue()


@pytest.mark.parametrize("end", [State.QUEUED, State.OPEN, State.FAILED, State.CANCELLED])
def test_training_waits_from_a_lessons_last_frames_until_its_quick_version(queue, end):
    queue.notice(ENDING)
    queue.notice(replace(ENDING, state=State.CHECKING))
    assert queue.must_give_way()
    queue.notice(replace(ENDING, state=end))
    assert not queue.must_give_way()


@pytest.mark.parametrize(
    "changes",
    [{"frames_wanted": 0}, {"frames_wanted": 500}, {"frames_kept": 0}, {"state": State.CHECKING}],
)
def test_it_does_not_wait_for_a_folder_a_long_lesson_or_a_silent_camera(queue, changes):
    queue.notice(replace(ENDING, **changes))
    assert not queue.must_give_way()


def test_a_lesson_that_stalls_holds_training_up_only_once(queue, monkeypatch):
    monkeypatch.setattr(training_queue, "_LONGEST_WAIT_SECONDS", 0)
    queue.notice(ENDING)
    monkeypatch.setattr(training_queue, "_LONGEST_WAIT_SECONDS", 3600)
    queue.notice(replace(ENDING, frames_kept=21))
    assert not queue.must_give_way()
