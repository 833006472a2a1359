"""The masks of a frame's objects, as one picture."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.perception.detection import Detection


def label_image(objects: Sequence[Detection], width: int, height: int) -> NDArray[np.uint8]:
    """Each pixel is 1 on the first of `objects`, 2 on the second, and so on, and 0 elsewhere.

    Where masks overlap, the smaller object gets the pixel.
    """
    image = np.zeros((height, width), np.uint8)
    numbered = sorted(enumerate(objects, 1), key=lambda each: -np.prod(each[1].region[2:]))
    for number, each in numbered:
        if each.mask is not None:
            x, y, own_width, own_height = each.region
            inside = cv2.resize(each.mask.astype(np.uint8) * 255, (own_width, own_height)) > 127
            image[y : y + own_height, x : x + own_width][inside] = number
    return image
