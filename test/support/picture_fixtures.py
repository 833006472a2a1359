"""Small scenes, photo folders and bags."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def scene():
    """Makes a smooth picture whose three channels all differ, so that any swap shows."""

    def make(width=48, height=36):
        y, x = np.mgrid[:height, :width]
        planes = 200 - 60 * x / width, 40 + 90 * y / height, 60 + 30 * (x / width - y / height)
        return np.stack(planes, axis=-1).round().astype(np.uint8)

    return make


@pytest.fixture
def photos(tmp_path):
    """Writes a tiny JPEG of its own colour at each path, and gives the folder that holds them."""

    def write(*names: str) -> Path:
        for index, name in enumerate(names):
            path = tmp_path / "photos" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (8, 6), (20 * index % 256, 200, 40)).save(path, "JPEG")
        return tmp_path / "photos"

    return write
