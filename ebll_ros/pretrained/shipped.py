"""Loads what ships with the product, for a model whose cells are those that it was fitted on."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from ebll_ros.pretrained.box_network import BoxNetwork
from ebll_ros.readout.adapter import CellMoments
from ebll_ros.readout.heads import Arrays
from ebll_ros.readout.open_set import Bank
from ebll_ros.readout.statistics import Floats
from ebll_ros.settings.model import DEFAULT_BACKBONE, Architecture

MOMENTS_FILE = Path(__file__).with_name("general_objects.safetensors")
BANK_FILE = Path(__file__).with_name("bank.safetensors")
_IMAGE_SIZES = range(128, 257)
"""At these, a cell spans about as many pixels as in the fitting."""
_CHECKED_STAGES = 5
"""The one stage of cells after these may have been trained, with `trained_stages` at 2."""


class Pretrained(NamedTuple):
    """`general_objects` has the mean and the covariance of the pooled cells of any objects."""

    box_network: BoxNetwork
    general_objects: CellMoments
    bank: Bank


def pretrained_for(architecture: Architecture, parts: Mapping[str, Arrays]) -> Pretrained | None:
    """None for another backbone, for a user's own weights, and once early stages have trained."""
    if architecture.backbone != DEFAULT_BACKBONE or architecture.image_size not in _IMAGE_SIZES:
        return None
    pretrained, fitted_on = _loaded()
    return pretrained if np.allclose(stage_norms(parts), fitted_on, rtol=1e-6) else None


def stage_norms(parts: Mapping[str, Arrays]) -> Floats:
    """They tell weights apart, whatever names a release of timm gives to their arrays."""
    stages = (parts[f"network.{index}"].values() for index in range(_CHECKED_STAGES))
    kernels = ([each for each in stage if each.ndim > 1] for stage in stages)
    return np.array([sum(np.abs(x).sum(dtype=float) for x in own) for own in kernels], np.float32)


@cache
def _loaded() -> tuple[Pretrained, Floats]:
    moments = safetensors.numpy.load_file(MOMENTS_FILE)
    general = CellMoments.from_arrays(moments)
    stored = safetensors.numpy.load_file(BANK_FILE)
    features = stored["steps"] * stored["step"] + stored["low"]
    bank = Bank(features, general, CellMoments.from_arrays(stored))
    return Pretrained(BoxNetwork(), general, bank), moments["stage_norms"]
