"""How much of the CPU background work gets while the rest of the robot wants it too."""

import ctypes
import math
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from ebll_ros.child import usable_cores

_WEIGHT_PER_NICE = 1.25
"""Linux gives a thread this much less CPU for each step of niceness."""
_BACKGROUND_NICENESS = 5
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def niceness_for(share: float, competitors: float) -> int:
    """The highest niceness at which a thread gets `share` of a core beside these normal ones.

    Only a privileged process may go below 0, so the most to be had is an equal part.
    """
    if share >= 1 / (competitors + 1):
        return 0
    weight = competitors * share / (1 - share)
    return min(19, math.floor(-math.log(weight, _WEIGHT_PER_NICE)))


def take_share(share: float) -> None:
    """Run with `share` of a busy core, and be the first to go when memory runs out.

    With 0, the process gets only the time that nothing else wants.
    """
    # Priority is each thread's own, and NumPy's threads started before it was lowered.
    threadpool_limits(1)
    if share:
        os.nice(niceness_for(share, max(1, os.getloadavg()[0] / usable_cores())))
    else:
        os.nice(19)
    if sys.platform == "linux":
        # A batch thread never preempts another when it wakes. An idle one also gives way at once.
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH if share else os.SCHED_IDLE, os.sched_param(0))
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")


def lower_thread_priority() -> None:
    """For background work in a node. It cannot be undone, so the thread must do nothing else."""
    # Elsewhere, this would lower the whole process.
    if sys.platform == "linux":
        with suppress(PermissionError):  # It is lower already.
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _BACKGROUND_NICENESS)


def reuse_freed_memory() -> None:
    """Have glibc keep large freed blocks, or each training step would page its tensors in anew."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 2**28)
        mallopt(_M_TRIM_THRESHOLD, 2**29)
