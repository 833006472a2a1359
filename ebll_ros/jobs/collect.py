"""Collects a request's frames into the spool, without near-duplicates and blurred frames."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from statistics import median

import cv2
import numpy as np
from numpy.typing import NDArray

from ebll_ros.evaluation.conditions import estimate_condition
from ebll_ros.evaluation.holdout import given, holdout_indices
from ebll_ros.images.boxes import area, relative
from ebll_ros.images.close_up import close_up
from ebll_ros.images.errors import ImageError, describe_skipped
from ebll_ros.images.frame import Frame, Rgb
from ebll_ros.images.png import to_mask_png, to_png, to_scene_jpeg
from ebll_ros.images.preprocess import check_region, clip, fit
from ebll_ros.jobs.job import Code, Job, JobError, Request
from ebll_ros.limits import MAX_FRAMES_PER_TASK, MAX_SPOOL_BYTES
from ebll_ros.masks.advice import FRAME_FAULTS
from ebll_ros.masks.depth import nearest_object
from ebll_ros.masks.lesson import spread_out
from ebll_ros.store.catalog import Catalog, check_distinct, clean_name
from ebll_ros.store.spool import CaptureBatch, Spool, SpooledFrame, spooled_bytes
from ebll_ros.training.objects.learning import QUICK

_THUMBNAIL = (24, 24)
_ALIKE = 1.5  # mean difference between thumbnails, in grey levels: about a camera's noise
_BLURRED = 0.25  # of the sharpness of the frames just before
_FLAT = 8.0  # variance of the Laplacian
_DARK = 35.0
_MOST_DROPPED_IN_A_ROW = 3
_ENOUGH_TO_JUDGE = 5
_PREVIEW_EVERY = 4
_PREVIEW_FRAMES = 6
_PREVIEW_SPAN = 300
_EARLY = 2 / 3
"""After this share of a live lesson, the manager begins to learn its object."""


class FrameFilter:
    """Drops frames of one camera that add nothing, and warns of what spoils a lesson.

    At most three are dropped in a row, so a still scene is collected too, only more slowly.
    """

    def __init__(self) -> None:
        self._last: NDArray[np.float32] | None = None
        self._label = ""
        self._sharpness: deque[float] = deque(maxlen=10)
        self._dropped = 0
        self._kept: Counter[str] = Counter()

    def keeps(self, pixels: Rgb, label: str, may_drop: bool) -> bool:
        if label != self._label:
            self._label = label
            self._last = None
            self._sharpness.clear()
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        thumbnail = cv2.resize(pixels, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)
        sharpness = float(cv2.Laplacian(grey, cv2.CV_32F).var())
        alike = self._last is not None and float(np.abs(thumbnail - self._last).mean()) < _ALIKE
        shaken = bool(self._sharpness) and sharpness < _BLURRED * median(self._sharpness)
        self._sharpness.append(sharpness)
        if may_drop and (alike or shaken) and self._dropped < _MOST_DROPPED_IN_A_ROW:
            self._dropped += 1
            return False
        self._last = thumbnail
        self._dropped = 0
        dark = float(grey.mean()) < _DARK
        self._kept.update(frames=1, alike=alike, dark=dark, blurred=sharpness < _FLAT and not dark)
        return True

    def warnings(self) -> list[str]:
        frames = self._kept["frames"]
        if frames < _ENOUGH_TO_JUDGE:
            return []
        return [text for fault, text in FRAME_FAULTS.items() if self._kept[fault] > frames / 2]


def frames_to_record(wanted: int) -> int:
    """So many frames of a camera give `wanted`, however many of them the filter drops."""
    return wanted * (_MOST_DROPPED_IN_A_ROW + 1)


def collect(
    job: Job, request: Request, size: int, known: Catalog, check: Callable[[], None]
) -> CaptureBatch:
    """Spool the frames, fitted to the network's `size`. `check` raises to stop early."""
    spool = job.spool
    room = MAX_FRAMES_PER_TASK - len(spool.frames(spool.batches()))
    spooled = spooled_bytes(spool.folder.parent)
    frame_filters: defaultdict[str, FrameFilter] = defaultdict(FrameFilter)
    entries: list[SpooledFrame] = []
    kept: Counter[str] = Counter()
    seen = 0
    misread = too_small = ""
    for frame in request.frames or ():
        check()
        seen += frame is not None
        if frame and (fault := _region_fault(frame)):
            too_small = fault
        elif frame and _is_lesson(frame):
            whole, frame = frame, close_up(frame) if frame.marked else frame
            annotation = frame.annotation
            label = "" if annotation.background else clean_name(annotation.label, "label")
            if label and label not in kept and not request.distinct:
                check_distinct([label], {*known.labels.values(), *kept})
            pixels = fit(frame.pixels, size, annotation.region)
            camera = frame.source.rpartition("@")[0] if request.video else ""
            frame_filter = frame_filters[camera]
            may_drop = request.video and kept[label] >= job.lesson.min_frames
            if frame_filter.keeps(pixels, label, may_drop):
                kept[label] += 1
                image = to_png(pixels)
                scene = to_scene_jpeg(frame.pixels) if job.training.find_objects else b""
                spooled += len(image) + len(scene)
                _check_limits(len(entries) < room, spooled)
                shown = whole.marked.box if whole.marked else annotation.region
                levels = estimate_condition(whole.pixels, shown)
                condition = annotation.with_levels(levels).condition
                entry = SpooledFrame(
                    image=spool.images.put(image), label=label, condition=condition
                )
                if scene:
                    entry = _with_scene(entry, frame, spool.scenes.put(scene))
                if frame.marked:
                    entry = _with_mark(entry, frame, spool)
                entries.append(entry)
                # A misread frame also looks dark or blurred, and that advice would mislead.
                misread = misread or frame.warning
                job.warn([misread] if misread else frame_filter.warnings())
                if request.video and scene:
                    _offer_to_manager(job, entries, kept, request.wanted)
        job.count(frames_seen=seen, frames_kept=len(entries))
        if 0 < request.wanted <= len(entries):
            break
    if too_small and not entries:
        raise JobError(Code.BAD_REQUEST, too_small)
    job.warn(describe_skipped(request.skipped))
    if too_small:
        job.warn([f"Some frames were left out. {too_small}"])
    if 0 < len(entries) < request.wanted:
        job.warn([f"Only {len(entries)} of the {request.wanted} frames asked for came."])
    return _batch(job, entries, known).knowing(known)


def _offer_to_manager(
    job: Job, entries: list[SpooledFrame], kept: Counter[str], wanted: int
) -> None:
    """Name the frames for the preview and for the quick version's object, when they are due."""
    spool, label = job.spool, entries[-1].label
    if not kept[label] % _PREVIEW_EVERY:
        own = [each for each in entries[-_PREVIEW_SPAN:] if each.label == label]
        CaptureBatch(entries=tuple(spread_out(own, _PREVIEW_FRAMES))).write(spool.preview_file)
    early_count = int(_EARLY * wanted)
    has_one_label = kept[label] == len(entries)
    if has_one_label and len(entries) == early_count and early_count >= QUICK.frames:
        CaptureBatch(entries=tuple(spread_out(entries, QUICK.frames))).write(spool.early_file)
        job.report(frames_kept=len(entries))


def _with_scene(entry: SpooledFrame, frame: Frame, scene: str) -> SpooledFrame:
    size = frame.pixels.shape[1::-1]
    region = frame.annotation.region
    box = relative(clip(region, *size), *size)
    crop = box if area(box) < 1 else None
    hint = crop
    if crop is None and frame.depth is not None:
        hint = nearest_object(frame.depth)
    boxes = {"region": crop, "hint": hint}
    known = {name: tuple(box.tolist()) for name, box in boxes.items() if box is not None}
    # A file's name need not be valid text.
    source = frame.source.rpartition("/")[2].encode(errors="replace").decode()
    return entry.model_copy(update={"scene": scene, "source": source, **known})


def _with_mark(entry: SpooledFrame, frame: Frame, spool: Spool) -> SpooledFrame:
    assert frame.marked
    box, outline, _ = frame.marked
    mark = {
        "is_marked": True,
        "hint": tuple(relative(box, *frame.pixels.shape[1::-1]).tolist()),
        "outline": None if outline is None else spool.scenes.put(to_mask_png(outline)),
    }
    return entry.model_copy(update=mark)


def _region_fault(frame: Frame) -> str:
    """Why the frame's region or marked box cannot be learned from, or nothing."""
    region = frame.marked.box if frame.marked else frame.annotation.region
    try:
        if region:
            check_region(
                clip(region, *frame.pixels.shape[1::-1]), "box" if frame.marked else "region"
            )
    except ImageError as error:
        return f"{frame.source}: {error}"
    return ""


def _is_lesson(frame: Frame) -> bool:
    annotation = frame.annotation
    if annotation.role == "teach" and not (annotation.label or annotation.background):
        raise JobError(
            Code.BAD_REQUEST,
            f"{frame.source} has no label. Give a label, or put each label's photos in a folder "
            "of its name.",
        )
    return annotation.role == "teach"


def _check_limits(has_room: bool, spooled: int) -> None:
    if not has_room:
        raise JobError(
            Code.BAD_REQUEST, f"A task takes at most {MAX_FRAMES_PER_TASK:,} frames at a time."
        )
    if spooled > MAX_SPOOL_BYTES:
        raise JobError(
            Code.BUSY,
            f"Frames waiting to be learned fill the limit of {MAX_SPOOL_BYTES // 2**30} GiB. "
            "Wait for a job to end.",
        )


def _batch(job: Job, entries: list[SpooledFrame], known: Catalog) -> CaptureBatch:
    least = job.lesson.min_frames
    counts = Counter(entry.label for entry in entries)
    # A known label needs no more than one view, if the object in it is marked.
    added_to = {entry.label for entry in entries if entry.is_marked} & set(known.labels.values())
    too_few = {x: count for x, count in counts.items() if count < least and x not in added_to}
    short = ", ".join(f"{x or 'the background'} has {count}" for x, count in too_few.items())
    entries = [entry for entry in entries if entry.label not in too_few]
    cause = f"a label needs {least} (min_frames), and {short or 'none was marked for teaching'}."
    if not entries:
        raise JobError(Code.TOO_FEW_FRAMES, f"Too few frames: {cause}")
    if short:
        job.warn([f"Not taught, for too few frames: {cause}"])
    groups = [(entry.label, given(entry.condition)) for entry in entries]
    held = holdout_indices(groups, job.lesson.holdout_frames)
    return CaptureBatch(
        entries=tuple(
            entry.model_copy(update={"held": index in held}) for index, entry in enumerate(entries)
        )
    )
