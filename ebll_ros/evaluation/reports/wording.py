"""The words and number formats that the terminal table and the page share."""

from ebll_ros.evaluation.reports.report import Cell, Report

NOT_MEASURED = "not measured"
SOURCES = {
    "given": "Levels that came with the frames.",
    "estimated": "Levels guessed from each frame and its region.",
    "simulated": "Altered copies of the frames. They count in no other figure.",
}
LEVEL_NAMES = {
    "illumination": {"1": "strong", "2": "normal", "3": "weak"},
    "occlusion": {"1": "none", "2": "25%", "3": "50%"},
    "pixel": {"1": "large", "2": "medium", "3": "small"},
    "clutter": {"1": "simple", "2": "normal", "3": "complex"},
}


def percent(share: float | None) -> str:
    return NOT_MEASURED if share is None else f"{share:.1%}"


def points(difference: float | None, signed: bool = False) -> str:
    """A difference between two accuracies, in percentage points."""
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
    if not report.count:
        return f"Accuracy is {NOT_MEASURED}."
    text = f"{percent(report.accuracy)} of {report.count} frames are right."
    if report.accepted is None:
        return text
    return f"{text} Of the objects named rightly, {percent(report.accepted)} are accepted as known."
