"""Inference on the CPU with OpenVINO."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ebll_ros.engines.machine import weight_limit
from ebll_ros.engines.plans import Calibration, Engine, Plan
from ebll_ros.images.frame import Rgb
from ebll_ros.readout.cells import Outputs
from ebll_ros.runtimes import import_openvino
from ebll_ros.store.model_state import ModelState

openvino = import_openvino()

_FLOATS = {"fp32": "f32", "fp16": "f16", "bf16": "bf16", "int8": "f32"}
_CACHE_CAPACITY = "ONEDNN_PRIMITIVE_CACHE_CAPACITY"


class OpenvinoEngine(Engine):
    """Compiled for one picture at a time, which is faster than for any number."""

    def __init__(self, compiled: Any, plan: Plan) -> None:
        self.name = str(plan)
        self._request = compiled.create_infer_request()
        self._input = self._request.get_input_tensor().data
        self._outputs = [tensor.data for tensor in self._request.output_tensors]
        self._lock = threading.Lock()

    def run(self, images: Rgb) -> Outputs:
        batches = [np.empty((len(images), *each.shape[1:]), np.float32) for each in self._outputs]
        with self._lock:
            for index, image in enumerate(images):
                self._input[0] = image
                self._request.infer(share_outputs=True)
                for batch, output in zip(batches, self._outputs, strict=True):
                    batch[index] = output[0]
        return Outputs(*batches)


def compile_graph(graph: bytes, plan: Plan, threads: int, calibration: Calibration) -> bytes:
    if plan.precision == "int8":
        # Only the child that compiles pays for importing onnx.
        from ebll_ros.engines.quantization.quantize import quantize

        graph = quantize(graph, calibration, weight_limit(), sums=False)
    core = openvino.Core()
    network = core.read_model(graph)
    shape = network.input().get_partial_shape()
    shape[0] = 1
    network.reshape(shape)
    exported = io.BytesIO()
    core.compile_model(network, "CPU", _properties(plan, threads)).export_model(exported)
    return exported.getvalue()


def load(compiled: bytes, model: ModelState, plan: Plan, threads: int) -> OpenvinoEngine:
    properties = _properties(plan, threads)
    with _no_kernel_cache():
        imported = openvino.Core().import_model(io.BytesIO(compiled), "CPU", properties)
    return OpenvinoEngine(imported, plan)


@contextmanager
def _no_kernel_cache() -> Iterator[None]:
    """OpenVINO's oneDNN would keep 2 MB of int8 kernels for each network that has ever served.

    It reads this variable when it loads its first network. It is unset again afterwards, because
    torch, in this process or a child, would read it too and train more slowly.
    """
    is_ours = _CACHE_CAPACITY not in os.environ
    os.environ.setdefault(_CACHE_CAPACITY, "0")
    try:
        yield
    finally:
        if is_ours:
            os.environ.pop(_CACHE_CAPACITY, None)


def _properties(plan: Plan, threads: int) -> dict[str, Any]:
    return {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": _FLOATS[plan.precision],
        # A pinned thread would wait for its core while another stands free.
        "ENABLE_CPU_PINNING": False,
    }
