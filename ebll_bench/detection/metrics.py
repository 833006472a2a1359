"""The figures of a benchmark, from the product's own report on boxes."""

from ebll_ros.evaluation.reports.boxes import BoxReport

Figures = dict[str, float]


def box_figures(boxes: BoxReport) -> Figures:
    """A figure that would be a share of no boxes is left out."""
    small = (x.recall for x in boxes.groups if (x.factor, x.level) == ("size", "small"))
    figures = {
        "box_f1": boxes.f1,
        "box_precision": boxes.precision,
        "box_recall": boxes.recall,
        "small_box_recall": next(small, None),
        "box_calibration_error": boxes.calibration_error,
    }
    return {name: value for name, value in figures.items() if value is not None}
