"""Teaches running nodes through their topics and services, and scores their answers."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from ebll_ros.evaluation.box_metrics import NamedBox
from ebll_ros.images.drawn import draw_background, object_name
from ebll_ros.images.drawn_rooms import Room
from ebll_ros.images.errors import ImageError, Skipped
from ebll_ros.images.frame import Annotation, Rgb
from ebll_ros.jobs.job import State, Status
from ebll_ros.nodes.client.client import Ticket
from ebll_ros.simulation.camera import SimulatedCamera
from ebll_ros.simulation.score import Score
from ebll_ros.simulation.stack import Stack
from ebll_ros.sources.folders.curriculum import TaskPhotos
from ebll_ros.sources.folders.photos import Photo, read_photo

DRAWN_TASKS = {"shapes": (0, 1), "triangle": (2,), "more shapes": (3, 4)}
_STRANGERS = range(5, 12)
_TEST_VIEWS = 20
_CLUTTERED_ROOMS = 8
_FRAMES_A_ROOM = 24
"""The search is spread over the frames of about a second."""
_FRAME_SECONDS = 1 / 15


class TaskResult(NamedTuple):
    """How the job that taught a task ended, and the scores after it, by task or by object."""

    status: Status
    seconds: float
    scores: dict[str, Score]


def failed_checks(results: Sequence[TaskResult], labels: int | None) -> list[str]:
    """A sentence for each thing that was not learned, or was forgotten later.

    `labels` is the number of labels in a set of photos, and None for drawn objects. Drawn objects
    are easy, so they must be named. Photos may be hard: their best guesses must clearly beat
    chance, and keep at least half of their first accuracy.
    """
    faults = []
    first: dict[str, float] = {}
    for status, _, scores in results:
        for name, score in scores.items():
            if labels is None:
                share = score.named / score.frames
                least = 0.8
            else:
                share = score.guessed / score.frames
                above_chance = min(2 / labels, 0.6)
                least = max(above_chance, first.get(name, 0) / 2)
            if share < least:
                verb = "kept" if name in first else "learned"
                faults.append(f"After {status.task!r}, {name!r} was not {verb}: {share:.0%} right.")
            first.setdefault(name, share)
    return faults


class Demo:
    """Waits for each frame's answer before it sends the next, and fails if none comes."""

    def __init__(self, stack: Stack, watch: Callable[[Status], None]) -> None:
        self._stack = stack
        self._client = stack.client
        self._watch = watch
        self._camera = SimulatedCamera(stack.client.ros)
        self._camera.connect()
        self._rng = np.random.default_rng(0)
        self._taught: list[int] = []
        self.frames = 0
        self.skipped: dict[str, Skipped] = {}

    def with_drawn_objects(self) -> Iterator[TaskResult]:
        """One service call for each object, in one room. They are tested in other rooms."""
        home = Room(0)
        rng = self._rng
        for task, objects in DRAWN_TASKS.items():
            start = time.monotonic()
            for index in objects:
                more = index != objects[-1]
                ticket = self._client.teach(object_name(index), task=task, more_labels_follow=more)
                views = (home.holding(i, rng).pixels for i in repeat(index))
                status = self._show_until_done(ticket, views)
            self._taught += objects
            seconds = time.monotonic() - start
            shown = (
                (object_name(i), object_name(i), Room(1 + view).holding(i, rng).pixels)
                for i in self._taught
                for view in range(_TEST_VIEWS)
            )
            yield TaskResult(status, seconds, self._score(shown))

    def among_others(self) -> Iterator[tuple[list[NamedBox], list[NamedBox]]]:
        """Three taught objects and three strangers across new rooms: the boxes, and the truth."""
        for view in range(_CLUTTERED_ROOMS):
            taught = self._rng.choice(self._taught, 3, replace=False).tolist()
            strangers = self._rng.choice(_STRANGERS, 3, replace=False).tolist()
            seen = Room(100 + view).far_away([*taught, *strangers], self._rng)
            for _ in range(_FRAMES_A_ROOM):
                due = time.monotonic() + _FRAME_SECONDS
                found = self._camera.find(seen.pixels)
                self.frames += 1
                time.sleep(max(0, due - time.monotonic()))
            truth = list(zip(map(object_name, taught), seen.boxes, strict=False))
            yield [(each.label, each.region) for each in found], truth

    def with_photos(self, stages: Sequence[TaskPhotos]) -> Iterator[TaskResult]:
        """One service call for each task. The label topic says what each photo shows."""
        camera = self._camera
        taught = set()
        for stage in stages:
            start = time.monotonic()
            camera.say(Annotation(role="ignore"))
            camera.await_subscribers(1)
            ticket = self._client.teach(task=stage.task)
            camera.await_subscribers(2)
            for annotation, pixels in self._read(stage.teach):
                camera.say(annotation)
                camera.show(pixels)
                self.frames += 1
                if status := self._client.status(ticket):
                    self._watch(status)
            camera.say(Annotation(task=stage.task, role="end_of_task"))
            status = self._show_until_done(ticket, repeat(draw_background(self._rng)))
            taught.add(stage.task)
            seconds = time.monotonic() - start
            photos = self._read(each for each in stage.test if each.annotation.task in taught)
            shown = ((annotation.task, annotation.label, pixels) for annotation, pixels in photos)
            yield TaskResult(status, seconds, self._score(shown))

    def _show_until_done(self, ticket: Ticket, views: Iterator[Rgb]) -> Status:
        """Keep the camera running until the job has ended, or waits for the next label."""
        while True:
            due = time.monotonic() + _FRAME_SECONDS
            self._stack.check()
            self._camera.show(next(views))
            self.frames += 1
            if status := self._client.status(ticket):
                self._watch(status)
                if status.ended or (status.state, status.request) == (State.OPEN, ticket.request):
                    return self._client.wait(ticket)
            time.sleep(max(0, due - time.monotonic()))

    def _score(self, shown: Iterable[tuple[str, str, Rgb]]) -> dict[str, Score]:
        scores: dict[str, Score] = {}
        for group, label, pixels in shown:
            seen = self._camera.show(pixels)
            self.frames += 1
            scores.setdefault(group, Score()).add(label, seen.label, seen.guess)
        return scores

    def _read(self, photos: Iterable[Photo]) -> Iterator[tuple[Annotation, Rgb]]:
        for path, annotation in photos:
            try:
                yield annotation, read_photo(path)
            except ImageError as error:
                self.skipped[str(path)] = Skipped(str(path), str(error))
