"""Zip files as people make them."""

import zipfile

import pytest

from ebll_ros.errors import EbllError
from ebll_ros.nodes.console.archives import unpack


def zipped(folder, *names, content=b"x"):
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return folder / "a.zip"


@pytest.mark.parametrize(
    ("names", "root", "file"),
    [
        (["mug/1.jpg"], "", "mug/1.jpg"),
        (["set/mug/1.jpg", "__MACOSX/set/._mug", ".DS_Store"], "set", "mug/1.jpg"),
        (["set/1.jpg", "set/_annotations.coco.json"], "set", "1.jpg"),
        (["set\\mug\\1.jpg"], "set", "mug/1.jpg"),
        (["../1.jpg", "/2.jpg"], "", "1.jpg"),
    ],
)
def test_the_folder_to_teach_from_is_found(tmp_path, names, root, file):
    found = unpack(zipped(tmp_path, *names), tmp_path / "out", 1000)
    assert found == tmp_path / "out" / root and (found / file).is_file()
    assert {each.name for each in tmp_path.iterdir()} == {"a.zip", "out"}


def test_a_name_in_utf8_needs_no_flag(tmp_path):
    archive = zipped(tmp_path, "XXXXXX/1.jpg")
    archive.write_bytes(archive.read_bytes().replace(b"XXXXXX", "杯子".encode()))
    assert (unpack(archive, tmp_path / "out", 1000) / "杯子" / "1.jpg").is_file()


def test_too_much_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(EbllError, match="unpacks to more than 1 MB"):
        unpack(zipped(tmp_path, "1.bmp", content=bytes(10**6 + 1)), tmp_path / "out", 10**6)
    assert not (tmp_path / "out").exists()
