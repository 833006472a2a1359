"""Square windows on a frame, at the network's size. Boxes here are in the frame's pixels."""

import math

import cv2
import numpy as np

from ebll_ros.images.boxes import Box
from ebll_ros.images.compressed import Compressed
from ebll_ros.images.frame import Region, Rgb
from ebll_ros.images.preprocess import clip, crop, fit
from ebll_ros.images.raw import DecodedImage

_WINDOW_SIDES = (1.0, 0.58, 1 / 3)
"""Of the windows at each scale, as shares of the frame's shorter side."""
_LEAST_WINDOW = 128
"""In pixels. A smaller window would be enlarged, and show nothing more."""
_MOST_ASPECT = 4
"""A frame that is wider or taller than this gets larger windows, and not more of them."""
_MOST_STEP = 0.8
"""From one window to the next, as a share of their side."""
_BRIGHT, _MOST_GAIN = 170, 6
"""A dark window is brightened until its highlights have this level, but by no more than this."""
_HIGHLIGHTS = 0.97
_MOST_DECODED_HALVINGS = 2


def search_windows(width: int, height: int) -> Box:
    """Overlapping squares that cover the frame at up to three scales, the largest first."""
    shorter = _shorter_side(width, height)
    sides = [shorter]
    for share in _WINDOW_SIDES[1:]:
        side = max(share * shorter, _LEAST_WINDOW)
        if side < _MOST_STEP * sides[-1]:
            sides.append(side)
    windows = [
        (left, top, left + side, top + side)
        for side in sides
        for top in _starts(height, side)
        for left in _starts(width, side)
    ]
    return np.array(windows, np.float32)


def _shorter_side(width: int, height: int) -> float:
    return max(min(width, height), max(width, height) / _MOST_ASPECT)


def _starts(length: int, side: float) -> list[float]:
    steps = math.ceil((length - side) / (_MOST_STEP * side) - 0.1)
    if steps < 1:
        return [(length - side) / 2]
    return [(length - side) * step / steps for step in range(steps + 1)]


def window_around(box: Box, fill: float) -> Box:
    """The square around `box`, of which the box's longer side spans the share `fill`."""
    centre, half = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]).max() / fill / 2
    return np.concatenate([centre - half, centre + half])


def from_window(box: Box, window: Box) -> Box:
    """`box` is in shares of the window. Rows of boxes are converted together."""
    moved: Box = window[[0, 1, 0, 1]] + box * (window[2:] - window[:2])[[0, 1, 0, 1]]
    return moved


def to_window(box: Box, window: Box) -> Box:
    moved: Box = (box - window[[0, 1, 0, 1]]) / (window[2:] - window[:2])[[0, 1, 0, 1]]
    return moved


class Pyramid:
    """A frame and its halvings, so that a window costs the same however many pixels it spans.

    `conversion` is as for a `DecodedImage`. Only the pixels that are asked for are converted.
    """

    def __init__(self, pixels: Rgb, conversion: int | None = None, warning: str = "") -> None:
        self._start(pixels.shape[1], pixels.shape[0], conversion, warning)
        self._levels[0] = pixels

    def _start(self, width: int, height: int, conversion: int | None, warning: str) -> None:
        self.width, self.height, self.warning = width, height, warning
        self.box: Box = np.array((0, 0, width, height), np.float32)
        self._conversion = conversion
        self._levels: dict[int, Rgb] = {}
        self._shrunk: dict[int, Rgb] = {}

    def part(self, region: Region | None) -> "Pyramid":
        if clip(region, self.width, self.height) == (0, 0, self.width, self.height):
            return self
        return Pyramid(crop(self._level(0), region), self._conversion)

    def fitted(self, size: int) -> Rgb:
        """As `fit`, whose first steps are the same halvings."""
        sides, halvings = np.array((self.width, self.height)), 0
        while sides.min() >= 3 * size and not (sides % 2).any():
            sides, halvings = sides // 2, halvings + 1
        return self._rgb(fit(self._level(halvings), size))

    def view(self, window: Box, size: int) -> Rgb:
        """As `sampled`, and brightened if it is dark."""
        return brightened(self.sampled(window, size))

    def sampled(self, window: Box, size: int) -> Rgb:
        """The window at `size` x `size`. What lies outside the frame repeats the frame's edge."""
        # It is drawn at twice the size and then halved, which antialiases.
        pixels = self._level(int(math.log2(max((window[2:] - window[:2]).max() / size / 1.4, 1))))
        shrink = np.array(pixels.shape[1::-1]) / (self.width, self.height)
        steps = (window[2:] - window[:2]) * shrink / size
        factor = 2 if steps.max() > 1.2 else 1
        steps /= factor
        (across, down), (left, top) = steps, window[:2] * shrink + (steps - 1) / 2
        pose = np.array(((across, 0, left), (0, down, top)))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        drawn = cv2.warpAffine(
            pixels, pose, (factor * size,) * 2, None, flags, cv2.BORDER_REPLICATE
        )
        return self._rgb(np.asarray(cv2.resize(drawn, (size, size)), np.uint8))

    def shrunk(self, shorter_side: int) -> Rgb:
        """The whole frame, with about this many pixels along its shorter side, or fewer."""
        if shorter_side not in self._shrunk:
            factor = max(_shorter_side(self.width, self.height) / shorter_side, 1)
            size = [max(1, round(side / factor)) for side in (self.width, self.height)]
            level = self._level(int(math.log2(factor)))
            pixels = cv2.resize(level, size, interpolation=cv2.INTER_AREA)
            self._shrunk[shorter_side] = self._rgb(np.asarray(pixels, np.uint8))
        return self._shrunk[shorter_side]

    def _rgb(self, pixels: Rgb) -> Rgb:
        return DecodedImage(pixels, self._conversion).rgb()

    def _level(self, halvings: int) -> Rgb:
        if halvings not in self._levels:
            self._levels[halvings] = self._made(halvings)
        return self._levels[halvings]

    def _made(self, halvings: int) -> Rgb:
        larger = self._level(halvings - 1)
        height, width = (max(1, side // 2) for side in larger.shape[:2])
        return np.asarray(cv2.resize(larger, (width, height)), np.uint8)


class JpegPyramid(Pyramid):
    """Of a large JPEG, which is decoded at a half or a quarter of its size if that will do."""

    def __init__(self, jpeg: Compressed) -> None:
        self._start(jpeg.width, jpeg.height, jpeg.conversion, "")
        self._jpeg = jpeg

    def _made(self, halvings: int) -> Rgb:
        if halvings > _MOST_DECODED_HALVINGS or any(each < halvings for each in self._levels):
            return super()._made(halvings)
        return self._jpeg.reduced(2**halvings)


def brightened(pixels: Rgb) -> Rgb:
    """As a camera would expose it, if it saw nothing but the middle of this picture."""
    height, width = pixels.shape[:2]
    middle = pixels[height // 6 : height - height // 6 : 4, width // 6 : width - width // 6 : 4]
    levels = np.sort(middle, axis=None, kind="stable")
    gain = min(_BRIGHT / max(int(levels[int(_HIGHLIGHTS * len(levels))]), 1), _MOST_GAIN)
    return np.asarray(cv2.convertScaleAbs(pixels, alpha=gain), np.uint8) if gain > 1 else pixels
