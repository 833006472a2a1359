"""Step 1: SAM 2 marks everything that it can outline in each of a folder of general photos.

usage: scripts/env python scripts/pretrain/segment_photos.py PHOTOS WORK
It writes one file for each photo into WORK/masks, and goes on where it was stopped.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from ebll_ros.images.boxes import cell_centres
from ebll_ros.masks.segmenter import Segmenter
from ebll_ros.masks.selection import Candidates
from ebll_ros.settings.training import TrainingSettings

_POINTS = 0.06 + 0.88 * cell_centres(5)
_BOXES = np.array([(0.03, 0.03, 0.97, 0.97), (0.15, 0.15, 0.85, 0.85)], np.float32)
_LEAST_QUALITY, _LEAST_STABILITY = 0.6, 0.7
_SAME_MASK = 0.75


def distinct_masks(candidates: Candidates) -> dict[str, np.ndarray]:
    """The clean ones, best first, and only one of those that are nearly the same."""
    logits, quality = candidates
    stability = (logits > 1).sum((1, 2)) / ((logits > -1).sum((1, 2)) + 1)
    inside = (logits > 0).reshape(len(logits), -1).astype(np.float32)
    shared = inside @ inside.T
    overlaps = shared / (shared.diagonal()[:, None] + shared.diagonal() - shared + 1)
    kept: list[int] = []
    for row in np.argsort(-(quality + stability)).tolist():
        is_clean = quality[row] > _LEAST_QUALITY and stability[row] > _LEAST_STABILITY
        if is_clean and not (overlaps[row, kept] > _SAME_MASK).any():
            kept.append(row)
    return {
        "logits": logits[kept].astype(np.float16),
        "quality": quality[kept],
        "stability": stability[kept],
    }


def main(photos: Path, work: Path) -> None:
    segmenter = Segmenter(TrainingSettings().segmenter)
    (work / "masks").mkdir(parents=True, exist_ok=True)
    for path in sorted(photos.glob("*.jpg"), reverse=True):
        target = work / "masks" / f"{path.stem}.npz"
        if not target.exists():
            pixels = np.asarray(Image.open(path).convert("RGB"))
            np.savez(target, **distinct_masks(segmenter.prompted(pixels, _POINTS, _BOXES)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
