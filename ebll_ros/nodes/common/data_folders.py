"""Keeps the paths in requests inside the folders that the robot's owner allows."""

from pathlib import Path

from ebll_ros.errors import EbllError
from ebll_ros.settings.nodes import FolderSettings


def confined(path: str, settings: FolderSettings) -> Path:
    """The real path, with links followed."""
    folders = [Path(folder).expanduser().resolve() for folder in settings.data_folders]
    if not folders:
        raise EbllError("Requests may name no paths, because data_folders is empty.")
    try:
        real = (folders[0] / Path(path).expanduser()).resolve()
    except (RuntimeError, ValueError, OSError) as error:
        raise EbllError(f"{path!r} is not a usable path: {error}") from None
    if not any(real.is_relative_to(folder) for folder in folders):
        raise EbllError(
            f"{path} lies outside data_folders ({', '.join(map(str, folders))}). "
            "Move it there, or add its folder to that parameter."
        )
    return real
