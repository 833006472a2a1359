"""Heavy work in a process of its own, so that its memory and its failures stay there.

The child writes one JSON line per progress report and waits for a reply. A parent that holds
its reply back therefore pauses the child.
"""

import ctypes
import json
import os
import re
import select
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil

from ebll_ros.errors import EbllError
from ebll_ros.progress import Progress, silent

_PR_SET_PDEATHSIG = 1
_REPORTS = 3
_POLL_SECONDS = 0.1
# Libraries print, even as they are imported, and must not do so into the reports. The working
# folder comes off the path, since a user's own files may lie there.
_START = (
    f"import os, sys; os.dup2(1, {_REPORTS}, False); os.dup2(2, 1); "
    "sys.path[:] = filter(None, sys.path); "
    "import runpy; runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


_NO_MEMORY = "The process ran out of memory. Try a smaller batch_size."


class ChildLostError(EbllError):
    """The child was killed, crashed, hung or ran out of memory, so another attempt may succeed."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def end_with_launcher() -> None:
    """If one of our launch files started this process, send it SIGTERM once the launch has gone.

    On SIGTERM, which is how systemd and Docker stop it, `ros2 launch` exits and leaves its nodes.
    """
    launcher = os.environ.get("EBLL_LAUNCH_PID", "")
    if not launcher:
        return

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(launcher))
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, name="launcher", daemon=True).start()


def run_child(
    module: str,
    arguments: Sequence[str],
    progress: Progress = silent,
    check: Callable[[], None] = lambda: None,
    silence_limit: float = 900.0,
    must_wait: Callable[[], bool] = lambda: False,
) -> None:
    """Run `module` to its end. An exception from `progress` or `check` kills it.

    While it `must_wait`, it is suspended, even between two reports.
    """
    with _start([sys.executable, "-c", _START, module, *arguments]) as child:
        assert child.stdin and child.stdout
        try:
            heard, has_started = time.monotonic(), False
            while True:
                check()
                # Before its first report, a child would outlive a parent that is killed.
                if has_started and must_wait():
                    child.send_signal(signal.SIGSTOP)
                    while must_wait():
                        check()
                        time.sleep(_POLL_SECONDS)
                    child.send_signal(signal.SIGCONT)
                    heard = time.monotonic()
                if not select.select([child.stdout], [], [], _POLL_SECONDS)[0]:
                    if time.monotonic() - heard > silence_limit:
                        raise ChildLostError(
                            f"The process hung: no progress for {silence_limit:g} s."
                        )
                    continue
                line = child.stdout.readline()
                if not line:
                    break
                report = json.loads(line)
                if isinstance(report, str):
                    raise ChildLostError(report) if report == _NO_MEMORY else EbllError(report)
                progress(*report)
                child.stdin.write(b"\n")
                heard, has_started = time.monotonic(), True
        except BrokenPipeError:
            pass
        except BaseException:
            child.kill()
            raise
    if child.returncode == -signal.SIGKILL:
        raise ChildLostError(
            "The process was killed, which the system also does when memory runs out."
        )
    if child.returncode < 0:
        raise ChildLostError(
            f"The process was ended by a signal: {signal.strsignal(-child.returncode)}."
        )
    if child.returncode:
        raise ChildLostError(f"The process ended with status {child.returncode}.")


def _start(command: list[str]) -> "subprocess.Popen[bytes]":
    # Ctrl-C and systemd signal every process at once. Stopping is the parent's to handle, or it
    # would take the child's end for a failure, so the child inherits both signals blocked.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        return subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def child_main(work: Callable[[list[str], Progress], None]) -> None:
    """The other end of `run_child`."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    reports = os.fdopen(_REPORTS, "w", buffering=1)

    def progress(stage: str, done: int, total: int) -> None:
        print(json.dumps([stage, int(done), int(total)]), file=reports)
        sys.stdin.readline()

    try:
        progress("starting", 0, 1)
        work(sys.argv[1:], progress)
    except BrokenPipeError:
        os._exit(1)
    except Exception as error:
        print(json.dumps(_cause(error)), file=reports)
        sys.exit(1)
    # Unloading torch takes a second, and nothing is left to save.
    os._exit(0)


def _cause(error: Exception) -> str:
    if isinstance(error, EbllError):
        return str(error)
    # torch says so in a RuntimeError, and oneDNN under it only that it cannot make a primitive.
    # On a Jetson, it can come as a failed assertion in NVML.
    no_memory = "allocate memory|out of memory|could not create a primitive$|NVML_SUCCESS"
    if isinstance(error, MemoryError) or re.search(no_memory, str(error)):
        return _NO_MEMORY
    traceback.print_exc()
    return f"{type(error).__name__}: {error}"
