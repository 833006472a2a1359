"""One replay, from the first frame to its result."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from ebll_ros.benchmarks.ros.replay import scores
from ebll_ros.benchmarks.ros.replay.cues import Cue, Playback, check, cues, fault_of
from ebll_ros.benchmarks.ros.replay.player import Player, value_of
from ebll_ros.benchmarks.ros.replay.records import Shown
from ebll_ros.benchmarks.ros.replay.result import Result
from ebll_ros.benchmarks.ros.replay.timing import costs, lesson_timing, timings
from ebll_ros.benchmarks.ros.replay.trace import Trace
from ebll_ros.benchmarks.ros.replay.usage import Meter, Sample
from ebll_ros.images.errors import Skipped, describe_skipped
from ebll_ros.nodes.client.connection import Connection, ServiceError
from ebll_ros.progress import Progress
from ebll_ros.sources.bags.reader import Bag
from ebll_ros.sources.label_messages import SOURCES
from ebll_ros.srv import GetReport

_REPORT_TRIES = 20


class Nodes(NamedTuple):
    """Running nodes, whose cost is measured if `pids` are known. `check` raises if one died."""

    ros: Connection
    pids: Mapping[str, int] = {}
    check: Callable[[], None] = lambda: None
    settle: Callable[[], None] = lambda: None


class Run(NamedTuple):
    result: Result
    trace: Trace
    samples: list[Sample]


def replay(nodes: Nodes, bag: Bag, playback: Playback, progress: Progress) -> Run:
    roles = {each.annotation.role for each in bag.labels}
    player = Player(nodes.ros, playback, bag.compressed, bool(roles), nodes.check)
    progress("waiting for the nodes", 0, 0)
    player.connect(check(bag, playback), teaches=playback.teach and "teach" in roles)
    nodes.settle()
    done = 0
    with Meter(nodes.pids) as meter:
        for cue in cues(bag, playback):
            if isinstance(cue, Cue):
                done += 1
                progress("replaying", done, bag.total * playback.repeat)
            else:
                progress(f"learning {player.trace.lessons[-1].task}", 0, 0)
            player.play(cue)
        player.finish()
    nodes.check()
    result = _result(nodes.ros, bag, playback, player.trace, meter.samples)
    return Run(result, player.trace, meter.samples)


def _result(
    ros: Connection, bag: Bag, playback: Playback, trace: Trace, samples: list[Sample]
) -> Result:
    frames, lessons = trace.frames, trace.lessons
    warnings = describe_skipped(_undecodable(bag, frames))
    tested = scores.tested(frames)
    version = (tested[-1].version if tested else None) or max(trace.models)
    model = trace.models.get(version) or trace.models[max(trace.models)]
    homes = {entry.name: entry.tasks[0] for entry in model.labels if entry.tasks}
    if not homes:
        warnings.append("Nothing is taught, so every answer is unknown.")
    rows = scores.matrix(tested, [lesson.task for lesson in lessons], homes)
    last = rows[-1].all if rows else None
    table = scores.table((frame for frame in tested if frame.version == version), homes)
    health = trace.health.get("model")
    return Result(
        source=str(bag.path),
        topic=bag.topic,
        mode="lossless" if playback.lossless else "paced",
        engine=value_of(health, "engine") if health else "",
        backbone=model.backbone,
        image_size=model.image_size,
        timing=timings(frames),
        lessons=[
            lesson_timing(lesson, [frame for frame in frames if frame.lessons >= number])
            for number, lesson in enumerate(lessons, 1)
        ],
        cost=costs(samples),
        answers=dict(Counter(frame.label for frame in frames if frame.answered).most_common()),
        final_accuracy=last.named / last.frames if last else None,
        final_best_guess_accuracy=last.guessed / last.frames if last else None,
        matrix=rows,
        conditions=_beside_the_managers(ros, version, table) if table else None,
        warnings=[*warnings, *model.warnings],
    )


def _undecodable(bag: Bag, frames: list[Shown]) -> list[Skipped]:
    """Those are not dropped frames. Decoding each during the run would have spoiled its timing."""
    silent = [frame for frame in frames if not frame.answered]
    wanted = {frame.index for frame in silent}
    records = enumerate(bag.images() if wanted else ())
    faults = {index: fault_of(record.message) for index, record in records if index in wanted}
    for frame in silent:
        frame.fault = faults[frame.index]
    return [Skipped(f"frame {i} on {bag.topic}", fault) for i, fault in faults.items() if fault]


def _beside_the_managers(
    ros: Connection, version: int, table: Mapping[scores.Key, scores.Score]
) -> scores.Comparison:
    cells = {}
    # The manager holds each answer back for a moment, in case its label is late.
    for _ in range(_REPORT_TRIES):
        time.sleep(0.5)
        with suppress(ServiceError):
            report = ros.call(GetReport, "get_report", version=version, data="test").accuracy
            cells = {
                (cell.task, cell.level.factor, cell.level.level, str(SOURCES[cell.level.source])): (
                    cell.count,
                    cell.correct,
                )
                for cell in report.cells
                if cell.count
            }
        if all(cells.get(key, (0, 0))[0] >= score.frames for key, score in table.items()):
            break
    return scores.compare(version, table, cells)
