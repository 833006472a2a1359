import os
import unicodedata

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from ebll_ros.errors import EbllError
from ebll_ros.images.errors import ImageError
from ebll_ros.images.frame import Annotation
from ebll_ros.sources.folders.photos import list_photos, read_photo


def labels(listing):
    return [photo.annotation.label for photo in listing.photos]


@pytest.mark.parametrize(("orientation", "codec"), [*((n, "PNG") for n in range(10)), (3, "TIFF")])
def test_photo_is_turned_upright(scene, tmp_path, orientation, codec):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(scene()).save(tmp_path / "a.png", exif=exif)
    Image.fromarray(scene()).save(tmp_path / "b", codec, exif=exif)
    with Image.open(tmp_path / "a.png") as picture:
        np.testing.assert_array_equal(read_photo(tmp_path / "b"), ImageOps.exif_transpose(picture))


@pytest.mark.parametrize(
    ("mode", "colour", "codec", "expected"),
    [
        ("L", 90, "JPEG", (90, 90, 90)),
        ("1", 1, "PNG", (255, 255, 255)),
        ("I;16", 90 * 257, "PNG", (90, 90, 90)),
        ("I;16", 90 * 257, "TIFF", (90, 90, 90)),
        ("RGBA", (9, 8, 7, 255), "PNG", (9, 8, 7)),
        ("RGBA", (9, 8, 7, 0), "PNG", (255, 255, 255)),
        ("LA", (0, 128), "PNG", (127, 127, 127)),
        ("P", (200, 0, 50), "GIF", (200, 0, 50)),
        ("CMYK", (0, 255, 255, 0), "JPEG", (255, 0, 0)),
    ],
)
def test_any_mode_under_a_wrong_extension(tmp_path, mode, colour, codec, expected):
    Image.new(mode, (8, 6), colour).save(tmp_path / "a.JPG", codec)
    pixels = read_photo(tmp_path / "a.JPG")
    assert pixels.dtype == np.uint8
    np.testing.assert_array_equal(pixels, np.full((6, 8, 3), expected))


def test_unusable_photo_names_its_cause(scene, tmp_path):
    path = tmp_path / "a.jpg"
    with pytest.raises(ImageError, match="No such file"):
        read_photo(path)
    Image.fromarray(scene()).save(path)
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(ImageError, match="cut off"):
        read_photo(path)
    Image.new("F", (4, 4)).save(path, "TIFF")
    with pytest.raises(ImageError, match="floating-point"):
        read_photo(path)


def test_natural_order_at_any_depth(photos):
    folder = photos("cup/f10.jpg", "cup/F2.JPG", "cup/f3.dat", "cup/day 2/a", "cup/day 10/a.jpeg")
    found = [photo.path.relative_to(folder / "cup") for photo in list_photos(folder).photos]
    assert list(map(str, found)) == ["F2.JPG", "f3.dat", "f10.jpg", "day 2/a", "day 10/a.jpeg"]


def test_labels_stay_text_in_one_unicode_form(photos):
    name = "Bananë (ripe)"
    folder = photos("007/a.jpg", "no/a.jpg", f"{name}/a.jpg")
    photos(f"{unicodedata.normalize('NFD', name)} /b.jpg")
    assert labels(list_photos(folder)) == ["007", name, name, "no"]


def test_loose_photos_given_label_and_background(photos):
    folder = photos("a.jpg", "_background/b.jpg", "cup/c.jpg")
    background = Annotation(background=True)
    found = [photo.annotation for photo in list_photos(folder).photos]
    assert found == [Annotation(), background, Annotation("cup")]
    found = [photo.annotation for photo in list_photos(folder, "mug").photos]
    assert found == [Annotation("mug"), background, Annotation("mug")]


def test_all_that_is_left_out_is_named(photos):
    folder = photos("cup/a.jpg", "cup/._a.jpg", "cup/Thumbs.db", "__MACOSX/a.jpg", "a\tb/a.jpg")
    (folder / "cup/notes.txt").write_text("a cup")
    (folder / "empty").mkdir()
    (folder / "cup/gone.jpg").symlink_to("nowhere")
    (folder / "cup/loop").symlink_to(folder)
    os.mkfifo(folder / "cup/pipe.jpg")
    listing = list_photos(folder)
    assert labels(listing) == ["cup"]
    reasons = {os.path.relpath(source, folder): reason for source, reason in listing.skipped}
    expected = {
        **dict.fromkeys(["cup/._a.jpg", "cup/Thumbs.db", "__MACOSX"], "hidden or system"),
        **dict.fromkeys(["cup/gone.jpg", "cup/pipe.jpg"], "not a plain file"),
        "a\tb": "rename",
        "cup/notes.txt": "not a JPEG",
        "cup/loop": "links to a folder",
        "empty": "no photos",
    }
    assert reasons.keys() == expected.keys()
    assert all(cause in reasons[name] for name, cause in expected.items())


@pytest.mark.parametrize(
    "names",
    [("train/cup/a.jpg", "test/cup/a.jpg"), ("Train/cup/a.jpg",), ("train/a.jpg", "val/a.jpg")],
)
def test_splits_never_become_labels(photos, names):
    with pytest.raises(EbllError, match=r"whole data set.*photos/[Tt]rain\.$"):
        list_photos(photos(*names))


def test_a_toy_train_is_a_label(photos):
    assert labels(list_photos(photos("train/a.jpg"))) == ["train"]
    assert labels(list_photos(photos("car/a.jpg"))) == ["car", "train"]


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (6, 1), (3, 2)])
def test_a_heic_photo_is_turned_upright_once(scene, tmp_path, orientation, turns):
    exif, path = Image.Exif(), tmp_path / "IMG_1.HEIC"
    exif[0x0112] = orientation
    turned = Image.fromarray(np.rot90(scene(96, 64), turns))
    pillow_heif.from_pillow(turned).save(path, exif=exif.tobytes())
    assert [photo.path for photo in list_photos(tmp_path).photos] == [path]
    assert np.abs(read_photo(path).astype(int) - scene(96, 64)).mean() < 4
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ImageError, match=r"cut off|not a JPEG"):
        read_photo(path)
