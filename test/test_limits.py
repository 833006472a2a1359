"""Past each limit comes a refusal that names it, in a process with capped memory and CPU time."""

import itertools
import os
import struct
import subprocess
import sys
import tracemalloc
import zlib

import pytest
import toy

from ebll_ros import limits
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.images.png import to_png
from ebll_ros.jobs import collect
from ebll_ros.jobs.job import Code, JobError, Request, State


def refusal(*arguments):
    capped = ["prlimit", f"--data={2**30}", "--cpu=30", sys.executable, "-m", "ebll_ros.cli.main"]
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(
        [*capped, *arguments], capture_output=True, text=True, env=os.environ | threads
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    return result.stderr


def photos(folder, labels, each):
    """Links, of which a file system allows only so many to one file."""
    first = None
    for index, (label, number) in enumerate(itertools.product(labels, range(each))):
        path = folder / "photos" / label / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        if index % 1000:
            os.link(first, path)
        else:
            path.write_bytes(to_png(toy.picture(1)))
            first = path
    return folder / "photos"


def test_pixels(taught, tmp_path):
    png = bytearray(to_png(toy.picture(1)))
    png[16:24] = struct.pack(">II", 8001, 8000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "huge.png").write_bytes(png)
    arguments = (
        taught.store.path,
        tmp_path / "huge.png",
        "--set=engine=onnxruntime",
        "--set=precision=fp32",
    )
    assert "the limit is 64,000,000" in refusal("classify", *arguments)


@pytest.mark.parametrize(
    ("labels", "each", "cause"),
    [
        (["cup"], limits.MAX_FRAMES_PER_TASK + 1, "at most 50,000"),
        ([str(number) for number in range(limits.MAX_LABELS + 1)], 1, "the limit is 10000"),
        (["x" * (limits.MAX_NAME_LENGTH + 1)], 3, "the limit is 200"),
    ],
    ids=["frames", "labels", "name"],
)
def test_a_folder_is_refused_before_a_store_is_made(tmp_path, labels, each, cause):
    source = photos(tmp_path, labels, each)
    assert cause in refusal("teach", tmp_path / "store", source, "--task=a")
    assert not (tmp_path / "store").exists()


def test_archive_size(tmp_path):
    with (tmp_path / "huge.ebll").open("wb") as file:
        file.truncate(limits.MAX_ARCHIVE_BYTES + 1)
    assert "the limit is 4 GiB" in refusal("import", tmp_path / "store", tmp_path / "huge.ebll")


def test_queued_jobs(robot):
    for number in range(limits.MAX_QUEUED_JOBS):
        robot.scheduler.start(Request(str(number), None, more_follow=True))
    with pytest.raises(JobError, match="100 jobs are waiting"):
        robot.teach("one more", {"cup": 1})


def endless():
    return (Frame(toy.picture(1, view), "", Annotation("cup")) for view in itertools.count())


def test_an_endless_source_ends_at_the_frame_limit(robot, monkeypatch):
    monkeypatch.setattr(collect, "MAX_FRAMES_PER_TASK", 20)
    job, _ = robot.scheduler.start(Request("a", endless()))
    job.done.wait()
    assert "at most 20 frames" in job.status.message and not job.spool.folder.exists()


def test_spool_size(robot):
    robot.scheduler.training_queue.paused.set()
    waiting = robot.start("a", {"cup": 1}, State.PAUSED)
    with (waiting.spool.images.folder / ("0" * 64)).open("wb") as file:
        file.truncate(limits.MAX_SPOOL_BYTES)
    status = robot.teach("b", {"pen": 3})
    assert status.error_code == Code.BUSY and "16 GiB" in status.message
    robot.finish()
    assert robot.teach("b", {"pen": 3}).state == State.SUCCEEDED


def work_of(robot, labels, frames):
    """Function calls, which unlike seconds are the same on any machine, and peak memory."""
    asked = toy.request("a", {f"thing {thing}": thing for thing in range(labels)}, frames)
    calls = itertools.count()
    tracemalloc.start()
    sys.setprofile(lambda *_: next(calls))
    try:
        job = toy.spooled(robot.store, asked)
        assert robot.registry.submit(job, "").live
        toy.train(robot.store, job)
        assert robot.registry.submit(job, "ebll").live
        return next(calls), tracemalloc.get_traced_memory()[1]
    finally:
        sys.setprofile(None)
        tracemalloc.stop()


# Five frames of each label are held out, so 255 are ten times as many to learn from as 30.
@pytest.mark.slow
@pytest.mark.parametrize(("labels", "frames"), [(100, 30), (10, 255)])
def test_ten_times_the_job_is_at_most_ten_times_the_work(new_robot, labels, frames, monkeypatch):
    # pathlib interns names, and Python's table of those may grow by megabytes at any moment.
    monkeypatch.setattr(sys, "intern", str)
    usual, large = work_of(new_robot("a"), 10, 30), work_of(new_robot("b"), labels, frames)
    assert large[0] < 11 * usual[0] and large[1] < 11 * usual[1]
