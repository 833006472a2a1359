"""Streams one camera and its labels out of a ROS 1, sqlite3 or MCAP bag."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from heapq import merge
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from rosbags import rosbag1

from ebll_ros.errors import EbllError
from ebll_ros.images.compressed import VIDEO_ADVICE, VIDEO_TYPES
from ebll_ros.images.frame import Annotation
from ebll_ros.sources.bags.message_types import COMPRESSED_IMAGE, IMAGE, LABEL, typestore
from ebll_ros.sources.bags.storage import METADATA, SUFFIXES, open_ros2
from ebll_ros.sources.label_messages import Timeline, annotation_of, stamp_of

_ROS1_SUFFIXES = (".bag", ".active")


class BagError(EbllError):
    """A bag cannot be read or written."""


class ImageRecord(NamedTuple):
    """An undecoded `Image` or `CompressedImage`, with the annotation that applies to it, if any.

    `time_ns` is when the message was recorded, and `stamp_ns` is the stamp in its header.
    """

    time_ns: int
    stamp_ns: int
    message: Any
    annotation: Annotation | None


class LabelRecord(NamedTuple):
    """The content of a `Label` message. `time_ns` and `stamp_ns` are as in `ImageRecord`."""

    time_ns: int
    stamp_ns: int
    annotation: Annotation


def is_bag(path: Path) -> bool:
    """Return whether `path` looks like a bag by its file names. The bag may still be damaged."""
    if not path.is_dir():
        return path.name == METADATA or path.name.lower().endswith(_ROS1_SUFFIXES + SUFFIXES)
    return any(file.name.endswith(SUFFIXES) for file in path.glob("*"))


class Bag:
    """One image topic of a bag. It holds no file open, and can be read any number of times.

    `topic` may be left out if the bag has only one image topic. `total` is the number of images.
    """

    def __init__(self, path: Path, topic: str = "") -> None:
        # metadata.yaml and .zstd files can only be read together with the rest of their folder.
        self.path = path.parent if path.name == METADATA or path.suffix == ".zstd" else path
        if not path.exists():
            raise BagError(f"There is no bag {path}.")
        self._ros1 = self.path.is_file() and path.name.lower().endswith(_ROS1_SUFFIXES)
        with self._open() as reader:
            recorded = [connection for connection in reader.connections if connection.msgcount]
            images = [
                connection
                for connection in recorded
                if connection.msgtype in (IMAGE, COMPRESSED_IMAGE)
            ]
            self._refuse_video(recorded, bool(images), topic)
            self.topic = self._image_topic(
                sorted({connection.topic for connection in images}), topic
            )
            chosen = [connection for connection in images if connection.topic == self.topic]
            self.total: int = sum(connection.msgcount for connection in chosen)
            self.span_ns: tuple[int, int] = reader.start_time, reader.end_time
            self.compressed: bool = chosen[0].msgtype == COMPRESSED_IMAGE
            # Read all labels first, since one may be recorded after frames that it applies to.
            topics = sorted(
                {connection.topic for connection in recorded if connection.msgtype == LABEL}
            )
            messages = self._messages(reader, self._label_topic(topics), (LABEL,))
            self.labels = [
                LabelRecord(time, stamp_of(message.header), annotation_of(message))
                for time, message in messages
            ]

    def images(self) -> Iterator[ImageRecord]:
        """Yield every image in recorded order, reading one at a time."""
        matcher = _LabelMatcher(self.labels)
        with self._open() as reader:
            for time, message in self._messages(reader, self.topic, (IMAGE, COMPRESSED_IMAGE)):
                stamp = stamp_of(message.header)
                yield ImageRecord(time, stamp, message, matcher.at(time, stamp))

    def records(self) -> Iterator[ImageRecord | LabelRecord]:
        """Yield images and labels together, in recorded order."""
        return merge(self.labels, self.images(), key=lambda record: record.time_ns)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with (rosbag1.Reader if self._ros1 else open_ros2)(self.path) as reader:
                yield reader
        except EbllError as error:
            raise BagError(f"{self.path}: {error}") from error
        except Exception as error:  # Each rosbags storage and codec has its own exceptions.
            raise self._unreadable(error) from error

    def _unreadable(self, error: Exception) -> BagError:
        if isinstance(error, OSError) and error.strerror:
            return BagError(f"The bag {self.path} cannot be read: {error.strerror}.")
        repair = "`rosbag reindex`" if self._ros1 else "`ros2 bag reindex` or `mcap recover`"
        return BagError(
            f"The bag {self.path} is cut off or damaged ({str(error).rstrip('.') or repr(error)}). "
            f"Copy it again, or repair it with {repair}."
        )

    def _messages(
        self, reader: Any, topic: str | None, types: tuple[str, ...]
    ) -> Iterator[tuple[int, Any]]:
        store = typestore(self._ros1)
        parse = store.deserialize_ros1 if self._ros1 else store.deserialize_cdr
        connections = [x for x in reader.connections if x.topic == topic and x.msgtype in types]
        # Given an empty list of connections, rosbags would read every topic.
        if not connections:
            return
        for connection, time, data in reader.messages(connections):
            yield time, parse(data, connection.msgtype)

    @staticmethod
    def _refuse_video(recorded: list[Any], has_images: bool, wanted: str) -> None:
        """Raise if the topic that is wanted, or the bag's only camera, is a video stream."""
        for each in recorded:
            is_wanted = each.topic.strip("/") == wanted.strip("/")
            if each.msgtype in VIDEO_TYPES and (is_wanted or not has_images):
                raise BagError(
                    f"{each.topic} is a video stream ({each.msgtype}), which is not read. "
                    f"{VIDEO_ADVICE} Play the bag, and record that node's output."
                )

    @staticmethod
    def _image_topic(topics: list[str], wanted: str) -> str:
        if not topics:
            raise BagError("The bag holds no Image or CompressedImage messages.")
        if not wanted and len(topics) == 1:
            return topics[0]
        by_name = {topic.strip("/"): topic for topic in topics}
        for name in (wanted.strip("/"), f"{wanted.strip('/')}/compressed"):
            if name in by_name:
                return by_name[name]
        problem = f"no images on {wanted}" if wanted else "several image topics"
        choices = "".join(f"\n  {topic}" for topic in topics)
        raise BagError(f"The bag has {problem}. Choose one of these as the topic:{choices}")

    def _label_topic(self, topics: list[str]) -> str | None:
        """Choose the label topic whose namespace is closest to the camera's.

        This tells the robots apart when several were recorded in one bag.
        """
        namespaces = set(PurePosixPath(self.topic).parents)
        shared = {topic: len(namespaces & set(PurePosixPath(topic).parents)) for topic in topics}
        nearest = [topic for topic in topics if shared[topic] == max(shared.values())]
        if len(nearest) > 1:
            raise BagError(
                f"Any of {', '.join(nearest)} could label {self.topic}. Keep only one in the bag."
            )
        return nearest[0] if nearest else None


class _LabelMatcher:
    """Finds the annotation of a frame by its stamp, even if the clock jumps back in the bag.

    Each jump back starts a new timeline. A frame's recording time selects the timeline, and its
    stamp selects the annotation within it.
    """

    def __init__(self, labels: list[LabelRecord]) -> None:
        self._starts: list[int] = []
        self._timelines = [Timeline(len(labels))]
        latest = 0
        for time, stamp, annotation in labels:
            # A label with no stamp applies from when it was recorded.
            if stamp < latest or not stamp:
                self._starts.append(time)
                self._timelines.append(Timeline(len(labels)))
            self._timelines[-1].add(stamp, annotation)
            latest = stamp

    def at(self, time_ns: int, stamp_ns: int) -> Annotation | None:
        return self._timelines[bisect_right(self._starts, time_ns)].at(stamp_ns or time_ns)
