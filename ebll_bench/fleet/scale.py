"""What more and more replicas cost the manager."""

import time
from pathlib import Path
from typing import Any

from ebll_bench.fleet.idle import await_idle
from ebll_bench.lessons import teach_from_folder
from ebll_bench.stores import copy_store
from ebll_bench.usage import usage_of
from ebll_ros.progress import Progress
from ebll_ros.simulation.fleet import Fleet
from ebll_ros.store.store import Store

_IDLE_SECONDS = 10
_SCORING_BEGINS_SECONDS = 4
_IDLE_PERCENT = 30
"""Of a core. Many replicas keep even an idle manager somewhat busy."""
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
        manager = fleet.workstation.pids["manager"]
        fleet.client.pause()
        counts = sorted({0, max(1, replicas // 4), max(1, replicas // 2), replicas})
        for index, count in enumerate(counts, first):
            await_idle(
                fleet.workstation, seconds=_SCORING_BEGINS_SECONDS, cpu_percent=_IDLE_PERCENT
            )
            before = usage_of(manager).cpu
            added = count - len(fleet.robots)
            while len(fleet.robots) < count:
                progress("starting replicas", len(fleet.robots), replicas)
                for _ in range(min(_STARTED_TOGETHER, count - len(fleet.robots))):
                    fleet.add_robot(f"robot{len(fleet.robots) + 1}", ["replica"])
                _await_replicas(fleet)
            joined = usage_of(manager).cpu
            time.sleep(_IDLE_SECONDS)
            idle = usage_of(manager).cpu
            objects = range(index, index + 1)
            ticket = teach_from_folder(fleet.client, folder / str(index), objects, _LESSON_FRAMES)
            fleet.client.wait(ticket, trained=False)
            live = time.monotonic()
            made = usage_of(manager).cpu
            _await_replicas(fleet)
            delivered = usage_of(manager)
            rows.append(
                {
                    "replicas": count,
                    "idle_cpu_share": round((idle - joined) / _IDLE_SECONDS, 3),
                    "delivery_s": round(time.monotonic() - live, 2),
                    "quick_version_cpu_s": round(delivered.cpu - idle, 2),
                    "of_that_after_the_commit_s": round(delivered.cpu - made, 2),
                    "joining_cpu_s_each": round((joined - before) / max(added, 1), 2),
                    "memory_mb": round(delivered.memory_mb),
                    "threads": delivered.threads,
                }
            )
            fleet.client.cancel()
    few, many = rows[1], rows[-1]
    factor = many["replicas"] / few["replicas"]
    growth = {cost: round(many[cost] / (factor * max(few[cost], 1e-3)), 2) for cost in COSTS}
    return {"rows": rows, "growth": growth}


def _await_replicas(fleet: Fleet) -> None:
    live = Store(fleet.workstation.store).pointer().live
    for robot in fleet.robots.values():
        store = Store(robot.store)
        while not (store.exists() and store.pointer().live == live):
            robot.check()
            time.sleep(0.05)
