import numpy as np
import pytest

from ebll_ros.perception.lda_cache import cached_lda
from ebll_ros.readout.readout import PICTURE, Readout


def assert_same(found, model):
    for name, expected in vars(model.readout(PICTURE).solve()).items():
        np.testing.assert_array_equal(getattr(found, name), expected)


def test_the_classifier_reads_the_readout_that_the_manager_solved(taught, monkeypatch):
    model = taught.live().model
    with monkeypatch.context() as patch:
        patch.setattr(Readout, "solve", lambda _: pytest.fail("It was solved again."))
        found = cached_lda(taught.store, model, model.readout(PICTURE))
    assert_same(found, model)


def test_a_damaged_readout_is_solved_again(taught):
    for path in taught.store.cache.glob("*/readouts/*"):
        path.write_bytes(path.read_bytes()[:-40] + bytes(40))
    model = taught.live().model
    assert_same(cached_lda(taught.store, model, model.readout(PICTURE)), model)


def test_each_version_gets_its_own_readout_and_few_are_kept(robot):
    for thing in range(1, 9):
        robot.teach(f"task {thing}", {f"thing {thing}": thing}, method="frozen")
        model = robot.live().model
        assert_same(cached_lda(robot.store, model, model.readout(PICTURE)), model)
    assert len(list(robot.store.cache.glob("*/readouts/*"))) == 6
