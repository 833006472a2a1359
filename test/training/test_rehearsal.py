import shutil
import zipfile
from contextlib import closing

import numpy as np
import pytest
import torch
from lessons import TINY, features, pictures, taught, untaught
from typer.testing import CliRunner

from ebll_ros.cli.app import app
from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import object_name
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.jobs.job import Request, State
from ebll_ros.jobs.local import teach
from ebll_ros.methods import method_named
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.label_parts import MAPS, label_parts
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer
from ebll_ros.training.network.split_backbone import SplitBackbone

METHOD = "ebll-rehearsal"
SETTINGS = TrainingSettings(method=METHOD, mixed_precision=False)


def method_for(model):
    return method_named(METHOD)(model, SplitBackbone(model, SETTINGS).shared, SETTINGS)


def rehearsed(model):
    return method_for(model).rehearsed()


def sizes(model):
    parts = label_parts(model.parts, MAPS).values()
    return [sum(array.nbytes for array in part.values()) for part in parts]


def test_only_this_method_keeps_maps_and_they_are_near_the_true_ones(tmp_path):
    assert not sizes(taught(untaught(), "first", [0, None], tmp_path))
    model = taught(untaught(), "first", [0, None], tmp_path, method=METHOD)
    maps, labels = rehearsed(model)
    true = SplitBackbone(model, SETTINGS).begin(pictures(0))[0].output
    assert labels.tolist() == [1] * 12
    errors = torch.cdist(maps.flatten(1), true.flatten(1)).min(0).values
    assert errors.max() < 0.3 * torch.pdist(true.flatten(1)).min()


def test_the_maps_fit_the_budget_as_labels_come_and_are_taught_again(tmp_path):
    model, counts = untaught(), []
    for things in ([0], [1, 2], [0]):
        model = taught(model, "task", things, tmp_path, method=METHOD, rehearsal_budget_mb=0.015)
        assert sum(sizes(model)) <= 15_000
        counts.append(np.bincount(rehearsed(model).labels)[1:].tolist())
    assert counts[0][0] > counts[1][0] > 0
    assert counts[1] == counts[2] == [counts[1][0]] * 3
    model = taught(model, "task", [3], tmp_path, method=METHOD, rehearsal_budget_mb=1e-4)
    assert rehearsed(model) is None


def test_a_task_without_maps_is_held_by_its_head_and_encoder(tmp_path):
    model = taught(untaught(), "first", [0], tmp_path)
    method = method_for(taught(model, "second", [1], tmp_path, method=METHOD))
    assert (list(method.heads), len(method.encoders)) == (["1"], 1)


def test_maps_keep_old_labels_where_their_statistics_say(tmp_path):
    def error(first_method):
        first = taught(untaught(), "first", [0, 1], tmp_path, method=first_method, views=1)
        hard = {"epochs": 15, "learning_rate": 3e-3, "alpha": 0, "distillation": 0}
        second = taught(first, "second", [2, 3], tmp_path, method=METHOD, **hard)
        true = [features(second, pictures(thing)).embedding.mean(0) for thing in (0, 1)]
        return np.linalg.norm(np.stack(true) - second.statistics.means[:2])

    assert error(METHOD) < error("ebll") / 2


def test_the_readout_loss_rewards_the_right_label_and_resists_change():
    rng = np.random.default_rng(0)
    labels = np.repeat([3, 7], 50)
    rows = rng.standard_normal((100, 4), np.float32) + (labels == 7)[:, None] * np.float32(9)
    method = method_for(untaught())
    loss = method.readout_loss(ClassStatistics.of(rows, labels), torch.arange(4))
    rows, labels = torch.tensor(rows), torch.tensor(labels)
    right = loss(rows, rows, labels, False)
    assert 0 < loss(rows, rows, labels, True) < right < np.log(2)
    assert loss(rows, rows, 10 - labels, False) > np.log(2)
    assert loss(rows, rows + 1, labels, False) > right + 1


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Two lessons, so that the first label's maps are in several versions."""
    store = Store(tmp_path_factory.mktemp("rehearsal") / "store")
    values = TINY | {"method": METHOD, "find_objects": False, "gate_tolerance": 1, "views": 1}
    for things in ([0], [0, 1]):
        frames = [
            Frame(pixels, "drawn", Annotation(object_name(thing)))
            for thing in things
            for pixels in pictures(thing, 16, seed=len(things))
        ]
        status = teach(store, Request("desk", frames), values | {"training_threads": 1})
        assert (status.state, bool(status.trained_version)) == (State.SUCCEEDED, True)
    return store.path


@pytest.fixture
def store(source, tmp_path):
    return Store(shutil.copytree(source, tmp_path / "store"))


def digests(store, label):
    return {label_parts(each.parts, MAPS).get(label) for each in store.manifests()} - {None}


def test_forget_deletes_the_maps_from_every_version_and_all_still_open(store):
    gone, kept, before = digests(store, 1), digests(store, 2), store.pointer().live
    assert len(gone) == 2
    with closing(Writer(store)) as writer:
        registry = ModelRegistry(writer, {})
        registry.rename(object_name(0), "secret")
        registry.tidy()
        registry.forget("secret")
        on_disk = {path.name for path in store.path.rglob("*")}
        assert kept <= on_disk and not gone & on_disk
        assert registry.rollback(before).live
    version, faults = store.open_live()
    assert (len(version.model.catalog.labels), faults) == (2, [])
    assert set(rehearsed(version.model).labels.tolist()) == {2}


def test_damaged_maps_are_left_out_of_a_training(store, caplog):
    for digest in digests(store, 1):
        (store.blobs.folder / digest).write_bytes(b"torn")
    assert set(rehearsed(store.open_live()[0].model).labels.tolist()) == {2}
    assert "not rehearsed" in caplog.text


@pytest.mark.parametrize(("flags", "labels"), [([], []), (["--with-maps"], [1, 2])])
def test_an_export_holds_maps_only_when_asked(store, tmp_path, flags, labels):
    file, other = tmp_path / "model.ebll", tmp_path / "other"
    for command in (
        ["export", str(store.path), str(file), *flags],
        ["import", str(other), str(file)],
    ):
        result = CliRunner().invoke(app, command)
        assert result.exit_code == 0, result.output
    names = {name.removeprefix("blobs/") for name in zipfile.ZipFile(file).namelist()}
    assert len(names & (digests(store, 1) | digests(store, 2))) == len(labels)
    assert sorted(label_parts(Store(other).open_live()[0].model.parts, MAPS)) == labels


def test_it_refuses_to_keep_the_pictures_themselves(tmp_path):
    with pytest.raises(EbllError, match="would keep the pictures themselves"):
        taught(untaught(), "desk", [0], tmp_path, method=METHOD, trained_stages=10)
