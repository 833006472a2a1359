"""Step 3: the mean and the covariance of objects in general, against which a label stands out,
and the bank of such objects from which each version sets its threshold.

usage: scripts/env python scripts/pretrain/fit_general_objects.py PHOTOS WORK
It writes general_objects.safetensors and bank.safetensors in ebll_ros/pretrained.
"""

import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
from backbone import default_engine, default_model
from photos import read_photos

from ebll_ros.images.boxes import coverage
from ebll_ros.images.distant_views import distant_view
from ebll_ros.masks.lesson import spread_out
from ebll_ros.pretrained.shipped import BANK_FILE, MOMENTS_FILE, stage_norms
from ebll_ros.readout.adapter import Adapter, CellMoments
from ebll_ros.readout.open_set import LAST_CHANNELS
from ebll_ros.readout.statistics import Floats

_OBJECTS_OF_PHOTO, _VIEWS = 3, 4
_LEAST_PIXELS = 900
_BANK_OBJECTS = 700


def main(photos: Path, work: Path) -> None:
    rng, size = np.random.default_rng(0), default_model().architecture.image_size
    rows = []
    for pixels, ids in read_photos(photos, work):
        # The largest objects have the lowest numbers.
        masks = [ids == number for number in range(1, _OBJECTS_OF_PHOTO + 1)]
        for mask in [each for each in masks if each.sum() > _LEAST_PIXELS] * _VIEWS:
            view, own = distant_view(pixels, mask, size, rng)
            outputs = default_engine().run(view[None])
            _, side, _, channels = outputs.cells.shape
            features = outputs.pooled(0, coverage(own, side), Adapter.empty())
            rows.append(features[: channels + LAST_CHANNELS])
    cells, last_stage = np.hsplit(np.stack(rows), [channels])
    arrays = {**_moments(cells).to_arrays(), "stage_norms": stage_norms(default_model().parts)}
    safetensors.numpy.save_file(arrays, MOMENTS_FILE)

    bank = np.stack(spread_out(rows, _BANK_OBJECTS))
    low, step = bank.min(0), np.ptp(bank, axis=0) / 255 + np.float32(1e-12)
    packed = {"steps": np.rint((bank - low) / step).astype(np.uint8), "low": low, "step": step}
    safetensors.numpy.save_file({**packed, **_moments(last_stage).to_arrays()}, BANK_FILE)


def _moments(rows: Floats) -> CellMoments:
    return CellMoments.of(rows, np.ones(len(rows), np.float32))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
