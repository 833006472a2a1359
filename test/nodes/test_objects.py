"""The `objects` topic, positions and a lesson's preview, with a depth camera of known geometry."""

import json
import time
from contextlib import suppress

import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from ebll_ros import srv
from ebll_ros.client import Ticket
from ebll_ros.evaluation.box_metrics import matches
from ebll_ros.images.decode import decode
from ebll_ros.images.drawn_rooms import Placement, Room
from ebll_ros.images.png import to_png
from ebll_ros.masks.advice import TURN_IT
from ebll_ros.nodes.classifier.object_messages import frame_stem
from ebll_ros.nodes.common.camera_info import CameraInfoFeed
from ebll_ros.nodes.common.messages import image_message, time_message
from ebll_ros.nodes.common.threaded import LATCHED, within
from ebll_ros.nodes.common.transforms import TransformError, Transforms
from ebll_ros.sources.label_messages import stamp_of
from ebll_ros.store.spool import spools

STAR, RING = Placement(0, (-0.14, 0.03, 0.5)), Placement(1, (0.17, -0.02, 0.55))


@pytest.fixture(scope="module")
def scenes_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("scenes")


@pytest.fixture(scope="module")
def robot(running, room_store, scenes_folder):
    settings = {"use_depth": True, "frames": 12, "data_folders": [str(scenes_folder)]}
    with running(room_store, large_buffers=True, **settings) as robot:
        yield robot


def listen(robot, kind, topic):
    heard = []
    return heard, robot.ros.subscribe(kind, topic, heard.append, 10)


def stop(robot, *subscriptions):
    node = robot.ros.node
    node.call_soon(lambda: [node.destroy_subscription(each) for each in subscriptions]).result()


def film(robot, view, done, encoding="32FC1", depth_first=False, offset_ns=0, depth_frame=""):
    """Send colour and depth until `done()`."""
    check = within(120, "It never happened.")
    while not done():
        check()
        header, of_depth = robot.camera.header(), robot.camera.header()
        of_depth.stamp = time_message(stamp_of(header) + offset_ns)
        of_depth.frame_id = depth_frame or header.frame_id
        if depth_first:
            robot.camera.send_depth(view.depth, of_depth, encoding)
        noise = robot.rng.integers(2, size=view.pixels.shape, dtype=np.uint8)
        robot.camera.send(image_message(view.pixels ^ noise, header))
        time.sleep(0.1)
        if not depth_first:
            robot.camera.send_depth(view.depth, of_depth, encoding)


def test_moving_objects_keep_their_ids_in_another_room(robot):
    room, tracks = Room(2), set()
    first = room.view([STAR, RING], robot.rng).pixels
    robot.camera.find(first)  # It subscribes, which would deadlock inside `until`.
    robot.until(lambda: len(robot.camera.find(first)) == 2, "both objects")
    for step in range(6):
        moved = STAR._replace(centre=(-0.14, 0.03 - step / 100, 0.5))
        view = room.view([moved, RING], robot.rng)
        found = robot.camera.find(view.pixels)
        truth = list(zip(("red star", "blue ring"), view.boxes, strict=True))
        assert matches([each[:2] for each in found], truth) == len(found) == 2
        tracks |= {(each.label, each.track) for each in found}
    assert len(tracks) == len({track for _, track in tracks}) == 2
    assert robot.camera.find(room.view([], robot.rng).pixels) == []


@pytest.mark.parametrize(("encoding", "depth_first"), [("16UC1", False), ("32FC1", True)])
def test_positions_are_in_metres_on_all_three_topics(robot, encoding, depth_first):
    view = Room(2).view([STAR, RING], robot.rng)
    view.depth[robot.rng.random(view.depth.shape) < 0.3] = np.nan
    topics = {Detection3DArray: "objects_3d", TFMessage: "/tf", MarkerArray: "object_markers"}
    heard, subscriptions = zip(*(listen(robot, *each) for each in topics.items()), strict=True)

    def have_both():
        objects, tf, markers = (each[-1] for each in heard)
        texts = {each.text for each in markers.markers}
        # The search may find a part of an object some frames before it finds the whole.
        is_settled = sum(len(each.detections) == 2 for each in heard[0]) > 10
        return (
            is_settled and len(objects.detections) == len(tf.transforms) == len(texts - {""}) == 2
        )

    film(robot, view, lambda: all(heard) and have_both(), encoding, depth_first, offset_ns=3000)
    stop(robot, *subscriptions)
    objects, tf, markers = (each[-1] for each in heard)

    def xyz(point):
        return pytest.approx((point.x, point.y, point.z), abs=0.03)

    by_name = {each.results[0].hypothesis.class_id: each for each in objects.detections}
    frames = {each.child_frame_id: each for each in tf.transforms}
    for name, placement in (("red star", STAR), ("blue ring", RING)):
        assert placement.centre == xyz(by_name[name].bbox.center.position)
        assert by_name[name].bbox.center.position.z == pytest.approx(placement.centre[2], abs=1e-3)
        (frame,) = (frames[key] for key in frames if name.replace(" ", "_") in key)
        assert frame.header.frame_id == "camera"
        assert placement.centre == xyz(frame.transform.translation)
    assert {each.text for each in markers.markers} == {"", "red star", "blue ring"}


def test_depth_is_read_only_for_a_subscriber_and_a_wrong_stamp_is_explained(robot):
    robot.until(lambda: not robot.ros.node.count_subscribers("depth"), "no depth subscriber")
    heard, subscription = listen(robot, Detection3DArray, "objects_3d")
    name = f"{robot.stack.namespace}/classifier: {robot.stack.namespace}/image"

    def is_explained():
        return "depth_tolerance is 0.02" in robot.health.get(name, ("",))[0]

    film(robot, Room(2).view([STAR], robot.rng), is_explained, offset_ns=-(10**11))
    stop(robot, subscription)
    assert heard == []


def test_depth_from_before_a_jump_in_time_is_not_used(robot):
    view = Room(2).view([STAR], robot.rng)
    heard, subscription = listen(robot, Detection3DArray, "objects_3d")
    film(robot, view, lambda: heard and heard[-1].detections)
    headers = [robot.camera.header() for _ in range(4)]
    for index, header in enumerate(headers):
        header.stamp = time_message(stamp_of(header) + index * 10**8)

    def distances(factor):
        start = len(heard)
        for header in headers:
            robot.camera.send(image_message(view.pixels, header))
            time.sleep(0.15)
            robot.camera.send_depth(factor * view.depth, header)
        robot.until(lambda: heard[start:] and heard[-1].header == headers[-1], "the last frame")
        own = (each for each in heard[start:] if each.header in headers)
        return {round(x.bbox.center.position.z, 2) for each in own for x in each.detections}

    assert (distances(1), distances(2)) == ({0.5}, {1.0})
    stop(robot, subscription)


def test_depth_with_no_values_or_from_another_lens_gives_no_position_and_says_why(robot):
    view = Room(2).view([STAR], robot.rng)
    heard, subscription = listen(robot, Detection3DArray, "objects_3d")
    name = f"{robot.stack.namespace}/classifier: {robot.stack.namespace}/image"

    def says(text):
        return lambda: text in robot.health.get(name, ("",))[0]

    film(robot, view._replace(depth=np.nan * view.depth), says("has no valid values"))
    film(robot, view, says("Depth is not aligned"), depth_frame="depth_lens")
    stop(robot, subscription)
    assert heard == []


def test_a_calibration_and_transforms_that_were_latched_earlier_are_read(robot):
    node = robot.ros.node
    k = [100.0, 0.0, 31.5, 0.0, 100.0, 23.5, 0.0, 0.0, 1.0]
    robot.ros.publisher(CameraInfo, "early", LATCHED).publish(CameraInfo(width=64, height=48, k=k))
    left, right = (
        TransformStamped(header=Header(frame_id="/body"), child_frame_id=x)
        for x in ("left", "right")
    )
    left.transform.translation.y = 0.25
    left.transform.rotation.z = left.transform.rotation.w = 0.5**0.5
    robot.ros.publisher(TFMessage, "/tf_static", LATCHED).publish(
        TFMessage(transforms=[left, right])
    )
    info, tf = node.call_soon(lambda: (CameraInfoFeed(node, "early"), Transforms(node))).result()
    robot.until(lambda: node.call_soon(info.refresh).result() or info.latest, "the calibration")

    def left_to_right():
        with suppress(TransformError):
            return tf.between("left", "right")

    pose = robot.until(left_to_right, "the transforms")
    assert info.intrinsics((64, 48)).cx == 0.5
    assert pose.matrix @ (1, 0, 0, 1) == pytest.approx((0, 1.25, 0, 1))
    with pytest.raises(TransformError, match="No transforms join"):
        tf.between("left", "wall")
    node.call_soon(lambda: (info.close(), tf.close())).result()


def test_names_that_differ_in_a_vowel_sign_get_different_frames():
    names = ["केला", "काला", "red mug / 2"]
    assert [frame_stem(each) for each in names] == ["केला", "काला", "red_mug_2"]


def test_the_annotated_image_has_the_boxes(robot):
    view = Room(2).view([STAR], robot.rng)
    heard, subscription = listen(robot, Image, "debug_image")
    film(robot, view, lambda: heard)
    stop(robot, subscription)
    x, y, width, height = view.boxes[0]
    changed = (decode(heard[-1]) // 2 != view.pixels // 2).any(2)
    assert changed[y + height // 2, max(3, x - 30) : x + width + 30].sum() >= 2


def test_a_small_object_gets_a_mask_with_nothing_else_subscribed(robot):
    view = Room(2).view([Placement(1, (0.7, 0.5, 2.0))], robot.rng)
    heard, subscription = listen(robot, Image, "object_masks")
    own = view.depth < 3
    film(robot, view, lambda: heard and decode(heard[-1])[own].any())
    stop(robot, subscription)
    mask = decode(heard[-1])[..., 0] == 1
    assert heard[-1].encoding == "mono8"
    assert (mask & own).sum() / (mask | own).sum() > 0.5


def test_a_lesson_shows_its_cut_outs_gives_advice_and_keeps_the_depths_hint(robot):
    view = Room(0).holding(6, robot.rng)
    (strips, first), (advice, second) = (
        listen(robot, Image, "lesson_cutouts"),
        listen(robot, String, "lesson_advice"),
    )
    robot.client.pause()
    ticket = robot.client.teach("arrow", frames=20)

    def is_live():
        status = robot.client.status(ticket)
        return status and (status.quick_version or status.ended)

    film(robot, view, is_live, depth_first=True)
    stop(robot, first, second)
    (spool,) = spools(robot.store)
    hints = [frame.hint for frame in spool.frames(spool.batches()) if frame.hint]
    robot.client.cancel()
    robot.client.resume()
    x, y, width, height = view.boxes[0]
    assert hints[-1] == pytest.approx(
        (x / 640, y / 480, (x + width) / 640, (y + height) / 480), abs=0.04
    )
    assert TURN_IT in advice[-1].data
    tile = decode(strips[-1])[:, :256]
    is_bright = tile.max(2) > 255 // 3
    assert is_bright.any(1).mean() > 0.6 and not is_bright[:15].any()


def test_a_correction_leaves_out_the_empty_scene_before_the_object_and_says_so(robot):
    room, rng = Room(3), np.random.default_rng(0)
    for view in [room.view([], rng) for _ in range(20)] + [room.holding(6, rng) for _ in range(10)]:
        robot.camera.show(view.pixels)
    response = robot.ros.call(srv.Correct, "correct", label="arrow", frames=30)
    assert "held up. 10 of the last 30 frames show what the newest one shows" in response.message
    status = robot.client.wait(Ticket(response.job_id, response.request), trained=False)
    robot.client.cancel()
    robot.serves(status.quick_version)
    assert 8 <= status.frames_kept <= 10
    assert not any(robot.camera.show(room.view([], rng).pixels).label for _ in range(10))


@pytest.mark.slow
def test_a_background_correction_takes_the_box_off_a_small_look_alike(robot):
    view = Room(3).view([Placement(1, (0.5, 0.3, 1.6))], np.random.default_rng(0))
    view.pixels[view.depth < 3] = view.pixels[view.depth < 3][:, [1, 2, 0]]
    robot.camera.find(view.pixels)
    robot.until(lambda: robot.camera.find(view.pixels), "the false box")
    for _ in range(30):
        robot.camera.find(view.pixels ^ robot.rng.integers(2, size=view.pixels.shape, dtype="u1"))
    response = robot.ros.call(srv.Correct, "correct", background=True, frames=30)
    status = robot.client.wait(Ticket(response.job_id, response.request), trained=False)
    robot.client.cancel()
    robot.serves(status.quick_version)
    time.sleep(2.5)  # After such a pause, a frame is searched whole.
    assert robot.camera.find(view.pixels) == []


def test_evaluate_scores_the_boxes_of_a_folder_of_scenes(robot, scenes_folder):
    view = Room(2).view([STAR], np.random.default_rng(0))
    (scenes_folder / "a.png").write_bytes(to_png(view.pixels))
    boxes = [{"label": name, "box": view.boxes[0]} for name in ("red star", "blue ring")]
    (scenes_folder / "boxes.json").write_text(json.dumps({"a.png": boxes}))
    found = robot.client.evaluate(scenes_folder, version=2).boxes
    assert (found.precision, found.recall) == (1, 0.5)
