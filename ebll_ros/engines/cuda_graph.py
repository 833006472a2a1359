"""A forward pass on a GPU, recorded once and replayed with a single launch."""

import threading
from collections.abc import Callable

import numpy as np
import torch

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Rgb
from ebll_ros.readout.statistics import Floats

_WARM_UPS = 3


def require_cuda() -> None:
    if not torch.cuda.is_available():
        raise EbllError(f"torch {torch.__version__} cannot use this GPU. Install a build that can.")


class CudaGraphEngine:
    """`forward` takes 1 x S x S x 3 bytes on the GPU, and queues its work on the current stream."""

    def __init__(
        self, name: str, forward: Callable[[torch.Tensor], torch.Tensor], size: int
    ) -> None:
        self.name = name
        # The graph holds bare addresses, so whatever owns that memory must live as long.
        self._forward = forward
        self._lock = threading.Lock()
        self._stream = torch.cuda.Stream(priority=-1)
        self._graph = torch.cuda.CUDAGraph()
        self._pinned_in = torch.zeros((1, size, size, 3), dtype=torch.uint8, pin_memory=True)
        self._image = self._pinned_in.cuda()
        self._stream.wait_stream(torch.cuda.current_stream())
        # Libraries choose kernels and allocate on first use, which a capture forbids.
        with torch.no_grad(), torch.cuda.stream(self._stream):
            for _ in range(_WARM_UPS):
                shape = forward(self._image).shape
        self._stream.synchronize()
        self._pinned_out = torch.zeros(shape, dtype=torch.float32, pin_memory=True)
        # The old version goes on serving from another thread during the capture.
        capture = torch.cuda.graph(
            self._graph, stream=self._stream, capture_error_mode="thread_local"
        )
        with torch.no_grad(), capture:
            self._features = forward(self._image).float()
        self._input, self._output = self._pinned_in.numpy(), self._pinned_out.numpy()

    def embed(self, images: Rgb) -> Floats:
        features = np.empty((len(images), self._output.shape[1]), np.float32)
        with self._lock, torch.cuda.stream(self._stream):
            for row, image in zip(features, images, strict=True):
                self._input[0] = image
                self._image.copy_(self._pinned_in, non_blocking=True)
                self._graph.replay()
                self._pinned_out.copy_(self._features, non_blocking=True)
                self._stream.synchronize()
                row[:] = self._output[0]
        return features
