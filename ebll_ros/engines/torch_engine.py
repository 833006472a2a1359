"""Inference with torch: as a CUDA graph on a GPU, or eagerly on the CPU."""

import torch

from ebll_ros.engines.cuda_graph import CudaGraphEngine, require_cuda
from ebll_ros.engines.export import PixelNetwork
from ebll_ros.engines.plans import Calibration, Engine, Plan
from ebll_ros.images.frame import Rgb
from ebll_ros.readout.cells import Outputs
from ebll_ros.store.model_state import ModelState


class HalfNetwork(torch.nn.Module):
    """Convolutions and products in 16 bits; normalisation and pooling stay in 32."""

    def __init__(self, network: torch.nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.network = network
        self._dtype = dtype
        # Autocast alone would convert these weights again with each frame.
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
                layer.to(dtype)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with torch.autocast(images.device.type, self._dtype, cache_enabled=False):
            return tuple(output.float() for output in self.network(images))


class EagerEngine(Engine):
    def __init__(self, name: str, network: torch.nn.Module) -> None:
        self.name = name
        self._network = network

    def run(self, images: Rgb) -> Outputs:
        with torch.inference_mode():
            return Outputs(*(each.numpy() for each in self._network(torch.tensor(images))))


def compile_graph(graph: bytes, plan: Plan, threads: int, calibration: Calibration) -> bytes:
    """Nothing: torch runs from the weights, and a CUDA graph cannot be saved."""
    return b""


def load(compiled: bytes, model: ModelState, plan: Plan, threads: int) -> Engine:
    torch.set_num_threads(threads)
    network: torch.nn.Module = PixelNetwork(model)
    network.to(memory_format=torch.channels_last)
    if not plan.gpu:
        return EagerEngine(str(plan), network)
    require_cuda()
    torch.backends.cudnn.benchmark = True
    # By default, fp32 convolutions run in TF32, which rounds as coarsely as fp16.
    torch.backends.cudnn.allow_tf32 = False
    if plan.precision == "fp16":
        network = HalfNetwork(network, torch.float16)
    return CudaGraphEngine(str(plan), network.cuda(), model.architecture.image_size)
