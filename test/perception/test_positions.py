import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from ebll_ros.images.boxes import box_of, relative
from ebll_ros.images.depth import unpack_depth
from ebll_ros.images.drawn_rooms import FOCAL_LENGTH, HEIGHT, WIDTH, Placement, Room
from ebll_ros.images.errors import ImageError
from ebll_ros.perception.camera_model import Intrinsics
from ebll_ros.perception.positions import position_of

CAMERA = Intrinsics(FOCAL_LENGTH / WIDTH, FOCAL_LENGTH / HEIGHT, 0.5, 0.5)
RING, CENTRE = 1, (0.25, -0.1, 0.8)


@pytest.mark.parametrize("step", [1, 2])
def test_a_ring_is_placed_despite_holes_and_the_wall_seen_through_it(step):
    rng = np.random.default_rng(0)
    view = Room(0).view([Placement(RING, CENTRE)], rng)
    depth = np.where(rng.random(view.depth.shape) < 0.5, np.nan, view.depth)[::step, ::step]
    position = position_of(relative(view.boxes[0], WIDTH, HEIGHT), depth, CAMERA)
    assert position.centre == pytest.approx(CENTRE, abs=0.003)
    assert position.size[:2] == pytest.approx((0.19, 0.19), abs=0.02)


def test_a_mask_keeps_a_nearer_thing_inside_the_box_out_of_the_position():
    depth, mask = np.full((480, 640), 3, np.float32), np.zeros((100, 200), bool)
    depth[190:290, 220:320], depth[190:290, 320:420], mask[:, :100] = 1.0, 0.6, True
    box = np.array([220 / 640, 190 / 480, 420 / 640, 290 / 480])
    assert position_of(box, depth, CAMERA).centre[2] == pytest.approx(0.6)
    position = position_of(box, depth, CAMERA, mask)
    assert position.centre == pytest.approx((-50 / FOCAL_LENGTH, 0, 1), abs=1e-3)
    assert position.size[:2] == pytest.approx([100 / FOCAL_LENGTH] * 2, abs=1e-3)


def test_a_box_in_a_hole_has_no_position():
    assert position_of(np.array([0.2, 0.2, 0.5, 0.5]), np.full((48, 64), np.nan), CAMERA) is None


def message(values, encoding, padding=0):
    data = b"".join(row.tobytes() + bytes(padding) for row in values)
    return SimpleNamespace(
        encoding=encoding,
        data=data,
        height=len(values),
        width=values.shape[1],
        step=values[0].nbytes + padding,
        is_bigendian=values.dtype.byteorder == ">",
    )


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("padding", [0, 3])
def test_both_encodings_give_metres_with_holes(order, padding):
    millimetres = np.array([[1500, 0], [0, 250]], f"{order}u2")
    metres = np.array([[1.5, np.inf], [np.nan, 0.25]], f"{order}f4")
    for image in (message(millimetres, "16UC1", padding), message(metres, "32FC1", padding)):
        np.testing.assert_allclose(unpack_depth(image), [[1.5, np.nan], [np.nan, 0.25]], rtol=1e-6)


def compressed(form, values):
    header = struct.pack("<iff", 0, 10100, -1009)
    return SimpleNamespace(format=form, data=header + cv2.imencode(".png", values)[1].tobytes())


def test_compressed_depth_in_both_its_forms_and_in_another_unit():
    tenths = compressed("16UC1; compressedDepth png", np.array([[15000, 0]], np.uint16))
    inverse = compressed("32FC1; compressedDepth", np.array([[5724, 0]], np.uint16))
    for image in (tenths, inverse):
        np.testing.assert_allclose(unpack_depth(image, 0.0001), [[1.5, np.nan]], rtol=1e-3)


@pytest.mark.parametrize(
    ("form", "cause"), [("16UC1; compressedDepth rvl", "RVL"), ("jpeg", "does not keep depths")]
)
def test_another_compression_of_depth_is_explained(form, cause):
    with pytest.raises(ImageError, match=cause):
        unpack_depth(compressed(form, np.ones((2, 2), np.uint16)))


def test_a_colour_image_is_refused_as_depth():
    with pytest.raises(ImageError, match="16UC1 or 32FC1, and this is mono8"):
        unpack_depth(message(np.zeros((2, 2), np.uint8), "mono8"))


@pytest.mark.parametrize(
    ("own", "width", "z"), [(0.5, 6, 0.5), (np.nan, 40, None), (2.98, 40, 2.98)]
)
def test_the_wall_behind_a_thin_or_clear_object_is_not_taken_for_it(own, width, z):
    depth, on_object = np.full((480, 640), 3, np.float32), np.zeros((480, 640), np.uint8)
    depth[cv2.line(on_object, (240, 160), (400, 320), 1, width) > 0] = own
    position = position_of(box_of(on_object > 0), depth, CAMERA)
    assert (position and position.centre[2]) == (z and pytest.approx(z, abs=0.021))


def test_a_mask_that_spills_onto_the_wall_does_not_enlarge_the_object():
    depth, mask = np.full((480, 640), 3, np.float32), np.zeros((100, 100), bool)
    depth[210:270, 290:350] = 1
    mask[20:95, 20:80] = True
    position = position_of(
        np.array([270 / 640, 190 / 480, 370 / 640, 290 / 480]), depth, CAMERA, mask
    )
    assert position.size[1] == pytest.approx(position.size[0], rel=0.03)
    assert position.centre[1] == pytest.approx(0, abs=0.003)
