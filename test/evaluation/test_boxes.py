"""Scoring boxes against the true ones, and the report that is made of that."""

import numpy as np
import pytest

from ebll_ros.evaluation.box_metrics import (
    FoundBox,
    average_precision,
    box_f1,
    calibration_error,
    matches,
)
from ebll_ros.evaluation.reports import wording
from ebll_ros.evaluation.reports.boxes import box_report
from ebll_ros.evaluation.reports.html_page import to_html
from ebll_ros.evaluation.reports.report import Report, build_report
from ebll_ros.images.frame import Region
from ebll_ros.sources.scenes import MarkedScene, TrueBox

MUG = ("mug", Region(0, 0, 100, 100))
BALL = ("ball", Region(200, 0, 100, 100))


def scored(*scenes, taught=("mug",)):
    """Each scene is its width, the named boxes that were found, and the true ones."""
    marked = [
        MarkedScene(
            str(index),
            np.full((120, width, 3), 128, np.uint8),
            tuple(x if isinstance(x, TrueBox) else TrueBox(label=x[0], box=x[1]) for x in truth),
        )
        for index, (width, _, truth) in enumerate(scenes)
    ]
    return box_report(
        marked, lambda x: [FoundBox(*box, 0.8) for box in scenes[int(x.name)][1]], taught
    )


def group(report, factor, level):
    return next(each for each in report.groups if (each.factor, each.level) == (factor, level))


@pytest.mark.parametrize(
    ("found", "hits"),
    [
        ([("mug", Region(0, 0, 100, 51))], 1),
        ([("mug", Region(0, 0, 100, 49))], 0),
        ([("bowl", MUG[1])], 0),
        ([MUG, MUG], 1),
    ],
)
def test_a_hit_needs_the_name_and_half_the_area_and_counts_once(found, hits):
    assert matches(found, [MUG]) == hits


def test_f1_counts_misses_and_false_boxes_over_all_frames():
    assert box_f1([([MUG], [MUG]), ([], [MUG]), ([MUG], [])]) == 0.5


def test_average_precision_is_the_area_under_the_interpolated_curve():
    right = [True, False, True, True]
    assert average_precision([0.9, 0.8, 0.7, 0.6], right, 4) == (1 + 0.75 + 0.75) / 4
    assert average_precision([], [], 3) == 0


def test_calibration_error_is_the_gap_between_score_and_accuracy():
    assert calibration_error([0.75] * 4, [True, True, True, False]) == 0
    assert calibration_error([1, 1, 0.1, 0.1], [True, False, True, False]) == pytest.approx(0.45)


def test_an_object_that_was_never_taught_is_not_missed_and_a_box_on_it_is_false():
    ignored = scored((640, [MUG], [MUG, BALL]))
    assert (ignored.f1, ignored.strangers, ignored.strangers_named) == (1, 1, 0)
    named = scored((640, [MUG, ("mug", BALL[1])], [MUG, BALL]))
    assert (named.precision, named.recall, named.strangers_named) == (0.5, 1, 1)
    assert [(each.kind, each.box) for each in named.mistakes] == [("false", BALL[1])]


def test_a_difficult_object_is_not_missed_and_only_its_own_name_on_it_is_not_false():
    crowd = TrueBox(label="mug", box=Region(150, 0, 400, 110), difficult=True)
    report = scored((640, [MUG, ("mug", BALL[1]), BALL], [MUG, crowd]), taught=["mug", "ball"])
    assert (report.true_boxes, report.right) == (1, 1)
    assert [(each.kind, each.label) for each in report.mistakes] == [("false", "ball")]


def test_an_object_is_small_by_its_share_of_its_own_frames_width():
    report = scored((660, [MUG], [MUG]), (670, [MUG], [MUG]), (670, [], [MUG]))
    assert (report.recall, group(report, "size", "small").recall) == (0.6667, 0.5)


def test_there_is_no_precision_if_nothing_is_found():
    report = scored((640, [], [MUG]))
    assert (report.precision, report.recall, report.f1, report.ap50) == (None, 0, 0, 0)


def test_a_given_level_replaces_the_estimate_and_a_nearer_object_hides_another():
    dim = TrueBox(label="mug", box=MUG[1], condition={"illumination": "weak", "room": "cellar"})
    report = scored((640, [MUG], [dim]), (640, [], [MUG, ("ball", Region(50, 0, 100, 110))]))
    assert group(report, "illumination", "3").recall == group(report, "room", "cellar").recall == 1
    assert group(report, "illumination", "2").recall == group(report, "occlusion", "3").recall == 0


def test_the_page_leads_with_boxes_and_shows_each_mistake_with_its_name_as_text():
    name = '<b>"mug'
    boxes = scored((640, [(name, BALL[1])], [(name, MUG[1])]), taught=[name])
    report = build_report([], [], 2, "holdout").model_copy(update={"boxes": boxes})
    assert Report.model_validate_json(report.model_dump_json()) == report
    assert wording.summary(report).startswith("In 1 kept scene, 0 of 1 objects are found")
    page = to_html(report)
    assert page.count('<img src="data:image/jpeg;base64,') == 2
    assert name not in page
