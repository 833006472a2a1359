"""Imports onnxruntime and OpenVINO with their telemetry off. By default, both send some."""

import importlib
import os
import platform
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ebll_ros.errors import EbllError

_CONVERTER = "openvino.tools.ovc"


class OfflineCoresError(EbllError):
    fix = (
        "Choose a power mode with every core on (on a Jetson: sudo nvpmodel -m NUMBER), "
        "or install onnxruntime 1.27 or newer."
    )

    def __init__(self, cores: str) -> None:
        self.cause = f"This onnxruntime aborts on import while the CPU cores {cores} are offline."
        super().__init__(f"{self.cause} {self.fix}")


def import_onnxruntime() -> Any:
    # Read once, as the library starts. The call below covers releases that predate it.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if "onnxruntime" not in sys.modules:
        _check_offline_cores()
    onnxruntime = importlib.import_module("onnxruntime")
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def offline_cores() -> str:
    """The cores that are switched off, as in "4-7", or ""."""
    with suppress(OSError):
        return Path("/sys/devices/system/cpu/offline").read_text().strip()
    return ""


def _check_offline_cores() -> None:
    """On ARM, releases before 1.27 can index past their table of cores. No abort can be caught."""
    if platform.machine() != "aarch64":
        return
    cores = offline_cores()
    if cores:
        trial = subprocess.run([sys.executable, "-c", "import onnxruntime"], capture_output=True)
        if trial.returncode < 0:
            raise OfflineCoresError(cores)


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
