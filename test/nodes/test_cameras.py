"""A 12-bit camera, and detectors with stamps, pixels and message types of their own."""

import array
import base64
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing, suppress

import cv2
import numpy as np
import pytest
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header, String
from vision_msgs.msg import Detection2D, Detection2DArray

from ebll_ros.errors import EbllError
from ebll_ros.images.decode import decode
from ebll_ros.images.drawn import draw_object
from ebll_ros.images.png import from_png
from ebll_ros.msg import Recognition
from ebll_ros.nodes.client.connection import Connection
from ebll_ros.nodes.common.detections import DetectionFeed
from ebll_ros.nodes.common.messages import time_message
from ebll_ros.nodes.common.robots import PREVIEW
from ebll_ros.nodes.common.threaded import within
from ebll_ros.nodes.console.view import View
from ebll_ros.simulation.fleet import Fleet
from ebll_ros.simulation.stack import large_images
from ebll_ros.sources.label_messages import stamp_of
from ebll_ros.store.store import Store

RIGHT_HALF = (48, 32, 32, 24)
"""Of a 320 x 120 image that is letterboxed to 64 x 64: the centre, width and height."""


def header(stamp):
    return Header(stamp=time_message(stamp))


def deep_image(pixels, stamp=0, scale=16):
    height, width, _ = pixels.shape
    data = array.array("B", (pixels.astype("<u2") * scale).tobytes())
    shape = {"height": height, "width": width, "step": 6 * width}
    return Image(header=header(stamp), encoding="rgb16", data=data, **shape)


def boxes(stamp):
    found = Detection2D()
    centre = found.bbox.center.position
    centre.x, centre.y, found.bbox.size_x, found.bbox.size_y = map(float, RIGHT_HALF)
    return Detection2DArray(header=header(stamp), detections=[found])


def repeat(send, found):
    check = within(60, "It never happened.")
    while not (result := found()):
        check()
        send()
        time.sleep(0.04)
    return result


@pytest.fixture(scope="module")
def robot(running, taught_store):
    """Only the manager takes `pixel_range`. The other nodes must get it from the store."""
    detector = {"use_detections": True, "detector_size": [64, 64], "detector_fit": "letterbox"}
    with running(taught_store, cameras=["", "yolo"], pixel_range=[0, 4095], **detector) as robot:
        robot.images = robot.ros.publisher(Image, "image", 10)
        robot.boxes = robot.ros.publisher(Detection2DArray, "detections", 10)
        robot.until(robot.store.pixel_range)
        live = str(robot.store.pointer().live)
        robot.diagnosis("classifier: model", lambda _, values: values.get("version") == live)
        yield robot


def show(robot, left, right, scale=16):
    """With the boxes 3 microseconds late, as depthai-ros stamps them."""
    stamp = time.time_ns()
    robot.images.publish(deep_image(np.hstack([robot.view(left), robot.view(right)]), stamp, scale))
    robot.boxes.publish(boxes(stamp + 3000))


def fault_of(robot, camera=""):
    return robot.health.get(
        f"{robot.stack.namespace}/classifier: {robot.stack.namespace}/{camera}image", [""]
    )[0]


def test_the_classifier_and_a_lesson_see_the_boxed_object_at_full_brightness(robot):
    answers = []
    robot.ros.subscribe(Recognition, "recognition", answers.append, 100)
    repeat(lambda: show(robot, 0, 1), lambda: len(answers) >= 5)
    assert [each.guesses[0].label for each in answers[:5]].count("blue ring") >= 4
    ticket = robot.client.teach("green triangle", frames=10, method="frozen")
    repeat(
        lambda: show(robot, 0, 2), lambda: (x := robot.client.status(ticket)) and x.quick_version
    )
    status = robot.client.status(ticket)
    assert "pixel_range" not in str(status.warnings)
    sample = robot.store.version(status.quick_version).manifest.holdout[-1]
    assert from_png(robot.store.blobs.get(sample.image)).max() > 100


def test_classify_image_and_the_console_use_the_stores_range(robot):
    pixels = robot.view(1)
    assert (
        robot.client.classify(deep_image(pixels)).guesses == robot.client.classify(pixels).guesses
    )
    view = View(robot.client, "")

    def picture():
        with suppress(EbllError):
            return view.look(None)["picture"]
        return None

    url = repeat(lambda: robot.images.publish(deep_image(pixels)), picture)
    assert np.abs(from_png(base64.b64decode(url.partition(",")[2])) - pixels.astype(int)).mean() < 8


def test_ebll_classify_reads_files_with_the_range_of_the_running_nodes(robot, tmp_path):
    grey = robot.view(1)[..., 0]
    cv2.imwrite(str(tmp_path / "8.png"), grey)
    cv2.imwrite(str(tmp_path / "12.png"), np.rint(grey / 255 * 4095).astype(np.uint16))
    address = f"ros:{robot.stack.namespace}"
    result = subprocess.run(
        [sys.executable, "-m", "ebll_ros.cli.main", "classify", address, tmp_path, "--json"],
        capture_output=True,
        text=True,
        env=os.environ | {"ROS_DOMAIN_ID": str(robot.stack.domain_id)},
    )
    deep, plain = (json.loads(line) | {"source": ""} for line in result.stdout.splitlines())
    assert deep == plain
    assert "pixel_range" not in result.stderr


def test_a_range_that_clips_is_reported(robot):
    repeat(lambda: show(robot, 0, 1, scale=256), lambda: "pixel_range [0, 4095]" in fault_of(robot))
    assert "Set pixel_range" in robot.stack.log("classifier")


def test_another_type_on_the_detections_topic_is_named(robot):
    images = robot.ros.publisher(Image, "yolo/image", 10)
    robot.ros.publisher(String, "yolo/detections", 10)
    repeat(
        lambda: images.publish(deep_image(robot.view(0))),
        lambda: "carries" in fault_of(robot, "yolo/"),
    )
    assert "std_msgs/msg/String, and not vision_msgs/msg/Detection2DArray" in fault_of(
        robot, "yolo/"
    )


def test_the_nearest_stamp_within_the_tolerance_is_paired_and_an_offset_is_named(robot):
    node, pairs, ms = robot.ros.node, [], 10**6

    def call(work):
        return node.call_soon(work).result()

    def keep(image, found):
        pairs.append((stamp_of(image.header) // ms, stamp_of(found.header) // ms))

    feed = call(lambda: DetectionFeed(node, "paired", 0.005, keep))
    assert "nothing publishes" in call(feed.why_unpaired)
    publisher = robot.ros.publisher(Detection2DArray, "paired", 10)
    for stamp in (100, 103, 106, 200):
        call(lambda stamp=stamp: feed.add_image(Image(header=header(stamp * ms))))
    repeat(lambda: None, lambda: "sends nothing" in call(feed.why_unpaired))
    repeat(lambda: None, publisher.get_subscription_count)
    for stamp in (104, 212):
        publisher.publish(boxes(stamp * ms))
    repeat(lambda: None, lambda: "0.012 s after" in call(feed.why_unpaired))
    assert pairs == [(103, 104)]
    call(lambda: feed.add_image(Image(header=header(215 * ms))))
    assert pairs[1:] == [(215, 212)]
    call(feed.close)


@pytest.mark.slow
def test_a_fleets_robot_reads_its_camera_with_the_workstations_range(taught_store, tmp_path):
    store, rng = Store(shutil.copytree(taught_store, tmp_path / "store")), np.random.default_rng(0)
    values = {"engine": "onnxruntime", "precision": "fp32", "views": 2, "pixel_range": [0, 4095]}
    with Fleet(tmp_path, values) as fleet:
        robot = fleet.add_robot("left")
        fleet.until(lambda: Store(robot.store).pixel_range() and fleet.agreeing(), "the range", 60)
        with large_images():
            link = Connection(robot.namespace, robot.domain_id)
        with closing(link):
            images, previews = link.publisher(Image, "image", 10), []
            link.subscribe(CompressedImage, PREVIEW, previews.append, qos_profile_sensor_data)

            def lesson(label, scale):
                ticket = fleet.client.teach(label, robot="left", frames=10, method="frozen")
                repeat(
                    lambda: images.publish(deep_image(draw_object(2, rng, (160, 120)), 0, scale)),
                    lambda: (x := fleet.client.status(ticket)) and (x.quick_version or x.ended),
                )
                return str(fleet.client.status(ticket).warnings)

            assert "pixel_range" not in lesson("green triangle", 16)
            sample = store.open_live()[0].manifest.holdout[-1]
            assert from_png(store.blobs.get(sample.image)).max() > 100
            assert decode(previews[-1]).max() > 100
            assert "pixel_range [0, 4095] clips" in lesson("glare", 256)
