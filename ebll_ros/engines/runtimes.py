"""Imports onnxruntime and OpenVINO with their telemetry off. By default, both send some."""

import importlib
import os
import sys
from typing import Any

_CONVERTER = "openvino.tools.ovc"


def import_onnxruntime() -> Any:
    # Read once, as the library starts. The call below covers releases that predate it.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = importlib.import_module("onnxruntime")
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def import_openvino() -> Any:
    """Leaves out its optional model converter, which sends an event as it is imported."""
    if "openvino" in sys.modules:
        return importlib.import_module("openvino")
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]


def open_session(graph: bytes, threads: int) -> Any:
    """An onnxruntime session on the CPU."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Between frames the cores belong to the rest of the robot.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
