import os
import signal
import subprocess
import sys

import psutil
import pytest
import toy

from ebll_ros.child import run_child
from ebll_ros.errors import EbllError

WORKER = """
import os, signal, sys, time
print("noise while importing")
from ebll_ros.child import child_main
from ebll_ros.errors import EbllError

def work(arguments, progress):
    progress("working", os.getpid(), 1)
    exec(arguments[0])

child_main(work)
"""


@pytest.fixture(autouse=True)
def worker(tmp_path, monkeypatch):
    (tmp_path / "worker.py").write_text(WORKER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


def test_only_progress_reaches_the_parent_and_ctrl_c_passes_the_child_by(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/json.py").write_text("raise SystemExit('a file of the user')")
    monkeypatch.chdir(tmp_path / "home")
    stages = []
    script = "print('noise'); [os.kill(os.getpid(), x) for x in (2, 15)]; progress('done', 1, 1)"
    run_child("worker", [script], lambda stage, *_: stages.append(stage))
    assert stages == ["starting", "working", "done"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("raise EbllError('No luck.')", "^No luck.$"),
        ("1 / 0", "ZeroDivisionError"),
        ("bytes(2**60)", "ran out of memory"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "was killed"),
        ("os.kill(os.getpid(), signal.SIGHUP)", "signal: Hangup"),
        ("os._exit(3)", "status 3"),
    ],
)
def test_each_ending_has_its_cause(script, cause):
    with pytest.raises(EbllError, match=cause):
        run_child("worker", [script])


def test_a_child_does_not_outlive_a_killed_parent():
    script = (
        "from ebll_ros.child import run_child; run_child('worker', ['time.sleep(600)'], "
        "lambda stage, pid, _: stage == 'working' and print(pid, flush=True))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.send_signal(signal.SIGKILL)
    toy.wait_until(lambda: has_ended(child))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_child_that_must_wait_is_suspended_between_its_reports_and_then_goes_on(tmp_path):
    flag, children, seen = tmp_path / "flag", [], []

    def must_wait():
        if children and not seen and children[0].status() == psutil.STATUS_STOPPED:
            seen.append(True)
            flag.touch()
        return bool(children) and not seen

    def progress(stage, pid, total):
        if stage == "working":
            children.append(psutil.Process(pid))

    script = f"while not os.path.exists({str(flag)!r}): time.sleep(0.01)"
    run_child("worker", [script], progress, must_wait=must_wait)
    assert seen
