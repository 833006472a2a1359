"""The rival: a YOLO detector from an ONNX file, run with OpenVINO as its tutorials do."""

from pathlib import Path

import cv2
import numpy as np

from ebll_bench.speed.stock_runtimes import compile_openvino
from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Rgb

_LEAST_SCORE, _MOST_IOU = 0.25, 0.7
_PADDING = 114


class Detector:
    """The network takes 1 x 3 x H x W, and gives 1 x (4 + classes) x boxes, as YOLO11 does.

    OpenVINO picks its own floating-point precision: bf16 where the CPU has it.
    """

    def __init__(self, file: Path, threads: int) -> None:
        try:
            compiled = compile_openvino(str(file), threads)
            _, _, self._height, self._width = compiled.input().shape
        except (ImportError, RuntimeError, ValueError) as error:
            raise EbllError(
                f"{file} cannot be run. It takes OpenVINO, and an ONNX file with a fixed input "
                f"size. {str(error).strip().splitlines()[-1]}"
            ) from error
        self._request = compiled.create_infer_request()
        cv2.setNumThreads(1)

    def boxes(self, pixels: Rgb) -> list[list[float]]:
        """Each has a centre, a width and a height, in the network's pixels."""
        height, width = pixels.shape[:2]
        if (height, width) != (self._height, self._width):
            scale = min(self._height / height, self._width / width)
            pose = np.array(((scale, 0, 0), (0, scale, 0)), np.float32)
            size, grey = (self._width, self._height), (_PADDING,) * 3
            pixels = np.asarray(cv2.warpAffine(pixels, pose, size, borderValue=grey), np.uint8)
        planes = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
        planes /= 255
        rows = self._request.infer(planes[None], share_inputs=True)[0][0]
        scores = rows[4:].max(0)
        boxes: list[list[float]] = rows[:4, scores > _LEAST_SCORE].T.tolist()
        corners = [(x - w / 2, y - h / 2, w, h) for x, y, w, h in boxes]
        kept = cv2.dnn.NMSBoxes(corners, scores[scores > _LEAST_SCORE].tolist(), 0, _MOST_IOU)
        return [boxes[row] for row in np.ravel(kept)]
