"""What more and more replicas cost the manager."""

import time
from pathlib import Path
from typing import Any

import psutil

from ebll_bench.speed.stores import copy_store
from ebll_bench.speed.teaching import teach_from_folder
from ebll_ros.progress import Progress
from ebll_ros.simulation.fleet import Fleet
from ebll_ros.store.store import Store

_IDLE_SECONDS = 10
_SCORING_BEGINS_SECONDS = 4
_LESSON_FRAMES = 10
_STARTED_TOGETHER = 4
COSTS = ("idle_cpu_share", "quick_version_cpu_s", "memory_mb")


def measure_scale(
    folder: Path, store: Store, values: dict[str, Any], replicas: int, progress: Progress
) -> dict[str, Any]:
    """Replica nodes with no classifier: none, a quarter, half, and all of them.

    `growth` is each cost with all, over the cost with a quarter times the ratio of their numbers.
    """
    first = len(store.open_live()[0].manifest.catalog.labels)
    values = values | {"data_folders": [str(folder)], "gate_tolerance": 1}
    rows = []
    with Fleet(folder, values, copy_store(store, folder / "fleet").path) as fleet:
        manager = psutil.Process(fleet.workstation.processes["manager"].pid)
        fleet.client.pause()
        counts = sorted({0, max(1, replicas // 4), max(1, replicas // 2), replicas})
        for index, count in enumerate(counts, first):
            _await_quiet(manager)
            before, added = _cpu(manager), count - len(fleet.robots)
            while len(fleet.robots) < count:
                progress("starting replicas", len(fleet.robots), replicas)
                for _ in range(min(_STARTED_TOGETHER, count - len(fleet.robots))):
                    fleet.add_robot(f"robot{len(fleet.robots) + 1}", ["replica"])
                _await_replicas(fleet)
            joined = _cpu(manager)
            time.sleep(_IDLE_SECONDS)
            idle = _cpu(manager)
            objects = range(index, index + 1)
            ticket = teach_from_folder(
                fleet.workstation, folder / str(index), objects, _LESSON_FRAMES
            )
            fleet.client.wait(ticket, trained=False)
            live, made = time.monotonic(), _cpu(manager)
            _await_replicas(fleet)
            rows.append(
                {
                    "replicas": count,
                    "idle_cpu_share": round((idle - joined) / _IDLE_SECONDS, 3),
                    "delivery_s": round(time.monotonic() - live, 2),
                    "quick_version_cpu_s": round(_cpu(manager) - idle, 2),
                    "of_that_after_the_commit_s": round(_cpu(manager) - made, 2),
                    "joining_cpu_s_each": round((joined - before) / max(added, 1), 2),
                    "memory_mb": round(manager.memory_info().rss / 1e6),
                    "threads": manager.num_threads(),
                }
            )
            fleet.client.cancel()
    few, many = rows[1], rows[-1]
    factor = many["replicas"] / few["replicas"]
    growth = {cost: round(many[cost] / (factor * max(few[cost], 1e-3)), 2) for cost in COSTS}
    return {"rows": rows, "growth": growth}


def _cpu(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def _await_quiet(manager: psutil.Process) -> None:
    """After each version, the manager scores its holdout again."""
    while manager.cpu_percent(_SCORING_BEGINS_SECONDS) > 30:
        pass


def _await_replicas(fleet: Fleet) -> None:
    live = Store(fleet.workstation.store).pointer().live
    for robot in fleet.robots.values():
        store = Store(robot.store)
        while not (store.exists() and store.pointer().live == live):
            robot.check()
            time.sleep(0.05)
