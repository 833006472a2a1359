"""Teaches drawn objects from a 30 Hz camera, and times each one's first right answer."""

from itertools import cycle
from statistics import median
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray

from ebll_bench.stopwatch import (
    CAMERA_PERIOD,
    Stopwatch,
    TimedFrame,
    drawn_messages,
    seconds_until_named,
)
from ebll_ros.engines.autotune.choice import choice_file, read_choice
from ebll_ros.engines.plans import PLAIN, plans_for
from ebll_ros.images.drawn import object_name
from ebll_ros.jobs.job import State
from ebll_ros.nodes.client.client import Ticket
from ebll_ros.progress import Progress
from ebll_ros.settings.lessons import LessonSettings
from ebll_ros.settings.serving import EngineSettings
from ebll_ros.simulation.stack import Stack
from ebll_ros.store.store import Store

_GIVE_UP_AFTER_FRAMES = 300
_COMPILE_SECONDS = 3600


def teach_labels(stack: Stack, watch: Stopwatch, count: int, progress: Progress) -> dict[str, Any]:
    """Teach a new store one task. Times are None for a label that is never named.

    Only the first label meets a classifier that has yet to choose its engine. A frame time here
    is the camera's.
    """
    waits = []
    for index in range(count):
        progress("teaching", index, count)
        options = {"task": "first", "more_labels_follow": index < count - 1}
        ticket, wait = teach_from_camera(stack, watch, index, **options)
        waits.append(wait)
        stack.client.wait(ticket)
        await_engine(stack)
    frame_times = [None if wait is None else round(wait / CAMERA_PERIOD, 1) for wait in waits]
    first, *later = frame_times
    known = [wait for wait in later if wait is not None]
    return {
        "seconds": waits,
        "new_store_frame_times": first,
        "median_frame_times": median(known) if known else None,
        "worst_frame_times": max(known) if known == later else None,
    }


def teach_from_camera(
    stack: Stack, watch: Stopwatch, index: int, **options: Any
) -> tuple[Ticket, float | None]:
    """Also returns the seconds from the last teaching frame to the first right answer, if any."""
    name = object_name(index)
    images = drawn_messages(index, 2 * LessonSettings.pick(stack.parameters).frames)
    watch.await_subscribers(1)
    ticket = stack.client.teach(name, **options)
    watch.await_subscribers(2)
    frames: list[TimedFrame] = []
    for frame in watch.run_camera(cycle(images), CAMERA_PERIOD):
        frames.append(frame)
        status = stack.client.status(ticket)
        if not status or status.request < ticket.request or status.state == State.COLLECTING:
            continue
        # If the learner missed frames, its last was later than this, and the figure is too high.
        last = min(status.frames_seen, len(frames)) - 1
        seconds = seconds_until_named(frames, name, frames[last].sent)
        if seconds is not None:
            return ticket, seconds
        if status.error_code or len(frames) > last + _GIVE_UP_AFTER_FRAMES:
            break
    return ticket, None


def await_engine(stack: Stack) -> str:
    """Wait until the classifier serves with the engine that it has chosen, and return its name."""
    store = Store(stack.store)
    settings = EngineSettings.pick(stack.parameters)
    if plans_for(settings) == [PLAIN]:
        return str(PLAIN)
    path = choice_file(store, store.open_live()[0].model, settings)
    ros = stack.client.ros
    health = {}

    def listen(message: Any) -> None:
        health.update({pair.key: pair.value for each in message.status for pair in each.values})

    def chosen() -> str | None:
        stack.check()
        choice = read_choice(path)
        name = str(choice.winner.plan if choice and choice.winner else PLAIN)
        return name if choice and health.get("engine") == name else None

    subscription = ros.subscribe(DiagnosticArray, "/diagnostics", listen, 10)
    name = ros.until(chosen, _COMPILE_SECONDS, "the classifier to choose its engine")
    ros.node.call_soon(lambda: ros.node.destroy_subscription(subscription)).result()
    return name
