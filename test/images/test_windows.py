import io
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from ebll_ros.images.decode import decode, pyramid_of
from ebll_ros.images.preprocess import fit
from ebll_ros.images.windows import Pyramid, brightened, search_windows


@pytest.mark.parametrize("size", [(320, 240), (640, 480), (3840, 2160), (480, 1920), (8000, 50)])
def test_every_small_object_lies_whole_in_a_window_that_shows_it_large_enough(size):
    windows = search_windows(*size)
    assert len(windows) < 100
    side = min(max(24, 0.04 * max(size)), 0.06 * min(size))
    corners = np.random.default_rng(0).random((200, 1, 2)) * (np.array(size) - side)
    holds = ((corners >= windows[:, :2]) & (corners + side <= windows[:, 2:])).all(2)
    sides = windows[:, 2] - windows[:, 0]
    assert holds[:, sides < 1.01 * sides.min()].any(1).all()


@pytest.mark.parametrize("side", [40, 160, 300, 1500])
def test_a_view_is_of_its_window_at_any_scale(side):
    pixels = np.zeros((2001, 3001, 3), np.uint8)
    pixels[300 + side // 4 : 300 + side // 2, 500 + side // 2 : 500 + side] = 255
    view = Pyramid(pixels).view(np.array((500, 300, 500 + side, 300 + side), np.float32), 160)
    expected = np.zeros((160, 160), bool)
    expected[40:80, 80:] = True
    assert ((view[..., 0] > 127) != expected).sum() < 20


def test_a_dark_picture_is_brightened_and_a_bright_one_is_left():
    picture = np.random.default_rng(0).integers(0, 256, (60, 60, 3), np.uint8)
    assert brightened(picture) is picture
    assert brightened(picture // 5).mean() > 3 * (picture // 5).mean()


@pytest.mark.parametrize("size", [(640, 480), (1920, 1080), (1281, 721), (2000, 300), (90, 70)])
def test_a_pyramid_gives_the_very_pixels_that_a_lesson_stores(size):
    pixels = np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    frame = Pyramid(np.ascontiguousarray(pixels[..., ::-1]), cv2.COLOR_BGR2RGB)
    np.testing.assert_array_equal(frame.fitted(160), fit(pixels, 160))


@pytest.mark.parametrize("size", [(1920, 1080), (1283, 725)])
def test_a_large_jpeg_is_decoded_only_as_finely_as_its_windows_need(size):
    blotches = np.random.default_rng(0).integers(256, size=(9, 16, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(cv2.resize(blotches, size)).save(file, "JPEG", quality=95)
    message = SimpleNamespace(format="rgb8; jpeg compressed rgb8", data=file.getvalue())
    whole, frame = Pyramid(decode(message)), pyramid_of(message)
    assert frame.shrunk(60).shape == whole.shrunk(60).shape
    assert 0 not in frame._levels
    assert np.abs(frame.fitted(160).astype(int) - whole.fitted(160)).mean() < 1.5
    small = np.array((500, 300, 600, 400), np.float32)
    np.testing.assert_array_equal(frame.view(small, 160), whole.view(small, 160))
