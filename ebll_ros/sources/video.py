"""Reads video files with PyAV, whose FFmpeg does not depend on how a robot's OpenCV was built.

PyAV's wheel loads x265, which is under the GPL, so it is imported only when a video is opened.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ebll_ros.images.errors import ImageError, check_size
from ebll_ros.images.frame import Rgb
from ebll_ros.sources.thinning import is_chosen

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video.frame import VideoFrame
    from av.video.stream import VideoStream

SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".webm")
_ENOUGH_KEYFRAMES = 0.25
"""As a share of the frames that are wanted."""


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


class Video:
    """`total` is the number of frames that the file says it has."""

    def __init__(self, path: Path) -> None:
        import av

        self.path = path
        with self._open() as (container, stream):
            # Matroska and WebM give only a duration.
            seconds = (container.duration or 0) / av.time_base
            self.total = stream.frames or round(seconds * (stream.average_rate or 0))

    def frames(self, most: int = 0) -> Iterator[tuple[int, Rgb]]:
        """Each frame, upright, after its time in nanoseconds. Or `most`, from all through it."""
        total, keyframes = self._count() if most and not 0 < self.total <= most else (0, 0)
        with self._open() as (container, stream):
            if total > most and keyframes >= _ENOUGH_KEYFRAMES * most:
                frames = _keyframes(container, stream, keyframes, most)
            else:
                every = enumerate(container.decode(stream))
                frames = (frame for index, frame in every if is_chosen(index, total, most))
            for frame in frames:
                check_size(frame.width, frame.height)
                pixels = _as_shown(frame)
                yield round((frame.time or 0) * 10**9), np.ascontiguousarray(pixels, np.uint8)

    def _count(self) -> tuple[int, int]:
        """Its frames and keyframes up to any damage. A browser's recording has no length in it."""
        total = keyframes = 0
        with suppress(ImageError), self._open() as (container, stream):
            for packet in container.demux(stream):
                total += bool(packet.size)
                keyframes += packet.is_keyframe
        return total, keyframes

    @contextmanager
    def _open(self) -> Iterator[tuple["InputContainer", "VideoStream"]]:
        import av

        try:
            # FFmpeg would take a relative name such as http:clip.mp4 for an address.
            with av.open(str(self.path.absolute()), metadata_errors="replace") as container:
                if not container.streams.video:
                    raise ImageError(f"{self.path} has no video track.")
                stream = container.streams.video[0]
                if not stream.codec_context:
                    raise ImageError(f"{self.path} has an unknown codec. Convert it to H.264.")
                check_size(stream.width, stream.height)
                yield container, stream
        except av.FFmpegError as error:
            fault = (
                "cannot be read" if isinstance(error, PermissionError) else "is cut off or damaged"
            )
            raise ImageError(f"{self.path} {fault}: {error.strerror}.") from error


def _keyframes(
    container: "InputContainer", stream: "VideoStream", count: int, most: int
) -> Iterator["VideoFrame"]:
    """`most` of its `count`. Any other frame needs all since the last keyframe to be decoded."""
    stream.codec_context.skip_frame = "NONKEY"
    packets = (each for each in container.demux(stream) if each.is_keyframe)
    for index, packet in enumerate(packets):
        if is_chosen(index, count, most):
            yield from stream.decode(packet)
    yield from stream.decode()


def _as_shown(frame: "VideoFrame") -> Rgb:
    """Turned and mirrored as its display matrix says. PyAV's `rotation` overlooks a mirror."""
    pixels = np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    # A point (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
