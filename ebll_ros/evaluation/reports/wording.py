"""The wording and number formats that the terminal, the HTML page and the console share."""

from ebll_ros.evaluation.reports.report import Cell, Report

NOT_MEASURED = "not measured"
SOURCES = {
    "given": "Levels that came with the frames.",
    "estimated": "Levels estimated from each frame and its region.",
    "simulated": "Copies of the frames altered by the stress test. No other figure counts them.",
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
    if not report.count:
        return f"Accuracy is {NOT_MEASURED}."
    text = f"{percent(report.accuracy)} of {report.count} frames are right."
    if report.accepted is None:
        return text
    accepted = percent(report.accepted)
    return f"{text} Of the correctly classified objects, {accepted} are accepted as known."
