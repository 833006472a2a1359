"""Reads a job's frames label by label, and draws their cut-outs for a person to check."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ebll_ros.images.png import from_png, to_jpeg
from ebll_ros.masks.advice import cutout_strip
from ebll_ros.masks.lesson import MaskedFrames, Scene, spread_out
from ebll_ros.store.spool import Spool, SpooledFrame

_MOST_NAME_BYTES = 80


def frames_by_label(
    frames: Sequence[SpooledFrame], labels: Sequence[int], most: int
) -> Iterator[tuple[int, list[SpooledFrame]]]:
    """At most `most` frames of each label, from all through its lesson.

    Frames have no scene, and are left out, if they were collected without `find_objects`.
    """
    members = defaultdict(list)
    for frame, label in zip(frames, labels, strict=True):
        if frame.scene:
            members[label].append(frame)
    return ((label, spread_out(own, most)) for label, own in members.items())


def read_scene(spool: Spool, frame: SpooledFrame) -> Scene:
    assert frame.scene
    region, hint = (x and np.array(x, np.float32) for x in (frame.region, frame.hint))
    outline = from_png(spool.scenes.get(frame.outline))[..., 0] > 0 if frame.outline else None
    return Scene(from_png(spool.scenes.get(frame.scene)), region, hint, frame.is_marked, outline)


def draw_cutouts(
    spool: Spool, stage: str, frames: Sequence[SpooledFrame], masked: MaskedFrames
) -> list[str]:
    """Write them to the job's folder for that, if it has one. Gives a warning if that fails."""
    target = spool.spec().draw
    if not (target and frames[0].label):
        return []
    folder = Path(target, stage)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for frame, pixels, mask in zip(frames, masked.frames, masked.masks, strict=True):
            name = "_".join([_plain(frame.label), _plain(frame.source), frame.image[:6]])
            (folder / f"{name}.jpg").write_bytes(to_jpeg(cutout_strip([pixels], [mask]), 90))
    except OSError as error:
        return [f"Its cut-outs could not be written to {folder}: {error.strerror}."]
    return []


def _plain(name: str) -> str:
    return re.sub(r"[\s/\\.\x00]+", "_", name).encode()[:_MOST_NAME_BYTES].decode(errors="ignore")
