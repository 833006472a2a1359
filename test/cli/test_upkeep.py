"""The upkeep commands on a store that no nodes own, in a Python with no ROS."""

import json
import shutil
import sys
from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from ebll_ros.cli.app import app
from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import draw_object
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer


def ebll(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def names(store):
    return [each["name"] for each in json.loads(ebll("labels", store, "--json").stdout)]


def versions(store):
    return json.loads(ebll("versions", store, "--json").stdout)


@pytest.fixture
def store(taught_store, tmp_path, monkeypatch):
    for module in ("rclpy", "ebll_ros.nodes.client.client"):
        monkeypatch.setitem(sys.modules, module, None)
    return shutil.copytree(taught_store, tmp_path / "store")


def test_lists(store, tiny_store):
    first, _ = json.loads(ebll("labels", store, "--json").stdout)
    assert (first["id"], first["name"], first["tasks"]) == (1, "red star", ["shapes"])
    assert [(each["kind"], each["live"]) for each in versions(store)] == [
        ("initial", False),
        ("quick", False),
        ("trained", True),
    ]
    assert versions(store)[0]["accuracy"] is None
    assert "3 live" in ebll("versions", store).stdout
    assert "Nothing has been taught" in ebll("labels", tiny_store).stdout


def test_a_name_is_shown_as_it_is(store):
    ebll("rename", store, "red star", "[bold]星 :star:")
    assert "[bold]星 :star:" in ebll("labels", store).stdout
    assert names(store) == ["[bold]星 :star:", "blue ring"]


def test_forget_is_undone_by_rollback_and_redone_by_promote(store):
    ebll("forget", store, "red star")
    assert names(store) == ["blue ring"]
    assert "Version 3 is live" in ebll("rollback", store).stdout
    assert names(store) == ["red star", "blue ring"]
    ebll("promote", store, 4)
    assert names(store) == ["blue ring"]


def test_a_change_does_not_promote_staged_lessons(store):
    with closing(Writer(Store(store))) as writer:
        writer.commit(writer.pointer.with_live(1))
    assert "awaits promotion" in ebll("rename", store, "red star", "star").stdout
    assert names(store) == []
    ebll("promote", store)
    assert names(store) == ["star", "blue ring"]


def test_a_change_prunes(store):
    ebll("forget", store, "red star", "--set", "keep_versions=2")
    assert [each["version"] for each in versions(store)] == [3, 4]


@pytest.mark.slow
def test_an_export_makes_a_new_store(store, tmp_path):
    ebll("export", store, tmp_path / "model.ebll", "--with-holdout")
    ebll("import", tmp_path / "other", tmp_path / "model.ebll")
    assert names(tmp_path / "other") == names(store)
    assert versions(tmp_path / "other")[-1]["accuracy"] == versions(store)[-1]["accuracy"]


def test_the_suffix_chooses_onnx(store, tmp_path):
    import onnx

    ebll("export", store, tmp_path / "model.onnx")
    assert "red star" in str(onnx.load(tmp_path / "model.onnx").metadata_props)


def test_teach_takes_a_region_a_condition_and_a_count(store, tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "photos").mkdir()
    for index in range(20):
        pixels = np.hstack([draw_object(2, rng, (80, 80)), np.zeros((80, 80, 3), np.uint8)])
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{index}.png")
    options = ["--region", 80, 0, 80, 80, "--condition", "room=cellar", "--frames", 10, "--json"]
    result = ebll(
        "teach", store, tmp_path / "photos", "--label", "dark", "--method=frozen", *options
    )
    status = json.loads(result.stdout)
    assert (status["state"], status["task"], status["frames_kept"]) == ("SUCCEEDED", "dark", 10)
    assert result.stderr.count("Warning: The frames are dark") == 1
    assert "cellar" in ebll("report", store, "--json").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rename", "red stir", "x"], "Did you mean 'red star'"),
        (["rename", "red star", "blue ring"], "already a label"),
        (["forget", " "], "empty"),
        (["promote"], "live already"),
        (["rollback", "99"], "99"),
        (["import", "absent.ebll"], "no file"),
        (["export", "a.onnx", "--with-holdout"], "holds no images"),
        (["pause"], "needs running nodes"),
        (["correct", "cup"], "needs running nodes"),
        (["correct"], "right label"),
        (["teach", "--label", "cup"], "needs running nodes"),
        (["teach"], "Give --task"),
        (["teach", "photos", "--task", ""], "task is empty"),
        (["teach", "photos", "--label", "cup", "--background"], "takes no label"),
        (["teach", "photos", "--task", "t", "--condition", "dim"], "FACTOR=LEVEL"),
    ],
)
def test_a_refusal_changes_nothing(store, arguments, cause):
    before = versions(store)
    with pytest.raises(EbllError, match=cause):
        ebll(arguments[0], store, *arguments[1:])
    assert versions(store) == before


@pytest.mark.parametrize("arguments", [["labels"], ["forget", "cup"], ["rollback"]])
def test_a_misspelled_store_is_not_created(tmp_path, arguments):
    with pytest.raises(EbllError, match="no store"):
        ebll(arguments[0], tmp_path / "absent", *arguments[1:])
    assert not (tmp_path / "absent").exists()


@pytest.mark.parametrize(
    ("namespace", "cause"), [("", "in use"), ("/robot", "Running nodes own .* needs ROS")]
)
def test_a_store_that_another_process_owns_is_only_read(store, namespace, cause):
    with closing(Writer(Store(store), namespace)):
        with pytest.raises(EbllError, match=cause):
            ebll("forget", store, "red star")
        assert names(store) == ["red star", "blue ring"]
    ebll("forget", store, "red star")
