"""The core's records as ROS messages."""

import array
import math
from dataclasses import asdict

from builtin_interfaces.msg import Time
from sensor_msgs.msg import Image, RegionOfInterest
from std_msgs.msg import Header

from ebll_ros import msg
from ebll_ros.evaluation.reports.grid import full_cells
from ebll_ros.evaluation.reports.report import Report
from ebll_ros.images.frame import Annotation, Level, Region, Rgb
from ebll_ros.jobs.job import Status
from ebll_ros.nodes.common.threaded import printable
from ebll_ros.sources.label_messages import ROLES, SOURCES
from ebll_ros.store.entries import LessonEntry, entry_of, labels_of
from ebll_ros.store.manifest import Manifest
from ebll_ros.store.model_state import ModelState


def time_message(nanoseconds: int) -> Time:
    return Time(sec=nanoseconds // 10**9, nanosec=nanoseconds % 10**9)


def seconds_of(time: Time) -> float:
    return float(time.sec + time.nanosec / 1e9)


def source_of(topic: str, header: Header) -> str:
    """The `source` of a `Frame` from a live topic."""
    return f"{topic}@{header.stamp.sec}.{header.stamp.nanosec:09d}"


def image_message(pixels: Rgb, header: Header) -> Image:
    """`pixels` with no axis of colours make a `mono8` image."""
    height, width = pixels.shape[:2]
    encoding, step = ("rgb8", 3 * width) if pixels.ndim == 3 else ("mono8", width)
    # Humble would check `bytes` one by one.
    data = array.array("B", pixels.tobytes())
    return Image(header=header, height=height, width=width, encoding=encoding, step=step, data=data)


def level_message(level: Level) -> msg.Level:
    return msg.Level(factor=level.factor, level=level.level, source=SOURCES.index(level.source))


def region_message(region: Region | None) -> RegionOfInterest:
    x, y, width, height = region or (0, 0, 0, 0)
    return RegionOfInterest(x_offset=x, y_offset=y, width=width, height=height)


def label_message(annotation: Annotation, header: Header) -> msg.Label:
    return msg.Label(
        header=header,
        task=annotation.task,
        label=annotation.label,
        background=annotation.background,
        condition=[level_message(level) for level in annotation.condition],
        region=region_message(annotation.region),
        role=ROLES.index(annotation.role),
    )


def job_message(status: Status, header: Header) -> msg.JobStatus:
    plain = {
        "state": int(status.state),
        "error_code": int(status.error_code),
        "warnings": [printable(warning) for warning in status.warnings],
        "message": printable(status.message),
    }
    return msg.JobStatus(header=header, **asdict(status) | plain)


def version_message(manifest: Manifest, live: int) -> msg.VersionEntry:
    entry = entry_of(manifest, live)
    plain = {
        "created": time_message(round(entry.created * 1e9)),
        "accuracy": math.nan if entry.accuracy is None else entry.accuracy,
    }
    return msg.VersionEntry(**entry._asdict() | plain)


def lesson_message(entry: LessonEntry) -> msg.LessonEntry:
    return msg.LessonEntry(
        **entry._asdict() | {"created": time_message(round(entry.created * 1e9))}
    )


def label_entries(model: ModelState) -> list[msg.LabelEntry]:
    return [msg.LabelEntry(**entry._asdict()) for entry in labels_of(model)]


def accuracy_message(report: Report, store_id: str, header: Header) -> msg.TaskAccuracy:
    cells = [
        msg.AccuracyCell(
            task=cell.task,
            level=level_message(Level(cell.factor, cell.level, cell.source)),
            count=cell.count,
            correct=cell.correct,
            accuracy=math.nan if cell.accuracy is None else cell.accuracy,
            low=cell.low if cell.count else math.nan,
            high=cell.high if cell.count else math.nan,
        )
        for cell in full_cells(report)
    ]
    return msg.TaskAccuracy(
        header=header,
        store_id=store_id,
        version=report.version,
        data=printable(report.data),
        cells=cells,
        notes=list(report.notes),
    )
