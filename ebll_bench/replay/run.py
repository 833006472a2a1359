"""One replay, from the first frame to its result."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ebll_bench.replay import scores
from ebll_bench.replay.refusals import GateSummary, VersionLog
from ebll_bench.replay.result import ReplayResult
from ebll_bench.replay.timing import costs, lesson_timing, timings
from ebll_bench.usage import UsageMeter, UsageSample
from ebll_ros.images.errors import Skipped, describe_skipped
from ebll_ros.nodes.client.connection import Connection, ServiceError
from ebll_ros.progress import Progress
from ebll_ros.simulation.replay.playback import (
    BagFrame,
    Playback,
    check_bag,
    decoding_error,
    events,
)
from ebll_ros.simulation.replay.player import Player, value_of
from ebll_ros.simulation.replay.records import SentFrame
from ebll_ros.simulation.replay.trace import Trace
from ebll_ros.simulation.score import Score
from ebll_ros.sources.bags.reader import Bag
from ebll_ros.sources.label_messages import SOURCES
from ebll_ros.srv import GetReport

_REPORT_TRIES = 20


class RunningNodes(NamedTuple):
    """Running nodes. Their CPU and memory are measured if their `pids` are known.

    `check` raises if one has exited. `await_engine` returns once the classifier has its engine.
    """

    ros: Connection
    pids: Mapping[str, int] = {}
    check: Callable[[], None] = lambda: None
    await_engine: Callable[[], None] = lambda: None


class ReplayRun(NamedTuple):
    result: ReplayResult
    trace: Trace
    samples: list[UsageSample]


def replay(nodes: RunningNodes, bag: Bag, playback: Playback, progress: Progress) -> ReplayRun:
    roles = {each.annotation.role for each in bag.labels}
    player = Player(nodes.ros, playback, bag.compressed, bool(roles), nodes.check)
    progress("waiting for the nodes", 0, 0)
    player.connect(check_bag(bag, playback), teaches=playback.teach and "teach" in roles)
    nodes.await_engine()
    versions = VersionLog(nodes.ros)
    done = 0
    after_lesson = False
    with UsageMeter(nodes.pids) as meter:
        for event in events(bag, playback):
            if isinstance(event, BagFrame):
                if after_lesson and playback.lossless and event.annotation.role == "test":
                    # So that one engine answers all of the test frames.
                    nodes.await_engine()
                done += 1
                progress("replaying", done, bag.total * playback.repeat)
            else:
                progress(f"learning {player.trace.lessons[-1].task}", 0, 0)
            player.play(event)
            after_lesson = not isinstance(event, BagFrame)
            # The call takes time, which a replay that plays on through its lessons does not have.
            if after_lesson and (playback.wait or playback.lossless):
                versions.update()
        player.finish()
    nodes.check()
    versions.update()
    gate = versions.summary({lesson.job.method for lesson in player.trace.lessons})
    result = _result(nodes.ros, bag, playback, player.trace, meter.samples, gate)
    return ReplayRun(result, player.trace, meter.samples)


def _result(
    ros: Connection,
    bag: Bag,
    playback: Playback,
    trace: Trace,
    samples: list[UsageSample],
    gate: GateSummary,
) -> ReplayResult:
    frames = trace.frames
    lessons = trace.lessons
    warnings = describe_skipped(_undecodable(bag, playback, frames))
    tested = scores.tested(frames)
    version = (tested[-1].version if tested else None) or max(trace.models)
    model = trace.models.get(version) or trace.models[max(trace.models)]
    first_tasks = {entry.name: entry.tasks[0] for entry in model.labels if entry.tasks}
    if not first_tasks:
        warnings.append("Nothing is taught, so every answer is unknown.")
    rows = scores.matrix(tested, [lesson.task for lesson in lessons], first_tasks)
    last = rows[-1].all if rows else None
    table = scores.table((frame for frame in tested if frame.version == version), first_tasks)
    health = trace.health.get("model")
    return ReplayResult(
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
        untaught=scores.untaught(frames),
        gate=gate,
        matrix=rows,
        conditions=_compare_with_manager(ros, version, table) if table else None,
        warnings=[*warnings, *model.warnings],
    )


def _undecodable(bag: Bag, playback: Playback, frames: list[SentFrame]) -> list[Skipped]:
    """Find the unanswered frames that cannot be decoded, so that they do not count as dropped.

    This is done afterwards, because decoding during the run would have disturbed its timing.
    """
    silent = [frame for frame in frames if not frame.answered]
    wanted = {frame.index for frame in silent}
    records = enumerate(bag.images() if wanted else ())
    faults = {
        index: decoding_error(record.message, playback)
        for index, record in records
        if index in wanted
    }
    for frame in silent:
        frame.error = faults[frame.index]
    return [Skipped(f"frame {i} on {bag.topic}", fault) for i, fault in faults.items() if fault]


def _compare_with_manager(
    ros: Connection, version: int, table: Mapping[scores.Key, Score]
) -> scores.Comparison:
    cells = {}
    # The manager holds each answer back for a moment, in case its label is late.
    for _ in range(_REPORT_TRIES):
        time.sleep(0.5)
        with suppress(ServiceError):
            report = ros.call(GetReport, "get_report", version=version, data="test").accuracy
            cells = {_key(each): (each.count, each.correct) for each in report.cells if each.count}
        if all(cells.get(key, (0, 0))[0] >= score.frames for key, score in table.items()):
            break
    return scores.compare(version, table, cells)


def _key(cell: Any) -> scores.Key:
    """Of an `AccuracyCell` message."""
    return cell.task, cell.level.factor, cell.level.level, str(SOURCES[cell.level.source])
