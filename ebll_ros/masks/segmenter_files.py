"""Finds the segmenter's files on this machine, or downloads them from the Hugging Face hub."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import (
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)

_FILES = ("config.json", "model.safetensors")
_REVISIONS = {"facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5"}
"""So that a change on the hub does not change what a robot cuts out."""
_PROBE_SECONDS = 3


def local_folder(name: str) -> Path | None:
    """`name` is a folder, or a model on the hub. This needs no connection."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    with suppress(ValueError):  # A missing folder's path is no valid name on the hub.
        found = [try_to_load_from_cache(name, x, revision=_REVISIONS.get(name)) for x in _FILES]
        if all(isinstance(each, str) for each in found):
            return Path(str(found[0])).parent
    return None


def download(name: str) -> Path:
    revision = _REVISIONS.get(name)
    # One request with no retries. With no network, those of a download take 23 s at every lesson.
    get_hf_file_metadata(hf_hub_url(name, _FILES[0], revision=revision), timeout=_PROBE_SECONDS)
    paths = [hf_hub_download(name, each, revision=revision) for each in _FILES]
    return Path(paths[0]).parent
