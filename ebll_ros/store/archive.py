"""Export and import of a version as one file: an uncompressed zip of its manifest and blobs."""

import zipfile
from pathlib import Path

from ebll_ros.errors import EbllError
from ebll_ros.limits import MAX_ARCHIVE_BYTES, MAX_MANIFEST_BYTES
from ebll_ros.store.backup import IDENTITY
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.files import DamagedError, creating, digest_of
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.version import Version

_MANIFEST = "manifest.json"


def export_archive(
    version: Version, path: Path, with_holdout: bool = False, with_cutouts: bool = False
) -> str:
    """Write `version` to a new file, and say what that leaves out.

    It contains camera images only `with_holdout`, and cut-outs only `with_cutouts`.
    """
    manifest = version.manifest.without_lost(version.blobs.holds).without_rehearsal(
        lambda _: with_cutouts
    )
    manifest = manifest.model_copy(update={"patches": {}})
    if not with_holdout:
        manifest = manifest.model_copy(update={"holdout": ()})
    write_archive(manifest, version.blobs, path)
    left_out = ["the other versions", "the kept scenes"]
    if manifest.parts != version.manifest.parts:
        left_out.append("the cut-outs")
    if version.manifest.holdout and not with_holdout:
        left_out.append("the holdout, with which the gate protects its labels")
    return (
        f"It leaves out {', '.join(left_out[:-1])} and {left_out[-1]}. "
        "`ebll backup` keeps everything."
    )


def write_archive(manifest: Manifest, blobs: Blobs, path: Path) -> None:
    with creating(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, manifest.to_bytes())
        for digest in sorted(manifest.blobs()):
            archive.writestr(f"blobs/{digest}", blobs.get(digest))


def unpack_archive(path: Path, blobs: Blobs) -> Manifest:
    """Check each blob of an exported file, copy it into `blobs`, and return the manifest."""
    if not path.is_file():
        raise EbllError(f"There is no file {path}.")
    size = path.stat().st_size
    if size > MAX_ARCHIVE_BYTES:
        raise EbllError(
            f"{path} has {size / 2**30:.1f} GiB; the limit is {MAX_ARCHIVE_BYTES // 2**30} GiB."
        )
    try:
        with zipfile.ZipFile(path) as archive:
            if IDENTITY in archive.namelist():
                raise EbllError(f"{path} is a backup. `ebll restore` makes a store of it.")
            _check_sizes(archive, size)
            manifest = Manifest.from_bytes(archive.read(_MANIFEST), path)
            for digest in manifest.blobs():
                data = archive.read(f"blobs/{digest}")
                if digest_of(data) != digest:
                    raise DamagedError(f"{path} is damaged: the checksum of {digest} differs.")
                blobs.put(data)
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError, RuntimeError, OSError) as error:
        raise EbllError(f"{path} is cut off, damaged, or not an export: {error}.") from error
    return manifest


def _check_sizes(archive: zipfile.ZipFile, size: int) -> None:
    """Refuse a zip bomb: an archive that would unpack to more than its own `size`."""
    entries = archive.infolist()
    if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
        raise ValueError("it is compressed, which an export never is")
    if (
        sum(entry.file_size for entry in entries) > size
        or archive.getinfo(_MANIFEST).file_size > MAX_MANIFEST_BYTES
    ):
        raise ValueError("its entries are too large")
