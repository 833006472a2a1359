"""A forward pass on a GPU, recorded once and replayed with a single launch."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import torch

from ebll_ros.engines.plans import Engine
from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Rgb
from ebll_ros.readout.cells import Outputs

_WARM_UPS = 3
# Before torch 2.7, a capture makes a replay in any other thread fail, even in thread_local mode.
_CAPTURE_OR_REPLAY = threading.Lock()
# A warm-up synchronises the whole device, which would spoil another engine's capture.
_PREPARING = threading.Lock()


def require_cuda() -> None:
    if not torch.cuda.is_available():
        raise EbllError(f"torch {torch.__version__} cannot use this GPU. Install a build that can.")


class CudaGraphEngine(Engine):
    """`forward` takes 1 x S x S x 3 bytes on the GPU, and queues its work on the current stream."""

    def __init__(
        self, name: str, forward: Callable[[torch.Tensor], Sequence[torch.Tensor]], size: int
    ) -> None:
        self.name = name
        # The graph holds bare addresses, so whatever owns that memory must live as long.
        self._forward = forward
        self._stream = torch.cuda.Stream(priority=-1)
        self._graph = torch.cuda.CUDAGraph()
        with _PREPARING, torch.no_grad():
            self._warm_up(size)
            self._capture()

    def _warm_up(self, size: int) -> None:
        """Libraries choose kernels and allocate on first use, which a capture forbids."""
        self._pinned_in = torch.zeros((1, size, size, 3), dtype=torch.uint8, pin_memory=True)
        self._image = self._pinned_in.cuda()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UPS):
                shapes = [output.shape for output in self._forward(self._image)]
        self._stream.synchronize()
        self._pinned_out = [torch.zeros(x, dtype=torch.float32, pin_memory=True) for x in shapes]
        self._input = self._pinned_in.numpy()
        self._outputs = [each.numpy() for each in self._pinned_out]

    def _capture(self) -> None:
        # Another thread may be copying the next engine's weights to the GPU.
        capture = torch.cuda.graph(
            self._graph, stream=self._stream, capture_error_mode="thread_local"
        )
        with _CAPTURE_OR_REPLAY, capture:
            self._results = [output.float().contiguous() for output in self._forward(self._image)]

    def run(self, images: Rgb) -> Outputs:
        batches = [np.empty((len(images), *each.shape[1:]), np.float32) for each in self._outputs]
        for index, image in enumerate(images):
            with _CAPTURE_OR_REPLAY, torch.cuda.stream(self._stream):
                self._input[0] = image
                self._image.copy_(self._pinned_in, non_blocking=True)
                self._graph.replay()
                for pinned, result in zip(self._pinned_out, self._results, strict=True):
                    pinned.copy_(result, non_blocking=True)
                self._stream.synchronize()
                for batch, output in zip(batches, self._outputs, strict=True):
                    batch[index] = output[0]
        return Outputs(*batches)
