"""An I/O error may make a change fail, but nothing may be lost once the disk works again.

The sweeps follow SQLite's I/O error tests: fail the first operation, then the second, and so on,
and check the store after each run.
"""

import itertools
import os
import shutil
from collections import Counter
from contextlib import closing, suppress

import pytest
import toy
from failing_disk import READS, failing_disk, unreadable

from ebll_ros.engines import graph
from ebll_ros.engines.autotune.engine import REFERENCE
from ebll_ros.errors import EbllError
from ebll_ros.perception import live_model
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.files import StoreError
from ebll_ros.store.pruning import keep_spares, prune
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer

EXTENTS = ("once", "garbled", "file", "whole disk")
"""One EIO; one read of wrong bytes; EIO from then on for that file; or for every file."""


class Fault:
    """Fails operation number `step`, and after it whatever `extent` names."""

    def __init__(self, step, extent):
        self._steps_left, self._extent = step, extent
        self.first = None

    def __call__(self, operation, path):
        self._steps_left -= 1
        if self._steps_left == 0:
            self.first = (operation, path)
            return True
        if self.first is None:
            return False
        return self._extent == "whole disk" or (self._extent == "file" and path == self.first[1])


def files(store):
    """The content of every file but the locks."""
    paths = (path for path in store.path.rglob("*") if path.parent.name != "locks")
    return {path: path.read_bytes() for path in paths if path.is_file()}


def own_blob(store, number):
    """A file that this version needs, and that has no spare copy."""
    return store.blobs.folder / store.version(number).manifest.report


def assert_all_versions_whole(store):
    manifests = list(store.manifests())
    assert [manifest.number for manifest in manifests] == store.numbers()
    for digest in set().union(*(manifest.blobs() for manifest in manifests)):
        assert (store.blobs.folder / digest).exists()
        store.blobs.get(digest)


def commit_directly(writer):
    """What the registry does to the store, without the scoring that makes a sweep slow."""
    store = writer.store
    base, number = store.version(writer.pointer.staged).manifest, writer.next_number()
    changes = {"number": number, "parent": base.number, "report": store.blobs.put(b"{}")}
    try:
        writer.add(base.model_copy(update=changes))
        writer.commit(writer.pointer.with_only(number))
    except StoreError:
        writer.abandon(number)
        raise


def prune_directly(writer):
    prune(writer, 2, 10**9)
    keep_spares(writer)


def sweep(source, copy, extent, change, tidy):
    """Open a writer, `change` the store and `tidy` it, with each operation failing in turn."""
    old, store_id = source.open_live()[0].manifest, source.id
    outcomes, operations = Counter(), set()
    for step in itertools.count(1):
        shutil.rmtree(copy, ignore_errors=True)
        # Stored files are replaced but never edited, so a link is as good as a copy.
        store = Store(shutil.copytree(source.path, copy, copy_function=os.link))
        fault, writer, committed = Fault(step, extent), None, False
        with failing_disk(copy, fault, garble=extent == "garbled"), suppress(EbllError, OSError):
            writer = Writer(store)
            with suppress(EbllError, OSError):
                change(writer)
                committed = True
            tidy(writer)
        if writer:
            writer.close()
        store = Store(copy)
        with closing(Writer(store)) as reopened:
            live = store.version(reopened.pointer.live).manifest
            assert (reopened.faults, store.id) == ([], store_id), fault.first
            assert reopened.pointer.staged == live.number == store.numbers()[-1], fault.first
        assert live.parent == old.number or (live == old and not committed), fault.first
        assert committed or live == old or extent == "whole disk", fault.first
        assert live.parent in store.numbers() and live.holdout == old.holdout, fault.first
        assert_all_versions_whole(store)
        if not fault.first:
            assert committed
            break
        outcomes["old" if live == old else "new"] += 1
        operations.add(fault.first[0])
    return outcomes, operations


@pytest.fixture
def no_sync(monkeypatch):
    """A sync can still be made to fail, but takes no time."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def no_export(monkeypatch):
    """The toy network cannot be exported by the real child process."""

    def refuse(*arguments):
        raise EbllError("The export failed.")

    monkeypatch.setattr(graph, "run_child", refuse)


@pytest.mark.parametrize(
    "extent",
    ["once", *(pytest.param(each, marks=pytest.mark.slow) for each in EXTENTS[1:])],
)
def test_an_error_at_each_step_of_a_commit_and_a_prune(taught, tmp_path, extent, no_sync):
    prune_directly(taught.writer)
    taught.close()
    outcomes, operations = sweep(
        taught.store, tmp_path / "copy", extent, commit_directly, prune_directly
    )
    assert outcomes["new"] > 3
    if extent != "garbled":
        assert outcomes["old"] > 10
        assert operations >= {*READS, "create", "write", "sync", "rename", "delete"}


@pytest.mark.slow
@pytest.mark.parametrize("extent", EXTENTS)
def test_an_error_at_each_step_of_committing_a_training(
    taught, tmp_path, extent, no_sync, no_export
):
    job = toy.spooled(taught.store, toy.request("hall", {"key": 4}))
    taught.registry.submit(job, "")
    toy.train(taught.store, job)
    taught.close()

    def registry(writer):
        return ModelRegistry(writer, {"keep_versions": 2, "gate_resemblance": 0})

    outcomes, _ = sweep(
        taught.store,
        tmp_path / "copy",
        extent,
        lambda writer: registry(writer).submit(job, "ebll"),
        lambda writer: registry(writer).tidy(),
    )
    assert outcomes["new"] > 3


def test_opening_a_writer_changes_nothing_whichever_file_is_unreadable(taught):
    store = taught.store
    taught.writer.commit(taught.writer.pointer.with_live(4))  # Version 5 stays staged.
    taught.close()
    before = files(store)
    for path in [*before, store.versions, store.blobs.folder]:
        with unreadable(path), suppress(StoreError):
            Writer(store).close()
        assert files(store) == before, path


def test_a_lost_pointer_is_not_rebuilt_without_the_newest_manifest(taught):
    taught.close()
    taught.store.pointer_file.unlink()
    with unreadable(taught.store.manifest_file(5)), pytest.raises(StoreError, match="Cannot read"):
        Writer(taught.store)
    with closing(Writer(taught.store)) as writer:
        assert writer.pointer.live == 5


def test_nothing_is_pruned_while_a_manifest_is_unreadable(taught, caplog):
    store, before = taught.store, files(taught.store)
    for path in (store.versions, store.manifest_file(5), store.manifest_file(2)):
        with unreadable(path):
            with pytest.raises(StoreError, match="Input/output error"):
                prune(taught.writer, 1, 1)
            with pytest.raises(StoreError, match="Input/output error"):
                keep_spares(taught.writer)
            taught.registry.tidy()
        assert files(store) == before
    assert "delete that file to give up version 2" in caplog.text
    store.manifest_file(2).unlink()
    prune(taught.writer, 1, 1)
    assert store.numbers() == [5]


def test_a_writer_reports_an_unreadable_old_manifest_until_it_reads_again(taught):
    with unreadable(taught.store.manifest_file(2)):
        taught.writer.recover()
    assert "give up version 2" in taught.writer.faults[-1]
    taught.writer.recover()
    assert taught.writer.faults == []


@pytest.mark.parametrize("harm", [os.unlink, lambda path: path.write_bytes(b"")])
def test_nothing_is_pruned_while_the_live_manifest_is_damaged(taught, harm):
    harm(taught.store.manifest_file(5))
    before = files(taught.store)
    for tidy in (lambda writer: prune(writer, 1, 1), keep_spares):
        with pytest.raises(StoreError, match="version 5"):
            tidy(taught.writer)
    assert files(taught.store) == before


def test_a_damaged_old_manifest_keeps_its_blobs_until_it_is_pruned_first(taught):
    store, blob = taught.store, own_blob(taught.store, 3)
    store.manifest_file(3).write_bytes(b"")
    prune(taught.writer, 5, 10**9)
    assert blob.exists()
    prune(taught.writer, 4, 10**9)
    assert store.numbers() == [1, 2, 4, 5] and not blob.exists()


def test_the_version_before_an_unreadable_live_one_is_not_pruned(taught):
    with unreadable(own_blob(taught.store, 5)), suppress(StoreError):
        prune(taught.writer, 1, 1)
    assert taught.store.numbers()[-2:] == [4, 5]
    assert_all_versions_whole(taught.store)


def test_a_spare_that_is_the_only_good_copy_is_not_lost(taught):
    store = taught.store
    taught.registry.rename("pen", "biro")
    keep_spares(taught.writer)
    digest = taught.live().manifest.statistics
    taught.registry.forget("cup")
    (store.blobs.folder / digest).write_bytes(b"")
    keep_spares(taught.writer)
    assert store.version(6).verify() == []


def test_a_lesson_is_not_counted_twice_while_its_manifest_is_unreadable(taught):
    job = toy.spooled(taught.store, toy.request("hall", {"key": 4}))
    first = taught.registry.submit(job, "")
    taught.registry.rename("pen", "biro")
    with unreadable(taught.store.manifest_file(first.version)), suppress(EbllError):
        taught.registry.submit(job, "")
    assert taught.frames()["key"] == 8


def test_a_manifest_that_could_not_be_discarded_never_counts_as_committed(taught):
    store = taught.store

    def fails(operation, path):
        return path.name.startswith("live.json.") or (
            operation == "delete" and path == store.manifest_file(6)
        )

    with failing_disk(store.path, fails), pytest.raises(StoreError):
        taught.registry.rename("pen", "biro")
    assert [manifest.number for manifest in store.manifests()] == [1, 2, 3, 4, 5]
    with pytest.raises(StoreError, match="no version 6"):
        store.version(6)
    assert taught.registry.rename("pen", "quill").version == 7
    assert Store(store.path).numbers() == [1, 2, 3, 4, 5, 7]


def test_a_commit_with_an_unknown_result_is_undone_before_pruning(taught):
    store, renamed = taught.store, []

    def fails(operation, path):
        if operation == "sync" and path == store.path:
            renamed.append(path)
        return bool(renamed)

    with failing_disk(store.path, fails), pytest.raises(StoreError):
        taught.registry.rollback(2)
    prune(taught.writer, 1, 1)
    assert (taught.live().number, store.open_live()[1]) == (5, [])


@pytest.mark.parametrize("part", ["blob", "manifest"])
def test_the_owner_can_roll_back_from_an_unreadable_live_version(taught, part):
    store = taught.store
    taught.close()
    path = store.manifest_file(5) if part == "manifest" else own_blob(store, 5)
    with unreadable(path), closing(Writer(store)) as writer:
        assert writer.pointer.live == 5 and "ebll rollback" in " ".join(writer.faults)
        assert ModelRegistry(writer, {}).rollback().version == 4
        assert (taught.live().number, store.open_live()[1]) == (4, [])


def test_the_classifier_returns_to_the_live_version_once_it_reads_again(taught, monkeypatch):
    monkeypatch.setattr(live_model, "_RETRY_SECONDS", 0)
    store = taught.store
    for path, meanwhile in [
        (store.manifest_file(5), 4),
        (own_blob(store, 5), 4),
        (store.blobs.folder / taught.live().manifest.parts["network.0"], 5),
        (store.pointer_file, 5),
        (store.identity_file, 5),
    ]:
        with closing(live_model.LiveModel(Store(store.path), REFERENCE, AnswerSettings)) as live:
            with unreadable(path):
                assert live.follow()
                assert live.current.version.number == meanwhile
                assert "Input/output error" in " ".join(live.faults)
            assert live.follow() and not live.follow()
            assert (live.current.version.number, live.faults) == (5, [])
            assert live.current.store_id == store.id


def test_an_unreadable_graph_is_exported_again_but_not_deleted(taught, no_export):
    model = taught.live().model
    (path,) = (graph.cache_of(taught.store, model) / "graph").iterdir()
    with unreadable(path), pytest.raises(EbllError, match="export failed"):
        graph.load_graph(taught.store, model)
    assert graph.load_graph(taught.store, model) == path.read_bytes()
