"""Unpacks an uploaded zip file, such as a data set that a labelling tool has exported."""

import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from ebll_ros.errors import EbllError
from ebll_ros.limits import MAX_FRAMES_PER_TASK
from ebll_ros.sources.folders.photos import entries

_MOST_FILES = 3 * MAX_FRAMES_PER_TASK
"""Each photo may have a file of boxes and a mask."""
_UTF8_FLAG = 0x800
_ANNOTATIONS = (".csv", ".json", ".txt", ".xml", ".yaml", ".yml")


def unpack(archive: Path, folder: Path, most_bytes: int) -> Path:
    """Returns the folder to teach from: `folder`, or the one in it that wraps all the rest."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = opened.infolist()
            if len(members) > _MOST_FILES:
                raise EbllError(f"{archive} holds more than {_MOST_FILES:,} files.")
            if sum(each.file_size for each in members) > most_bytes:
                raise EbllError(f"{archive} unpacks to more than {most_bytes // 10**6} MB.")
            folder.mkdir()
            for member in members:
                member.filename = _name_of(member)
                # This keeps every path inside `folder`, and makes no links.
                opened.extract(member, folder)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise EbllError(f"{archive} is damaged, or is not a zip file: {error}.") from None
    except RuntimeError:
        raise EbllError(f"{archive} needs a password, or has an unusual compression.") from None
    return _unwrapped(folder)


def _name_of(member: zipfile.ZipInfo) -> str:
    """Windows may write backslashes, and macOS writes UTF-8 without saying so."""
    name = member.filename.replace("\\", "/")
    if not member.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            return name.encode("cp437").decode()
    return name


def _unwrapped(folder: Path) -> Path:
    """An only folder that holds nothing but photos is a label, and no wrapping."""
    files, folders = entries(folder, [])
    if files or len(folders) != 1:
        return folder
    files, inner = entries(folders[0], [])
    is_label = not inner and not any(each.suffix.lower() in _ANNOTATIONS for each in files)
    return folder if is_label else _unwrapped(folders[0])
