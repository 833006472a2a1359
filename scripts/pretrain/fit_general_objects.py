"""Step 3: the mean and the covariance of objects in general, against which a label stands out.

usage: scripts/env python scripts/pretrain/fit_general_objects.py PHOTOS WORK
It writes ebll_ros/pretrained/general_objects.safetensors.
"""

import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
from backbone import default_engine, default_model
from photos import read_photos

from ebll_ros.images.boxes import coverage
from ebll_ros.images.distant_views import distant_view
from ebll_ros.pretrained.shipped import MOMENTS_FILE, stage_norms
from ebll_ros.readout.adapter import CellMoments
from ebll_ros.readout.cells import weighted_mean

_OBJECTS_OF_PHOTO, _VIEWS = 3, 4
_LEAST_PIXELS = 900


def main(photos: Path, work: Path) -> None:
    rng, size = np.random.default_rng(0), default_model().architecture.image_size
    rows = []
    for pixels, ids in read_photos(photos, work):
        # The largest objects have the lowest numbers.
        masks = [ids == number for number in range(1, _OBJECTS_OF_PHOTO + 1)]
        for mask in [each for each in masks if each.sum() > _LEAST_PIXELS] * _VIEWS:
            view, own = distant_view(pixels, mask, size, rng)
            cells = default_engine().run(view[None]).cells[0]
            rows.append(weighted_mean(cells, coverage(own, len(cells))))
    moments = CellMoments.of(np.stack(rows), np.ones(len(rows), np.float32))
    arrays = {**moments.to_arrays(), "stage_norms": stage_norms(default_model().parts)}
    safetensors.numpy.save_file(arrays, MOMENTS_FILE)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
