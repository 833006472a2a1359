"""Bursts of calls, restarts, and requests that come at an awkward moment."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from lessons import write_photos

from ebll_ros import srv
from ebll_ros.client import Client, EbllError, State, Ticket
from ebll_ros.images.drawn import object_name
from ebll_ros.nodes.common.messages import image_message
from ebll_ros.nodes.common.threaded import within
from ebll_ros.simulation.camera import SimulatedCamera


@pytest.fixture(scope="module")
def shared(running, taught_store):
    with running(taught_store, frames=10) as robot:
        robot.client.pause()
        yield robot


@pytest.fixture
def robot(shared):
    before = shared.store.pointer().live
    yield shared
    shared.client.cancel()
    shared.until(lambda: not shared.spooled())
    if shared.store.pointer().live != before:
        shared.client.rollback(before)
    shared.serves(before)


def test_thirty_calls_at_once_all_get_an_answer(robot):
    learner = robot.stack.processes["learner"]

    def call(index):
        with pytest.raises(EbllError, match="Unknown method"):
            robot.client.teach(f"thing {index}", method="none")
        return index

    robot.client.cancel()
    call(0)
    with ThreadPoolExecutor(30) as pool:
        # Frozen, so that all requests are waiting when it next looks.
        learner.send_signal(signal.SIGSTOP)
        calls = [pool.submit(call, index) for index in range(30)]
        robot.until(lambda: len(robot.ros._clients["learn_task"]._pending_requests) == 30)
        learner.send_signal(signal.SIGCONT)
        assert [each.result() for each in calls] == list(range(30))


def test_a_call_that_gets_no_response_times_out(robot):
    learner = robot.stack.processes["learner"]
    with Client(robot.stack.namespace, robot.stack.domain_id, 60) as client:
        client.cancel()
        client.ros.timeout = 0.5
        learner.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(EbllError, match=r"cancel_job did not respond in 0\.5 s"):
                client.cancel()
        finally:
            learner.send_signal(signal.SIGCONT)


def test_a_rename_during_a_lesson_leaves_one_label(robot):
    ticket = robot.client.teach(object_name(0), task="shapes")
    robot.reaches(ticket, State.COLLECTING)
    robot.client.rename(object_name(0), "starfish")
    with robot.filming(0):
        status = robot.client.wait(ticket, trained=False)
    taught = {each.name: each.frames for each in robot.client.labels()}
    assert taught == {"starfish": 35 + 8, object_name(1): 35}
    assert not any("looks like" in each for each in status.warnings)


def test_a_late_repeat_of_a_submission_gets_the_first_response(robot):
    ticket = robot.teach(2, trained=False)
    quick = robot.client.status(ticket).quick_version
    robot.client.cancel()
    robot.until(lambda: not robot.spooled())
    repeat = {"store_id": robot.store.id, "job_id": ticket.job_id}
    assert (
        robot.ros.call(srv.SubmitCandidate, "submit_candidate", **repeat).version.version == quick
    )
    assert "holds no frames" not in robot.stack.log("manager")


def test_report_and_classify_work_through_the_nodes(robot, tmp_path):
    def ebll(command, *arguments):
        address = f"ros:{robot.stack.namespace}"
        return subprocess.run(
            [sys.executable, "-m", "ebll_ros.cli.main", command, address, *arguments, "--json"],
            capture_output=True,
            text=True,
            env=os.environ | {"ROS_DOMAIN_ID": str(robot.stack.domain_id)},
        )

    assert json.loads(ebll("report").stdout)["version"] == robot.store.pointer().live
    photos = write_photos(tmp_path, [1], 3)
    lines = ebll("classify", photos).stdout.splitlines()
    assert [json.loads(line)["label"] for line in lines] == [object_name(1)] * 3
    assert "needs a store's folder" in ebll("detect", photos).stderr


def test_a_pause_outlives_the_learner(robot):
    robot.stack.stop("learner", how=signal.SIGKILL)
    robot.stack.start("learner")
    robot.diagnosis("learner: jobs", lambda _, values: values["paused"] == "True")
    assert "Training is still paused" in robot.stack.log("learner")
    check = within(120, "The new learner never answered.")
    robot.ros.timeout, timeout = 1, robot.ros.timeout
    while True:
        check()
        try:
            robot.client.cancel()
            break
        except EbllError:
            continue
    robot.ros.timeout = timeout


def test_a_lesson_for_a_new_store_says_that_it_waits_and_keeps_what_was_shown(
    running, tiny_store, tmp_path
):
    with running(tmp_path, ["learner"], frames=5) as robot:
        camera = SimulatedCamera(robot.ros)
        response = robot.ros.call(srv.LearnTask, "learn_task", label="star")
        assert "waits for the manager" in response.message
        ticket = Ticket(response.job_id, response.request)

        def says(words):
            return (status := robot.client.status(ticket)) and words in status.message

        robot.until(lambda: says("is being recorded"))
        camera.await_subscribers(1)
        for _ in range(20):
            camera.send(image_message(robot.view(0), camera.header()))
            time.sleep(0.02)
        robot.until(lambda: says("can be put down"))
        camera.await_subscribers(0)
        shutil.copytree(
            tiny_store,
            robot.store.path,
            dirs_exist_ok=True,
            ignore=shutil.ignore_patterns("locks", "store.json"),
        )
        shutil.copy(tiny_store / "store.json", tmp_path)
        (tmp_path / "store.json").replace(robot.store.identity_file)
        assert robot.reaches(ticket, State.CHECKING).frames_kept == 5


def test_no_node_outlives_its_launch(running, taught_store, monkeypatch):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as launch:
        monkeypatch.setenv("EBLL_LAUNCH_PID", str(launch.pid))
        with running(taught_store, ["learner"]) as robot:
            robot.diagnosis("learner: jobs", lambda *_: True)
            launch.terminate()
            assert robot.stack.processes["learner"].wait(60) == 0
