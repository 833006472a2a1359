"""The Python client, and the commands that go through it, against the real nodes."""

import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from sensor_msgs.msg import CompressedImage
from typer.testing import CliRunner

from ebll_ros.cli.app import app
from ebll_ros.client import Client, Code, EbllError, Region, ServiceError, State
from ebll_ros.images.png import to_png

PATIENCE = 120
TAUGHT = ["red star", "blue ring"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def nodes(running, taught_store, data):
    with running(taught_store, data_folders=[str(data)], method="frozen", frames=20) as robot:
        yield robot


@pytest.fixture
def robot(nodes):
    """Each test starts from the two taught labels, with no job."""
    client = nodes.client
    yield nodes
    client.cancel()
    nodes.until(lambda: all(job.ended for job in client.jobs()))
    client.resume()
    if not client.versions()[2].live:
        client.rollback(3)
    nodes.serves(3)


@pytest.fixture
def ebll(robot, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", str(robot.stack.domain_id))

    def run(command, *arguments, store=robot.store.path):
        words = list(map(str, (command, store, *arguments)))
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return run


def names(client):
    return [label.name for label in client.labels()]


def photos(robot, folder, index):
    folder.mkdir(parents=True)
    for number in range(12):
        Image.fromarray(robot.view(index)).save(folder / f"{number}.png")
    return folder


def test_classify_takes_arrays_messages_and_regions(robot):
    pair = np.hstack([robot.view(0), robot.view(1)])
    left = robot.client.classify(pair, region=Region(*np.array([0, 0, 160, 120])))
    message = CompressedImage(format="png", data=to_png(pair))
    right = robot.client.classify(message, region=Region(160, 0, 160, 120))
    assert [left.guesses[0].label, right.guesses[0].label] == TAUGHT
    assert left.version == 3


def test_latest_is_never_stale(robot):
    with robot.filming(1):
        answer = robot.until(robot.client.latest)
    assert answer.label == ("blue ring" if answer.known else "")
    assert answer.guesses[0].label == "blue ring"
    robot.until(lambda: robot.client.latest(max_age=0.1) is None)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda client: client.forget("red star\0x"), "NUL"),
        (lambda client: client.teach("\udcff"), "not Unicode"),
        (lambda client: client.teach("cup", condition={"room": "\udcff"}), "not Unicode"),
        (lambda client: client.teach("cup", region=Region(-1, 0, 5, 5)), "not a region"),
        (lambda client: client.rollback(2**32 + 1), "must lie between"),
        (lambda client: client.classify(np.zeros((8, 8, 3))), "uint8"),
        (lambda client: client.cancel("nope"), "No job"),
        (lambda client: client.correct("cup", until_ns=1), "no frame from that time"),
    ],
)
def test_bad_arguments_are_refused(robot, call, cause):
    with pytest.raises(EbllError, match=cause):
        call(robot.client)
    assert names(robot.client) == TAUGHT


def test_reports(robot, data):
    folder = photos(robot, data / "scored", 0)
    (folder / "notes.txt").write_text("no photo")
    report = robot.client.evaluate("scored", label="red star", condition={"room": "hall"})
    assert (report.version, report.count) == (3, 12)
    assert "notes.txt" in report.notes[0]
    assert any(cell.level == "hall" for cell in report.cells)
    assert robot.client.report().accuracy == pytest.approx(robot.client.versions()[2].accuracy)


def test_a_paused_job_can_be_cancelled_by_its_watcher(robot):
    client = robot.client
    client.pause()

    def watch(status):
        if status.state == State.PAUSED:
            client.cancel(ticket)

    with robot.filming(2), pytest.raises(ServiceError, match="quick version") as refusal:
        ticket = client.submit(client.teach, "triangle").result()
        client.wait(ticket, watch=watch, timeout=PATIENCE)
    assert refusal.value.code == Code.CANCELLED
    assert names(client) == [*TAUGHT, "triangle"]


def test_closing_ends_a_call_that_waits(robot):
    with Client("/nobody", robot.stack.domain_id, timeout=PATIENCE) as client:
        future = client.submit(client.labels)
        robot.until(future.running)
        assert client.latest() is None
    assert "closed" in str(future.exception())


def test_absent_nodes_are_named(robot):
    with (
        Client("/nobody", robot.stack.domain_id, timeout=0.1) as client,
        pytest.raises(EbllError, match="No node offers /nobody/list_labels"),
    ):
        client.labels()


def test_commands_find_the_nodes_that_own_a_store(robot, ebll, monkeypatch):
    monkeypatch.delenv("ROS_DOMAIN_ID")
    ebll("rename", "red star", "星")
    ebll("forget", "blue ring")
    robot.until(lambda: [label.name for label in robot.client.model().labels] == ["星"])
    ebll("rollback")
    assert names(robot.client) == ["星", "blue ring"]
    with pytest.raises(EbllError, match="their own parameters"):
        ebll("forget", "星", "--set", "keep_versions=1")


def test_nodes_and_their_folder_list_the_same(robot, ebll):
    there = f"ros:{robot.stack.namespace}"
    assert ebll("labels", "--json", store=there).stdout == ebll("labels", "--json").stdout
    assert ebll("versions", store=there).stdout == ebll("versions").stdout


def test_export_and_import(robot, ebll, data, tmp_path, monkeypatch):
    ebll("export", "both.ebll", store=f"ros:{robot.stack.namespace}")
    robot.client.forget("red star")
    with pytest.raises(EbllError, match="outside data_folders"):
        ebll("import", shutil.copy(data / "both.ebll", tmp_path))
    monkeypatch.chdir(data.parent)
    ebll("import", f"{data.name}/both.ebll")
    assert sorted(names(robot.client)) == sorted(TAUGHT)


@pytest.mark.slow
def test_teach_from_a_folder_while_paused(robot, ebll, data):
    photos(robot, data / "lesson" / "triangle", 2)
    ebll("pause")
    result = ebll("teach", data / "lesson", "--task", "more", "--no-wait", "--json")
    assert json.loads(result.stdout)["frames_kept"] == 12
    robot.until(lambda: robot.client.jobs()[-1].state == State.PAUSED)
    ebll("resume")
    robot.until(lambda: robot.client.jobs()[-1].state == State.SUCCEEDED)
    assert robot.client.labels()[-1][1:3] == ("triangle", ["more"])


def test_correct_teaches_what_was_just_seen(robot, ebll):
    # A random network takes some runs of random backgrounds for a change of view.
    robot.rng = np.random.default_rng(2)
    for _ in range(30):
        robot.camera.show(robot.view(3))
    status = json.loads(ebll("correct", "yellow cross", "--no-wait", "--json").stdout)
    robot.serves(status["quick_version"])
    assert robot.named(3) >= 0.8


def test_warnings_come_while_collecting_and_ctrl_c_cancels(robot):
    command = [sys.executable, "-m", "ebll_ros.cli.main", "teach", robot.store.path]
    command += ["--label", "cup", "--frames", "5000"]
    robot.view = lambda index: np.zeros((48, 64, 3), np.uint8)
    with robot.filming(None), subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as teach:
        warned = any("The frames are dark" in line for line in teach.stderr)
        teach.send_signal(signal.SIGINT)
        rest = teach.stderr.read()
    del robot.view
    assert (warned, teach.returncode) == (True, 130)
    assert rest.endswith("Cancelled on request.\n")
    assert names(robot.client) == TAUGHT
    assert not robot.spooled()


def test_wait_ends_when_the_learner_has_gone(robot):
    stack = robot.stack
    with Client(stack.namespace, stack.domain_id) as client:
        ticket = client.teach("cup")
        stack.stop("learner")
        client.ros.timeout = 0.1
        with pytest.raises(EbllError, match="learner has gone"):
            client.wait(ticket._replace(job_id="unheard"))
    stack.start("learner")
