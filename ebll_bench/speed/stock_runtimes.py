"""Runs an exported network with onnxruntime or OpenVINO, as their own tutorials do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ebll_ros.images.frame import Rgb
from ebll_ros.readout.statistics import Floats
from ebll_ros.runtimes import import_onnxruntime, import_openvino
from ebll_ros.settings.model import Architecture

Forward = Callable[[Floats], Any]
"""From a normalised 1 x 3 x S x S picture to the outputs: scores at [0], features at [1]."""


def open_onnxruntime(graph: str, threads: int) -> Forward:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    providers = ["CPUExecutionProvider"]
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, "CUDAExecutionProvider")
    session = onnxruntime.InferenceSession(graph, options, providers)
    return lambda picture: session.run(None, {"x": picture})


def compile_openvino(graph: str, threads: int) -> Any:
    """OpenVINO picks its own floating-point precision: bf16 where the CPU has it."""
    properties = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
    }
    return import_openvino().Core().compile_model(graph, "CPU", properties)


def open_openvino(graph: str, threads: int) -> Forward:
    request = compile_openvino(graph, threads).create_infer_request()
    return lambda picture: request.infer(picture, share_inputs=True)


RUNTIMES = {"onnxruntime": open_onnxruntime, "openvino": open_openvino}


def opencv_preprocessing(architecture: Architecture) -> Callable[[Rgb], Floats]:
    """Resizes and normalises a frame for the network."""
    import cv2

    cv2.setNumThreads(1)
    size = architecture.image_size
    mean = 255 * np.array(architecture.mean, np.float32).reshape(3, 1, 1)
    scale = 1 / (255 * np.array(architecture.std, np.float32).reshape(3, 1, 1))

    def prepare(pixels: Rgb) -> Floats:
        planes = cv2.resize(pixels, (size, size)).transpose(2, 0, 1).astype(np.float32, order="C")
        planes -= mean
        planes *= scale
        batch: Floats = planes[None]
        return batch

    return prepare
