import pytest
import toy

from ebll_ros.engines.autotune import ranges
from ebll_ros.jobs import training_step
from ebll_ros.jobs.context import JobContext
from ebll_ros.progress import silent
from ebll_ros.registry import changes


@pytest.fixture
def new_robot(tmp_path, monkeypatch):
    """Makes robots on the toy network, and shuts them down afterwards."""
    monkeypatch.setattr(changes, "run_child", toy.run_child)
    monkeypatch.setattr(training_step, "run_child", toy.run_child)
    monkeypatch.setattr(
        ranges, "run_child", lambda _, arguments: ranges._measure(arguments, silent)
    )
    monkeypatch.setattr(JobContext, "poll_seconds", 0.005)
    robots = []

    def make(name="store", **values):
        robots.append(toy.Robot(tmp_path / name, **values))
        return robots[-1]

    yield make
    for robot in robots:
        robot.close()


@pytest.fixture
def robot(new_robot):
    return new_robot()


@pytest.fixture
def taught(robot):
    """Version 3 knows cup (1) and bowl (2); version 5 also pen (3). 2 and 4 are quick versions."""
    robot.teach("kitchen", {"cup": 1, "bowl": 2})
    robot.teach("desk", {"pen": 3})
    robot.registry.tidy()
    return robot
