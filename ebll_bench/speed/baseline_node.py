"""The simple nodes that ours is compared with. Run as a module.

Each imports only the library that it uses, so that their memory can be compared too.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from sensor_msgs.msg import Image
from vision_msgs.msg import (
    BoundingBox2D,
    Classification,
    Detection2D,
    Detection2DArray,
    ObjectHypothesis,
)

from ebll_bench.speed.stock_runtimes import RUNTIMES, opencv_preprocessing
from ebll_ros.images.frame import Rgb
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store

ScoreFunction = Callable[[Rgb], Any]
"""From a camera frame to a score for each label."""


def torch_scorer(model: ModelState, threads: int) -> ScoreFunction:
    import torch
    from torchvision import transforms

    from ebll_bench.speed.plain_model import PlainClassifier

    torch.set_num_threads(threads)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    shape = model.architecture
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
            return network(prepare(pixels)[None].to(device))[0][0].cpu().numpy()

    return score


def runtime_scorer(model: ModelState, runtime: str, graph: str, threads: int) -> ScoreFunction:
    forward = RUNTIMES[runtime](graph, threads)
    prepare = opencv_preprocessing(model.architecture)
    return lambda pixels: forward(prepare(pixels))[0][0]


def echo_scorer(model: ModelState) -> ScoreFunction:
    """Ignores the frame, so the node's latency is that of DDS and rclpy alone."""
    scores = np.zeros(len(model.catalog.labels), np.float32)
    return lambda pixels: scores


def main(name: str, namespace: str, store: str, threads: str, runtime: str, graph: str) -> None:
    """`runtime` is torch or echo, or else detector or one of `RUNTIMES`, which run `graph`."""
    rclpy.init(args=[])
    node = rclpy.create_node(name, namespace=f"{namespace}/{name}")
    if runtime == "detector":
        answer = _detecting(node, Path(graph), int(threads))
    else:
        answer = _classifying(node, store, runtime, graph, int(threads))
    node.create_subscription(Image, "image", answer, 1)
    rclpy.spin(node)


def _pixels_of(image: Any) -> Rgb:
    return np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)


def _detecting(node: Any, graph: Path, threads: int) -> Callable[[Any], None]:
    from ebll_bench.speed.detector import Detector

    detector = Detector(graph, threads)
    publisher = node.create_publisher(Detection2DArray, "objects", 10)

    def answer(image: Any) -> None:
        message = Detection2DArray(header=image.header)
        for x, y, width, height in detector.boxes(_pixels_of(image)):
            box = BoundingBox2D(size_x=width, size_y=height)
            box.center.position.x, box.center.position.y = x, y
            message.detections.append(Detection2D(bbox=box))
        publisher.publish(message)

    return answer


def _classifying(
    node: Any, store: str, runtime: str, graph: str, threads: int
) -> Callable[[Any], None]:
    model = Store(store).open_live()[0].model
    if runtime in RUNTIMES:
        score = runtime_scorer(model, runtime, graph, threads)
    else:
        score = torch_scorer(model, threads) if runtime == "torch" else echo_scorer(model)
    labels = [*model.catalog.labels.values()]
    publisher = node.create_publisher(Classification, "classification", 10)

    def answer(image: Any) -> None:
        scores = score(_pixels_of(image))
        best = np.argsort(-scores)[:5]
        results = [ObjectHypothesis(class_id=labels[i], score=float(scores[i])) for i in best]
        publisher.publish(Classification(header=image.header, results=results))

    return answer


if __name__ == "__main__":
    main(*sys.argv[1:])
