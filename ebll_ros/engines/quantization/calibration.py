"""What a network's tensors look like on real frames."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view

from ebll_ros.engines.graph import INPUT
from ebll_ros.engines.plans import Ranges
from ebll_ros.images.frame import Rgb
from ebll_ros.readout.statistics import Floats
from ebll_ros.runtimes import open_session

_BLOCK = 288
_PATCHES_PER_FRAME = 128


class Patches:
    """The mean and the block-wise covariance of what a convolution's kernel sees."""

    def __init__(self, node: onnx.NodeProto, shape: Sequence[int]) -> None:
        _, channels, *self._kernel = shape
        self.source = node.input[0]
        self._pads = next((list(a.ints) for a in node.attribute if a.name == "pads"), [0] * 4)
        area = shape[2] * shape[3]
        fitting = (n for n in range(1, channels + 1) if channels % n == 0 and n * area <= _BLOCK)
        together = max(fitting, default=1)
        self._sums = np.zeros((channels // together, together * area), np.float32)
        self._products = np.zeros((*self._sums.shape, together * area), np.float32)
        self._count = 0
        self._random = np.random.default_rng(0)

    def add(self, tensor: Floats) -> None:
        top, left, bottom, right = self._pads
        padded = np.pad(tensor[0], ((0, 0), (top, bottom), (left, right)))
        windows = sliding_window_view(padded, self._kernel, (1, 2)).transpose(1, 2, 0, 3, 4)
        height, width = windows.shape[:2]
        places = self._random.permutation(height * width)[:_PATCHES_PER_FRAME]
        patches = windows[places // width, places % width].reshape(-1, *self._sums.shape)
        self._sums += patches.sum(0)
        for block, products in enumerate(self._products):
            products += patches[:, block].T @ patches[:, block]
        self._count += len(places)

    def mean(self) -> Floats:
        return np.asarray(self._sums / self._count, np.float32).ravel()

    def covariance(self) -> Floats:
        mean = self.mean().reshape(self._sums.shape)
        covariance: Floats = self._products / self._count - mean[:, :, None] * mean[:, None]
        return covariance


def observe(
    model: onnx.ModelProto,
    tensors: Collection[str],
    patches: Mapping[str, Patches],
    frames: Iterable[Rgb],
) -> Ranges:
    """Feed `patches`, and give the lowest and the highest value of each tensor, zero included."""
    names = sorted(tensors)
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    del probe.graph.output[:]
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = open_session(probe.SerializeToString(), threads=1)
    ranges = dict.fromkeys(names, (0.0, 0.0))
    for frame in frames:
        values = dict(zip(names, session.run(names, {INPUT: frame[None]}), strict=True))
        for name, value in values.items():
            low, high = ranges[name]
            ranges[name] = min(low, float(value.min())), max(high, float(value.max()))
        for each in patches.values():
            each.add(values[each.source])
    return ranges
