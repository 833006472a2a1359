"""The store's own frames, on which engines are calibrated and checked."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from ebll_ros.engines.plans import Calibration, Ranges
from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import draw_object
from ebll_ros.images.frame import Rgb
from ebll_ros.images.png import from_png
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.files import Record
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.store import Store
from ebll_ros.store.version import graph_key

_FEWEST = 5
"""With fewer frames than this in the store, int8 cannot be calibrated on them."""
_CALIBRATING = 32
_CHECKING = 50
_DRAWN = 12


class StoredRanges(Record):
    ranges: Ranges


def ranges_file(store: Store, of: ModelState | Manifest) -> Path:
    return store.cache / graph_key(of) / "ranges.json"


def has_frames(store: Store) -> bool:
    return len(_frame_files(store)) >= _FEWEST


def can_calibrate(store: Store, model: ModelState) -> bool:
    return ranges_file(store, model).exists() or has_frames(store)


def _frame_files(store: Store) -> list[Path]:
    """The holdout, and the frames of jobs in progress. Named by checksum, so sorting shuffles."""
    if store.replica_file.exists():
        return []
    files = {path.name: path for path in store.spool.glob("*/images/" + "?" * 64)}
    with suppress(EbllError):
        holdout = store.version(store.pointer().staged).manifest.holdout
        files |= {each.image: store.blobs.folder / each.image for each in holdout}
    return [files[name] for name in sorted(files)]


def sample_frames(store: Store, model: ModelState) -> tuple[Calibration | None, Rgb]:
    """What to calibrate on, and other frames to check on.

    A robot's replica has no frames. It draws some, and takes the ranges from its workstation.
    """
    frames: list[Rgb] = []
    for path in _frame_files(store):
        # A job may end, and delete its frames, at any moment.
        with suppress(EbllError):
            frames.append(from_png(Blobs(path.parent).get(path.name)))
        if len(frames) == _CALIBRATING + _CHECKING:
            break
    if len(frames) >= _FEWEST:
        checking = min(_CHECKING, len(frames) // 2)
        return Calibration(_varied(frames[checking:])), np.stack(frames[:checking])
    size = model.architecture.image_size
    try:
        ranges = StoredRanges.read(ranges_file(store, model)).ranges
    except EbllError:
        return None, np.stack(_drawn(range(_DRAWN), size))
    calibrating = _varied(_drawn(range(_DRAWN, _DRAWN + _CALIBRATING), size))
    return Calibration(calibrating, ranges), np.stack(_drawn(range(_DRAWN), size))


def _drawn(indices: range, size: int) -> list[Rgb]:
    random = np.random.default_rng(0)
    return [draw_object(index, random, (size, size)) for index in indices]


def _varied(frames: list[Rgb]) -> Rgb:
    """Every fourth gets full contrast, or a dim lesson would leave no range for a bright room."""
    views = []
    for index in range(_CALIBRATING):
        lap, place = divmod(index, len(frames))
        view = np.rot90(frames[place], lap)
        if index % 4 == 3:
            low, high = np.percentile(view, (5, 95), axis=(0, 1))
            view = np.clip((view - low) * 255 / (high - low + 1), 0, 255).astype(np.uint8)
        views.append(view)
    return np.stack(views)
