import array
import time

import cv2
import numpy as np
import pytest
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from vision_msgs.msg import Classification, Detection2D, Detection2DArray, ObjectHypothesisWithPose

from ebll_ros import srv
from ebll_ros.images.decode import decode
from ebll_ros.images.frame import Region
from ebll_ros.msg import Recognition
from ebll_ros.nodes.client.connection import ServiceError
from ebll_ros.nodes.common.messages import image_message, region_message, time_message
from ebll_ros.nodes.common.threaded import within
from ebll_ros.simulation.camera import SimulatedCamera
from ebll_ros.sources.label_messages import stamp_of

RELIABLE = QoSProfile(depth=5)
BEST_EFFORT = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)


@pytest.fixture(scope="module")
def robot(running, taught_store):
    """A classifier alone, on simulated time that never starts. Other cameras are left to tests."""
    cameras = ["", "spare", "swapped", "absent"]
    with running(taught_store, ["classifier"], cameras=cameras, use_sim_time=True) as robot:
        robot.serves(robot.store.pointer().live)
        yield robot


def image_health(robot, found, camera=""):
    return robot.diagnosis(f"classifier: {robot.stack.namespace}/{camera}image", found)


def answer_to(robot, image):
    stamp = robot.camera.send(image)
    return robot.until(lambda: robot.camera.answer(stamp))


def jpeg(pixels, header):
    data = cv2.imencode(".jpg", pixels[..., ::-1])[1].tobytes()
    return CompressedImage(header=header, format="jpeg", data=array.array("B", data))


def first_answer(robot, camera, topic, qos, image):
    """From a new publisher that repeats `image` until it is answered, and then goes away."""
    node, answers = robot.ros.node, []
    image.header.frame_id = f"{topic} {time.time_ns()}"
    listener = robot.ros.subscribe(Recognition, f"{camera}/recognition", answers.append, 10)
    publisher = robot.ros.publisher(type(image), f"{camera}/{topic}", qos)
    check = within(60, "No answer came.")
    while not (ours := [each for each in answers if each.header == image.header]):
        check()
        publisher.publish(image)
        time.sleep(0.1)
    node.call_soon(lambda: (node.destroy_publisher(publisher), node.destroy_subscription(listener)))
    return ours[0]


def test_an_answer_carries_its_image_header_and_ordered_scores(robot):
    header = Header(stamp=time_message(123_456_789_012), frame_id="wrist")
    seen = answer_to(robot, image_message(robot.view(0), header))
    assert seen.classification.header == seen.recognition.header == header
    scores = [guess.score for guess in seen.recognition.guesses]
    assert [guess.label for guess in seen.recognition.guesses] == ["red star", "blue ring"]
    assert 1 >= scores[0] >= scores[1] >= 0
    assert seen.recognition.store_id == robot.store.id


def test_an_unknown_scene_has_guesses_but_no_results(robot):
    # The network is random, so it takes some scenes for an object.
    scenes = np.random.default_rng(0).integers(0, 2, (20, 8, 8, 3), np.uint8) * np.uint8(255)
    answers = [robot.camera.show(scene.repeat(16, 0).repeat(16, 1)) for scene in scenes]
    unknown = [seen for seen in answers if not seen.recognition.known]
    assert len(unknown) >= 10
    assert {(seen.label, len(seen.recognition.guesses)) for seen in unknown} == {("", 2)}


def test_stamps_may_be_zero_or_jump_back(robot):
    for seconds in (50, 0, 49, 0, 2):
        image = image_message(robot.view(1), Header(stamp=time_message(seconds * 10**9)))
        assert answer_to(robot, image).guess == "blue ring"


def test_the_resolution_may_change_in_mid_stream(robot):
    for size in ((640, 480), (161, 119), (1920, 1080), (97, 203), (160, 120)):
        assert robot.camera.show(robot.view(0, size)).guess == "red star"


def test_bad_frames_cost_one_message_and_the_node_goes_on(robot):
    _, before = image_health(robot, lambda *_: True)
    bad = [
        Image(height=2, width=2, encoding="16UC1", step=4, data=bytes(8)),
        Image(height=480, width=640, encoding="rgb8", step=1920, data=bytes(9)),
        Image(),
    ]
    for count, image in enumerate(bad, int(before["failed"]) + 1):
        robot.camera.send(image)
        fault, _ = image_health(robot, lambda _, values, n=count: int(values["failed"]) == n)
        assert fault != "OK"
    assert robot.named(0) >= 0.9
    complaints = [line for line in robot.stack.log("classifier").splitlines() if "16UC1" in line]
    assert len(complaints) == 1
    assert f"{robot.stack.namespace}/image" in complaints[0]


def test_the_newest_frame_wins_and_drops_are_counted(robot):
    _, before = image_health(robot, lambda *_: True)
    # Decoding a large noisy PNG is far slower than receiving it.
    pixels = cv2.resize(robot.view(0), (3000, 3000), interpolation=cv2.INTER_NEAREST)
    data = array.array("B", cv2.imencode(".png", pixels)[1].tobytes())
    first_answer(robot, "spare", "image", RELIABLE, CompressedImage(format="png", data=data))
    answers = []
    robot.ros.subscribe(Recognition, "spare/recognition", answers.append, 100)
    publisher = robot.ros.publisher(CompressedImage, "spare/image", 100)
    while not answers:
        publisher.publish(CompressedImage(format="png", data=data))
        time.sleep(0.2)
    for number in range(1, 41):
        header = Header(stamp=time_message(number))
        publisher.publish(CompressedImage(header=header, format="png", data=data))
    robot.until(lambda: stamp_of(answers[-1].header) == 40)
    assert len({stamp_of(each.header) for each in answers}) < 30
    _, counts = image_health(robot, lambda *_: True, "spare/")
    assert int(counts["dropped"]) > 0
    assert int(counts["received"]) == int(counts["answered"]) + int(counts["dropped"])
    assert image_health(robot, lambda *_: True)[1]["received"] == before["received"]


def test_a_camera_may_come_back_with_another_type_or_qos(robot):
    large = robot.view(1, (1920, 1080))
    for topic, qos, image in (
        ("image", BEST_EFFORT, image_message(robot.view(1), Header())),
        ("image", BEST_EFFORT, image_message(large, Header())),
        ("image", RELIABLE, image_message(large, Header())),
        ("image/compressed", BEST_EFFORT, jpeg(large, Header())),
        ("image", RELIABLE, jpeg(large, Header())),
    ):
        assert first_answer(robot, "swapped", topic, qos, image).guesses[0].label == "blue ring"


def test_silence_is_reported_with_its_likely_cause(robot):
    image_health(robot, lambda fault, _: "Nothing publishes on" in fault, "absent/")
    robot.ros.publisher(Image, "absent/image", BEST_EFFORT)
    image_health(robot, lambda fault, _: "best-effort" in fault, "absent/")
    assert "No images from" in robot.stack.log("classifier")


def test_the_task_parameter_selects_a_head(robot):
    try:
        assert not robot.set("classifier", task="shapes")
        assert robot.camera.show(robot.view(0)).recognition.task == "shapes"
        assert min(robot.named(0), robot.named(1)) >= 0.8
        assert not robot.set("classifier", task="shape")
        robot.camera.send(image_message(robot.view(0), Header()))
        image_health(robot, lambda fault, _: "Did you mean 'shapes'" in fault)
    finally:
        robot.set("classifier", task="")


def test_a_fixed_region_is_all_that_is_looked_at(robot):
    both = np.hstack([robot.view(0), robot.view(1)])
    try:
        for x, label in ((0, "red star"), (160, "blue ring")):
            assert not robot.set("classifier", region=[x, 0, 160, 120])
            assert robot.camera.show(both).guess == label
    finally:
        robot.set("classifier", region=[0, 0, 0, 0])


def test_smoothing_outvotes_one_odd_frame(robot):
    try:
        assert not robot.set("classifier", smoothing=60)
        annotation = [robot.camera.show(robot.view(index)).guess for index in (0, 0, 0, 0, 1)]
        assert annotation == ["red star"] * 5
    finally:
        robot.set("classifier", smoothing=0)
    assert robot.camera.show(robot.view(1)).guess == "blue ring"


def test_bad_parameter_changes_are_refused(robot):
    assert "region" in robot.set("classifier", region=[1, 2])[0]
    assert robot.set("classifier", strictness=2.0)
    assert robot.set("classifier", store="/elsewhere")


def test_classify_image_answers_one_picture(robot):
    def classify(**fields):
        return robot.ros.call(srv.ClassifyImage, "classify_image", **fields).recognition

    both = np.hstack([robot.view(0), robot.view(1)])
    right = region_message(Region(160, 0, 160, 120))
    assert classify(image=image_message(both, Header()), region=right).guesses[0].label_id == 2
    assert classify(compressed=jpeg(robot.view(0), Header())).guesses[0].label == "red star"
    with pytest.raises(ServiceError, match="empty"):
        classify()


def test_the_debug_image_shows_the_answer(robot):
    pictures, pixels = [], robot.view(0, (320, 240))
    listener = robot.ros.subscribe(Image, "debug_image", pictures.append, 1)
    while not pictures:
        robot.camera.show(pixels)
    robot.ros.node.call_soon(lambda: robot.ros.node.destroy_subscription(listener))
    drawn = decode(pictures[0])
    assert np.array_equal(drawn[40:-4, 4:-4], pixels[40:-4, 4:-4])
    assert (drawn[:20, :80] == 255).all(-1).any()


def test_a_classifier_on_a_cpu_does_not_load_torch(robot):
    with open(f"/proc/{robot.stack.processes['classifier'].pid}/maps") as maps:  # noqa: PTH123
        assert "libtorch" not in maps.read()


def detections(header, *boxes):
    found = []
    for number, (x, y, width, height) in enumerate(boxes):
        detection = Detection2D(id=str(number), results=[ObjectHypothesisWithPose()])
        detection.results[0].pose.pose.position.z = 1.5
        detection.bbox.center.position.x, detection.bbox.center.position.y = float(x), float(y)
        detection.bbox.size_x, detection.bbox.size_y = float(width), float(height)
        found.append(detection)
    return Detection2DArray(header=header, detections=found)


def test_boxes_are_matched_by_stamp_and_teach_the_same_crops(running, taught_store):
    with running(taught_store, use_detections=True, strictness=0.0) as robot:
        camera, labelled, whole = SimulatedCamera(robot.ros), {}, []
        boxes = robot.ros.publisher(Detection2DArray, "detections", 10)
        keep = lambda message: labelled.update({stamp_of(message.header): message})  # noqa: E731
        robot.ros.subscribe(Detection2DArray, "labelled_detections", keep, 100)
        robot.ros.subscribe(Classification, "classification", whole.append, 100)

        def show(left, right, *found):
            image = image_message(np.hstack([robot.view(left), robot.view(right)]), camera.header())
            # A later frame, which no detector answers, must not take the boxes.
            stamp = camera.send(image)
            camera.send(image_message(robot.view(None), camera.header()))
            boxes.publish(detections(image.header, *found))
            time.sleep(0.05)
            return stamp

        def answered(*scene):
            stamps, check = [], within(60, "No boxes were labelled.")
            while not (done := [labelled[each] for each in stamps if each in labelled]):
                check()
                stamps.append(show(*scene))
            return done[0].detections

        left, right = (80, 60, 160, 120), (240, 60, 158, 118)
        found = answered(0, 1, right, (900, 900, 10, 10), left, (0, 0, float("nan"), 1))
        names = [each.results[0].hypothesis.class_id if each.results else "" for each in found]
        assert names == ["blue ring", "", "red star", ""]
        assert [each.id for each in found] == ["0", "1", "2", "3"]
        assert found[0].results[0].pose.pose.position.z == 1.5
        assert robot.until(lambda: whole)[-1].results[0].class_id == "red star"
        assert not answered(0, 1)

        ticket = robot.client.teach("green triangle")
        while not ((status := robot.client.status(ticket)) and status.quick_version):
            assert not (status and status.ended), status
            show(0, 2, right)
        robot.diagnosis("classifier: model", lambda _, v: int(v["version"]) >= status.quick_version)
        found = answered(0, 2, left, right)
        assert [each.results[0].hypothesis.class_id for each in found] == [
            "red star",
            "green triangle",
        ]
