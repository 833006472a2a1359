import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ebll_ros.errors import EbllError
from ebll_ros.store.archive import export_archive, unpack_archive
from ebll_ros.store.blobs import Blobs


@pytest.fixture
def export(taught, tmp_path):
    export_archive(taught.live(), tmp_path / "robot.ebll")
    return tmp_path / "robot.ebll"


def repacked(path, change=lambda name, data: data, compression=zipfile.ZIP_STORED):
    target = path.with_suffix(".zip")
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def test_images_leave_the_robot_only_when_asked_for(taught, export, tmp_path):
    export_archive(taught.live(), tmp_path / "all.ebll", with_holdout=True)
    assert export.read_bytes().count(b"\x89PNG") == 0
    assert (tmp_path / "all.ebll").read_bytes().count(b"\x89PNG") == 6
    assert unpack_archive(tmp_path / "all.ebll", Blobs(tmp_path / "b")) == taught.live().manifest


def test_an_export_replaces_nothing_and_is_whole_or_absent(taught, export, tmp_path):
    before = export.read_bytes()
    with pytest.raises(EbllError, match="exists already"):
        export_archive(taught.live(), export, with_holdout=True)
    assert export.read_bytes() == before
    live = taught.live()
    (taught.store.blobs.folder / live.manifest.report).unlink()
    with pytest.raises(EbllError, match="missing"):
        export_archive(live, tmp_path / "second.ebll")
    assert not (tmp_path / "second.ebll").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"change": lambda name, data: data + b" "}, "checksum of"),
        ({"change": lambda name, data: data.replace(b'"cup"', b'"mug"')}, "match its checksum"),
        ({"change": lambda name, data: data.replace(b'"format": ', b'"format": 9')}, "newer"),
        ({"compression": zipfile.ZIP_DEFLATED}, "compressed"),
    ],
)
def test_a_changed_export_is_refused(export, tmp_path, options, cause):
    with pytest.raises(EbllError, match=cause):
        unpack_archive(repacked(export, **options), Blobs(tmp_path / "b"))


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), database=None)
@given(place=st.integers(-900, 900), byte=st.integers(0, 255), cut=st.booleans())
def test_any_damage_is_refused_or_harmless(export, tmp_path, place, byte, cut):
    data = bytearray(export.read_bytes())
    data[place] = byte
    (damaged := tmp_path / "damaged.ebll").write_bytes(data[:place] if cut else data)
    blobs = Blobs(tmp_path / "b")
    try:
        manifest = unpack_archive(damaged, blobs)
    except EbllError as error:
        assert "damaged.ebll" in str(error)
    else:
        assert manifest == unpack_archive(export, blobs)
