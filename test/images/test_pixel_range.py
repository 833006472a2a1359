import numpy as np
import pytest

from ebll_ros.errors import EbllError
from ebll_ros.images.pixel_range import range_warning, to_8_bit
from ebll_ros.settings.pixels import PixelSettings


def ramp(low, high):
    return np.linspace(low, high, 160 * 120).astype(np.uint16).reshape(120, 160, 1)


def test_no_range_keeps_the_high_byte_and_a_range_clips():
    every = np.arange(2**16, dtype=np.uint16)
    np.testing.assert_array_equal(to_8_bit(every, None), every >> 8)
    assert to_8_bit(every[[0, 100, 150, 199, 65535]], (100, 199)).tolist() == [0, 0, 128, 253, 255]


@pytest.mark.parametrize(
    ("low", "high", "pixel_range", "advice"),
    [
        (20, 900, None, "[0, 1023]"),
        (20, 3000, None, "[0, 4095]"),
        (20, 15_000, None, "[0, 16383]"),
        (20, 4000, (0, 1023), "[0, 4095]"),
        (20, 900, (29_000, 31_000), "[0, 1023]"),
    ],
)
def test_a_range_that_does_not_suit_is_named_with_a_better_one(low, high, pixel_range, advice):
    samples = ramp(low, high)
    samples[0, 0] = 65535
    warning = range_warning(samples, pixel_range)
    assert "Set pixel_range" in warning and warning.endswith(f"{advice}.")


def test_the_range_for_a_thermal_camera_fits_around_its_values():
    warning = range_warning(ramp(29_300, 30_900), None)
    black, white = map(int, warning.rpartition("[")[2].strip("].").split(","))
    assert 28_500 < black < 29_300 and 30_900 < white < 31_700


def test_a_full_range_or_a_dark_scene_in_a_given_range_is_no_fault():
    assert not range_warning(ramp(500, 40_000), None)
    assert not range_warning(ramp(0, 900), (0, 65535))


@pytest.mark.parametrize("ends", [[1023], [5, 5], [9, 1], [-1, 9], [0, 65536]])
def test_a_bad_range_is_refused(ends):
    with pytest.raises(EbllError, match=r"pixel_range.*black, white"):
        PixelSettings.parse({"pixel_range": ends})
