"""Teaches the labels that the other parts need, and times each one's first right answer."""

from itertools import cycle
from statistics import median
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray

from ebll_ros.benchmarks.ros.stopwatch import Stopwatch, TimedFrame, drawn_messages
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

FRAME_SECONDS = 1 / 30
_PATIENCE_FRAMES = 300
_COMPILE_SECONDS = 3600


def teach_labels(stack: Stack, watch: Stopwatch, count: int, progress: Progress) -> dict[str, Any]:
    """One task, from a camera at 30 Hz. A label that is never named has no time.

    Only the first label meets a classifier that has yet to choose its engine.
    """
    client, waits = stack.client, []
    frames = LessonSettings.pick(stack.parameters).frames
    for index in range(count):
        progress("teaching", index, count)
        name, images = object_name(index), drawn_messages(index, 2 * frames)
        watch.await_subscribers(1)
        more = index < count - 1
        ticket = client.teach(name, task="first", method="frozen", more_labels_follow=more)
        watch.await_subscribers(2)
        waits.append(_first_right_answer(stack, watch, ticket, name, images))
        client.wait(ticket)
        await_engine(stack)
    first, *later = (None if wait is None else round(wait / FRAME_SECONDS, 1) for wait in waits)
    known = [wait for wait in later if wait is not None]
    return {
        "seconds": [None if wait is None else round(wait, 3) for wait in waits],
        "new_store_frame_times": first,
        "median_frame_times": median(known) if known else None,
        "worst_frame_times": max(known) if known == later else None,
    }


def _first_right_answer(
    stack: Stack, watch: Stopwatch, ticket: Ticket, name: str, images: list[Any]
) -> float | None:
    sent_frames: list[TimedFrame] = []
    for frame in watch.run_camera(cycle(images), FRAME_SECONDS):
        sent_frames.append(frame)
        status = stack.client.status(ticket)
        if not status or status.request < ticket.request or status.state == State.COLLECTING:
            continue
        # If the learner missed frames, its last was later than this, and the figure is too high.
        last = min(status.frames_seen, len(sent_frames)) - 1
        for each in sent_frames[last + 1 :]:
            if each.seconds and each.label == name:
                return each.sent + each.seconds - sent_frames[last].sent
        if status.error_code or len(sent_frames) > last + _PATIENCE_FRAMES:
            break
    return None


def await_engine(stack: Stack) -> str:
    """Wait until the classifier has made its choice for the live network, and name it."""
    store, settings = Store(stack.store), EngineSettings.pick(stack.parameters)
    if plans_for(settings) == [PLAIN]:
        return str(PLAIN)
    path, ros, health = (
        choice_file(store, store.open_live()[0].model, settings),
        stack.client.ros,
        {},
    )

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
