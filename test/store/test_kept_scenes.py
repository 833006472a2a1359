import shutil
from contextlib import closing

import numpy as np
import pytest

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Region
from ebll_ros.limits import MAX_KEPT_SCENES
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.sources.scenes import MarkedScene, TrueBox
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer


def marked(name, shade=0, size=(48, 64)):
    boxes = (TrueBox(label="red star", box=Region(8, 8, 16, 16)),)
    return MarkedScene(name, np.full((*size, 3), shade, np.uint8), boxes)


@pytest.fixture
def registry(taught_store, tmp_path):
    with closing(Writer(Store(shutil.copytree(taught_store, tmp_path / "store")))) as writer:
        yield ModelRegistry(writer, {})


def test_boxes_follow_a_rename_and_its_rollback_and_a_large_photo_is_shrunk(registry):
    registry.keep_scenes([marked("../hall.jpg", size=(1920, 2560))], [])

    def boxes():
        (scene,), _ = registry.scenes.read()
        assert registry.scenes.pixels(scene).shape == (960, 1280, 3)
        return [(x.label, x.box) for x in scene.boxes_in(registry.shared.staged().manifest.catalog)]

    registry.rename("red star", "star")
    assert boxes() == [("star", (4, 4, 8, 8))]
    registry.rollback()
    assert boxes() == [("red star", (4, 4, 8, 8))]


def test_a_removed_or_replaced_scene_leaves_no_picture(registry):
    registry.keep_scenes([marked("a"), marked("b", 100)], [])
    registry.keep_scenes([marked("a", 200)], ["b"])
    (scene,), _ = registry.scenes.read()
    assert [path.name for path in registry.store.scenes.glob("images/*")] == [scene.image]
    assert registry.scenes.pixels(scene).mean() == 200


def test_too_many_scenes_or_an_unknown_name_change_nothing(registry):
    with pytest.raises(EbllError, match=f"at most {MAX_KEPT_SCENES}"):
        registry.keep_scenes([marked(str(x)) for x in range(MAX_KEPT_SCENES + 1)], [])
    with pytest.raises(EbllError, match="hall"):
        registry.keep_scenes([marked("a")], ["hall"])
    assert registry.scenes.read() == ([], [])


def test_a_damaged_scene_is_named_and_the_others_still_count(registry):
    registry.keep_scenes([marked("a"), marked("b", 100)], [])
    (registry.store.scenes / "images" / registry.scenes.read()[0][0].image).write_bytes(b"junk")
    scenes, (warning,) = registry.scenes.read()
    assert [each.name for each in scenes] == ["b"]
    assert "is left out" in warning
