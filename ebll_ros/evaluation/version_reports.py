"""Reports on a stored version: on its holdout, on altered copies of it, or on new frames."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ebll_ros.engines.autotune.engine import REFERENCE
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.conditions import estimate_condition
from ebll_ros.evaluation.evaluator import check_frames
from ebll_ros.evaluation.found_boxes import BoxFinder, boxes_of
from ebll_ros.evaluation.mistakes import Answered, with_mistakes
from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.evaluation.reports.boxes import box_report
from ebll_ros.evaluation.reports.csv_file import to_csv
from ebll_ros.evaluation.reports.report import Report, build_report
from ebll_ros.evaluation.stress import stressed
from ebll_ros.images.frame import ELSEWHERE, Annotation, Condition, Frame, Rgb
from ebll_ros.images.png import from_png
from ebll_ros.perception.perception import Observation, Perception, Searching
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.progress import Progress, silent
from ebll_ros.settings.serving import FALSE_NAMES, AnswerSettings
from ebll_ros.sources.scenes import MarkedScene
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.scenes import KeptScenes
from ebll_ros.store.store import Store
from ebll_ros.store.version import Version


def _to_html(report: Report) -> str:
    # Imported on first use, since matplotlib and Jinja would slow every node's start.
    from ebll_ros.evaluation.reports.html_page import to_html

    return to_html(report)


FORMS: dict[str, Callable[[Report], str]] = {
    "json": Report.model_dump_json,
    "csv": to_csv,
    "html": _to_html,
}
_MOST_STRESSED = 300
_MOST_NAMED = 10


def stored_report(version: Version) -> Report:
    """The report on the holdout that was made with the version."""
    return Report.model_validate_json(version.blobs.get(version.manifest.report))


def holdout_report(
    store: Store,
    version: Version,
    strictness: float,
    finder: BoxFinder,
    progress: Progress = silent,
) -> Report:
    """The `stored_report`, with the version's boxes in the scenes that the store keeps now."""
    report, kept = stored_report(version), KeptScenes(store)
    scenes, warnings = kept.read()
    boxes = None
    if scenes:
        catalog = version.manifest.catalog
        find = finder.of(version.manifest, version.model, strictness, progress)
        images = {each.name: each.image for each in scenes}
        boxes = box_report(
            (MarkedScene(x.name, kept.pixels(x), x.boxes_in(catalog)) for x in scenes),
            lambda scene: find(images[scene.name], scene.pixels.copy),
            set(catalog.labels.values()),
        )
    return report.model_copy(update={"boxes": boxes, "notes": (*warnings, *report.notes)})


def with_boxes(
    report: Report | None,
    store: Store,
    version: Version,
    scenes: Iterable[MarkedScene],
    data: str,
    strictness: float,
    notes: Callable[[], list[str]] = list,
) -> Report:
    """Add the version's boxes in `scenes`, and then their `notes`.

    `report` is None if the data has no labelled frames.
    """
    model = Recognizer(store, version, REFERENCE).model(AnswerSettings(strictness=strictness))
    boxes = box_report(
        scenes,
        lambda scene: boxes_of(Perception().process(Observation(scene.pixels), model)),
        set(version.manifest.catalog.labels.values()),
    )
    report = report or build_report([], [], version.number, data).model_copy(update={"notes": ()})
    return report.model_copy(update={"boxes": boxes, "notes": (*report.notes, *notes())})


def stress_report(
    store: Store, version: Version, strictness: float, progress: Progress = silent
) -> Report:
    """Accuracy on the holdout as it is, and dimmed, hidden, shrunk and cluttered."""
    recognizer = Recognizer(store, version, REFERENCE)
    settings = AnswerSettings(strictness=strictness, top_k=1)
    catalog = version.manifest.catalog
    rng = np.random.default_rng(0)
    damaged, unreadable = check_frames(store.blobs, version.manifest.holdout)
    unusable = damaged | unreadable
    samples = [
        each
        for each in version.manifest.holdout
        if each.image not in unusable and ELSEWHERE not in each.condition
    ]
    chosen = sorted(rng.permutation(len(samples))[:_MOST_STRESSED])
    outcomes = []
    for done, index in enumerate(chosen, 1):
        sample = samples[index]
        task = catalog.tasks[sample.task].name
        label = catalog.labels.get(sample.label, "")
        pixels = from_png(store.blobs.get(sample.image))
        views: dict[Condition, Rgb] = {(): pixels}
        views |= {(level,): view for level, view in stressed(pixels, rng)}
        answers = recognizer.recognise(views.values(), settings)
        for condition, answer in zip(views, answers, strict=True):
            outcomes.append(Outcome(task, label, answer.label, answer.known, condition))
        progress("stressing", done, len(chosen))
    return build_report(outcomes, catalog.task_names(), version.number, "stress")


def evaluate(
    store: Store,
    version: Version,
    frames: Iterable[Frame],
    data: str,
    strictness: float,
    false_names: float = FALSE_NAMES,
) -> Report:
    """Accuracy on labelled frames. If some are marked as test frames, on those alone.

    Read 16-bit `frames` with the version's `pixel_range`, as the classifier does.
    """
    recognizer = Recognizer(store, version, REFERENCE)
    model = recognizer.model(AnswerSettings(strictness=strictness, top_k=1))
    scored: list[tuple[Annotation, str, bool]] = []
    answered: list[Answered] = []
    has_test_frames = False
    for frame in frames:
        annotation = frame.annotation
        is_test_frame = annotation.role == "test"
        if is_test_frame and not has_test_frames:
            has_test_frames = True
            scored.clear()
            answered.clear()
        if has_test_frames and not is_test_frame:
            continue
        if not (annotation.label or annotation.background):
            continue
        observation = Observation(frame.pixels, region=annotation.region)
        answer = Perception().process(observation, model, searching=Searching.IF_UNKNOWN).answer
        annotation = annotation.with_levels(estimate_condition(frame.pixels, annotation.region))
        scored.append((annotation, answer.label, answer.known))
        answered.append(Answered(frame.source, annotation.label, answer))
    if not scored:
        raise EbllError(f"{data} has no labelled frames. Give a label, or a folder for each label.")
    catalog = version.manifest.catalog
    report = report_answers(scored, catalog, version.number, data)
    return with_mistakes(report, answered, set(catalog.labels.values()), false_names)


def report_answers(
    scored: Sequence[tuple[Annotation, str, bool]],
    catalog: Catalog,
    version: int,
    data: str,
    previous: Report | None = None,
) -> Report:
    """Build a report from each frame's annotation, best guess, and whether that was known.

    A frame that names no task counts for the first that taught its label.
    """
    first_task = {
        catalog.labels[label]: task.name
        for task in reversed(catalog.tasks.values())
        for label in task.labels
    }
    never_taught: Counter[str] = Counter()
    outcomes = []
    for annotation, guess, known in scored:
        if annotation.background or annotation.label in first_task:
            task = annotation.task or first_task.get(annotation.label, "")
            outcomes.append(Outcome(task, annotation.label, guess, known, annotation.condition))
        else:
            never_taught[annotation.label] += 1
    report = build_report(outcomes, catalog.task_names(), version, data, previous)
    if not never_taught:
        return report
    names = ", ".join(sorted(never_taught)[:_MOST_NAMED])
    more = ", ..." if len(never_taught) > _MOST_NAMED else ""
    note = (
        f"{never_taught.total()} frames are left out of the accuracy because their labels were "
        f"never taught: {names}{more}."
    )
    return report.model_copy(update={"notes": (note, *report.notes)})
