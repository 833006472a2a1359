"""The wording and number formats that the terminal, the HTML page and the console share."""

from ebll_ros.evaluation.conditions import LEVEL_NAMES
from ebll_ros.evaluation.reports.boxes import BoxGroup, BoxMistake, BoxScores
from ebll_ros.evaluation.reports.report import ALL_TASKS, Cell, Mistake, Report

NOT_MEASURED = "not measured"
BOX_COLUMNS = ("precision", "recall", "F1", "AP50", "true boxes", "found")
SOURCES = {
    "given": "Levels that came with the frames. A task that gave none for a factor has estimates.",
    "estimated": "Levels estimated from each frame and its region.",
    "simulated": "Altered or pasted copies of the frames. No other figure counts them.",
}


def percent(share: float | None) -> str:
    return NOT_MEASURED if share is None else f"{share:.1%}"


def points(difference: float | None, signed: bool = False) -> str:
    """Format a difference between two accuracies in percentage points."""
    if difference is None:
        return NOT_MEASURED
    return f"{100 * difference:{'+' if signed and difference else ''}.1f}"


def interval(cell: Cell) -> str:
    return f"{100 * cell.low:.0f}-{100 * cell.high:.0f}%"


def task_name(task: str) -> str:
    return task or "(all tasks)"


def label_name(label: str) -> str:
    return label or "(background)"


def level_name(factor: str, level: str) -> str:
    name = LEVEL_NAMES.get(factor, {}).get(level)
    return f"{level}: {name}" if name else level


def summary(report: Report) -> str:
    """What is known of boxes comes first, since that is what a robot meets in a room."""
    return " ".join(filter(None, [_box_summary(report), _frame_summary(report)]))


def _box_summary(report: Report) -> str:
    boxes = report.boxes
    if not boxes:
        return ""
    kept = "kept " if report.data == "holdout" else ""
    text = (
        f"In {boxes.scenes} {kept}{'scenes' if boxes.scenes > 1 else 'scene'}, {boxes.right} of "
        f"{boxes.true_boxes} objects are found, and {boxes.found - boxes.right} of {boxes.found} "
        "boxes are false."
    )
    if boxes.strangers:
        text += (
            f" {boxes.strangers_named} of {boxes.strangers} objects that were never taught are "
            "given a name."
        )
    return text


def _frame_summary(report: Report) -> str:
    if not report.count:
        return "" if report.boxes else f"Accuracy is {NOT_MEASURED}."
    if report.data == "stress":
        altered = [x for x in report.cells if x.source == "simulated" and x.task == ALL_TASKS]
        right, count = sum(x.correct for x in altered), sum(x.count for x in altered)
        return (
            f"{percent(right / count)} of {count} altered frames are right, against "
            f"{percent(report.accuracy)} of the {report.count} as they were."
        )
    frames = "holdout frames" if report.data == "holdout" else "frames"
    text = f"{percent(report.accuracy)} of {report.count} {frames} are right."
    if report.accepted is not None:
        accepted = percent(report.accepted)
        text += f" Of the correctly classified objects, {accepted} are accepted as known."
    if report.data == "holdout" and not report.boxes:
        text += (
            " These frames are from the lessons, so the store cannot know how many objects it "
            "finds in a room. To measure that, keep some scenes with it (`ebll scenes`)."
        )
    return text


def box_cells(scores: BoxScores) -> list[str]:
    """Under `BOX_COLUMNS`."""
    shares = scores.precision, scores.recall, scores.f1, scores.ap50
    return [
        *("-" if x is None else f"{x:.2f}" for x in shares),
        str(scores.true_boxes),
        str(scores.found),
    ]


def box_group_name(group: BoxGroup) -> str:
    if group.factor == "label":
        return group.level
    return f"{group.factor} {level_name(group.factor, group.level)}"


def box_mistake(mistake: BoxMistake) -> str:
    if mistake.score is None:
        return f"missed: {mistake.label}"
    return f"false: {mistake.label} {mistake.score:.0%}"


def false_names(report: Report) -> list[str]:
    """Sentences on the frames that should have read as unknown."""
    sentences = []
    if strangers := report.strangers:
        sentences.append(
            f"{strangers.named} of {strangers.frames} frames of objects that were never taught "
            f"({percent(strangers.named / strangers.frames)}) are given a name."
        )
    if advice := report.suggestion:
        sentences.append(
            f"To name at most {100 * advice.false_names:g}% of strangers and empty scenes, set "
            f"strictness to {advice.strictness:g}."
        )
        if advice.named_rightly is not None:
            share = percent(advice.named_rightly)
            sentences.append(f"Then {share} of the taught objects' frames are named rightly.")
    return sentences


def mistaken_for(mistake: Mistake) -> str:
    return mistake.guess if mistake.known else f"unknown (nearest: {mistake.guess})"
