"""The nodes that ours is measured against, written as their authors would. Run as a module.

Each imports only its own library, so that its memory is its own.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import rclpy
from sensor_msgs.msg import Image
from vision_msgs.msg import Classification, ObjectHypothesis

from ebll_ros.engines.runtimes import import_onnxruntime, import_openvino
from ebll_ros.images.frame import Rgb
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store

Scorer = Callable[[Rgb], Any]


def torch_node(model: ModelState, graph: str, threads: int) -> Scorer:
    import torch
    from torchvision import transforms

    from ebll_ros.benchmarks.ros.speed.plain_model import PlainClassifier

    torch.set_num_threads(threads)
    device, shape = "cuda" if torch.cuda.is_available() else "cpu", model.architecture
    network = PlainClassifier(model).to(device)
    prepare = transforms.Compose(
        [
            transforms.ToPILImage(),
            transforms.Resize((shape.image_size, shape.image_size)),
            transforms.ToTensor(),
            transforms.Normalize(shape.mean, shape.std),
        ]
    )

    def score(pixels: Rgb) -> Any:
        with torch.inference_mode():
            return network(prepare(pixels)[None].to(device))[0].cpu().numpy()

    return score


def onnxruntime_node(model: ModelState, graph: str, threads: int) -> Scorer:
    onnxruntime, prepare = import_onnxruntime(), _opencv_input(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    providers = ["CPUExecutionProvider"]
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, "CUDAExecutionProvider")
    session = onnxruntime.InferenceSession(graph, options, providers)
    return lambda pixels: session.run(None, {"x": prepare(pixels)})[0][0]


def openvino_node(model: ModelState, graph: str, threads: int) -> Scorer:
    """OpenVINO picks its own precision: bf16 where the CPU has it."""
    properties = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
    }
    compiled = import_openvino().Core().compile_model(graph, "CPU", properties)
    request, prepare = compiled.create_infer_request(), _opencv_input(model)
    return lambda pixels: request.infer(prepare(pixels), share_inputs=True)[0][0]


def echo_node(model: ModelState, graph: str, threads: int) -> Scorer:
    """Looks at nothing, so its latency is that of DDS and rclpy."""
    scores = np.zeros(len(model.catalog.labels), np.float32)
    return lambda pixels: scores


def _opencv_input(model: ModelState) -> Scorer:
    import cv2

    cv2.setNumThreads(1)
    size = model.architecture.image_size
    mean = 255 * np.array(model.architecture.mean, np.float32).reshape(3, 1, 1)
    scale = 1 / (255 * np.array(model.architecture.std, np.float32).reshape(3, 1, 1))

    def prepare(pixels: Rgb) -> Any:
        planes = cv2.resize(pixels, (size, size)).transpose(2, 0, 1).astype(np.float32, order="C")
        planes -= mean
        planes *= scale
        return planes[None]

    return prepare


BASELINES = {
    "torch": torch_node,
    "onnxruntime": onnxruntime_node,
    "openvino": openvino_node,
    "echo": echo_node,
}


def main(name: str, namespace: str, store: str, graph: str, threads: str) -> None:
    model = Store(store).open_live()[0].model
    score, labels = BASELINES[name](model, graph, int(threads)), [*model.catalog.labels.values()]
    rclpy.init(args=[])
    node = rclpy.create_node(name, namespace=f"{namespace}/{name}")
    publisher = node.create_publisher(Classification, "classification", 10)

    def answer(image: Any) -> None:
        scores = score(np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3))
        best = np.argsort(-scores)[:5]
        results = [ObjectHypothesis(class_id=labels[i], score=float(scores[i])) for i in best]
        publisher.publish(Classification(header=image.header, results=results))

    node.create_subscription(Image, "image", answer, 1)
    rclpy.spin(node)


if __name__ == "__main__":
    main(*sys.argv[1:])
