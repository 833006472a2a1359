"""Patches, from which a robot makes a new blob out of one that it holds.

A patch is the blob, compressed with the older one as its dictionary. That of a readout's
statistics also has an `Increment`, and the scatter that this gives joins the dictionary.
"""

import numpy as np
import safetensors.numpy
import zstandard

from ebll_ros.limits import MAX_BLOB_BYTES
from ebll_ros.readout.increments import Increment
from ebll_ros.store.files import DamagedError

_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(
    6, window_log=26, hash_log=24, min_match=6
)


def patch_of(blob: bytes, base: bytes, increment: Increment | None = None) -> bytes:
    """`base` may be empty."""
    dictionary = _dictionary(base, increment)
    compressor = zstandard.ZstdCompressor(dict_data=dictionary, compression_params=_COMPRESSION)
    arrays = {"compressed": np.frombuffer(compressor.compress(blob), np.uint8)}
    if increment:
        arrays |= {name: np.ascontiguousarray(x) for name, x in increment._asdict().items()}
    return safetensors.numpy.save(arrays)


def patched(base: bytes, patch: bytes) -> bytes:
    """The blob that `patch` was made of, if `base` is the same. The caller checks that."""
    try:
        arrays = safetensors.numpy.load(patch)
        compressed = arrays.pop("compressed").tobytes()
        increment = Increment(**arrays) if arrays else None
        gained = 8 * len(increment.scales) ** 2 if increment else 0
        if max(zstandard.frame_content_size(compressed), gained) > MAX_BLOB_BYTES:
            raise ValueError("it unpacks to more than a blob may hold")
        dictionary = _dictionary(base, increment)
        return zstandard.ZstdDecompressor(dictionary).decompress(compressed)
    except (zstandard.ZstdError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as e:
        raise DamagedError(f"A patch cannot be applied: {e}.") from e


def _dictionary(base: bytes, increment: Increment | None) -> zstandard.ZstdCompressionDict:
    if increment:
        arrays = safetensors.numpy.load(base) if base else {}
        scatter = increment.added_to(arrays.pop("scatter", None))
        base = b"".join(arrays[name].tobytes() for name in sorted(arrays)) + scatter.tobytes()
    return zstandard.ZstdCompressionDict(base, zstandard.DICT_TYPE_RAWCONTENT)
