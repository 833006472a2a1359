import struct
import wave

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import Colorspace

from ebll_ros.errors import EbllError
from ebll_ros.jobs.requests import from_source
from ebll_ros.sources.frames import open_source


@pytest.mark.parametrize("name", ["clip.mp4", "http:Bänanë %03d.MP4"])
def test_a_video_gives_its_frames_in_order_and_in_rgb(tmp_path, monkeypatch, name):
    writer = cv2.VideoWriter(str(tmp_path / "a.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 10, (64, 48))
    for red in (60, 120, 180):
        writer.write(np.full((48, 64, 3), (0, 0, red), np.uint8))
    writer.release()
    monkeypatch.chdir(tmp_path)
    path = (tmp_path / "a.mp4").rename(tmp_path / name).relative_to(tmp_path)
    frames = list(open_source(path, label="mug"))
    colours = [frame.pixels.mean((0, 1)) for frame in frames]
    np.testing.assert_allclose(colours, [(60, 0, 0), (120, 0, 0), (180, 0, 0)], atol=8)
    assert [frame.source for frame in frames] == [f"{name}@0.{i}00" for i in range(3)]
    assert {frame.annotation.label for frame in frames} == {"mug"}
    assert from_source(path, task="mug", label="mug").video


def film(path, pixels, codec="libx265", form="yuv420p", degrees=0):
    """As a phone does: the sensor's rows, and a display matrix that turns them anticlockwise."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 10, {"x265-params": "log-level=none:pools=1"})
        (stream.height, stream.width), stream.pix_fmt = pixels.shape[:2], form
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    if degrees:
        data = bytearray(path.read_bytes())
        cos, sin = (round(f(np.radians(degrees))) << 16 for f in (np.cos, np.sin))
        struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, cos, -sin, 0, sin, cos)
        path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("codec", "form", "degrees"),
    [("libx265", "yuv420p", -90), ("libx265", "yuv420p10le", 90), ("libx264", "yuv420p", 180)],
)
def test_a_phone_video_is_upright(scene, tmp_path, codec, form, degrees):
    sensor = np.ascontiguousarray(np.rot90(scene(64, 96), -degrees // 90))
    source = open_source(film(tmp_path / "IMG_1.MOV", sensor, codec, form, degrees))
    frames = list(source)
    assert source.total == len(frames) == 3
    assert np.abs(frames[0].pixels.astype(int) - scene(64, 96)).mean() < 4


def test_colours_follow_the_videos_own_matrix(tmp_path):
    """These are the BT.709 values of (200, 40, 60). BT.601 would make them (185, 20, 60)."""
    planes = np.repeat(np.uint8([81, 121, 197]), (4096, 1024, 1024)).reshape(96, 64)
    with av.open(tmp_path / "clip.mp4", "w") as container:
        stream = container.add_stream("libx264", 10, width=64, height=64)
        stream.codec_context.colorspace = Colorspace.ITU709
        container.mux(
            [*stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")), *stream.encode()]
        )
    (frame,) = open_source(tmp_path / "clip.mp4")
    np.testing.assert_allclose(frame.pixels.mean((0, 1)), (200, 40, 60), atol=4)


def test_the_frames_before_a_cut_are_used_and_the_cut_is_named(tmp_path):
    path, rng = tmp_path / "clip.mp4", np.random.default_rng(0)
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", 10, width=64, height=64)
        for noise in rng.integers(0, 256, (30, 64, 64, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noise, "rgb24")))
        container.mux(stream.encode())
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    source = open_source(path)
    assert 10 < len(list(source)) < 30
    assert "clip.mp4 is cut off" in source.skipped[0].reason


def test_a_file_that_gives_no_frame_count_still_has_a_total(scene, tmp_path):
    assert open_source(film(tmp_path / "clip.mkv", scene(64, 48), "libx264")).total == 3


def test_a_sound_recording_is_refused_by_name(tmp_path):
    with wave.open(str(tmp_path / "clip.avi"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(800))
    with pytest.raises(EbllError, match=r"clip\.avi has no video track"):
        open_source(tmp_path / "clip.avi")


def test_a_damaged_video_is_refused_by_name(tmp_path):
    (tmp_path / "clip.mov").write_bytes(b"not a video")
    with pytest.raises(EbllError, match=r"clip\.mov is cut off or damaged"):
        open_source(tmp_path / "clip.mov")


@pytest.mark.parametrize(
    ("matrix", "stored"),
    [
        ((-1, 0, 0, 0, 1), np.fliplr),
        ((1, 0, 0, 0, -1), np.flipud),
        ((0, 1, 0, 1, 0), lambda shown: shown.swapaxes(0, 1)),
        ((0, -1, 0, -1, 0), lambda shown: shown[::-1, ::-1].swapaxes(0, 1)),
    ],
)
def test_a_mirrored_video_is_read_as_it_is_shown(tmp_path, matrix, stored):
    shown = np.zeros((48, 64, 3), np.uint8)
    shown[:16, :16] = 255
    path = film(tmp_path / "selfie.mp4", np.ascontiguousarray(stored(shown)), "libx264")
    data = bytearray(path.read_bytes())
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, *(each << 16 for each in matrix))
    path.write_bytes(data)
    assert np.array_equal(next(iter(open_source(path, label="mug"))).pixels > 127, shown > 127)


@pytest.mark.parametrize(
    ("name", "codec", "keyframe_every", "count"),
    [
        ("a.mp4", "libx264", 4, 20),
        ("a.mov", "libx265", 24, 10),
        ("a.mp4", "libx264", 240, 20),
        ("live.webm", "libvpx", 24, 10),
    ],
)
def test_a_long_video_is_thinned_out_to_its_end(tmp_path, name, codec, keyframe_every, count):
    options = {"x265-params": "log-level=none:pools=1:scenecut=0", "sc_threshold": "0"}
    with av.open(tmp_path / name, "w", options={"live": "1"}) as container:
        stream = container.add_stream(codec, 10, options, width=32, height=32)
        stream.codec_context.gop_size = keyframe_every
        for level in range(240):
            pixels = np.full((32, 32, 3), level, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    levels = [each.pixels.mean() for each in open_source(tmp_path / name, label="mug", most=20)]
    np.testing.assert_allclose(levels, np.arange(0, 240, 240 // count), atol=4)
