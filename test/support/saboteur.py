"""A script that interrupts a commit on copies of a toy store, and prints how each run ended.

    saboteur.py STORE JOB METHOD FAULT COPIES

With FAULT `kill` or `full`, the process is killed or the disk is full at the first write, then at
the second, and so on until a commit gets through. If FAULT is a number, the process is killed that
many times at random moments. Each run is a fork, which saves importing everything again.
I/O errors need no process of their own: see failing_disk.py.
"""

import errno
import itertools
import os
import random
import shutil
import signal
import sys
import time

from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.store.files import StoreError
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer


def commit(path, job, method):
    registry = ModelRegistry(Writer(Store(path)), {"keep_versions": 2})
    registry.submit(job, method)
    registry.tidy()


def fail_at(step, fault):
    steps, fsync = itertools.count(1), os.fsync

    def hook(event, arguments):
        opens = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (opens or event in ("os.rename", "os.remove", "os.mkdir", "fsync")) and next(
            steps
        ) == step:
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sys.addaudithook(hook)
    os.fsync = lambda file: (sys.audit("fsync"), fsync(file))
    return lambda: next(steps) > step


def trial(name, step=0, kill_after=None):
    path = shutil.copytree(source, f"{copies}/{name}")
    if child := os.fork():
        if kill_after is not None:
            time.sleep(kill_after)
            os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        ending = {0: "whole", 2: "refused", 3: "survived", -9: "killed"}.get(status, "crashed")
        print(ending, path, flush=True)
        return ending
    was_hit = fail_at(step, fault) if step else lambda: False
    try:
        commit(path, job, method)
    except StoreError as error:
        os._exit(2 if "No space left on device" in str(error) else 1)
    os._exit(3 if was_hit() else 0)


if __name__ == "__main__":
    source, job, method, fault, copies = sys.argv[1:]
    __import__("ebll_ros.engines.onnxruntime_engine")
    if fault.isdigit():
        began = time.monotonic()
        trial("timed")
        span, rng, names, kills = time.monotonic() - began, random.Random(0), itertools.count(), 0
        while kills < int(fault):
            kills += trial(next(names), kill_after=rng.uniform(0, span)) == "killed"
    else:
        for step in itertools.count(1):
            if trial(step, step) == "whole":
                break
