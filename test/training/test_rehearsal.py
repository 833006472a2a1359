import shutil
import zipfile
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from lessons import features, pictures, taught, untaught
from typer.testing import CliRunner

from ebll_ros.cli.app import app
from ebll_ros.images.drawn import object_name
from ebll_ros.images.drawn_rooms import Room
from ebll_ros.images.frame import Annotation, Frame, MarkedObject
from ebll_ros.jobs.job import Request, State
from ebll_ros.jobs.local import teach
from ebll_ros.masks.cutouts import PlacedCutout
from ebll_ros.methods import method_named
from ebll_ros.readout.origins import origin_of
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.store.kept_cutouts import kept_cutouts
from ebll_ros.store.label_parts import CUTOUTS, label_parts
from ebll_ros.store.store import Store
from ebll_ros.store.version import holding, model_of
from ebll_ros.store.writer import Writer

METHOD = "ebll-rehearsal"


def test_a_cutout_holds_the_object_and_nothing_of_its_scenery():
    rows, columns = np.mgrid[:300, :400]
    mask = np.hypot(rows - 100, columns - 250) < 90
    frame = np.where(mask[..., None], (0, 200, 40), (255, 0, 255)).astype(np.uint8)
    cutout = PlacedCutout.of(frame, mask)
    pixels = cutout.pixels()
    assert len(cutout.image) < 5000
    assert np.median(pixels[pixels[..., 3] == 0, 0]) < 30
    again, shown = cutout.over(np.full_like(frame, 7))
    assert (shown & mask).sum() / (shown | mask).sum() > 0.95
    assert np.abs(np.median(again[shown], 0) - (0, 200, 40)).max() < 8
    assert (again[~shown] == 7).all()


def test_only_this_method_keeps_cutouts_and_so_does_its_second_attempt(tmp_path):
    assert not kept_cutouts(taught(untaught(), "first", [0, None], tmp_path))
    kept = kept_cutouts(taught(untaught(), "first", [0, None], tmp_path, method=METHOD))
    assert {label: len(own) for label, own in kept.items()} == {1: 12}
    assert TrainingSettings(method=METHOD).with_method("frozen").keeps_cutouts()
    assert not TrainingSettings().with_method("frozen").keeps_cutouts()


def test_the_cutouts_fit_the_budget_and_each_lesson_has_its_share(tmp_path):
    model = untaught()
    for things in ([0], [1, 2], [0]):
        model = taught(model, "task", things, tmp_path, method=METHOD, rehearsal_budget_mb=0.012)
        parts = label_parts(model.parts, CUTOUTS).values()
        assert 0 < sum(array.nbytes for part in parts for array in part.values()) <= 12_000
    first, second = Counter(each.origin for each in kept_cutouts(model)[1]).values()
    assert abs(first - second) <= 1
    model = taught(model, "task", [3], tmp_path, method=METHOD, rehearsal_budget_mb=1e-4)
    assert not kept_cutouts(model)


def test_a_task_without_cutouts_is_held_by_its_head_and_encoder(tmp_path):
    model = taught(untaught(), "first", [0], tmp_path)
    model = taught(model, "second", [1], tmp_path, method=METHOD)
    method = method_named(METHOD)(model, {}, TrainingSettings(method=METHOD))
    assert (list(method.heads), len(method.encoders)) == (["1"], 1)


def test_cutouts_keep_old_labels_where_their_statistics_say(tmp_path):
    def error(first_method):
        first = taught(untaught(), "first", [0, 1], tmp_path, method=first_method, views=1)
        hard = {"epochs": 15, "learning_rate": 3e-3, "alpha": 0, "distillation": 0}
        second = taught(first, "second", [2, 3], tmp_path, method=METHOD, **hard)
        true = [features(second, pictures(thing)).embedding.mean(0) for thing in (0, 1)]
        return np.linalg.norm(np.stack(true) - second.statistics.means[:2])

    assert error(METHOD) < error("ebll") / 2


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Two lessons, so that the first label's cut-outs are in several versions."""
    store = Store(tmp_path_factory.mktemp("rehearsal") / "store")
    values = {"image_size": 128, "method": METHOD, "segmenter": "", "gate_tolerance": 1, "views": 1}
    for things in ([0], [0, 1]):
        room, rng = Room(len(things)), np.random.default_rng(0)
        views = [(x, room.holding(x, rng)) for x in things for _ in range(12)]
        frames = [
            Frame(
                view.pixels, "drawn", Annotation(object_name(x)), marked=MarkedObject(view.boxes[0])
            )
            for x, view in views
        ]
        status = teach(store, Request("desk", frames), values | {"training_threads": 1})
        assert (status.state, bool(status.trained_version)) == (State.SUCCEEDED, True)
        assert "The network " in status.message
    return store.path


@pytest.fixture
def store(source, tmp_path):
    return Store(shutil.copytree(source, tmp_path / "store"))


def live_cutouts(store):
    return kept_cutouts(store.open_live()[0].model)


def digests(store, label):
    return {label_parts(each.parts, CUTOUTS).get(label) for each in store.manifests()} - {None}


def ebll(*arguments):
    return CliRunner().invoke(app, [str(each) for each in arguments])


def test_forget_deletes_the_cutouts_from_every_version_and_all_still_open(store):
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
    assert set(live_cutouts(store)) == {2}


def test_undo_takes_out_the_cutouts_of_that_lesson_alone(store):
    first, second = (each.id for each in store.open_live()[0].manifest.history)
    with closing(Writer(store)) as writer:
        ModelRegistry(writer, {}).undo(second)
    (own,) = live_cutouts(store).values()
    assert {each.origin for each in own} == {origin_of(first)}


def test_damaged_cutouts_are_left_out(store, caplog):
    for digest in digests(store, 1):
        (store.blobs.folder / digest).write_bytes(b"torn")
    assert set(live_cutouts(store)) == {2}
    assert "cut-outs of label 1 are lost" in caplog.text


def test_the_feature_maps_of_format_3_are_never_read_exported_or_passed_on(store):
    version = store.open_live()[0]
    maps = store.blobs.put_arrays({"levels": np.arange(9, dtype=np.uint8)})
    parts = {**version.manifest.parts, "label.1.maps": maps}
    manifest = version.manifest.model_copy(update={"parts": parts})
    assert maps in manifest.blobs() - manifest.without_rehearsal().blobs()
    assert maps not in holding(manifest, model_of(manifest, store.blobs), store.blobs).blobs()


@pytest.mark.parametrize(
    ("flags", "labels"), [([], []), (["--with-cutouts"], [1, 2]), (["--with-maps"], [1, 2])]
)
def test_an_export_holds_cutouts_only_when_asked(store, tmp_path, flags, labels):
    file, other = tmp_path / "model.ebll", tmp_path / "other"
    assert ebll("export", store.path, file, *flags).exit_code == 0
    assert ebll("import", other, file).exit_code == 0
    names = {name.removeprefix("blobs/") for name in zipfile.ZipFile(file).namelist()}
    assert len(names & (digests(store, 1) | digests(store, 2))) == len(labels)
    assert sorted(live_cutouts(Store(other))) == labels


@pytest.mark.slow
def test_rebuild_changes_the_network_and_keeps_labels_holdout_and_cutouts(store):
    before, images = store.open_live()[0].manifest, live_cutouts(store)
    size = "image_size=144"
    result = ebll("rebuild", store.path, "--set", size, "--set", "gate_tolerance=1")
    assert result.exit_code == 0, result.exception
    after = store.open_live()[0].manifest
    assert after.architecture.image_size == 144
    assert after.catalog.labels == before.catalog.labels
    assert [x.label for x in after.holdout] == [x.label for x in before.holdout]
    (lesson,) = after.history
    for label, own in live_cutouts(store).items():
        assert [x.image for x in own] == [x.image for x in images[label]]
        assert {x.origin for x in own} == {origin_of(lesson.id)}
    assert after.accuracy >= before.accuracy - 0.25
    assert ebll("rollback", store.path).exit_code == 0
    assert store.open_live()[0].manifest.architecture == before.architecture


def test_rebuild_names_the_labels_that_it_would_lose_and_changes_nothing(store):
    live = store.pointer().live
    for digest in digests(store, 1):
        (store.blobs.folder / digest).unlink()
    assert f"no cut-outs of {object_name(0)!r}" in str(ebll("rebuild", store.path).exception)
    for digest in digests(store, 2):
        (store.blobs.folder / digest).unlink()
    assert "Only the method ebll-rehearsal" in str(ebll("rebuild", store.path).exception)
    assert store.pointer().live == live
