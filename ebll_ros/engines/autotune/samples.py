"""The store's own frames, on which engines are calibrated and checked."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import draw_object
from ebll_ros.images.frame import Rgb
from ebll_ros.images.png import from_png
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.store import Store

FEWEST = 5
"""With fewer frames than this in the store, int8 cannot be calibrated yet."""

_CALIBRATING = 32
_CHECKING = 50
_DRAWN = 12


def holdout_samples(manifest: Manifest) -> list[str]:
    """The only holdout frames that are used here, and so the only ones that a replica needs."""
    return sorted({each.image for each in manifest.holdout})[: _CALIBRATING + _CHECKING]


def frame_files(store: Store) -> list[Path]:
    """The holdout, and the frames of jobs in progress. Named by checksum, so sorting shuffles."""
    files = {path.name: path for path in store.spool.glob("*/images/" + "?" * 64)}
    with suppress(EbllError):
        manifest = store.version(store.pointer().staged).manifest
        files |= {image: store.blobs.folder / image for image in holdout_samples(manifest)}
    return [files[name] for name in sorted(files)]


def sample_frames(store: Store, size: int) -> tuple[Rgb, Rgb]:
    """Frames to calibrate on, and others to check on.

    If the store has too few, there are none to calibrate on, and drawn objects to check on.
    """
    frames: list[Rgb] = []
    for path in frame_files(store):
        # A job may end, and delete its frames, at any moment.
        with suppress(EbllError):
            frames.append(from_png(Blobs(path.parent).get(path.name)))
        if len(frames) == _CALIBRATING + _CHECKING:
            break
    if len(frames) < FEWEST:
        random = np.random.default_rng(0)
        drawn = np.stack([draw_object(i, random, (size, size)) for i in range(_DRAWN)])
        return drawn[:0], drawn
    checking = min(_CHECKING, len(frames) // 2)
    return _varied(frames[checking:]), np.stack(frames[:checking])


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
