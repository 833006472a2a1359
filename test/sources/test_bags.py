import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ebll_ros.errors import EbllError
from ebll_ros.images.compressed import VIDEO_TYPES
from ebll_ros.sources.bags.message_types import DEFINITIONS, IMAGE, LABEL, typestore
from ebll_ros.sources.bags.options import BagFormat, Recording
from ebll_ros.sources.bags.reader import Bag, BagError
from ebll_ros.sources.bags.writer import write_bag
from ebll_ros.sources.folders.curriculum import TaskPhotos
from ebll_ros.sources.folders.photos import list_photos
from ebll_ros.sources.frames import open_source
from ebll_ros.sources.label_messages import ROLES, SOURCES


def header(stamp):
    types = typestore(False).types
    return types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](0, stamp), "")


def image(stamp, topic="/image", encoding="mono8"):
    data = np.zeros(8, np.uint8)
    return topic, typestore(False).types[IMAGE](header(stamp), 2, 2, encoding, 0, 4, data)


def label(stamp, name, role="teach", topic="/label"):
    types = typestore(False).types
    region = types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    return topic, types[LABEL](header(stamp), "", name, False, [], region, ROLES.index(role))


@pytest.fixture
def record(tmp_path):
    """Records messages in the order given, in a ROS 2 folder that is named like a ROS 1 file."""

    def write(*messages, compression="NONE"):
        store, links = typestore(False), {}
        writer = rosbag2.Writer(tmp_path / "run.bag", version=8)
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        with writer:
            for time, (topic, message) in enumerate(messages, start=1000):
                kind = message.__msgtype__
                if topic not in links:
                    links[topic] = writer.add_connection(topic, kind, typestore=store)
                writer.write(links[topic], time, store.serialize_cdr(message, kind))
        return writer.path

    return write


def labels(path, **options):
    return [frame.annotation.label for frame in open_source(path, **options)]


def test_definitions_equal_the_msg_files():
    for name, definition in DEFINITIONS.items():
        file = Path(__file__).parents[2] / "msg" / f"{name.split('/')[-1]}.msg"
        assert get_types_from_msg(definition, name) == get_types_from_msg(file.read_text(), name)
    for name, words in [(LABEL, ROLES), ("ebll_ros/msg/Level", SOURCES)]:
        numbers = [getattr(typestore(False).types[name], word.upper()) for word in words]
        assert numbers == list(range(len(words)))


def test_a_long_bag_is_thinned_out_but_a_brief_label_loses_nothing(record):
    long, brief = map(image, range(1, 201)), map(image, range(201, 206))
    path = record(label(1, "cup"), *long, label(201, "pen"), *brief)
    stamps = [frame.stamp_ns for frame in open_source(path, most=10)]
    assert stamps[:10] == [*range(1, 201, 20)] and stamps[-5:] == [*range(201, 206)]
    assert len(stamps) <= 16
    source = open_source(path, label="mug", most=5)
    assert [frame.stamp_ns for frame in source] == [1, 42, 83, 124, 165]
    assert source.total == 5 and "It has 205" in source.skipped[0].reason


def test_labels_match_by_stamp_not_by_arrival(record):
    path = record(image(5), image(10), label(10, "cup"), label(30, "pen"), image(29), image(30))
    assert labels(path) == ["", "cup", "cup", "pen"]
    assert labels(path, label="mug") == ["mug"] * 4


def test_time_may_jump_back(record):
    first = label(10, "cup"), image(11), label(20, "pen"), image(21)
    assert labels(record(*first, label(10, "box"), image(11), image(21))) == [
        "cup",
        "pen",
        "box",
        "box",
    ]


def test_without_stamps_the_recorded_order_counts(record):
    path = record(image(0), label(0, "cup"), image(0), image(7), label(0, "pen"), image(0))
    assert labels(path) == ["", "cup", "cup", "pen"]
    assert len({frame.source for frame in open_source(path)}) == 4


def test_only_teach_and_test_frames_are_yielded(record):
    pairs = [(label(stamp, role, role), image(stamp)) for stamp, role in enumerate(ROLES, start=1)]
    assert labels(record(*(message for pair in pairs for message in pair))) == ["teach", "test"]


def test_topic_must_be_chosen_among_several(record):
    path = record(
        label(1, "cup", topic="/a/label"),
        label(1, "pen", topic="/b/label"),
        *(image(2, topic) for topic in ("/a/cam/image", "/b/image", "/image")),
    )
    for topic in ("", "/c/image"):
        with pytest.raises(BagError, match="topic:\n  /a/cam/image\n  /b/image\n  /image"):
            Bag(path, topic)
    assert labels(path, topic="/a/cam/image") == ["cup"]
    assert labels(path, topic="b/image") == ["pen"]
    with pytest.raises(BagError, match="/a/label, /b/label could label /image"):
        Bag(path, "/image")


def test_bag_without_images_is_refused(record):
    with pytest.raises(BagError, match="holds no Image or CompressedImage"):
        Bag(record(label(1, "cup")))


def test_bad_frame_is_skipped(record):
    source = open_source(record(image(1, encoding="h264"), image(2)))
    assert [frame.stamp_ns for frame in source] == [2]
    assert source.skipped[0].source.endswith("run.bag:/image@0.000000001")


def test_depth_topic_is_refused(record):
    path = record(image(1, encoding="16UC1"), image(2, encoding="16UC1"))
    with pytest.raises(EbllError, match=r"None of 2 pictures.*depth image"):
        labels(path)


@pytest.mark.parametrize("compression", ["FILE", "MESSAGE"])
def test_zstd(record, compression):
    path = record(label(1, "cup"), image(2), compression=compression)
    assert labels(path) == ["cup"]
    assert all(labels(file) == ["cup"] for file in path.glob("*.zstd"))


def test_sqlite3_without_definitions_by_any_of_its_names(record):
    path = record(label(1, "cup"), image(2))
    (file,) = path.glob("*.db3")
    with closing(sqlite3.connect(file)) as database:
        # As Humble records it.
        database.executescript(
            "DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;"
        )
    assert labels(path) == labels(file) == labels(path / "metadata.yaml") == ["cup"]


@pytest.mark.parametrize("kind", [BagFormat.MCAP, BagFormat.SQLITE3])
@pytest.mark.parametrize("metadata", [None, ""])
def test_a_split_bag_needs_no_metadata(photos, tmp_path, kind, metadata):
    folder = tmp_path / "run"
    folder.mkdir()
    for number, photo in zip(
        (2, 10), list_photos(photos("cup/a.jpg", "pen/a.jpg")).photos, strict=True
    ):
        write_bag([TaskPhotos("desk", [photo], [])], tmp_path / f"part{number}", Recording(kind))
        (file,) = (tmp_path / f"part{number}").glob("part*")
        file.rename(folder / f"run_{number}{file.suffix}")
    if metadata is not None:
        (folder / "metadata.yaml").write_text(metadata)
    assert Bag(folder).total == 2
    assert [x.annotation.label for x in Bag(folder).labels] == ["cup", "", "pen", ""]
    first, second = open_source(folder, label="any")
    assert first.pixels[0, 0, 0] < second.pixels[0, 0, 0]


@pytest.mark.parametrize("compression", ["NONE", "FILE", "MESSAGE"])
@pytest.mark.parametrize("empty", ["''", ""])
def test_the_storage_identifier_may_be_empty(record, compression, empty):
    path = record(label(1, "cup"), image(2), compression=compression)
    text = (path / "metadata.yaml").read_text()
    assert "identifier: sqlite3" in text
    (path / "metadata.yaml").write_text(text.replace("identifier: sqlite3", f"identifier: {empty}"))
    assert labels(path) == ["cup"]


@pytest.mark.parametrize(("compression", "cause"), [("FILE", "unzstd"), ("MESSAGE", "compressed")])
def test_a_compressed_bag_with_no_metadata_is_not_called_damaged(record, compression, cause):
    path = record(image(1), compression=compression)
    (path / "metadata.yaml").unlink()
    with pytest.raises(BagError, match=cause):
        labels(path)


@pytest.mark.parametrize("kind", VIDEO_TYPES)
@pytest.mark.parametrize("beside_images", [False, True])
def test_a_video_topic_is_named_with_the_way_out(tmp_path, kind, beside_images):
    types = get_typestore(Stores.EMPTY)
    types.register(get_types_from_msg("uint8[] data", kind))
    with rosbag2.Writer(tmp_path / "run", version=8) as writer:
        video = writer.add_connection("/cam/h264", kind, typestore=types)
        writer.write(video, 1, bytes(8))
        if beside_images:
            link = writer.add_connection("/image", IMAGE, typestore=typestore(False))
            writer.write(link, 2, typestore(False).serialize_cdr(image(1)[1], IMAGE))
    with pytest.raises(BagError, match=rf"/cam/h264 is a video stream \({kind}\).*republish"):
        Bag(writer.path, "cam/h264" if beside_images else "")
    if beside_images:
        assert Bag(writer.path).topic == "/image"


@pytest.mark.parametrize("kind", BagFormat)
def test_cut_off_bag_is_refused_and_a_damaged_one_never_crashes(photos, tmp_path, kind):
    path = tmp_path / "run.bag"
    teach = list_photos(photos("cup/a.jpg", "pen/a.jpg")).photos
    write_bag([TaskPhotos("desk", teach, [])], path, Recording(kind))
    file = path if path.is_file() else next(path.glob("run*"))
    whole = file.read_bytes()
    for share in (0, 0.3, 0.6, 0.8):
        file.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(BagError, match=r"run\.bag is cut off or damaged"):
            labels(path)
    rng = np.random.default_rng(0)
    for _ in range(20):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.choice(np.flatnonzero(damaged), 3)] = rng.integers(0, 256, 3)
        file.write_bytes(damaged.tobytes())
        with suppress(EbllError):
            assert len(labels(path)) <= 2
