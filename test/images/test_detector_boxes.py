from types import SimpleNamespace

import numpy as np
import pytest

from ebll_ros.errors import EbllError
from ebll_ros.images.detector_boxes import DetectorBoxes
from ebll_ros.images.frame import Region
from ebll_ros.settings.nodes import CameraSettings


def box(x, y, width, height):
    centre = SimpleNamespace(position=SimpleNamespace(x=x, y=y), theta=0)
    return SimpleNamespace(center=centre, size_x=width, size_y=height)


@pytest.mark.parametrize(
    ("size", "fit", "given"),
    [
        ([], "stretch", (480, 270, 320, 180)),
        ([640, 640], "stretch", (240, 240, 160, 160)),
        ([640, 640], "letterbox", (240, 275, 160, 90)),
        ([640, 640], "pad", (240, 135, 160, 90)),
        ([360, 360], "crop", (100, 135, 160, 90)),
        ([1, 1], "stretch", (0.375, 0.375, 0.25, 0.25)),
    ],
)
def test_a_box_lands_on_the_same_part_of_the_image(size, fit, given):
    boxes = DetectorBoxes(CameraSettings(detector_size=size, detector_fit=fit))
    assert boxes.region(box(*given), 1280, 720) == Region(320, 180, 320, 180)


def warning_after(network, image, **settings):
    """Of an object that moves about the middle of the view."""
    boxes = DetectorBoxes(CameraSettings(**settings))
    for x, y in np.random.default_rng(0).uniform(0.35, 0.65, (20, 2)) * network:
        boxes.region(box(x, y, 0.3 * network[0], 0.3 * network[1]), *image)
    return boxes.warning


@pytest.mark.parametrize(
    ("network", "image", "sign"),
    [
        ((640, 640), (1280, 720), "top left"),
        ((416, 416), (640, 480), "top left"),
        ((640, 640), (320, 240), "past the edge"),
        ((1, 1), (640, 480), "from 0 to 1"),
    ],
)
def test_boxes_in_the_networks_pixels_are_noticed(network, image, sign):
    warning = warning_after(network, image)
    assert sign in warning and "detector_size" in warning
    assert not warning_after(network, image, detector_size=network)
    assert not warning_after(image, image)


@pytest.mark.parametrize("size", [[640], [0, 640]])
def test_a_bad_size_is_refused(size):
    with pytest.raises(EbllError, match=r"detector_size.*width, height"):
        CameraSettings.parse({"detector_size": size})
