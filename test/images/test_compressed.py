import array
import io
import struct
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from ebll_ros.images.decode import decode, message_size, pyramid_of, unpacked
from ebll_ros.images.drawn import draw_object
from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import Region
from ebll_ros.images.preprocess import fit
from ebll_ros.sources.folders.photos import decode_photo, read_photo


def encoded(pixels, codec="JPEG", **options):
    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(file, codec, quality=95, **options)
    return file.getvalue()


def message_of(data, name="jpeg"):
    return SimpleNamespace(format=name, data=array.array("B", data))


def assert_close(pixels, expected):
    np.testing.assert_allclose(pixels.astype(int), expected, atol=7)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("jpeg", "JPEG"),
        ("jpg", "JPEG"),
        ("", "JPEG"),
        ("png", "PNG"),
        ("jpeg", "PNG"),
        ("rgb8; jpeg compressed bgr8", "JPEG"),
        ("bgr8; png compressed bgr8", "PNG"),
        ("bmp", "BMP"),
        ("yuv422; jpeg compressed bgr8", "JPEG"),
    ],
)
def test_colours_are_right(scene, name, codec):
    message = message_of(encoded(scene(47, 35), codec), name)
    assert message_size(message) == (47, 35)
    assert_close(decode(message), scene(47, 35))
    assert_close(pyramid_of(message).fitted(8), fit(scene(47, 35), 8))


@pytest.mark.parametrize("codec", ["JPEG", "PNG"])
def test_stored_rgb_is_read_as_image_transport_reads_it(scene, codec):
    data = encoded(scene()[..., ::-1], codec)
    assert_close(decode(message_of(data, f"rgb8; {codec.lower()} compressed rgb8")), scene())


@pytest.mark.parametrize("codec", [".png", ".tiff"])
@pytest.mark.parametrize("channels", [[1], [2, 1, 0]])
def test_12_bits_in_a_16_bit_file_read_alike_as_message_and_photo(scene, tmp_path, codec, channels):
    expected = scene()[..., (channels * 3)[:3]][..., ::-1]
    data = cv2.imencode(codec, scene()[..., channels].astype(np.uint16) * 16 + 5)[1].tobytes()
    (tmp_path / "photo").write_bytes(data)
    for read in (
        partial(unpacked, message_of(data, "png")),
        partial(decode_photo, tmp_path / "photo"),
    ):
        assert "[0, 4095]" in read(None).warning
        np.testing.assert_array_equal(read((0, 4095)).rgb(), expected)


def test_16_bit_alpha_is_white_in_a_photo_and_dropped_in_a_message(tmp_path):
    data = cv2.imencode(".png", np.full((4, 4, 4), (0, 0, 51400, 0), np.uint16))[1].tobytes()
    (tmp_path / "photo").write_bytes(data)
    assert (read_photo(tmp_path / "photo") == 255).all()
    assert (decode(message_of(data, "png")) == (200, 0, 0)).all()


def test_a_compressed_12_bit_mosaic_is_demosaiced():
    mosaic = np.tile(np.array([[3200, 1600], [1600, 800]], np.uint16), (4, 4))
    message = message_of(encoded(mosaic, "PNG"), "bayer_rggb16; png compressed ")
    assert (decode(message, (0, 4095)) == (200, 100, 50)).all()


def test_grey_16_bit_and_alpha(scene):
    grey, expected = scene()[..., 1], scene()[..., [1, 1, 1]]
    assert_close(decode(message_of(encoded(grey), "mono8; jpeg compressed ")), expected)
    wide = encoded(grey.astype(np.uint16) * 256, "PNG")
    assert_close(decode(message_of(wide, "mono16; png compressed ")), expected)
    clear = encoded(np.dstack([scene(), np.zeros_like(grey)]), "PNG")
    assert_close(decode(message_of(clear, "png")), scene())


def test_compressed_mosaic_gets_its_colours(scene):
    y, x = np.mgrid[:36, :48]
    mosaic = scene()[y, x, y % 2 + x % 2]
    message = message_of(encoded(mosaic), "bayer_rggb8; jpeg compressed ")
    assert_close(pyramid_of(message).fitted(8), fit(scene(), 8))


def test_exif_does_not_turn_a_camera_frame(scene):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert_close(decode(message_of(encoded(scene(), exif=exif))), scene())


def test_padding_after_the_end_is_harmless(scene):
    assert_close(decode(message_of(encoded(scene()) + bytes(999))), scene())


@pytest.mark.parametrize("size", [32, 64, 128, 224])
@pytest.mark.parametrize("region", [None, Region(101, 53, 390, 999), Region(630, 470, 50, 50)])
def test_a_jpeg_gives_the_same_input_as_a_message_and_as_a_file(size, region, tmp_path):
    data = encoded(draw_object(3, np.random.default_rng(0), (641, 479)))
    (tmp_path / "photo.jpg").write_bytes(data)
    from_file = fit(read_photo(tmp_path / "photo.jpg"), size, region)
    np.testing.assert_array_equal(pyramid_of(message_of(data)).part(region).fitted(size), from_file)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("16UC1; compressedDepth png", r"depth image \(compressedDepth\)"),
        ("32FC1; compressedDepth rvl", "depth image"),
        ("16UC1; png compressed ", r"depth image \(16UC1\)"),
        ("h264", r"video stream \(h264\)"),
        ("H.265", "video stream"),
    ],
)
def test_other_streams_are_refused(scene, name, cause):
    with pytest.raises(ImageError, match=cause):
        decode(message_of(encoded(scene(), "PNG"), name))


@pytest.mark.parametrize("codec", ["JPEG", "PNG"])
def test_broken_data_is_refused(scene, codec):
    data = encoded(scene(), codec)
    for broken, cause in [(b"", "no data"), (b"text", "not a JPEG"), (data[:-60], "cut off")]:
        with pytest.raises(ImageError, match=cause):
            decode(message_of(broken))


@pytest.mark.parametrize("side", [8001, 10_000, 65_000])
def test_huge_picture_is_refused_by_its_header(scene, side, recwarn):
    data = bytearray(encoded(scene()))
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    with pytest.raises(ImageError, match="limit is 64,000,000"):
        message_size(message_of(data))
    assert not recwarn


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    codec=st.sampled_from(["JPEG", "PNG", "BMP", "WEBP"]),
    changes=st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), min_size=1, max_size=4),
)
def test_damaged_data_gives_a_picture_or_a_refusal(scene, codec, changes):
    data = bytearray(encoded(scene(), codec))
    for place, value in changes:
        data[place % len(data)] = value
    message = message_of(data)
    with suppress(ImageError):
        assert decode(message).shape == (*message_size(message)[::-1], 3)
        assert pyramid_of(message).fitted(8).shape == (8, 8, 3)
