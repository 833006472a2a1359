"""format-1/ holds a store of that format, which is never written again."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from lessons import pictures

from ebll_ros.engines.autotune.engine import REFERENCE
from ebll_ros.evaluation.version_reports import stored_report
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.images.png import from_png
from ebll_ros.jobs.job import Request, State
from ebll_ros.jobs.local import teach
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.store import Store

FOLDER = Path(__file__).with_name("format-1")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(FOLDER / "store.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Store(folder / "store")


def answers(store, number, task=""):
    version = store.version(number)
    images = np.stack([from_png(store.blobs.get(each.image)) for each in version.manifest.holdout])
    return Recognizer(store, version, REFERENCE).recognise(images, AnswerSettings(task=task))


def test_it_opens_whole_and_gives_the_same_answers(store):
    live, faults = store.open_live()
    assert (live.number, faults) == (5, [])
    assert stored_report(live).count == len(live.manifest.holdout) > 0
    for number, task, expected in json.loads((FOLDER / "answers.json").read_text()):
        assert store.version(number).verify() == []
        for found, (label, known, score) in zip(
            answers(store, number, task), expected, strict=True
        ):
            assert (found.label, found.known) == (label, known)
            assert found.guesses[0].score == pytest.approx(score, abs=0.01)


def test_it_goes_on_learning_with_its_tasks_protected(store, tmp_path):
    copy = Store(shutil.copytree(store.path, tmp_path / "store"))
    frames = [Frame(pixels, "drawn", Annotation("cross")) for pixels in pictures(3)]
    status = teach(copy, Request("later", frames), {})
    assert status.state == State.SUCCEEDED
    assert not [each for each in status.warnings if "protect 'shapes'" in each]
    assert list(copy.open_live()[0].manifest.catalog.labels.values())[-2:] == ["Bananë", "cross"]
