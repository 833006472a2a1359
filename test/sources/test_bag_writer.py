import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from ebll_ros.cli.bag import command
from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Region
from ebll_ros.sources.bags.options import BagFormat, Recording
from ebll_ros.sources.bags.reader import Bag, BagError, LabelRecord
from ebll_ros.sources.bags.writer import write_bag
from ebll_ros.sources.folders.curriculum import TaskPhotos, plan_curriculum
from ebll_ros.sources.folders.datasets import read_dataset
from ebll_ros.sources.folders.photos import Photo, list_photos, read_photo
from ebll_ros.sources.frames import open_source


@pytest.fixture
def dataset(photos):
    names = [
        f"{split}/pixel/segment{segment}/{name}.jpg"
        for split in ("train", "test")
        for segment in (1, 4)
        for name in ("Bananë/a", "Bananë/b")
    ]
    return read_dataset(photos(*names))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("kind", BagFormat)
def test_pixels_and_annotations_come_back(photos, scene, tmp_path, dataset, kind, raw):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(scene()).save(dataset.train[0].path, exif=exif)
    Image.fromarray(scene()[..., 0]).save(dataset.train[1].path, "PNG")
    path, annotation = dataset.train[2]
    boxed = Photo(path, replace(annotation, region=Region(1, 2, 3, 4)))
    shown = [*dataset.train[:2], boxed, *list_photos(photos(), "_background").photos[-1:]]
    out = tmp_path / "new" / "run.bag"
    write_bag([TaskPhotos("desk", shown, dataset.test)], out, Recording(kind, raw))
    source = open_source(out, topic="/image")
    assert source.total == len(shown + dataset.test)
    for frame, photo in zip(source, shown + dataset.test, strict=True):
        assert frame.annotation == photo.annotation
        np.testing.assert_allclose(frame.pixels.astype(int), read_photo(photo.path), atol=1)
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("matrix", [False, True])
def test_order_of_teach_and_test_frames(tmp_path, dataset, matrix):
    write_bag(plan_curriculum(dataset, matrix), tmp_path / "run", Recording(rate=10, pause=2))
    records = list(Bag(tmp_path / "run").records())
    script = " ".join(
        f"{record.annotation.role}:{record.annotation.task[-1]}"
        if isinstance(record, LabelRecord)
        else "."
        for record in records
    )
    test = " test:1 . . test:2 . ."
    assert script == f"teach:1 . . end_of_task:1{test * matrix} teach:2 . . end_of_task:2{test}"
    assert all(record.stamp_ns == record.time_ns for record in records)
    gaps_ms = np.diff([record.time_ns for record in records[:5]]) / 1e6
    assert gaps_ms.tolist() == [50, 100, 50, 2100]


def test_broken_photo_is_named_once(tmp_path, dataset):
    dataset.test[0].path.write_bytes(b"")
    written = write_bag(plan_curriculum(dataset, True), tmp_path / "run", Recording())
    assert written.frames == Bag(tmp_path / "run").total == 10
    assert [source for source, _ in written.skipped] == [str(dataset.test[0].path)]


@pytest.mark.parametrize("kind", BagFormat)
def test_no_overwriting_and_no_partial_bag(tmp_path, dataset, kind):
    stages, out = plan_curriculum(dataset, True), tmp_path / "out" / "run.bag"

    def interrupt(stage, done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_bag(stages, out, Recording(kind), interrupt)
    for photo in stages[1].teach:
        photo.path.write_bytes(b"")
    with pytest.raises(BagError, match="pixel-2 has no usable photos"):
        write_bag(stages, out, Recording(kind))
    assert not list(out.parent.iterdir())
    out.write_text("mine")
    with pytest.raises(BagError, match="never overwritten"):
        write_bag(stages, out, Recording(kind))
    with pytest.raises(BagError, match="cannot be written"):
        write_bag(stages, out / "below.bag", Recording(kind))
    assert out.read_text() == "mine"


def test_a_path_that_sqlite_would_misread_is_refused(tmp_path, dataset):
    with pytest.raises(BagError, match="cannot hold #"):
        write_bag(plan_curriculum(dataset, True), tmp_path / "run#1", Recording())


@pytest.mark.parametrize("options", [{"rate": 0}, {"rate": float("nan")}, {"pause": -1}])
def test_bad_timing_is_refused(options):
    with pytest.raises(EbllError, match="must be from"):
        Recording(**options)


def test_command(photos, tmp_path):
    folder = photos("train/cup/a.jpg", "train/pen/a.jpg", "test/cup/a.jpg", "test/.hidden")
    app = typer.Typer()
    app.command()(command)
    arguments = [str(folder), str(tmp_path / "run.bag"), "--tasks", "2", "--raw", "--json"]
    summary = json.loads(CliRunner().invoke(app, arguments).stdout)
    assert (summary["format"], summary["topic"], summary["frames"]) == ("ros1", "/image", 4)
    assert (summary["tasks"], len(summary["skipped"])) == (["task-1", "task-2"], 1)
    result = CliRunner().invoke(app, [str(folder), str(tmp_path / "[b]"), "--no-matrix"])
    assert "3 frames on /image/compressed" in " ".join(result.stdout.split())
    assert Bag(tmp_path / "[b]").compressed
    # Humble plays only sqlite3.
    assert "storage_identifier: sqlite3" in (tmp_path / "[b]" / "metadata.yaml").read_text()
    result = CliRunner().invoke(app, [str(folder), str(tmp_path / "run.mcap"), "--json"])
    assert json.loads(result.stdout)["format"] == "mcap"


@pytest.mark.parametrize("raw", [False, True])
def test_16_bit_photos_keep_their_bits(scene, tmp_path, dataset, raw):
    photo = dataset.train[0]
    photo.path.write_bytes(cv2.imencode(".png", scene()[..., ::-1].astype(np.uint16) * 16)[1])
    write_bag([TaskPhotos("desk", [photo], [])], tmp_path / "run", Recording(raw=raw))
    (frame,) = open_source(tmp_path / "run").frames((0, 4095))
    np.testing.assert_array_equal(frame.pixels, scene())
