"""Shows a teaching job's progress, warnings and result in the terminal."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING

from ebll_ros.cli.common import err, out, progress_bars, warn
from ebll_ros.errors import EbllError
from ebll_ros.progress import Progress

if TYPE_CHECKING:
    from ebll_ros.jobs.job import Status
    from ebll_ros.nodes.client.client import Client, Ticket

_CANCEL_SECONDS = 10


def show(status: "Status", progress: Progress, total: int = 0) -> None:
    """Update the progress bar from a job's status.

    `total` is the number of frames in the job's folder or bag, or 0 for a live camera.
    """
    state = status.state.name
    if state == "COLLECTING":
        done = status.frames_seen if total else status.frames_kept
        progress("collecting frames", done, total or status.frames_wanted)
    elif state == "TRAINING":
        # A log gets a line for each new title, so only a terminal shows the time left.
        left = err.is_terminal and re.match(r"About .*? left", status.message)
        title = f"{status.method}: {status.stage}{f' ({left[0].lower()})' if left else ''}"
        progress(title, round(100 * status.progress), 100)
    elif not status.ended:
        progress(state.lower(), 0, 0)


def watcher(progress: Progress, total: int = 0) -> Callable[["Status"], None]:
    """Return a status callback that updates the progress bar and prints each warning once."""
    printed: set[str] = set()

    def watch(status: "Status") -> None:
        warn(each for each in status.warnings if each not in printed)
        printed.update(status.warnings)
        show(status, progress, total)

    return watch


def follow(client: "Client", start: Callable[[], "Ticket"], trained: bool) -> "Status":
    """Start a job on the nodes and watch it. Ctrl-C cancels it."""
    # Start on another thread, so that even after an early Ctrl-C there is a ticket to cancel.
    ticket = client.submit(start)
    try:
        with progress_bars() as progress:
            return client.wait(ticket.result(), trained=trained, watch=watcher(progress))
    except KeyboardInterrupt:
        try:
            client.cancel(ticket.result())
            err.print(client.wait(ticket.result(), timeout=_CANCEL_SECONDS).message)
        except EbllError as error:
            err.print(str(error))
        raise


def conclude(status: "Status", as_json: bool) -> None:
    """Print the job's result, or raise its error."""
    if status.error_code:
        raise EbllError(status.message)
    if as_json:
        out.print(json.dumps(asdict(status) | {"state": status.state.name}))
        return
    if status.message:
        out.print(status.message)
    if not status.ended:
        next_step = "waits for more labels" if status.state.name == "OPEN" else "goes on to train"
        out.print(f"Job {status.job_id} {next_step}.")
