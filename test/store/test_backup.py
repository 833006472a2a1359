import zipfile

import pytest
import toy

from ebll_ros.errors import EbllError
from ebll_ros.sources.scenes import MarkedScene, TrueBox
from ebll_ros.store.archive import export_archive
from ebll_ros.store.backup import restore_backup, write_backup
from ebll_ros.store.store import Store


def files(store):
    folders = ("blobs", "versions", "scenes")
    paths = [x for name in folders for x in (store.path / name).rglob("*") if x.is_file()]
    return {path.relative_to(store.path): path.read_bytes() for path in paths}


def test_a_restored_store_is_the_original_and_its_gate_refuses_the_same(
    taught, new_robot, tmp_path
):
    scene = MarkedScene("desk", toy.picture(3), (TrueBox(label="pen", box=(0, 0, 32, 32)),))
    taught.teach("kitchen", {"cup": 1, "bowl": 2}, count=40)
    taught.registry.keep_scenes([scene], [])
    taught.registry.set_canaries(("robot1",))
    assert "7 versions and 1 kept scene" in write_backup(taught.store, tmp_path / "backup")
    restore_backup(tmp_path / "backup", Store(tmp_path / "restored"))
    restored = new_robot("restored")
    assert files(restored.store) == files(taught.store)
    assert (restored.store.id, restored.store.pointer()) == (
        taught.store.id,
        taught.store.pointer(),
    )
    toy.cache_graph(restored.store, restored.live().model)
    for each in (taught, restored):
        warnings = each.teach("mixed up", {"cup": 2, "bowl": 1}, count=200).warnings
        assert "the gate refuses it" in warnings[0] and "14 holdout frames" in warnings[0]


def test_an_export_and_its_import_say_that_the_gate_has_no_holdout(taught, new_robot, tmp_path):
    assert "the holdout, with which the gate" in export_archive(taught.live(), tmp_path / "a")
    assert "holdout" not in export_archive(taught.live(), tmp_path / "b", with_holdout=True)
    other = new_robot("other")
    toy.cache_graph(other.store, taught.live().model)
    assert "the gate cannot check them" in other.registry.import_model(tmp_path / "a").reason


def test_what_cannot_be_restored_is_refused_and_leaves_nothing(taught, tmp_path):
    backup, new = tmp_path / "backup", Store(tmp_path / "new")
    write_backup(taught.store, backup)
    export_archive(taught.live(), tmp_path / "export")
    data = backup.read_bytes()
    (tmp_path / "cut").write_bytes(data[:-100])
    (tmp_path / "flipped").write_bytes(data[:9000] + bytes([data[9000] ^ 1]) + data[9001:])
    (tmp_path / "escaping").write_bytes(data)
    with zipfile.ZipFile(tmp_path / "escaping", "a") as archive:
        archive.writestr("../outside", "text")
    causes = {
        "export": "ebll import",
        "cut": "cut off",
        "flipped": "damaged",
        "escaping": "outside",
    }
    for name, cause in causes.items():
        with pytest.raises(EbllError, match=cause):
            restore_backup(tmp_path / name, new)
        assert not list(new.path.glob("*")) and not (tmp_path / "outside").exists()
    with pytest.raises(EbllError, match="is not empty"):
        restore_backup(backup, taught.store)
    with pytest.raises(EbllError, match="ebll restore"):
        taught.registry.import_model(backup)
    assert toy.answers(taught.store, [1]) == ["cup"]
