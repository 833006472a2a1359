import os
import threading
import time
from array import array

import pytest

rclpy = pytest.importorskip("rclpy")

from rclpy.qos import qos_profile_sensor_data as BEST_EFFORT  # noqa: E402
from sensor_msgs.msg import Image  # noqa: E402

from ebll_ros.msg import Recognition  # noqa: E402
from ebll_ros.nodes.client.probe import check_cameras, check_ros  # noqa: E402

RELIABLE = 1
# A check returns at the first image, so only one that expects silence uses up its time.
PATIENT, BRIEF = 30, 0.2


def picture(encoding="rgb8", depth=3):
    data = array("B", bytes(8 * 6 * depth))
    return Image(width=8, height=6, step=8 * depth, encoding=encoding, data=data)


def until(condition):
    deadline = time.monotonic() + PATIENT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Graph:
    """A robot and the doctor, as two DDS participants."""

    def __init__(self):
        self.contexts = [rclpy.Context(), rclpy.Context()]
        for context in self.contexts:
            context.init(args=[])
        self.robot = rclpy.create_node("robot", context=self.contexts[0])
        self.doctor = rclpy.create_node("doctor", context=self.contexts[1])
        self.streams, self.stop = [], threading.Event()
        self.thread = threading.Thread(target=self.send)
        self.thread.start()

    def send(self):
        while not self.stop.wait(0.02):
            for publisher, message in self.streams:
                publisher.publish(message)

    def offer(self, topic, message=None, qos=RELIABLE, kind=Image):
        publisher = self.robot.create_publisher(kind, topic, qos)
        if message:
            self.streams.append((publisher, message))
        self.discover(self.doctor.get_publishers_info_by_topic, topic)

    def read(self, topic, qos):
        self.robot.create_subscription(Image, topic, lambda message: None, qos)
        self.discover(self.doctor.get_subscriptions_info_by_topic, topic)

    def discover(self, endpoints, topic):
        until(lambda: any(each.node_name == "robot" for each in endpoints(topic)))

    def check(self, topic, seconds):
        return list(check_cameras(self.doctor, topic, seconds))


@pytest.fixture
def graph(monkeypatch):
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    if os.environ.get("ROS_DISTRO") == "humble":
        monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    monkeypatch.setenv("ROS_DOMAIN_ID", str(215 + os.getpid() % 16))
    graph = Graph()
    yield graph
    graph.stop.set()
    graph.thread.join()
    for node in (graph.robot, graph.doctor):
        node.destroy_node()
        node.context.shutdown()


@pytest.mark.parametrize("qos", [RELIABLE, BEST_EFFORT], ids=["reliable", "best_effort"])
def test_working_camera(graph, qos):
    graph.offer("/eye", picture(), qos)
    [finding] = graph.check("/eye", PATIENT)
    assert (finding.status, finding.message) == ("ok", "/eye sends 8 x 6 rgb8.")


def test_wrong_topic_names_the_right_one(graph):
    graph.offer("/eye", picture())
    [finding] = graph.check("/ear", BRIEF)
    assert finding.status == "problem"
    assert "Nothing publishes on /ear. Images are on: /eye." in finding.message
    assert "image:=" in finding.fix


def test_with_no_topic_it_checks_what_the_classifier_reads(graph):
    graph.offer("/eye", picture())
    graph.offer("/recognition", kind=Recognition)
    graph.read("/image", RELIABLE)
    [finding] = graph.check("", BRIEF)
    assert finding.status == "problem"
    assert "Nothing publishes on /image." in finding.message


def test_reliable_reader_of_a_best_effort_camera(graph):
    graph.offer("/eye", picture(), BEST_EFFORT)
    graph.read("/eye", RELIABLE)
    camera, qos = graph.check("/eye", PATIENT)
    assert (camera.status, qos.check, qos.status) == ("ok", "qos", "problem")
    assert "/robot cannot hear" in qos.message
    assert "reliability to auto" in qos.fix


def test_best_effort_reader_of_a_reliable_camera_is_no_mismatch(graph):
    graph.offer("/eye", picture())
    graph.read("/eye", BEST_EFFORT)
    assert [finding.status for finding in graph.check("/eye", PATIENT)] == ["ok"]


def test_silent_camera(graph):
    graph.offer("/eye")
    [finding] = graph.check("/eye", BRIEF)
    assert finding.status == "problem"
    assert "sends no images" in finding.message


@pytest.mark.parametrize(("topic", "status"), [("/depth", "problem"), ("", "warning")])
def test_depth_image_is_a_problem_only_once_chosen(graph, topic, status):
    graph.offer("/depth", picture("32FC1", 4))
    [finding] = graph.check(topic, PATIENT)
    assert finding.status == status
    assert "32FC1" in finding.message


def test_invalid_topic_name(graph):
    [finding] = graph.check("no spaces", BRIEF)
    assert "not a valid topic name" in finding.message


def test_ros_with_no_camera(graph):
    ros, camera = check_ros("", BRIEF)
    assert (ros.status, camera.status) == ("ok", "warning")
    assert f"domain {os.environ['ROS_DOMAIN_ID']}" in ros.message


def test_node_that_cannot_start(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "kitchen")
    [finding] = check_ros("", BRIEF)
    assert finding.status == "problem"
    assert "ROS_DOMAIN_ID" in finding.fix


def test_16_bit_data_that_would_look_black_are_a_warning_until_a_range_is_set(graph):
    graph.offer("/infrared", picture("mono16", 2))
    (finding,) = graph.check("/infrared", PATIENT)
    assert finding.status == "warning" and "pixel_range" in finding.message
    assert [x.status for x in check_cameras(graph.doctor, "/infrared", PATIENT, (0, 1023))] == [
        "ok"
    ]
