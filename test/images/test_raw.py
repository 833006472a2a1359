import array
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebll_ros.images.decode import decode, message_size, pyramid_of, unpacked
from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import Region
from ebll_ros.images.preprocess import fit

PLAIN = [f"{order}{bits}" for order in ("rgb", "bgr", "rgba", "bgra") for bits in (8, 16)]
BAYER = [f"bayer_{tile}{bits}" for tile in ("rggb", "bggr", "gbrg", "grbg") for bits in (8, 16)]
YUV = ["yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv12", "nv21"]
GREY = ["mono8", "mono16", "8UC1"]
ALIASES = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8", "16UC3": "bgr16"}
ENCODINGS = [*PLAIN, "8UC3", "8UC4", "16UC3", *GREY, *BAYER, *YUV]
BT601 = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]])


def planes_of(rgb, encoding):
    """A camera's rows of samples, made from the encodings' definitions and not with OpenCV."""
    height, width, _ = rgb.shape
    if encoding in YUV:
        y, u, v = np.moveaxis(rgb / 255 @ BT601.T + (16, 128, 128), -1, 0).round()
        first, second = (v, u) if encoding == "nv21" else (u, v)
        chroma = np.stack([first[:, ::2], second[:, ::2]], axis=-1).reshape(height, -1)
        if encoding.startswith("nv"):
            return [y, chroma[::2]]
        pair = [y, chroma[:, :width]]
        return [np.stack(pair if "yuy" in encoding else pair[::-1], axis=-1).reshape(height, -1)]
    if encoding in BAYER:
        tile = np.array(["rgb".index(colour) for colour in encoding[6:10]]).reshape(2, 2)
        y, x = np.mgrid[:height, :width]
        return [rgb[y, x, tile[y % 2, x % 2]]]
    order = "g" if encoding in GREY else encoding.rstrip("168")
    rgba = np.dstack([rgb, np.zeros_like(rgb[..., 0])])
    return [rgba[..., ["rgba".index(channel) for channel in order]].reshape(height, -1)]


def message_of(rgb, encoding, padding=0, big=False):
    meaning = ALIASES.get(encoding, encoding)
    planes = [plane.astype(np.uint8) for plane in planes_of(rgb, meaning)]
    if meaning.endswith("16"):
        # The low byte is unlike the high one, so that the wrong byte order shows.
        wide = planes[0].astype(np.uint16) * 256 + 7
        planes = [wide.astype(">u2" if big else "<u2", order="C").view(np.uint8)]
    step = planes[0].shape[1] + padding
    data = b"".join(row.tobytes().ljust(step, b"\xee") for plane in planes for row in plane)
    height, width, _ = rgb.shape
    return SimpleNamespace(
        encoding=encoding,
        width=width,
        height=height,
        step=step,
        is_bigendian=big,
        data=array.array("B", data),
    )


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_one_scene_gives_one_picture(scene, encoding):
    tolerance = 6 if encoding in BAYER + YUV else 0
    for size in [(48, 36), (47, 35)]:
        rgb = scene(*size)
        expected = rgb[..., [1, 1, 1]] if encoding in GREY else rgb
        for padding, big in [(0, False), (5, False), (0, True), (16, True)]:
            message = message_of(rgb, encoding, padding, big)
            pixels = decode(message)
            assert message_size(message) == size
            assert pixels.dtype == np.uint8
            assert pixels.flags.c_contiguous
            np.testing.assert_allclose(pixels.astype(int), expected, atol=tolerance)
            for region in [None, Region(5, 3, 31, 99)]:
                fast = pyramid_of(message).part(region).fitted(8)
                np.testing.assert_array_equal(fast, fit(pixels, 8, region))


@pytest.mark.parametrize("encoding", [*PLAIN, "mono8", "mono16", *BAYER, "yuv422"])
def test_agrees_with_cv_bridge(encoding):
    bridge = pytest.importorskip("cv_bridge", exc_type=ImportError).CvBridge()
    noise = np.random.default_rng(0).integers(0, 256, (18, 24, 3), np.uint8)
    for big in (False, True):
        message = message_of(noise, encoding, big=big)
        expected = bridge.imgmsg_to_cv2(message, "rgb8")
        np.testing.assert_allclose(decode(message).astype(int), expected, atol=2)


@pytest.mark.parametrize("kind", [bytes, lambda data: np.array(data, np.uint8), memoryview])
def test_result_outlives_any_kind_of_buffer(scene, kind):
    message = message_of(scene(8, 8), "rgb8")
    message.data = kind(message.data)
    for pixels in (decode(message), pyramid_of(message).fitted(8)):
        np.testing.assert_array_equal(pixels, scene(8, 8))
        assert pixels.flags.writeable
        assert not np.shares_memory(pixels, np.frombuffer(message.data, np.uint8))


def test_last_row_needs_no_padding(scene):
    message = message_of(scene(), "bgr8", padding=4)
    del message.data[-4:]
    np.testing.assert_array_equal(decode(message), scene())


def test_nv12_step_may_count_the_chroma(scene):
    message = message_of(scene(), "nv12")
    expected = decode(message)
    message.step = message.step * 3 // 2
    np.testing.assert_array_equal(decode(message), expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"encoding": "16UC1"}, r"depth image \(16UC1\)"),
        ({"encoding": "32FC1"}, "depth image"),
        ({"encoding": "h264"}, "'h264' is not supported"),
        ({"encoding": ""}, "'' is not supported"),
        ({"data": b""}, "no data"),
        ({"data": b"\0" * 100}, "need 5184 bytes, and it has 100"),
        ({"step": 48}, "step is 48 bytes.*need 144"),
        ({"width": 0}, "empty"),
        ({"width": 2**32 - 1, "height": 2**32 - 1}, "limit is 64,000,000"),
        ({"encoding": "bayer_rggb8", "width": 2}, "3 x 3"),
    ],
)
def test_refusal_names_its_cause(scene, change, cause):
    message = SimpleNamespace(**vars(message_of(scene(), "rgb8")) | change)
    with pytest.raises(ImageError, match=cause):
        decode(message)
    with pytest.raises(ImageError, match=cause):
        pyramid_of(message).fitted(8)


@pytest.mark.parametrize("encoding", [x for x in ENCODINGS if "16" in x])
@pytest.mark.parametrize(("black", "white"), [(0, 1023), (0, 4095), (29_000, 31_047)])
def test_a_pixel_range_gives_the_picture_of_an_8_bit_camera(scene, encoding, black, white):
    for big in (False, True):
        message = message_of(scene(), encoding, padding=6, big=big)
        expected, kind = decode(message), ">u2" if big else "<u2"
        levels = np.frombuffer(message.data, kind) >> 8
        message.data = (black + levels * ((white - black + 1) // 256)).astype(kind).tobytes()
        assert "pixel_range" in unpacked(message).warning
        assert not unpacked(message, (black, white)).warning
        np.testing.assert_array_equal(decode(message, (black, white)), expected)


def test_16uc1_is_a_picture_once_a_range_is_set_and_8_bits_ignore_it(scene):
    message = message_of(scene(), "mono16")
    expected, message.encoding = decode(message), "16UC1"
    np.testing.assert_array_equal(decode(message, (0, 65535)), expected)
    np.testing.assert_array_equal(decode(message_of(scene(), "rgb8"), (0, 1023)), scene())


@pytest.mark.parametrize("encoding", ["yuv422", "yuv422_yuy2", "rgb8", "mono8", "mjpeg"])
@pytest.mark.parametrize("length", [0, 48 * 36 * 3])
def test_a_jpeg_in_an_image_is_decoded_whatever_the_header_says(scene, encoding, length):
    message = message_of(scene(), "yuv422")
    jpeg = cv2.imencode(".jpg", scene(40, 30)[..., ::-1])[1].tobytes()
    message.encoding, message.data = encoding, array.array("B", jpeg.ljust(length, b"\0"))
    assert message_size(message) == (40, 30)
    np.testing.assert_allclose(decode(message).astype(int), scene(40, 30), atol=7)
    message.data = message.data[: len(jpeg) - 100]
    with pytest.raises(ImageError, match="cut off"):
        decode(message)


def test_pixels_that_begin_like_a_jpeg_are_still_pixels(scene):
    rgb = scene()
    rgb[0, :2] = (255, 216, 255), (224, 0, 16)
    np.testing.assert_array_equal(decode(message_of(rgb, "rgb8")), rgb)


SIDES = st.integers(0, 9) | st.just(2**32 - 1)


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(
    st.builds(
        SimpleNamespace,
        encoding=st.sampled_from(ENCODINGS),
        width=SIDES,
        height=SIDES,
        step=st.integers(0, 80) | st.just(2**32 - 1),
        is_bigendian=st.integers(0, 2),
        data=st.integers(0, 800).map(bytes),
    ),
    st.none() | st.builds(Region, *[st.integers(-2, 9)] * 4),
)
def test_any_header_gives_a_picture_or_a_refusal(message, region):
    with suppress(ImageError):
        assert decode(message).shape == (message.height, message.width, 3)
        assert pyramid_of(message).part(region).fitted(2).shape == (2, 2, 3)
