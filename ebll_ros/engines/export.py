"""Converts the torch network to ONNX. Run as a module, it caches a stored network's graph."""

import io
import os
import warnings
from dataclasses import replace

import torch

from ebll_ros.child import child_main
from ebll_ros.engines.graph import INPUT, OUTPUTS, network_from, save_graph
from ebll_ros.errors import EbllError
from ebll_ros.model.network import embedder
from ebll_ros.progress import Progress
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import backbone_parts


class PixelNetwork(torch.nn.Module):
    """The network, taking pictures as the camera code holds them: N x S x S x 3 bytes, RGB.

    It lacks the adapters, so that a lesson which only grows those needs no new engine.
    """

    def __init__(self, model: ModelState) -> None:
        super().__init__()
        self.network = embedder(
            replace(model, parts={x: model.parts[x] for x in backbone_parts(model)})
        )
        self.eval()

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # The cast comes first, since TensorRT can do nothing else with bytes.
        return self.network.with_maps(images.float().permute(0, 3, 1, 2))


def export_graph(model: ModelState) -> bytes:
    size = model.architecture.image_size
    network = PixelNetwork(model)
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but it is the one that JetPack's torch has.
        warnings.simplefilter("ignore")
        try:
            torch.onnx.utils.export(
                network,
                (torch.zeros(1, size, size, 3, dtype=torch.uint8),),
                graph,  # type: ignore[arg-type]
                input_names=[INPUT],
                output_names=list(OUTPUTS),
                dynamic_axes={name: {0: "batch"} for name in (INPUT, *OUTPUTS)},
                opset_version=17,
            )
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0][:200]
            raise EbllError(
                f"{model.architecture.backbone} cannot be served, because it cannot be converted "
                f"to ONNX ({cause}). Choose another backbone or image_size."
            ) from error
    return graph.getvalue()


def _fill_cache(arguments: list[str], progress: Progress) -> None:
    os.nice(10)
    torch.set_num_threads(1)
    store = Store(arguments[0])
    model = network_from(store.blobs, arguments[1])
    save_graph(store, model, export_graph(model))


if __name__ == "__main__":
    child_main(_fill_cache)
