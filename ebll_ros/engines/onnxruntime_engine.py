"""Inference on the CPU with onnxruntime."""

from ebll_ros.engines.graph import INPUT
from ebll_ros.engines.machine import weight_limit
from ebll_ros.engines.plans import Calibration, Engine, Plan
from ebll_ros.images.frame import Rgb
from ebll_ros.readout.cells import Outputs
from ebll_ros.runtimes import open_session
from ebll_ros.store.model_state import ModelState


class OnnxruntimeEngine(Engine):
    def __init__(self, graph: bytes, plan: Plan, threads: int) -> None:
        self.name = str(plan)
        self._session = open_session(graph, threads)

    def run(self, images: Rgb) -> Outputs:
        return Outputs(*self._session.run(None, {INPUT: images}))


def compile_graph(graph: bytes, plan: Plan, threads: int, calibration: Calibration) -> bytes:
    if plan.precision != "int8":
        return graph
    # Only the child that compiles pays for importing onnx.
    from ebll_ros.engines.quantization.quantize import quantize

    return quantize(graph, calibration, weight_limit(), sums=True)


def load(compiled: bytes, model: ModelState, plan: Plan, threads: int) -> OnnxruntimeEngine:
    return OnnxruntimeEngine(compiled, plan, threads)
