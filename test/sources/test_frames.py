from pathlib import Path

import pytest

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Annotation, Level
from ebll_ros.sources.frames import open_source


def annotations(path, **options):
    return [frame.annotation for frame in open_source(path, **options)]


def test_one_photo(photos):
    path = photos("a.jpg") / "a.jpg"
    (frame,) = open_source(path, label="cup")
    assert (frame.source, frame.annotation) == (str(path), Annotation("cup"))
    assert frame.pixels.shape == (6, 8, 3)
    path.write_text("no photo")
    with pytest.raises(EbllError, match=r"a\.jpg: It is not a JPEG"):
        annotations(path)


def test_cut_off_photo_is_skipped_once_however_often_it_is_read(photos):
    folder = photos("cup/a.jpg", "cup/b.jpg", "cup/.hidden")
    (folder / "cup/a.jpg").write_bytes((folder / "cup/a.jpg").read_bytes()[:300])
    source = open_source(folder)
    assert (source.total, len(list(source)), len(list(source))) == (2, 1, 1)
    assert [name.split("/")[-1] for name, _ in source.skipped] == [".hidden", "a.jpg"]


def test_any_folder_of_an_openloris_split_knows_its_condition(photos, monkeypatch):
    folder = photos("train/clutter/segment7/cup/a.jpg", "test/clutter/segment7/cup/a.jpg")
    expected = Annotation("cup", "clutter-3", (Level("clutter", "3"),))
    for part in ("test", "train/clutter", "train/clutter/segment7"):
        assert annotations(folder / part) == [expected]
    assert annotations(folder / "test", label="mug")[0].label == "mug"
    monkeypatch.chdir(folder / "train/clutter/segment7")
    assert annotations(Path()) == [expected]
    with pytest.raises(EbllError, match=r"whole data set.*photos/train"):
        open_source(folder)


def test_folder_with_a_table(photos):
    folder = photos("a.jpg")
    (folder / "label.csv").write_text("file name,label\na.jpg,cup\n")
    assert annotations(folder) == [Annotation("cup")]


def test_nothing_to_read(tmp_path):
    with pytest.raises(EbllError, match="There is no photo, folder or bag"):
        open_source(tmp_path / "absent")
    (tmp_path / "IMG_1.CR3").write_bytes(b"\0\0\0\x18ftypcrx ")
    with pytest.raises(EbllError, match=r"holds no photos\. Expected.*IMG_1\.CR3: It is not"):
        open_source(tmp_path)
