"""Finding, pointing and correcting, through the nodes and with a camera that runs freely."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray

from ebll_ros.client import FindCode, FindError, ServiceError
from ebll_ros.images.boxes import iou, relative
from ebll_ros.images.drawn_rooms import OBJECT_RADIUS, Placement, Room
from ebll_ros.images.frame import Region
from ebll_ros.jobs.job import Code
from ebll_ros.nodes.common.messages import image_message
from ebll_ros.nodes.common.threaded import LATCHED

STAR, RING = Placement(0, (-0.3, 0.1, 0.9)), Placement(1, (0.3, -0.1, 1.0))
STRANGER = Placement(6, (0.35, 0.25, 0.9))


@pytest.fixture(scope="module")
def robot(running, room_store):
    with running(room_store, large_buffers=True, use_depth=True, frames=10) as robot:
        robot.client.pause()
        robot.tf = robot.ros.publisher(TFMessage, "/tf", 10)
        # The optical frame looks along the base's x axis, from a metre above it.
        mount = transform(Header(frame_id="base_link"), "camera", z=1.0)
        turn = mount.transform.rotation
        turn.x, turn.y, turn.z, turn.w = -0.5, 0.5, -0.5, 0.5
        robot.ros.publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=[mount]))
        yield robot


def transform(header, child, x=0.0, z=0.0):
    message = TransformStamped(header=header, child_frame_id=child)
    message.transform.translation.x, message.transform.translation.z = x, z
    return message


@contextmanager
def filming(robot, *placements, depth=1.0):
    """Gives the view, which stays put. The base stands 2 m along the x axis of odom."""
    view = Room(2).view(placements, np.random.default_rng(0))
    camera, stop = robot.camera, threading.Event()

    def film():
        while not stop.wait(0.12):
            header = camera.header()
            noise = robot.rng.integers(2, size=view.pixels.shape[1:], dtype=np.uint8)
            camera.send_depth(depth * view.depth, header)
            camera.send(image_message(view.pixels ^ noise, header))
            odom = Header(frame_id="odom", stamp=camera.header().stamp)
            robot.tf.publish(TFMessage(transforms=[transform(odom, "base_link", x=2.0)]))

    thread = threading.Thread(target=film)
    thread.start()
    try:
        yield view
    finally:
        stop.set()
        thread.join()


def failure(robot, *labels, **options):
    with pytest.raises(FindError) as raised:
        robot.client.find(labels, **options)
    return raised.value


def soon(attempt, is_good):
    """On a busy machine, one short search can miss a frame or its depth, and a track can lapse."""
    for _ in range(15):
        if is_good(result := attempt()):
            break
    return result


def short_failure(code, robot, *labels, saying="", timeout=1, **options):
    def attempt():
        """A frame of the view before this one may still be on its way, and be found in."""
        try:
            robot.client.find(labels, timeout=timeout, **options)
        except FindError as error:
            return error

    return soon(attempt, lambda x: x and x.code == code and saying in str(x))


def points_of(cloud):
    assert [each.name for each in cloud.fields] == ["x", "y", "z", "label"]
    return np.frombuffer(cloud.data, [("xyz", "<f4", 3), ("label", "<u4")])


def overlap(first, second):
    return iou(relative(first, 1, 1), relative(second, 1, 1))


def middle(box):
    return box.x + box.width // 2, box.y + box.height // 2


def goes_live(robot, ticket):
    status = robot.client.wait(ticket, trained=False, timeout=120)
    assert status.quick_version, status
    robot.client.cancel()
    robot.until(lambda: robot.client.model().version == status.quick_version)
    return status


def test_find_gives_poses_and_points_in_the_target_frame_with_the_topics_ids(robot):
    clouds = []
    subscription = robot.ros.subscribe(PointCloud2, "object_points", clouds.append, 5)
    with filming(robot, STAR, RING):
        robot.until(lambda: clouds and len(set(points_of(clouds[-1])["label"])) == 2, "points")
        found = robot.client.find(["red star", "blue ring"], timeout=60, target_frame="odom")
    robot.ros.node.call_soon(lambda: robot.ros.node.destroy_subscription(subscription)).result()
    assert {each.track for each in found} == set(points_of(clouds[-1])["label"])
    for name, (right, down, ahead) in (("red star", STAR.centre), ("blue ring", RING.centre)):
        (own,) = (each for each in found if each.label == name)
        true = (2 + ahead, -right, 1 - down)
        assert own.position == pytest.approx(true, abs=0.03)
        assert own.size[:2] == pytest.approx((2 * OBJECT_RADIUS,) * 2, abs=0.06)
        assert own.frame_id == own.points.header.frame_id == "odom"
        points = points_of(own.points)["xyz"]
        assert len(points) > 1000
        assert np.linalg.norm(points - true, axis=1).max() < 1.1 * OBJECT_RADIUS


def test_find_tells_its_failures_apart(robot):
    never = failure(robot, "Red Star", timeout=600)
    assert (never.code, "There is 'red star'" in str(never)) == (FindCode.NEVER_TAUGHT, True)
    blind = short_failure(FindCode.NO_CAMERA, robot, "red star", timeout=0.2)
    assert blind.code == FindCode.NO_CAMERA
    assert failure(robot, "red star", timeout=float("nan")).code == FindCode.BAD_REQUEST
    assert failure(robot, "red star", camera="left").code == FindCode.BAD_REQUEST
    with filming(robot, STAR):
        unseen = short_failure(FindCode.NOT_SEEN, robot, "red star", "blue ring")
        lost = short_failure(FindCode.NO_TRANSFORM, robot, "red star", target_frame="moon")
        feedback = []

        def stop_after_a_frame(each):
            feedback.append(each)
            return each.frames_searched > 0

        stopped = failure(robot, "blue ring", timeout=600, watch=stop_after_a_frame)
    with filming(robot, STAR, depth=np.nan):
        flat = short_failure(FindCode.NO_DEPTH, robot, "red star", saying="no valid")
    assert (unseen.code, str(unseen)) == (FindCode.NOT_SEEN, "Not seen: 'blue ring'.")
    assert [each.label for each in unseen.objects] == ["red star"]
    assert (lost.code, lost.objects[0].frame_id) == (FindCode.NO_TRANSFORM, "camera")
    assert (stopped.code, feedback[-1].seen) == (FindCode.CANCELLED, ["red star"])
    assert (flat.code, flat.objects[0].position) == (FindCode.NO_DEPTH, None)


def test_the_manuals_example_gets_an_objects_position(robot):
    page = (Path(__file__).parents[2] / "docs" / "fetching.md").read_text()
    program = page.partition("```python\n")[2].partition("```")[0]
    with filming(robot, STAR, RING):
        said = subprocess.check_output(
            [
                sys.executable,
                "-c",
                program,
                "red star",
                "--ros-args",
                "-r",
                f"__ns:={robot.stack.namespace}",
            ],
            text=True,
            env=os.environ | {"ROS_DOMAIN_ID": str(robot.stack.domain_id)},
        )
    assert list(map(float, said.split()[3:6])) == pytest.approx((0.9, 0.3, 0.9), abs=0.03)


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ({"label": "Red  Star"}, Code.SIMILAR_LABEL, "the same as 'red star'"),
        ({"label": "Unknown"}, Code.BAD_REQUEST, "cannot be a label"),
        ({"label": "a", "region": Region(5, 5, 1, 1)}, Code.BAD_REQUEST, "too small"),
        ({"label": "a", "box": Region(5, 5, 1, 1)}, Code.BAD_REQUEST, "too small"),
        ({"label": "a", "point": (1, 2), "track": 1}, Code.BAD_REQUEST, "not by several"),
        ({"label": "a", "track": 9999}, Code.BAD_REQUEST, "No object with the ID 9999"),
        ({"background": True, "point": (1, 2)}, Code.BAD_REQUEST, "no object to aim at"),
    ],
)
def test_a_lesson_that_cannot_be_meant_is_refused_before_any_frame(robot, options, code, cause):
    with pytest.raises(ServiceError, match=cause) as raised:
        robot.client.teach(**options)
    assert raised.value.code == code


@pytest.mark.slow
def test_an_unknown_thing_is_taught_by_its_id_and_corrected_by_a_click(robot):
    heard = []
    subscription = robot.ros.subscribe(Detection2DArray, "unknown_objects", heard.append, 5)
    with filming(robot, STAR, STRANGER) as view:
        star, stranger = view.boxes
        robot.until(lambda: len(heard) > 3)

        def is_on_the_topic(things):
            ids = [x.id for message in heard for x in message.detections]
            return any(str(x.track) in ids for x in things if overlap(x.box, stranger) > 0.4)

        things = soon(lambda: robot.client.objects(unknown=True, timeout=60), is_on_the_topic)
        assert [each.label for each in things if overlap(each.box, star) > 0.4] == ["red star"]
        (thing,) = (each for each in things if overlap(each.box, stranger) > 0.4)
        assert (thing.label, thing.position[2]) == ("", pytest.approx(0.9, abs=0.01))
        assert is_on_the_topic(things)
        robot.ros.node.call_soon(lambda: robot.ros.node.destroy_subscription(subscription)).result()

        with pytest.raises(ServiceError, match=r"Several things.*track \d+, unknown"):
            robot.client.correct("arrow")
        goes_live(robot, robot.client.teach("arrow", track=thing.track))
        (arrow,) = robot.client.find("arrow", timeout=60)
        assert overlap(arrow.box, stranger) > 0.5

        cutout = robot.client.cut_out(point=middle(star))
        assert overlap(cutout.box, star) > 0.6
        assert cutout.pixels[:8].max() < 64 < cutout.pixels.max()
        status = goes_live(robot, robot.client.correct("red star", cutout_id=cutout.id))
        assert 1 < status.frames_kept <= 8
        assert {each.label for each in robot.client.objects()} == {"red star", "arrow"}
