"""The time to a new object's first right answer, with 100 labels and another lesson training."""

from pathlib import Path
from statistics import median
from typing import Any

from ebll_bench.lessons import teach_from_folder
from ebll_bench.speed.teaching import await_engine, teach_from_camera
from ebll_bench.stopwatch import Stopwatch, drawn_messages
from ebll_bench.stores import add_drawn_objects, copy_store
from ebll_ros.errors import EbllError
from ebll_ros.jobs.job import State
from ebll_ros.nodes.client.client import Ticket
from ebll_ros.progress import Progress
from ebll_ros.simulation.stack import Stack
from ebll_ros.store.store import Store

_LABELS = 100
_BACKGROUND_FRAMES = 60
# So that the other lesson is still training when the last object has been taught.
_ENDLESS_TRAINING = {"epochs": 1000, "network_update": "always"}
_TRAINING_START_SECONDS = 900


def measure_busy_teaching(
    store: Store,
    values: dict[str, Any],
    objects: int,
    large_buffers: bool,
    scratch: Path,
    progress: Progress,
) -> dict[str, Any]:
    """Fill a copy of `store`, which knows the first drawn objects. Then teach `objects` more."""
    progress(f"filling a store with {_LABELS} labels", 0, 0)
    store = copy_store(store, scratch / "hundred")
    known = len(store.open_live()[0].manifest.catalog.labels)
    add_drawn_objects(store, range(known, _LABELS), values)
    with Stack(store.path, values | _ENDLESS_TRAINING, large_buffers=large_buffers) as stack:
        watch = Stopwatch(stack.client.ros, stack.check)
        images = drawn_messages(0, 20)
        watch.connect(images[0])
        await_engine(stack)

        progress("starting another lesson's training", 0, 0)
        background = range(_LABELS, _LABELS + 1)
        folder = scratch / "other lesson"
        other = teach_from_folder(stack.client, folder, background, _BACKGROUND_FRAMES)
        ready = "the other lesson to train"
        stack.client.ros.until(lambda: _has_begun(stack, other), _TRAINING_START_SECONDS, ready)
        seconds = []
        for done in range(objects):
            progress("teaching while it trains", done, objects)
            seconds.append(teach_from_camera(stack, watch, background.stop + done)[1])
        status = stack.client.status(other)
        stack.client.cancel()
    named = [each for each in seconds if each is not None]
    return {
        "labels": _LABELS,
        "seconds": seconds,
        "median_s": round(median(named), 3) if named else None,
        "worst_s": max(named) if named == seconds else None,
        "training_throughout": bool(status and status.state == State.TRAINING),
    }


def _has_begun(stack: Stack, ticket: Ticket) -> bool:
    """Whether the job's training process has loaded its libraries, or has even finished."""
    stack.check()
    status = stack.client.status(ticket)
    if not status:
        return False
    if status.error_code:
        raise EbllError(f"The lesson that should train meanwhile failed. {status.message}")
    return status.ended or (status.state == State.TRAINING and status.stage != "starting")
