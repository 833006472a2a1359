import itertools
import threading
from contextlib import contextmanager

import exports
import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from PIL import Image as Picture
from rclpy.action import ActionClient
from sensor_msgs.msg import Image
from std_srvs.srv import SetBool

from ebll_ros import srv
from ebll_ros.action import Teach
from ebll_ros.images.frame import Annotation, Region
from ebll_ros.jobs.job import Code, State
from ebll_ros.msg import JobStatus
from ebll_ros.nodes.client.client import Ticket
from ebll_ros.nodes.client.connection import ServiceError
from ebll_ros.nodes.common.messages import image_message


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def shared(running, taught_store, data):
    with running(taught_store, data_folders=[str(data)], frames=10) as robot:
        yield robot


@pytest.fixture
def robot(shared):
    """Training is paused, so that a test pays only for what it needs. Its lessons are undone."""
    shared.ros.call(SetBool, "pause_training", data=True)
    before = shared.store.pointer().live
    yield shared
    shared.client.cancel()
    shared.until(lambda: not shared.spooled())
    if shared.store.pointer().live != before:
        shared.ros.call(srv.SelectVersion, "rollback", version=before)
    assert not shared.set("learner", frame_timeout=10)
    shared.serves(before)
    shared.stack.check()


@contextmanager
def publishing(robot, topic, make, most=None):
    """Once the learner listens, and for as long as the block runs."""
    publisher, stop = robot.ros.publisher(Image, topic, 10), threading.Event()

    def publish():
        sent = 0
        while not stop.wait(0.03) and sent != most:
            if publisher.get_subscription_count():
                publisher.publish(make())
                sent += 1

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def views(robot, index):
    return lambda: image_message(robot.view(index), robot.camera.header())


def labels(robot):
    return {each.name: each for each in robot.ros.call(srv.ListLabels, "list_labels").labels}


def test_states_and_codes_are_those_of_the_message():
    assert all(getattr(JobStatus, state.name) == state for state in State)
    assert all(getattr(JobStatus, f"ERROR_{code.name}") == code for code in Code)


@pytest.mark.parametrize(
    ("options", "cause", "code"),
    [
        ({"label": "cup", "method": "ebl"}, "Unknown method 'ebl'. Did you mean 'ebll'", 1),
        ({}, "The label is empty", 1),
        ({"label": "  ", "task": "kitchen"}, "The label is empty", 1),
        ({"task": "kitchen"}, "The label is empty, and nothing publishes on .*/label", 1),
        ({"label": "c" * 201}, "the limit is 200", 1),
        ({"label": "cup", "frames": 2}, "Too few frames: 2 asked for", 4),
        ({"label": "cup", "frames": 10**6}, "50,000", 1),
        ({"label": "cup", "image_topics": ["no good"]}, "not a valid topic name", 1),
        ({"task": "t", "source": "/etc"}, "outside data_folders", 1),
        ({"task": "t", "source": "../x"}, "outside data_folders", 1),
        ({"task": "t", "source": "absent"}, "There is no photo, folder or bag", 1),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(robot, options, cause, code):
    before = robot.store.pointer()
    with pytest.raises(ServiceError, match=cause) as refusal:
        robot.client.teach(**options)
    assert refusal.value.code == code
    assert robot.store.pointer() == before


def test_a_link_does_not_lead_out_of_the_data_folders(robot, data, tmp_path):
    (data / "link").symlink_to(tmp_path)
    with pytest.raises(ServiceError, match="outside data_folders"):
        robot.client.teach(task="t", source="link")


def fails(robot, cause, code, **options):
    before = robot.store.pointer()
    assert not robot.set("learner", frame_timeout=2)
    with pytest.raises(ServiceError, match=cause) as failure:
        robot.client.wait(robot.client.teach("cup", **options))
    assert failure.value.code == code
    assert robot.store.pointer() == before
    assert not robot.spooled()


def test_a_silent_topic_is_named_beside_those_that_have_images(robot):
    robot.serves(robot.store.pointer().live)
    cause = r"Nothing publishes on /wrong\. Images are on: .*/image"
    fails(robot, cause, Code.NO_IMAGES, image_topics=["/wrong"])


def test_undecodable_images_fail_the_job_with_their_cause(robot):
    depth = Image(height=2, width=2, encoding="32FC1", step=8, data=bytes(16))
    with publishing(robot, "depth", lambda: depth):
        fails(robot, "/depth.*32FC1", Code.NO_IMAGES, image_topics=["depth"])


def test_a_camera_that_stops_too_soon_fails_the_job(robot):
    frames = itertools.chain([views(robot, 2)()], itertools.repeat(Image()))
    # Those that are sent before both ends have matched are lost, so the good one comes late.
    frames = itertools.chain(itertools.repeat(Image(), 15), frames)
    with publishing(robot, "brief", lambda: next(frames)):
        fails(robot, "Too few frames.*cup has 1", Code.TOO_FEW_FRAMES, image_topics=["brief"])


def test_one_camera_cannot_teach_two_labels_at_once(robot):
    robot.client.teach("cup")
    with pytest.raises(ServiceError, match="still collecting") as refusal:
        robot.client.teach("plate")
    assert refusal.value.code == Code.BUSY


def test_several_topics_teach_one_label(robot):
    with (
        publishing(robot, "left", views(robot, 2), most=25),
        publishing(robot, "right", views(robot, 2), most=25),
    ):
        ticket = robot.client.teach("green triangle", frames=30, image_topics=["left", "right"])
        status = robot.client.wait(ticket, trained=False)
    assert status.frames_kept == 30
    robot.serves(status.quick_version)
    assert robot.named(2) >= 0.8


def test_a_folder_teaches_its_labels(robot, data):
    for name, index in (("007", 2), ("Bananë (ripe)", 3)):
        (data / "photos" / name).mkdir(parents=True)
        for number in range(5):
            Picture.fromarray(robot.view(index)).save(data / "photos" / name / f"{number}.png")
    (data / "photos" / "007" / "cut \udcff.jpg").write_bytes(b"\xff\xd8")
    status = robot.client.wait(robot.client.teach(task="shelf", source="photos"), trained=False)
    assert any("cut" in warning for warning in status.warnings)
    assert {name: list(each.tasks) for name, each in labels(robot).items() if each.id > 2} == {
        "007": ["shelf"],
        "Bananë (ripe)": ["shelf"],
    }


def test_a_data_set_is_taught_under_its_own_name_and_scored(robot, data):
    def shot(split, number):
        pixels = robot.view(2)
        box = (2, 2, pixels.shape[1] - 4, pixels.shape[0] - 4)
        return exports.Shot(split, str(number), pixels, [("wedge", box)])

    exports.cvat_coco(data / "workshop", [*(shot("train", n) for n in range(5)), shot("valid", 5)])
    robot.client.wait(robot.client.teach(source="workshop"), trained=False)
    assert list(labels(robot)["wedge"].tasks) == ["workshop"]
    boxes = robot.client.evaluate("workshop").boxes
    assert (boxes.scenes, boxes.true_boxes) == (1, 1)


def test_a_region_outside_the_picture_is_named(robot):
    with robot.filming(2):
        fails(robot, "outside the picture", Code.NO_IMAGES, region=Region(500, 500, 10, 10))


@pytest.mark.slow
def test_teaching_goes_on_while_an_earlier_task_trains(robot):
    first = robot.teach(2, trained=False, method="lwf", frames=30)
    robot.reaches(first, State.PAUSED)
    second = robot.teach(3, trained=False, method="ewc", frames=30)
    robot.serves(robot.reaches(second, State.QUEUED).quick_version)
    assert robot.named(3) >= 0.8
    robot.ros.call(SetBool, "pause_training", data=False)
    ends = [robot.client.wait(ticket) for ticket in (first, second)]
    assert [status.method for status in ends] == ["lwf", "ewc"]
    assert ends[1].quick_version < ends[0].trained_version < ends[1].trained_version
    robot.serves(ends[1].trained_version)
    assert min(robot.named(index) for index in range(4)) >= 0.7
    assert labels(robot)["yellow cross"].frames == 25


def test_a_task_stays_open_for_more_labels_until_it_is_closed(robot):
    first = robot.teach(2, task="pair", more_labels_follow=True)
    second = robot.teach(3, task="pair", more_labels_follow=True)
    closing = robot.client.teach(task="pair")
    assert [tuple(each) for each in (second, closing)] == [(first.job_id, 2), (first.job_id, 3)]
    robot.reaches(closing, State.PAUSED)
    assert list(labels(robot)["yellow cross"].tasks) == ["pair"]


def test_cancelling_keeps_the_quick_version_and_says_so(robot):
    ticket = robot.teach(2, trained=False)
    robot.client.cancel(ticket)
    with pytest.raises(ServiceError, match=r"quick version \d+ stays"):
        robot.client.wait(ticket)
    assert "green triangle" in labels(robot)
    assert not robot.spooled()


def test_a_correction_teaches_the_frames_just_answered(robot):
    # A random network takes some runs of random backgrounds for a change of view.
    robot.rng = np.random.default_rng(2)
    assert robot.named(2) == 0
    response = robot.ros.call(srv.Correct, "correct", label="green triangle", frames=20)
    ticket = Ticket(response.job_id, response.request)
    robot.serves(robot.client.wait(ticket, trained=False).quick_version)
    assert robot.named(2) >= 0.8


class Goal:
    def __init__(self, robot, **fields):
        node, self.robot, self.feedback = robot.ros.node, robot, []
        if not hasattr(robot, "action"):
            robot.action = node.call_soon(lambda: ActionClient(node, Teach, "teach")).result()
            assert robot.action.wait_for_server(60)
        tell = lambda message: self.feedback.append(message.feedback.status)  # noqa: E731
        self.handle = self.done(lambda: robot.action.send_goal_async(Teach.Goal(**fields), tell))

    def done(self, start):
        future = self.robot.ros.node.call_soon(start).result()
        self.robot.until(future.done)
        return future.result()


def test_the_action_gives_feedback_up_to_its_result(robot):
    robot.ros.call(SetBool, "pause_training", data=False)
    with robot.filming(2):
        goal = Goal(robot, label="green triangle", frames=30)
        end = goal.done(goal.handle.get_result_async)
    assert (end.status, end.result.success) == (GoalStatus.STATUS_SUCCEEDED, True)
    assert end.result.status.trained_version == robot.store.pointer().live
    assert {State.COLLECTING, State.TRAINING} <= {status.state for status in goal.feedback}


def test_the_action_can_be_cancelled_and_refuses_bad_goals(robot):
    goal = Goal(robot, label="cup", method="magic")
    end = goal.done(goal.handle.get_result_async)
    assert (end.status, end.result.error_code) == (GoalStatus.STATUS_ABORTED, Code.BAD_REQUEST)
    assert "magic" in end.result.message

    goal = Goal(robot, label="cup")
    goal.done(goal.handle.cancel_goal_async)
    end = goal.done(goal.handle.get_result_async)
    assert (end.status, end.result.error_code) == (GoalStatus.STATUS_CANCELED, Code.CANCELLED)
    assert "cup" not in labels(robot)


def test_evaluate_scores_the_live_camera_without_learning(robot):
    before = robot.store.pointer()
    with robot.filming(1):
        response = robot.ros.call(srv.Evaluate, "evaluate", label="blue ring", frames=12)
    total = response.accuracy.cells[0]
    assert (total.count, total.correct) == (12, 12)
    assert robot.store.pointer() == before


# Last, because the label topic then has a publisher for good.
def test_labels_are_matched_to_frames_by_stamp_and_not_by_arrival(robot):
    camera = robot.camera
    camera.say(Annotation(role="ignore"))
    camera.await_subscribers(1)
    ticket = robot.client.teach(task="late")
    camera.await_subscribers(2)
    for name, index, count in (("green triangle", 2, 4), ("yellow cross", 3, 3)):
        header = camera.header()
        for _ in range(count):
            camera.send(views(robot, index)())
        camera.say(Annotation(name), header)
    camera.say(Annotation(task="late", role="end_of_task"))
    robot.client.wait(ticket, trained=False)
    taught = labels(robot)
    assert (taught["green triangle"].frames, taught["yellow cross"].frames) == (4, 3)


def test_the_manager_scores_with_the_strictness_that_the_classifier_has_now(robot):
    def accepted():
        return robot.client.evaluate(label="red star", frames=5).accepted

    try:
        with robot.filming(0):
            assert accepted() > 0.5
            assert not robot.set("classifier", strictness=1.0)
            assert accepted() == 0
        robot.client.rename("red star", "star")
        assert robot.client.report().accepted == 0
    finally:
        robot.set("classifier", strictness=0.5)
