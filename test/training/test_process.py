"""Faults in the real training process. Each must leave the quick version, and say why."""

import os
import shutil
import signal

import numpy as np
import psutil

from ebll_ros.images.drawn import draw_object
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.jobs.job import Code, Request, State
from ebll_ros.jobs.local import teach
from ebll_ros.store.store import Store


def trainers():
    children = psutil.Process().children()
    return [child for child in children if "ebll_ros.training.start" in child.cmdline()]


def spoiled(source, folder, sabotage, ready=lambda status: True, **values):
    """Teach, and call `sabotage` with the child once the job's status is `ready`."""
    store, rng, struck = Store(shutil.copytree(source, folder / "s")), np.random.default_rng(0), []
    frames = [Frame(draw_object(2, rng, (80, 60)), "drawn", Annotation("new")) for _ in range(20)]

    def listen(status):
        if status.state == State.TRAINING and not struck and ready(status) and trainers():
            struck.append(sabotage(trainers()[0]))

    status = teach(
        store,
        Request("more", frames),
        {"training_threads": 1, "training_attempts": 1} | values,
        listener=listen,
    )
    assert (status.state, status.error_code) == (State.FAILED, Code.TRAINING)
    assert status.message.endswith(f"The quick version {status.quick_version} stays.")
    live, faults = store.open_live()
    assert (live.number, faults) == (status.quick_version, [])
    assert not trainers() and not list(store.spool.iterdir())
    return status.message


def has_begun(status):
    return status.stage != "starting"


def test_killed(taught_store, tmp_path):
    def kill(child):
        assert (child.nice(), os.sched_getscheduler(child.pid)) == (19, os.SCHED_IDLE)
        child.kill()

    assert "was killed" in spoiled(taught_store, tmp_path, kill, has_begun, training_cpu_share=0)


def test_hung(taught_store, tmp_path):
    def stop(child):
        os.kill(child.pid, signal.SIGSTOP)

    assert "hung" in spoiled(taught_store, tmp_path, stop, training_timeout=0.5)


def test_out_of_memory(taught_store, tmp_path, capfd):
    def starve(child):
        child.rlimit(psutil.RLIMIT_DATA, (child.memory_info().data,) * 2)

    assert "memory" in spoiled(taught_store, tmp_path, starve, has_begun)
    assert "Traceback" not in capfd.readouterr().err


def test_diverged(taught_store, tmp_path):
    values = {"learning_rate": 10, "epochs": 50, "trained_stages": 4, "network_update": "always"}
    assert "diverged" in spoiled(taught_store, tmp_path, lambda child: None, **values)
