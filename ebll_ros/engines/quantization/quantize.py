"""An ONNX graph with its convolutions in int8, in the QDQ form that both CPU engines read.

It is as fast as NNCF's and onnxruntime's quantizers, and its features lie several times nearer
to fp32's. It rounds weights as `rounding` does, and leaves depthwise and
very narrow convolutions in fp32. Matrix products, as in a transformer, stay in fp32 too.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from ebll_ros.engines.plans import Calibration, Ranges
from ebll_ros.engines.quantization.calibration import Patches, observe
from ebll_ros.engines.quantization.rounding import round_weights
from ebll_ros.images.frame import Rgb

_FEWEST_WEIGHTS = 2048
"""A narrower layer stays in fp32. It saves little time, and has no channels to spare for noise."""


def activation_ranges(graph: bytes, frames: Iterable[Rgb]) -> Ranges:
    """Of every tensor that an engine may hold as bytes. No picture can be rebuilt from them."""
    model = onnx.load_from_string(graph)
    constants = _constants(model.graph)
    convolutions = [node for node in model.graph.node if _is_plain_convolution(node, constants)]
    tensors = _activations(model.graph, convolutions, sums=True)
    return observe(model, tensors, {}, frames) if tensors else {}


def quantize(graph: bytes, calibration: Calibration, weight_limit: int, sums: bool) -> bytes:
    """With `sums`, the terms of residual sums are rounded too, which onnxruntime's kernels need."""
    model = onnx.load_from_string(graph)
    constants = _constants(model.graph)
    convolutions = {
        node.output[0]: node for node in model.graph.node if _is_plain_convolution(node, constants)
    }
    patches = {
        name: Patches(node, constants[node.input[1]].shape) for name, node in convolutions.items()
    }
    tensors = _activations(model.graph, list(convolutions.values()), sums)
    ranges = observe(model, tensors, patches, calibration.frames)
    for name, (low, high) in (calibration.ranges or {}).items():
        if name in ranges:
            ranges[name] = min(low, ranges[name][0]), max(high, ranges[name][1])
    # A maximum commutes with rounding, so pooling can run on bytes.
    for node in model.graph.node:
        if node.op_type == "MaxPool" and node.output[0] in ranges:
            ranges[node.input[0]] = ranges[node.output[0]]

    out = _Rewriter(ranges)
    for node in model.graph.node:
        name = node.output[0]
        if name in patches:
            weight, *bias = (constants[each] for each in node.input[1:])
            out.round_convolution(node, weight, bias, patches.pop(name), weight_limit)
        out.add(node)
    used = {name for node in out.nodes for name in node.input}
    kept = [each for each in model.graph.initializer if each.name in used]
    rewritten = helper.make_graph(
        out.nodes, "int8", model.graph.input, model.graph.output, [*kept, *out.constants]
    )
    model.graph.CopyFrom(rewritten)
    return bytes(model.SerializeToString())


def _constants(graph: onnx.GraphProto) -> dict[str, NDArray[Any]]:
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    # The exporter stores equal weights once.
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
    return constants


def _is_plain_convolution(node: onnx.NodeProto, constants: dict[str, NDArray[Any]]) -> bool:
    if node.op_type != "Conv" or not all(name in constants for name in node.input[1:]):
        return False
    if constants[node.input[1]].size < _FEWEST_WEIGHTS:
        return False
    given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    return bool(given.get("group", 1) == 1 and given.get("dilations", [1, 1]) == [1, 1])


def _activations(
    graph: onnx.GraphProto, convolutions: list[onnx.NodeProto], sums: bool
) -> set[str]:
    """The tensors to hold as bytes."""
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)

    def activated(name: str) -> str:
        rectified = [node.op_type for node in readers[name]] == ["Relu"]
        return str(readers[name][0].output[0]) if rectified else name

    tensors = {node.input[0] for node in convolutions}
    if sums:
        for node in convolutions:
            tensors.add(activated(node.output[0]))
            adders = (each for each in readers[node.output[0]] if each.op_type == "Add")
            tensors.update(activated(each.output[0]) for each in adders)
    return tensors


class _Rewriter:
    """Collects the new graph's nodes in order."""

    def __init__(self, ranges: Ranges) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._scales = {name: max(high - low, 1e-6) / 255 for name, (low, high) in ranges.items()}
        self._zeros = {name: round(-low / self._scales[name]) for name, (low, _) in ranges.items()}

    def add(self, node: onnx.NodeProto) -> None:
        self.nodes.append(node)
        name = node.output[0]
        if name in self._scales:
            node.output[0] = f"{name}/exact"
            grid = self._grid(name, np.float32(self._scales[name]), np.uint8(self._zeros[name]))
            self.nodes += [
                helper.make_node("QuantizeLinear", [node.output[0], *grid], [f"{name}/bytes"]),
                helper.make_node("DequantizeLinear", [f"{name}/bytes", *grid], [name]),
            ]

    def round_convolution(
        self,
        node: onnx.NodeProto,
        weight: NDArray[Any],
        bias: list[NDArray[Any]],
        patches: Patches,
        limit: int,
    ) -> None:
        rows = weight.reshape(len(weight), -1)
        offset = sum(bias, np.zeros(len(weight)))
        input_scale = np.float32(self._scales[node.input[0]])
        # A dead channel has next to no weights, and its bias must still fit 32 bits.
        least = np.abs(offset) / (input_scale * 2.0**29) + 1e-12
        scales = np.maximum(np.abs(rows).max(1) / limit, least).astype(np.float32)
        steps = round_weights(rows / scales[:, None], patches.covariance(), limit)
        offset = offset + (rows - steps * scales[:, None]) @ patches.mean()
        offset_steps = np.rint(offset / (scales * input_scale)).astype(np.int32)
        del node.input[1:]
        node.input.append(self._stored(f"{node.output[0]}/w", steps.reshape(weight.shape), scales))
        node.input.append(self._stored(f"{node.output[0]}/b", offset_steps, scales * input_scale))

    def _stored(self, name: str, steps: NDArray[Any], scales: NDArray[Any]) -> str:
        grid = self._grid(name, scales, np.zeros(len(scales), steps.dtype))
        inputs = [self._constant(f"{name}/steps", steps), *grid]
        self.nodes.append(helper.make_node("DequantizeLinear", inputs, [name], axis=0))
        return name

    def _grid(self, name: str, scale: Any, zero: Any) -> list[str]:
        return [self._constant(f"{name}/scale", scale), self._constant(f"{name}/zero", zero)]

    def _constant(self, name: str, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
