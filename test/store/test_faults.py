"""Kills, full disks and damage. The store must open as one whole version, and go on."""

import errno
import json
import os
import resource
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import toy

from ebll_ros.jobs.job import Code, State
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.store.files import DamagedError, StoreError
from ebll_ros.store.locks import StoreBusyError, owner_of
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer


def sabotage(robot, method, fault, copies):
    job = toy.spooled(robot.store, toy.request("hall", {"key": 4}))
    if method:
        robot.registry.submit(job, "")
        toy.train(robot.store, job)
    old = robot.live().manifest
    script = Path(toy.__file__).with_name("saboteur.py")
    command = [sys.executable, script, robot.store.path, job, method, fault, copies]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seen = Counter()
    for ending, path in (line.split(" ", 1) for line in lines.splitlines()):
        store = Store(path)
        live, faults = store.open_live()
        assert ending != "crashed" and not faults
        assert live.manifest == old or live.manifest.parent == old.number
        seen[ending, "old" if live.manifest == old else "new"] += 1
        things = [1, 2, 3, 4][: len(live.manifest.catalog.labels)]
        assert toy.answers(store, things) == ["cup", "bowl", "pen", "key"][: len(things)]
        with closing(Writer(store)) as writer:
            registry = ModelRegistry(writer, {})
            assert registry.submit(job, method).live
            registry.tidy()
        assert store.open_live()[0].model.statistics.frames(4) == 8
        assert not list(store.path.rglob("*.unfinished"))
    return seen


@pytest.mark.parametrize("method", [pytest.param("", marks=pytest.mark.slow), "ebll"])
def test_a_kill_at_each_write_leaves_the_old_version_or_the_new(taught, tmp_path, method):
    seen = sabotage(taught, method, "kill", tmp_path / "copies")
    assert seen["killed", "old"] > 15 and seen["killed", "new"] > 3


@pytest.mark.slow
def test_a_disk_that_fills_at_each_write(taught, tmp_path):
    seen = sabotage(taught, "ebll", "full", tmp_path / "copies")
    assert seen["refused", "old"] > 15
    # Once the pointer is renamed the commit stands, and is not reported as failed.
    assert seen["refused", "new"] == seen["survived", "old"] == 0


@pytest.mark.slow
def test_200_kills_at_random_moments(taught, tmp_path):
    seen = sabotage(taught, "ebll", "200", tmp_path / "copies")
    assert seen["killed", "old"] + seen["killed", "new"] == 200


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("size", [0, 2000])
def test_a_job_that_cannot_write_says_so_and_leaves_nothing(taught, size):
    with files_of_at_most(size):
        status = taught.teach("hall", {"key": 4})
    assert (status.state, status.error_code) == (State.FAILED, Code.STORE)
    assert "Cannot write" in status.message and "File too large" in status.message
    assert taught.live().number == 5 and not list(taught.store.spool.iterdir())
    assert taught.teach("hall", {"key": 4}).state == State.SUCCEEDED


def test_a_read_only_store_answers_and_refuses_to_change(taught):
    taught.close()
    for path in [taught.store.path, *taught.store.path.rglob("*")]:
        path.chmod(0o555)
    script = (
        "import sys, toy; store = toy.Store(sys.argv[1]); print(toy.answers(store, [1, 3]))\n"
        "toy.Writer(store)"
    )
    unprivileged = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    result = subprocess.run(
        [*unprivileged * (os.geteuid() == 0), sys.executable, "-c", script, taught.store.path],
        cwd=Path(toy.__file__).parent,
        capture_output=True,
        text=True,
    )
    subprocess.run(["chmod", "-R", "u+w", taught.store.path], check=True)
    assert result.stdout == "['cup', 'pen']\n"
    assert "StoreError: Cannot write" in result.stderr and "Permission denied" in result.stderr


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("harm", [flip, Path.unlink, lambda path: path.write_bytes(b"")])
def test_no_one_file_costs_more_than_the_last_change(taught, tmp_path, harm, caplog):
    source = taught.store
    needed = [source.blobs.folder / name for name in taught.live().manifest.essential_blobs()]
    needed += [source.manifest_file(5), source.pointer_file, source.identity_file]
    served = set()
    for index, path in enumerate(needed):
        store = Store(shutil.copytree(source.path, tmp_path / str(index)))
        harm(store.path / path.relative_to(source.path))
        live, faults = store.open_live()
        served.add(live.number)
        assert "STORE DAMAGED" in faults[-1]
        assert toy.answers(store, [1, 2, 3]) == ["cup", "bowl", "pen"]
        caplog.clear()
        with closing(Writer(store)) as writer:
            assert "STORE DAMAGED" in caplog.text
            assert store.open_live()[1] == []
            assert ModelRegistry(writer, {}).rename("pen", "biro").version == 6
    assert served == {4, 5}


def test_with_no_whole_version_nothing_is_overwritten(taught):
    taught.close()
    shutil.rmtree(taught.store.blobs.folder)
    shutil.rmtree(taught.store.blobs.spare.folder)
    for _ in range(2):
        with pytest.raises(DamagedError, match=r"No version .* is intact"):
            Writer(taught.store)
    assert taught.store.numbers() == [1, 2, 3, 4, 5]


def test_a_damaged_holdout_frame_costs_only_itself(taught, caplog):
    holdout = taught.live().manifest.holdout
    flip(taught.store.blobs.folder / holdout[0].image)
    taught.registry.rename("pen", "biro")
    assert taught.live().manifest.holdout == holdout[1:]
    assert "holdout frame is dropped" in caplog.text


def test_a_second_writer_is_refused_until_the_first_dies(taught):
    taught.close()
    script = (
        "import sys; from ebll_ros.store.store import Store; from ebll_ros.store.writer import "
        "Writer; writer = Writer(Store(sys.argv[1])); print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, taught.store.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with pytest.raises(StoreBusyError, match="another process is its manager"):
            Writer(taught.store)
        assert owner_of(taught.store, "manager").pid == first.pid
        first.kill()
    Writer(taught.store).close()


@pytest.mark.parametrize("name", ["store.json", "live.json", "versions/00000005.json"])
def test_a_newer_format_is_refused_and_left_alone(taught, name):
    taught.close()
    path = taught.store.path / name
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format": 99}))
    for opening in (Store.open_live, Writer):
        with pytest.raises(StoreError, match=r"format 99.*newer release"):
            opening(Store(taught.store.path))
    assert path.read_text() == newer


def test_no_store_is_made_among_other_files(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(StoreError, match=r"not a store.*thesis\.tex"):
        Writer(Store(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_rollback_works_on_a_full_disk_even_if_the_store_is_opened_then(taught, monkeypatch):
    taught.close()
    opened = Path.open

    def no_new_file(path, mode="r", *arguments, **options):
        if mode[0] in "wxa":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return opened(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", no_new_file)
    taught.open()
    assert taught.registry.rollback(3).live and taught.store.pointer().live == 3
    # Here the space that the old pointer has freed cannot be had, so no reserve is left.
    with pytest.raises(StoreError, match="No space left"):
        taught.registry.rollback(2)
    assert taught.store.pointer().live == 3
