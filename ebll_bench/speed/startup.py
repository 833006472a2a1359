"""The time from launching the three nodes to the first answer, on a store that exists."""

import time
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

from ebll_bench.speed.teaching import teach_from_folder
from ebll_bench.stopwatch import CAMERA_PERIOD, Stopwatch, drawn_messages
from ebll_ros.errors import EbllError
from ebll_ros.msg import Recognition
from ebll_ros.progress import Progress
from ebll_ros.settings.nodes import NODE_SETTINGS
from ebll_ros.simulation.stack import Stack

_TIMEOUT_SECONDS = 600
_LESSON_FRAMES = 60


def seconds_to_first_answer(
    store: Path, values: dict[str, Any], large_buffers: bool = True, checkout: Path | None = None
) -> float:
    """Launch the nodes before a running camera, and wait for an answer from a loaded model.

    With `checkout`, the nodes are those of that copy of the repository.
    """
    answered: list[float] = []

    def on_answer(message: Any) -> None:
        # Until its model is loaded, the classifier answers with version 0 and no guess.
        if message.version:
            answered.append(time.perf_counter())

    with Stack(store, values, [], large_buffers, checkout) as stack:
        watch, images = Stopwatch(stack.client.ros, stack.check), drawn_messages(0, 5)
        stack.client.ros.subscribe(Recognition, "recognition", on_answer, 10)
        start = time.perf_counter()
        stack.spawn(*NODE_SETTINGS)
        for frame in watch.run_camera(cycle(images), CAMERA_PERIOD):
            if answered:
                return round(answered[0] - start, 3)
            if frame.sent - start > _TIMEOUT_SECONDS:
                break
    raise EbllError(f"The classifier gave no answer within {_TIMEOUT_SECONDS} s of its launch.")


def measure_startup(
    store: Path,
    values: dict[str, Any],
    launches: int,
    large_buffers: bool,
    checkout: Path | None,
    scratch: Path,
    progress: Progress,
) -> dict[str, Any]:
    """With `checkout`, its nodes take turns with ours, on a store that they have made.

    The ratio is of the fastest launches. On loopback, Fast DDS misses a running camera in about
    half of all launches, with any node, and finds it at its next announcement, up to 3 s later.
    """
    stores: dict[Path | None, Path] = {None: store}
    if checkout:
        progress("teaching the other checkout's nodes", 0, 0)
        stores[checkout] = _store_made_by(checkout, values, large_buffers, scratch)
    seconds: dict[Path | None, list[float]] = {each: [] for each in stores}
    for done in range(launches):
        progress("launching the nodes", done, launches)
        for each, path in stores.items():
            seconds[each].append(seconds_to_first_answer(path, values, large_buffers, each))
    figures: dict[Path | None, dict[str, Any]] = {
        each: {"seconds": times, "median_s": round(median(times), 3), "fastest_s": min(times)}
        for each, times in seconds.items()
    }
    result = figures[None]
    if checkout:
        result["other"] = {"checkout": str(checkout), **figures[checkout]}
        result["ratio_to_other"] = round(result["fastest_s"] / result["other"]["fastest_s"], 2)
    return result


def _store_made_by(
    checkout: Path, values: dict[str, Any], large_buffers: bool, scratch: Path
) -> Path:
    """Two objects, and a chosen engine. Another release may not be able to read our store."""
    path = scratch / "other store"
    with Stack(
        path, values | {"method": "frozen"}, NODE_SETTINGS, large_buffers, checkout
    ) as stack:
        stack.client.wait(
            teach_from_folder(stack, scratch / "two objects", range(2), _LESSON_FRAMES)
        )
        stack.await_engine_trials()
    return path
