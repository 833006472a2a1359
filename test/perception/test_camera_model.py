from types import SimpleNamespace

import numpy as np
import pytest

from ebll_ros.errors import EbllError
from ebll_ros.perception.camera_model import Intrinsics, intrinsics_of, registered


def info(width=1280, height=960, cx=639.5, cy=479.5, binning=(0, 0), roi=(0, 0, 0, 0)):
    return SimpleNamespace(
        width=width,
        height=height,
        k=np.array([1200, 0, cx, 0, 1200, cy, 0, 0, 1]),
        p=np.zeros(12),
        binning_x=binning[0],
        binning_y=binning[1],
        roi=SimpleNamespace(
            **dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))
        ),
    )


@pytest.mark.parametrize(
    ("calibration", "size", "expected"),
    [
        (info(), (320, 240), (0.9375, 1.25, 0.5, 0.5)),
        (info(binning=(4, 2)), (320, 480), (0.9375, 1.25, 0.5, 0.5)),
        (info(640, 480), (640, 480), (1.875, 2.5, 1, 1)),
        (info(roi=(640, 0, 640, 480)), (640, 480), (1.875, 2.5, 0, 1)),
    ],
)
def test_a_scaled_binned_or_cropped_picture_fits_its_sensors_calibration(
    calibration, size, expected
):
    assert intrinsics_of(calibration, size, "/info") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("calibration", "cause"),
    [
        (info(cx=160, cy=120, binning=(4, 4)), "principal point"),
        (info(height=720, cy=360), "is for 1280 x 720 pixels, and the picture has 320 x 240"),
        (info(cx=np.nan), "holds NaN"),
    ],
)
def test_a_calibration_that_cannot_be_the_pictures_is_refused(calibration, cause):
    with pytest.raises(EbllError, match=cause):
        intrinsics_of(calibration, (320, 240), "/info")


def test_registered_depth_puts_a_near_object_where_the_colour_camera_sees_it():
    wide, colour = Intrinsics(0.5, 2 / 3, 0.5, 0.5), Intrinsics(1, 4 / 3, 0.5, 0.5)
    depth = np.full((480, 640), 2, np.float32)
    depth[224:256, 304:336] = 0.5
    pose = np.eye(4)
    pose[0, 3] = 0.1
    seen = registered(depth, wide, colour, pose, 4 / 3)
    rows, columns = np.nonzero(seen < 1)
    centre = (columns.mean() + 0.5) / seen.shape[1], (rows.mean() + 0.5) / seen.shape[0]
    assert centre == pytest.approx((0.7, 0.5), abs=0.01)
    assert (seen[rows.min() : rows.max(), columns.min() : columns.max()] == 0.5).all()
