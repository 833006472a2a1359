"""Decodes depth images: raw, as REP 118 defines them, and image_transport's `compressedDepth`."""

import io
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebll_ros.images.errors import ImageError, check_size
from ebll_ros.images.frame import Depth
from ebll_ros.images.pictures import open_picture
from ebll_ros.images.raw import rows_of

MILLIMETRES = 0.001
_SAMPLES = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4"}
_HEADER = struct.Struct("<iff")
"""Before a compressed one's PNG: its kind, and the two numbers that quantise inverse depth."""


def unpack_depth(message: Any, scale: float = MILLIMETRES) -> Depth:
    """`32FC1` is in metres, and `16UC1` in units of `scale` metres."""
    samples = _decompressed(message) if hasattr(message, "format") else _raw(message)
    depth: Depth = samples.astype(np.float32)
    if samples.dtype.kind != "f":
        depth *= np.float32(scale)
    depth[~(np.isfinite(depth) & (depth > 0))] = np.nan
    return depth


def _raw(message: Any) -> NDArray[Any]:
    kind = _sample_type(message.encoding).newbyteorder(">" if message.is_bigendian else "<")
    check_size(message.width, message.height)
    rows = rows_of(message, message.height, message.width * kind.itemsize, message.step)
    samples: NDArray[Any] = np.ascontiguousarray(rows).view(kind)
    return samples


def _decompressed(message: Any) -> NDArray[Any]:
    encoding, _, transport = message.format.partition(";")
    if "compresseddepth" not in transport.lower():
        raise ImageError(
            f"The format {message.format[:40]!r} does not keep depths. Use the raw depth topic, or "
            "its compressedDepth one."
        )
    if "rvl" in transport.lower():
        raise ImageError("The depth is compressed with RVL. Set the publisher's format to png.")
    is_float, data = _sample_type(encoding).kind == "f", bytes(message.data)
    with open_picture(io.BytesIO(data[_HEADER.size :])) as picture:
        picture.load()
        if not picture.mode.startswith("I"):
            raise ImageError("The compressed depth image does not hold 16-bit values.")
        samples = np.asarray(picture)
    if not is_float:
        return samples
    _, numerator, offset = _HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        return np.where(samples, numerator / (samples.astype(np.float32) - offset), np.nan)


def _sample_type(encoding: str) -> np.dtype[Any]:
    name = encoding.strip()
    if name.lower() not in _SAMPLES:
        raise ImageError(f"A depth image must be 16UC1 or 32FC1, and this is {name[:40]}.")
    return np.dtype(_SAMPLES[name.lower()])
