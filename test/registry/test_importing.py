from contextlib import closing

import numpy as np
import pytest
import toy

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.version_reports import stored_report
from ebll_ros.jobs.job import State
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.store.archive import export_archive
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer


def exported(robot, to, **changes):
    version, path = robot.live(), to.path.with_suffix(".ebll")
    # The real exporter cannot rebuild the toy network.
    toy.cache_graph(to, version.model)
    version.manifest = version.manifest.model_copy(update=changes)
    export_archive(version, path, with_holdout=True)
    return path


def test_an_import_keeps_the_ids_of_known_names_and_reuses_none(taught, new_robot):
    other = new_robot("other")
    other.teach("hall", {"key": 4, "pen": 3, "hat": 5})
    taught.registry.forget("bowl")
    assert other.registry.import_model(exported(taught, other.store)).live

    model = other.live().model
    assert model.catalog.labels == {4: "cup", 2: "pen"}
    assert {key: task.labels for key, task in model.catalog.tasks.items()} == {2: (4,), 3: (2,)}
    assert model.parts["head.2"]["labels"].tolist() == [4, 5]
    assert toy.answers(other.store, [1, 3]) == ["cup", "pen"]
    assert (stored_report(other.live()).count, stored_report(other.live()).accuracy) == (4, 1)

    other.teach("hall", {"shoe": 6})
    assert other.live().model.catalog.label_id("shoe") == 6
    other.registry.rollback(3)
    assert toy.answers(other.store, [4, 5]) == ["key", "hat"]


def test_an_import_makes_a_new_store_with_its_untrained_lessons(taught, tmp_path):
    taught.registry.rollback()
    store = Store(tmp_path / "new")
    with closing(Writer(store)) as writer:
        ModelRegistry(writer, {}).import_model(exported(taught, store))
    assert toy.answers(store, [1, 2, 3]) == ["cup", "bowl", "pen"]
    assert store.id not in ("", taught.store.id)


def test_an_import_cancels_a_job_in_progress(taught, new_robot):
    other = new_robot("other")
    other.scheduler.training_queue.paused.set()
    job = other.start("hall", {"key": 4}, State.PAUSED)
    other.registry.import_model(exported(taught, other.store))
    other.finish()
    assert job.status.state == State.CANCELLED and "key" not in other.frames()


def test_an_export_that_is_whole_but_unusable_changes_nothing(taught, new_robot):
    other, manifest, put = new_robot("other"), taught.live().manifest, taught.store.blobs.put_arrays
    blobs = set(other.store.blobs.folder.iterdir())
    faults = {
        "not finite": {"parts": manifest.parts | {"fisher": put({"x": np.array([np.nan])})}},
        "do not fit": {"statistics": manifest.report},
        "has no statistics": {"catalog": manifest.catalog.taught("desk", ["ink"])},
        "plain name": {
            "architecture": manifest.architecture.model_copy(update={"backbone": "a/b"})
        },
        "image_size": {
            "architecture": manifest.architecture.model_copy(update={"image_size": 10**6})
        },
    }
    for cause, changes in faults.items():
        path = exported(taught, other.store, **changes)
        with pytest.raises(EbllError, match=f"cannot be used.*{cause}"):
            other.registry.import_model(path)
        path.unlink()
    assert other.store.numbers() == [1] and set(other.store.blobs.folder.iterdir()) == blobs
