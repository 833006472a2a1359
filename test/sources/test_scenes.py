import json

import numpy as np
import pytest
from PIL import Image

from ebll_ros.errors import EbllError
from ebll_ros.sources.scenes import SceneSource, boxes_file_in

MUG = {"label": "Bananë", "box": [10, 20, 30, 40]}


def read(folder, content):
    (folder / "part").mkdir()
    Image.fromarray(np.zeros((50, 60, 3), np.uint8)).save(folder / "part/a.png")
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    (folder / "boxes.json").write_bytes(data)
    return list(SceneSource(folder / "boxes.json").scenes())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_gives_the_same_boxes(tmp_path, encoding):
    box = {"label": " Banane\u0308", "box": [10.2, 19.9, 30.0, 40], "id": 7}
    text = json.dumps({"part\\a.png": [box]}, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (scene,) = read(tmp_path, text.encode(encoding))
    assert [(each.label, each.box) for each in scene.boxes] == [("Bananë", (10, 20, 30, 30))]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"part/a.png": [{"label": "mug"}]}, "At part/a.png/0/box: Field required"),
        (b"{\n,}", "line 2"),
        ({"part/a.png": [MUG | {"label": " "}]}, "At part/a.png/0/label"),
        ({}, "lists no photo"),
        ({"part/a.png": [MUG | {"box": [0.1, 0.2, 0.3, 0.4]}]}, "at least 1 pixel"),
        ({"part/a.png": [MUG | {"box": [0, 0, float("nan"), 4]}]}, "finite"),
        ({"part/a.png": [MUG | {"box": [70, 0, 5, 5]}]}, "outside the picture"),
        ({"missing.png": []}, "lists 'missing.png'"),
        ({"../a.png": []}, "outside its folder"),
    ],
)
def test_a_bad_file_says_what_is_wrong(tmp_path, content, cause):
    with pytest.raises(EbllError, match=cause):
        read(tmp_path, content)


def test_a_data_sets_scenes_are_found_beside_its_test_photos(tmp_path):
    assert boxes_file_in(tmp_path) is None
    for part in ("train", "scenes"):
        (tmp_path / part).mkdir()
        (tmp_path / part / "boxes.json").write_text('{"a.png": []}')
    assert boxes_file_in(tmp_path) == tmp_path / "scenes/boxes.json"
    source = SceneSource(tmp_path / "scenes/boxes.json")
    assert source.is_all_of(tmp_path)
    (tmp_path / "test").mkdir()
    assert not source.is_all_of(tmp_path)
