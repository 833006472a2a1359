"""Inference with TensorRT 8.6 or newer. torch lends it memory, a stream and a CUDA graph."""

import tensorrt
import torch

from ebll_ros.engines.cuda_graph import CudaGraphEngine, require_cuda
from ebll_ros.engines.graph import INPUT, OUTPUTS
from ebll_ros.engines.plans import Calibration, Plan
from ebll_ros.errors import EbllError
from ebll_ros.store.model_state import ModelState

# A Jetson's GPU shares its memory with everything else.
_WORKSPACE_BYTES = 512 * 2**20
_LOGGER = tensorrt.Logger(tensorrt.Logger.ERROR)


class _Forward:
    def __init__(self, compiled: bytes) -> None:
        self._runtime = tensorrt.Runtime(_LOGGER)
        self._engine = self._runtime.deserialize_cuda_engine(compiled)
        self._context = None if self._engine is None else self._engine.create_execution_context()
        if self._context is None:
            raise EbllError("TensorRT cannot load the engine that it built.")
        shapes = (tuple(self._engine.get_tensor_shape(name)) for name in OUTPUTS)
        self._outputs = [torch.empty(each, dtype=torch.float32, device="cuda") for each in shapes]

    def __call__(self, image: torch.Tensor) -> list[torch.Tensor]:
        assert self._context is not None
        self._context.set_tensor_address(INPUT, image.data_ptr())
        for name, output in zip(OUTPUTS, self._outputs, strict=True):
            self._context.set_tensor_address(name, output.data_ptr())
        if not self._context.execute_async_v3(torch.cuda.current_stream().cuda_stream):
            raise EbllError("TensorRT cannot run its engine.")
        return self._outputs


def compile_graph(graph: bytes, plan: Plan, threads: int, calibration: Calibration) -> bytes:
    # Only the child that compiles pays for importing onnx.
    from ebll_ros.engines.static_graph import static_graph

    require_cuda()
    builder = tensorrt.Builder(_LOGGER)
    config = builder.create_builder_config()
    config.set_memory_pool_limit(tensorrt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    # From release 11 on there is no such flag, and the graph's own types decide.
    half = plan.precision == "fp16"
    flag = getattr(tensorrt.BuilderFlag, "FP16", None)
    if half and flag is not None:
        config.set_flag(flag)
    if not half:
        # TF32 is on by default, and rounds as coarsely as the fp16 that this plan stands in for.
        config.clear_flag(tensorrt.BuilderFlag.TF32)
    flags = 0
    if tensorrt.__version__.startswith("8."):
        flags = 1 << int(tensorrt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
    network = builder.create_network(flags)
    parser = tensorrt.OnnxParser(network, _LOGGER)
    graph = static_graph(graph, half=half and flag is None)
    if not parser.parse(graph):
        faults = "; ".join(str(parser.get_error(i)) for i in range(parser.num_errors))
        raise EbllError(f"TensorRT cannot read the network: {faults}")
    built = builder.build_serialized_network(network, config)
    if built is None:
        raise EbllError("TensorRT cannot build an engine for the network.")
    return bytes(built)


def load(compiled: bytes, model: ModelState, plan: Plan, threads: int) -> CudaGraphEngine:
    require_cuda()
    return CudaGraphEngine(str(plan), _Forward(compiled), model.architecture.image_size)
