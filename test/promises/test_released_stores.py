"""Each format-N/ holds a store as a release wrote it, with the answers that the release gave.

Neither is ever written again. The stores have a tiny network, and were taught drawn objects.

- format-1 (a7d4e49) has a trained task, a quick lesson and a rename.
- format-3 (279eabf) has objects, a locator, both adapters with their cell moments, and a quick
  lesson whose scatter is stored as a factor. Its archive also holds the pictures that it answered.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from lessons import room_frames
from PIL import Image
from typer.testing import CliRunner

from ebll_ros.cli.app import app

FP32 = ("--set", "engine=onnxruntime", "--set", "precision=fp32")
SHORT_TRAINING = ("--set", "views=2", "--set", "adapter_units=48", "--set", "training_threads=1")
SMALL_OBJECTS = "pictures/scene-2.png"
"""The release overlooked its objects, which the search finds."""
VERSIONS = {"format-1": [3, 4, 5], "format-3": [5, 6, 7, 8]}
TRAINED_TASKS = {"format-1": ["shapes"], "format-3": ["held", "crops"]}
LABELS = {
    "format-1": ["red star", "007", "Bananë"],
    "format-3": ["Bananë", "red star", "green triangle", "yellow cross", "007"],
}


def ebll(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


class ReleasedStore:
    """A copy that a test may change."""

    def __init__(self, name, folder):
        self.name, self.folder, self.path = name, folder, folder / "store"
        source = Path(__file__).with_name(name)
        with tarfile.open(source / "store.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        self.recorded = json.loads((source / "answers.json").read_text())

    def ask(self, command, *arguments):
        return json.loads(ebll(command, self.path, *arguments, "--json"))

    def answer(self, command, pictures, *options):
        """What `classify` or `detect` prints for each picture, named by its path in the archive."""
        # A holdout picture is a blob, whose name does not say that it is a PNG.
        files = [
            shutil.copy(self.folder / picture, self.folder / f"{index}.png")
            for index, picture in enumerate(pictures)
        ]
        printed = ebll(command, self.path, *files, *FP32, *options, "--json")
        return [json.loads(line) for line in printed.splitlines()]

    def teach_gear(self, *options):
        photos = self.folder / "photos"
        photos.mkdir()
        for index, frame in enumerate(room_frames([5], count=12)):
            Image.fromarray(frame.pixels).save(photos / f"{index:02d}.jpg")
        return self.ask("teach", photos, "--label", "gear", *options)

    def make_live(self, number):
        live = next(each["version"] for each in self.ask("versions") if each["live"])
        if number != live:
            ebll("promote", self.path, number)


@pytest.fixture
def store(request, tmp_path):
    return ReleasedStore(request.param, tmp_path)


every_format = pytest.mark.parametrize("store", VERSIONS, indirect=True)
formats_with_objects = pytest.mark.parametrize("store", ["format-3"], indirect=True)


@every_format
def test_it_opens_whole(store, caplog):
    versions = store.ask("versions")
    assert [each["version"] for each in versions] == VERSIONS[store.name]
    assert versions[-1]["live"]
    assert [each["name"] for each in store.ask("labels")] == LABELS[store.name]
    for number in VERSIONS[store.name]:
        assert store.ask("report", "--version", number)["count"] > 0
        # An export reads every blob of the version, and checks it against its checksum.
        exported = store.folder / f"{number}.ebll"
        ebll("export", store.path, exported, "--version", number, "--with-holdout")
    assert not caplog.records


@every_format
def test_it_gives_the_same_answers(store):
    for case in store.recorded:
        store.make_live(case["version"])
        pictures = [each["picture"] for each in case["answers"]]
        answers = store.answer("classify", pictures, "--set", f"task={case['task']}")
        for found, expected in zip(answers, case["answers"], strict=True):
            assert found["version"] == case["version"]
            if expected["picture"] == SMALL_OBJECTS and not case["task"] and found["known"]:
                continue
            assert (found["label"], found["known"]) == (expected["label"], expected["known"])
            for figure in {"score", "familiarity"} & expected.keys():
                assert found[figure] == pytest.approx(expected[figure], abs=0.01)


@formats_with_objects
def test_it_finds_the_objects_that_it_found_and_small_ones_too(store):
    # A task's own head names whole pictures, so no boxes are recorded for it.
    case = [each for each in store.recorded if not each["task"]][-1]
    store.make_live(case["version"])
    recorded = {each["picture"]: each["objects"] for each in case["answers"]}
    found = {
        picture: {each["label"] for each in answer["objects"]}
        for picture, answer in zip(recorded, store.answer("detect", recorded), strict=True)
    }
    assert not recorded.pop(SMALL_OBJECTS)
    assert found[SMALL_OBJECTS] == {"green triangle", "yellow cross"}
    for picture, objects in recorded.items():
        # The release's later boxes include false ones.
        assert objects[0]["label"] in found[picture] if objects else not found[picture]


@pytest.mark.parametrize(
    "store", ["format-1", pytest.param("format-3", marks=pytest.mark.slow)], indirect=True
)
def test_it_goes_on_training_with_its_tasks_protected(store):
    status = store.teach_gear("--set", "find_objects=false", *SHORT_TRAINING)
    assert status["trained_version"]
    for task in TRAINED_TASKS[store.name]:
        assert not [each for each in status["warnings"] if f"protect {task!r}" in each]
    assert_knows_the_gear_and_all_that_it_knew(store)


@formats_with_objects
@pytest.mark.parametrize(
    "options",
    [
        pytest.param(["--quick-only"], id="quick"),
        pytest.param(
            ["--set", "segmenter=", *SHORT_TRAINING], id="trained", marks=pytest.mark.slow
        ),
    ],
)
def test_it_goes_on_learning_objects(store, options):
    store.teach_gear(*options)
    assert_knows_the_gear_and_all_that_it_knew(store)
    new, old = store.answer("detect", ["photos/00.jpg", "pictures/held-0.png"])
    assert "gear" in [each["label"] for each in new["objects"]]
    assert "red star" in [each["label"] for each in old["objects"]]


def assert_knows_the_gear_and_all_that_it_knew(store):
    assert [each["name"] for each in store.ask("labels")] == [*LABELS[store.name], "gear"]
    newest = [case for case in store.recorded if not case["task"]][-1]
    expected = {"photos/00.jpg": "gear"}
    for each in newest["answers"]:
        # Of a scene's several objects, any may come to be the main one.
        if each["known"] and "scene" not in each["picture"]:
            expected[each["picture"]] = each["label"]
    answers = store.answer("classify", expected)
    assert [each["label"] for each in answers] == list(expected.values())
