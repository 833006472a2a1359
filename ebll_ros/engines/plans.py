"""Plans, which are pairs of a runtime and a precision, and which of them can run here."""

import importlib
from abc import ABC, abstractmethod
from importlib.util import find_spec
from typing import NamedTuple, Protocol, cast

from ebll_ros.engines.machine import cpu_flags, gpu_name
from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Rgb
from ebll_ros.readout.cells import Outputs
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.serving import EngineSettings
from ebll_ros.store.model_state import ModelState

_ON_GPU = " on the GPU"


class Engine(ABC):
    """Runs the backbone, without the adapters. Any thread may call it."""

    name: str

    @abstractmethod
    def run(self, images: Rgb) -> Outputs:
        """`images` are N x S x S x 3."""

    @property
    def on_gpu(self) -> bool:
        return self.name.endswith(_ON_GPU)

    def embed(self, images: Rgb) -> Floats:
        return self.run(images).embedding


Ranges = dict[str, tuple[float, float]]
"""The lowest and the highest value of some of a graph's tensors, by name."""


class Calibration(NamedTuple):
    """What int8 is fitted to. `ranges` from real frames make up for `frames` that are drawn."""

    frames: Rgb
    ranges: Ranges | None = None


class Backend(Protocol):
    """What a module named `NAME_engine` offers."""

    def compile_graph(
        self, graph: bytes, plan: "Plan", threads: int, calibration: Calibration
    ) -> bytes:
        """The slow part, which runs in a child and is cached."""

    def load(self, compiled: bytes, model: ModelState, plan: "Plan", threads: int) -> Engine: ...


class Plan(NamedTuple):
    engine: str
    precision: str
    gpu: bool = False

    def __str__(self) -> str:
        return f"{self.engine} {self.precision}{_ON_GPU if self.gpu else ''}"

    def backend(self) -> Backend:
        return cast(Backend, importlib.import_module(f"ebll_ros.engines.{self.engine}_engine"))


PLAIN = Plan("onnxruntime", "fp32")

# The first GPU plan that works is taken. Failing that, the CPU plans are timed: int8 first,
# while a lesson's frames are still there.
PLANS = (
    Plan("tensorrt", "fp16", gpu=True),
    Plan("torch", "fp16", gpu=True),
    Plan("tensorrt", "fp32", gpu=True),
    Plan("torch", "fp32", gpu=True),
    Plan("openvino", "int8"),
    Plan("onnxruntime", "int8"),
    Plan("openvino", "bf16"),
    Plan("openvino", "fp16"),
    Plan("openvino", "fp32"),
    PLAIN,
    Plan("torch", "fp32"),
)
_CPU_NEEDS = {"bf16": {"avx512_bf16", "amx_bf16"}, "fp16": {"asimdhp", "avx512_fp16"}}
_INSTALL = {"tensorrt": "on a Jetson, sudo apt install python3-libnvinfer; elsewhere, pip install"}


def plans_for(settings: EngineSettings) -> list[Plan]:
    """The plans to try. If this machine cannot meet the settings, it raises with the reason."""
    engine = settings.engine
    precision = settings.precision
    for library in (PLAIN.engine, engine):
        if library != "auto" and not find_spec(library):
            how = _INSTALL.get(library, "pip install")
            raise EbllError(f"The {library} engine is missing. To install it: {how} {library}")
    usable = [plan for plan in PLANS if runs_here(plan) and _is_asked(plan, engine)]
    if not usable:
        raise EbllError(f"The {engine} engine needs an NVIDIA GPU, and none was found.")
    if plans := [plan for plan in usable if precision in ("auto", plan.precision)]:
        return plans
    raise EbllError(
        f"With engine {engine}, this machine cannot run precision {precision}. "
        f"It can run: {', '.join(map(str, usable))}."
    )


def _is_asked(plan: Plan, engine: str) -> bool:
    # On a CPU, torch is the slowest and would triple the classifier's memory.
    return plan.engine == engine or (engine == "auto" and (plan.gpu or plan.engine != "torch"))


def runs_here(plan: Plan) -> bool:
    if not find_spec(plan.engine):
        return False
    if plan.gpu:
        return bool(gpu_name())
    return plan.precision not in _CPU_NEEDS or bool(_CPU_NEEDS[plan.precision] & cpu_flags())
