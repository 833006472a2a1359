"""Lessons from different robots, while links are cut and processes are killed at random."""

import random
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ebll_bench.fleet.camera import CameraProcess
from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import object_name
from ebll_ros.jobs.job import Status
from ebll_ros.nodes.client.replies import Ticket
from ebll_ros.progress import Progress
from ebll_ros.simulation.fleet import Fleet
from ebll_ros.simulation.processes import REPEATABLE_ENGINE
from ebll_ros.store.spool import spools
from ebll_ros.store.store import Store

_FAULTS = ("link", "link", "link", "replica", "classifier", "learner", "manager")
_TEACHING_PERIOD = 1 / 15
_IDLE_PERIOD = 1.0
_LATEST_FAULT_SECONDS = 4
_LONGEST_CUT_SECONDS = 40
_ATTEMPTS = 3
_LESSON_SECONDS = 120
_TRAINING_SECONDS = 600
_AGREEMENT_SECONDS = 180
_TEST_ROOM = 99


class FaultyFleet:
    """Each attempt at a lesson meets one fault, half of the time on the robot that teaches."""

    def __init__(self, fleet: Fleet, cameras: dict[str, CameraProcess], seed: int) -> None:
        self._fleet = fleet
        self._cameras = cameras
        self._random = random.Random(seed)
        self._due: list[tuple[float, Callable[[], None]]] = []
        self.faults: Counter[str] = Counter()
        self.failures: list[str] = []

    def teach(self, index: int) -> bool:
        """Says whether a job reported the lesson's quick version live."""
        fleet = self._fleet
        for _ in range(_ATTEMPTS):
            robot = self._random.choice(sorted(self.wait(fleet.entries, "a robot in contact")))
            self._cameras[robot].show(index, _TEACHING_PERIOD)
            try:
                ticket = fleet.client.teach(object_name(index), robot=robot)
                self._inject_fault(robot)
                status = self.wait(partial(self._outcome, ticket), "a lesson", _LESSON_SECONDS)
                if status.quick_version:
                    return True
                self.failures.append(status.message)
            except EbllError as error:
                self.failures.append(str(error))
                time.sleep(1)
            finally:
                self._cameras[robot].show(index, _IDLE_PERIOD)
        return False

    def wait(self, found: Callable[[], Any], what: str, seconds: float = _LESSON_SECONDS) -> Any:
        """Meanwhile, the faults begin and end when they are due."""
        deadline = time.monotonic() + seconds
        while True:
            self._fleet.check()
            value = found()
            if value:
                return value
            if time.monotonic() > deadline:
                raise EbllError(f"Waited {seconds:g} s for {what}.")
            self._due.sort(key=lambda each: each[0])
            if self._due and self._due[0][0] <= time.monotonic():
                self._due.pop(0)[1]()
            time.sleep(0.02)

    def heal(self) -> None:
        self.wait(lambda: not self._due, "the last fault to end")

    def _outcome(self, ticket: Ticket) -> Status | None:
        status = self._fleet.client.status(ticket)
        return status if status and (status.quick_version or status.ended) else None

    def _inject_fault(self, teaching: str) -> None:
        pick = self._random
        robots = self._fleet.robots
        kind = pick.choice(_FAULTS)
        start = time.monotonic() + pick.uniform(0, _LATEST_FAULT_SECONDS)
        robot = robots[pick.choice([teaching, pick.choice(sorted(robots))])]
        self.faults[kind] += 1
        if kind == "link":
            end = start + _LONGEST_CUT_SECONDS * pick.random() ** 2
            self._due.append((start, partial(robot.set_link, up=False)))
            self._due.append((end, partial(robot.set_link, up=True)))
        else:
            machine = self._fleet.workstation if kind in ("learner", "manager") else robot

            def restart() -> None:
                machine.stop(kind, how=signal.SIGKILL)
                machine.spawn(kind)

            self._due.append((start, restart))


def measure_faults(
    folder: Path, values: dict[str, Any], robots: int, lessons: int, progress: Progress
) -> dict[str, Any]:
    with ExitStack() as undo:
        # Every robot computes the same numbers, so that any difference is the fleet's fault.
        fleet = undo.enter_context(Fleet(folder, REPEATABLE_ENGINE | values))
        cameras = {}
        for room in range(robots):
            robot = fleet.add_robot(f"robot{room + 1}")
            cameras[robot.name] = undo.enter_context(closing(CameraProcess(robot, room)))
        fleet.until(lambda: len(fleet.agreeing()) == robots, "the robots to join")
        faulty = FaultyFleet(fleet, cameras, int(values.get("seed", 0)))
        live = []
        for index in range(lessons):
            progress("teaching under faults", index, lessons)
            if faulty.teach(index):
                live.append(index)
        progress("finishing the trainings", 0, 0)
        faulty.heal()
        store = Store(fleet.workstation.store)
        faulty.wait(lambda: not any(spools(store)), "the trainings", lessons * _TRAINING_SECONDS)
        with suppress(EbllError):
            faulty.wait(
                lambda: (
                    fleet.client.model().version == store.pointer().live
                    and len(fleet.agreeing()) == robots
                ),
                "the robots to agree",
                _AGREEMENT_SECONDS,
            )
        shown = 3 * list(range(lessons))
        names = [object_name(index) for index in live]
        answers = {
            name: tuple(cameras[name].answers(shown, _TEST_ROOM)) for name in fleet.agreeing()
        }
        usual, count = Counter(answers.values()).most_common(1)[0] if answers else ((), 0)
        known = [_labels(store), *(_labels(Store(each.store)) for each in fleet.robots.values())]
        return {
            "robots_in_agreement": count,
            "version": store.pointer().live,
            "lessons": lessons,
            "lessons_reported_live": len(live),
            "lessons_lost": sum(any(name not in each for each in known) for name in names),
            "faults": dict(faulty.faults),
            "failed_attempts": faulty.failures,
            "views_compared": len(shown),
            "views_named_rightly": sum(
                label == object_name(index) for label, index in zip(usual, shown, strict=False)
            ),
        }


def _labels(store: Store) -> set[str]:
    return set(store.open_live()[0].manifest.catalog.labels.values())
