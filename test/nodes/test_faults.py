import itertools
import os
import signal
import time

import psutil
import pytest
from std_srvs.srv import SetBool

from ebll_ros.errors import EbllError
from ebll_ros.jobs.job import Code, State
from ebll_ros.msg import JobStatus
from ebll_ros.nodes.client.connection import ServiceError
from ebll_ros.nodes.common.messages import image_message
from ebll_ros.nodes.common.threaded import JOB_STATUS
from ebll_ros.simulation.stack import Stack

NODES = ("classifier", "learner", "manager")
slow = pytest.mark.slow


def trainer_of(robot):
    learner = psutil.Process(robot.stack.processes["learner"].pid)
    return robot.until(learner.children)[0]


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def agreed(robot):
    """The live version, once the store, the manager and the classifier all name it."""
    robot.until(lambda: not robot.spooled())
    live = robot.store.pointer().live
    robot.until(lambda: robot.client.model().version == live)
    robot.camera.connect()
    robot.serves(live)
    return robot.store.version(live).manifest


def test_answers_go_on_through_the_death_of_everything_else(running, taught_store):
    with running(taught_store, training_attempts=1) as robot:
        robot.ros.call(SetBool, "pause_training", data=True)
        first = robot.teach(2, trained=False)
        with robot.filming(2):
            robot.ros.call(SetBool, "pause_training", data=False)
            trainer = trainer_of(robot)
            robot.until(lambda: os.sched_getscheduler(trainer.pid) == os.SCHED_BATCH)
            trainer.kill()
            with pytest.raises(ServiceError, match=r"killed.*quick version \d+ stays") as failure:
                robot.client.wait(first)
        assert failure.value.code == Code.TRAINING
        robot.diagnosis("learner: jobs", lambda fault, _: "killed" in fault)

        second = robot.teach(3, trained=False)
        with robot.filming(3):
            trainer = trainer_of(robot)
            robot.stack.stop("learner", "manager", how=signal.SIGKILL)
            robot.until(lambda: gone(trainer))
            assert robot.spooled()
            robot.stack.start("learner", "manager")
            assert robot.client.wait(second).state == State.SUCCEEDED
        assert len(agreed(robot).catalog.labels) == 4
        assert min(robot.named(index) for index in range(4)) >= 0.7


@pytest.mark.slow
def test_a_second_manager_or_learner_is_refused_and_ctrl_c_loses_no_lesson(running, taught_store):
    with running(taught_store) as robot:
        with Stack(robot.stack.store, names=["learner", "manager"]) as second:
            for name, process in second.processes.items():
                assert process.wait(60) == 1
                assert f"another process is its {name}" in second.log(name)
                assert "Traceback" not in second.log(name)
        ticket = robot.teach(2, trained=False)
        trainer = trainer_of(robot)
        robot.client.teach("cup")
        # As systemd does, which signals every process of a service.
        trainer.terminate()
        assert set(robot.stack.stop(how=signal.SIGINT).values()) == {0}
        assert gone(trainer)
        assert [path.name for path in robot.store.spool.iterdir()] == [ticket.job_id]

        robot.stack.start(*NODES)
        assert robot.client.wait(ticket).trained_version == agreed(robot).number
        assert "green triangle" in robot.store.open_live()[0].manifest.catalog.labels.values()


def test_missing_weights_end_the_manager_with_their_name(tmp_path):
    values = {"backbone": "test_resnet", "weights": str(tmp_path / "absent.safetensors")}
    with (
        pytest.raises(EbllError, match=r"manager ended with status 1(.|\n)*absent\.safetensors"),
        Stack(tmp_path / "store", values),
    ):
        pass


def test_a_damaged_version_gives_way_to_the_last_good_one(running, taught_store):
    with running(taught_store, []) as robot:
        live = robot.store.pointer().live
        robot.store.manifest_file(live).write_text("{")
        robot.stack.start(*NODES)
        assert agreed(robot).number == live - 1
        assert "DAMAGED" in " ".join(robot.client.model().warnings)
        assert robot.named(0) >= 0.9


@slow
@pytest.mark.parametrize("order", list(itertools.permutations(NODES)))
def test_nodes_start_in_any_order_on_a_new_store(running, tmp_path, order):
    tiny = {"backbone": "test_resnet", "weights": "random", "image_size": 64}
    with running(tmp_path, [], **tiny) as robot:
        for name in order:
            robot.stack.start(name)
            time.sleep(2)
        robot.teach(0, trained=False)
        robot.client.cancel()
        assert list(agreed(robot).catalog.labels.values()) == ["red star"]


@slow
@pytest.mark.parametrize("state", [State.COLLECTING, State.CHECKING, State.TRAINING], ids=str)
@pytest.mark.parametrize("victim", NODES)
def test_any_node_may_be_killed_in_any_phase(running, taught_store, victim, state):
    # With Fast DDS's own buffers, a killed subscriber can clog the camera: see docs/robot.md.
    with running(taught_store, large_buffers=True, frame_timeout=60) as robot:
        camera = robot.camera
        ticket = robot.client.teach("green triangle")
        killed = []

        def strike(status):
            if status.job_id == ticket.job_id and status.state == state and not killed:
                killed.append(robot.stack.processes[victim].kill())

        robot.ros.subscribe(JobStatus, "job_status", strike, JOB_STATUS)
        restarted = False
        while not ((status := robot.client.status(ticket)) and status.ended and restarted):
            camera.send(image_message(robot.view(2), camera.header()))
            time.sleep(0.05)
            if killed and not restarted:
                robot.stack.stop(victim)
                robot.stack.start(victim)
                restarted = True
        labels = agreed(robot).catalog.labels
        if (victim, state) == ("learner", State.COLLECTING):
            assert (status.error_code, len(labels)) == (Code.INTERRUPTED, 2)
        else:
            assert (status.state, len(labels)) == (State.SUCCEEDED, 3)
            assert robot.named(2) >= 0.8


@slow
@pytest.mark.parametrize("seconds", [0.2, 0.5, 1, 1.5, 2, 3, 5])
def test_ctrl_c_while_starting_leaves_no_traceback_or_child(tmp_path, seconds):
    tiny = {"backbone": "test_resnet", "weights": "random", "image_size": 64}
    with Stack(tmp_path / "store", tiny, names=[]) as stack:
        stack.spawn(*NODES)
        time.sleep(seconds)
        nodes = [psutil.Process(process.pid) for process in stack.processes.values()]
        children = [child for node in nodes for child in node.children()]
        assert set(stack.stop(how=signal.SIGINT).values()) <= {0, -signal.SIGINT}
        stack.client.ros.until(lambda: all(map(gone, children)), 10, "the children to end")
        assert not [name for name in NODES if "Traceback" in stack.log(name)]


def test_the_owner_can_roll_back_from_a_live_version_that_cannot_be_read(running, taught_store):
    with running(taught_store, []) as robot:
        live = robot.store.pointer().live
        # Reading a folder fails as a worn flash card does: with an error other than "missing".
        robot.store.manifest_file(live).unlink()
        robot.store.manifest_file(live).mkdir()
        robot.stack.start(*NODES)
        robot.diagnosis("manager: store", lambda fault, _: "UNREADABLE" in fault)
        assert robot.store.pointer().live == live and robot.named(0) >= 0.9
        assert [each.version for each in robot.client.versions()] == [1, live - 1]
        assert robot.client.rollback().version == agreed(robot).number == live - 1
