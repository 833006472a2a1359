"""Frame rates, drops, latencies and CPU use, from the records of a replay."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pydantic import BaseModel

from ebll_bench.usage import UsageSample
from ebll_ros.jobs.job import State
from ebll_ros.simulation.replay.records import LessonRecord, Phase, SentFrame


class Timing(BaseModel):
    """Latency runs from publishing a frame to receiving its classification. None without frames."""

    frames: int
    answered: int
    dropped: int
    seconds: float
    sent_hz: float | None
    rate_hz: float | None
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None
    max_ms: float | None


class LessonTiming(BaseModel):
    """How a lesson went. Its times are in seconds since its first frame."""

    task: str
    method: str
    state: str
    message: str
    warnings: list[str]
    frames: int
    frames_seen: int
    frames_kept: int
    quick_version: int
    trained_version: int
    last_frame_s: float
    first_right_answer_s: float | None
    ended_s: float | None


class ProcessCost(BaseModel):
    """What one process used. A `cpu_percent` of 100 is one whole core."""

    cpu_seconds: float
    cpu_percent: float
    peak_memory_mb: float


def timings(frames: Sequence[SentFrame]) -> dict[str, Timing]:
    """The timing of `all` frames and of each phase. A frame lasts until the next is sent."""
    spans = [later.sent - frame.sent for frame, later in pairwise(frames)]
    if frames:
        # The last frame lasts as long as the one before, or until its answer.
        spans.append(max(frames[-1].latency or 0, spans[-1] if spans else 0))
    usable = [(frame, span) for frame, span in zip(frames, spans, strict=True) if not frame.error]
    return {"all": _timing(usable)} | {
        phase.name.lower(): _timing([each for each in usable if each[0].phase == phase])
        for phase in Phase
    }


def _timing(frames: list[tuple[SentFrame, float]]) -> Timing:
    latencies = [1000 * (frame.latency or 0) for frame, _ in frames if frame.answered]
    seconds = sum(span for _, span in frames)
    p50, p95, p99, most = (
        round(float(np.percentile(latencies, share)), 2) if latencies else None
        for share in (50, 95, 99, 100)
    )
    return Timing(
        frames=len(frames),
        answered=len(latencies),
        dropped=len(frames) - len(latencies),
        seconds=round(seconds, 3),
        sent_hz=round(len(frames) / seconds, 2) if seconds else None,
        rate_hz=round(len(latencies) / seconds, 2) if seconds else None,
        p50_ms=p50,
        p95_ms=p95,
        p99_ms=p99,
        max_ms=most,
    )


def lesson_timing(lesson: LessonRecord, frames: Sequence[SentFrame]) -> LessonTiming:
    """`frames` are those sent from this lesson's start on."""
    job = lesson.job
    taught = {
        frame.annotation.label
        for frame in frames
        if frame.annotation.role == "teach" and frame.sent <= lesson.last_frame
    }
    # A label that was known before is named by the old version too, which proves nothing.
    right = (
        frame.sent + (frame.latency or 0)
        for frame in frames
        if 0 < job.quick_version <= (frame.version or 0)
        and (frame.annotation.label or frame.annotation.background)
        and frame.annotation.label in taught
        and frame.label == frame.annotation.label
        and frame.answered
    )

    def since(moment: float | None) -> float | None:
        return None if moment is None else round(moment - lesson.began, 2)

    return LessonTiming(
        task=lesson.task,
        method=job.method,
        state=State(job.state).name,
        message=job.message,
        warnings=list(job.warnings),
        frames=lesson.frames,
        frames_seen=job.frames_seen,
        frames_kept=job.frames_kept,
        quick_version=job.quick_version,
        trained_version=job.trained_version,
        last_frame_s=round(lesson.last_frame - lesson.began, 2),
        first_right_answer_s=since(next(right, None)),
        ended_s=since(lesson.ended),
    )


def costs(samples: Sequence[UsageSample]) -> dict[str, ProcessCost]:
    first, last = samples[0], samples[-1]
    found = {}
    for name, usage in last.processes.items():
        cpu_seconds = usage.cpu - first.processes[name].cpu
        found[name] = ProcessCost(
            cpu_seconds=round(cpu_seconds, 2),
            cpu_percent=round(100 * cpu_seconds / (last.time - first.time), 1),
            peak_memory_mb=round(max(each.processes[name].memory_mb for each in samples), 1),
        )
    return found
