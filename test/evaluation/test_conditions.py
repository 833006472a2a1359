import numpy as np
import pytest

from ebll_ros.evaluation.conditions import estimate_condition
from ebll_ros.images.frame import Region


def levels(pixels, region=None):
    condition = estimate_condition(pixels, region)
    assert {level.source for level in condition} == {"estimated"}
    return {level.factor: level.level for level in condition}


def plain(grey, height=480, width=640):
    return np.full((height, width, 3), grey, dtype=np.uint8)


def tiles(contrast, side=8):
    shades = np.random.default_rng(0).integers(-contrast, contrast, (480 // side, 640 // side, 1))
    return (128 + np.kron(shades, np.ones((side, side, 3)))).astype(np.uint8)


@pytest.mark.parametrize(("grey", "level"), [(255, "1"), (210, "1"), (120, "2"), (30, "3")])
def test_illumination(grey, level):
    assert levels(plain(grey))["illumination"] == level


@pytest.mark.parametrize(
    ("region", "level"),
    [
        (None, "1"),
        (Region(0, 0, 0, 0), "1"),
        (Region(9, 9, 201, 201), "1"),
        (Region(9, 9, 200, 200), "2"),
        (Region(9, 9, 30, 30), "2"),
        (Region(9, 9, 29, 29), "3"),
        (Region(620, 460, 300, 300), "3"),
    ],
)
def test_pixel_size_is_that_of_the_visible_region(region, level):
    assert levels(plain(120), region)["pixel"] == level


@pytest.mark.parametrize(("contrast", "level"), [(1, "1"), (20, "2"), (120, "3")])
def test_clutter(contrast, level):
    assert levels(tiles(contrast))["clutter"] == level


def test_clutter_is_what_lies_around_the_object():
    busy_object, plain_object = plain(128), tiles(120)
    busy_object[100:260, 60:220] = tiles(120)[100:260, 60:220]
    plain_object[100:260, 60:220] = 128
    assert levels(busy_object, Region(60, 100, 160, 160))["clutter"] == "1"
    assert levels(plain_object, Region(60, 100, 160, 160))["clutter"] == "3"


def test_noise_in_the_dark_is_not_clutter():
    noisy = np.random.default_rng(0).normal(25, 5, (208, 208, 3)).clip(0).astype(np.uint8)
    assert levels(noisy)["clutter"] == "1"


def test_one_black_pixel():
    assert levels(plain(0, 1, 1)) == {"illumination": "3", "pixel": "3", "clutter": "1"}
