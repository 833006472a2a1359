"""Opens a ROS 2 bag, even if its `metadata.yaml` is missing or names no storage format."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rosbags import rosbag2
from rosbags.interfaces import Connection
from rosbags.rosbag2.reader import DirectoryReader

from ebll_ros.errors import EbllError
from ebll_ros.sources.folders.photos import natural_key

METADATA = "metadata.yaml"
SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_ZSTD = b"\x28\xb5\x2f\xfd"


@contextmanager
def open_ros2(path: Path) -> Iterator[Any]:
    """Gives a reader like that of `rosbag1`, for a bag's folder or one of its files."""
    metadata = path / METADATA
    with ExitStack() as stack:
        if metadata.exists() and metadata.stat().st_size:
            folder = _Folder(path)
            folder.open()
            stack.callback(folder.close)
            yield folder
        else:
            yield _Files([stack.enter_context(rosbag2.Reader(file)) for file in _files(path)])


class _Folder(DirectoryReader):
    # With an empty storage_identifier, `rosbag2.Reader` goes by each file's suffix.
    STORAGE_PLUGINS: Any = {  # noqa: RUF012
        **DirectoryReader.STORAGE_PLUGINS,
        "": rosbag2.Reader,
        None: rosbag2.Reader,
    }

    @property
    def start_time(self) -> int:
        return self.metadata.start_time

    @property
    def end_time(self) -> int:
        return self.metadata.end_time


def _files(path: Path) -> list[Path]:
    """In the order of recording, in which bag_2 comes before bag_10."""
    if path.is_file():
        return [path]
    files = [x for x in path.iterdir() if x.name.endswith(SUFFIXES) and not x.name.startswith(".")]
    if any(file.suffix == ".zstd" for file in files):
        raise EbllError(
            f"The bag has compressed files, and no {METADATA}. Unpack them with `unzstd --rm`."
        )
    return sorted(files, key=lambda file: natural_key(file.name))


class _Files:
    """A bag's storage files, read one after the other. Each lists its own topics."""

    def __init__(self, readers: list[rosbag2.Reader]) -> None:
        self._readers = readers
        self.connections = [each for reader in readers for each in reader.connections]
        self.start_time = min((each.start_time for each in readers), default=0)
        self.end_time = max((each.end_time for each in readers), default=0)

    def messages(self, wanted: Collection[Connection]) -> Iterator[tuple[Connection, int, bytes]]:
        for reader in self._readers:
            own = [each for each in reader.connections if each in wanted]
            if not own:
                continue
            for connection, time, data in reader.messages(own):
                if data[:4] == _ZSTD:
                    raise EbllError(
                        f"The bag's messages are compressed, so it needs its {METADATA}. "
                        "Give the folder that holds both."
                    )
                yield connection, time, data
